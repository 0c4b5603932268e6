/* Accepts connections from a listening socket on a libuv loop.
 *
 * When the process is out of descriptors, waiting connections are accepted with a spare one, told
 * `refusal` and closed, so that they neither hang nor spin the loop. Only the loop's thread may
 * call. Several listeners, on different loops, may share a socket. */
#pragma once

#include "base/log.h"

#include <uv.h>

struct listener_config {
    int fd; /* from socket.h; it stays the caller's, to close after listener_close */

    /* `fd` is non-blocking, and now the callee's. */
    void (*accepted)(void *context, int fd);
    void *context;

    const char *refusal; /* may be NULL */
    struct logger logger;
};

struct listener;

struct listener *listener_open(uv_loop_t *loop, const struct listener_config *config);

/* No callback follows. The loop frees the listener on its next turn. */
void listener_close(struct listener *listener);
