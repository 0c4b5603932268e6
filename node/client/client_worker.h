/* One worker's clients, from its start until they have all been drained. */
#pragma once

#include "node/client/reader.h"

struct client_worker {
    _Alignas(CACHE_LINE_BYTES) struct client_reader reader;
    uv_timer_t idle_check, drain_check;
    struct worker_task drain;
    void (*drained)(void *context);
    void *drained_context;
};

/* Before the thread starts. */
void client_worker_start(struct client_worker *worker, struct client_context *context,
                         struct worker *thread);

/* Any thread. Has the worker serve a connection that has been counted among its open ones. Only
 * the worker's own thread may say `is_own_thread`, which saves a wake-up. */
void client_worker_adopt(struct client_worker *worker, int fd, SSL *ssl, enum dialect dialect,
                         bool is_own_thread);

/* On the thread of the last client_worker_adopt. Finishes the requests in flight and closes every
 * connection and handle. Then it calls `done`, on the worker's thread. */
void client_worker_drain(struct client_worker *worker, void (*done)(void *context), void *context);

static inline struct connection_table *client_worker_table(struct client_worker *worker) {
    return &worker->reader.loop.table;
}
