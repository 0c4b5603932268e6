/* Moving items to the disk tier in place of evicting them, in a locked shard.
 *
 * The victim's key and value are copied to a write buffer, and a stub (memory/stub.h) takes its
 * slot. So its memory is free at once, and nothing waits for the disk. */
#pragma once

#include "store/eviction/evict.h"
#include "store/shard.h"

/* Whether spill_some is worth trying. It needs no lock. */
static inline bool spill_is_possible(const struct store *store) {
    return UNLIKELY(store->disk) && !store->disk->is_refusing;
}

/* The pool that has more than its share of the items that are in memory. */
enum pool spill_choose_pool(const struct shard *shard);

/* Moves one of the pool's items. One that the disk can never take, or that ends a long run of items
 * as small as stubs, is evicted if its pool must give way and the filter allows. False if it has
 * done neither. */
bool spill_some(struct shard *shard, struct victim_filter filter);

/* Either way of losing an item from memory. */
static inline bool spill_or_evict(struct shard *shard, struct victim_filter filter) {
    return filter.spills ? spill_some(shard, filter) : evict_some(&shard->pools, filter);
}

/* A new load, if a request that stores a value should first let the disk catch up; otherwise NULL.
 * `last` is the load that it came with, or NULL. */
struct load *spill_pause(const struct store *store, const struct load *last);
