/* What happened in a run, or in one interval of it. */
#pragma once

#include <stdint.h>

enum { TALLY_BUCKETS = 128 * 32 };

struct tally {
    uint64_t keys, reads, hits, errors, wrong;
    uint64_t batches, longest_us;
    uint32_t waits[TALLY_BUCKETS]; /* each under 1% wide */
    double started_s, started_cpu_s;
};

void tally_add_wait(struct tally *tally, double seconds);
void tally_merge(struct tally *into, const struct tally *part);

/* Prints one line of JSON. Times are CLOCK_MONOTONIC's. */
void tally_print(const struct tally *tally, double now_s, double cpu_s);
