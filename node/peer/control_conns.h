/* The control links that this node dials: one for each address that it has something to say to.
 *
 * A stream is dialled when first needed and closed after a minute without use. Whatever is queued
 * when it fails is lost. Silence fails it quickly, because TCP's own back-off would go on for long
 * after a partition has healed. Only the loop's thread may call. Callbacks come from the loop, and
 * may send. */
#pragma once

#include "node/peer/frame_link.h"
#include "node/peer/handshake.h"

enum stream_loss {
    STREAM_RESET,   /* it was open and the far end closed it; it is dialled again at once */
    STREAM_REFUSED, /* nothing listens there */
    STREAM_FAILED,
};

struct streams_host {
    void (*received)(void *context, const struct address *from, const struct frame *frame);
    void (*lost)(void *context, const struct address *to, enum stream_loss loss);
    void *context;
};

struct streams;

struct streams *streams_create(struct greeter *greeter, const struct streams_host *host);

/* No callback follows. The loop finishes the closing. */
void streams_destroy(struct streams *streams);

/* Closes every stream, without a callback. Each is dialled again when next needed. */
void streams_hang_up(struct streams *streams);

/* False if the stream's queue is full. */
bool streams_send(struct streams *streams, const struct address *to, const struct frame *frame);
