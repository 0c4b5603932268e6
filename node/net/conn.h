/* A non-blocking stream socket on a libuv loop, plain or TLS, for clients and peers alike.
 *
 * A conn owns no plaintext: it reads into the caller's memory and sends from the caller's
 * outbox. While the peer keeps up, a request costs one read, one write and no epoll_ctl.
 *
 * Embed the struct, and keep it in place from conn_open until the `closed` callback. Only the
 * loop's thread may call. Callbacks come from the loop, never from inside a conn function, and
 * any of them may close the conn. Nothing here raises SIGPIPE. */
#pragma once

#include "base/address.h"
#include "base/outbox.h"

#include <openssl/types.h>
#include <uv.h>

struct conn;

struct conn_handler {
    /* A dial or a TLS handshake has finished. May be NULL. A plain accepted socket is open from the
     * start, and gets no call. */
    void (*opened)(struct conn *conn);

    /* Call conn_read, or pause. It repeats on each turn of the loop while there is more. */
    void (*readable)(struct conn *conn);

    /* conn_send was blocked, and can now go on. */
    void (*writable)(struct conn *conn);

    /* The dial or handshake failed, or the socket broke while reading was paused. Close it. */
    void (*failed)(struct conn *conn);

    /* After conn_close or conn_detach: the struct's memory is the caller's again. */
    void (*closed)(struct conn *conn);
};

enum conn_phase { CONN_DIALLING, CONN_HANDSHAKING, CONN_OPEN, CONN_CLOSING };

/* A connection between loops, or on its way into one. */
struct conn_socket {
    int fd;
    struct tls_stream *tls; /* NULL if plain */
};

/* Others may read `socket.fd`, `phase` and `error`. */
struct conn {
    union {
        uv_handle_t handle;
        uv_poll_t poll;
        uv_idle_t stillborn; /* reports a dial that failed at once */
    };
    const struct conn_handler *handler;
    uv_idle_t *reminder; /* repeats `readable` while TLS holds bytes that the kernel does not */
    struct conn_socket socket;
    int error; /* an errno; EPROTO from TLS; 0 after an orderly end */
    enum conn_phase phase;
    uint32_t low_water_bytes; /* 0: the default */
    uint8_t watched;
    bool paused, blocked;
};

/* Takes over a connected socket and `ssl`, which is NULL for plain text. */
void conn_open(struct conn *conn, uv_loop_t *loop, const struct conn_handler *handler, int fd,
               SSL *ssl);

/* The same for a new TCP connection, with TCP_NODELAY. `socket.fd` is -1 if it failed at once. */
void conn_dial(struct conn *conn, uv_loop_t *loop, const struct conn_handler *handler,
               const struct address *to, SSL *ssl);

/* Reads up to `room` bytes, above 0. Returns how many, 0 if there are none now, or -1 once the
 * stream has ended or broken. After an orderly end, sending still works: pause, or close. */
ssize_t conn_read(struct conn *conn, void *to, size_t room);

/* Says that nothing can be done before `bytes` more have arrived, or 0. If they are many,
 * `readable` comes for large pieces only. Say it again after each read. */
void conn_expect(struct conn *conn, size_t bytes);

/* Stops or resumes `readable`. Free if nothing changes. */
void conn_pause(struct conn *conn, bool paused);

enum conn_sent {
    CONN_SENT,    /* the kernel has everything */
    CONN_BLOCKED, /* call again on `writable`, even if the outbox is empty: TLS may hold some */
    CONN_BROKEN,  /* close it, now or when the next read fails; `readable` will come */
};

/* Sends and consumes as much of the outbox as the socket takes. It makes no system call while the
 * conn is blocked or not yet open. */
enum conn_sent conn_send(struct conn *conn, struct outbox *outbox);

/* Why the conn failed or ended, for a log line. */
const char *conn_error_text(const struct conn *conn);

/* Closes the socket now. Only `closed` follows. A second call does nothing. */
void conn_close(struct conn *conn);

/* Like conn_close, but gives up the connection of an open conn, with any bytes that TLS has
 * read ahead. Any thread may then adopt or discard it. */
struct conn_socket conn_detach(struct conn *conn);
void conn_adopt(struct conn *conn, uv_loop_t *loop, const struct conn_handler *handler,
                struct conn_socket socket);
void conn_discard(struct conn_socket socket);
