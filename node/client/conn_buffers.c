/* The buffers that a connection borrows, and what they count towards --buffer-memory. */
#include "node/client/connection.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    SPARES = 256,     /* kept by each worker */
    ROOMY_SPARES = 4, /* of those, how many keep whatever their buffers have grown to */
};

static void hold(struct conn_buffers *buffers, size_t bytes) {
    budget_hold(buffers->connection->worker->memory.share, &buffers->held_bytes, bytes);
}

/* Pages of `room` that were never written take no memory. */
NOINLINE void conn_buffers_count_memory(struct conn_buffers *buffers) {
    const struct outbox *output = &buffers->output;
    size_t bytes = offsetof(struct conn_buffers, room) + output->bytes.capacity +
                   output->spliced_size + buffers->format_capacity * sizeof *buffers->formats;
    if (LIKELY(buffers->input == buffers->room))
        bytes += MAX_OF(buffers->touched_bytes, buffers->input_end);
    else
        bytes += INPUT_BYTES + buffers->input_capacity;
    if (buffers->batch) bytes += batch_count_own_bytes(buffers->batch);
    /* One that waits cannot grow, and must not keep from the others what they all wait for. */
    hold(buffers, buffers->connection->awaits ? bytes : MAX_OF(bytes, buffers->least_bytes));
}

NOINLINE static void resize_input(struct conn_buffers *buffers, size_t capacity) {
    size_t size = buffers->input_end;
    char *large = buffers->input == buffers->room ? NULL : buffers->input;
    if (capacity == INPUT_BYTES) {
        buffers->input = memcpy(buffers->room, large, size);
        free(large);
    } else {
        buffers->input = must_realloc(large, capacity, 1);
        if (!large) memcpy(buffers->input, buffers->room, size);
    }
    buffers->input_capacity = capacity;
    if (capacity > INPUT_BYTES) conn_buffers_count_memory(buffers);
}

/* Moves the unparsed input to the front of a buffer of this capacity. */
static inline void move_input(struct conn_buffers *buffers, size_t capacity) {
    size_t size = buffers->input_end - buffers->input_start;
    if (size && buffers->input_start)
        memmove(buffers->input, buffers->input + buffers->input_start, size);
    buffers->input_start = 0;
    buffers->input_end = size;
    if (UNLIKELY(capacity != buffers->input_capacity)) resize_input(buffers, capacity);
}

/* False if the request has waited too long for a buffer of this size. */
NOINLINE static bool grow_input(struct conn_buffers *buffers, size_t capacity, uint64_t now_ms) {
    struct connection *connection = buffers->connection;
    if (memory_ask(connection, WAIT_REQUEST, capacity)) {
        move_input(buffers, capacity);
        return true;
    }
    uint64_t timeout_ms = connection->worker->clients->server->options->request_timeout_ms;
    if (!buffers->is_kept || now_ms < buffers->progress_ms + timeout_ms) return true;
    memory_stop_waiting(connection);
    return false;
}

/* A buffer grows only once it is full, so announcing a large value costs nothing. */
bool conn_buffers_make_room(struct conn_buffers *buffers, size_t wanted_bytes, uint64_t now_ms) {
    size_t size = buffers->input_end - buffers->input_start;
    size_t capacity = buffers->input_capacity;
    if (size == capacity && !wanted_bytes) wanted_bytes = 2 * capacity;
    if (buffers->input_end == capacity && wanted_bytes > capacity)
        return grow_input(buffers, wanted_bytes, now_ms);
    if (size < INPUT_BYTES && wanted_bytes <= INPUT_BYTES) capacity = INPUT_BYTES;
    move_input(buffers, capacity);
    return true;
}

/* Only the part of `room` that is used counts, so the rest must not keep what the heap had there.
 */
COLD static struct conn_buffers *create_buffers(void) {
    struct conn_buffers *buffers = must_realloc(NULL, 1, sizeof *buffers);
    memset(buffers, 0, offsetof(struct conn_buffers, room));
    buffers->input = buffers->room;
    buffers->input_capacity = INPUT_BYTES;
    size_t page_bytes = (size_t)getpagesize();
    size_t skipped_bytes = -(uintptr_t)buffers->room % page_bytes;
    (void)madvise(buffers->room + skipped_bytes,
                  (INPUT_BYTES - skipped_bytes) / page_bytes * page_bytes, MADV_DONTNEED);
    return buffers;
}

void conn_buffers_borrow(struct connection *connection) {
    struct client_worker *worker = connection->worker;
    struct conn_buffers *buffers = LIST_FIRST(&worker->spare);
    if (buffers) {
        LIST_REMOVE(buffers, links);
        worker->spare_count--;
    } else {
        buffers = create_buffers();
    }
    buffers->connection = connection;
    connection->buffers = buffers;
    if (UNLIKELY(connection->large_bytes) && !memory_is_short(worker->clients))
        move_input(buffers, connection->large_bytes);
}

void conn_buffers_close_batch(struct conn_buffers *buffers) {
    if (buffers->batch) batch_close(buffers->batch);
    buffers->batch = NULL;
}

NOINLINE void conn_buffers_trim(struct conn_buffers *buffers) {
    if (!outbox_size(&buffers->output)) outbox_free(&buffers->output);
    if (buffers->phase != PHASE_IDLE) return;
    conn_buffers_close_batch(buffers);
    free(buffers->formats);
    buffers->formats = NULL;
    buffers->format_capacity = 0;
}

void conn_buffers_free(struct conn_buffers *buffers) {
    conn_buffers_trim(buffers);
    free(buffers);
}

void conn_buffers_free_spares(struct client_worker *worker) {
    for (struct conn_buffers *buffers = LIST_FIRST(&worker->spare), *next; buffers;
         buffers = next) {
        next = LIST_NEXT(buffers, links);
        conn_buffers_free(buffers);
    }
    LIST_INIT(&worker->spare);
    worker->spare_count = 0;
}

void conn_buffers_return(struct connection *connection) {
    struct client_worker *worker = connection->worker;
    struct conn_buffers *buffers = connection->buffers;
    connection->buffers = NULL;
    connection->has_finished = true;
    conn_buffers_close_batch(buffers);
    if (buffers->held_bytes) {
        buffers->least_bytes = 0;
        hold(buffers, 0);
    }
    buffers->input_start = buffers->input_end;
    move_input(buffers, INPUT_BYTES);
    if (buffers->is_kept) LIST_REMOVE(buffers, links);
    buffers->is_kept = false;
    if (worker->spare_count == SPARES ||
        (worker->spare_count >= ROOMY_SPARES && budget_is_tight(worker->clients->budget))) {
        conn_buffers_free(buffers);
        return;
    }
    if (worker->spare_count >= ROOMY_SPARES && buffers->output.bytes.capacity > INPUT_BYTES)
        conn_buffers_trim(buffers);
    LIST_INSERT_HEAD(&worker->spare, buffers, links);
    worker->spare_count++;
}
