#include "replication/link/peer_clock.h"

static uint64_t least_peer_ms(const struct peer_clock *clock, uint64_t now_ms) {
    return clock->peer_ms ? clock->peer_ms + peer_clock_least_ms(now_ms - clock->at_ms) : 0;
}

struct clock_reading peer_clock_tell(struct peer_clock *clock, uint64_t now_ms) {
    clock->told_ms = now_ms;
    return (struct clock_reading){now_ms, least_peer_ms(clock, now_ms)};
}

/* A reading that was held up on its way may say less than an earlier one does by now. */
void peer_clock_hear(struct peer_clock *clock, struct clock_reading reading, uint64_t now_ms) {
    clock->sent_ms = MIN_OF(reading.other_ms, now_ms);
    if (reading.own_ms < least_peer_ms(clock, now_ms)) return;
    clock->peer_ms = reading.own_ms;
    clock->at_ms = now_ms;
}
