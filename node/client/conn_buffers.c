/* The buffers that a connection borrows, and what they count towards --buffer-memory. */
#include "node/client/connection.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    SPARES = 256,     /* kept by each desk */
    ROOMY_SPARES = 4, /* of those, how many keep whatever their buffers have grown to */
};

static void hold(struct workspace *workspace, size_t bytes) {
    budget_hold(workspace->connection->desk->memory.share, &workspace->held_bytes, bytes);
}

/* Pages of `room` that were never written take no memory. */
NOINLINE void workspace_count_memory(struct workspace *workspace) {
    const struct outbox *output = &workspace->output;
    size_t bytes = offsetof(struct workspace, room) + output->bytes.capacity +
                   output->spliced_size + workspace->form_capacity * sizeof *workspace->forms;
    if (LIKELY(workspace->input == workspace->room))
        bytes += MAX_OF(workspace->touched_bytes, workspace->input_end);
    else
        bytes += INPUT_BYTES + workspace->input_capacity;
    if (workspace->batch) bytes += batch_count_own_bytes(workspace->batch);
    /* One that waits cannot grow, and must not keep from the others what they all wait for. */
    hold(workspace, workspace->connection->awaits ? bytes : MAX_OF(bytes, workspace->least_bytes));
}

NOINLINE static void resize_input(struct workspace *workspace, size_t capacity) {
    size_t size = workspace->input_end;
    char *large = workspace->input == workspace->room ? NULL : workspace->input;
    if (capacity == INPUT_BYTES) {
        workspace->input = memcpy(workspace->room, large, size);
        free(large);
    } else {
        workspace->input = must_realloc(large, capacity, 1);
        if (!large) memcpy(workspace->input, workspace->room, size);
    }
    workspace->input_capacity = capacity;
    if (capacity > INPUT_BYTES) workspace_count_memory(workspace);
}

/* Moves the unparsed input to the front of a buffer of this capacity. */
static inline void move_input(struct workspace *workspace, size_t capacity) {
    size_t size = workspace->input_end - workspace->input_start;
    if (size && workspace->input_start)
        memmove(workspace->input, workspace->input + workspace->input_start, size);
    workspace->input_start = 0;
    workspace->input_end = size;
    if (UNLIKELY(capacity != workspace->input_capacity)) resize_input(workspace, capacity);
}

/* False if the request has waited too long for a buffer of this size. */
NOINLINE static bool grow_input(struct workspace *workspace, size_t capacity, uint64_t now_ms) {
    struct connection *connection = workspace->connection;
    if (memory_ask(connection, WAIT_REQUEST, capacity)) {
        move_input(workspace, capacity);
        return true;
    }
    uint64_t timeout_ms = connection->desk->clients->server->options->request_timeout_ms;
    if (!workspace->is_kept || now_ms < workspace->progress_ms + timeout_ms) return true;
    memory_stop_waiting(connection);
    return false;
}

/* A buffer grows only once it is full, so announcing a large value costs nothing. */
bool workspace_make_room(struct workspace *workspace, size_t wanted_bytes, uint64_t now_ms) {
    size_t size = workspace->input_end - workspace->input_start;
    size_t capacity = workspace->input_capacity;
    if (size == capacity && !wanted_bytes) wanted_bytes = 2 * capacity;
    if (workspace->input_end == capacity && wanted_bytes > capacity)
        return grow_input(workspace, wanted_bytes, now_ms);
    if (size < INPUT_BYTES && wanted_bytes <= INPUT_BYTES) capacity = INPUT_BYTES;
    move_input(workspace, capacity);
    return true;
}

/* Only the part of `room` that is used counts, so the rest must not keep what the heap had there.
 */
COLD static struct workspace *create_workspace(void) {
    struct workspace *workspace = must_realloc(NULL, 1, sizeof *workspace);
    memset(workspace, 0, offsetof(struct workspace, room));
    workspace->input = workspace->room;
    workspace->input_capacity = INPUT_BYTES;
    size_t page_bytes = (size_t)getpagesize();
    size_t skipped_bytes = -(uintptr_t)workspace->room % page_bytes;
    (void)madvise(workspace->room + skipped_bytes,
                  (INPUT_BYTES - skipped_bytes) / page_bytes * page_bytes, MADV_DONTNEED);
    return workspace;
}

void workspace_borrow(struct connection *connection) {
    struct desk *desk = connection->desk;
    struct workspace *workspace = LIST_FIRST(&desk->spare);
    if (workspace) {
        LIST_REMOVE(workspace, links);
        desk->spare_count--;
    } else {
        workspace = create_workspace();
    }
    workspace->connection = connection;
    connection->workspace = workspace;
    if (UNLIKELY(connection->large_bytes) && !memory_is_short(desk->clients))
        move_input(workspace, connection->large_bytes);
}

void workspace_close_batch(struct workspace *workspace) {
    if (workspace->batch) batch_close(workspace->batch);
    workspace->batch = NULL;
}

NOINLINE void workspace_trim(struct workspace *workspace) {
    if (!outbox_size(&workspace->output)) outbox_free(&workspace->output);
    if (workspace->phase != PHASE_IDLE) return;
    workspace_close_batch(workspace);
    free(workspace->forms);
    workspace->forms = NULL;
    workspace->form_capacity = 0;
}

void workspace_free(struct workspace *workspace) {
    workspace_trim(workspace);
    free(workspace);
}

void workspace_free_spares(struct desk *desk) {
    for (struct workspace *workspace = LIST_FIRST(&desk->spare), *next; workspace;
         workspace = next) {
        next = LIST_NEXT(workspace, links);
        workspace_free(workspace);
    }
    LIST_INIT(&desk->spare);
    desk->spare_count = 0;
}

void workspace_return(struct connection *connection) {
    struct desk *desk = connection->desk;
    struct workspace *workspace = connection->workspace;
    connection->workspace = NULL;
    connection->has_finished = true;
    workspace_close_batch(workspace);
    if (workspace->held_bytes) {
        workspace->least_bytes = 0;
        hold(workspace, 0);
    }
    workspace->input_start = workspace->input_end;
    move_input(workspace, INPUT_BYTES);
    if (workspace->is_kept) LIST_REMOVE(workspace, links);
    workspace->is_kept = false;
    if (desk->spare_count == SPARES ||
        (desk->spare_count >= ROOMY_SPARES && budget_is_tight(desk->clients->budget))) {
        workspace_free(workspace);
        return;
    }
    if (desk->spare_count >= ROOMY_SPARES && workspace->output.bytes.capacity > INPUT_BYTES)
        workspace_trim(workspace);
    LIST_INSERT_HEAD(&desk->spare, workspace, links);
    desk->spare_count++;
}
