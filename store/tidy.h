/* Getting memory back without losing a live item: compaction, sweeping and expiry.
 *
 * Each function does one small step in a locked shard. It returns the work done, in items handled,
 * or 0 if there was none to do. */
#pragma once

#include "store/shard.h"

/* Frees a page by moving its chunks. */
uint32_t tidy_compact(struct shard *shard);

/* Frees some flushed or expired items. */
uint32_t tidy_reclaim(struct shard *shard);

/* Either. Compaction comes first, so that whoever needs a page gets it after a page's worth. */
uint32_t tidy_step(struct shard *shard);

/* Whether a step may find work. It needs no lock. */
bool tidy_is_due(const struct shard *shard, uint64_t tick);
