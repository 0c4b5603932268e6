/* Fills new copies, one vnode at a time on each link: with every item, or, if the far end has kept
 * an earlier copy, with the keys that it has missed.
 *
 * The items go down the same stream as live writes, and each is read when it is sent, so order
 * alone decides every race. Replacing a lost copy is urgent. Anything else keeps to the throttle
 * while the worker has clients. */
#pragma once

#include "replication/copies/copy_set.h"
#include "replication/copies/throttle.h"

struct refill {
    struct copy_set *copies;
    uint32_t pass_count; /* links whose pass is running */
    bool is_urgent;      /* its driver sets it */
    uint64_t next_ms;    /* when it may go on */
    uint64_t noted_ms;   /* when the throttle was last told of a batch */
    struct throttle throttle;
};

void refill_init(struct refill *refill, struct copy_set *copies);

/* Takes the next step towards filling a replica that needs it, at the far end of this link. */
void refill_start(struct refill *refill, struct link *link, struct vnode *vnode,
                  struct replica *replica);
void refill_stop(struct refill *refill, struct link *link);

void refill_note_batch(struct refill *refill, uint64_t took_ns);

/* Whether it is held back for the sake of clients. */
static inline bool refill_is_throttled(const struct refill *refill) {
    return !refill->is_urgent && core_is_busy(refill->copies->core);
}

/* Sends a step's worth. Returns when to call again, if no acknowledgement comes first. */
uint64_t refill_step(struct refill *refill);
