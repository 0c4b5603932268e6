/* Reads this node's numbers from the parts that keep them.
 *
 * Any thread may call. Nothing here takes a lock of the store or waits for a worker, so the control
 * thread and the HTTP threads can answer however busy the node is. */
#pragma once

#include "node/gateway/gateway.h"
#include "node/stats/worker_stats.h"

/* The public fields are set before a second thread starts. */
struct stats_source {
    const struct options *options;
    uint64_t started_ms;
    uint32_t max_connections;
    const struct store *store;
    const struct dataplane *dataplane;
    struct cluster *cluster; /* NULL unless this is a member */
    struct gateway *gateway; /* NULL unless this is a gateway */
    const struct worker_stats *workers[DATAPLANE_MAX_WORKERS];

    atomic_bool is_stopping; /* it still serves, and no longer calls itself ready */

    pthread_mutex_t reset_lock; /* starts as PTHREAD_MUTEX_INITIALIZER */
    struct stats at_reset;
};

/* Counters run from the node's start. */
void stats_read(const struct stats_source *source, struct stats *stats);

/* Counters run from the last stats_reset. */
void stats_read_since_reset(struct stats_source *source, struct stats *stats);
void stats_reset(struct stats_source *source);

/* A gateway_config's count_traffic, given the source. */
struct gateway_traffic stats_count_traffic(void *source);

struct latency {
    uint64_t counts[LATENCY_BUCKETS]; /* not cumulative */
    uint64_t sum_ns;
};

void stats_read_latency(const struct stats_source *source, enum latency_kind kind,
                        struct latency *latency);
