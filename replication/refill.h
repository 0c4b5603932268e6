/* Fills new copies, one vnode at a time on each link.
 *
 * The items go down the same stream as live writes, and each is read when it is sent, so order
 * alone settles every race. While the worker has clients to serve, refill keeps to its pace. */
#pragma once

#include "replication/vnode.h"

/* Some copy on this link may need filling. */
void refill_start(struct link *link);
void refill_stop(struct link *link);

/* Sends a step's worth. Returns when to call again, if no acknowledgement comes first. */
uint64_t refill_step(struct dataplane_worker *lane);
