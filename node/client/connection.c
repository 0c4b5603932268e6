/* One client's requests: read, parse a batch, run it, print, send. */
#include "node/client/connection.h"

#include <stdlib.h>
#include <time.h>

enum {
    NS_PER_MS = 1000000,
    STEPS_PER_TURN = 16,       /* batches, or outputs sent, before other clients get a turn */
    PROGRESS_BYTES = 64 << 10, /* moving this much shows that a client has not stalled */
};

static struct connection *connection_of(struct channel *channel) {
    return CONTAINER_OF(channel, struct connection, channel);
}

NOINLINE void connection_drop(struct connection *connection) {
    if (connection->gone) return;
    connection->gone = connection->ending = true;
    connection->blocked = false;
    desk_remove(connection->desk, connection);
    channel_close(&connection->channel);
    if (connection->workspace) outbox_free(&connection->workspace->output);
}

/* Sends what it can. If that fails, the connection is gone. */
static void flush(struct connection *connection) {
    struct workspace *workspace = connection->workspace;
    size_t size = outbox_size(&workspace->output);
    if (connection->gone) outbox_consume(&workspace->output, size);
    if (connection->gone || (!size && !connection->blocked)) return;
    enum channel_sent sent = channel_send(&connection->channel, &workspace->output);
    size -= outbox_size(&workspace->output);
    workspace->moved_bytes += size;
    tally_add(&connection->desk->counters[STAT_BYTES_WRITTEN], size);
    connection->blocked = sent == CHANNEL_BLOCKED;
    if (sent == CHANNEL_BROKEN) connection_drop(connection);
}

NOINLINE static bool large_output_is_full(const struct connection *connection) {
    size_t size = outbox_size(&connection->workspace->output);
    if (size > connection->workspace->held_bytes) workspace_count_memory(connection->workspace);
    return size >= OUTPUT_PAUSE_BYTES || budget_is_tight(connection->desk->clients->budget);
}

static inline bool output_is_full(const struct connection *connection) {
    return UNLIKELY(outbox_size(&connection->workspace->output) > SMALL_BYTES) &&
           large_output_is_full(connection);
}

FLATTEN static bool answer(void *context, uint32_t index, const struct request *request,
                           const struct result *result) {
    struct connection *connection = context;
    struct workspace *workspace = connection->workspace;
    const struct form *form = &workspace->forms[index];
    count_request(connection->desk, form, request, result);
    if (UNLIKELY(connection->gone)) return true;
    protocol_print(form, request, result, &workspace->output);
    return !output_is_full(connection);
}

static void resume(void *context) {
    struct connection *connection = context;
    connection->workspace->phase = PHASE_RUNNING;
    connection_serve(connection);
}

static const struct batch_host batch_host = {.answer = answer, .resume = resume};

static struct form *form_at(struct workspace *workspace, uint32_t index) {
    if (UNLIKELY(index == workspace->form_capacity)) {
        workspace->form_capacity = MAX_OF(2 * workspace->form_capacity, 32);
        workspace->forms =
            must_realloc(workspace->forms, workspace->form_capacity, sizeof *workspace->forms);
    }
    return &workspace->forms[index];
}

/* Adds requests to the batch until the input or the batch ends. A command ends it because what
 * follows may depend on it, and a flush because it is a great deal of work. Returns how large the
 * request that is still arriving will be, if that is known. */
NOINLINE FLATTEN static size_t parse_batch(struct connection *connection) {
    struct workspace *workspace = connection->workspace;
    struct batch *batch = workspace->batch;
    struct input input = {.at = workspace->input + workspace->input_start,
                          .end = workspace->input + workspace->input_end,
                          .wall_s = time(NULL)};
    uint32_t count = 0;
    bool flushes = false;
    for (struct request *request; input.at < input.end && (request = batch_next(batch));) {
        struct form *form = form_at(workspace, count);
        if (!protocol_parse(&connection->parser, &input, request, form)) break;
        count++;
        batch_add(batch, request);
        if (LIKELY(!form->command && request->op != OP_FLUSH && !(form->traits & FORM_CLOSES)))
            continue;
        flushes = request->op == OP_FLUSH;
        connection->ending = form->traits & FORM_CLOSES;
        break;
    }
    workspace->form_count = count;
    workspace->batch_writes = flushes || batch_has_writes(batch);
    size_t parsed_bytes = (size_t)(input.at - workspace->input) - workspace->input_start;
    workspace->input_start += parsed_bytes;
    if (count) connection->large_bytes = parsed_bytes > INPUT_BYTES ? (uint32_t)parsed_bytes : 0;
    return input.wanted_bytes;
}

