/* A growable queue of bytes: append at the back, consume from the front.
 *
 * A zeroed buffer is empty and valid. Making room may move the bytes. One thread at a time. */
#pragma once

#include "base/check.h"

#include <stdarg.h>
#include <string.h>

struct buffer {
    char *memory;
    size_t start, end, capacity;
};

void buffer_free(struct buffer *buffer);

/* Gives memory back if three quarters of it are unused, and all of it if the buffer is empty. */
void buffer_shrink(struct buffer *buffer);

void buffer_grow(struct buffer *buffer, size_t room);
__attribute__((format(printf, 2, 3))) void buffer_printf(struct buffer *buffer, const char *format,
                                                         ...);

static inline size_t buffer_size(const struct buffer *buffer) {
    return buffer->end - buffer->start;
}

static inline char *buffer_data(const struct buffer *buffer) {
    return buffer->memory ? buffer->memory + buffer->start : NULL;
}

/* Returns where to write up to `room` bytes; buffer_commit then says where the writing ended. */
static inline char *buffer_reserve(struct buffer *buffer, size_t room) {
    if (UNLIKELY(buffer->capacity - buffer->end < room || !buffer->memory))
        buffer_grow(buffer, room);
    return buffer->memory + buffer->end;
}

static inline void buffer_commit(struct buffer *buffer, const char *end) {
    buffer->end = (size_t)(end - buffer->memory);
}

static inline void buffer_append(struct buffer *buffer, const void *data, size_t size) {
    if (!size) return;
    memcpy(buffer_reserve(buffer, size), data, size);
    buffer->end += size;
}

static inline void buffer_clear(struct buffer *buffer) {
    buffer->start = buffer->end = 0;
}

static inline void buffer_consume(struct buffer *buffer, size_t size) {
    buffer->start += size;
    if (buffer->start == buffer->end) buffer_clear(buffer);
}
