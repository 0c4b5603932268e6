#include "node/stats/source.h"

static uint64_t read_tally(const tally *counter) {
    return atomic_load_explicit(counter, memory_order_relaxed);
}

static void add_clients(const struct stats_source *source, uint64_t *values) {
    for (uint32_t i = 0; i < source->options->threads; i++) {
        const struct worker_stats *worker = source->workers[i];
        for (size_t id = 0; id < STAT_COUNT; id++) values[id] += read_tally(&worker->counters[id]);
        values[STAT_CURR_CONNECTIONS] += worker->open_connections;
    }
    values[STAT_MAX_CONNECTIONS] = source->max_connections;
    values[STAT_BUFFERED_BYTES] = budget_used(dataplane_budget(source->dataplane));
    values[STAT_CMD_GET] = values[STAT_GET_HITS] + values[STAT_GET_MISSES];
    values[STAT_CMD_TOUCH] = values[STAT_TOUCH_HITS] + values[STAT_TOUCH_MISSES];
}

static void add_gateways(struct cluster *cluster, uint64_t *values) {
    struct ring_feed_stats feed = cluster_read_gateways(cluster);
    values[STAT_GATEWAYS] = feed.gateways;
    values[STAT_GATEWAY_GET_HITS] = feed.traffic.get_hits;
    values[STAT_GATEWAY_GET_MISSES] = feed.traffic.get_misses;
    values[STAT_GATEWAY_CMD_SET] = feed.traffic.cmd_set;
}

struct gateway_traffic stats_count_traffic(void *source) {
    uint64_t values[STAT_COUNT] = {0};
    add_clients(source, values);
    return (struct gateway_traffic){values[STAT_GET_HITS], values[STAT_GET_MISSES],
                                    values[STAT_CMD_SET]};
}

/* `first` is the pool's row for items; the table has the other four after it, in this order. */
static void add_pool(const struct pool_stats *pool, enum stat_id first, uint64_t *values) {
    uint64_t own[] = {pool->items, pool->bytes, pool->hits, pool->evictions, pool->expiries};
    memcpy(values + first, own, sizeof own);
    values[STAT_CURR_ITEMS] += pool->items;
    values[STAT_BYTES] += pool->bytes;
    values[STAT_EVICTIONS] += pool->evictions;
    values[STAT_RECLAIMED] += pool->expiries;
}

/* Flushed items leave these numbers only as their memory is swept up. */
static void add_compression(const struct store_stats *store, uint64_t *values) {
    values[STAT_COMPRESSED_ITEMS] = store->packed_items;
    values[STAT_COMPRESSION_SAVED_BYTES] =
        store->packed_client_bytes - MIN_OF(store->packed_bytes, store->packed_client_bytes);
    stats_derive_ratio(values);
}

static void add_disk(const struct disk_stats *disk, uint64_t *values) {
    _Static_assert(STAT_EXTSTORE_OBJECTS_WRITTEN + DISK_COUNTERS == STAT_COUNT, "one for each");
    uint64_t taken_bytes = disk->used_segments * disk->segment_bytes;
    values[STAT_EXTSTORE_LIMIT_MAXBYTES] = disk->capacity_bytes;
    values[STAT_EXTSTORE_USABLE_BYTES] = disk->usable_bytes;
    values[STAT_EXTSTORE_BYTES_USED] = disk->live_bytes;
    values[STAT_EXTSTORE_BYTES_FRAGMENTED] = taken_bytes - MIN_OF(disk->live_bytes, taken_bytes);
    values[STAT_EXTSTORE_OBJECTS_USED] = disk->records;
    values[STAT_EXTSTORE_PAGES_USED] = disk->used_segments;
    values[STAT_EXTSTORE_PAGES_FREE] = disk->free_segments;
    values[STAT_EXTSTORE_IO_QUEUE] = disk->queued_writes;
    values[STAT_EXTSTORE_FILES_FAILING] = disk->troubled_files;
    memcpy(values + STAT_EXTSTORE_OBJECTS_WRITTEN, disk->counters, sizeof disk->counters);
}

