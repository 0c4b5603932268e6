#include "node/peer/handshake.h"

#include "base/state_machine.h"
#include "node/net/socket.h"
#include "node/net/tls_stream.h"
#include "node/peer/link_tls.h"
#include "node/peer/timers.h"
#include "node/system/clock.h"

#include <errno.h>
#include <openssl/ssl3.h>

/*   DIALLING <-> CHANGING_KEY
 *       |             |
 *       `--> ENDED <--'
 *   ACCEPTING --^
 */
enum handshake_state {
    HANDSHAKE_DIALLING,
    HANDSHAKE_CHANGING_KEY, /* one key failed; once that socket has closed, the next is tried */
    HANDSHAKE_ACCEPTING,
    HANDSHAKE_ENDED, /* it is freed once libuv has closed its handles */
};

static const state_set moves[] = {
    [HANDSHAKE_DIALLING] = STATE(HANDSHAKE_CHANGING_KEY) | STATE(HANDSHAKE_ENDED),
    [HANDSHAKE_CHANGING_KEY] = STATE(HANDSHAKE_DIALLING) | STATE(HANDSHAKE_ENDED),
    [HANDSHAKE_ACCEPTING] = STATE(HANDSHAKE_ENDED),
    [HANDSHAKE_ENDED] = 0,
};

struct handshake {
    struct conn conn;
    uv_timer_t deadline;
    struct handshaker *handshaker;
    LIST_ENTRY(handshake) entry; /* of a stranger */
    struct address peer;
    struct link_purpose purpose;
    handshake_fn *done;
    void *context;
    uint32_t connect_ms;
    size_t key_index;
    enum handshake_state state;
    struct buffer heard; /* of the other end's hello */
    struct tls_dialler dialler;
};

static const char not_a_peer[] = "something else listens there";

static void dial(struct handshake *handshake);

static bool starts_tls(uint8_t byte) {
    return byte == SSL3_RT_HANDSHAKE || byte == SSL3_RT_ALERT;
}

static bool is_accepting(const struct handshake *handshake) {
    return handshake->state == HANDSHAKE_ACCEPTING;
}

static void end(struct handshake *handshake) {
    if (is_accepting(handshake)) {
        LIST_REMOVE(handshake, entry);
        handshake->handshaker->stranger_count--;
    }
    STATE_MOVE(moves, handshake->state, HANDSHAKE_ENDED);
    uv_timer_stop(&handshake->deadline);
    conn_close(&handshake->conn);
}

static void finish(struct handshake *handshake, struct handshake_result result) {
    bool tells = !is_accepting(handshake) || result.outcome == HANDSHAKE_DONE;
    end(handshake);
    if (tells) handshake->done(handshake->context, &result);
}

static void fail(struct handshake *handshake, enum handshake_outcome outcome, const char *reason) {
    finish(handshake, (struct handshake_result){.outcome = outcome, .reason = reason});
}

static void fail_for(struct handshake *handshake, enum mismatch mismatch) {
    enum mismatch_source source =
        is_accepting(handshake) ? MISMATCH_FROM_CALLER : MISMATCH_AT_PEER_PORT;
    mismatch_report(&handshake->handshaker->log, &handshake->peer, source, mismatch,
                    clock_now_ms());
    fail(handshake, HANDSHAKE_MISMATCH, mismatch_text(mismatch));
}

/* A new socket always has room for this. Any failure shows in the next read. */
static void say_hello(struct handshake *handshake, struct peer_hello hello) {
    struct outbox outbox = {0};
    hello_put(&outbox.bytes, &hello);
    (void)conn_send(&handshake->conn, &outbox);
    outbox_free(&outbox);
}

/* It goes around TLS, which has failed. */
static void ask_for_key(const struct handshake *handshake) {
    struct buffer bytes = {0};
    hello_put(&bytes, &(struct peer_hello){.refusal = HELLO_NEEDS_KEY});
    (void)send(handshake->conn.socket.fd, buffer_data(&bytes), buffer_size(&bytes), MSG_NOSIGNAL);
    buffer_free(&bytes);
}

static void on_opened(struct conn *conn) {
    struct handshake *handshake = CONTAINER_OF(conn, struct handshake, conn);
    if (!is_accepting(handshake))
        say_hello(handshake, (struct peer_hello){.purpose = handshake->purpose});
}

static void handle_failed_tls(struct handshake *handshake) {
    uint8_t first_byte = handshake->conn.socket.tls->first_byte;
    if (!starts_tls(first_byte) && first_byte != PEER_MAGIC[0]) {
        fail(handshake, HANDSHAKE_FAILED, not_a_peer);
        return;
    }
    if (is_accepting(handshake)) {
        ask_for_key(handshake);
    } else if (++handshake->key_index < handshake->handshaker->keyring->count) {
        STATE_MOVE(moves, handshake->state, HANDSHAKE_CHANGING_KEY);
        uv_timer_stop(&handshake->deadline);
        conn_close(&handshake->conn);
        return;
    }
    if (handshake->dialler.will_retry)
        end(handshake);
    else
        fail_for(handshake, starts_tls(first_byte) ? MISMATCH_OTHER_KEY : MISMATCH_THEY_LACK_KEY);
}

