/* Watches the connections that keep their buffers between events. It closes those whose clients
 * have stalled while memory is short, and those that are still busy when a drain's time is up. Only
 * the worker's thread may call. */
#pragma once

#include "node/client/connection.h"
#include "node/client/heap_trimmer.h"

struct stall_watch_config {
    struct connection_table *table;
    const struct memory_queue *memory;
    struct heap_trimmer *trimmer;
    struct logger logger;
};

struct stall_watch {
    struct stall_watch_config config;
    LIST_HEAD(, conn_buffers) kept;
    uv_timer_t timer;
    uint64_t next_log_ms;
};

void stall_watch_start(struct stall_watch *watch, uv_loop_t *loop,
                       const struct stall_watch_config *config);
void stall_watch_stop(struct stall_watch *watch);

/* Counts the buffers' memory, and watches them until they go back to their pool. */
void stall_watch_add(struct stall_watch *watch, struct conn_buffers *buffers);
