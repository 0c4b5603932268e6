#include "ring/state/checked_frame.h"

#include "base/hash.h"

void checked_frame_begin(struct buffer *buffer, uint32_t version) {
    buffer_clear(buffer);
    wire_put_uint(buffer, version);
}

void checked_frame_end(struct buffer *buffer) {
    uint64_t sum = htobe64(hash_bytes(buffer_data(buffer), buffer_size(buffer), 0));
    buffer_append(buffer, &sum, sizeof sum);
}

enum checked_frame_status checked_frame_open(const void *data, size_t size, uint32_t version,
                                             struct wire_reader *fields) {
    uint64_t sum = 0;
    if (size <= sizeof sum) return CHECKED_FRAME_DAMAGED;
    size -= sizeof sum;
    memcpy(&sum, (const char *)data + size, sizeof sum);
    if (be64toh(sum) != hash_bytes(data, size, 0)) return CHECKED_FRAME_DAMAGED;
    *fields = wire_read(data, size);
    return wire_get_uint(fields, UINT32_MAX) == version ? CHECKED_FRAME_GOOD
                                                        : CHECKED_FRAME_OTHER_VERSION;
}
