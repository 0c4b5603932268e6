/* The meta commands: mg, ms, md, ma, me and mn. */
#include "node/protocol/meta.h"

#include <openssl/evp.h>

#define BAD_TOKEN "CLIENT_ERROR bad token in command line format\r\n"

enum { OPAQUE_MAX_BYTES = 32 }; /* with its letter */

/* Flags take effect in the order given, so `t` shows a TTL that depends on what came before it. */
enum ttl_order { TTL_AFTER_TOUCH = 1 << 0, TTL_AFTER_VIVIFY = 1 << 1 };

/* Every command accepts every flag, and ignores those that mean nothing to it. */
struct flags {
    uint64_t seen; /* see flag_bit */
    uint64_t compare, new_token, delta, initial;
    int32_t ttl_s, vivify_ttl_s, recache_s;
    uint32_t client_flags;
    unsigned echo_shift;
    char mode;
    bool touch_is_last; /* of T and N */
};

/* For the bytes from '@' to DEL, among which are all letters. */
static inline uint64_t flag_bit(char letter) {
    return (uint64_t)1 << (letter & 63);
}

static inline bool has(const struct flags *flags, char letter) {
    return flags->seen & flag_bit(letter);
}

static inline uint16_t option_if(const struct flags *flags, char letter, uint16_t option) {
    return has(flags, letter) ? option : 0;
}

/* Returns an error line, or NULL. */
static const char *read_argument(const struct input *input, struct flags *flags, char letter,
                                 struct word argument) {
    switch (letter) {
    case 'T':
        flags->touch_is_last = true;
        return read_lifetime(argument, input, &flags->ttl_s) ? NULL : BAD_TOKEN;
    case 'N':
        flags->touch_is_last = false;
        return read_lifetime(argument, input, &flags->vivify_ttl_s) ? NULL : BAD_TOKEN;
    case 'R':
        return read_lifetime(argument, input, &flags->recache_s) ? NULL : BAD_TOKEN;
    case 'F':
        return read_flags(argument, &flags->client_flags) ? NULL : BAD_FORMAT;
    case 'C':
        return read_uint64(argument, &flags->compare) ? NULL : BAD_TOKEN;
    case 'E':
        return read_uint64(argument, &flags->new_token) ? NULL : BAD_TOKEN;
    case 'J':
        return read_uint64(argument, &flags->initial)
                   ? NULL
                   : "CLIENT_ERROR invalid numeric initial value\r\n";
    case 'D':
        return read_uint64(argument, &flags->delta)
                   ? NULL
                   : "CLIENT_ERROR invalid numeric delta value\r\n";
    case 'M':
        if (!argument.size) return "CLIENT_ERROR incorrect length for M token\r\n";
        flags->mode = argument.data[0];
        return NULL;
    default:
        return "CLIENT_ERROR invalid flag\r\n";
    }
}

static inline const char *read_flag(struct parse *parse, struct flags *flags, struct word flag) {
    struct reply_format *format = parse->format;
    char letter = flag.data[0];
    if (UNLIKELY((uint8_t)letter >> 6 != 1)) return "CLIENT_ERROR invalid flag\r\n";
    if (UNLIKELY(has(flags, letter))) return "CLIENT_ERROR duplicate flag\r\n";
    flags->seen |= flag_bit(letter);
    switch (letter) {
    case 'O':
        if (flag.size > OPAQUE_MAX_BYTES) return "CLIENT_ERROR opaque token too long\r\n";
        format->text = flag.data;
        format->text_size = (uint16_t)flag.size;
        break;
    case 't':
        format->detail = (uint8_t)(option_if(flags, 'T', TTL_AFTER_TOUCH) |
                                   option_if(flags, 'N', TTL_AFTER_VIVIFY));
        break;
    case 'c':
    case 'f':
    case 'h':
    case 'k':
    case 'l':
    case 's':
        break;
    case 'b':
    case 'q':
    case 'u':
    case 'v':
    case 'x':
    case 'I':
    case 'L':
    case 'P':
        return NULL;
    default:
        return read_argument(parse->input, flags, letter,
                             (struct word){flag.data + 1, flag.size - 1});
    }
    format->echo |= (uint64_t)letter << flags->echo_shift;
    flags->echo_shift += 8;
    return NULL;
}

/* Decodes the request's key where it lies in the line. */
static bool decode_key(struct parse *parse) {
    struct key *key = &parse->request->key;
    uint8_t decoded[KEY_MAX_BYTES];
    int size = EVP_DecodeBlock(decoded, (const uint8_t *)key->data, key->size);
    for (int i = 1; i <= 2 && size > 0 && key->data[key->size - i] == '='; i++) size--;
    if (size <= 0) return false;
    memcpy(parse->line + (key->data - parse->line), decoded, (size_t)size);
    key->size = (uint8_t)size;
    parse->format->traits |= FORMAT_BASE64;
    return true;
}

