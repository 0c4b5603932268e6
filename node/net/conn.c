#include "node/net/conn.h"

#include "node/net/socket.h"
#include "node/net/tls_stream.h"

#include <errno.h>
#include <unistd.h>

enum { WRITE_PIECES = 256, LEAST_LOW_WATER_BYTES = 64 << 10, MOST_LOW_WATER_BYTES = 512 << 10 };

static void on_poll(uv_poll_t *poll, int status, int events);

/* Changing what libuv watches costs two system calls, so it is done only when it must be. */
static void watch(struct channel *channel, uint8_t events) {
    if (events == channel->watched) return;
    channel->watched = events;
    CHECK(uv_poll_start(&channel->poll, events, on_poll) == 0);
}

NOINLINE static void watch_what_is_wanted(struct channel *channel) {
    const struct tls_stream *tls = channel->socket.tls;
    bool reads = channel->phase == CHANNEL_HANDSHAKING || !channel->paused;
    bool writes = (channel->phase == CHANNEL_OPEN && channel->blocked) ||
                  (tls && buffer_size(&tls->unsent) && !tls->error);
    watch(channel, (uint8_t)((reads ? UV_READABLE : 0) | (writes ? UV_WRITABLE : 0)));
}

static void on_reminder(uv_idle_t *reminder) {
    struct channel *channel = reminder->data;
    if (!channel->paused && tls_stream_has_news(channel->socket.tls))
        channel->handler->readable(channel);
    else
        uv_idle_stop(reminder);
}

static void remind_if_needed(struct channel *channel) {
    if (!channel->socket.tls || channel->paused || !tls_stream_has_news(channel->socket.tls))
        return;
    if (!channel->reminder) {
        channel->reminder = must_calloc(1, sizeof *channel->reminder);
        uv_idle_init(channel->handle.loop, channel->reminder);
        channel->reminder->data = channel;
    }
    uv_idle_start(channel->reminder, on_reminder);
}

static void fail(struct channel *channel, int error) {
    channel->error = error;
    watch(channel, 0);
    channel->handler->failed(channel);
}

static int take_socket_error(const struct channel *channel) {
    int error = 0;
    socklen_t size = sizeof error;
    return getsockopt(channel->socket.fd, SOL_SOCKET, SO_ERROR, &error, &size) ? errno : error;
}

static void become_open(struct channel *channel) {
    channel->phase = CHANNEL_OPEN;
    watch_what_is_wanted(channel);
    remind_if_needed(channel);
    if (channel->handler->opened) channel->handler->opened(channel);
}

static void shake(struct channel *channel) {
    struct tls_stream *tls = channel->socket.tls;
    channel->phase = CHANNEL_HANDSHAKING;
    tls_stream_flush(tls);
    if (tls_stream_shake(tls))
        become_open(channel);
    else if (tls->ended)
        fail(channel, tls->error);
    else
        watch_what_is_wanted(channel);
}

static void finish_dial(struct channel *channel) {
    int error = take_socket_error(channel);
    if (error)
        fail(channel, error);
    else if (channel->socket.tls)
        shake(channel);
    else
        become_open(channel);
}

static void resume_sending(struct channel *channel) {
    struct tls_stream *tls = channel->socket.tls;
    if (tls && !tls_stream_flush(tls) && !tls->error) return;
    if (!channel->blocked) return;
    channel->blocked = false;
    channel->handler->writable(channel);
}

static void serve(struct channel *channel, int events) {
    bool unwanted = (events & UV_READABLE) && channel->paused;
    if (events & UV_WRITABLE) resume_sending(channel);
    if ((events & UV_READABLE) && channel->phase == CHANNEL_OPEN && !channel->paused)
        channel->handler->readable(channel);
    if (channel->phase != CHANNEL_OPEN) return;
    if (UNLIKELY(unwanted || events != UV_READABLE || !channel->watched))
        watch_what_is_wanted(channel);
    remind_if_needed(channel);
}

static void on_poll(uv_poll_t *poll, int status, int events) {
    struct channel *channel = CONTAINER_OF(poll, struct channel, poll);
    if (UNLIKELY(status < 0)) {
        /* libuv has stopped watching. Bytes that came before the error can still be read. */
        channel->watched = 0;
        events = UV_READABLE;
    }
    if (UNLIKELY(channel->phase == CHANNEL_DIALLING))
        finish_dial(channel);
    else if (UNLIKELY(channel->phase == CHANNEL_HANDSHAKING))
        shake(channel);
    else if (UNLIKELY(status < 0 && channel->paused))
        fail(channel, take_socket_error(channel));
    else
        serve(channel, events);
}

static void on_stillborn(uv_idle_t *idle) {
    struct channel *channel = CONTAINER_OF(idle, struct channel, stillborn);
    uv_idle_stop(idle);
    channel->handler->failed(channel);
}

static void start(struct channel *channel, uv_loop_t *loop, const struct channel_handler *handler,
                  struct channel_socket socket, enum channel_phase phase) {
    *channel = (struct channel){.handler = handler, .socket = socket, .phase = phase};
    channel->error = socket.fd < 0 ? errno : -uv_poll_init(loop, &channel->poll, socket.fd);
    if (channel->error) {
        channel->phase = CHANNEL_DIALLING;
        uv_idle_init(loop, &channel->stillborn);
        uv_idle_start(&channel->stillborn, on_stillborn);
    } else if (phase == CHANNEL_DIALLING) {
        watch(channel, UV_WRITABLE);
    } else {
        watch_what_is_wanted(channel);
        remind_if_needed(channel);
    }
}

