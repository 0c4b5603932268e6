/* What one worker counts of its clients. It alone writes these, and any thread may read them. */
#pragma once

#include "node/stats/stats.h"

#include <stdatomic.h>

/* Latency has one sample for each batch, from reading it until its replies are ready. */
enum latency_kind { LATENCY_READ, LATENCY_WRITE, LATENCY_KINDS }; /* a write: a batch with any */
enum { LATENCY_BUCKETS = 21 };

/* A bucket holds the samples below its bound and not below the bound before: 8 us, 16 us and so on
 * up to about 4 s. The last bucket has no bound. */
static inline uint64_t latency_bound_us(size_t bucket) {
    return (uint64_t)8 << bucket;
}

typedef _Atomic uint64_t tally;

struct worker_stats {
    tally counters[STAT_COUNT];
    tally latency_counts[LATENCY_KINDS][LATENCY_BUCKETS], latency_sum_ns[LATENCY_KINDS];
    atomic_uint open_connections; /* the exception: the worker that accepts them raises it */
};

/* With one writer, it needs no locked instruction. */
static inline void tally_add(tally *counter, uint64_t amount) {
    uint64_t before = atomic_load_explicit(counter, memory_order_relaxed);
    atomic_store_explicit(counter, before + amount, memory_order_relaxed);
}

static inline void count_stat(struct worker_stats *stats, enum stat_id stat) {
    tally_add(&stats->counters[stat], 1);
}
