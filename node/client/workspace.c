/* The buffers that a connection borrows, and what they count towards --buffer-memory. */
#include "node/client/connection.h"

#include <stdlib.h>

enum {
    SPARES = 256,     /* kept by each desk */
    ROOMY_SPARES = 4, /* of those, how many keep whatever their buffers have grown to */
};

static void set_backlog(struct workspace *workspace, size_t bytes) {
    if (LIKELY(bytes == workspace->backlog_bytes)) return;
    atomic_fetch_add_explicit(&workspace->connection->desk->clients->backlog_bytes,
                              bytes - workspace->backlog_bytes, memory_order_relaxed);
    workspace->backlog_bytes = bytes;
}

void workspace_count_backlog(struct workspace *workspace) {
    size_t bytes = workspace->input == workspace->room ? workspace->input_end
                                                       : INPUT_BYTES + workspace->input_capacity;
    if (workspace->connection->blocked)
        bytes += workspace->output.bytes.capacity + workspace->output.spliced_size;
    if (workspace->session) bytes += session_count_held_bytes(workspace->session);
    set_backlog(workspace, bytes > FREE_BACKLOG_BYTES ? bytes : 0);
}

APART static void resize_input(struct workspace *workspace, size_t capacity) {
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

static bool can_afford(const struct workspace *workspace, size_t capacity) {
    const struct clients *clients = workspace->connection->desk->clients;
    return clients_backlog(clients) - workspace->backlog_bytes + capacity <=
           clients->backlog_limit_bytes;
}

/* A buffer grows only once it is full, so announcing a large value costs nothing. */
bool workspace_make_room(struct workspace *workspace, size_t wanted_bytes) {
    size_t size = workspace->input_end - workspace->input_start;
    size_t capacity = workspace->input_capacity;
    if (size == capacity && !wanted_bytes) wanted_bytes = 2 * capacity;
    if (workspace->input_end == capacity && wanted_bytes > capacity) {
        if (!can_afford(workspace, wanted_bytes)) return false;
        capacity = wanted_bytes;
    } else if (size < INPUT_BYTES && wanted_bytes <= INPUT_BYTES) {
        capacity = INPUT_BYTES;
    }
    move_input(workspace, capacity);
    return true;
}

void workspace_borrow(struct connection *connection) {
    struct desk *desk = connection->desk;
    struct workspace *workspace = LIST_FIRST(&desk->spare);
    if (workspace) {
        LIST_REMOVE(workspace, links);
        desk->spare_count--;
    } else {
        workspace = must_realloc(NULL, 1, sizeof *workspace);
        memset(workspace, 0, offsetof(struct workspace, room)); /* `room` stays untouched */
        workspace->input = workspace->room;
        workspace->input_capacity = INPUT_BYTES;
    }
    workspace->connection = connection;
    connection->workspace = workspace;
    if (UNLIKELY(connection->large_bytes) && can_afford(workspace, connection->large_bytes))
        move_input(workspace, connection->large_bytes);
}

void workspace_close_session(struct workspace *workspace) {
    if (workspace->session) session_close(workspace->session);
    workspace->session = NULL;
}

APART void workspace_trim(struct workspace *workspace) {
    if (!outbox_size(&workspace->output)) outbox_free(&workspace->output);
    if (workspace->phase != PHASE_IDLE) return;
    workspace_close_session(workspace);
    free(workspace->forms);
    workspace->forms = NULL;
    workspace->form_capacity = 0;
}

void workspace_free(struct workspace *workspace) {
    workspace_trim(workspace);
    free(workspace);
}

void workspace_return(struct connection *connection) {
    struct desk *desk = connection->desk;
    struct workspace *workspace = connection->workspace;
    connection->workspace = NULL;
    workspace_close_session(workspace);
    set_backlog(workspace, 0);
    workspace->input_start = workspace->input_end;
    move_input(workspace, INPUT_BYTES);
    if (workspace->is_kept) LIST_REMOVE(workspace, links);
    workspace->is_kept = false;
    if (desk->spare_count == SPARES) {
        workspace_free(workspace);
        return;
    }
    if (desk->spare_count >= ROOMY_SPARES && workspace->output.bytes.capacity > INPUT_BYTES)
        workspace_trim(workspace);
    LIST_INSERT_HEAD(&desk->spare, workspace, links);
    desk->spare_count++;
}
