/* One worker's connections as a group: fairness, stalled and idle clients, and draining. */
#include "node/client/connection.h"

enum {
    SWEEP_MS = 100,
    STALLED_MS = 1000,        /* without starting a request or moving much data */
    BRIEFLY_STALLED_MS = 300, /* the same, when others cannot get their values */
    DRAIN_MS = 1000,          /* for busy clients to come to the end of a request */
    IDLE_CHECK_MS = 500,
};

void client_worker_add(struct client_worker *worker, struct connection *connection) {
    pthread_mutex_lock(&worker->table_lock);
    LIST_INSERT_HEAD(&worker->table, connection, links);
    pthread_mutex_unlock(&worker->table_lock);
    worker->live_count++;
}

void client_worker_remove(struct client_worker *worker, struct connection *connection) {
    pthread_mutex_lock(&worker->table_lock);
    LIST_REMOVE(connection, links);
    pthread_mutex_unlock(&worker->table_lock);
    atomic_fetch_sub_explicit(&worker->open_count, 1, memory_order_relaxed);
}

static void finish_draining(struct client_worker *worker) {
    uv_close((uv_handle_t *)&worker->busy_turn, NULL);
    uv_close((uv_handle_t *)&worker->sweep, NULL);
    uv_close((uv_handle_t *)&worker->idle_check, NULL);
    memory_stop(worker);
    struct clients *clients = worker->clients;
    if (atomic_fetch_sub(&clients->draining_workers, 1) == 1)
        clients->drained(clients->drained_context);
}

NOINLINE void client_worker_note_freed(struct client_worker *worker) {
    if (!--worker->live_count && worker->drain_until_ms) finish_draining(worker);
}

/* A connection that gives way again goes in at the head, behind this walk. */
static void on_busy_turn(uv_idle_t *idle) {
    struct client_worker *worker = CONTAINER_OF(idle, struct client_worker, busy_turn);
    uv_idle_stop(idle);
    for (struct connection *connection = LIST_FIRST(&worker->busy), *next; connection;
         connection = next) {
        next = LIST_NEXT(connection, busy_links);
        LIST_REMOVE(connection, busy_links);
        connection->gives_way = false;
        connection_serve(connection);
    }
}

void client_worker_give_way(struct client_worker *worker, struct connection *connection) {
    if (connection->gives_way) return;
    connection->gives_way = true;
    LIST_INSERT_HEAD(&worker->busy, connection, busy_links);
    uv_idle_start(&worker->busy_turn, on_busy_turn);
    count_stat(worker, STAT_CONN_YIELDS);
}

static void shed(struct client_worker *worker, struct conn_buffers *buffers, uint64_t now_ms) {
    if (log_is_due(&worker->next_stall_log_ms, now_ms))
        log_line(&worker->clients->server->logger, LOG_LEVEL_WARNING,
                 "closing clients that have stalled: they hold over half of --buffer-memory");
    count_stat(worker, STAT_STALLED_KICKS);
    connection_drop(buffers->connection);
}

/* A dropped connection is freed later, by its conn's callback, so the list stays whole. */
static void on_sweep(uv_timer_t *timer) {
    struct client_worker *worker = CONTAINER_OF(timer, struct client_worker, sweep);
    uint64_t now_ms = clock_now_ms();
    bool is_tight = memory_is_short(worker->clients);
    bool is_full = !budget_has_room(worker->clients->budget, BUDGET_RESULT, 0);
    uint64_t stalled_ms = is_full ? BRIEFLY_STALLED_MS : STALLED_MS;
    bool is_late = worker->drain_until_ms && now_ms >= worker->drain_until_ms;
    struct conn_buffers *buffers;
    LIST_FOREACH(buffers, &worker->kept, links) {
        struct connection *connection = buffers->connection;
        connection->ending |= is_late;
        if (connection->awaits || conn_buffers_waits(buffers)) buffers->waited_ms = now_ms;
        if (connection->gone || conn_buffers_waits(buffers)) continue;
        conn_expect(&connection->conn, 0); /* a slow sender's progress must show */
        if (is_late) {
            connection_drop(connection);
        } else if (now_ms >= MAX_OF(buffers->progress_ms, buffers->waited_ms) + stalled_ms) {
            conn_buffers_trim(buffers);
            conn_buffers_count_memory(buffers);
            if (is_full || (is_tight && buffers->held_bytes > SMALL_BYTES))
                shed(worker, buffers, now_ms);
        }
    }
    if (is_tight) memory_give_back(worker, now_ms);
    if (LIST_EMPTY(&worker->kept)) uv_timer_stop(timer);
}

NOINLINE void client_worker_watch(struct client_worker *worker, struct conn_buffers *buffers) {
    conn_buffers_count_memory(buffers);
    if (buffers->is_kept) return;
    buffers->is_kept = true;
    LIST_INSERT_HEAD(&worker->kept, buffers, links);
    if (!uv_is_active((uv_handle_t *)&worker->sweep))
        uv_timer_start(&worker->sweep, on_sweep, SWEEP_MS, SWEEP_MS);
}

static void on_idle_check(uv_timer_t *timer) {
    struct client_worker *worker = CONTAINER_OF(timer, struct client_worker, idle_check);
    uint64_t timeout_ms = worker->clients->server->options->idle_timeout_s * (uint64_t)1000;
    uint64_t now_ms = clock_now_ms();
    for (struct connection *connection = LIST_FIRST(&worker->table), *next; connection;
         connection = next) {
        next = LIST_NEXT(connection, links);
        bool waits =
            connection->awaits || (connection->buffers && conn_buffers_waits(connection->buffers));
        if (waits || now_ms < connection->active_ms + timeout_ms) continue;
        count_stat(worker, STAT_IDLE_KICKS);
        connection_drop(connection);
    }
}

/* From now on a connection closes as soon as it is idle. One last read finds the requests that
 * have already arrived. */
static void start_draining(struct worker_task *task, struct worker *thread) {
    (void)thread;
    struct client_worker *worker = CONTAINER_OF(task, struct client_worker, drain);
    worker->drain_until_ms = clock_now_ms() + DRAIN_MS;
    if (!worker->live_count) finish_draining(worker);
    for (struct connection *connection = LIST_FIRST(&worker->table), *next; connection;
         connection = next) {
        next = LIST_NEXT(connection, links);
        if (connection->conn.phase == CONN_OPEN)
            connection_read(connection);
        else
            connection_drop(connection);
    }
}

void client_worker_start(struct client_worker *worker, struct clients *clients,
                         struct worker *thread) {
    *worker = (struct client_worker){.clients = clients,
                                     .thread = thread,
                                     .drain.run = start_draining,
                                     .table_lock = PTHREAD_MUTEX_INITIALIZER};
    uv_idle_init(&thread->loop, &worker->busy_turn);
    uv_timer_init(&thread->loop, &worker->sweep);
    uv_timer_init(&thread->loop, &worker->idle_check);
    memory_start(worker);
    if (clients->server->options->idle_timeout_s)
        uv_timer_start(&worker->idle_check, on_idle_check, IDLE_CHECK_MS, IDLE_CHECK_MS);
}

void client_worker_destroy(struct client_worker *worker) {
    conn_buffers_free_spares(worker);
}
