#include "replication/dataplane_state.h"
#include "replication/dispatch/batch_pool.h"
#include "replication/link_upkeep.h"

#include <stdlib.h>

/* Nobody can take a vnode from a node that is alone. */
#define ENDLESS_LEASE_MS (UINT64_MAX / 2)

static struct dataplane_worker *create_worker(struct dataplane *dataplane, uint32_t index,
                                              uint64_t now_ms) {
    const struct dataplane_config *config = &dataplane->config;
    struct dataplane_worker *worker = must_calloc(1, sizeof *worker);
    struct worker_core *core = &worker->core;
    core->config = config;
    core->store = config->store;
    core->lease_until_ms = &dataplane->lease_until_ms;
    core->siblings = dataplane->cores;
    core->index = index;
    core->owner_count = owners_count(config->stated_count);
    core->is_alone = !config->clustered;
    core->now_ms = core->leased_to_ms = now_ms;
    core->awake_ms = TICK_MS;
    core->readable = must_calloc(config->vnodes, sizeof *core->readable);
    core->routes = must_calloc(config->vnodes, sizeof *core->routes);
    core->hash_tag = config->hash_tag;
    core->share.budget = &dataplane->budget;
    core->credit_bytes = CREDIT_BYTES;

    links_init(&worker->links, core, sizeof(struct request_link));
    copies_init(&worker->copies, &worker->links, dataplane->vnodes);
    worker->primary.copies = &worker->copies;
    refill_init(&worker->refill, &worker->copies);
    worker->reconciler.refill = &worker->refill;
    worker->reconciler.board = &dataplane->reports;
    worker->server.primary = &worker->primary;
    batch_pool_init(&worker->batches, &worker->primary);
    worker->dataplane = dataplane;
    worker->clocks_ms = UINT64_MAX;
    return worker;
}

static void destroy_worker(struct dataplane_worker *worker) {
    batch_pool_free(&worker->batches);
    serve_free(&worker->server);
    link_upkeep_free_all(worker);
    ring_drop(worker->core.ring);
    free(worker->core.readable);
    free(worker->core.routes);
    free(worker);
}

struct dataplane *dataplane_create(const struct dataplane_config *config, uint64_t now_ms) {
    CHECK(config->count >= 1 && config->count <= DATAPLANE_MAX_WORKERS);
    CHECK(owners_count(config->stated_count) <= config->count);
    CHECK(config->clustered || !config->gateway_id);
    struct dataplane *dataplane = must_calloc(1, sizeof *dataplane);
    dataplane->config = *config;
    dataplane_limit_memory(dataplane, SIZE_MAX);
    pthread_mutex_init(&dataplane->ring_lock, NULL);
    reports_init(&dataplane->reports, &dataplane->config);
    if (!config->clustered)
        dataplane_publish_lease(dataplane, ENDLESS_LEASE_MS);
    else if (!config->gateway_id)
        dataplane->vnodes = copies_create_vnodes(config->vnodes);
    for (uint32_t i = 0; i < config->count; i++) {
        dataplane->workers[i] = create_worker(dataplane, i, now_ms);
        dataplane->cores[i] = &dataplane->workers[i]->core;
    }
    return dataplane;
}

void dataplane_destroy(struct dataplane *dataplane) {
    for (uint32_t i = 0; i < dataplane->config.count; i++) destroy_worker(dataplane->workers[i]);
    if (dataplane->vnodes) copies_destroy_vnodes(dataplane->vnodes, dataplane->config.vnodes);
    reports_free(&dataplane->reports);
    ring_drop(dataplane->ring);
    pthread_mutex_destroy(&dataplane->ring_lock);
    free(dataplane);
}

struct dataplane_worker *dataplane_attach(struct dataplane *dataplane, uint32_t index,
                                          const struct dataplane_worker_host *host) {
    CHECK(index < dataplane->config.count);
    dataplane->cores[index]->host = *host;
    return dataplane->workers[index];
}

void dataplane_limit_memory(struct dataplane *dataplane, size_t limit_bytes) {
    dataplane->buffer_limit_bytes = limit_bytes;
    budget_set_limit(&dataplane->budget, limit_bytes, dataplane->config.max_value_bytes);
}

const struct budget *dataplane_budget(const struct dataplane *dataplane) {
    return &dataplane->budget;
}

/* Items that were stored under a higher limit stay, so the budget's largest value never falls. */
static void follow_value_limit(struct dataplane *dataplane, uint32_t bytes) {
    store_set_max_value_bytes(dataplane->config.store, bytes);
    if (bytes > dataplane->budget.largest_bytes)
        budget_set_limit(&dataplane->budget, dataplane->buffer_limit_bytes, bytes);
}

void dataplane_publish_ring(struct dataplane *dataplane, struct ring *ring, uint64_t wall_us) {
    CHECK(dataplane->config.clustered && ring->vnodes == dataplane->config.vnodes);
    follow_value_limit(dataplane, ring->max_value_bytes);
    pthread_mutex_lock(&dataplane->ring_lock);
    struct ring *old = dataplane->ring;
    dataplane->ring = ring_hold(ring);
    dataplane->wall_us = wall_us;
    atomic_fetch_add(&dataplane->ring_serial, 1);
    pthread_mutex_unlock(&dataplane->ring_lock);
    ring_drop(old);
    for (uint32_t i = 0; i < dataplane->config.count; i++)
        dataplane->cores[i]->host.wake(dataplane->cores[i]->host.context);
}

void dataplane_publish_lease(struct dataplane *dataplane, uint64_t until_ms) {
    atomic_store(&dataplane->lease_until_ms, until_ms);
}

struct data_report dataplane_take_report(struct dataplane *dataplane) {
    return reports_take(&dataplane->reports);
}

uint32_t dataplane_for_link(const struct dataplane *dataplane, uint32_t number) {
    return links_worker_for(dataplane->cores[0], number);
}

static uint64_t sum(const struct dataplane *dataplane, enum dataplane_counter counter) {
    uint64_t total = 0;
    for (uint32_t i = 0; i < dataplane->config.count; i++)
        total += relaxed_load(&dataplane->cores[i]->counters[counter]);
    return total;
}

void dataplane_read_stats(const struct dataplane *dataplane, struct dataplane_stats *stats) {
    *stats = (struct dataplane_stats){
        .peer_requests = sum(dataplane, COUNTER_PEER_REQUESTS),
        .forwarded_keys = sum(dataplane, COUNTER_FORWARDED_KEYS),
        .request_timeouts = sum(dataplane, COUNTER_REQUEST_TIMEOUTS),
        .refill_bytes_sent = sum(dataplane, COUNTER_REFILL_BYTES_SENT),
        .refill_bytes_received = sum(dataplane, COUNTER_REFILL_BYTES_RECEIVED),
        .catch_ups = sum(dataplane, COUNTER_CATCH_UPS),
        .cross_zone_bytes = sum(dataplane, COUNTER_CROSS_ZONE_BYTES),
    };
}
