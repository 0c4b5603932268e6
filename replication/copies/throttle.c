#include "replication/copies/throttle.h"

#include "base/check.h"

enum {
    WINDOW_BATCHES = 69,   /* 0.99 to this power is a half */
    LEAST_TAIL_NS = 50000, /* a network hides any less */
    RATE_STEP_PARTS = 6,
    TAIL_STEP_PARTS = 20,
    RESIGNED_AFTER_WINDOWS = 12,
};

void throttle_init(struct throttle *throttle) {
    *throttle = (struct throttle){.usual_tail_ns = LEAST_TAIL_NS};
    throttle_restart(throttle);
}

void throttle_restart(struct throttle *throttle) {
    throttle->bytes_per_ms = THROTTLE_FIRST_BYTES_PER_MS;
}

static uint64_t step(uint64_t figure, bool up, uint64_t parts, uint64_t least) {
    return up ? figure + figure / parts : MAX_OF(figure - figure / (parts + 1), least);
}

/* A heavier load that has ended is soon forgotten. */
static void learn_tail(struct throttle *throttle) {
    uint64_t tail_ns = throttle->usual_tail_ns;
    uint64_t parts = throttle->slowest_ns < tail_ns / 4 ? 2 : TAIL_STEP_PARTS;
    throttle->usual_tail_ns = step(tail_ns, throttle->slowest_ns > tail_ns, parts, LEAST_TAIL_NS);
}

static void steer(struct throttle *throttle) {
    bool is_slow = throttle->slowest_ns > throttle->usual_tail_ns * 5 / 4;
    bool is_futile = is_slow && throttle->bytes_per_ms == THROTTLE_LEAST_BYTES_PER_MS;
    throttle->futile_windows = is_futile ? throttle->futile_windows + 1 : 0;
    if (throttle->futile_windows > RESIGNED_AFTER_WINDOWS) learn_tail(throttle);
    uint64_t bytes_per_ms =
        step(throttle->bytes_per_ms, !is_slow, RATE_STEP_PARTS, THROTTLE_LEAST_BYTES_PER_MS);
    throttle->bytes_per_ms = MIN_OF(bytes_per_ms, (uint64_t)THROTTLE_MOST_BYTES_PER_MS);
}

void throttle_note_batch(struct throttle *throttle, uint64_t took_ns, bool is_refilling) {
    throttle->slowest_ns = MAX_OF(throttle->slowest_ns, took_ns);
    if (LIKELY(++throttle->batches < WINDOW_BATCHES)) return;
    if (is_refilling)
        steer(throttle);
    else
        learn_tail(throttle);
    throttle->slowest_ns = throttle->batches = 0;
}
