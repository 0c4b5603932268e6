/* A worker's look over all its vnodes: it starts the streams and fills that are missing, and tells
 * the control plane what only the data plane can know. */
#pragma once

#include "replication/dataplane_internal.h"

/* Asks for the next review, if something is unfinished. */
void review_vnodes(struct dataplane_worker *lane);

/* A copy has been filled, and will need reporting. */
void review_note_fill(struct dataplane_worker *lane);

/* Reports the peers that have stopped taking a stream, or answering requests. */
void review_stalls(struct dataplane_worker *lane);

/* Reports the ring's epoch as applied, once the vnodes that it took away have answered their writes
 * or have had long enough. The new primaries wait for that, and would refuse those writes after. */
void review_epoch(struct dataplane_worker *lane);
