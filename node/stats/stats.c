#include "node/client/connection.h"

static uint64_t read_tally(const tally *counter) {
    return atomic_load_explicit(counter, memory_order_relaxed);
}

static void add_clients(const struct clients *clients, uint64_t *values) {
    for (uint32_t i = 0; i < clients->worker_count; i++) {
        const struct client_worker *worker = &clients->workers[i];
        for (size_t id = 0; id < STAT_COUNT; id++) values[id] += read_tally(&worker->counters[id]);
        values[STAT_CURR_CONNECTIONS] += worker->open_count;
    }
    values[STAT_MAX_CONNECTIONS] = clients->max_connections;
    values[STAT_BUFFERED_BYTES] = clients_backlog(clients);
    values[STAT_CMD_GET] = values[STAT_GET_HITS] + values[STAT_GET_MISSES];
    values[STAT_CMD_TOUCH] = values[STAT_TOUCH_HITS] + values[STAT_TOUCH_MISSES];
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

void stats_read(struct server *server, struct stats *stats) {
    *stats = (struct stats){0};
    uint64_t *values = stats->values;
    uint64_t now_ms = clock_now_ms();
    values[STAT_UPTIME] = (now_ms - server->started_ms) / 1000;
    values[STAT_THREADS] = server->options->threads;
    values[STAT_LIMIT_MAXBYTES] = server->options->memory_bytes;
    add_clients(server->clients, values);

    struct store_stats store;
    store_read_stats(server->store, now_ms, &store);
    add_pool(&store.pools[POOL_PERSISTENT], STAT_PERSISTENT_ITEMS, values);
    add_pool(&store.pools[POOL_EXPIRING], STAT_EXPIRING_ITEMS, values);
    values[STAT_TOTAL_ITEMS] = store.total_items;
    values[STAT_GET_EXPIRED] = store.expired_gets;
    values[STAT_HASH_BYTES] = store.index_bytes;
    values[STAT_TOTAL_MALLOCED] = store.allocated_bytes;
    values[STAT_PERSISTENT_OVERFLOWS] = store.persistent_overflows;
    values[STAT_REFILL_DROPS] = store.refill_drops;

    struct dataplane_stats dataplane;
    dataplane_read_stats(server->dataplane, &dataplane);
    values[STAT_PEER_REQUESTS] = dataplane.peer_requests;
    values[STAT_FORWARDED_KEYS] = dataplane.forwarded_keys;
    values[STAT_REQUEST_TIMEOUTS] = dataplane.request_timeouts;
    values[STAT_REFILL_BYTES_SENT] = dataplane.refill_bytes_sent;
    values[STAT_REFILL_BYTES_RECEIVED] = dataplane.refill_bytes_received;
}

void stats_read_since_reset(struct server *server, struct stats *stats) {
    struct clients *clients = server->clients;
    pthread_mutex_lock(&clients->reset_lock);
    stats_read(server, stats);
    for (size_t id = 0; id < STAT_COUNT; id++)
        if (stat_rows[id].kind == STAT_IS_COUNTER)
            stats->values[id] -= clients->at_reset.values[id];
    pthread_mutex_unlock(&clients->reset_lock);
}

void stats_reset(struct server *server) {
    struct clients *clients = server->clients;
    pthread_mutex_lock(&clients->reset_lock);
    stats_read(server, &clients->at_reset);
    pthread_mutex_unlock(&clients->reset_lock);
}

void stats_read_latency(struct server *server, enum latency_kind kind, struct latency *latency) {
    *latency = (struct latency){0};
    for (uint32_t i = 0; i < server->clients->worker_count; i++) {
        const struct client_worker *worker = &server->clients->workers[i];
        latency->sum_ns += read_tally(&worker->latency_sum_ns[kind]);
        for (size_t bucket = 0; bucket < LATENCY_BUCKETS; bucket++)
            latency->counts[bucket] += read_tally(&worker->latency_counts[kind][bucket]);
    }
}
