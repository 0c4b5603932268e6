#include "base/wire.h"

void wire_put_uint(struct buffer *buffer, uint64_t number) {
    buffer_commit(buffer, wire_pack_uint(buffer_reserve(buffer, WIRE_FIELD_BYTES), number));
}

void wire_put_bytes(struct buffer *buffer, const void *data, size_t size) {
    char *at = buffer_reserve(buffer, WIRE_FIELD_BYTES + size);
    buffer_commit(buffer, wire_pack_bytes(at, data, size));
}

void wire_put_text(struct buffer *buffer, const char *text) {
    wire_put_bytes(buffer, text, strlen(text));
}

size_t wire_get_count(struct wire_reader *reader, size_t most) {
    size_t count = wire_get_uint(reader, most);
    return count <= wire_left(reader) ? count : wire_fail(reader);
}

void wire_get_text(struct wire_reader *reader, char *text, size_t capacity) {
    size_t size = 0;
    const char *data = wire_get_bytes(reader, capacity - 1, &size);
    for (size_t i = 0; i < size; i++)
        if ((uint8_t)data[i] < ' ' || data[i] == 0x7f) size = wire_fail(reader);
    memcpy(text, data, size);
    text[size] = '\0';
}
