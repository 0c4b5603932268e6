/* A control or admin link after its handshake: whole frames over a conn, with bounded queues.
 *
 * Only the loop's thread may call. A callback may close the link. */
#pragma once

#include "node/net/conn.h"
#include "node/peer/control_frame.h"

enum { FRAME_QUEUE_BYTES = 4 << 20 }; /* with more than this waiting, a frame is not taken */

struct frame_handler {
    /* The body lasts only for the call. */
    void (*received)(void *context, const struct control_frame *frame);

    /* The link is gone. `error` is as in struct conn; a bad frame is EPROTO. */
    void (*ended)(void *context, int error);
};

struct frame_link;

/* Frames may be sent at once, and wait for frame_link_connect. */
struct frame_link *frame_link_create(const struct frame_handler *handler, void *context);
void frame_link_connect(struct frame_link *link, uv_loop_t *loop, struct conn_socket socket);

/* No callback follows. */
void frame_link_close(struct frame_link *link);

/* False if the queue is full. It never calls back. */
bool frame_link_send(struct frame_link *link, const struct control_frame *frame);

/* Whether frames are waiting for the socket to take them. */
bool frame_link_has_unsent(const struct frame_link *link);
