/* Adding up the shards' statistics. The numbers are read without locks, as base/relaxed.h allows;
 * the hot keys are not. */
#include "store/shard.h"

static void add_usage(struct pool_stats *sum, const struct pool_usage *usage) {
    sum->items += relaxed_load(&usage->items);
    sum->bytes += relaxed_load(&usage->bytes);
}

static bool is_due(const uint64_t *flush_ms, uint64_t now_ms) {
    return __atomic_load_n(flush_ms, __ATOMIC_ACQUIRE) <= now_ms;
}

/* A delayed flush runs at the shard's next locked call. Its items are gone from the moment that it
 * is due, so until then the shard's totals are too high, and the other vnodes are added up. */
static void add_items(const struct shard *shard, uint64_t now_ms, enum pool pool,
                      struct pool_stats *sum) {
    if (!is_due(&shard->next_flush_ms, now_ms)) {
        add_usage(sum, &shard->pools.own[pool].usage);
        return;
    }
    for (uint32_t i = 0; i < shard->index.vnode_count; i++) {
        uint32_t vnode = shard->index.first_vnode + i;
        if (!is_due(&shard->store->flush_ms[vnode], now_ms))
            add_usage(sum, &shard->store->index.vnodes[vnode].usage[pool]);
    }
}

void store_read_stats(const struct store *store, uint64_t now_ms, struct store_stats *stats) {
    *stats = (struct store_stats){0};
    for (uint32_t i = 0; i < store->shard_count; i++) {
        const struct shard *shard = &store->shards[i];
        for (enum pool pool = 0; pool < POOL_COUNT; pool++) {
            const struct shard_pool *own = &shard->pools.own[pool];
            struct pool_stats *sum = &stats->pools[pool];
            add_items(shard, store_time(store, now_ms), pool, sum);
            sum->hits += relaxed_load(&own->hits);
            sum->evictions += relaxed_load(&own->evictions);
            sum->expiries += relaxed_load(&own->expiries);
        }
        stats->total_items += relaxed_load(&shard->total_items);
        stats->expired_gets += relaxed_load(&shard->expired_gets);
        stats->index_bytes += relaxed_load(&shard->index.table_bytes);
        const struct packed_usage *packed = &shard->slab.packed;
        for (uint32_t number = 0; number < DICTIONARY_SLOTS; number++)
            stats->packed_items += relaxed_load(&packed->items[number]);
        stats->packed_client_bytes += relaxed_load(&packed->client_bytes);
        stats->packed_bytes += relaxed_load(&packed->packed_bytes);
        stats->refill_drops += relaxed_load(&shard->pools.refill_drops);
        stats->persistent_overflows += relaxed_load(&shard->pools.persistent_overflows);
    }
    uint64_t pages = store->arena.capacity - arena_count_free(&store->arena);
    stats->allocated_bytes = pages << store->arena.page_shift;
}

size_t store_read_hot_keys(struct store *store, struct hot_key *keys, size_t capacity) {
    size_t count = 0;
    for (struct shard *shard = store->shards; shard < store->shards + store->shard_count; shard++) {
        shard_lock(shard);
        count = hot_keys_merge(&shard->hot_keys, keys, count, capacity);
        shard_unlock(shard);
    }
    return count;
}
