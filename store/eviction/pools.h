/* How much memory each pool of items has, and which must give way.
 *
 * Either pool may use what the other leaves. When memory is full, the one that is over its share
 * loses items. Each shard counts its own, under its lock, and adds to the shared totals only a page
 * at a time, to keep their cache lines quiet. */
#pragma once

#include "store/eviction/policy.h"
#include "store/eviction/trail.h"
#include "store/index/index.h"

/* An item's part of the index, which counts among its bytes. */
enum { SLOT_BYTES = sizeof(struct bucket) / BUCKET_SLOTS };

/* What all shards share. */
struct pools {
    uint64_t persistent_share_bytes;
    void (*evicted)(void *context, const struct key *key); /* or NULL */
    void *evicted_context;
    struct eviction_policy policies[POOL_COUNT];
    _Alignas(CACHE_LINE_BYTES) _Atomic int64_t bytes[POOL_COUNT];
};

/* One pool within one shard. */
struct shard_pool {
    struct pool_usage usage;
    uint64_t stubs;                     /* among those items */
    uint64_t hits, evictions, expiries; /* any thread may read these with relaxed_load */
    int64_t unshared_bytes;             /* not yet in the shared total */
    uint64_t entered_bytes;             /* not yet told to the policy */
    struct policy_feedback feedback;    /* likewise */
    uint32_t hand_vnode;                /* where eviction samples next, counted within the shard */
    uint32_t typical_score;             /* a moving average over recent victims */
};

struct pools_shard {
    struct shard_pool own[POOL_COUNT];
    struct pools *shared;
    struct index_shard *index;
    struct slab *slab;
    uint32_t batch_bytes;      /* a change of this much is added to the shared totals */
    const struct item *in_use; /* by the write in progress, so not to be evicted */
    uint64_t evicted_bytes;    /* ever */
    uint64_t persistent_overflows, refill_drops; /* any thread may read these with relaxed_load */
    uint64_t evicted_unfetched, evicted_with_ttl, expired_unfetched; /* likewise */
    uint64_t last_eviction; /* likewise: its `second` << 32 | how long its victim had been idle */
    uint32_t second;        /* the shard's clock, in the unit of items' `used_s` */
    uint64_t now_ms;        /* the same, to date `victims` */
    struct trail victims;
};

/* `persistent_share` is in percent of `memory_bytes`. */
void pools_init(struct pools *pools, uint64_t memory_bytes, uint32_t persistent_share);
void pools_destroy(struct pools *pools);

void pools_shard_init(struct pools_shard *shard, struct pools *shared, struct index_shard *index);

/* Count an item into its vnode and pool, or out of them. The first returns its bytes. */
uint64_t pools_count_in(struct pools_shard *shard, const struct item *item, enum pool pool);
void pools_count_out(struct pools_shard *shard, const struct item *item, enum pool pool);

/* Advances the pool's logical clock, for an item that is new to the cache. */
void pools_count_entry(struct pools_shard *shard, enum pool pool, uint64_t bytes);

/* Counts an item out, takes it out of the index and frees it. */
void pools_remove_item(struct pools_shard *shard, struct item *item,
                       const struct index_place *place);

/* The same, as an expiry. The place is a copy, so that the caller's can stay in registers. */
void pools_remove_expired(struct pools_shard *shard, struct item *item, struct index_place place);

/* Empties a vnode, in constant time. Its items' memory is swept up later. */
void pools_flush_vnode(struct pools_shard *shard, uint32_t vnode);

/* Of the whole store, to within a page for each other shard. */
uint64_t pools_persistent_bytes(const struct pools_shard *shard);

/* The pool that gives way first. */
enum pool pools_over_share(const struct pools_shard *shard);

/* Tells whoever asked that an item was lost for lack of memory. */
static inline void pools_report_loss(const struct pools *pools, const struct key *key) {
    if (UNLIKELY(pools->evicted)) pools->evicted(pools->evicted_context, key);
}

/* The time on a pool's logical clock. */
static inline uint32_t pools_tick(const struct pools *pools, enum pool pool) {
    return policy_tick(&pools->policies[pool]);
}
