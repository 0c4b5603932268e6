/* The client's side of each protocol. It shares nothing with the server's, so that it checks it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

enum {
    KEY_DIGITS = 9, /* a key is 'k', zeros, and its number in this many digits */
    KEY_BYTES_MIN = KEY_DIGITS + 1,
    KEY_BYTES_MAX = 250,
    FRAME_BYTES_MAX = 96, /* of a request or reply for one key, besides the key and the value */
};

enum verb {
    VERB_GET,
    VERB_GETS,
    VERB_SET,
    VERB_ADD,
    VERB_CAS,
    VERB_APPEND,
    VERB_INCR,
    VERB_TOUCH,
    VERB_DELETE,
    VERB_COUNT
};

struct load_key {
    uint32_t number, bytes;
};

struct call {
    enum verb verb;
    uint32_t key_count; /* above 1 only for VERB_GET */
    struct load_key *keys;
    const char *value; /* NULL unless the verb stores one */
    uint32_t value_bytes, ttl;
    uint64_t token;
};

struct reply {
    bool ends_call, is_error;
    const char *value; /* NULL unless it is a hit */
    const char *key_end;
    size_t value_bytes;
    uint64_t token;
};

struct codec {
    const char *name;
    /* Returns the end of what it wrote. */
    char *(*encode)(char *out, const struct call *call);
    /* Fills a zeroed `reply` from one frame and returns its size, or 0 if it is incomplete. */
    size_t (*decode)(const char *in, size_t size, const struct call *call, struct reply *reply);
};

extern const struct codec codec_text, codec_meta, codec_binary;

static inline char *codec_put_key(char *out, struct load_key key) {
    memset(out, '0', key.bytes);
    *out = 'k';
    for (char *digit = out + key.bytes; key.number; key.number /= 10)
        *--digit = (char)('0' + key.number % 10);
    return out + key.bytes;
}

/* The number that starts at `digits`, which some other character must follow. */
static inline uint64_t codec_read_number(const char *digits) {
    uint64_t number = 0;
    for (; *digits >= '0' && *digits <= '9'; digits++)
        number = number * 10 + (uint64_t)(*digits - '0');
    return number;
}

static inline uint32_t codec_key_number(const char *key_end) {
    uint32_t number = 0;
    for (const char *digit = key_end - KEY_DIGITS; digit < key_end; digit++)
        number = number * 10 + (uint32_t)(*digit - '0');
    return number;
}
