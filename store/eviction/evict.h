/* Evicting from one pool of a locked shard, by sampling. policy.h says what a score is.
 *
 * A hand goes round the index, and the victim is the highest score among the next few dozen slots.
 * Slots lie in hash order, so that is a fair sample across size classes, read from a few adjacent
 * cache lines without touching an item. */
#pragma once

#include "store/eviction/pools.h"

/* The score of a likely victim, or 0 if there is none. Scores of different shards compare. */
uint32_t evict_probe(struct pools_shard *shard, enum pool pool);

/* Which items may go, and why. */
struct victim_filter {
    enum pool pool;
    uint32_t above_score;
    bool for_refill;
    bool spills;      /* they go to the disk tier; see store/spill.h */
    bool only_spills; /* one that cannot go there stays */
};

/* Evicts one item, or a few small ones. False if it finds none. */
bool evict_some(struct pools_shard *shard, struct victim_filter filter);

/* Evicts the item or stub in this place. */
void evict_item(struct pools_shard *shard, const struct index_place *place);

/* Evicts any one of the pool's stubs, which the functions above never choose. False if it finds
 * none. */
bool evict_stub(struct pools_shard *shard, enum pool pool);

/* A victim from a small sample, since it will not be lost and stubs may fill most slots. False if
 * there is none. */
bool evict_choose_for_disk(struct pools_shard *shard, enum pool pool, struct index_place *place);
