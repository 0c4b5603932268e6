#include "node/client/reader.h"

enum { FRUGAL_READ_BYTES = 4 << 10 }; /* the most to read ahead while memory is short */

static struct connection *connection_of(struct conn *conn) {
    return CONTAINER_OF(conn, struct connection, conn);
}

static struct client_reader *reader_of(const struct connection *connection) {
    return CONTAINER_OF(request_loop_of(connection), struct client_reader, loop);
}

/* A client that has just sent a large request gets room to send another in one read. */
static void borrow_buffers(struct connection *connection) {
    struct request_loop *loop = request_loop_of(connection);
    connection->buffers = buffer_pool_borrow(&loop->pool, &connection->waiter);
    if (UNLIKELY(connection->large_bytes) && !memory_is_short(&loop->memory))
        conn_buffers_grow(connection->buffers, connection->large_bytes);
}

static void retry(struct memory_waiter *waiter) {
    struct connection *connection = connection_of_waiter(waiter);
    if (connection->buffers || connection->gone)
        serve_connection(connection);
    else
        reader_read(connection);
}

/* How much to read while memory is short. A request that is still arriving may fill its buffer. */
COLD static size_t ration_input(struct connection *connection) {
    if (!connection->buffers) {
        enum memory_wait purpose = connection->has_finished ? WAIT_TO_READ_AGAIN : WAIT_TO_READ;
        if (!memory_queue_ask(&request_loop_of(connection)->memory, &connection->waiter, purpose,
                              FRUGAL_BUFFERS_BYTES, retry))
            return 0;
        borrow_buffers(connection);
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
void reader_read(struct connection *connection) {
    size_t room = 0;
    if (UNLIKELY(budget_is_tight(request_loop_of(connection)->pool.budget))) {
        room = ration_input(connection);
    } else {
        if (!connection->buffers) borrow_buffers(connection);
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
        tally_add(&connection->table->stats.counters[STAT_BYTES_READ], (uint64_t)size);
    } else {
        connection->input_ended = true;
    }
    if (coalesce_add(&reader_of(connection)->coalescer, connection)) return;
    conn_buffers_note_touched(buffers);
    serve_now(connection);
}

/* A buffer that has just grown is waiting for the rest of a large request, which has probably
 * arrived. Taking it now keeps the bytes in the processor's cache. */
FLATTEN static void on_readable(struct conn *conn) {
    struct connection *connection = connection_of(conn);
    request_loop_of(connection)->thread->input_count++;
    size_t capacity = connection->buffers ? connection->buffers->input_capacity : INPUT_BYTES;
    reader_read(connection);
    if (UNLIKELY(connection->buffers && connection->buffers->input_capacity > capacity &&
                 connection->buffers->wanted_bytes))
        reader_read(connection);
}

static void on_writable(struct conn *conn) {
    struct connection *connection = connection_of(conn);
    connection_flush(connection);
    serve_connection(connection);
}

static void on_failed(struct conn *conn) {
    struct connection *connection = connection_of(conn);
    struct client_reader *reader = reader_of(connection);
    if (conn->phase == CONN_HANDSHAKING) {
        count_stat(&connection->table->stats, STAT_SSL_HANDSHAKE_ERRORS);
        if (conn->error == EPROTO && log_is_due(&reader->next_tls_log_ms, clock_now_ms()))
            log_line(&reader->loop.context->logger, LOG_LEVEL_WARNING,
                     "a client's TLS handshake failed: %s", conn_error_text(conn));
    }
    connection_drop(connection);
}

static void on_closed(struct conn *conn) {
    struct connection *connection = connection_of(conn);
    connection->released = true;
    serve_connection(connection);
}

static const struct conn_handler conn_handler = {
    .readable = on_readable, .writable = on_writable, .failed = on_failed, .closed = on_closed};

void reader_open(struct client_reader *reader, int fd, SSL *ssl, enum dialect dialect) {
    struct request_loop *loop = &reader->loop;
    struct connection *connection = connection_create(&loop->table, fd, &loop->context->new_parser);
    connection->parser.dialect = (uint8_t)dialect;
    conn_open(&connection->conn, &loop->thread->loop, &conn_handler, fd, ssl);
}
