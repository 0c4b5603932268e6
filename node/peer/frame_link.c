#include "node/peer/frame_link.h"

#include <errno.h>

enum { READ_BYTES = 64 << 10, KEPT_BYTES = 4 << 10 };

struct frame_link {
    struct conn conn;
    const struct frame_handler *handler;
    void *context;
    struct buffer inbox; /* the start of a frame */
    struct outbox outbox;
    bool connected;
};

static void end(struct frame_link *link, int error) {
    conn_close(&link->conn);
    link->handler->ended(link->context, error);
}

static void deliver(struct frame_link *link) {
    while (link->conn.phase == CONN_OPEN) {
        struct control_frame frame;
        enum control_frame_status status = control_frame_take(&link->inbox, &frame);
        if (status == CONTROL_FRAME_INVALID) end(link, EPROTO);
        if (status != CONTROL_FRAME_TAKEN) return;
        link->handler->received(link->context, &frame);
    }
}

static void on_failed(struct conn *conn) {
    end(CONTAINER_OF(conn, struct frame_link, conn), conn->error);
}

static void on_readable(struct conn *conn) {
    struct frame_link *link = CONTAINER_OF(conn, struct frame_link, conn);
    char bytes[READ_BYTES];
    ssize_t size = conn_read(conn, bytes, sizeof bytes);
    if (size < 0) on_failed(conn);
    if (size <= 0) return;
    struct buffer *inbox = &link->inbox;
    buffer_append(inbox, bytes, (size_t)size);
    deliver(link);
    if (!buffer_size(inbox) && inbox->capacity > KEPT_BYTES) buffer_free(inbox);
}

static void on_writable(struct conn *conn) {
    struct frame_link *link = CONTAINER_OF(conn, struct frame_link, conn);
    if (conn_send(conn, &link->outbox) == CONN_SENT && link->outbox.bytes.capacity > KEPT_BYTES)
        buffer_free(&link->outbox.bytes);
}

static void on_closed(struct conn *conn) {
    struct frame_link *link = CONTAINER_OF(conn, struct frame_link, conn);
    buffer_free(&link->inbox);
    outbox_free(&link->outbox);
    free(link);
}

struct frame_link *frame_link_create(const struct frame_handler *handler, void *context) {
    struct frame_link *link = must_calloc(1, sizeof *link);
    link->handler = handler;
    link->context = context;
    return link;
}

void frame_link_connect(struct frame_link *link, uv_loop_t *loop, struct conn_socket socket) {
    static const struct conn_handler handler = {NULL, on_readable, on_writable, on_failed,
                                                on_closed};
    link->connected = true;
    conn_adopt(&link->conn, loop, &handler, socket);
    on_writable(&link->conn);
}

void frame_link_close(struct frame_link *link) {
    if (link->connected)
        conn_close(&link->conn);
    else
        on_closed(&link->conn);
}

bool frame_link_send(struct frame_link *link, const struct control_frame *frame) {
    if (outbox_size(&link->outbox) > FRAME_QUEUE_BYTES) return false;
    control_frame_put(&link->outbox.bytes, frame);
    if (link->connected) on_writable(&link->conn);
    return true;
}

bool frame_link_has_unsent(const struct frame_link *link) {
    return link->conn.blocked;
}
