/* The state of a store, for the files of this folder.
 *
 * A shard is a range of vnodes with one lock and one slab allocator. Shards share only the arena,
 * each pool's policy and total, and what is marked as readable without the lock. */
#pragma once

#include "base/check.h"
#include "base/relaxed.h"
#include "store/hot_keys.h"
#include "store/item.h"
#include "store/table.h"

struct usage {
    uint64_t items, bytes;
};

/* All that a read needs to know of a vnode. */
struct route {
    uint32_t last_table;
    uint16_t generation;
    uint8_t depth; /* the whole part of log2(last_table + 1) */
};

struct vnode {
    _Alignas(CACHE_LINE_BYTES) struct usage usage[POOL_COUNT];

    union table *spill; /* the tables beyond the store's `table_rows` */
    uint64_t flush_ms;
    uint32_t spill_capacity;
    uint32_t unswept_tables; /* those below this number may hold flushed items */
    uint32_t hand_table, hand_bucket;
};

struct shard_pool {
    struct usage usage;
    uint64_t hits, evictions, expiries;
    int64_t unshared_bytes;   /* not yet in the store's `pool_bytes` */
    uint64_t entered_bytes;   /* not yet told to the policy */
    struct outcomes outcomes; /* likewise */
    uint32_t hand_vnode;      /* where eviction samples next, counted within the shard */
    uint32_t typical_score;   /* of recent victims */
};

struct shard {
    _Alignas(CACHE_LINE_BYTES) atomic_bool locked;
    atomic_bool parked; /* its holder waits for `foraging`, whose holder may work here meanwhile */
    bool is_shared;
    uint32_t until_sample;
    struct store *store;
    uint64_t clock_ms;      /* of the call in progress, as the caller gave it */
    uint64_t now_ms;        /* the same, counted from the store's creation */
    uint32_t second;        /* and as items note it */
    uint64_t next_flush_ms; /* no vnode's `flush_ms` is earlier */
    struct loan loan;
    struct shard_pool pools[POOL_COUNT];

    uint32_t first_vnode;
    const struct item *kept; /* in use by the write in progress, so not to be evicted */
    struct random random;
    uint64_t total_items, table_bytes, persistent_overflows, expired_gets;

    atomic_uint unswept_vnodes; /* may be read without the lock */
    uint32_t sweep_vnode;
    uint32_t neighbour;                       /* the shard to compare victims with next */
    uint64_t evicted_bytes;                   /* since the last such comparison */
    uint64_t surveyed_tick, surveyed_flushes; /* when other shards last had nothing to tidy */

    struct slab slab;
    struct hot_keys hot_keys;
};

struct store {
    struct store_config config;
    uint64_t created_ms;
    struct shard *shards;
    uint32_t shard_count, shard_shift;
    struct route *routes; /* these two are apart from `vnodes`, to stay in the CPU's cache */
    uint64_t *next_tokens;
    struct vnode *vnodes;
    union table *tables; /* table T of vnode V is at T * vnodes + V */
    uint32_t table_rows;
    uint32_t spare_pages; /* that items leave free, so that the index can always shrink */
    uint64_t persistent_share_bytes;
    struct slab_classes classes;
    struct arena arena;
    struct policy policies[POOL_COUNT];

    _Alignas(CACHE_LINE_BYTES) _Atomic int64_t pool_bytes[POOL_COUNT];
    _Atomic uint64_t flushes;
    pthread_mutex_t foraging;
    uint64_t logged_overflows, next_overflow_log_ms; /* thread 0's alone */
};

static inline struct shard *shard_of(const struct store *store, uint32_t vnode) {
    return &store->shards[vnode >> store->shard_shift];
}

static inline uint32_t shard_vnode_count(const struct shard *shard) {
    return 1U << shard->store->shard_shift;
}

static inline uint64_t shard_tick(const struct shard *shard) {
    return shard->now_ms / TICK_MS;
}

static inline uint64_t vnode_count_items(const struct vnode *vnode) {
    return vnode->usage[POOL_EXPIRING].items + vnode->usage[POOL_PERSISTENT].items;
}

static inline bool shard_try_lock(struct shard *shard) {
    return !atomic_exchange_explicit(&shard->locked, true, memory_order_acquire);
}

/* Waits a little, and longer as `attempts` grows. */
void shard_back_off(uint32_t attempts);

void shard_await_lock(struct shard *shard);

static inline void shard_lock(struct shard *shard) {
    if (shard->is_shared && UNLIKELY(!shard_try_lock(shard))) shard_await_lock(shard);
}

static inline void shard_unlock(struct shard *shard) {
    loan_end(&shard->loan);
    atomic_store_explicit(&shard->locked, false, memory_order_release);
}

/* Empties the vnode, in constant time. Its items' memory is swept up later. */
void shard_flush_vnode(struct shard *shard, uint32_t vnode);

/* Also runs the flushes that are due by then. */
void shard_set_time(struct shard *shard, uint64_t clock_ms);

static inline uint64_t store_time(const struct store *store, uint64_t now_ms) {
    return now_ms > store->created_ms ? now_ms - store->created_ms : 0;
}

/* Starts a locked call. */
static inline struct shard *shard_enter(struct store *store, uint32_t vnode, uint64_t now_ms) {
    struct shard *shard = shard_of(store, vnode);
    loan_end(&shard->loan);
    if (UNLIKELY(now_ms != shard->clock_ms)) shard_set_time(shard, now_ms);
    return shard;
}

/* Count an item into its vnode and pool, or out of them. */
void shard_count_in(struct shard *shard, const struct item *item, enum pool pool);
void shard_count_out(struct shard *shard, const struct item *item, enum pool pool);
