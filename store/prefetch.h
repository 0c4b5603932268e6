/* A software prefetch pipeline: it fetches each key's buckets and item into the CPU's cache shortly
 * before the key is used, across batches.
 *
 * Add keys in the order that they will be used, and report each one's turn. It is only advice:
 * skipping keys, repeating them or overfilling the queue costs time and nothing else. It takes no
 * lock. One thread at a time; a zeroed one is empty and valid. */
#pragma once

#include "store/store.h"

#include <stdint.h>

struct bucket;

enum {
    PREFETCH_GROUP = 6,                  /* keys whose misses overlap */
    PREFETCH_DEPTH = 3 * PREFETCH_GROUP, /* it works best with this many added in advance */
    PREFETCH_QUEUE = 2048,
    PREFETCH_LOOKUPS = 32,
};

/* A key's turn is its number among all that were added, and wraps. */
struct prefetcher {
    uint32_t added;
    uint32_t rooted;           /* the first turn whose table is not known */
    uint32_t indexed, fetched; /* the first turn whose buckets, or whose item, is not on its way */
    struct key_lookup {
        struct bucket *buckets[2];
        const void *item;
        struct slot_guess guess;
    } lookups[PREFETCH_LOOKUPS];
    struct queued_key {
        union {
            uint32_t low_hash;
            uint32_t table; /* before `rooted` */
        };
        uint16_t tag, vnode;
    } queue[PREFETCH_QUEUE];
};

/* The key's turn is `added`, as it was before the call. */
void prefetch_add(struct prefetcher *ahead, const struct store *store, const struct key *key);

/* Call just before using the key. It sets the key's guess. */
void prefetch_reach(struct prefetcher *ahead, const struct store *store, uint32_t turn,
                    struct key *key);
