#include "node/net/conn.h"

#include "base/state_machine.h"
#include "node/net/socket.h"
#include "node/net/tls_stream.h"

#include <errno.h>
#include <unistd.h>

enum { WRITE_PIECES = 256, LEAST_LOW_WATER_BYTES = 64 << 10, MOST_LOW_WATER_BYTES = 512 << 10 };

static const state_set moves[] = {
    [CONN_DIALLING] = STATE(CONN_HANDSHAKING) | STATE(CONN_OPEN) | STATE(CONN_CLOSING),
    [CONN_HANDSHAKING] = STATE(CONN_OPEN) | STATE(CONN_CLOSING),
    [CONN_OPEN] = STATE(CONN_CLOSING),
    [CONN_CLOSING] = 0,
};

static void on_poll(uv_poll_t *poll, int status, int events);

/* Changing what libuv watches costs two system calls, so it is done only when it must be. */
static void watch(struct conn *conn, uint8_t events) {
    if (events == conn->watched) return;
    conn->watched = events;
    CHECK(uv_poll_start(&conn->poll, events, on_poll) == 0);
}

NOINLINE static void watch_what_is_wanted(struct conn *conn) {
    const struct tls_stream *tls = conn->socket.tls;
    bool reads = conn->phase == CONN_HANDSHAKING || !conn->paused;
    bool writes = (conn->phase == CONN_OPEN && conn->blocked) ||
                  (tls && buffer_size(&tls->unsent) && !tls->error);
    watch(conn, (uint8_t)((reads ? UV_READABLE : 0) | (writes ? UV_WRITABLE : 0)));
}

static void on_reminder(uv_idle_t *reminder) {
    struct conn *conn = reminder->data;
    if (!conn->paused && tls_stream_has_news(conn->socket.tls))
        conn->handler->readable(conn);
    else
        uv_idle_stop(reminder);
}

static void remind_if_needed(struct conn *conn) {
    if (!conn->socket.tls || conn->paused || !tls_stream_has_news(conn->socket.tls)) return;
    if (!conn->reminder) {
        conn->reminder = must_calloc(1, sizeof *conn->reminder);
        uv_idle_init(conn->handle.loop, conn->reminder);
        conn->reminder->data = conn;
    }
    uv_idle_start(conn->reminder, on_reminder);
}

static void fail(struct conn *conn, int error) {
    conn->error = error;
    watch(conn, 0);
    conn->handler->failed(conn);
}

static int take_socket_error(const struct conn *conn) {
    int error = 0;
    socklen_t size = sizeof error;
    return getsockopt(conn->socket.fd, SOL_SOCKET, SO_ERROR, &error, &size) ? errno : error;
}

static void become_open(struct conn *conn) {
    STATE_MOVE(moves, conn->phase, CONN_OPEN);
    watch_what_is_wanted(conn);
    remind_if_needed(conn);
    if (conn->handler->opened) conn->handler->opened(conn);
}

static void shake(struct conn *conn) {
    struct tls_stream *tls = conn->socket.tls;
    if (conn->phase != CONN_HANDSHAKING) STATE_MOVE(moves, conn->phase, CONN_HANDSHAKING);
    tls_stream_flush(tls);
    if (tls_stream_shake(tls))
        become_open(conn);
    else if (tls->ended)
        fail(conn, tls->error);
    else
        watch_what_is_wanted(conn);
}

static void finish_dial(struct conn *conn) {
    int error = take_socket_error(conn);
    if (error)
        fail(conn, error);
    else if (conn->socket.tls)
        shake(conn);
    else
        become_open(conn);
}

static void resume_sending(struct conn *conn) {
    struct tls_stream *tls = conn->socket.tls;
    if (tls && !tls_stream_flush(tls) && !tls->error) return;
    if (!conn->blocked) return;
    conn->blocked = false;
    conn->handler->writable(conn);
}

