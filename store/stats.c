/* Adding up the shards' statistics. The numbers are read without locks, as base/relaxed.h allows;
 * the hot keys and the oldest item are not. */
#include "store/disk/health.h"
#include "store/shard.h"

enum { AGES_SAMPLED = 2048 };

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
    uint64_t last_eviction = 0;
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
        stats->evicted_unfetched += relaxed_load(&shard->pools.evicted_unfetched);
        stats->evicted_with_ttl += relaxed_load(&shard->pools.evicted_with_ttl);
        stats->expired_unfetched += relaxed_load(&shard->pools.expired_unfetched);
        for (size_t size = 0; size < MINIATURES; size++)
            stats->forecast_misses[size] += relaxed_load(&shard->miniatures.all[size].misses);
        uint64_t eviction = relaxed_load(&shard->pools.last_eviction);
        last_eviction = MAX_OF(last_eviction, eviction);
    }
    stats->eviction_age_s = (uint32_t)last_eviction;
    if (store->disk) disk_read_stats(store->disk, &stats->disk);
    uint64_t pages = store->arena.capacity - arena_count_free(&store->arena);
    stats->allocated_bytes = pages << store->arena.page_shift;
}

uint32_t store_sample_oldest_s(struct store *store, uint64_t now_ms) {
    uint32_t oldest_s = 0;
    for (uint32_t vnode = 0, met = 0; vnode < store->config.vnodes && met < AGES_SAMPLED; vnode++) {
        store_lock(store, vnode);
        uint32_t second = shard_enter(store, vnode, now_ms)->second;
        uint64_t cursor = 0;
        bool has_more = index_count_items(&store->index, vnode);
        for (struct index_finds finds; has_more && met < AGES_SAMPLED; has_more = cursor) {
            cursor = index_scan(&store->index, vnode, cursor, 1, &finds);
            met += finds.count;
            for (uint32_t i = 0; i < finds.count; i++)
                if (!meta_is_stub(finds.metas[i]))
                    oldest_s = MAX_OF(oldest_s, item_idle_at(finds.items[i], second));
        }
        store_unlock(store, vnode);
    }
    return oldest_s;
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
