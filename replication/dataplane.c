/* The group of workers: all that passes between them and the control plane. */
#include "replication/vnode.h"

#include <stdlib.h>

struct dataplane *dataplane_create(const struct dataplane_config *config, uint64_t now_ms) {
    CHECK(config->count >= 1 && config->count <= DATAPLANE_MAX_WORKERS);
    struct dataplane *lanes = must_calloc(1, sizeof *lanes);
    lanes->config = *config;
    dataplane_limit_memory(lanes, SIZE_MAX);
    pthread_mutex_init(&lanes->lock, NULL);
    if (config->clustered) lanes->vnodes = must_calloc(config->vnodes, sizeof *lanes->vnodes);
    for (uint32_t i = 0; i < config->count; i++) lanes->lanes[i] = lane_create(lanes, i, now_ms);
    return lanes;
}

static void free_report(struct lane_report *report) {
    buffer_free(&report->fills);
    buffer_free(&report->stalled);
}

void dataplane_destroy(struct dataplane *lanes) {
    for (uint32_t i = 0; i < lanes->config.count; i++) {
        lane_destroy(lanes->lanes[i]);
        free_report(&lanes->reports[i]);
    }
    for (uint32_t i = 0; lanes->vnodes && i < lanes->config.vnodes; i++)
        doubts_free(&lanes->vnodes[i].doubts);
    free(lanes->vnodes);
    free_report(&lanes->taken);
    ring_drop(lanes->ring);
    pthread_mutex_destroy(&lanes->lock);
    free(lanes);
}

struct dataplane_worker *dataplane_attach(struct dataplane *lanes, uint32_t index,
                                          const struct dataplane_worker_host *host) {
    lanes->lanes[index]->host = *host;
    return lanes->lanes[index];
}

void dataplane_limit_memory(struct dataplane *lanes, size_t limit_bytes) {
    budget_set_limit(&lanes->budget, limit_bytes, lanes->config.max_value_bytes);
}

const struct budget *dataplane_budget(const struct dataplane *lanes) {
    return &lanes->budget;
}

void dataplane_publish_ring(struct dataplane *lanes, struct ring *ring, uint64_t wall_us) {
    CHECK(ring->vnodes == lanes->config.vnodes);
    pthread_mutex_lock(&lanes->lock);
    struct ring *old = lanes->ring;
    lanes->ring = ring_hold(ring);
    lanes->wall_us = wall_us;
    atomic_fetch_add(&lanes->ring_serial, 1);
    pthread_mutex_unlock(&lanes->lock);
    ring_drop(old);
    for (uint32_t i = 0; i < lanes->config.count; i++)
        lanes->lanes[i]->host.wake(lanes->lanes[i]->host.context);
}

void dataplane_publish_lease(struct dataplane *lanes, uint64_t until_ms) {
    atomic_store(&lanes->lease_until_ms, until_ms);
}

static void move_bytes(struct buffer *to, struct buffer *from) {
    buffer_append(to, buffer_data(from), buffer_size(from));
    buffer_clear(from);
}

struct data_report dataplane_take_report(struct dataplane *lanes) {
    struct lane_report *taken = &lanes->taken;
    buffer_clear(&taken->fills);
    buffer_clear(&taken->stalled);
    pthread_mutex_lock(&lanes->lock);
    uint64_t cluster_id = lanes->reports[0].cluster_id;
    uint32_t epoch = UINT32_MAX;
    for (uint32_t i = 0; i < lanes->config.count; i++) {
        struct lane_report *report = &lanes->reports[i];
        if (report->cluster_id != cluster_id) cluster_id = 0;
        epoch = MIN_OF(epoch, report->epoch);
        move_bytes(&taken->fills, &report->fills);
        move_bytes(&taken->stalled, &report->stalled);
    }
    pthread_mutex_unlock(&lanes->lock);
    if (!cluster_id) return (struct data_report){0};
    return (struct data_report){
        .cluster_id = cluster_id,
        .epoch = epoch,
        .fills = (const struct fill_report *)(void *)buffer_data(&taken->fills),
        .fill_count = buffer_size(&taken->fills) / sizeof(struct fill_report),
        .stalled = (const uint64_t *)(void *)buffer_data(&taken->stalled),
        .stalled_count = buffer_size(&taken->stalled) / sizeof(uint64_t),
    };
}

static uint64_t sum(const struct dataplane *lanes, enum lane_counter counter) {
    uint64_t total = 0;
    for (uint32_t i = 0; i < lanes->config.count; i++)
        total += atomic_load_explicit(&lanes->lanes[i]->counters[counter], memory_order_relaxed);
    return total;
}

void dataplane_read_stats(const struct dataplane *lanes, struct dataplane_stats *stats) {
    *stats = (struct dataplane_stats){
        .peer_requests = sum(lanes, COUNTER_PEER_REQUESTS),
        .forwarded_keys = sum(lanes, COUNTER_FORWARDED_KEYS),
        .request_timeouts = sum(lanes, COUNTER_REQUEST_TIMEOUTS),
        .refill_bytes_sent = sum(lanes, COUNTER_REFILL_BYTES_SENT),
        .refill_bytes_received = sum(lanes, COUNTER_REFILL_BYTES_RECEIVED),
    };
}
