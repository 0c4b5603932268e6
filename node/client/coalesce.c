/* Small batches run together at the end of the turn. Memory arrives for some while others run, and
 * their replies leave in a burst, which wakes a sleeping client once instead of for each. */
#include "node/client/connection.h"
#include "store/prefetch.h"

/* Parsing keeps far enough ahead to feed the prefetcher. */
NOINLINE static void run_coalesced(struct client_worker *worker, uint32_t count) {
    uint64_t now_ns = clock_now_ns();
    uint32_t requests[COALESCED_CONNECTIONS + 1] = {0}; /* in the batches before each */
    for (uint32_t i = 0, parsed = 0; i < count; i++) {
        while (parsed <= i ||
               (parsed < count && requests[parsed] - requests[i + 1] < PREFETCH_DEPTH)) {
            struct connection *next = worker->coalesced[parsed++];
            bool has_batch = connection_start_batch(next, worker->coalesced_ns);
            requests[parsed] = requests[parsed - 1] + (has_batch ? next->buffers->format_count : 0);
        }
        struct connection *connection = worker->coalesced[i];
        connection->coalesced = false;
        connection_work(connection, now_ns);
    }
}

NOINLINE FLATTEN static void serve_coalesced(struct client_worker *worker) {
    uint32_t count = worker->coalesced_count;
    worker->coalesced_count = 0;
    run_coalesced(worker, count);
    uint64_t now_ns = clock_now_ns();
    for (uint32_t i = 0; i < count; i++) {
        connection_reply(worker->coalesced[i], now_ns);
        connection_free_if_finished(worker->coalesced[i]);
    }
}

static void on_turn_end(struct worker_task *task, struct worker *thread) {
    (void)thread;
    struct client_worker *worker = CONTAINER_OF(task, struct client_worker, serve_coalesced);
    worker->serves_coalesced = false;
    serve_coalesced(worker);
}

bool coalesce_add(struct connection *connection) {
    struct client_worker *worker = connection->worker;
    const struct conn_buffers *buffers = connection->buffers;
    if (connection->coalesced || buffers->phase != PHASE_IDLE || connection->blocked ||
        !conn_buffers_has_input(buffers) || buffers->input_end > SMALL_BYTES)
        return false;
    if (worker->coalesced_count == COALESCED_CONNECTIONS) serve_coalesced(worker);
    if (!worker->coalesced_count) worker->coalesced_ns = clock_now_ns();
    connection->coalesced = true;
    worker->coalesced[worker->coalesced_count++] = connection;

    if (worker->serves_coalesced) return true;
    worker->serves_coalesced = true;
    worker->serve_coalesced.run = on_turn_end;
    worker_defer(worker->thread, &worker->serve_coalesced);
    return true;
}
