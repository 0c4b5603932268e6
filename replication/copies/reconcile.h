/* A worker's look over all its vnodes: it starts the streams and fills that are missing, and tells
 * the control plane what only the data plane can know. */
#pragma once

#include "replication/copies/refill.h"
#include "replication/core/reports.h"

/* Set `refill` and `board`, and zero the rest. */
struct reconciler {
    struct refill *refill;
    struct report_board *board;

    bool is_epoch_unreported;
    bool has_new_fills; /* since the last report of fills */
    uint64_t epoch_applied_ms, fills_reported_ms, stalls_reported_ms;

    struct {
        bool is_stuck;  /* a stream to it cannot start */
        uint16_t ticks; /* for how long */
    } members[RING_MAX_MEMBERS];
};

/* The worker has applied the ring of a new epoch. */
void reconcile_note_epoch(struct reconciler *reconciler);

/* Once a turn: does what is due. */
void reconcile_turn(struct reconciler *reconciler);

/* Once a tick: reports the peers that have stopped taking a stream, or answering requests. */
void reconcile_tick(struct reconciler *reconciler);
