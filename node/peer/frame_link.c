#include "node/peer/frame_link.h"

#include <errno.h>

enum { READ_BYTES = 64 << 10, KEPT_BYTES = 4 << 10 };

struct __attribute__((packed)) frame_header {
    uint8_t type;
    uint32_t id, size;
};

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

/* Hands over the whole frames at `data`, and returns their size. */
static size_t deliver(struct frame_link *link, const char *data, size_t size) {
    size_t used = 0;
    struct frame_header header;
    while (link->conn.phase == CONN_OPEN && size - used >= sizeof header) {
        memcpy(&header, data + used, sizeof header);
        struct control_frame frame = {header.type, be32toh(header.id), data + used + sizeof header,
                                      be32toh(header.size)};
        if (header.type > FRAME_DECLINED || frame.size > FRAME_BYTES) {
            end(link, EPROTO);
            break;
        }
        if (size - used - sizeof header < frame.size) break;
        used += sizeof header + frame.size;
        link->handler->received(link->context, &frame);
    }
    return used;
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
    buffer_consume(inbox, deliver(link, buffer_data(inbox), buffer_size(inbox)));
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
    CHECK(frame->size <= FRAME_BYTES);
    if (outbox_size(&link->outbox) > FRAME_QUEUE_BYTES) return false;
    struct frame_header header = {(uint8_t)frame->type, htobe32(frame->id),
                                  htobe32((uint32_t)frame->size)};
    buffer_append(&link->outbox.bytes, &header, sizeof header);
    buffer_append(&link->outbox.bytes, frame->body, frame->size);
    if (link->connected) on_writable(&link->conn);
    return true;
}
