/* Reads the lines that an old server sends to an import. They may hold anything, and come without
 * their line end. No I/O happens here. */
#pragma once

#include "store/request.h"

struct old_key {
    uint8_t size;
    char data[KEY_MAX_BYTES];
};

/* A line of `lru_crawler metadump`. False unless it names a key. */
bool old_reply_read_key(const char *line, size_t size, struct old_key *key);

struct old_item {
    bool is_hit;   /* if so, `size` bytes and a line end follow */
    bool is_plain; /* it is neither marked as stale nor the placeholder of a lease */
    uint32_t size, flags;
    int64_t ttl_s; /* -1: for ever */
};

/* The answer to `mg KEY v f t u`. False if it is no such answer. */
bool old_reply_read_item(const char *line, size_t size, struct old_item *item);
