/* What one end of a link knows of the other's monotonic clock, so that time in transit counts.
 *
 * Each end now and then tells its own time. Since clocks run at rates within 10% of each other, the
 * other end then knows a time that this clock has surely passed, at any later moment. It sends that
 * ahead of messages that hold a duration, and the receiver counts the duration from then. The error
 * is the reading's trip and a tenth of its age, and it can only make a deadline earlier. */
#pragma once

#include "base/check.h"

#include <stdint.h>

struct clock_reading {
    uint64_t own_ms;   /* the sender's time */
    uint64_t other_ms; /* the receiver's was then at least this */
};

/* A zeroed one knows nothing. */
struct peer_clock {
    uint64_t peer_ms, at_ms; /* its clock had passed the first when ours read the second */
    uint64_t told_ms;        /* when we last sent a reading */
    uint64_t sent_ms;        /* on our clock: what arrives now was written no earlier */
};

/* The least that another clock advances while one advances by this much. */
static inline uint64_t peer_clock_least_ms(uint64_t duration_ms) {
    return duration_ms * 10 / 11;
}

struct clock_reading peer_clock_tell(struct peer_clock *clock, uint64_t now_ms);
void peer_clock_hear(struct peer_clock *clock, struct clock_reading reading, uint64_t now_ms);

/* What is left of a positive duration that has just arrived. It may be zero or negative. */
static inline int64_t peer_clock_left_ms(const struct peer_clock *clock, int64_t duration_ms,
                                         uint64_t now_ms) {
    return duration_ms - (int64_t)(now_ms - clock->sent_ms);
}
