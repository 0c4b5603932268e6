/* A non-blocking stream socket on a libuv loop, plain or TLS, for clients and peers alike.
 *
 * A channel owns no plaintext: it reads into the caller's memory and sends from the caller's
 * outbox. While the peer keeps up, a request costs one read, one write and no epoll_ctl.
 *
 * Embed the struct, and keep it in place from channel_open until the `closed` callback. Only the
 * loop's thread may call. Callbacks come from the loop, never from inside a channel function, and
 * any of them may close the channel. Nothing here raises SIGPIPE. */
#pragma once

#include "base/address.h"
#include "base/outbox.h"

#include <openssl/types.h>
#include <uv.h>

struct channel;

struct channel_handler {
    /* A dial or a TLS handshake has finished. May be NULL. A plain accepted socket is open from the
     * start, and gets no call. */
    void (*opened)(struct channel *channel);

    /* Call channel_read, or pause. It repeats on each turn of the loop while there is more. */
    void (*readable)(struct channel *channel);

    /* channel_send was blocked, and can now go on. */
    void (*writable)(struct channel *channel);

    /* The dial or handshake failed, or the socket broke while reading was paused. Close it. */
    void (*failed)(struct channel *channel);

    /* After channel_close or channel_detach: the struct's memory is the caller's again. */
    void (*closed)(struct channel *channel);
};

enum channel_phase { CHANNEL_DIALLING, CHANNEL_HANDSHAKING, CHANNEL_OPEN, CHANNEL_CLOSING };

/* A connection between loops, or on its way into one. */
struct channel_socket {
    int fd;
    struct tls_stream *tls; /* NULL if plain */
};

/* Others may read `socket.fd`, `phase` and `error`. */
struct channel {
    union {
        uv_handle_t handle;
        uv_poll_t poll;
        uv_idle_t stillborn; /* reports a dial that failed at once */
    };
    const struct channel_handler *handler;
    uv_idle_t *reminder; /* repeats `readable` while TLS holds bytes that the kernel does not */
    struct channel_socket socket;
    int error; /* an errno; EPROTO from TLS; 0 after an orderly end */
    enum channel_phase phase;
    uint32_t low_water_bytes; /* 0: the default */
    uint8_t watched;
    bool paused, blocked;
};

/* Takes over a connected socket and `ssl`, which is NULL for plain text. */
void channel_open(struct channel *channel, uv_loop_t *loop, const struct channel_handler *handler,
                  int fd, SSL *ssl);

/* The same for a new TCP connection, with TCP_NODELAY. `socket.fd` is -1 if it failed at once. */
void channel_dial(struct channel *channel, uv_loop_t *loop, const struct channel_handler *handler,
                  const struct address *to, SSL *ssl);

/* Reads up to `room` bytes, above 0. Returns how many, 0 if there are none now, or -1 once the
 * stream has ended or broken. After an orderly end, sending still works: pause, or close. */
ssize_t channel_read(struct channel *channel, void *to, size_t room);

/* Says that nothing can be done before `bytes` more have arrived, or 0. If they are many,
 * `readable` comes for large pieces only. Say it again after each read. */
void channel_expect(struct channel *channel, size_t bytes);

/* Stops or resumes `readable`. Free if nothing changes. */
void channel_pause(struct channel *channel, bool paused);

enum channel_sent {
    CHANNEL_SENT,    /* the kernel has everything */
    CHANNEL_BLOCKED, /* call again on `writable`, even if the outbox is empty: TLS may hold some */
    CHANNEL_BROKEN,  /* close it, now or when the next read fails; `readable` will come */
};

/* Sends and consumes as much of the outbox as the socket takes. It makes no system call while the
 * channel is blocked or not yet open. */
enum channel_sent channel_send(struct channel *channel, struct outbox *outbox);

/* Why the channel failed or ended, for a log line. */
const char *channel_error_text(const struct channel *channel);

/* Closes the socket now. Only `closed` follows. A second call does nothing. */
void channel_close(struct channel *channel);

/* Like channel_close, but gives up the connection of an open channel, with any bytes that TLS has
 * read ahead. Any thread may then adopt or discard it. */
struct channel_socket channel_detach(struct channel *channel);
void channel_adopt(struct channel *channel, uv_loop_t *loop, const struct channel_handler *handler,
                   struct channel_socket socket);
void channel_discard(struct channel_socket socket);
