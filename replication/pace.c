#include "replication/pace.h"

#include "base/check.h"

enum {
    WINDOW_BATCHES = 69,   /* 0.99 to this power is a half */
    LEAST_TAIL_NS = 50000, /* a network hides any less */
    RATE_STEP_PARTS = 6,
    TAIL_STEP_PARTS = 20,
    RESIGNED_AFTER_WINDOWS = 12,
};

void pace_init(struct pace *pace) {
    *pace = (struct pace){.usual_tail_ns = LEAST_TAIL_NS};
    pace_restart(pace);
}

void pace_restart(struct pace *pace) {
    pace->bytes_per_ms = PACE_FIRST_BYTES_PER_MS;
}

static uint64_t step(uint64_t figure, bool up, uint64_t parts, uint64_t least) {
    return up ? figure + figure / parts : MAX_OF(figure - figure / (parts + 1), least);
}

/* A heavier load that has ended is soon forgotten. */
static void learn_tail(struct pace *pace) {
    uint64_t tail_ns = pace->usual_tail_ns;
    uint64_t parts = pace->slowest_ns < tail_ns / 4 ? 2 : TAIL_STEP_PARTS;
    pace->usual_tail_ns = step(tail_ns, pace->slowest_ns > tail_ns, parts, LEAST_TAIL_NS);
}

static void steer(struct pace *pace) {
    bool is_slow = pace->slowest_ns > pace->usual_tail_ns * 5 / 4;
    bool is_futile = is_slow && pace->bytes_per_ms == PACE_LEAST_BYTES_PER_MS;
    pace->futile_windows = is_futile ? pace->futile_windows + 1 : 0;
    if (pace->futile_windows > RESIGNED_AFTER_WINDOWS) learn_tail(pace);
    uint64_t bytes_per_ms =
        step(pace->bytes_per_ms, !is_slow, RATE_STEP_PARTS, PACE_LEAST_BYTES_PER_MS);
    pace->bytes_per_ms = MIN_OF(bytes_per_ms, (uint64_t)PACE_MOST_BYTES_PER_MS);
}

void pace_note_batch(struct pace *pace, uint64_t took_ns, bool is_refilling) {
    pace->slowest_ns = MAX_OF(pace->slowest_ns, took_ns);
    if (LIKELY(++pace->batches < WINDOW_BATCHES)) return;
    if (is_refilling)
        steer(pace);
    else
        learn_tail(pace);
    pace->slowest_ns = pace->batches = 0;
}
