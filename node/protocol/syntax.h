/* What the protocols share. Private to this folder. */
#pragma once

#include "node/protocol/protocol.h"

enum format_kind {
    FORMAT_LINE, /* `text`, whatever the result */
    FORMAT_TEXT_GET,
    FORMAT_TEXT_STATUS,
    FORMAT_META,
    FORMAT_META_INSPECT,
    FORMAT_BINARY,
    FORMAT_BINARY_FIXED, /* `detail` and `text`, whatever the result */
};

enum {
    HEADER_ROOM_BYTES = 640, /* any reply, without its value */
    LOGIN_MAX_BYTES = 1024,
    BINARY_REQUEST_MAGIC = 0x80,
};

#define WORD(literal) {literal, sizeof(literal) - 1}
#define BAD_FORMAT "CLIENT_ERROR bad command line format\r\n"
#define BAD_EXPIRY "CLIENT_ERROR invalid exptime argument\r\n"
#define UNKNOWN_COMMAND "ERROR\r\n"

/* One request being parsed. A function that takes one returns true if it has filled in the request
 * and the format, and false if it needs more bytes. A line's parser finds the line consumed;
 * parse_has_value gives it back if the value is still arriving. */
struct parse {
    struct parser *parser;
    struct input *input;
    struct request *request;
    struct reply_format *format;
    struct word rest; /* text: the words not yet taken */
    char *line;       /* text: where the line began */
};

/* The error line for a status that is a failure in text and meta alike; else an empty word. */
struct word text_error_line(enum status status);

/* --- Reading --- */

static inline size_t input_size(const struct input *input) {
    return (size_t)(input->end - input->at);
}

static inline struct word take_word(struct word *text) {
    const char *at = text->data;
    const char *end = at + text->size;
    while (at < end && *at == ' ') at++;
    const char *start = at;
    while (at < end && *at != ' ') at++;
    *text = (struct word){at, (size_t)(end - at)};
    return (struct word){start, (size_t)(at - start)};
}

/* The same, for a word that is likely to be long. */
static inline struct word take_key(struct word *text) {
    const char *at = text->data;
    const char *end = at + text->size;
    while (at < end && *at == ' ') at++;
    const char *stop = memchr(at, ' ', (size_t)(end - at));
    if (!stop) stop = end;
    *text = (struct word){stop, (size_t)(end - stop)};
    return (struct word){at, (size_t)(stop - at)};
}

/* Removes `prefix`, if the text starts with it. */
static inline bool take_prefix(struct word *text, const char *prefix) {
    size_t size = strlen(prefix);
    if (text->size < size || memcmp(text->data, prefix, size) != 0) return false;
    *text = (struct word){text->data + size, text->size - size};
    return true;
}

/* Stores up to `most` of the remaining words, and returns how many there are, or `most` + 1. */
static inline size_t take_words(struct word *text, struct word *words, size_t most) {
    for (size_t count = 0; count < most; count++) {
        words[count] = take_word(text);
        if (!words[count].size) return count;
    }
    return most + (take_word(text).size > 0);
}

bool read_long_number(struct word word, bool *negative, uint64_t *magnitude);

/* Decimal digits, perhaps signed, whose value fits 64 bits. */
static inline bool read_number(struct word word, bool *negative, uint64_t *magnitude) {
    enum { SAFE_DIGITS = 19 };
    uint64_t number = 0;
    bool plain = word.size && word.size <= SAFE_DIGITS;
    for (size_t i = 0; plain && i < word.size; i++) {
        unsigned digit = (uint8_t)word.data[i] - (unsigned)'0';
        plain = digit < 10;
        number = number * 10 + digit;
    }
    if (UNLIKELY(!plain)) return read_long_number(word, negative, magnitude);
    *negative = false;
    *magnitude = number;
    return true;
}

static inline bool read_uint64(struct word word, uint64_t *number) {
    bool negative = false;
    return read_number(word, &negative, number) && (!negative || !*number);
}

/* Client flags wrap at 32 bits, as memcached's do. */
static inline bool read_flags(struct word word, uint32_t *flags) {
    uint64_t number = 0;
    bool ok = read_uint64(word, &number);
    *flags = (uint32_t)number;
    return ok;
}

static inline bool read_value_size(struct word word, uint32_t *size) {
    uint64_t number = 0;
    bool ok = read_uint64(word, &number) && number <= INT32_MAX - 2;
    *size = (uint32_t)number;
    return ok;
}

/* An expiry time as a lifetime from now. Above 30 days it counts from 1970. */
static inline int32_t lifetime_of(int64_t expiry, const struct input *input) {
    enum { LONGEST_RELATIVE_S = 30 * 24 * 3600 };
    if (expiry <= LONGEST_RELATIVE_S) return expiry < 0 ? TTL_EXPIRED : (int32_t)expiry;
    int64_t left_s = expiry - input->wall_s;
    return left_s <= 0 ? TTL_EXPIRED : (int32_t)MIN_OF(left_s, INT32_MAX);
}

