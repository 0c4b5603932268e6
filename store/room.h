/* Finding memory for a write, in this order: compaction; flushed and expired items, in any shard;
 * eviction from the pool that is over its share, in the shard whose items are worth least.
 *
 * The caller holds its shard's lock. Any call may evict or move that shard's items and slots,
 * except the shard's `kept` item and chunks on pinned pages. */
#pragma once

#include "store/shard.h"

struct need {
    enum pool pool;
    bool may_evict;
};

/* Takes one step towards more free memory. False if nothing more can be done. */
bool room_make(struct shard *shard, struct need need);

/* Memory for an item of this shape, with every chunk's page pinned; or NULL, with none taken. */
struct item *room_allocate(struct shard *shard, struct need need, const struct shape *shape,
                           struct chain *chain);

/* Unpins the pages of what room_allocate gave. */
void room_unpin(struct shard *shard, const struct item *item, const struct chain *chain);
