/* Freeing memory in other shards. All shards draw pages from one arena, so a page that another
 * shard gives back serves a write in this one, and no shard has a fixed part of the memory.
 *
 * The caller holds the lock of `shard`. While a call waits for another shard, other threads may
 * evict and move this one's items. Each function returns whether it freed anything. */
#pragma once

#include "store/eviction/evict.h"
#include "store/shard.h"

/* Compacts, or frees flushed or expired items, in one other shard that has such work. */
bool steal_by_reclaiming(struct shard *shard);

/* After every few pages that this shard has evicted, compares its victims with another shard's, and
 * evicts a page's worth there if those are clearly colder. It waits for that shard's lock only if
 * this one has no victim. */
bool steal_if_colder(struct shard *shard, struct victim_filter filter);

/* Evicts a page's worth in any other shard that has such victims. */
bool steal_by_evicting(struct shard *shard, struct victim_filter filter);
