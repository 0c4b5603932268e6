#include "store/shard.h"

#include "store/timers.h"

#include <sched.h>
#include <unistd.h>

enum { SPINS = 256, YIELDS = 64 };

/* A lock is held for well under a microsecond, unless the write is large or its thread has lost the
 * CPU. */
void shard_back_off(uint32_t attempts) {
    if (attempts >= SPINS + YIELDS) {
        usleep(LOCK_NAP_US);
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

COLD void shard_await_lock(struct shard *shard) {
    for (uint32_t attempts = 0;
         atomic_load_explicit(&shard->locked, memory_order_relaxed) || !shard_try_lock(shard);)
        shard_back_off(attempts++);
}

static void flush_vnode(struct shard *shard, uint32_t vnode) {
    shard->store->pack_marks[vnode].dictionaries = 0;
    miniatures_flush(&shard->miniatures, vnode);
    if (!index_count_items(&shard->store->index, vnode)) return;
    pools_flush_vnode(&shard->pools, vnode);
    atomic_fetch_add_explicit(&shard->store->flushes, 1, memory_order_relaxed);
}

/* A flush stays due until it is done, so that store_read_stats never counts its items. */
static void run_due_flushes(struct shard *shard) {
    uint64_t next_flush_ms = STORE_NEVER;
    for (uint32_t i = 0; i < shard->index.vnode_count; i++) {
        uint32_t vnode = shard->index.first_vnode + i;
        uint64_t *flush_ms = &shard->store->flush_ms[vnode];
        if (*flush_ms <= shard->now_ms) {
            flush_vnode(shard, vnode);
            __atomic_store_n(flush_ms, STORE_NEVER, __ATOMIC_RELEASE);
        }
        next_flush_ms = MIN_OF(next_flush_ms, *flush_ms);
    }
    __atomic_store_n(&shard->next_flush_ms, next_flush_ms, __ATOMIC_RELEASE);
}

COLD void shard_set_time(struct shard *shard, uint64_t clock_ms) {
    shard->clock_ms = clock_ms;
    shard->now_ms = store_time(shard->store, clock_ms);
    shard->tick = shard->now_ms / EXPIRY_TICK_MS;
    shard->second = (uint32_t)(shard->now_ms / 1000) & ITEM_USED_MASK;
    shard->pools.now_ms = shard->now_ms;
    shard->pools.second = shard->second;
    if (shard->now_ms >= shard->next_flush_ms) run_due_flushes(shard);
}

void store_flush(struct store *store, uint32_t vnode, uint64_t at_ms, uint64_t now_ms) {
    struct shard *shard = shard_enter(store, vnode, now_ms);
    CHECK(!shard->is_shared || atomic_load_explicit(&shard->locked, memory_order_relaxed));
    uint64_t flush_ms =
        at_ms <= now_ms || at_ms == STORE_NEVER ? STORE_NEVER : store_time(store, at_ms);
    relaxed_store(&store->flush_ms[vnode], flush_ms);
    relaxed_store(&shard->next_flush_ms, MIN_OF(shard->next_flush_ms, flush_ms));
    if (at_ms <= now_ms) flush_vnode(shard, vnode);
}

uint64_t store_planned_flush(struct store *store, uint32_t vnode, uint64_t now_ms) {
    shard_set_time(shard_of(store, vnode), now_ms);
    uint64_t flush_ms = store->flush_ms[vnode];
    return flush_ms == STORE_NEVER ? STORE_NEVER : store->created_ms + flush_ms;
}