static void serve(struct conn *conn, int events) {
    bool unwanted = (events & UV_READABLE) && conn->paused;
    if (events & UV_WRITABLE) resume_sending(conn);
    if ((events & UV_READABLE) && conn->phase == CONN_OPEN && !conn->paused)
        conn->handler->readable(conn);
    if (conn->phase != CONN_OPEN) return;
    if (UNLIKELY(unwanted || events != UV_READABLE || !conn->watched)) watch_what_is_wanted(conn);
    remind_if_needed(conn);
}

static void on_poll(uv_poll_t *poll, int status, int events) {
    struct conn *conn = CONTAINER_OF(poll, struct conn, poll);
    if (UNLIKELY(status < 0)) {
        /* libuv has stopped watching. Bytes that came before the error can still be read. */
        conn->watched = 0;
        events = UV_READABLE;
    }
    if (UNLIKELY(conn->phase == CONN_DIALLING))
        finish_dial(conn);
    else if (UNLIKELY(conn->phase == CONN_HANDSHAKING))
        shake(conn);
    else if (UNLIKELY(status < 0 && conn->paused))
        fail(conn, take_socket_error(conn));
    else
        serve(conn, events);
}

static void on_stillborn(uv_idle_t *idle) {
    struct conn *conn = CONTAINER_OF(idle, struct conn, stillborn);
    uv_idle_stop(idle);
    conn->handler->failed(conn);
}

static void start(struct conn *conn, uv_loop_t *loop, const struct conn_handler *handler,
                  struct conn_socket socket, enum conn_phase phase) {
    *conn = (struct conn){.handler = handler, .socket = socket, .phase = phase};
    conn->error = socket.fd < 0 ? errno : -uv_poll_init(loop, &conn->poll, socket.fd);
    if (conn->error) {
        conn->phase = CONN_DIALLING;
        uv_idle_init(loop, &conn->stillborn);
        uv_idle_start(&conn->stillborn, on_stillborn);
    } else if (phase == CONN_DIALLING) {
        watch(conn, UV_WRITABLE);
    } else {
        watch_what_is_wanted(conn);
        remind_if_needed(conn);
    }
}

void conn_open(struct conn *conn, uv_loop_t *loop, const struct conn_handler *handler, int fd,
               SSL *ssl) {
    struct conn_socket socket = {fd, ssl ? tls_stream_create(ssl, fd) : NULL};
    start(conn, loop, handler, socket, ssl ? CONN_HANDSHAKING : CONN_OPEN);
}

void conn_dial(struct conn *conn, uv_loop_t *loop, const struct conn_handler *handler,
               const struct address *to, SSL *ssl) {
    struct conn_socket socket = {.tls = ssl ? tls_stream_create(ssl, -1) : NULL};
    socket.fd = socket_dial(to);
    if (socket.tls) socket.tls->fd = socket.fd;
    start(conn, loop, handler, socket, CONN_DIALLING);
}

void conn_adopt(struct conn *conn, uv_loop_t *loop, const struct conn_handler *handler,
                struct conn_socket socket) {
    start(conn, loop, handler, socket, CONN_OPEN);
}

ssize_t conn_read(struct conn *conn, void *to, size_t room) {
    if (UNLIKELY(conn->phase != CONN_OPEN)) return 0;
    if (conn->socket.tls) {
        ssize_t size = tls_stream_read(conn->socket.tls, to, room);
        conn->error = conn->socket.tls->error;
        remind_if_needed(conn);
        return size;
    }
    ssize_t size = recv(conn->socket.fd, to, room, 0);
    if (LIKELY(size > 0)) return size;
    if (size < 0 && errno == EAGAIN) return 0;
    if (size < 0) conn->error = errno;
    return -1;
}

