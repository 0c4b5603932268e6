#include "node/client/stall_watch.h"

#include "node/client/timers.h"

static void shed(struct stall_watch *watch, struct connection *connection, uint64_t now_ms) {
    if (log_is_due(&watch->next_log_ms, now_ms))
        log_line(&watch->config.logger, LOG_LEVEL_WARNING,
                 "closing clients that have stalled: they hold over half of --buffer-memory");
    count_stat(&watch->config.table->stats, STAT_STALLED_KICKS);
    connection_drop(connection);
}

/* A dropped connection keeps its buffers until its socket has closed, so the list stays whole. */
static void on_timer(uv_timer_t *timer) {
    struct stall_watch *watch = CONTAINER_OF(timer, struct stall_watch, timer);
    const struct stall_watch_config *config = &watch->config;
    uint64_t now_ms = clock_now_ms();
    bool is_tight = memory_is_short(config->memory);
    bool is_full = !budget_has_room(config->memory->share->budget, BUDGET_RESULT, 0);
    uint64_t stalled_ms = is_full ? BRIEFLY_STALLED_MS : STALLED_MS;
    bool is_late = config->table->drain_until_ms && now_ms >= config->table->drain_until_ms;
    struct conn_buffers *buffers;
    LIST_FOREACH(buffers, &watch->kept, links) {
        struct connection *connection = connection_of_waiter(buffers->borrower);
        connection->ending |= is_late;
        if (connection_waits(connection)) buffers->waited_ms = now_ms;
        if (connection->gone || conn_buffers_waits(buffers)) continue;
        conn_expect(&connection->conn, 0); /* a slow sender's progress must show */
        if (is_late) {
            connection_drop(connection);
        } else if (now_ms >= MAX_OF(buffers->progress_ms, buffers->waited_ms) + stalled_ms) {
            conn_buffers_trim(buffers);
            conn_buffers_count_memory(buffers);
            if (is_full || (is_tight && buffers->held_bytes > SMALL_BYTES))
                shed(watch, connection, now_ms);
        }
    }
    if (is_tight) heap_trimmer_hurry(config->trimmer, now_ms);
    if (LIST_EMPTY(&watch->kept)) uv_timer_stop(timer);
}

NOINLINE void stall_watch_add(struct stall_watch *watch, struct conn_buffers *buffers) {
    conn_buffers_count_memory(buffers);
    if (buffers->is_kept) return;
    buffers->is_kept = true;
    LIST_INSERT_HEAD(&watch->kept, buffers, links);
    if (!uv_is_active((uv_handle_t *)&watch->timer))
        uv_timer_start(&watch->timer, on_timer, STALL_CHECK_MS, STALL_CHECK_MS);
}

void stall_watch_start(struct stall_watch *watch, uv_loop_t *loop,
                       const struct stall_watch_config *config) {
    *watch = (struct stall_watch){.config = *config};
    uv_timer_init(loop, &watch->timer);
}

void stall_watch_stop(struct stall_watch *watch) {
    uv_close((uv_handle_t *)&watch->timer, NULL);
}
