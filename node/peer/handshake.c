#include "node/peer/handshake.h"

#include "node/net/socket.h"
#include "node/net/tls_stream.h"
#include "node/peer/link_tls.h"
#include "node/system/clock.h"

#include <errno.h>
#include <openssl/ssl3.h>

/* The kind in the answer to a dialler that did not start with TLS, where it should have. */
enum { KIND_NEEDS_KEY = 0 };

struct hello {
    uint8_t magic, version, kind, zero;
    uint32_t number;
};

struct handshake {
    struct conn conn;
    uv_timer_t deadline;
    struct handshaker *handshaker;
    LIST_ENTRY(handshake) entry; /* of a stranger */
    struct address peer;
    struct link_purpose purpose;
    handshake_fn *done; /* NULL once it has ended */
    void *context;
    uint32_t connect_ms;
    size_t key_index;
    struct hello heard;
    size_t heard_size;
    bool accepted, will_retry;
};

static const char not_a_peer[] = "something else listens there";

static void dial(struct handshake *handshake);

static bool starts_tls(uint8_t byte) {
    return byte == SSL3_RT_HANDSHAKE || byte == SSL3_RT_ALERT;
}

static void end(struct handshake *handshake) {
    handshake->done = NULL;
    uv_timer_stop(&handshake->deadline);
    conn_close(&handshake->conn);
    if (!handshake->accepted) return;
    LIST_REMOVE(handshake, entry);
    handshake->handshaker->stranger_count--;
}

static void finish(struct handshake *handshake, struct handshake_result result) {
    handshake_fn *done = handshake->done;
    end(handshake);
    if (!handshake->accepted || result.outcome == HANDSHAKE_DONE) done(handshake->context, &result);
}

static void fail(struct handshake *handshake, enum handshake_outcome outcome, const char *reason) {
    finish(handshake, (struct handshake_result){.outcome = outcome, .reason = reason});
}

static void fail_for(struct handshake *handshake, enum mismatch mismatch) {
    bool is_tool = handshake->heard.magic == PEER_MAGIC && handshake->heard.kind == LINK_ADMIN;
    enum mismatch_source source = MISMATCH_AT_PEER_PORT;
    if (handshake->accepted) source = is_tool ? MISMATCH_FROM_TOOL : MISMATCH_FROM_CALLER;
    mismatch_report(&handshake->handshaker->log, &handshake->peer, source, mismatch,
                    clock_now_ms());
    fail(handshake, HANDSHAKE_MISMATCH, mismatch_text(mismatch));
}

static struct hello hello_for(struct link_purpose purpose) {
    return (struct hello){PEER_MAGIC, PEER_WIRE_VERSION, (uint8_t)purpose.kind, 0,
                          htobe32(purpose.number)};
}

/* A new socket always has room for this. Any failure shows in the next read. */
static void say_hello(struct handshake *handshake) {
    struct hello hello = hello_for(handshake->purpose);
    struct outbox outbox = {0};
    buffer_append(&outbox.bytes, &hello, sizeof hello);
    (void)conn_send(&handshake->conn, &outbox);
    outbox_free(&outbox);
}

static void on_opened(struct conn *conn) {
    struct handshake *handshake = CONTAINER_OF(conn, struct handshake, conn);
    if (!handshake->accepted) say_hello(handshake);
}

static void handle_failed_handshake(struct handshake *handshake) {
    uint8_t first_byte = handshake->conn.socket.tls->first_byte;
    if (!starts_tls(first_byte) && first_byte != PEER_MAGIC) {
        fail(handshake, HANDSHAKE_FAILED, not_a_peer);
        return;
    }
    if (handshake->accepted) {
        struct hello hello =
            hello_for((struct link_purpose){.kind = (enum link_kind)KIND_NEEDS_KEY});
        (void)send(handshake->conn.socket.fd, &hello, sizeof hello, MSG_NOSIGNAL);
    } else if (++handshake->key_index < handshake->handshaker->keyring->count) {
        uv_timer_stop(&handshake->deadline);
        conn_close(&handshake->conn); /* on_closed dials again */
        return;
    }
    if (handshake->will_retry)
        end(handshake);
    else
        fail_for(handshake, starts_tls(first_byte) ? MISMATCH_OTHER_KEY : MISMATCH_THEY_LACK_KEY);
}

static void on_failed(struct conn *conn) {
    struct handshake *handshake = CONTAINER_OF(conn, struct handshake, conn);
    int error = conn->error;
    /* A peer without a key hangs up on TLS, perhaps before this end has said what is wrong. */
    const struct tls_stream *tls = conn->socket.tls;
    if (error == EPROTO || (tls && tls->first_byte == PEER_MAGIC))
        handle_failed_handshake(handshake);
    else if (error == ECONNREFUSED)
        fail(handshake, HANDSHAKE_REFUSED, conn_error_text(conn));
    else if (socket_was_cut(error))
        fail(handshake, HANDSHAKE_CUT, conn_error_text(conn));
    else
        fail(handshake, HANDSHAKE_FAILED, conn_error_text(conn));
}

