/* Runs small batches together at the end of a turn of the loop. One's items are prefetched while
 * others run, and their replies leave in a burst, which wakes a sleeping client once instead of for
 * each. Only the worker's thread may call. */
#pragma once

#include "node/client/connection.h"
#include "node/worker/worker.h"

enum { COALESCED_CONNECTIONS = 32 };

/* Set `thread`, and zero the rest. */
struct coalescer {
    struct worker *thread;
    struct connection *connections[COALESCED_CONNECTIONS];
    uint32_t count;
    uint64_t first_read_ns;
    struct worker_task turn_end;
    bool is_deferred; /* `turn_end` is the worker's */
};

/* Takes a connection that has just been read, if it has no batch and only a little input. */
bool coalesce_add(struct coalescer *coalescer, struct connection *connection);
