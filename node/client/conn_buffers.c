#include "node/client/conn_buffers.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    SPARES = 256,     /* kept by each worker */
    ROOMY_SPARES = 4, /* of those, how many keep whatever their buffers have grown to */
};

static void hold(struct conn_buffers *buffers, size_t bytes) {
    budget_hold(buffers->share, &buffers->held_bytes, bytes);
}

/* Pages of `room` that were never written take no memory. */
NOINLINE void conn_buffers_count_memory(struct conn_buffers *buffers) {
    size_t bytes = offsetof(struct conn_buffers, room) + outbox_count_memory(&buffers->output) +
                   buffers->format_capacity * sizeof *buffers->formats;
    if (LIKELY(buffers->input == buffers->room))
        bytes += MAX_OF(buffers->touched_bytes, buffers->input_end);
    else
        bytes += INPUT_BYTES + buffers->input_capacity;
    if (buffers->batch) bytes += batch_count_own_bytes(buffers->batch);
    /* A waiting connection cannot use its grant, and must not keep that from the other waiters. */
    hold(buffers, buffers->borrower->awaits ? bytes : MAX_OF(bytes, buffers->least_bytes));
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

void conn_buffers_grow(struct conn_buffers *buffers, size_t capacity) {
    move_input(buffers, capacity);
}

/* A buffer grows only once it is full, so announcing a large value costs nothing. */
size_t conn_buffers_make_room(struct conn_buffers *buffers, size_t wanted_bytes) {
    size_t size = buffers->input_end - buffers->input_start;
    size_t capacity = buffers->input_capacity;
    if (size == capacity && !wanted_bytes) wanted_bytes = 2 * capacity;
    if (buffers->input_end == capacity && wanted_bytes > capacity) return wanted_bytes;
    if (size < INPUT_BYTES && wanted_bytes <= INPUT_BYTES) capacity = INPUT_BYTES;
    move_input(buffers, capacity);
    return 0;
}

/* Only the part of `room` that is used counts, so the rest must not keep what the heap had there.
 */
COLD static struct conn_buffers *create_buffers(struct budget_share *share) {
    struct conn_buffers *buffers = must_realloc(NULL, 1, sizeof *buffers);
    memset(buffers, 0, offsetof(struct conn_buffers, room));
    buffers->share = share;
    buffers->input = buffers->room;
    buffers->input_capacity = INPUT_BYTES;
    size_t page_bytes = (size_t)getpagesize();
    size_t skipped_bytes = -(uintptr_t)buffers->room % page_bytes;
    (void)madvise(buffers->room + skipped_bytes,
                  (INPUT_BYTES - skipped_bytes) / page_bytes * page_bytes, MADV_DONTNEED);
    return buffers;
}

struct conn_buffers *buffer_pool_borrow(struct buffer_pool *pool, struct memory_waiter *borrower) {
    struct conn_buffers *buffers = LIST_FIRST(&pool->spare);
    if (buffers) {
        LIST_REMOVE(buffers, links);
        pool->spare_count--;
    } else {
        buffers = create_buffers(pool->share);
    }
    buffers->borrower = borrower;
    return buffers;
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

static void free_buffers(struct conn_buffers *buffers) {
    conn_buffers_trim(buffers);
    free(buffers);
}

void buffer_pool_free_spares(struct buffer_pool *pool) {
    for (struct conn_buffers *buffers = LIST_FIRST(&pool->spare), *next; buffers; buffers = next) {
        next = LIST_NEXT(buffers, links);
        free_buffers(buffers);
    }
    LIST_INIT(&pool->spare);
    pool->spare_count = 0;
}

void buffer_pool_return(struct buffer_pool *pool, struct conn_buffers *buffers) {
    conn_buffers_close_batch(buffers);
    if (buffers->held_bytes) {
        buffers->least_bytes = 0;
        hold(buffers, 0);
    }
    buffers->input_start = buffers->input_end;
    move_input(buffers, INPUT_BYTES);
    if (buffers->is_kept) LIST_REMOVE(buffers, links);
    buffers->is_kept = false;
    if (pool->spare_count == SPARES ||
        (pool->spare_count >= ROOMY_SPARES && budget_is_tight(pool->budget))) {
        free_buffers(buffers);
        return;
    }
    if (pool->spare_count >= ROOMY_SPARES && buffers->output.bytes.capacity > INPUT_BYTES)
        conn_buffers_trim(buffers);
    LIST_INSERT_HEAD(&pool->spare, buffers, links);
    pool->spare_count++;
}
