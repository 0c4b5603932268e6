/* How every TCP stream between nodes is cut into frames: the size of the body, as a little-endian
 * 32-bit number, and then the body. Bytes that are being read may hold anything. */
#pragma once

#include "base/buffer.h"

#include <endian.h>
#include <stdint.h>

enum { FRAME_HEADER_BYTES = 4 };

static inline uint32_t frame_read_header(const char *header) {
    uint32_t size = 0;
    memcpy(&size, header, sizeof size);
    return le32toh(size);
}

/* Also for patching the header of a frame that has grown. */
static inline void frame_write_header(char *header, size_t body_size) {
    uint32_t size = htole32((uint32_t)body_size);
    memcpy(header, &size, sizeof size);
}

/* Starts a frame whose body the caller appends. Give the result to frame_end, and consume nothing
 * from `out` in between. */
static inline size_t frame_begin(struct buffer *out) {
    size_t start = buffer_size(out);
    buffer_append(out, &(uint32_t){0}, FRAME_HEADER_BYTES);
    return start;
}

static inline void frame_end(struct buffer *out, size_t start) {
    frame_write_header(buffer_data(out) + start, buffer_size(out) - start - FRAME_HEADER_BYTES);
}

enum frame_status { FRAME_WHOLE, FRAME_PARTIAL, FRAME_TOO_LARGE };

struct frame {
    const char *body;
    size_t size; /* of the body; the next frame starts where it ends */
};

/* Looks at the frame that starts at `data`, and sets `frame` if it is whole. A body of more than
 * `most` bytes is refused as soon as its header has come. */
static inline enum frame_status frame_find(const char *data, size_t size, size_t most,
                                           struct frame *frame) {
    if (size < FRAME_HEADER_BYTES) return FRAME_PARTIAL;
    size_t body_size = frame_read_header(data);
    if (UNLIKELY(body_size > most)) return FRAME_TOO_LARGE;
    if (size - FRAME_HEADER_BYTES < body_size) return FRAME_PARTIAL;
    *frame = (struct frame){data + FRAME_HEADER_BYTES, body_size};
    return FRAME_WHOLE;
}

/* How many more bytes complete the header at `data`, or after that its frame; 0 if it is whole. */
static inline size_t frame_wants(const char *data, size_t size) {
    if (size < FRAME_HEADER_BYTES) return FRAME_HEADER_BYTES - size;
    size_t whole = FRAME_HEADER_BYTES + (size_t)frame_read_header(data);
    return whole - MIN_OF(size, whole);
}
