#include "base/wire.h"

void wire_put_uint(struct buffer *buffer, uint64_t number) {
    buffer_commit(buffer, wire_pack_uint(buffer_reserve(buffer, WIRE_FIELD_BYTES), number));
}

void wire_put_bytes(struct buffer *buffer, const void *data, size_t size) {
    char *at = buffer_reserve(buffer, WIRE_FIELD_BYTES + size);
    buffer_commit(buffer, wire_pack_bytes(at, data, size));
}

bool wire_copy_text(char *text, const char *data, size_t size) {
    *text = '\0';
    for (size_t i = 0; i < size; i++)
        if ((uint8_t)data[i] < ' ' || data[i] == 0x7f) return false;
    *(char *)mempcpy(text, data, size) = '\0';
    return true;
}

void wire_get_text(struct wire_reader *reader, char *text, size_t capacity) {
    size_t size = 0;
    const char *data = wire_get_bytes(reader, capacity - 1, &size);
    if (!wire_copy_text(text, data, size)) wire_fail(reader);
}
