#include "node/http/pollers.h"

static struct poller *find_or_add(struct pollers *pollers, const struct http_asker *from) {
    struct poller *quietest = pollers->list;
    for (struct poller *poller = pollers->list; poller < pollers->list + POLLERS_KEPT; poller++) {
        if (address_same_ip(&poller->asker.address, &from->address) &&
            poller->asker.program == from->program)
            return poller;
        if (poller->polled_ms < quietest->polled_ms) quietest = poller;
    }
    *quietest = (struct poller){.asker = *from};
    return quietest;
}

void pollers_note(struct pollers *pollers, const struct http_asker *from, bool was_ready,
                  uint64_t now_ms) {
    struct poller *poller = find_or_add(pollers, from);
    uint64_t gap_ms = now_ms - poller->polled_ms;
    bool is_regular = poller->polled_ms && gap_ms <= POLLER_LONGEST_GAP_MS + POLLER_GRACE_MS;
    poller->gaps_ms[1] = is_regular ? poller->gaps_ms[0] : 0;
    poller->gaps_ms[0] = is_regular ? (uint32_t)gap_ms : 0;
    poller->polled_ms = now_ms;
    if (was_ready)
        poller->failures_left = POLLER_FAILURES;
    else if (poller->failures_left)
        poller->failures_left--;
}

uint32_t pollers_count_trusting(const struct pollers *pollers, uint64_t now_ms) {
    uint32_t count = 0;
    for (const struct poller *poller = pollers->list; poller < pollers->list + POLLERS_KEPT;
         poller++) {
        /* The longer gap, since a poll that is retried shortens one. */
        uint64_t gap_ms = MAX_OF(poller->gaps_ms[0], poller->gaps_ms[1]);
        if (poller->failures_left && gap_ms &&
            now_ms < poller->polled_ms + gap_ms + (gap_ms / 2) + POLLER_GRACE_MS)
            count++;
    }
    return count;
}