/* TLS has read an unknown part of the bytes already. */
void conn_expect(struct conn *conn, size_t bytes) {
    uint32_t mark = (uint32_t)MIN_OF(bytes, (size_t)MOST_LOW_WATER_BYTES);
    if (LIKELY(mark < LEAST_LOW_WATER_BYTES) || conn->socket.tls) mark = 0;
    if (LIKELY(mark == conn->low_water_bytes) || conn->phase != CONN_OPEN) return;
    conn->low_water_bytes = mark;
    socket_set_low_water(conn->socket.fd, MAX_OF(mark, 1));
}

/* A pause reaches the kernel only if bytes arrive during it, which they seldom do. */
void conn_pause(struct conn *conn, bool paused) {
    if (paused == conn->paused) return;
    conn->paused = paused;
    if (paused || conn->phase != CONN_OPEN) return;
    watch_what_is_wanted(conn);
    remind_if_needed(conn);
}

/* Returns whether the kernel took everything. A short write means that the socket is full. */
static bool send_plain(struct conn *conn, struct outbox *outbox) {
    while (outbox_size(outbox)) {
        size_t size = 0;
        ssize_t sent = 0;
        if (LIKELY(!outbox->spliced_size)) {
            size = buffer_size(&outbox->bytes);
            sent = send(conn->socket.fd, buffer_data(&outbox->bytes), size, MSG_NOSIGNAL);
        } else {
            struct iovec pieces[WRITE_PIECES];
            struct msghdr message = {.msg_iov = pieces,
                                     .msg_iovlen = outbox_peek(outbox, pieces, WRITE_PIECES)};
            for (size_t i = 0; i < message.msg_iovlen; i++) size += pieces[i].iov_len;
            sent = sendmsg(conn->socket.fd, &message, MSG_NOSIGNAL);
        }
        if (UNLIKELY(sent < 0)) {
            if (errno != EAGAIN) conn->error = errno;
            return false;
        }
        outbox_consume(outbox, (size_t)sent);
        if ((size_t)sent < size) return false;
    }
    return true;
}

enum conn_sent conn_send(struct conn *conn, struct outbox *outbox) {
    if (UNLIKELY(conn->phase == CONN_CLOSING)) return CONN_BROKEN;
    if (UNLIKELY(conn->blocked || conn->phase != CONN_OPEN)) {
        conn->blocked = true;
        return CONN_BLOCKED;
    }
    struct tls_stream *tls = conn->socket.tls;
    if (LIKELY(tls ? tls_stream_send(tls, outbox) : send_plain(conn, outbox))) return CONN_SENT;
    if (tls) conn->error = tls->error;
    if (conn->error) {
        shutdown(conn->socket.fd, SHUT_RDWR);
        return CONN_BROKEN;
    }
    conn->blocked = true;
    watch_what_is_wanted(conn);
    return CONN_BLOCKED;
}

const char *conn_error_text(const struct conn *conn) {
    const struct tls_stream *tls = conn->socket.tls;
    if (conn->error == EPROTO && tls && tls->reason) return tls->reason;
    return conn->error ? strerror(conn->error) : "closed by the other end";
}

static void on_closed(uv_handle_t *handle) {
    struct conn *conn = CONTAINER_OF(handle, struct conn, handle);
    conn->handler->closed(conn);
}

static void free_reminder(uv_handle_t *reminder) {
    free(reminder);
}

struct conn_socket conn_detach(struct conn *conn) {
    struct conn_socket socket = conn->socket;
    conn->socket = (struct conn_socket){.fd = -1};
    STATE_MOVE(moves, conn->phase, CONN_CLOSING);
    if (conn->reminder) uv_close((uv_handle_t *)conn->reminder, free_reminder);
    uv_close(&conn->handle, on_closed);
    return socket;
}

void conn_discard(struct conn_socket socket) {
    tls_stream_destroy(socket.tls);
    if (socket.fd >= 0) close(socket.fd);
}

void conn_close(struct conn *conn) {
    if (conn->phase != CONN_CLOSING) conn_discard(conn_detach(conn));
}
