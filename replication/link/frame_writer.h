/* Packs messages into the frames of one link's output; see base/frame.h.
 *
 * A frame is handled whole, so the requests of one issue group are kept in one. */
#pragma once

#include "base/frame.h"
#include "base/outbox.h"

#include <stdbool.h>

/* Past this, the next message starts a frame if it may. */
enum { FRAME_FULL_BYTES = 64 << 10 };

/* Set `current_group`, and zero the rest. */
struct frame_writer {
    struct outbox outbox;
    const uint32_t *current_group;
    uint32_t group;  /* whose requests the last frame holds */
    size_t frame_at; /* the last frame's place among the outbox's plain bytes */
    uint32_t frame_size;
    size_t earlier_bytes; /* of all that it has written, but for the last frame's body */
    bool has_frame;
};

void frame_writer_start(struct frame_writer *writer);

/* The next message starts a frame. */
static inline void frame_writer_end(struct frame_writer *writer) {
    writer->has_frame = false;
}

static inline bool frame_writer_is_in_group(const struct frame_writer *writer) {
    return writer->group == *writer->current_group;
}

/* Starts a frame that nothing cuts until the current group ends. */
static inline void frame_writer_start_group(struct frame_writer *writer) {
    frame_writer_start(writer);
    writer->group = *writer->current_group;
}

/* Returns where to write a message of up to `room` bytes. */
static inline char *frame_writer_reserve(struct frame_writer *writer, size_t room) {
    bool extends = writer->has_frame && writer->frame_at >= writer->outbox.bytes_sent &&
                   (writer->frame_size < FRAME_FULL_BYTES || frame_writer_is_in_group(writer));
    if (UNLIKELY(!extends)) frame_writer_start(writer);
    return buffer_reserve(&writer->outbox.bytes, room);
}

/* Ends the message at `end`, plus the bytes of `value`, and returns its size. */
static inline size_t frame_writer_commit(struct frame_writer *writer, const char *end,
                                         struct value value) {
    struct buffer *bytes = &writer->outbox.bytes;
    size_t size = (size_t)(end - (bytes->memory + bytes->end)) + value.size;
    buffer_commit(bytes, end);
    outbox_add_value(&writer->outbox, value);
    writer->frame_size += (uint32_t)size;
    frame_write_header(bytes->memory + bytes->start +
                           (writer->frame_at - writer->outbox.bytes_sent),
                       writer->frame_size);
    return size;
}
