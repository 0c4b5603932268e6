/* Connections that wait for their turn at --buffer-memory, and its return to the system.
 *
 * Memory is freed by any thread and in many places, so a worker with waiting connections polls. */
#include "node/client/connection.h"
#include "node/process.h"

enum {
    POLL_MS = 1,
    RETRY_MS = 100, /* lets those that wait notice their timeouts */
    TRIM_MS = 1000,
    SHORT_TRIM_MS = 50, /* the least between two, while memory is short */
    WORTH_TRIMMING_BYTES = 2 << 20,
};

static bool has_room(const struct client_worker *worker, enum memory_wait purpose, size_t bytes) {
    static const enum budget_level levels[WAIT_KINDS] = {[WAIT_TO_READ_AGAIN] = BUDGET_ALL,
                                                         [WAIT_RESULT] = BUDGET_RESULT,
                                                         [WAIT_TO_READ] = BUDGET_SMALL,
                                                         [WAIT_REQUEST] = BUDGET_REQUEST};
    /* A flood of new clients must not keep memory above what those already admitted wait for. */
    if (purpose == WAIT_TO_READ && !TAILQ_EMPTY(&worker->memory.waiting[WAIT_RESULT]))
        purpose = WAIT_RESULT;
    return budget_has_room(worker->clients->budget, levels[purpose], bytes);
}

static void note_queue(struct worker_memory *memory) {
    memory->share->has_queue =
        memory->turn != WAIT_RESULT && !TAILQ_EMPTY(&memory->waiting[WAIT_RESULT]);
}

void memory_stop_waiting(struct connection *connection) {
    if (LIKELY(!connection->awaits)) return;
    struct worker_memory *memory = &connection->worker->memory;
    TAILQ_REMOVE(&memory->waiting[connection->awaits], connection, wait_links);
    connection->awaits = WAIT_NONE;
    note_queue(memory);
    if (--memory->waiting_count) return;
    uv_timer_stop(&memory->poll);
    atomic_fetch_sub_explicit(&connection->worker->clients->starved_workers, 1,
                              memory_order_relaxed);
}

/* Each connection that is tried and must wait again goes to the back. So trying all of a queue
 * keeps its order. */
static void serve_queue(struct client_worker *worker, enum memory_wait purpose, bool tries_all) {
    struct worker_memory *memory = &worker->memory;
    uint32_t count = 0;
    struct connection *connection;
    TAILQ_FOREACH(connection, &memory->waiting[purpose], wait_links) count++;
    while (count-- && (connection = TAILQ_FIRST(&memory->waiting[purpose]))) {
        bool fits = has_room(worker, purpose, FRUGAL_BUFFERS_BYTES);
        if (!fits && !tries_all) break;
        memory->turn = fits ? purpose : WAIT_NONE;
        memory_stop_waiting(connection);
        connection_retry(connection);
    }
    memory->turn = WAIT_NONE;
    note_queue(memory);
}

static void on_poll(uv_timer_t *timer) {
    struct client_worker *worker = CONTAINER_OF(timer, struct client_worker, memory.poll);
    uint64_t now_ms = clock_now_ms();
    bool tries_all = now_ms >= worker->memory.retry_ms;
    if (tries_all) worker->memory.retry_ms = now_ms + RETRY_MS;
    for (enum memory_wait purpose = WAIT_NONE + 1; purpose < WAIT_KINDS; purpose++)
        serve_queue(worker, purpose, tries_all);
}

COLD void memory_wait(struct connection *connection, enum memory_wait purpose) {
    struct worker_memory *memory = &connection->worker->memory;
    if (connection->awaits) return;
    connection->awaits = (uint8_t)purpose;
    TAILQ_INSERT_TAIL(&memory->waiting[purpose], connection, wait_links);
    note_queue(memory);
    if (memory->waiting_count++) return;
    uv_timer_start(&memory->poll, on_poll, POLL_MS, POLL_MS);
    atomic_fetch_add_explicit(&connection->worker->clients->starved_workers, 1,
                              memory_order_relaxed);
}

NOINLINE bool memory_ask(struct connection *connection, enum memory_wait purpose, size_t bytes) {
    const struct worker_memory *memory = &connection->worker->memory;
    bool is_first = memory->turn == purpose || TAILQ_EMPTY(&memory->waiting[purpose]);
    if (is_first && has_room(connection->worker, purpose, bytes)) return true;
    memory_wait(connection, purpose);
    return false;
}

bool memory_is_short(const struct clients *clients) {
    return budget_is_tight(clients->budget) ||
           atomic_load_explicit(&clients->starved_workers, memory_order_relaxed);
}

static void free_spares(struct client_worker *worker) {
    conn_buffers_free_spares(worker);
    dataplane_worker_free_spares(worker->thread->data_worker);
}

/* Trimming covers the heaps of all threads, so the workers take turns. */
void memory_give_back(struct client_worker *worker, uint64_t now_ms) {
    free_spares(worker);
    _Atomic uint64_t *trimmed_ms = &worker->clients->trimmed_ms;
    uint64_t last_ms = atomic_load_explicit(trimmed_ms, memory_order_relaxed);
    if (now_ms >= last_ms + SHORT_TRIM_MS &&
        atomic_compare_exchange_strong(trimmed_ms, &last_ms, now_ms))
        process_trim_heap();
}

/* Once a whole period has needed much less than an earlier one. */
static void on_trim(uv_timer_t *timer) {
    struct client_worker *worker = CONTAINER_OF(timer, struct client_worker, memory.trim);
    struct worker_memory *memory = &worker->memory;
    size_t peak_bytes = memory->share->peak_bytes;
    memory->share->peak_bytes = memory->share->used_bytes;
    memory->high_bytes = MAX_OF(memory->high_bytes, peak_bytes);
    if (memory->high_bytes < WORTH_TRIMMING_BYTES + 2 * peak_bytes) return;
    memory->high_bytes = peak_bytes;
    free_spares(worker);
    process_trim_heap();
}

void memory_start(struct client_worker *worker) {
    struct worker_memory *memory = &worker->memory;
    memory->share = dataplane_worker_budget_share(worker->thread->data_worker);
    for (size_t i = 0; i < WAIT_KINDS; i++) TAILQ_INIT(&memory->waiting[i]);
    uv_timer_init(&worker->thread->loop, &memory->poll);
    uv_timer_init(&worker->thread->loop, &memory->trim);
    uv_timer_start(&memory->trim, on_trim, TRIM_MS, TRIM_MS);
}

void memory_stop(struct client_worker *worker) {
    uv_close((uv_handle_t *)&worker->memory.poll, NULL);
    uv_close((uv_handle_t *)&worker->memory.trim, NULL);
}
