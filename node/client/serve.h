/* Serves the input that a connection has: parses a batch, runs it, prints the replies and sends
 * them. It goes on by itself after a wait for memory, other workers or other nodes. Only the
 * worker's thread may call. */
#pragma once

#include "node/client/command.h"
#include "node/client/stall_watch.h"

/* What serving needs on one worker. */
struct request_loop {
    struct connection_table table;
    struct client_context *context;
    struct worker *thread;
    struct dataplane_worker *data_worker;
    struct buffer_pool pool;
    struct memory_queue memory;
    struct heap_trimmer trimmer;
    struct stall_watch stalls;
    struct command_runner commands;
    LIST_HEAD(, connection) busy; /* with more to do than one turn allows */
    uv_idle_t busy_turn;
};

void request_loop_start(struct request_loop *loop, struct client_context *context,
                        struct worker *thread);

/* Once every connection is freed. */
void request_loop_stop(struct request_loop *loop);

static inline struct request_loop *request_loop_of(const struct connection *connection) {
    return CONTAINER_OF(connection->table, struct request_loop, table);
}

/* Does what can be done now. It may free the connection, if that is gone. */
void serve_connection(struct connection *connection);

/* The same for one that has buffers, and it is never freed. */
void serve_now(struct connection *connection);

/* The steps of serve_connection, in order, for serving several together. The first is optional,
 * needs PHASE_IDLE, and is false if the client has to send more first. */
bool serve_start_batch(struct connection *connection, uint64_t now_ns);
void serve_work(struct connection *connection, uint64_t now_ns);
void serve_reply(struct connection *connection, uint64_t now_ns);
void serve_free_if_finished(struct connection *connection);
