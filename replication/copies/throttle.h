/* How fast a worker with clients may rebalance: as fast as leaves their 99th percentile latency
 * within a quarter of what it is without a refill.
 *
 * Batches are taken in windows so long that the slowest is as often above that percentile as below
 * it. Each window moves a figure one step up or down, so a single stall counts for little. If
 * clients stay slow even at the lowest rate, the cause is elsewhere, and that becomes usual. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum {
    THROTTLE_LEAST_BYTES_PER_MS = 3 << 10,
    THROTTLE_FIRST_BYTES_PER_MS = 32 << 10,
    THROTTLE_MOST_BYTES_PER_MS = 128 << 10,
};

/* Others may read `bytes_per_ms`. */
struct throttle {
    uint64_t bytes_per_ms;
    uint64_t usual_tail_ns;
    uint64_t slowest_ns; /* in this window */
    uint32_t batches;
    uint32_t futile_windows; /* slow ones in a row, at the lowest rate */
};

void throttle_init(struct throttle *throttle);

/* A refill begins. */
void throttle_restart(struct throttle *throttle);

/* A client's batch was answered. */
void throttle_note_batch(struct throttle *throttle, uint64_t took_ns, bool is_refilling);
