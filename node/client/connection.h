/* One client's connection, and the table of those that one worker has.
 *
 * An idle connection is only a socket and a parser. Unless a field says otherwise, only the
 * worker's thread uses any of this. */
#pragma once

#include "node/client/conn_buffers.h"
#include "node/net/conn.h"
#include "node/stats/worker_stats.h"

#include <pthread.h>

struct connection {
    struct conn conn;
    struct connection_table *table;
    struct conn_buffers *buffers; /* NULL while idle */
    const char *user;             /* who has logged in, or NULL */
    struct parser parser;
    uint32_t large_bytes; /* the size of its last batch, if that was more than INPUT_BYTES */
    bool input_ended;
    bool has_finished; /* it has been idle after a request, so its client reads replies */
    bool ending;       /* parse no more; close once the output is sent */
    bool blocked;      /* the socket takes no more for now */
    bool gone;         /* the socket is closed; a batch still runs to its end */
    bool released;     /* libuv is done with `conn` */
    bool gives_way;    /* it has more to do, and goes on in the next turn of the loop */
    bool coalesced;    /* it will be served with others at the end of this turn, and not before */
    struct memory_waiter waiter;
    LIST_ENTRY(connection) links, busy_links;
    int fd;                     /* any thread, under the table's lock */
    _Atomic uint64_t active_ms; /* likewise */
};

/* Zero it, and initialise the lock. */
struct connection_table {
    struct worker_stats stats;
    pthread_mutex_t lock; /* to change `open`, or to read it from another thread */
    LIST_HEAD(, connection) open;
    uint32_t live_count;     /* connections not yet freed, which may be after they have closed */
    uint64_t drain_until_ms; /* if not 0, connections close once they are idle, and by then */
};

/* The caller opens `conn`, and has counted it among the open connections. */
struct connection *connection_create(struct connection_table *table, int fd,
                                     const struct parser *parser);

/* Once it is released, has no buffers and waits for no memory. */
void connection_free(struct connection *connection);

/* Sends what it can of the output. If that fails, it drops the connection. */
void connection_flush(struct connection *connection);

/* Closes the socket and discards all output, now and to come. It never frees the connection. */
void connection_drop(struct connection *connection);

static inline struct connection *connection_of_waiter(struct memory_waiter *waiter) {
    return CONTAINER_OF(waiter, struct connection, waiter);
}

/* Whether it waits for memory, other workers or other nodes, and so not for its client. */
static inline bool connection_waits(const struct connection *connection) {
    return connection->waiter.awaits ||
           (connection->buffers && conn_buffers_waits(connection->buffers));
}
