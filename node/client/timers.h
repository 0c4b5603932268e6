/* Every delay and deadline of the client side. */
#pragma once

enum {
    MEMORY_POLL_MS = 1,    /* between looks at whether those that wait for memory can have it */
    MEMORY_RETRY_MS = 100, /* all that wait are tried this often, so that they notice timeouts */
    TRIM_MS = 1000,        /* between looks at whether free memory should go back to the system */
    SHORT_TRIM_MS = 50,    /* the least between two such returns, while memory is short */

    STALL_CHECK_MS = 100,
    STALLED_MS = 1000,        /* without starting a request or moving much data */
    BRIEFLY_STALLED_MS = 300, /* the same, when other clients cannot get their values */
    IDLE_CHECK_MS = 500,

    DRAIN_MS = 1000,    /* before an exit, for busy clients to come to the end of a request */
    DRAIN_CHECK_MS = 2, /* between looks at whether the last has gone */

    CLUSTER_STATS_MS = 1000, /* how long `stats cluster` waits for the other nodes */
};

_Static_assert(MEMORY_POLL_MS < MEMORY_RETRY_MS, "retries happen during polls");
_Static_assert(STALL_CHECK_MS < BRIEFLY_STALLED_MS && BRIEFLY_STALLED_MS < STALLED_MS,
               "a client is seen waiting at least once before it can count as stalled");
_Static_assert(SHORT_TRIM_MS < STALL_CHECK_MS, "each check for stalls may return memory");
_Static_assert(STALL_CHECK_MS < DRAIN_MS, "it is that check which ends a drain");
_Static_assert(IDLE_CHECK_MS < 1000, "idle_timeout is in seconds");
