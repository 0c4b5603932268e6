/* Small batches run together at the end of the turn. Memory arrives for some while others run, and
 * their replies leave in a burst, which wakes a sleeping client once instead of for each. */
#include "node/client/connection.h"
#include "store/prefetch.h"

/* Parsing keeps far enough ahead to feed the prefetcher. */
NOINLINE static void run_gathered(struct desk *desk, uint32_t count) {
    uint64_t now_ns = clock_now_ns();
    uint32_t requests[GATHERED_CONNECTIONS + 1] = {0}; /* in the batches before each */
    for (uint32_t i = 0, parsed = 0; i < count; i++) {
        while (parsed <= i ||
               (parsed < count && requests[parsed] - requests[i + 1] < PREFETCH_DEPTH)) {
            struct connection *next = desk->gathered[parsed++];
            bool has_batch = connection_start_batch(next, desk->gathered_ns);
            requests[parsed] = requests[parsed - 1] + (has_batch ? next->workspace->form_count : 0);
        }
        struct connection *connection = desk->gathered[i];
        connection->gathered = false;
        connection_work(connection, now_ns);
    }
}

NOINLINE FLATTEN static void serve_gathered(struct desk *desk) {
    uint32_t count = desk->gathered_count;
    desk->gathered_count = 0;
    run_gathered(desk, count);
    uint64_t now_ns = clock_now_ns();
    for (uint32_t i = 0; i < count; i++) {
        connection_reply(desk->gathered[i], now_ns);
        connection_free_if_finished(desk->gathered[i]);
    }
}

static void on_turn_end(struct worker_call *call, struct worker *worker) {
    (void)worker;
    struct desk *desk = CONTAINER_OF(call, struct desk, serve_gathered);
    desk->serves_gathered = false;
    serve_gathered(desk);
}

bool desk_gather(struct connection *connection) {
    struct desk *desk = connection->desk;
    const struct workspace *workspace = connection->workspace;
    if (connection->gathered || workspace->phase != PHASE_IDLE || connection->blocked ||
        !workspace_has_input(workspace) || workspace->input_end > SMALL_BYTES)
        return false;
    if (desk->gathered_count == GATHERED_CONNECTIONS) serve_gathered(desk);
    if (!desk->gathered_count) desk->gathered_ns = clock_now_ns();
    connection->gathered = true;
    desk->gathered[desk->gathered_count++] = connection;

    if (desk->serves_gathered) return true;
    desk->serves_gathered = true;
    desk->serve_gathered.run = on_turn_end;
    worker_defer(desk->worker, &desk->serve_gathered);
    return true;
}
