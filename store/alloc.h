/* Allocating memory for a write. If none is free it is made free, in this order: compaction;
 * flushed and expired items, in any shard; moving items to the disk tier; eviction from the pool
 * that is over its share. The last two take the shard whose items are worth least.
 *
 * The caller holds its shard's lock. Any call may evict or move that shard's items and slots,
 * except the item in `shard->pools.in_use` and chunks on pinned pages. */
#pragma once

#include "store/shard.h"

struct alloc_request {
    enum pool pool;        /* of the item that is to be stored */
    uint32_t refill_score; /* if it comes by refill; in its own pool, only higher scores give way */
    uint32_t spare_pages;  /* that it must leave free */
    bool needs_free_page;  /* beyond those, even if a chunk is free */
    bool only_spills;      /* it fails rather than evict */
};

/* Takes one step towards more free memory. False if nothing more can be done. */
bool alloc_free_some(struct shard *shard, struct alloc_request need);

/* Memory for an item of this layout, with every chunk's page pinned; or NULL, with none taken. */
struct item *alloc_item(struct shard *shard, struct alloc_request need,
                        const struct item_layout *layout, struct item_chain *chain);

/* Unpins the pages of what alloc_item gave, once item_fill has filled it. */
void alloc_unpin(struct shard *shard, const struct item *item, const struct item_chain *chain);

/* Takes a step towards withholding `bytes` of the arena, to pay for as much heap memory. Returns
 * whether it should be called again soon. Only thread 0 calls it, with no lock. */
bool alloc_withhold(struct store *store, uint64_t bytes, uint64_t now_ms);
