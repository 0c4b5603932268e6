/* One client's requests: read, parse a batch, run it, print, send. */
#include "node/client/connection.h"

#include <stdlib.h>
#include <time.h>

enum {
    NS_PER_MS = 1000000,
    STEPS_PER_TURN = 16,       /* batches, or outputs sent, before other clients get a turn */
    PROGRESS_BYTES = 64 << 10, /* moving this much shows that a client has not stalled */
};

static struct connection *connection_of(struct conn *conn) {
    return CONTAINER_OF(conn, struct connection, conn);
}

NOINLINE void connection_drop(struct connection *connection) {
    if (connection->gone) return;
    connection->gone = connection->ending = true;
    connection->blocked = false;
    client_worker_remove(connection->worker, connection);
    conn_close(&connection->conn);
    if (connection->buffers) outbox_free(&connection->buffers->output);
}

/* Sends what it can. If that fails, the connection is gone. */
static void flush(struct connection *connection) {
    struct conn_buffers *buffers = connection->buffers;
    size_t size = outbox_size(&buffers->output);
    if (connection->gone) outbox_consume(&buffers->output, size);
    if (connection->gone || (!size && !connection->blocked)) return;
    enum conn_sent sent = conn_send(&connection->conn, &buffers->output);
    size -= outbox_size(&buffers->output);
    buffers->moved_bytes += size;
    tally_add(&connection->worker->counters[STAT_BYTES_WRITTEN], size);
    connection->blocked = sent == CONN_BLOCKED;
    if (sent == CONN_BROKEN) connection_drop(connection);
}

NOINLINE static bool large_output_is_full(const struct connection *connection) {
    size_t size = outbox_size(&connection->buffers->output);
    if (size > connection->buffers->held_bytes) conn_buffers_count_memory(connection->buffers);
    return size >= OUTPUT_PAUSE_BYTES || budget_is_tight(connection->worker->clients->budget);
}

static inline bool output_is_full(const struct connection *connection) {
    return UNLIKELY(outbox_size(&connection->buffers->output) > SMALL_BYTES) &&
           large_output_is_full(connection);
}

FLATTEN static bool answer(void *context, uint32_t index, const struct request *request,
                           const struct result *result) {
    struct connection *connection = context;
    struct conn_buffers *buffers = connection->buffers;
    const struct reply_format *format = &buffers->formats[index];
    count_request(connection->worker, format, request, result);
    if (UNLIKELY(connection->gone)) return true;
    protocol_print(format, request, result, &buffers->output);
    return !output_is_full(connection);
}

static void resume(void *context) {
    struct connection *connection = context;
    connection->buffers->phase = PHASE_RUNNING;
    connection_serve(connection);
}

static const struct batch_host batch_host = {.answer = answer, .resume = resume};

static struct reply_format *format_at(struct conn_buffers *buffers, uint32_t index) {
    if (UNLIKELY(index == buffers->format_capacity)) {
        buffers->format_capacity = MAX_OF(2 * buffers->format_capacity, 32);
        buffers->formats =
            must_realloc(buffers->formats, buffers->format_capacity, sizeof *buffers->formats);
    }
    return &buffers->formats[index];
}

/* Adds requests to the batch until the input or the batch ends. A command ends it because what
 * follows may depend on it, and a flush because it is a great deal of work. Returns how large the
 * request that is still arriving will be, if that is known. */
NOINLINE FLATTEN static size_t parse_batch(struct connection *connection) {
    struct conn_buffers *buffers = connection->buffers;
    struct batch *batch = buffers->batch;
    struct input input = {.at = buffers->input + buffers->input_start,
                          .end = buffers->input + buffers->input_end,
                          .wall_s = time(NULL)};
    uint32_t count = 0;
    bool flushes = false;
    for (struct request *request; input.at < input.end && (request = batch_next(batch));) {
        struct reply_format *format = format_at(buffers, count);
        if (!protocol_parse(&connection->parser, &input, request, format)) break;
        count++;
        batch_add(batch, request);
        if (LIKELY(!format->command && request->op != OP_FLUSH &&
                   !(format->traits & FORMAT_CLOSES)))
            continue;
        flushes = request->op == OP_FLUSH;
        connection->ending = format->traits & FORMAT_CLOSES;
        break;
    }
    buffers->format_count = count;
    buffers->batch_writes = flushes || batch_has_writes(batch);
    size_t parsed_bytes = (size_t)(input.at - buffers->input) - buffers->input_start;
    buffers->input_start += parsed_bytes;
    if (count) connection->large_bytes = parsed_bytes > INPUT_BYTES ? (uint32_t)parsed_bytes : 0;
    return input.wanted_bytes;
}

