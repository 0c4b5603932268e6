#include "node/client/client_worker.h"

#include "node/client/timers.h"

#include <stdlib.h>

/* A connection on its way to another thread. */
struct accepted_client {
    struct worker_task task;
    struct client_reader *reader;
    int fd;
    SSL *ssl;
    enum dialect dialect;
};

static void open_accepted(struct worker_task *task, struct worker *thread) {
    (void)thread;
    struct accepted_client *client = CONTAINER_OF(task, struct accepted_client, task);
    reader_open(client->reader, client->fd, client->ssl, client->dialect);
    free(client);
}

void client_worker_adopt(struct client_worker *worker, int fd, SSL *ssl, enum dialect dialect,
                         bool is_own_thread) {
    if (is_own_thread) {
        reader_open(&worker->reader, fd, ssl, dialect);
        return;
    }
    struct accepted_client *client = must_calloc(1, sizeof *client);
    *client = (struct accepted_client){{.run = open_accepted}, &worker->reader, fd, ssl, dialect};
    worker_post(worker->reader.loop.thread, &client->task);
}

static void on_idle_check(uv_timer_t *timer) {
    struct client_worker *worker = CONTAINER_OF(timer, struct client_worker, idle_check);
    struct connection_table *table = client_worker_table(worker);
    uint64_t timeout_ms = worker->reader.loop.context->options->idle_timeout_s * (uint64_t)1000;
    uint64_t now_ms = clock_now_ms();
    for (struct connection *connection = LIST_FIRST(&table->open), *next; connection;
         connection = next) {
        next = LIST_NEXT(connection, links);
        if (connection_waits(connection) || now_ms < connection->active_ms + timeout_ms) continue;
        count_stat(&table->stats, STAT_IDLE_KICKS);
        connection_drop(connection);
    }
}

static void on_drain_check(uv_timer_t *timer) {
    struct client_worker *worker = CONTAINER_OF(timer, struct client_worker, drain_check);
    if (client_worker_table(worker)->live_count) return;
    uv_close((uv_handle_t *)&worker->idle_check, NULL);
    uv_close((uv_handle_t *)&worker->drain_check, NULL);
    request_loop_stop(&worker->reader.loop);
    worker->drained(worker->drained_context);
}

/* One last read finds the requests that have already arrived. */
static void start_draining(struct worker_task *task, struct worker *thread) {
    (void)thread;
    struct client_worker *worker = CONTAINER_OF(task, struct client_worker, drain);
    struct connection_table *table = client_worker_table(worker);
    table->drain_until_ms = clock_now_ms() + DRAIN_MS;
    uv_timer_start(&worker->drain_check, on_drain_check, 0, DRAIN_CHECK_MS);
    for (struct connection *connection = LIST_FIRST(&table->open), *next; connection;
         connection = next) {
        next = LIST_NEXT(connection, links);
        if (connection->conn.phase == CONN_OPEN)
            reader_read(connection);
        else
            connection_drop(connection);
    }
}

void client_worker_drain(struct client_worker *worker, void (*done)(void *context), void *context) {
    worker->drained = done;
    worker->drained_context = context;
    worker_post(worker->reader.loop.thread, &worker->drain);
}

void client_worker_start(struct client_worker *worker, struct client_context *context,
                         struct worker *thread) {
    *worker =
        (struct client_worker){.reader.coalescer.thread = thread, .drain.run = start_draining};
    request_loop_start(&worker->reader.loop, context, thread);
    uv_timer_init(&thread->loop, &worker->idle_check);
    uv_timer_init(&thread->loop, &worker->drain_check);
    if (context->options->idle_timeout_s)
        uv_timer_start(&worker->idle_check, on_idle_check, IDLE_CHECK_MS, IDLE_CHECK_MS);
}