/* Reads the rest of the line. Returns an error line, or NULL. */
static inline const char *read_flags_of_line(struct parse *parse, struct flags *flags) {
    for (struct word flag; (flag = take_word(&parse->rest)).size;) {
        const char *error = read_flag(parse, flags, flag);
        if (UNLIKELY(error)) return error;
    }
    if (has(flags, 'b') && !decode_key(parse)) return "CLIENT_ERROR error decoding key\r\n";
    parse->format->kind = FORMAT_META;
    parse->format->traits |=
        (uint8_t)(option_if(flags, 'q', FORMAT_QUIET) | option_if(flags, 'v', FORMAT_VALUE));
    parse->request->options = option_if(flags, 'E', REQUEST_NEW_TOKEN);
    parse->request->new_token = flags->new_token;
    return NULL;
}

/* `q` never hides an error. */
static bool reply_error(struct parse *parse, const char *line) {
    parse->format->traits = 0;
    return parse_reply(parse, line);
}

static void use_compare(struct request *request, const struct flags *flags) {
    request->options |= option_if(flags, 'C', REQUEST_COMPARE);
    request->token = flags->compare;
}

static void use_touch_and_vivify(struct request *request, const struct flags *flags) {
    request->options |=
        option_if(flags, 'T', REQUEST_TOUCH) | option_if(flags, 'N', REQUEST_VIVIFY);
    request->ttl_s = flags->ttl_s;
    if (has(flags, 'N'))
        request->vivify_ttl_s = flags->touch_is_last ? flags->ttl_s : flags->vivify_ttl_s;
}

static bool parse_get(struct parse *parse) {
    struct flags flags = {0};
    const char *error = read_flags_of_line(parse, &flags);
    if (UNLIKELY(error)) return reply_error(parse, error);
    struct request *request = parse->request;
    request->op = OP_GET;
    request->options |= REQUEST_CLAIM | option_if(&flags, 'v', REQUEST_VALUE) |
                        option_if(&flags, 'u', REQUEST_NO_BUMP);
    use_compare(request, &flags);
    use_touch_and_vivify(request, &flags);
    if (flags.recache_s <= 0) return true;
    request->options |= REQUEST_RECACHE;
    request->recache_s = flags.recache_s;
    return true;
}

static bool use_set_mode(struct request *request, const struct flags *flags) {
    if (flags->mode == 'A' || flags->mode == 'P') {
        request->op = flags->mode == 'A' ? OP_APPEND : OP_PREPEND;
        if (flags->compare) use_compare(request, flags);
        if (!has(flags, 'N')) return true;
        request->options |= REQUEST_VIVIFY;
        request->vivify_ttl_s = flags->vivify_ttl_s;
        request->flags = flags->client_flags;
        return true;
    }
    if (flags->mode && flags->mode != 'S' && flags->mode != 'R' && flags->mode != 'E') return false;
    request->op = flags->mode == 'E' ? OP_ADD : flags->mode == 'R' ? OP_REPLACE : OP_SET;
    request->flags = flags->client_flags;
    request->ttl_s = flags->ttl_s;
    if (request->op == OP_ADD || !has(flags, 'C')) return true;
    request->op = OP_SET;
    request->options |= option_if(flags, 'I', REQUEST_INVALIDATE);
    use_compare(request, flags);
    return true;
}

/* The flags are read only once the value is here or refused, since decoding changes the line. */
static bool parse_set(struct parse *parse) {
    uint32_t size = 0;
    if (UNLIKELY(!read_value_size(take_word(&parse->rest), &size)))
        return parse_reply(parse, BAD_FORMAT);
    enum status admission = parse_admit_value(parse->parser, size);
    if (admission == STATUS_OK && !parse_has_value(parse, size)) return false;
    struct flags flags = {0};
    const char *error = read_flags_of_line(parse, &flags);
    if (!error && !use_set_mode(parse->request, &flags))
        error = "CLIENT_ERROR invalid mode for ms M token\r\n";
    if (UNLIKELY(error)) {
        parse->parser->skip_bytes = size + 2;
        parse->parser->no_room = false;
        return reply_error(parse, error);
    }
    if (UNLIKELY(admission != STATUS_OK)) {
        parse->format->traits = 0;
        parse_refuse_value(parse, admission, size + 2, true);
        return true;
    }
    return parse_take_value(parse, size) || reply_error(parse, "CLIENT_ERROR bad data chunk\r\n");
}

