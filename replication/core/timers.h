/* The data plane's timers, and the order that they must keep. */
#pragma once

enum {
    TICK_MS = 20,           /* the others are checked this often, while any is running */
    BUSY_FOR_MS = 100,      /* a worker counts as busy for this long after serving a client */
    SWEEP_EVERY_MS = 100,   /* writes that wait for copies are checked against their deadlines */
    BATCH_SLOW_MS = 10,     /* a waiting batch's host is told to send the answers so far */
    BRIEF_WAIT_MS = 100,    /* for each later request, once one of a batch has timed out */
    LIFETIME_SLACK_MS = 50, /* a write that is less late keeps the whole lifetime that it gives */

    /* Links. */
    LINK_OPEN_MS = 2000, /* from dialling or accepting to the first message */
    FIRST_DIAL_PAUSE_MS = TICK_MS,
    LAST_DIAL_PAUSE_MS = 320,
    PING_AFTER_TICKS = 3, /* of silence from a peer that owes replies */
    LINK_SLOW_MS = 100,   /* from an unanswered ping until reads go to another copy */
    SHRINK_EVERY_MS = 2000,
    SHRINK_FOR_MS = 3 * TICK_MS,   /* a busy buffer is seldom empty at the first try */
    CLOCK_EVERY_MS = 250,          /* a link tells its time, if it has had no other cause to */
    GATEWAY_CLOCK_EVERY_MS = 1000, /* the same, to a gateway that is not writing */
    CLOCK_OVERDUE_MS = 300,        /* of silence from a node, until an idle link pings it */
    CLOCK_FRESH_MS = 8, /* a duration may follow a clock reading that is younger than this */

    /* Copies. */
    STREAM_STUCK_MS = 100, /* writes stop queueing behind a stream that has stood still */
    STALL_MS = 2500,       /* and the control plane is told of it */
    DRAIN_MS = 300,        /* a deposed primary's writes may hold up an epoch */
    REPORT_AGAIN_MS = 500,
    QUICK_GATHER_MS = 100,    /* fills are reported in groups: urgent ones, or on an idle node */
    SLOW_GATHER_MS = 10000,   /* and the rest */
    THROTTLE_LASTS_MS = 1000, /* after the last batch that the throttle was told of */
    FILL_RETRY_MS = 5000,     /* after a copy had no room for its fill */
};

#define PING_ROUND_MS (PING_AFTER_TICKS * TICK_MS + LINK_SLOW_MS)

_Static_assert(2 * TICK_MS < PING_AFTER_TICKS * TICK_MS,
               "a reply that lingers for two ticks must not cause a ping");
_Static_assert(2 * TICK_MS < STREAM_STUCK_MS, "nor make its stream look stuck");
_Static_assert(PING_ROUND_MS < STALL_MS, "reads avoid a silent peer long before it is reported");
_Static_assert(CLOCK_EVERY_MS + 2 * TICK_MS < CLOCK_OVERDUE_MS,
               "a healthy idle link is not pinged");
_Static_assert(CLOCK_OVERDUE_MS + CLOCK_EVERY_MS + LINK_SLOW_MS + TICK_MS <= 700,
               "a node that has been silent for 0.7 s is sent no write");
_Static_assert(LINK_OPEN_MS + LAST_DIAL_PAUSE_MS < STALL_MS,
               "one failed attempt to connect is no stall");
_Static_assert(SWEEP_EVERY_MS + TICK_MS < DRAIN_MS, "a drain sees at least one sweep");
_Static_assert(LIFETIME_SLACK_MS + CLOCK_FRESH_MS <= 100, "no delay lengthens a lifetime by 0.1 s");
_Static_assert(CLOCK_EVERY_MS / 10 < LIFETIME_SLACK_MS,
               "the error of a peer's clock does not make a prompt write look late");
_Static_assert(GATEWAY_CLOCK_EVERY_MS / 10 <= 100, "nor shorten a lifetime by more than 0.1 s");
_Static_assert(QUICK_GATHER_MS <= REPORT_AGAIN_MS && REPORT_AGAIN_MS < STALL_MS,
               "a stall is reported again before a new one could have begun");
