#include "store/shard.h"

#include "store/index.h"

#include <sched.h>
#include <stdlib.h>
#include <unistd.h>

enum { SPINS = 256, YIELDS = 64, NAP_US = 50, SLOT_BYTES = sizeof(struct bucket) / BUCKET_SLOTS };

/* A lock is held for well under a microsecond, unless its holder has lost the CPU. */
void shard_back_off(uint32_t attempts) {
    if (attempts >= SPINS + YIELDS) {
        usleep(NAP_US);
    } else if (attempts >= SPINS) {
        sched_yield();
    } else {
#if defined(__x86_64__)
        __builtin_ia32_pause();
#elif defined(__aarch64__)
        __asm__ volatile("yield");
#endif
    }
}

RARE void shard_await_lock(struct shard *shard) {
    for (uint32_t attempts = 0;
         atomic_load_explicit(&shard->locked, memory_order_relaxed) || !shard_try_lock(shard);)
        shard_back_off(attempts++);
}

/* Totals that all shards share are updated a page at a time, to keep their cache lines quiet. */
static void add_usage(struct shard *shard, uint32_t vnode, enum pool pool, int64_t items,
                      int64_t bytes) {
    struct store *store = shard->store;
    struct shard_pool *own = &shard->pools[pool];
    struct usage *usage = &store->vnodes[vnode].usage[pool];
    relaxed_add(&usage->items, items);
    relaxed_add(&usage->bytes, bytes);
    relaxed_add(&own->usage.items, items);
    relaxed_add(&own->usage.bytes, bytes);
    own->unshared_bytes += bytes;
    if (LIKELY(llabs(own->unshared_bytes) < store->arena.page_bytes)) return;
    atomic_fetch_add_explicit(&store->pool_bytes[pool], own->unshared_bytes, memory_order_relaxed);
    own->unshared_bytes = 0;
}

APART void shard_count_in(struct shard *shard, const struct item *item, enum pool pool) {
    uint64_t bytes = item_footprint(&shard->slab, item) + SLOT_BYTES;
    add_usage(shard, item->vnode, pool, 1, (int64_t)bytes);

    struct shard_pool *own = &shard->pools[pool];
    own->entered_bytes += bytes;
    if (LIKELY(own->entered_bytes < shard->store->arena.page_bytes / 2)) return;
    policy_count_entered(&shard->store->policies[pool], own->entered_bytes);
    own->entered_bytes = 0;
}

APART void shard_count_out(struct shard *shard, const struct item *item, enum pool pool) {
    uint64_t bytes = item_footprint(&shard->slab, item) + SLOT_BYTES;
    add_usage(shard, item->vnode, pool, -1, -(int64_t)bytes);
}

void shard_flush_vnode(struct shard *shard, uint32_t vnode) {
    struct vnode *state = &shard->store->vnodes[vnode];
    if (!vnode_count_items(state)) return;
    for (enum pool pool = 0; pool < POOL_COUNT; pool++)
        add_usage(shard, vnode, pool, -(int64_t)state->usage[pool].items,
                  -(int64_t)state->usage[pool].bytes);
    index_flush(shard, vnode);
    atomic_fetch_add_explicit(&shard->store->flushes, 1, memory_order_relaxed);
}

/* A flush stays due until it is done, so that store_read_stats never counts its items. */
static void run_due_flushes(struct shard *shard) {
    uint64_t next_flush_ms = STORE_NEVER;
    for (uint32_t i = 0; i < shard_vnode_count(shard); i++) {
        struct vnode *state = &shard->store->vnodes[shard->first_vnode + i];
        if (state->flush_ms <= shard->now_ms) {
            shard_flush_vnode(shard, shard->first_vnode + i);
            __atomic_store_n(&state->flush_ms, STORE_NEVER, __ATOMIC_RELEASE);
        }
        next_flush_ms = MIN_OF(next_flush_ms, state->flush_ms);
    }
    __atomic_store_n(&shard->next_flush_ms, next_flush_ms, __ATOMIC_RELEASE);
}

RARE void shard_set_time(struct shard *shard, uint64_t clock_ms) {
    shard->clock_ms = clock_ms;
    shard->now_ms = store_time(shard->store, clock_ms);
    shard->second = (uint32_t)(shard->now_ms / 1000) & ITEM_USED_MASK;
    if (shard->now_ms >= shard->next_flush_ms) run_due_flushes(shard);
}