static bool parse_delete(struct parse *parse) {
    struct flags flags = {0};
    const char *error = read_flags_of_line(parse, &flags);
    if (error) return reply_error(parse, error);
    struct request *request = parse->request;
    request->op = OP_DELETE;
    request->options |=
        option_if(&flags, 'I', REQUEST_INVALIDATE) | option_if(&flags, 'x', REQUEST_EMPTY);
    use_compare(request, &flags);
    if (has(&flags, 'x')) request->flags = flags.client_flags;
    if (!has(&flags, 'x') && !has(&flags, 'I')) return true;
    request->options |= option_if(&flags, 'T', REQUEST_TOUCH);
    request->ttl_s = flags.ttl_s;
    return true;
}

static bool parse_arithmetic(struct parse *parse) {
    struct flags flags = {.delta = 1, .mode = 'I'};
    if (read_flags_of_line(parse, &flags))
        return reply_error(parse, "CLIENT_ERROR invalid or duplicate flag\r\n");
    struct request *request = parse->request;
    if (flags.mode == 'I' || flags.mode == '+')
        request->op = OP_INCR;
    else if (flags.mode == 'D' || flags.mode == '-')
        request->op = OP_DECR;
    else
        return reply_error(parse, "CLIENT_ERROR invalid mode for ma M token\r\n");
    request->delta = flags.delta;
    if (has(&flags, 'N')) request->initial = flags.initial;
    if (flags.compare) use_compare(request, &flags);
    use_touch_and_vivify(request, &flags);
    return true;
}

static bool parse_inspect(struct parse *parse) {
    if (word_is(take_word(&parse->rest), "b") && !decode_key(parse))
        return reply_error(parse, BAD_FORMAT);
    parse->request->op = OP_INSPECT;
    parse->format->kind = FORMAT_META_INSPECT;
    return true;
}

NOINLINE bool meta_parse(struct parse *parse, char letter) {
    if (letter == 'n') return parse_reply(parse, "MN\r\n");
    struct word key = take_key(&parse->rest);
    if (UNLIKELY(!key.size))
        return parse_reply(parse, letter == 'e' ? BAD_FORMAT : UNKNOWN_COMMAND);
    if (UNLIKELY(key.size > KEY_MAX_BYTES)) return parse_reply(parse, BAD_FORMAT);
    set_key(parse->request, key);
    switch (letter) {
    case 'g':
        return parse_get(parse);
    case 's':
        return parse_set(parse);
    case 'd':
        return parse_delete(parse);
    case 'a':
        return parse_arithmetic(parse);
    case 'e':
        return parse_inspect(parse);
    default:
        return parse_reply(parse, UNKNOWN_COMMAND);
    }
}

static char *put_base64(char *at, const char *data, size_t size) {
    return at + EVP_EncodeBlock((uint8_t *)at, (const uint8_t *)data, (int)size);
}

void protocol_print_meta_key(struct word key, struct buffer *out) {
    char *at = buffer_reserve(out, HEADER_ROOM_BYTES);
    buffer_commit(out, is_plain(key) ? mempcpy(at, key.data, key.size)
                                     : PUT(put_base64(at, key.data, key.size), " b"));
}

static char *put_ttl(char *at, int32_t ttl_s) {
    return ttl_s < 0 ? PUT(at, "-1") : put_number(at, (uint32_t)ttl_s);
}

static int32_t ttl_to_show(const struct reply_format *format, const struct request *request,
                           const struct result *result) {
    if (result->marks & RESULT_CREATED) return format->detail ? result->ttl_s : -1;
    bool touched_later = (request->options & REQUEST_TOUCH) && !(format->detail & TTL_AFTER_TOUCH);
    return touched_later ? result->prior_ttl_s : result->ttl_s;
}

/* Which of the flags asked for this reply returns, besides the key and the opaque. */
static uint64_t returned_flags(const struct request *request, bool ok) {
    switch (request->op) {
    case OP_GET:
        return ok ? UINT64_MAX : 0;
    case OP_DELETE:
        return 0;
    case OP_INCR:
    case OP_DECR:
        return ok ? flag_bit('c') | flag_bit('t') : 0;
    default:
        return flag_bit('c') | flag_bit('s');
    }
}

