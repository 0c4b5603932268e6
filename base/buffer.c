#include "base/buffer.h"

#include <stdio.h>
#include <stdlib.h>

enum { SMALLEST_BYTES = 64 };

void buffer_free(struct buffer *buffer) {
    free(buffer->memory);
    *buffer = (struct buffer){0};
}

void buffer_shrink(struct buffer *buffer) {
    if (buffer_size(buffer) > buffer->capacity / 4) return;
    struct buffer smaller = {0};
    buffer_append(&smaller, buffer_data(buffer), buffer_size(buffer));
    buffer_free(buffer);
    *buffer = smaller;
}

/* Sliding alone is used only when it frees at least as many bytes as it moves, which keeps appends
 * amortised O(1). */
COLD void buffer_grow(struct buffer *buffer, size_t room) {
    size_t size = buffer_size(buffer);
    size_t freed = buffer->start;
    if (freed) memmove(buffer->memory, buffer->memory + freed, size);
    buffer->start = 0;
    buffer->end = size;
    if (buffer->memory && buffer->capacity - size >= room && freed >= size) return;
    buffer->capacity = MAX_OF(MAX_OF(2 * size, size + room), buffer->capacity);
    buffer->capacity = MAX_OF(buffer->capacity, (size_t)SMALLEST_BYTES);
    buffer->memory = must_realloc(buffer->memory, buffer->capacity, 1);
}

void buffer_printf(struct buffer *buffer, const char *format, ...) {
    for (size_t room = SMALLEST_BYTES;;) {
        char *at = buffer_reserve(buffer, room);
        va_list arguments;
        va_start(arguments, format);
        int size = vsnprintf(at, room, format, arguments);
        va_end(arguments);
        CHECK(size >= 0);
        if ((size_t)size < room) {
            buffer_commit(buffer, at + size);
            return;
        }
        room = (size_t)size + 1;
    }
}
