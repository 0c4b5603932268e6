/* The links that others have dialled to the peer port: it sorts them, and serves the control and
 * admin links among them. Only the loop's thread may call. */
#pragma once

#include "node/peer/frame_link.h"
#include "node/peer/hello.h"

enum {
    PORT_QUESTION_BYTES = 64 << 10,
    PORT_OPEN_QUESTIONS = 64, /* on one link; more are declined */
    PORT_ADMIN_LINKS = 64,    /* one more closes the one that has been quiet longest */
    PORT_CONTROL_LINKS = 4096,
};

/* Where an answer goes. It stays safe to use after its link has gone. */
struct asker {
    uint64_t link_serial;
    uint32_t question_id;
};

/* Bytes last only for the call. */
struct port_host {
    void (*message)(void *context, const void *data, size_t size);
    void (*question)(void *context, struct asker asker, const void *data, size_t size);

    /* A data link or a ring link. The socket is now the callee's. */
    void (*other_link)(void *context, struct conn_socket socket,
                       const struct link_purpose *purpose);
    void *context;
};

struct port;

struct port *port_open(uv_loop_t *loop, const struct port_host *host);

/* Takes over a connection after its handshake. */
void port_admit(struct port *port, struct conn_socket socket, const struct link_purpose *purpose);

/* No callback follows. The loop finishes the closing. */
void port_close(struct port *port);

/* A link whose answers are not being read is closed. */
void port_answer(struct port *port, struct asker asker, const void *data, size_t size);