static inline char *put_flags(char *at, const struct reply_format *format,
                              const struct request *request, const struct result *result) {
    if (!format->echo) return at;
    bool ok = result->status == STATUS_OK;
    uint64_t returned = returned_flags(request, ok) | flag_bit('k') | flag_bit('O');
    for (uint64_t echo = format->echo; echo; echo >>= 8) {
        char letter = (char)(echo & 0x7f);
        if (!(returned & flag_bit(letter))) continue;
        *at++ = ' ';
        *at++ = letter;
        switch (letter) {
        case 'O':
            at = mempcpy(at, format->text + 1, format->text_size - 1U);
            break;
        case 'c':
            at = put_number(at, result->token);
            break;
        case 'f':
            at = put_number(at, result->flags);
            break;
        case 'h':
            *at++ = result->marks & RESULT_HIT_BEFORE ? '1' : '0';
            break;
        case 'l':
            at = put_number(at, result->idle_s);
            break;
        case 's':
            at = put_number(at, ok ? result->value.size : request->value_size);
            break;
        case 't':
            at = put_ttl(at, ttl_to_show(format, request, result));
            break;
        default:
            at = format->traits & FORMAT_BASE64
                     ? PUT(put_base64(at, request->key.data, request->key.size), " b")
                     : put_key(at, request);
        }
    }
    return at;
}

static void print_hit(const struct reply_format *format, const struct request *request,
                      const struct result *result, struct outbox *outbox) {
    bool has_value = request_wants_bytes(request, result->token);
    char *at = reserve_reply(outbox, has_value ? result->value : (struct value){0});
    at = has_value ? put_number(PUT(at, "VA "), result->value.size) : PUT(at, "HD");
    at = put_flags(at, format, request, result);
    if (result->marks & RESULT_CLAIMED) at = PUT(at, " Z");
    if (result->marks & RESULT_STALE) at = PUT(at, " X");
    if (result->marks & RESULT_WON) at = PUT(at, " W");
    at = PUT(at, "\r\n");
    if (has_value) at = PUT(put_value(outbox, at, result->value), "\r\n");
    buffer_commit(&outbox->bytes, at);
}

static char *put_counter(char *at, const struct reply_format *format, const struct request *request,
                         const struct result *result) {
    char digits[24];
    size_t size = (size_t)(put_number(digits, result->number) - digits);
    at = put_flags(put_number(PUT(at, "VA "), size), format, request, result);
    return mempcpy(PUT(at, "\r\n"), digits, size);
}

static const char *code_of(const struct request *request, enum status status) {
    if (status == STATUS_OK) return "HD";
    if (status == STATUS_EXISTS) return "EX";
    if (request->op == OP_GET) return "EN";
    bool extends = request->op == OP_APPEND || request->op == OP_PREPEND;
    return status == STATUS_MISS && !extends ? "NF" : "NS";
}

NOINLINE void meta_print(const struct reply_format *format, const struct request *request,
                         const struct result *result, struct outbox *outbox) {
    bool ok = result->status == STATUS_OK;
    bool is_get = request->op == OP_GET;
    if (is_get && ok) {
        print_hit(format, request, result, outbox);
        return;
    }
    /* A get that fails for any reason is a miss. */
    if (!ok && !is_get && text_error_line(result->status).size) {
        struct word line = text_error_line(result->status);
        buffer_append(&outbox->bytes, line.data, line.size);
        return;
    }
    if ((format->traits & FORMAT_QUIET) && (ok || is_get)) return;
    char *at = buffer_reserve(&outbox->bytes, HEADER_ROOM_BYTES);
    if (ok && (format->traits & FORMAT_VALUE) && (request->op == OP_INCR || request->op == OP_DECR))
        at = put_counter(at, format, request, result);
    else
        at = put_flags(mempcpy(at, code_of(request, result->status), 2), format, request, result);
    buffer_commit(&outbox->bytes, PUT(at, "\r\n"));
}

NOINLINE void meta_print_inspect(const struct reply_format *format, const struct request *request,
                                 const struct result *result, struct buffer *out) {
    char *at = buffer_reserve(out, HEADER_ROOM_BYTES);
    if (result->status != STATUS_OK) {
        buffer_commit(out, PUT(at, "EN\r\n"));
        return;
    }
    at = PUT(at, "ME ");
    at = format->traits & FORMAT_BASE64 ? put_base64(at, request->key.data, request->key.size)
                                        : put_key(at, request);
    at = put_ttl(PUT(at, " exp="), result->ttl_s);
    at = put_number(PUT(at, " la="), result->idle_s);
    at = put_number(PUT(at, " cas="), result->token);
    at = result->marks & RESULT_HIT_BEFORE ? PUT(at, " fetch=yes") : PUT(at, " fetch=no");
    at = put_number(PUT(at, " cls=1 size="), (uint64_t)request->key.size + result->value.size);
    buffer_commit(out, PUT(at, "\r\n"));
}
