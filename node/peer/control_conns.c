#include "node/peer/control_conns.h"

#include "node/net/socket.h"
#include "node/peer/timers.h"

#include <search.h>

/* A dying process closes its sockets one at a time, so the redial after a reset may still be
 * accepted, and then cut. It is the refusal that the agent is waiting for. */
enum { QUICK_REDIALS = 3 };

struct control_conn {
    struct address to; /* first, since it is the key in the tree */
    struct control_conns *conns;
    uv_timer_t timer;            /* the next dial, or else the next look at whether it is idle */
    struct frame_link *link;     /* NULL while there is nothing to say */
    struct handshake *handshake; /* while it is being dialled */
    uint64_t used_ms, next_dial_ms, next_quick_ms;
    uint32_t quick_redials;
};

struct control_conns {
    struct handshaker *handshaker;
    struct control_conns_host host;
    void *tree; /* of tsearch */
};

static void dial(struct control_conn *conn);
static void begin(struct control_conn *conn);

static uint64_t now_of(const struct control_conn *conn) {
    return uv_now(conn->timer.loop);
}

static void on_timer_closed(uv_handle_t *timer) {
    free(CONTAINER_OF(timer, struct control_conn, timer));
}

static void forget(struct control_conn *conn) {
    if (conn->handshake) handshake_cancel(conn->handshake);
    if (conn->link) frame_link_close(conn->link);
    tdelete(conn, &conn->conns->tree, address_compare);
    uv_close((uv_handle_t *)&conn->timer, on_timer_closed);
}

static void on_idle_check(uv_timer_t *timer) {
    struct control_conn *conn = CONTAINER_OF(timer, struct control_conn, timer);
    if (now_of(conn) - conn->used_ms >= CONTROL_IDLE_MS) forget(conn);
}

static void report_loss(const struct control_conn *conn, enum control_conn_loss loss) {
    const struct control_conns_host *host = &conn->conns->host;
    host->lost(host->context, &conn->to, loss);
}

static void on_received(void *context, const struct control_frame *frame) {
    const struct control_conn *conn = context;
    const struct control_conns_host *host = &conn->conns->host;
    host->received(host->context, &conn->to, frame);
}

static void on_ended(void *context, int error) {
    struct control_conn *conn = context;
    conn->link = NULL;
    bool reset = socket_was_cut(error);
    report_loss(conn, reset ? CONTROL_CONN_RESET : CONTROL_CONN_FAILED);
    if (!reset) return;
    /* The first redial is at once; a peer that keeps hanging up must not spin the loop. */
    if (now_of(conn) >= conn->next_quick_ms) {
        conn->next_quick_ms = now_of(conn) + CONTROL_REDIAL_MS;
        conn->next_dial_ms = 0;
        conn->quick_redials = QUICK_REDIALS;
    }
    if (!conn->handshake) begin(conn);
}

static void on_handshake(void *context, const struct handshake_result *result) {
    struct control_conn *conn = context;
    conn->handshake = NULL;
    if (result->outcome == HANDSHAKE_CUT && conn->quick_redials) {
        conn->quick_redials--;
        dial(conn);
        return;
    }
    conn->quick_redials = 0;
    if (result->outcome == HANDSHAKE_DONE) {
        socket_limit_silence(result->socket.fd, DIALLED_CONTROL_SILENCE_MS);
        frame_link_connect(conn->link, conn->timer.loop, result->socket);
        return;
    }
    frame_link_close(conn->link);
    conn->link = NULL;
    report_loss(conn,
                result->outcome == HANDSHAKE_REFUSED ? CONTROL_CONN_REFUSED : CONTROL_CONN_FAILED);
}

static void dial(struct control_conn *conn) {
    conn->next_dial_ms = now_of(conn) + CONTROL_REDIAL_MS;
    conn->handshake = handshake_dial(conn->conns->handshaker, &conn->to,
                                     (struct link_purpose){.kind = LINK_CONTROL}, PEER_CONNECT_MS,
                                     on_handshake, conn);
    uv_timer_start(&conn->timer, on_idle_check, CONTROL_IDLE_MS / 4, CONTROL_IDLE_MS / 4);
}

static void on_dial_due(uv_timer_t *timer) {
    dial(CONTAINER_OF(timer, struct control_conn, timer));
}

/* Gives a connection that is neither open nor being dialled a queue, and dials as soon as allowed.
 */
static void begin(struct control_conn *conn) {
    static const struct frame_handler handler = {on_received, on_ended};
    if (!conn->link) conn->link = frame_link_create(&handler, conn);
    if (now_of(conn) >= conn->next_dial_ms)
        dial(conn);
    else
        uv_timer_start(&conn->timer, on_dial_due, conn->next_dial_ms - now_of(conn), 0);
}

static struct control_conn *conn_to(struct control_conns *conns, const struct address *to) {
    struct control_conn **found = tfind(to, &conns->tree, address_compare);
    if (found) return *found;
    struct control_conn *conn = must_calloc(1, sizeof *conn);
    *conn = (struct control_conn){.conns = conns, .to = *to};
    uv_timer_init(conns->handshaker->loop, &conn->timer);
    CHECK(tsearch(conn, &conns->tree, address_compare));
    return conn;
}

bool control_conns_send(struct control_conns *conns, const struct address *to,
                        const struct control_frame *frame) {
    struct control_conn *conn = conn_to(conns, to);
    conn->used_ms = now_of(conn);
    if (!conn->link) begin(conn);
    return frame_link_send(conn->link, frame);
}

struct control_conns *control_conns_create(struct handshaker *handshaker,
                                           const struct control_conns_host *host) {
    struct control_conns *conns = must_calloc(1, sizeof *conns);
    conns->handshaker = handshaker;
    conns->host = *host;
    return conns;
}

void control_conns_hang_up(struct control_conns *conns) {
    while (conns->tree) forget(*(struct control_conn **)conns->tree);
}

void control_conns_destroy(struct control_conns *conns) {
    control_conns_hang_up(conns);
    free(conns);
}
