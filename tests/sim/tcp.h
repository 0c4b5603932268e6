/* Connections: reliable byte streams with TCP's ways of failing.
 *
 * Bytes arrive in order, late when packets are lost, and not while their path is cut. A sender
 * stops when a window's worth is unread. An end gives up after about five seconds without a path
 * both ways, or with a full window, as TCP_USER_TIMEOUT and keepalive make it. The far end learns
 * of a close only once there is a path to tell it by. */
#pragma once

#include "tests/sim/process.h"

enum socket_end { SOCKET_RESET, SOCKET_REFUSED, SOCKET_TIMED_OUT };

struct socket;

/* All but `listener` run on the socket's thread. */
struct socket_handler {
    /* The thread of `process` that takes a connection dialled with this identity. */
    struct thread *(*listener)(struct process *process, const struct link_identity *identity);
    void (*accepted)(struct socket *socket);
    struct outbox *(*outbox)(struct socket *socket);
    void (*received)(struct socket *socket, const char *data, size_t size);
    void (*closed)(struct socket *socket, enum socket_end end);
};

/* It lasts as long as the world. */
struct socket {
    const struct socket_handler *handler;
    struct thread *thread;
    void *owner; /* the handler's */
    uint32_t remote_address;

    struct world *world;
    struct socket *peer;           /* NULL until connected */
    struct socket *next;           /* among those that are open */
    struct link_identity identity; /* the dialler's, as its handshake would tell */
    struct buffer incoming;        /* sent to this end, and not yet read */
    size_t arrived_size;           /* of `incoming`, by the time of the read that is posted */
    uint64_t stalled_until_ns;
    uint64_t give_up_ns; /* NEVER while it makes progress */
    enum socket_end end;
    bool open, unaccepted, ending, read_posted, flush_posted, window_full;
};

struct tcp *tcp_create(struct world *world);

struct socket *tcp_dial(struct thread *thread, const struct socket_handler *handler, void *owner,
                        const struct address *to, const struct link_identity *identity);

/* Sends what fits of the handler's outbox now, and the rest when it can. */
void tcp_flush(struct socket *socket);

/* The same, once the running event is over. */
void tcp_flush_soon(struct socket *socket);

/* The handler hears no more of it. */
void tcp_close(struct socket *socket);

/* Closes all of a process's sockets. If `abruptly`, the last bytes that it sent may be lost. */
void tcp_close_all(struct process *process, bool abruptly);

/* Resets this share of a process's connections at both ends, as a firewall might. */
void tcp_reset_some(struct process *process, uint32_t percent);

/* Stalls this share of a process's connections, one way or both, while all else gets through. */
void tcp_stall_some(struct process *process, uint32_t percent, uint64_t duration_ns);
