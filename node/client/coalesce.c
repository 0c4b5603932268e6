#include "node/client/coalesce.h"

#include "node/client/serve.h"
#include "store/prefetch.h"

/* Parsing keeps far enough ahead to feed the prefetcher. */
NOINLINE static void run_coalesced(struct coalescer *coalescer, uint32_t count) {
    uint64_t now_ns = clock_now_ns();
    uint32_t
        requests[COALESCED_CONNECTIONS + 1]; /* in the batches before each, once it is parsed */
    requests[0] = 0;
    for (uint32_t i = 0, parsed = 0; i < count; i++) {
        while (parsed <= i ||
               (parsed < count && requests[parsed] - requests[i + 1] < PREFETCH_DEPTH)) {
            struct connection *next = coalescer->connections[parsed++];
            bool has_batch = serve_start_batch(next, coalescer->first_read_ns);
            requests[parsed] = requests[parsed - 1] + (has_batch ? next->buffers->format_count : 0);
        }
        struct connection *connection = coalescer->connections[i];
        connection->coalesced = false;
        serve_work(connection, now_ns);
    }
}

NOINLINE FLATTEN static void serve_coalesced(struct coalescer *coalescer) {
    uint32_t count = coalescer->count;
    coalescer->count = 0;
    run_coalesced(coalescer, count);
    uint64_t now_ns = clock_now_ns();
    for (uint32_t i = 0; i < count; i++) {
        serve_reply(coalescer->connections[i], now_ns);
        serve_free_if_finished(coalescer->connections[i]);
    }
}

static void on_turn_end(struct worker_task *task, struct worker *thread) {
    (void)thread;
    struct coalescer *coalescer = CONTAINER_OF(task, struct coalescer, turn_end);
    coalescer->is_deferred = false;
    serve_coalesced(coalescer);
}

bool coalesce_add(struct coalescer *coalescer, struct connection *connection) {
    const struct conn_buffers *buffers = connection->buffers;
    if (connection->coalesced || buffers->phase != PHASE_IDLE || connection->blocked ||
        !conn_buffers_has_input(buffers) || buffers->input_end > SMALL_BYTES)
        return false;
    if (coalescer->count == COALESCED_CONNECTIONS) serve_coalesced(coalescer);
    if (!coalescer->count) coalescer->first_read_ns = clock_now_ns();
    connection->coalesced = true;
    coalescer->connections[coalescer->count++] = connection;

    if (coalescer->is_deferred) return true;
    coalescer->is_deferred = true;
    coalescer->turn_end.run = on_turn_end;
    worker_defer(coalescer->thread, &coalescer->turn_end);
    return true;
}
