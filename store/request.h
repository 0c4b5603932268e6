/* One request and its result, whichever protocol or peer it came from. */
#pragma once

#include "store/load.h"

#include <stdbool.h>
#include <string.h>

enum { KEY_MAX_BYTES = 250 };

/* Where the key probably is in the index. The store checks it, so a wrong one only costs time. */
struct __attribute__((packed)) slot_guess {
    uint32_t bucket; /* 0: there is no guess */
    uint8_t offset;  /* within the bucket */
};

struct key {
    const char *data;
    uint64_t hash; /* from store_hash; it means nothing to another process */
    uint16_t vnode;
    uint8_t size;
    struct slot_guess guess;
};

static inline bool key_equals(const struct key *key, const char *data, size_t size) {
    return key->size == size && !memcmp(key->data, data, size);
}

/* The bits of its key's hash by which the index knows an item that is on disk. */
#define STUB_HASH_MASK UINT64_C(0xffffffff03ffffff)

enum op {
    OP_NONE,    /* needs no store (an error, `version`); it only keeps its place among replies */
    OP_GET,     /* also touch and gat, with REQUEST_TOUCH */
    OP_INSPECT, /* meta `me`: describes an item and does not count as a use */
    OP_SET,
    OP_ADD,
    OP_REPLACE,
    OP_APPEND,
    OP_PREPEND,
    OP_DELETE,
    OP_INCR,
    OP_DECR,
    OP_FLUSH, /* no key; `ttl_s` is the delay, and 0 or less means now */
    OP_COUNT,
};

enum request_option {
    REQUEST_VALUE = 1 << 0,      /* get: return the bytes, not only their size */
    REQUEST_TOUCH = 1 << 1,      /* get, incr, decr, invalidate: give a found item `ttl_s` */
    REQUEST_COMPARE = 1 << 2,    /* act only on an item with `token`; get: omit its bytes (C) */
    REQUEST_NEW_TOKEN = 1 << 3,  /* a changed item gets `new_token` (E) */
    REQUEST_VIVIFY = 1 << 4,     /* on a miss, create the item with `vivify_ttl_s` (N) */
    REQUEST_RECACHE = 1 << 5,    /* get: win if less than `recache_s` remains (R) */
    REQUEST_CLAIM = 1 << 6,      /* get: may win a stale item, as every meta get may */
    REQUEST_INVALIDATE = 1 << 7, /* delete, set: mark the item stale (I) */
    REQUEST_NO_BUMP = 1 << 8,    /* get: does not count as a use (u) */
    REQUEST_EMPTY = 1 << 9,      /* delete: keep the item and empty its value (x) */
    REQUEST_TOMBSTONE = 1 << 10, /* delete: add and replace fail for `ttl_s` */
    REQUEST_IMPORT = 1 << 11,    /* from an import; it means nothing to the store */
    REQUEST_LOW_TOKEN = 1 << 12, /* set: `token` may be only the low 32 bits of the item's */
    REQUEST_OPTIONS_MASK = (1 << 13) - 1, /* what may travel to a peer */
    REQUEST_NO_GROWTH = 1 << 15, /* a write that needs more memory fails, and changes nothing */
};

/* Lifetimes count from now: TTL_FOREVER, a positive time, or a negative one for "already over". */
enum { TTL_FOREVER = 0, TTL_EXPIRED = -1 };

/* Fields that the op and its options do not use are zero. It owns no memory. */
struct request {
    struct key key;
    const char *value;
    uint32_t value_size;
    uint32_t flags; /* the client's, stored with the item */
    uint8_t op;
    uint16_t options;
    int32_t ttl_s, vivify_ttl_s, recache_s;
    uint64_t token, new_token;
    uint64_t delta, initial; /* incr, decr; `initial` is the vivified number */
    struct load *load;       /* after STATUS_PARKED; see load.h */
};

enum status {
    STATUS_OK,
    STATUS_MISS,        /* no such item: get, delete, incr, decr, cas */
    STATUS_NOT_STORED,  /* add found an item; replace, append or prepend found none, or no room */
    STATUS_EXISTS,      /* the token did not match */
    STATUS_NON_NUMERIC, /* incr, decr */
    STATUS_TOO_LARGE,
    STATUS_NO_MEMORY,
    STATUS_UNAVAILABLE, /* the cluster gave no answer in time; a write may have happened */
    STATUS_NEEDS_WRITE, /* only from store_read; never reaches a client */
    STATUS_COUNT,       /* of those that may travel to a peer */
    STATUS_PARKED,      /* see load.h; never reaches a client or a peer */
    STATUS_UNREADABLE,  /* likewise; only from store_read, for an item whose disk fails or hangs */
};

enum result_mark {
    RESULT_WON = 1 << 0,        /* this client should recompute the item (W) */
    RESULT_STALE = 1 << 1,      /* X */
    RESULT_CLAIMED = 1 << 2,    /* another client has won (Z) */
    RESULT_HIT_BEFORE = 1 << 3, /* h */
    RESULT_CREATED = 1 << 4,    /* vivified by this request */
    RESULT_BYTES = 1 << 5,      /* `value` has bytes, not only a size */
    RESULT_TOUCH_NOTICE =
        1 << 6, /* other copies should hear of this use; see store_apply_touch_notice */
};

/* Unless the status is STATUS_OK, all but `load` is zero. It describes the item after the request.
 */
struct result {
    struct value value;
    uint64_t token;
    union {
        uint64_t number;   /* incr, decr */
        struct load *load; /* with STATUS_PARKED */
    };
    uint32_t flags;
    int32_t ttl_s, prior_ttl_s; /* left after and before the request, rounded up; -1: for ever */
    uint32_t idle_s;            /* since the use before this one */
    uint8_t status, marks;
};

/* Whether store_read can try it. Everything else, but OP_NONE, goes to the vnode's primary. */
static inline bool request_is_read(const struct request *request) {
    return (request->op == OP_GET && !(request->options & REQUEST_TOUCH)) ||
           request->op == OP_INSPECT;
}

/* The commonest request. Its result has no `prior_ttl_s`, `idle_s` or marks of the item. */
static inline bool request_is_plain_get(const struct request *request) {
    return request->op == OP_GET && request->options == REQUEST_VALUE;
}

/* Whether a get that finds an item with this token returns its bytes. */
static inline bool request_wants_bytes(const struct request *request, uint64_t token) {
    return (request->options & REQUEST_VALUE) &&
           !((request->options & REQUEST_COMPARE) && request->token == token);
}
