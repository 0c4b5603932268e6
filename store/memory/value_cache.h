/* The unpacked values of a slab's most read packed items, so that a hot key is not decompressed for
 * each request.
 *
 * It is a set-associative table, by the item's ref, with a budget of bytes. Hits earn an entry
 * credit, and each newcomer that wants its slot or its bytes takes some away, as in CLOCK. Calls
 * need the shard's lock. A zeroed one is closed, and holds nothing. */
#pragma once

#include "base/blob.h"

#include <stdbool.h>

struct cached_value {
    uint32_t ref, credit;
    struct blob *blob; /* of one piece; NULL if the slot is empty */
};

struct value_cache {
    struct cached_value *slots;
    uint32_t slot_count, hand;
    uint64_t free_bytes;
};

/* `bytes` covers the table too. */
void value_cache_open(struct value_cache *cache, uint64_t bytes);
void value_cache_close(struct value_cache *cache);

/* Counts a hit, or returns NULL. The blob lasts until the next offer, or until it is forgotten. */
struct blob *value_cache_find(struct value_cache *cache, uint32_t ref);

/* Holds the blob, which has one piece, unless others deserve the room more. */
void value_cache_offer(struct value_cache *cache, uint32_t ref, struct blob *blob);

/* For an item that is freed or moved. */
void value_cache_forget(struct value_cache *cache, uint32_t ref);