static void on_failed(struct conn *conn) {
    struct handshake *handshake = CONTAINER_OF(conn, struct handshake, conn);
    int error = conn->error;
    /* A peer without a key hangs up on TLS, perhaps before this end has said what is wrong. */
    const struct tls_stream *tls = conn->socket.tls;
    if (error == EPROTO || (tls && tls->first_byte == PEER_MAGIC[0]))
        handle_failed_tls(handshake);
    else if (error == ECONNREFUSED)
        fail(handshake, HANDSHAKE_REFUSED, conn_error_text(conn));
    else if (socket_was_cut(error))
        fail(handshake, HANDSHAKE_CUT, conn_error_text(conn));
    else
        fail(handshake, HANDSHAKE_FAILED, conn_error_text(conn));
}

static void succeed(struct handshake *handshake) {
    struct tls_stream *tls = handshake->conn.socket.tls;
    if (tls) tls->batch_bytes = LINK_TLS_BATCH_BYTES;
    finish(handshake, (struct handshake_result){.outcome = HANDSHAKE_DONE,
                                                .socket = conn_detach(&handshake->conn),
                                                .purpose = handshake->purpose});
}

static enum hello_refusal judge_kind(uint32_t kind, bool is_gateway) {
    if (kind == LINK_DATA || kind == LINK_RING) return HELLO_ACCEPTED;
    if (kind != LINK_CONTROL && kind != LINK_ADMIN) return HELLO_UNKNOWN_KIND;
    return is_gateway ? HELLO_NOT_FOR_GATEWAYS : HELLO_ACCEPTED;
}

static void answer_hello(struct handshake *handshake, struct link_purpose purpose) {
    purpose.identity.is_gateway |= handshake->dialler.is_gateway;
    enum hello_refusal refusal = judge_kind(purpose.kind, purpose.identity.is_gateway);
    say_hello(handshake, (struct peer_hello){.refusal = refusal});
    handshake->purpose = purpose;
    if (refusal == HELLO_ACCEPTED)
        succeed(handshake);
    else
        end(handshake);
}

static void take_answer(struct handshake *handshake, uint32_t refusal) {
    if (refusal == HELLO_ACCEPTED)
        succeed(handshake);
    else if (refusal == HELLO_NEEDS_KEY)
        fail_for(handshake, MISMATCH_WE_LACK_KEY);
    else if (refusal == HELLO_NOT_FOR_GATEWAYS)
        fail_for(handshake, MISMATCH_GATEWAY_KEY);
    else
        fail(handshake, HANDSHAKE_FAILED, "it refuses this kind of link");
}

/* The dialler finds the same mismatch in the first bytes of any answer. */
static void refuse_for(struct handshake *handshake, enum mismatch mismatch) {
    if (is_accepting(handshake))
        say_hello(handshake, (struct peer_hello){.refusal = HELLO_UNKNOWN_KIND});
    fail_for(handshake, mismatch);
}

static void hear(struct handshake *handshake) {
    const char *data = buffer_data(&handshake->heard);
    struct peer_hello hello;
    switch (hello_read(data, buffer_size(&handshake->heard), &hello)) {
    case HELLO_PARTIAL:
        break;
    case HELLO_WHOLE:
        if (is_accepting(handshake))
            answer_hello(handshake, hello.purpose);
        else
            take_answer(handshake, hello.refusal);
        break;
    case HELLO_OTHER_VERSION:
        refuse_for(handshake, MISMATCH_VERSION);
        break;
    case HELLO_INVALID:
        if (starts_tls((uint8_t)data[0]))
            refuse_for(handshake, MISMATCH_WE_LACK_KEY);
        else
            fail(handshake, HANDSHAKE_FAILED, not_a_peer);
        break;
    }
}

/* It reads no further than the hello, since what follows is for the link's next owner. */
static void on_readable(struct conn *conn) {
    struct handshake *handshake = CONTAINER_OF(conn, struct handshake, conn);
    struct buffer *heard = &handshake->heard;
    while (handshake->state != HANDSHAKE_ENDED) {
        size_t room = hello_wants(buffer_data(heard), buffer_size(heard));
        char *at = buffer_reserve(heard, room);
        ssize_t size = conn_read(conn, at, room);
        if (size < 0) on_failed(conn);
        if (size <= 0) return;
        buffer_commit(heard, at + size);
        hear(handshake);
    }
}

static void on_writable(struct conn *conn) {
    (void)conn;
}

static void on_deadline_closed(uv_handle_t *deadline) {
    struct handshake *handshake = CONTAINER_OF(deadline, struct handshake, deadline);
    buffer_free(&handshake->heard);
    free(handshake);
}

static void on_closed(struct conn *conn) {
    struct handshake *handshake = CONTAINER_OF(conn, struct handshake, conn);
    if (handshake->state == HANDSHAKE_ENDED) {
        uv_close((uv_handle_t *)&handshake->deadline, on_deadline_closed);
        return;
    }
    STATE_MOVE(moves, handshake->state, HANDSHAKE_DIALLING);
    dial(handshake);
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
    buffer_clear(&handshake->heard);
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
    handshake->state = HANDSHAKE_ACCEPTING;
    LIST_INSERT_HEAD(&handshaker->strangers, handshake, entry);
    handshaker->stranger_count++;
    SSL *ssl = handshaker->tls ? link_tls_accept(handshaker->tls, &handshake->dialler) : NULL;
    conn_open(&handshake->conn, handshaker->loop, &handler, fd, ssl);
    uv_timer_start(&handshake->deadline, on_deadline, HANDSHAKE_MS, 0);
}

void handshaker_drop_strangers(struct handshaker *handshaker) {
    while (handshaker->stranger_count) end(LIST_FIRST(&handshaker->strangers));
}