/* Cut to signed 32 bits: Django's "expire now" reaches the wire as 4294967295. */
static inline bool read_lifetime(struct word word, const struct input *input, int32_t *ttl_s) {
    bool negative = false;
    uint64_t magnitude = 0;
    if (!read_number(word, &negative, &magnitude) || magnitude > INT64_MAX) return false;
    *ttl_s = lifetime_of((int32_t)(uint32_t)(negative ? -magnitude : magnitude), input);
    return true;
}

/* Whether the bytes can stand in a line as one word. */
static inline bool is_plain(struct word key) {
    for (size_t i = 0; i < key.size; i++)
        if ((uint8_t)key.data[i] <= ' ') return false;
    return true;
}

static inline void set_key(struct request *request, struct word key) {
    request->key.data = key.data;
    request->key.size = (uint8_t)key.size;
}

/* Makes the request one that only prints `line`, unless the format is quiet. Always true. */
bool parse_reply(struct parse *parse, const char *line);

/* Makes the request a command for the node to answer, with `text` as its argument. Always true. */
static inline bool parse_hand_over(struct parse *parse, enum command command, struct word text) {
    parse->format->command = (uint8_t)command;
    parse->format->text = text.data;
    parse->format->text_size = (uint16_t)text.size;
    return true;
}

/* ElastiCache's clients get this key from a server that may not know `config get cluster`. */
#define CONFIG_KEY "AmazonElastiCache:cluster"

/* Whether a value of this size is taken: STATUS_OK, or why not. */
static inline enum status parse_admit_value(struct parser *parser, uint32_t size) {
    if (UNLIKELY(size > parser->max_value_bytes)) return STATUS_TOO_LARGE;
    return UNLIKELY(parser->no_room) ? STATUS_NO_MEMORY : STATUS_OK;
}

/* Discards `skip_bytes` of input in place of storing them. If `evicts`, the key is deleted, so that
 * the value that the client meant to replace is not served again. */
void parse_refuse_value(struct parse *parse, enum status why, uint32_t skip_bytes, bool evicts);

/* Whether the `size` bytes of a value, and its line end, follow the line. */
static inline bool parse_has_value(struct parse *parse, uint32_t size) {
    struct input *input = parse->input;
    if (LIKELY(input_size(input) >= (size_t)size + 2)) return true;
    input->wanted_bytes = (size_t)(input->at - parse->line) + size + 2;
    input->at = parse->line;
    return false;
}

/* Consumes a value that has arrived. False if it does not end where it should. */
static inline bool parse_take_value(struct parse *parse, uint32_t size) {
    const char *value = parse->input->at;
    parse->request->value = value;
    parse->request->value_size = size;
    parse->input->at += (size_t)size + 2;
    return memcmp(value + size, "\r\n", 2) == 0;
}

/* --- Writing, into room that the caller reserved. Each returns the new end. --- */

#define PUT(at, literal) ((char *)mempcpy(at, literal, sizeof(literal) - 1))

static inline char *put_key(char *at, const struct request *request) {
    return mempcpy(at, request->key.data, request->key.size);
}

char *put_long_number(char *at, uint64_t number);

/* Two digits, for a number below 100. */
static inline char *put_pair(char *at, size_t number) {
#define PAIRS(ten) ten "0" ten "1" ten "2" ten "3" ten "4" ten "5" ten "6" ten "7" ten "8" ten "9"
    static const char pairs[] = PAIRS("0") PAIRS("1") PAIRS("2") PAIRS("3") PAIRS("4") PAIRS("5")
        PAIRS("6") PAIRS("7") PAIRS("8") PAIRS("9");
    return mempcpy(at, &pairs[2 * number], 2);
}

static inline char *put_number(char *at, uint64_t number) {
    if (number < 10) {
        *at = (char)('0' + number);
        return at + 1;
    }
    if (number < 100) return put_pair(at, number);
    if (number >= 1000) return put_long_number(at, number);
    uint32_t hundreds = (uint32_t)number / 100;
    *at = (char)('0' + hundreds);
    return put_pair(at + 1, number - hundreds * 100);
}

/* Room for a reply that carries `value`. */
static inline char *reserve_reply(struct outbox *outbox, struct value value) {
    return buffer_reserve(&outbox->bytes, HEADER_ROOM_BYTES + (value.blob ? 0 : value.size));
}

/* After it there is room for a few more bytes. */
static inline char *put_value(struct outbox *outbox, char *at, struct value value) {
    if (LIKELY(!value.blob)) return value.size ? mempcpy(at, value.data, value.size) : at;
    buffer_commit(&outbox->bytes, at);
    outbox_add_blob(outbox, value);
    return buffer_reserve(&outbox->bytes, sizeof "\r\nEND\r\n");
}