void stats_read(const struct stats_source *source, struct stats *stats) {
    *stats = (struct stats){0};
    uint64_t *values = stats->values;
    uint64_t now_ms = clock_now_ms();
    values[STAT_UPTIME] = 1 + ((now_ms - source->started_ms) / 1000); /* tools divide by it */
    values[STAT_THREADS] = source->options->threads;
    values[STAT_LIMIT_MAXBYTES] = source->gateway ? 0 : source->options->memory_bytes;
    values[STAT_EVICTIONS_DISABLED] = source->options->refuse_when_full;
    add_clients(source, values);
    if (source->cluster) add_gateways(source->cluster, values);

    struct store_stats store;
    store_read_stats(source->store, now_ms, &store);
    add_pool(&store.pools[POOL_PERSISTENT], STAT_PERSISTENT_ITEMS, values);
    add_pool(&store.pools[POOL_EXPIRING], STAT_EXPIRING_ITEMS, values);
    values[STAT_TOTAL_ITEMS] = store.total_items;
    values[STAT_GET_EXPIRED] = store.expired_gets;
    values[STAT_HASH_BYTES] = store.index_bytes;
    values[STAT_TOTAL_MALLOCED] = store.allocated_bytes;
    values[STAT_PERSISTENT_OVERFLOWS] = store.persistent_overflows;
    values[STAT_REFILL_DROPS] = store.refill_drops;
    values[STAT_EVICTED_UNFETCHED] = store.evicted_unfetched;
    values[STAT_EVICTED_NONZERO] = store.evicted_with_ttl;
    values[STAT_EXPIRED_UNFETCHED] = store.expired_unfetched;
    values[STAT_EVICTED_TIME] = store.eviction_age_s;
    memcpy(values + STAT_FORECAST_MISSES_HALF, store.forecast_misses, sizeof store.forecast_misses);
    add_compression(&store, values);
    add_disk(&store.disk, values);

    struct dataplane_stats dataplane;
    dataplane_read_stats(source->dataplane, &dataplane);
    values[STAT_PEER_REQUESTS] = dataplane.peer_requests;
    values[STAT_FORWARDED_KEYS] = dataplane.forwarded_keys;
    values[STAT_REQUEST_TIMEOUTS] = dataplane.request_timeouts;
    values[STAT_CATCH_UPS] = dataplane.catch_ups;
    values[STAT_CROSS_ZONE_BYTES] = dataplane.cross_zone_bytes;
    values[STAT_REFILL_BYTES_SENT] = dataplane.refill_bytes_sent;
    values[STAT_REFILL_BYTES_RECEIVED] = dataplane.refill_bytes_received;
}

void stats_read_since_reset(struct stats_source *source, struct stats *stats) {
    pthread_mutex_lock(&source->reset_lock);
    stats_read(source, stats);
    for (size_t id = 0; id < STAT_COUNT; id++)
        if (stat_rows[id].kind == STAT_IS_COUNTER) stats->values[id] -= source->at_reset.values[id];
    pthread_mutex_unlock(&source->reset_lock);
}

void stats_reset(struct stats_source *source) {
    pthread_mutex_lock(&source->reset_lock);
    stats_read(source, &source->at_reset);
    pthread_mutex_unlock(&source->reset_lock);
}

void stats_read_latency(const struct stats_source *source, enum latency_kind kind,
                        struct latency *latency) {
    *latency = (struct latency){0};
    for (uint32_t i = 0; i < source->options->threads; i++) {
        const struct worker_stats *worker = source->workers[i];
        latency->sum_ns += read_tally(&worker->latency_sum_ns[kind]);
        for (size_t bucket = 0; bucket < LATENCY_BUCKETS; bucket++)
            latency->counts[bucket] += read_tally(&worker->latency_counts[kind][bucket]);
    }
}
