/* memcached's text, meta and binary protocols: bytes in, requests out; results in, bytes out.
 *
 * Parsing yields a request for the store and a format that says how to print its result. A multiget
 * yields one pair for each key. An error, or a command that needs no store, is an OP_NONE request,
 * so that it keeps its place among the replies. Nothing here decides what a request means.
 *
 * Requests and formats point into the input, which must not move until they have been printed. */
#pragma once

#include "base/outbox.h"
#include "store/request.h"

/* The memcached release whose protocols these are. Some clients accept only a bare number. */
#define PROTOCOL_VERSION "1.6.45"

/* With their line ends. A longer line gets an error, and ends the connection. */
enum { LINE_MAX_BYTES = 8 << 10, MULTIGET_MAX_BYTES = 4 << 20 };

/* Text includes meta. A connection's first byte chooses, unless the server has. */
enum dialect { DIALECT_ANY, DIALECT_TEXT, DIALECT_BINARY };

/* One connection's state. Zero it, then set the public fields. */
struct parser {
    uint32_t max_value_bytes;
    uint8_t dialect;
    bool flush_disabled;
    bool has_login; /* the server knows COMMAND_LOGIN */
    bool locked;    /* refuse all else; clear it once a login has succeeded */
    bool no_room;   /* refuse the value that is arriving; the parser clears it */

    /* The rest is private. */
    struct get_style {
        int32_t ttl_s;
        uint16_t options;
        uint8_t traits;
    } get_style;
    uint32_t keys_bytes, tail_bytes; /* of a multiget's line, still to consume */
    uint32_t scanned_bytes;          /* known to hold no line end */
    uint32_t skip_bytes;             /* of a refused value, still to discard */
};

struct input {
    char *at, *end;      /* parsing advances `at`, and may change the bytes that it passes */
    int64_t wall_s;      /* seconds since 1970: absolute expiry times become relative */
    size_t wanted_bytes; /* if a value is still arriving, its request's size from `at`; else 0 */
};

/* What the caller has to answer itself, once all before it is printed. */
enum command {
    COMMAND_NONE,
    COMMAND_STATS,    /* `text` is its arguments */
    COMMAND_METADUMP, /* `text` is its slab classes */
    COMMAND_MGDUMP,
    COMMAND_CONFIG,    /* config get cluster, or a get of ElastiCache's key for it */
    COMMAND_VERBOSITY, /* to `number` */
    COMMAND_SHUTDOWN,
    COMMAND_REFRESH_CERTS,
    COMMAND_LOGIN, /* see protocol_read_login */
};

enum format_trait {
    FORMAT_CLOSES = 1 << 0, /* the connection ends after this reply; parse no more */

    /* The rest is private. */
    FORMAT_QUIET = 1 << 1,
    FORMAT_LAST_KEY = 1 << 2,
    FORMAT_TOKEN = 1 << 3,
    FORMAT_KEY = 1 << 4,
    FORMAT_VALUE = 1 << 5,
    FORMAT_BASE64 = 1 << 6,
};

struct reply_format {
    const char *text;
    union {
        uint64_t echo;   /* meta: the letters of the flags to return, the first in the low byte */
        uint32_t opaque; /* binary */
        uint32_t number;
    };
    uint16_t text_size;
    uint8_t kind;
    uint8_t traits;
    uint8_t command;
    uint8_t refusal; /* why a value was discarded, or STATUS_OK; a set then runs as a delete */
    uint8_t opcode;  /* binary */
    uint8_t detail;  /* binary: a fixed reply's status; meta: where `t` stands among `T` and `N` */
};

/* Takes the next request from the input. False if more bytes are needed first. The request's key
 * has no hash or vnode yet. */
bool protocol_parse(struct parser *parser, struct input *input, struct request *request,
                    struct reply_format *format);

/* Prints nothing for a command. `result` is not read if the op is OP_NONE. */
void protocol_print(const struct reply_format *format, const struct request *request,
                    const struct result *result, struct outbox *outbox);

/* --- Commands --- */

struct word {
    const char *data;
    size_t size;
};

/* Removes and returns the first word of `text`; an empty one if only spaces are left. */
struct word word_take(struct word *text);
bool word_to_uint64(struct word word, uint64_t *number);

static inline bool word_is(struct word word, const char *text) {
    return word.size == strlen(text) && memcmp(word.data, text, word.size) == 0;
}

/* False if the login is malformed. */
bool protocol_read_login(const struct reply_format *format, struct word *user,
                         struct word *password);

/* Ends a command's reply. Text prints `line`, and binary says only whether it succeeded. */
void protocol_print_outcome(const struct reply_format *format, bool ok, const char *line,
                            struct buffer *out);

void protocol_print_stat(const struct reply_format *format, const char *name, struct word value,
                         struct buffer *out);

/* The whole reply to COMMAND_CONFIG. */
void protocol_print_config(const struct reply_format *format, struct word config,
                           struct buffer *out);

/* Whether the reply may hold free lines of text, as key listings do. */
bool protocol_has_lines(const struct reply_format *format);

/* A key as listings show it: percent-encoded; as it is, unless that would break the line; or as
 * `mg` takes it. */
void protocol_print_escaped_key(struct word key, struct buffer *out);
void protocol_print_plain_key(struct word key, struct buffer *out);
void protocol_print_meta_key(struct word key, struct buffer *out);
