#include "tests/bench/load/tally.h"

#include "base/check.h"

#include <inttypes.h>
#include <stdio.h>

enum { STEPS = 128 };

void tally_add_wait(struct tally *tally, double seconds) {
    uint32_t wait_us = (uint32_t)(seconds * 1e6), shift = 0;
    while (wait_us >> shift >= 2 * STEPS) shift++;
    tally->waits[shift * STEPS + (wait_us >> shift)]++;
    tally->longest_us = MAX_OF(tally->longest_us, wait_us);
    tally->batches++;
}

static uint64_t percentile_us(const struct tally *tally, double share) {
    uint64_t bucket = 0, seen = tally->waits[0];
    while ((double)seen < share * (double)tally->batches) seen += tally->waits[++bucket];
    return bucket < STEPS ? bucket : (STEPS + bucket % STEPS) << (bucket / STEPS - 1);
}

void tally_merge(struct tally *into, const struct tally *part) {
    into->keys += part->keys;
    into->reads += part->reads;
    into->hits += part->hits;
    into->errors += part->errors;
    into->wrong += part->wrong;
    into->batches += part->batches;
    into->longest_us = MAX_OF(into->longest_us, part->longest_us);
    for (size_t i = 0; i < TALLY_BUCKETS; i++) into->waits[i] += part->waits[i];
}

void tally_print(const struct tally *tally, double now_s, double cpu_s) {
    printf("{\"started_s\":%.6f,\"ended_s\":%.6f,\"cpu_s\":%.6f,\"keys\":%" PRIu64
           ",\"reads\":%" PRIu64 ",\"hits\":%" PRIu64 ",\"errors\":%" PRIu64 ",\"wrong\":%" PRIu64
           ",\"p50_us\":%" PRIu64 ",\"p99_us\":%" PRIu64 ",\"p999_us\":%" PRIu64
           ",\"longest_us\":%" PRIu64 "}\n",
           tally->started_s, now_s, cpu_s - tally->started_cpu_s, tally->keys, tally->reads,
           tally->hits, tally->errors, tally->wrong, percentile_us(tally, 0.5),
           percentile_us(tally, 0.99), percentile_us(tally, 0.999), tally->longest_us);
    fflush(stdout);
}