/* Counts the last batch's latency, if it has ended since the last call. */
static void time_batch(struct connection *connection, uint64_t now_ns) {
    struct conn_buffers *buffers = connection->buffers;
    if (!buffers->batch_is_untimed) return;
    buffers->batch_is_untimed = false;
    uint64_t took_ns = now_ns - buffers->batch_started_ns;
    count_batch(connection->worker, buffers->batch_writes, took_ns);
    dataplane_worker_note_batch(connection->worker->thread->data_worker, took_ns);
}

bool connection_start_batch(struct connection *connection, uint64_t now_ns) {
    struct conn_buffers *buffers = connection->buffers;
    if (connection->ending) return false;
    for (;;) {
        size_t wanted_bytes = 0;
        if (conn_buffers_has_input(buffers)) {
            if (!buffers->batch)
                buffers->batch =
                    batch_open(connection->worker->thread->data_worker, &batch_host, connection);
            wanted_bytes = parse_batch(connection);
            if (buffers->format_count) break;
        }
        connection->ending = connection->input_ended;
        buffers->wanted_bytes = wanted_bytes;
        if (connection->ending || conn_buffers_make_room(buffers, wanted_bytes, now_ns / NS_PER_MS))
            return false;
        connection->parser.no_room = true;
    }
    buffers->wanted_bytes = 0;
    buffers->phase = PHASE_RUNNING;
    buffers->batch_started_ns = now_ns;
    buffers->progress_ms = now_ns / NS_PER_MS;
    return true;
}

static void run_batch(struct connection *connection, uint64_t now_ns) {
    struct conn_buffers *buffers = connection->buffers;
    enum batch_state state = batch_run(buffers->batch, now_ns / NS_PER_MS);
    if (state == BATCH_WAITING) buffers->phase = PHASE_WAITING;
    if (UNLIKELY(state == BATCH_STARVED)) memory_wait(connection, WAIT_RESULT);
    if (state != BATCH_DONE) return;
    buffers->phase = PHASE_IDLE;
    buffers->batch_is_untimed = true;
    /* The next client to need a batch then finds this one in the processor's cache. */
    if (!conn_buffers_has_input(buffers)) conn_buffers_close_batch(buffers);
    const struct reply_format *last = &buffers->formats[buffers->format_count - 1];
    if (UNLIKELY(last->command) && !connection->gone) command_run(connection, last);
}

void connection_work(struct connection *connection, uint64_t now_ns) {
    struct conn_buffers *buffers = connection->buffers;
    for (int step = 0; step < STEPS_PER_TURN; step++) {
        if (conn_buffers_waits(buffers) || UNLIKELY(connection->awaits)) return;
        if (UNLIKELY(buffers->batch_is_untimed && conn_buffers_has_input(buffers))) {
            now_ns = clock_now_ns();
            time_batch(connection, now_ns);
        }
        if (UNLIKELY(output_is_full(connection))) {
            flush(connection);
            if (output_is_full(connection)) return;
        }
        if (UNLIKELY(buffers->phase == PHASE_DUMPING)) {
            dump_step(connection, now_ns / NS_PER_MS);
            break;
        }
        if (buffers->phase == PHASE_IDLE && !connection_start_batch(connection, now_ns)) return;
        run_batch(connection, now_ns);
    }
    client_worker_give_way(connection->worker, connection);
}

/* Keeps the buffers, or hands it back and perhaps ends the connection. */
static void settle(struct connection *connection, uint64_t now_ms) {
    struct conn_buffers *buffers = connection->buffers;
    bool has_input = conn_buffers_has_input(buffers) && !connection->ending;
    bool keeps =
        buffers->phase != PHASE_IDLE || has_input || connection->blocked || connection->gives_way;
    conn_expect(&connection->conn, has_input ? conn_buffers_count_missing(buffers) : 0);
    if (keeps) {
        if (!buffers->is_kept || buffers->moved_bytes >= PROGRESS_BYTES) {
            buffers->moved_bytes = 0;
            buffers->progress_ms = now_ms;
        }
        client_worker_watch(connection->worker, buffers);
    } else {
        conn_buffers_return(connection);
        if (connection->ending || connection->worker->drain_until_ms) connection_drop(connection);
    }
    bool has_room = !keeps || buffers->input_end < buffers->input_capacity;
    if (has_room && !connection->gone && !connection->input_ended && !connection->awaits)
        conn_pause(&connection->conn, false);
}

/* Replies that come before a wait are held back, so that the batch costs one write. */
void connection_reply(struct connection *connection, uint64_t now_ns) {
    struct conn_buffers *buffers = connection->buffers;
    time_batch(connection, now_ns);
    if (buffers->phase != PHASE_WAITING || batch_is_slow(buffers->batch) ||
        outbox_size(&buffers->output) > SMALL_BYTES)
        flush(connection);
    atomic_store_explicit(&connection->active_ms, now_ns / NS_PER_MS, memory_order_relaxed);
    settle(connection, now_ns / NS_PER_MS);
}