/* Counts the last batch's latency, if it has ended since the last call. */
static void time_batch(struct connection *connection, uint64_t now_ns) {
    struct workspace *workspace = connection->workspace;
    if (!workspace->batch_is_untimed) return;
    workspace->batch_is_untimed = false;
    uint64_t took_ns = now_ns - workspace->batch_started_ns;
    count_batch(connection->desk, workspace->batch_writes, took_ns);
    dataplane_worker_note_batch(connection->desk->worker->data_worker, took_ns);
}

bool connection_start_batch(struct connection *connection, uint64_t now_ns) {
    struct workspace *workspace = connection->workspace;
    if (connection->ending) return false;
    for (;;) {
        size_t wanted_bytes = 0;
        if (workspace_has_input(workspace)) {
            if (!workspace->batch)
                workspace->batch =
                    batch_open(connection->desk->worker->data_worker, &batch_host, connection);
            wanted_bytes = parse_batch(connection);
            if (workspace->form_count) break;
        }
        connection->ending = connection->input_ended;
        workspace->wanted_bytes = wanted_bytes;
        if (connection->ending || workspace_make_room(workspace, wanted_bytes, now_ns / NS_PER_MS))
            return false;
        connection->parser.no_room = true;
    }
    workspace->wanted_bytes = 0;
    workspace->phase = PHASE_RUNNING;
    workspace->batch_started_ns = now_ns;
    workspace->progress_ms = now_ns / NS_PER_MS;
    return true;
}

static void run_batch(struct connection *connection, uint64_t now_ns) {
    struct workspace *workspace = connection->workspace;
    enum batch_state state = batch_run(workspace->batch, now_ns / NS_PER_MS);
    if (state == BATCH_WAITING) workspace->phase = PHASE_WAITING;
    if (UNLIKELY(state == BATCH_STARVED)) memory_wait(connection, WAIT_RESULT);
    if (state != BATCH_DONE) return;
    workspace->phase = PHASE_IDLE;
    workspace->batch_is_untimed = true;
    /* The next client to need a batch then finds this one in the processor's cache. */
    if (!workspace_has_input(workspace)) workspace_close_batch(workspace);
    const struct form *last = &workspace->forms[workspace->form_count - 1];
    if (UNLIKELY(last->command) && !connection->gone) command_run(connection, last);
}

void connection_work(struct connection *connection, uint64_t now_ns) {
    struct workspace *workspace = connection->workspace;
    for (int step = 0; step < STEPS_PER_TURN; step++) {
        if (workspace_waits(workspace) || UNLIKELY(connection->awaits)) return;
        if (UNLIKELY(workspace->batch_is_untimed && workspace_has_input(workspace))) {
            now_ns = clock_now_ns();
            time_batch(connection, now_ns);
        }
        if (UNLIKELY(output_is_full(connection))) {
            flush(connection);
            if (output_is_full(connection)) return;
        }
        if (UNLIKELY(workspace->phase == PHASE_DUMPING)) {
            dump_step(connection, now_ns / NS_PER_MS);
            break;
        }
        if (workspace->phase == PHASE_IDLE && !connection_start_batch(connection, now_ns)) return;
        run_batch(connection, now_ns);
    }
    desk_give_way(connection->desk, connection);
}

/* Keeps the workspace, or hands it back and perhaps ends the connection. */
static void settle(struct connection *connection, uint64_t now_ms) {
    struct workspace *workspace = connection->workspace;
    bool has_input = workspace_has_input(workspace) && !connection->ending;
    bool keeps =
        workspace->phase != PHASE_IDLE || has_input || connection->blocked || connection->gives_way;
    channel_expect(&connection->channel, has_input ? workspace_count_missing(workspace) : 0);
    if (keeps) {
        if (!workspace->is_kept || workspace->moved_bytes >= PROGRESS_BYTES) {
            workspace->moved_bytes = 0;
            workspace->progress_ms = now_ms;
        }
        desk_watch(connection->desk, workspace);
    } else {
        workspace_return(connection);
        if (connection->ending || connection->desk->drain_until_ms) connection_drop(connection);
    }
    bool has_room = !keeps || workspace->input_end < workspace->input_capacity;
    if (has_room && !connection->gone && !connection->input_ended && !connection->awaits)
        channel_pause(&connection->channel, false);
}

/* Replies that come before a wait are held back, so that the batch costs one write. */
void connection_reply(struct connection *connection, uint64_t now_ns) {
    struct workspace *workspace = connection->workspace;
    time_batch(connection, now_ns);
    if (workspace->phase != PHASE_WAITING || batch_is_slow(workspace->batch) ||
        outbox_size(&workspace->output) > SMALL_BYTES)
        flush(connection);
    atomic_store_explicit(&connection->active_ms, now_ns / NS_PER_MS, memory_order_relaxed);
    settle(connection, now_ns / NS_PER_MS);
}

