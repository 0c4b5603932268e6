/* A gateway's one ring link (node/peer/ring_messages.h), kept to some node that has a lease.
 *
 * When that node fails, falls silent or loses its lease, the others are tried: the members of the
 * last ring, and what --join resolves to now. Only rings that are no older are taken from them.
 * Another cluster's is taken only from a --join address, once the first cluster is nowhere to be
 * found. Only the loop's thread may call. */
#pragma once

#include "node/locator/resolver.h"
#include "node/peer/handshake.h"
#include "node/peer/ring_messages.h"

struct subscription_host {
    /* A node with a lease has answered. `ring` is NULL unless it is new, and is held only for the
     * call. The first call has one. */
    void (*answered)(void *context, const struct ring_answer *answer, struct ring *ring);

    /* The node that was answering no longer does. */
    void (*lost)(void *context);

    /* The totals since the start. */
    struct gateway_traffic (*count_traffic)(void *context);
    void *context;
};

struct subscription;

/* The handshaker gives the loop and the logger. It and the resolver must outlive the result. */
struct subscription *subscription_open(struct handshaker *handshaker, struct resolver *seeds,
                                       const struct subscription_host *host);

/* No callback follows. The loop finishes the closing. */
void subscription_close(struct subscription *subscription);

/* The resolver has something new. */
void subscription_note_seeds(struct subscription *subscription);
