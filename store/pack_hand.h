/* A hand that goes round the index and finds the items that may be ready for packing.
 *
 * Those are the items that were last used since the hand's last visit, but not in the present tick
 * of their pool's clock. The slots' ages show that, so it touches few items that are packed
 * already, and none that is hot. A "whole" visit takes the older items too. An item that the index
 * moves past the hand waits for the next whole visit. */
#pragma once

#include "store/shard.h"

/* A zeroed one starts a round. */
struct pack_hand {
    uint32_t first_vnode, vnodes_done;
    uint32_t table, slot;
    bool is_within_vnode;
    uint32_t min_age, max_ages[POOL_COUNT], ticks[POOL_COUNT]; /* as of its entering the vnode */
};

struct pack_visitor {
    /* Called under the shard's lock, and must not change the index. If it returns false the step
     * ends, and the next begins with the same item. */
    bool (*take)(void *context, struct shard *shard, const struct item *item);
    void *context;

    /* A visit is whole if the vnode's last was in another epoch. They count from 1. */
    uint32_t epoch;
};

static inline uint32_t pack_hand_vnode(const struct pack_hand *hand, const struct store *store) {
    return (hand->first_vnode + hand->vnodes_done) & (store->config.vnodes - 1);
}

static inline bool pack_hand_is_round(const struct pack_hand *hand, const struct store *store) {
    return hand->vnodes_done == store->config.vnodes;
}

/* Goes on for some tens of microseconds, under the lock of one shard, which it takes itself. */
void pack_hand_step(struct pack_hand *hand, struct store *store, const struct pack_visitor *visitor,
                    uint64_t now_ms);
