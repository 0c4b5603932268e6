/* Accepts connections to the peer port and shakes hands with them, on a thread of its own. A TLS
 * handshake takes about a millisecond, so a crowd of gateways or strangers would otherwise keep the
 * control thread from renewing leases. One thread at a time may call. */
#pragma once

#include "node/cluster/control_queue.h"
#include "node/peer/handshake.h"

/* What the pointers refer to must outlive the greeter. */
struct greeter_config {
    /* Gives the keys. Its mismatch log is told of mismatches, on the thread of `queue`. */
    struct handshaker *like;
    struct control_queue *queue;

    /* On that thread too. The socket is now the callee's. */
    void (*arrived)(void *context, struct conn_socket socket, const struct link_purpose *purpose);
    void *context;
};

struct greeter;

/* It starts no thread yet. NULL is a failure. */
struct greeter *greeter_create(const struct greeter_config *config, struct failure *failure);
void greeter_start(struct greeter *greeter);

/* After the start. Accepts from `fd`, or from nowhere if it is -1. It returns once the socket
 * before is out of use. The sockets stay the caller's. */
void greeter_listen(struct greeter *greeter, int fd);

/* Once the config's queue is closed. NULL is allowed. */
void greeter_destroy(struct greeter *greeter);