NOINLINE static void serve(struct connection *connection) {
    if (connection->gathered) return;
    uint64_t now_ns = clock_now_ns();
    connection_work(connection, now_ns);
    connection_reply(connection, connection->workspace->batch_is_untimed ? clock_now_ns() : now_ns);
}

void connection_free_if_finished(struct connection *connection) {
    if (connection->workspace || !connection->released) return;
    struct desk *desk = connection->desk;
    memory_stop_waiting(connection);
    free(connection);
    desk_note_freed(desk);
}

void connection_serve(struct connection *connection) {
    if (connection->workspace) serve(connection);
    connection_free_if_finished(connection);
}

void connection_retry(struct connection *connection) {
    if (connection->workspace || connection->gone)
        connection_serve(connection);
    else
        connection_read(connection);
}

/* How much to read while memory is short. A request that is still arriving may fill its buffer. */
COLD static size_t ration_input(struct connection *connection) {
    if (!connection->workspace) {
        enum memory_wait purpose = connection->has_finished ? WAIT_TO_READ_AGAIN : WAIT_TO_READ;
        if (!memory_ask(connection, purpose, FRUGAL_WORKSPACE_BYTES)) return 0;
        workspace_borrow(connection);
        connection->workspace->least_bytes = FRUGAL_WORKSPACE_BYTES;
        workspace_count_memory(connection->workspace);
    }
    const struct workspace *workspace = connection->workspace;
    if (workspace->phase != PHASE_IDLE || connection->blocked) return 0;
    size_t room = workspace->input_capacity - workspace->input_end;
    if (workspace->input != workspace->room || workspace->input_end >= SMALL_BYTES) return room;
    return FRUGAL_READ_BYTES;
}

/* Reading is paused only when bytes arrive that there is no room for, or the stream has ended, so
 * the usual request never changes what the loop watches. */
void connection_read(struct connection *connection) {
    size_t room = 0;
    if (UNLIKELY(budget_is_tight(connection->desk->clients->budget))) {
        room = ration_input(connection);
    } else {
        if (!connection->workspace) workspace_borrow(connection);
        room = connection->workspace->input_capacity - connection->workspace->input_end;
    }
    struct workspace *workspace = connection->workspace;
    if (UNLIKELY(!room || connection->input_ended)) {
        channel_pause(&connection->channel, true);
        return;
    }
    ssize_t size =
        channel_read(&connection->channel, workspace->input + workspace->input_end, room);
    if (LIKELY(size >= 0)) {
        workspace->input_end += (size_t)size;
        workspace->moved_bytes += (size_t)size;
        tally_add(&connection->desk->counters[STAT_BYTES_READ], (uint64_t)size);
    } else {
        connection->input_ended = true;
    }
    if (desk_gather(connection)) return;
    workspace_note_touched(workspace);
    serve(connection);
}

/* A buffer that has just grown is waiting for the rest of a large request, which has probably
 * arrived. Taking it now keeps the bytes in the processor's cache. */
FLATTEN static void on_readable(struct channel *channel) {
    struct connection *connection = connection_of(channel);
    connection->desk->worker->input_count++;
    size_t capacity = connection->workspace ? connection->workspace->input_capacity : INPUT_BYTES;
    connection_read(connection);
    if (UNLIKELY(connection->workspace && connection->workspace->input_capacity > capacity &&
                 connection->workspace->wanted_bytes))
        connection_read(connection);
}

static void on_writable(struct channel *channel) {
    struct connection *connection = connection_of(channel);
    flush(connection);
    connection_serve(connection);
}

static void on_failed(struct channel *channel) {
    struct connection *connection = connection_of(channel);
    struct desk *desk = connection->desk;
    if (channel->phase == CHANNEL_HANDSHAKING) {
        desk_count(desk, STAT_SSL_HANDSHAKE_ERRORS);
        if (channel->error == EPROTO && log_is_due(&desk->next_handshake_log_ms, clock_now_ms()))
            log_line(&desk->clients->server->logger, LOG_LEVEL_WARNING,
                     "a client's TLS handshake failed: %s", channel_error_text(channel));
    }
    connection_drop(connection);
}

static void on_closed(struct channel *channel) {
    struct connection *connection = connection_of(channel);
    connection->released = true;
    connection_serve(connection);
}

static const struct channel_handler channel_handler = {
    .readable = on_readable, .writable = on_writable, .failed = on_failed, .closed = on_closed};

void connection_open(struct desk *desk, int fd, SSL *ssl) {
    struct connection *connection = must_calloc(1, sizeof *connection);
    connection->desk = desk;
    connection->fd = fd;
    connection->parser = desk->clients->new_parser;
    connection->active_ms = clock_now_ms();
    desk_add(desk, connection);
    channel_open(&connection->channel, &desk->worker->loop, &channel_handler, fd, ssl);
}
