/* One worker's connections as a group: fairness, stalled and idle clients, and draining. */
#include "node/client/connection.h"

enum {
    SWEEP_MS = 100,
    STALLED_MS = 1000,        /* without starting a request or moving much data */
    BRIEFLY_STALLED_MS = 300, /* the same, when others cannot get their values */
    DRAIN_MS = 1000,          /* for busy clients to come to the end of a request */
    IDLE_CHECK_MS = 500,
};

void desk_add(struct desk *desk, struct connection *connection) {
    pthread_mutex_lock(&desk->roster_lock);
    LIST_INSERT_HEAD(&desk->roster, connection, links);
    pthread_mutex_unlock(&desk->roster_lock);
    desk->live_count++;
}

void desk_remove(struct desk *desk, struct connection *connection) {
    pthread_mutex_lock(&desk->roster_lock);
    LIST_REMOVE(connection, links);
    pthread_mutex_unlock(&desk->roster_lock);
    atomic_fetch_sub_explicit(&desk->open_count, 1, memory_order_relaxed);
}

static void finish_draining(struct desk *desk) {
    uv_close((uv_handle_t *)&desk->busy_turn, NULL);
    uv_close((uv_handle_t *)&desk->sweep, NULL);
    uv_close((uv_handle_t *)&desk->idle_check, NULL);
    memory_stop(desk);
    struct clients *clients = desk->clients;
    if (atomic_fetch_sub(&clients->draining_desks, 1) == 1)
        clients->drained(clients->drained_context);
}

NOINLINE void desk_note_freed(struct desk *desk) {
    if (!--desk->live_count && desk->drain_until_ms) finish_draining(desk);
}

/* A connection that gives way again goes in at the head, behind this walk. */
static void on_busy_turn(uv_idle_t *idle) {
    struct desk *desk = CONTAINER_OF(idle, struct desk, busy_turn);
    uv_idle_stop(idle);
    for (struct connection *connection = LIST_FIRST(&desk->busy), *next; connection;
         connection = next) {
        next = LIST_NEXT(connection, busy_links);
        LIST_REMOVE(connection, busy_links);
        connection->gives_way = false;
        connection_serve(connection);
    }
}

void desk_give_way(struct desk *desk, struct connection *connection) {
    if (connection->gives_way) return;
    connection->gives_way = true;
    LIST_INSERT_HEAD(&desk->busy, connection, busy_links);
    uv_idle_start(&desk->busy_turn, on_busy_turn);
    desk_count(desk, STAT_CONN_YIELDS);
}

static void shed(struct desk *desk, struct workspace *workspace, uint64_t now_ms) {
    if (log_is_due(&desk->next_stall_log_ms, now_ms))
        log_line(&desk->clients->server->logger, LOG_LEVEL_WARNING,
                 "closing clients that have stalled: they hold over half of --buffer-memory");
    desk_count(desk, STAT_STALLED_KICKS);
    connection_drop(workspace->connection);
}

/* A dropped connection is freed later, by its channel's callback, so the list stays whole. */
static void on_sweep(uv_timer_t *timer) {
    struct desk *desk = CONTAINER_OF(timer, struct desk, sweep);
    uint64_t now_ms = clock_now_ms();
    bool is_tight = memory_is_short(desk->clients);
    bool is_full = !budget_has_room(desk->clients->budget, BUDGET_RESULT, 0);
    uint64_t stalled_ms = is_full ? BRIEFLY_STALLED_MS : STALLED_MS;
    bool is_late = desk->drain_until_ms && now_ms >= desk->drain_until_ms;
    struct workspace *workspace;
    LIST_FOREACH(workspace, &desk->kept, links) {
        struct connection *connection = workspace->connection;
        connection->ending |= is_late;
        if (connection->awaits || workspace_waits(workspace)) workspace->waited_ms = now_ms;
        if (connection->gone || workspace_waits(workspace)) continue;
        channel_expect(&connection->channel, 0); /* a slow sender's progress must show */
        if (is_late) {
            connection_drop(connection);
        } else if (now_ms >= MAX_OF(workspace->progress_ms, workspace->waited_ms) + stalled_ms) {
            workspace_trim(workspace);
            workspace_count_memory(workspace);
            if (is_full || (is_tight && workspace->held_bytes > SMALL_BYTES))
                shed(desk, workspace, now_ms);
        }
    }
    if (is_tight) memory_give_back(desk, now_ms);
    if (LIST_EMPTY(&desk->kept)) uv_timer_stop(timer);
}

NOINLINE void desk_watch(struct desk *desk, struct workspace *workspace) {
    workspace_count_memory(workspace);
    if (workspace->is_kept) return;
    workspace->is_kept = true;
    LIST_INSERT_HEAD(&desk->kept, workspace, links);
    if (!uv_is_active((uv_handle_t *)&desk->sweep))
        uv_timer_start(&desk->sweep, on_sweep, SWEEP_MS, SWEEP_MS);
}

static void on_idle_check(uv_timer_t *timer) {
    struct desk *desk = CONTAINER_OF(timer, struct desk, idle_check);
    uint64_t timeout_ms = desk->clients->server->options->idle_timeout_s * (uint64_t)1000;
    uint64_t now_ms = clock_now_ms();
    for (struct connection *connection = LIST_FIRST(&desk->roster), *next; connection;
         connection = next) {
        next = LIST_NEXT(connection, links);
        bool waits =
            connection->awaits || (connection->workspace && workspace_waits(connection->workspace));
        if (waits || now_ms < connection->active_ms + timeout_ms) continue;
        desk_count(desk, STAT_IDLE_KICKS);
        connection_drop(connection);
    }
}

/* From now on a connection closes as soon as it is idle. One last read finds the requests that
 * have already arrived. */
static void start_draining(struct worker_call *call, struct worker *worker) {
    (void)worker;
    struct desk *desk = CONTAINER_OF(call, struct desk, drain);
    desk->drain_until_ms = clock_now_ms() + DRAIN_MS;
    if (!desk->live_count) finish_draining(desk);
    for (struct connection *connection = LIST_FIRST(&desk->roster), *next; connection;
         connection = next) {
        next = LIST_NEXT(connection, links);
        if (connection->channel.phase == CHANNEL_OPEN)
            connection_read(connection);
        else
            connection_drop(connection);
    }
}

void desk_start(struct desk *desk, struct clients *clients, struct worker *worker) {
    *desk = (struct desk){.clients = clients,
                          .worker = worker,
                          .drain.run = start_draining,
                          .roster_lock = PTHREAD_MUTEX_INITIALIZER};
    uv_idle_init(&worker->loop, &desk->busy_turn);
    uv_timer_init(&worker->loop, &desk->sweep);
    uv_timer_init(&worker->loop, &desk->idle_check);
    memory_start(desk);
    if (clients->server->options->idle_timeout_s)
        uv_timer_start(&desk->idle_check, on_idle_check, IDLE_CHECK_MS, IDLE_CHECK_MS);
}

void desk_destroy(struct desk *desk) {
    workspace_free_spares(desk);
}
