#include "ring/seal.h"

#include "base/hash.h"

void seal_begin(struct buffer *buffer, uint32_t version) {
    buffer_clear(buffer);
    wire_put_uint(buffer, version);
}

void seal_end(struct buffer *buffer) {
    uint64_t sum = htobe64(hash_bytes(buffer_data(buffer), buffer_size(buffer), 0));
    buffer_append(buffer, &sum, sizeof sum);
}

enum seal_verdict seal_open(const void *data, size_t size, uint32_t version,
                            struct wire_reader *fields) {
    uint64_t sum = 0;
    if (size <= sizeof sum) return SEAL_DAMAGED;
    size -= sizeof sum;
    memcpy(&sum, (const char *)data + size, sizeof sum);
    if (be64toh(sum) != hash_bytes(data, size, 0)) return SEAL_DAMAGED;
    *fields = wire_read(data, size);
    return wire_get_uint(fields, UINT32_MAX) == version ? SEAL_GOOD : SEAL_OTHER_VERSION;
}
