/* The store's background work, which each thread does for its share of the shards. */
#include "store/cleaner.h"
#include "store/eviction/reclaim.h"
#include "store/packer.h"
#include "store/survey.h"
#include "store/timers.h"

#include <inttypes.h>

enum { MAINTAIN_WORK = 256 }; /* items, in one call */

/* Returns whether work remains. Compacting is of no use until pages are scarce. */
static bool maintain_shard(struct shard *shard, uint32_t budget) {
    hot_keys_decay(&shard->hot_keys, shard->now_ms);
    if (shard->now_ms >= shard->surveyed_ms + SURVEY_LAPSE_MS) survey_stop(shard);
    for (uint32_t work = 0; work < budget;) {
        uint32_t step = reclaim_dead_items(&shard->pools, shard->tick);
        if (!step && arena_is_scarce(shard->slab.arena)) step = reclaim_compact(&shard->pools);
        if (!step) return false;
        work += step;
    }
    return true;
}

/* How much the counter has grown since it was last logged, or 0 if it is too soon to say. */
static uint64_t take_growth(struct logged_count *count, uint64_t total, uint64_t now_ms) {
    uint64_t growth = total - count->logged;
    if (!growth || !log_is_due(&count->next_log_ms, now_ms)) return 0;
    count->logged = total;
    return growth;
}

/* Logging can block, so evictions only count these losses, and this reports them under no lock. */
static void warn_of_losses(struct store *store, uint64_t now_ms) {
    uint64_t overflows = 0;
    uint64_t drops = 0;
    for (uint32_t i = 0; i < store->shard_count; i++) {
        overflows += relaxed_load(&store->shards[i].pools.persistent_overflows);
        drops += relaxed_load(&store->shards[i].pools.refill_drops);
    }
    if (take_growth(&store->overflows, overflows, now_ms))
        log_line(&store->config.logger, LOG_LEVEL_WARNING,
                 "evicting persistent items: memory is full and they exceed their %" PRIu32
                 "%% share; raise -m or --persistent-share, or give them shorter TTLs",
                 store->config.persistent_share);
    drops = take_growth(&store->refill_drops, drops, now_ms);
    if (drops)
        log_line(&store->config.logger, LOG_LEVEL_WARNING,
                 "memory is full: %" PRIu64
                 " items were %s while copying from other nodes; raise -m or add a node",
                 drops, store->config.refuse_when_full ? "declined" : "evicted or declined");
}

uint64_t store_maintain(struct store *store, uint32_t thread, uint64_t now_ms) {
    uint32_t threads = store->config.threads;
    CHECK(thread < threads);
    uint32_t budget = MAINTAIN_WORK / ((store->shard_count + threads - 1) / threads);
    uint64_t wait_ms = MAINTAIN_IDLE_MS;
    for (uint32_t i = thread; i < store->shard_count; i += threads) {
        struct shard *shard = &store->shards[i];
        shard_lock(shard);
        shard_set_time(shard, now_ms);
        if (maintain_shard(shard, budget)) wait_ms = 0;
        if (expiry_heap_is_due(&shard->slab.expiry,
                               (shard->now_ms + MAINTAIN_IDLE_MS) / EXPIRY_TICK_MS))
            wait_ms = MIN_OF(wait_ms, MAINTAIN_SOON_MS);
        shard_unlock(shard);
    }
    if (thread != 0) return now_ms + wait_ms;
    warn_of_losses(store, now_ms);
    uint64_t packer_ms = store->packer ? packer_step(store->packer, now_ms) : wait_ms;
    uint64_t cleaner_ms = store->cleaner ? cleaner_step(store->cleaner, now_ms) : wait_ms;
    return now_ms + MIN_OF(wait_ms, MIN_OF(packer_ms, cleaner_ms));
}

bool store_is_behind(const struct store *store) {
    return (store->disk && store->disk->is_behind) ||
           (store->packer && packer_is_behind(store->packer));
}

void store_await_packing(struct store *store, uint64_t now_ms) {
    void (*start_job)(void *) = store->config.start_job;
    store->config.start_job = NULL;
    for (bool has_work = true; has_work && store_is_behind(store);) {
        has_work = false;
        for (uint32_t thread = 0; thread < store->config.threads; thread++)
            has_work |= store_maintain(store, thread, now_ms) == now_ms;
    }
    store->config.start_job = start_job;
}
