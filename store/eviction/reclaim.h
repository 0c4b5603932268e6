/* Getting memory back without losing a live item: compaction, sweeping up after a flush, and
 * expiry.
 *
 * Each function does one small step in a locked shard. It returns the work done, in items handled,
 * or 0 if there was none to do. `tick` is the present, in the unit of items' deadlines. */
#pragma once

#include "store/eviction/pools.h"

/* Frees a page by moving its chunks. */
uint32_t reclaim_compact(struct pools_shard *shard);

/* Frees some flushed or expired items. */
uint32_t reclaim_dead_items(struct pools_shard *shard, uint64_t tick);

/* One of those two. Compaction comes first, so that freed chunks become a free page as soon as they
 * add up to one. */
uint32_t reclaim_step(struct pools_shard *shard, uint64_t tick);

/* Whether a step may find work. It needs no lock. */
bool reclaim_is_due(const struct pools_shard *shard, uint64_t tick);
