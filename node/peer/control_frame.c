#include "node/peer/control_frame.h"

struct __attribute__((packed)) control_frame_header {
    uint8_t type;
    uint32_t id;
};

void control_frame_put(struct buffer *out, const struct control_frame *frame) {
    CHECK(frame->size <= FRAME_BYTES);
    struct control_frame_header header = {frame->type, htole32(frame->id)};
    size_t start = frame_begin(out);
    buffer_append(out, &header, sizeof header);
    buffer_append(out, frame->body, frame->size);
    frame_end(out, start);
}

enum control_frame_status control_frame_take(struct buffer *in, struct control_frame *frame) {
    struct control_frame_header header;
    struct frame whole;
    do {
        enum frame_status status =
            frame_find(buffer_data(in), buffer_size(in), sizeof header + FRAME_BYTES, &whole);
        if (status == FRAME_PARTIAL) return CONTROL_FRAME_PARTIAL;
        if (status == FRAME_TOO_LARGE || whole.size < sizeof header) return CONTROL_FRAME_INVALID;
        memcpy(&header, whole.body, sizeof header);
        buffer_consume(in, FRAME_HEADER_BYTES + whole.size);
    } while (header.type > FRAME_DECLINED);
    *frame = (struct control_frame){header.type, le32toh(header.id), whole.body + sizeof header,
                                    whole.size - sizeof header};
    return CONTROL_FRAME_TAKEN;
}