NOINLINE static void serve(struct connection *connection) {
    if (connection->coalesced) return;
    uint64_t now_ns = clock_now_ns();
    connection_work(connection, now_ns);
    connection_reply(connection, connection->buffers->batch_is_untimed ? clock_now_ns() : now_ns);
}

void connection_free_if_finished(struct connection *connection) {
    if (connection->buffers || !connection->released) return;
    struct client_worker *worker = connection->worker;
    memory_stop_waiting(connection);
    free(connection);
    client_worker_note_freed(worker);
}

void connection_serve(struct connection *connection) {
    if (connection->buffers) serve(connection);
    connection_free_if_finished(connection);
}

void connection_retry(struct connection *connection) {
    if (connection->buffers || connection->gone)
        connection_serve(connection);
    else
        connection_read(connection);
}

/* How much to read while memory is short. A request that is still arriving may fill its buffer. */
COLD static size_t ration_input(struct connection *connection) {
    if (!connection->buffers) {
        enum memory_wait purpose = connection->has_finished ? WAIT_TO_READ_AGAIN : WAIT_TO_READ;
        if (!memory_ask(connection, purpose, FRUGAL_BUFFERS_BYTES)) return 0;
        conn_buffers_borrow(connection);
        connection->buffers->least_bytes = FRUGAL_BUFFERS_BYTES;
        conn_buffers_count_memory(connection->buffers);
    }
    const struct conn_buffers *buffers = connection->buffers;
    if (buffers->phase != PHASE_IDLE || connection->blocked) return 0;
    size_t room = buffers->input_capacity - buffers->input_end;
    if (buffers->input != buffers->room || buffers->input_end >= SMALL_BYTES) return room;
    return FRUGAL_READ_BYTES;
}

/* Reading is paused only when bytes arrive that there is no room for, or the stream has ended, so
 * the usual request never changes what the loop watches. */
void connection_read(struct connection *connection) {
    size_t room = 0;
    if (UNLIKELY(budget_is_tight(connection->worker->clients->budget))) {
        room = ration_input(connection);
    } else {
        if (!connection->buffers) conn_buffers_borrow(connection);
        room = connection->buffers->input_capacity - connection->buffers->input_end;
    }
    struct conn_buffers *buffers = connection->buffers;
    if (UNLIKELY(!room || connection->input_ended)) {
        conn_pause(&connection->conn, true);
        return;
    }
    ssize_t size = conn_read(&connection->conn, buffers->input + buffers->input_end, room);
    if (LIKELY(size >= 0)) {
        buffers->input_end += (size_t)size;
        buffers->moved_bytes += (size_t)size;
        tally_add(&connection->worker->counters[STAT_BYTES_READ], (uint64_t)size);
    } else {
        connection->input_ended = true;
    }
    if (coalesce_add(connection)) return;
    conn_buffers_note_touched(buffers);
    serve(connection);
}

/* A buffer that has just grown is waiting for the rest of a large request, which has probably
 * arrived. Taking it now keeps the bytes in the processor's cache. */
FLATTEN static void on_readable(struct conn *conn) {
    struct connection *connection = connection_of(conn);
    connection->worker->thread->input_count++;
    size_t capacity = connection->buffers ? connection->buffers->input_capacity : INPUT_BYTES;
    connection_read(connection);
    if (UNLIKELY(connection->buffers && connection->buffers->input_capacity > capacity &&
                 connection->buffers->wanted_bytes))
        connection_read(connection);
}

static void on_writable(struct conn *conn) {
    struct connection *connection = connection_of(conn);
    flush(connection);
    connection_serve(connection);
}

static void on_failed(struct conn *conn) {
    struct connection *connection = connection_of(conn);
    struct client_worker *worker = connection->worker;
    if (conn->phase == CONN_HANDSHAKING) {
        count_stat(worker, STAT_SSL_HANDSHAKE_ERRORS);
        if (conn->error == EPROTO && log_is_due(&worker->next_handshake_log_ms, clock_now_ms()))
            log_line(&worker->clients->server->logger, LOG_LEVEL_WARNING,
                     "a client's TLS handshake failed: %s", conn_error_text(conn));
    }
    connection_drop(connection);
}

static void on_closed(struct conn *conn) {
    struct connection *connection = connection_of(conn);
    connection->released = true;
    connection_serve(connection);
}

static const struct conn_handler conn_handler = {
    .readable = on_readable, .writable = on_writable, .failed = on_failed, .closed = on_closed};

void connection_open(struct client_worker *worker, int fd, SSL *ssl) {
    struct connection *connection = must_calloc(1, sizeof *connection);
    connection->worker = worker;
    connection->fd = fd;
    connection->parser = worker->clients->new_parser;
    connection->active_ms = clock_now_ms();
    client_worker_add(worker, connection);
    conn_open(&connection->conn, &worker->thread->loop, &conn_handler, fd, ssl);
}