void channel_open(struct channel *channel, uv_loop_t *loop, const struct channel_handler *handler,
                  int fd, SSL *ssl) {
    struct channel_socket socket = {fd, ssl ? tls_stream_create(ssl, fd) : NULL};
    start(channel, loop, handler, socket, ssl ? CHANNEL_HANDSHAKING : CHANNEL_OPEN);
}

void channel_dial(struct channel *channel, uv_loop_t *loop, const struct channel_handler *handler,
                  const struct address *to, SSL *ssl) {
    struct channel_socket socket = {.tls = ssl ? tls_stream_create(ssl, -1) : NULL};
    socket.fd = socket_dial(to);
    if (socket.tls) socket.tls->fd = socket.fd;
    start(channel, loop, handler, socket, CHANNEL_DIALLING);
}

void channel_adopt(struct channel *channel, uv_loop_t *loop, const struct channel_handler *handler,
                   struct channel_socket socket) {
    start(channel, loop, handler, socket, CHANNEL_OPEN);
}

ssize_t channel_read(struct channel *channel, void *to, size_t room) {
    if (UNLIKELY(channel->phase != CHANNEL_OPEN)) return 0;
    if (channel->socket.tls) {
        ssize_t size = tls_stream_read(channel->socket.tls, to, room);
        channel->error = channel->socket.tls->error;
        remind_if_needed(channel);
        return size;
    }
    ssize_t size = recv(channel->socket.fd, to, room, 0);
    if (LIKELY(size > 0)) return size;
    if (size < 0 && errno == EAGAIN) return 0;
    if (size < 0) channel->error = errno;
    return -1;
}

/* TLS has read an unknown part of the bytes already. */
void channel_expect(struct channel *channel, size_t bytes) {
    uint32_t mark = (uint32_t)MIN_OF(bytes, (size_t)MOST_LOW_WATER_BYTES);
    if (LIKELY(mark < LEAST_LOW_WATER_BYTES) || channel->socket.tls) mark = 0;
    if (LIKELY(mark == channel->low_water_bytes) || channel->phase != CHANNEL_OPEN) return;
    channel->low_water_bytes = mark;
    socket_set_low_water(channel->socket.fd, MAX_OF(mark, 1));
}

/* A pause reaches the kernel only if bytes arrive during it, which they seldom do. */
void channel_pause(struct channel *channel, bool paused) {
    if (paused == channel->paused) return;
    channel->paused = paused;
    if (paused || channel->phase != CHANNEL_OPEN) return;
    watch_what_is_wanted(channel);
    remind_if_needed(channel);
}

/* Returns whether the kernel took everything. A short write means that the socket is full. */
static bool send_plain(struct channel *channel, struct outbox *outbox) {
    while (outbox_size(outbox)) {
        size_t size = 0;
        ssize_t sent = 0;
        if (LIKELY(!outbox->spliced_size)) {
            size = buffer_size(&outbox->bytes);
            sent = send(channel->socket.fd, buffer_data(&outbox->bytes), size, MSG_NOSIGNAL);
        } else {
            struct iovec pieces[WRITE_PIECES];
            struct msghdr message = {.msg_iov = pieces,
                                     .msg_iovlen = outbox_peek(outbox, pieces, WRITE_PIECES)};
            for (size_t i = 0; i < message.msg_iovlen; i++) size += pieces[i].iov_len;
            sent = sendmsg(channel->socket.fd, &message, MSG_NOSIGNAL);
        }
        if (UNLIKELY(sent < 0)) {
            if (errno != EAGAIN) channel->error = errno;
            return false;
        }
        outbox_consume(outbox, (size_t)sent);
        if ((size_t)sent < size) return false;
    }
    return true;
}

enum channel_sent channel_send(struct channel *channel, struct outbox *outbox) {
    if (UNLIKELY(channel->phase == CHANNEL_CLOSING)) return CHANNEL_BROKEN;
    if (UNLIKELY(channel->blocked || channel->phase != CHANNEL_OPEN)) {
        channel->blocked = true;
        return CHANNEL_BLOCKED;
    }
    struct tls_stream *tls = channel->socket.tls;
    if (LIKELY(tls ? tls_stream_send(tls, outbox) : send_plain(channel, outbox)))
        return CHANNEL_SENT;
    if (tls) channel->error = tls->error;
    if (channel->error) {
        shutdown(channel->socket.fd, SHUT_RDWR);
        return CHANNEL_BROKEN;
    }
    channel->blocked = true;
    watch_what_is_wanted(channel);
    return CHANNEL_BLOCKED;
}

const char *channel_error_text(const struct channel *channel) {
    const struct tls_stream *tls = channel->socket.tls;
    if (channel->error == EPROTO && tls && tls->reason) return tls->reason;
    return channel->error ? strerror(channel->error) : "closed by the other end";
}

static void on_closed(uv_handle_t *handle) {
    struct channel *channel = CONTAINER_OF(handle, struct channel, handle);
    channel->handler->closed(channel);
}

static void free_reminder(uv_handle_t *reminder) {
    free(reminder);
}

struct channel_socket channel_detach(struct channel *channel) {
    struct channel_socket socket = channel->socket;
    channel->socket = (struct channel_socket){.fd = -1};
    channel->phase = CHANNEL_CLOSING;
    if (channel->reminder) uv_close((uv_handle_t *)channel->reminder, free_reminder);
    uv_close(&channel->handle, on_closed);
    return socket;
}

void channel_discard(struct channel_socket socket) {
    tls_stream_destroy(socket.tls);
    if (socket.fd >= 0) close(socket.fd);
}

void channel_close(struct channel *channel) {
    if (channel->phase != CHANNEL_CLOSING) channel_discard(channel_detach(channel));
}