static void hear_hello(struct handshake *handshake) {
    struct hello hello = handshake->heard;
    bool is_tls = starts_tls(hello.magic);
    if (!is_tls && hello.magic != PEER_MAGIC) {
        fail(handshake, HANDSHAKE_FAILED, not_a_peer);
        return;
    }
    if (handshake->accepted) {
        handshake->purpose = (struct link_purpose){hello.kind, be32toh(hello.number)};
        say_hello(handshake);
    }
    if (is_tls || hello.kind == KIND_NEEDS_KEY)
        fail_for(handshake, MISMATCH_WE_LACK_KEY);
    else if (hello.version != PEER_WIRE_VERSION)
        fail_for(handshake, MISMATCH_VERSION);
    else if (hello.kind > LINK_ADMIN)
        fail(handshake, HANDSHAKE_FAILED, "an unknown kind of link");
    else
        finish(handshake, (struct handshake_result){.outcome = HANDSHAKE_DONE,
                                                    .socket = conn_detach(&handshake->conn),
                                                    .purpose = handshake->purpose});
}

static void on_readable(struct conn *conn) {
    struct handshake *handshake = CONTAINER_OF(conn, struct handshake, conn);
    ssize_t size = conn_read(conn, (char *)&handshake->heard + handshake->heard_size,
                             sizeof handshake->heard - handshake->heard_size);
    if (size < 0)
        on_failed(conn);
    else if ((handshake->heard_size += (size_t)size) == sizeof handshake->heard)
        hear_hello(handshake);
}

static void on_writable(struct conn *conn) {
    (void)conn;
}

static void on_deadline_closed(uv_handle_t *deadline) {
    free(CONTAINER_OF(deadline, struct handshake, deadline));
}

static void on_closed(struct conn *conn) {
    struct handshake *handshake = CONTAINER_OF(conn, struct handshake, conn);
    if (handshake->done)
        dial(handshake);
    else
        uv_close((uv_handle_t *)&handshake->deadline, on_deadline_closed);
}

static const struct conn_handler handler = {on_opened, on_readable, on_writable, on_failed,
                                            on_closed};

static void on_deadline(uv_timer_t *deadline) {
    fail(CONTAINER_OF(deadline, struct handshake, deadline), HANDSHAKE_FAILED, "no answer in time");
}

static void on_connect_deadline(uv_timer_t *deadline) {
    const struct handshake *handshake = CONTAINER_OF(deadline, struct handshake, deadline);
    if (socket_remote_address(handshake->conn.socket.fd).port)
        uv_timer_start(deadline, on_deadline, HANDSHAKE_MS, 0);
    else
        on_deadline(deadline);
}

static void dial(struct handshake *handshake) {
    const struct handshaker *handshaker = handshake->handshaker;
    SSL *ssl = handshaker->tls ? link_tls_dial(handshaker->tls, handshake->key_index) : NULL;
    handshake->heard_size = 0;
    conn_dial(&handshake->conn, handshaker->loop, &handler, &handshake->peer, ssl);
    uv_timer_start(&handshake->deadline, on_connect_deadline, handshake->connect_ms, 0);
}

static struct handshake *create(struct handshaker *handshaker, struct address peer,
                                handshake_fn *done, void *context) {
    struct handshake *handshake = must_calloc(1, sizeof *handshake);
    *handshake = (struct handshake){
        .handshaker = handshaker, .peer = peer, .done = done, .context = context};
    uv_timer_init(handshaker->loop, &handshake->deadline);
    return handshake;
}

struct handshake *handshake_dial(struct handshaker *handshaker, const struct address *to,
                                 struct link_purpose purpose, uint32_t connect_ms,
                                 handshake_fn *done, void *context) {
    struct handshake *handshake = create(handshaker, *to, done, context);
    handshake->purpose = purpose;
    handshake->connect_ms = connect_ms;
    dial(handshake);
    return handshake;
}

void handshake_cancel(struct handshake *handshake) {
    end(handshake);
}

void handshake_accept(struct handshaker *handshaker, int fd, handshake_fn *done, void *context) {
    if (handshaker->stranger_count == HANDSHAKE_MOST_STRANGERS) {
        struct handshake *oldest = LIST_FIRST(&handshaker->strangers);
        while (LIST_NEXT(oldest, entry)) oldest = LIST_NEXT(oldest, entry);
        end(oldest);
    }
    struct handshake *handshake = create(handshaker, socket_remote_address(fd), done, context);
    handshake->accepted = true;
    LIST_INSERT_HEAD(&handshaker->strangers, handshake, entry);
    handshaker->stranger_count++;
    SSL *ssl = handshaker->tls ? link_tls_accept(handshaker->tls, &handshake->will_retry) : NULL;
    conn_open(&handshake->conn, handshaker->loop, &handler, fd, ssl);
    uv_timer_start(&handshake->deadline, on_deadline, HANDSHAKE_MS, 0);
}

void handshaker_drop_strangers(struct handshaker *handshaker) {
    while (handshaker->stranger_count) end(LIST_FIRST(&handshaker->strangers));
}
