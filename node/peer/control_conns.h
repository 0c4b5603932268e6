/* The control links that this node dials: one for each address that it has something to say to.
 *
 * A connection is dialled when first needed and closed after a minute without use. Whatever is
 * queued when it fails is lost. Silence fails it quickly, because TCP's own back-off would go on
 * for long after a partition has healed. Only the loop's thread may call. Callbacks come from the
 * loop, and may send. */
#pragma once

#include "node/peer/frame_link.h"
#include "node/peer/handshake.h"

enum control_conn_loss {
    CONTROL_CONN_RESET,   /* it was open and the far end closed it; it is dialled again at once */
    CONTROL_CONN_REFUSED, /* nothing listens there */
    CONTROL_CONN_FAILED,
};

struct control_conns_host {
    void (*received)(void *context, const struct address *from, const struct control_frame *frame);
    void (*lost)(void *context, const struct address *to, enum control_conn_loss loss);
    void *context;
};

struct control_conns;

struct control_conns *control_conns_create(struct handshaker *handshaker,
                                           const struct control_conns_host *host);

/* No callback follows. The loop finishes the closing. */
void control_conns_destroy(struct control_conns *conns);

/* Closes every connection, without a callback. Each is dialled again when next needed. */
void control_conns_hang_up(struct control_conns *conns);

/* False if the connection's queue is full. */
bool control_conns_send(struct control_conns *conns, const struct address *to,
                        const struct control_frame *frame);
