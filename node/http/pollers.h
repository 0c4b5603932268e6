/* Who polls /readyz, and how often: from that, how long a process that is about to stop must go on
 * serving until every load balancer has taken it out. No I/O happens here, and nothing is locked.
 */
#pragma once

#include "node/http/http.h"

enum {
    POLLERS_KEPT = 64,             /* one more replaces the one that has been quiet longest */
    POLLER_FAILURES = 3,           /* in a row convince HAProxy and Kubernetes, by default */
    POLLER_LONGEST_GAP_MS = 30000, /* whoever asks less often is no load balancer */
    POLLER_GRACE_MS = 250,         /* for a poll that is late, beyond half of the usual gap */
};

struct poller {
    struct http_asker asker;
    uint64_t polled_ms;
    uint32_t gaps_ms[2];    /* between its last three polls; 0: unknown */
    uint32_t failures_left; /* until it believes that this process is not ready */
};

/* Zero it at first. */
struct pollers {
    struct poller list[POLLERS_KEPT];
};

/* Notes a poll and its answer. Pollers are told apart by their IP address and program. */
void pollers_note(struct pollers *pollers, const struct http_asker *from, bool was_ready,
                  uint64_t now_ms);

/* Those that still poll regularly, and may believe that this process is ready. */
uint32_t pollers_count_trusting(const struct pollers *pollers, uint64_t now_ms);
