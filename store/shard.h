/* A store and its shards, for the files of this folder: the locks, the clock and delayed flushes.
 *
 * A shard is a range of vnodes with one spinlock, and its own part of each module below: a slab
 * allocator, the index of those vnodes, and the counts of their pools. Shards share only what is in
 * struct store, and what is marked as readable without the lock. */
#pragma once

#include "store/compression/catalog.h"
#include "store/eviction/miniatures.h"
#include "store/eviction/pools.h"
#include "store/hot_keys.h"

/* What a shard remembers of taking memory from the others; see steal.h. */
struct steal_state {
    uint32_t neighbour;      /* the shard to compare victims with next */
    uint64_t compared_bytes; /* the shard's `evicted_bytes` at the last such comparison */

    /* When the others last had nothing to reclaim: the tick after it, and the store's `flushes`. */
    uint64_t recheck_tick, checked_flushes;

    /* When the others last had no victim above a score: the tick after it, and that score. */
    struct refusal {
        uint64_t recheck_tick;
        uint32_t score;
    } refusals[POOL_COUNT];
};

/* What the packer knows of a vnode; see pack_hand.h. */
struct pack_mark {
    uint32_t ticks[POOL_COUNT], epoch; /* at the hand's last visit */
    uint16_t
        dictionaries;  /* a bit for each that was begun while it had items, since its last flush */
    bool was_refilled; /* since that visit */
};

struct shard {
    _Alignas(CACHE_LINE_BYTES) atomic_bool locked;
    atomic_bool lent;      /* the lock's holder is waiting for `steal_lock`; see steal.c */
    bool is_shared;        /* between threads; otherwise the lock is never taken */
    uint32_t until_sample; /* requests until the next that counts towards `hot_keys` */
    struct store *store;
    uint64_t clock_ms; /* the time of the call in progress, as the caller gave it */
    uint64_t now_ms;   /* the same, counted from the store's creation */
    uint64_t tick;     /* the same, in the unit of items' deadlines */
    uint32_t second;   /* the same, in the unit of items' `used_s` */
    struct borrowed_value borrowed;
    struct pools_shard pools;
    struct index_shard index;

    /* Any thread may read these four, as base/relaxed.h describes. */
    uint64_t total_items, expired_gets, refilled_bytes;
    uint64_t next_flush_ms; /* no `flush_ms` of its vnodes is earlier */

    ZSTD_DCtx *unpack_context; /* NULL until unpack_open */
    char *unpacked;            /* the last small value that was unpacked */

    struct borrowed_value spilled; /* see spill.c */
    uint32_t futile_spills;        /* likewise */

    struct trail requests; /* those sampled for `hot_keys`; see survey.h */
    uint64_t surveyed_ms;
    struct miniatures miniatures;
    struct random random;
    struct steal_state steal;
    struct slab slab;
    struct hot_keys hot_keys;
};

/* A counter whose growth is logged now and then. */
struct logged_count {
    uint64_t logged, next_log_ms;
};

struct store {
    struct store_config config;
    uint64_t created_ms;
    struct shard *shards;
    uint32_t shard_count, shard_shift;
    struct index index;
    uint64_t *next_tokens; /* by vnode */
    uint64_t *flush_ms; /* by vnode: its delayed flush, or STORE_NEVER; readable without the lock */
    uint32_t spare_pages;   /* that items leave free, so that the index can always shrink */
    uint32_t reserve_pages; /* beyond those; see store_is_full */
    atomic_uint max_value_bytes;
    struct slab_classes classes;
    struct arena arena;
    struct pools pools;
    struct pack_mark *pack_marks; /* by vnode */
    struct packer *packer;        /* or NULL */
    struct disk *disk;            /* or NULL */
    struct cleaner *cleaner;      /* likewise */
    struct catalog catalog;

    _Alignas(CACHE_LINE_BYTES) _Atomic uint64_t flushes; /* of any vnode, ever */
    pthread_mutex_t steal_lock;
    struct logged_count overflows, refill_drops; /* only thread 0 uses them */
};

static inline struct shard *shard_of(const struct store *store, uint32_t vnode) {
    return &store->shards[vnode >> store->shard_shift];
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
    borrowed_value_release(&shard->borrowed);
    atomic_store_explicit(&shard->locked, false, memory_order_release);
}

/* Sets the locked shard's clock, and runs the delayed flushes that are due by then. */
void shard_set_time(struct shard *shard, uint64_t clock_ms);

/* A caller's time, counted from the store's creation. */
static inline uint64_t store_time(const struct store *store, uint64_t now_ms) {
    return now_ms > store->created_ms ? now_ms - store->created_ms : 0;
}

/* Starts a call under the vnode's lock. */
static inline struct shard *shard_enter(struct store *store, uint32_t vnode, uint64_t now_ms) {
    struct shard *shard = shard_of(store, vnode);
    if (UNLIKELY(now_ms != shard->clock_ms)) shard_set_time(shard, now_ms);
    return shard;
}
