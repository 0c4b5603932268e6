#include "node/peer/hello.h"

#include "base/fields.h"
#include "base/frame.h"
#include "node/peer/mismatch.h"

enum {
    KEY_KIND = 0,
    KEY_NUMBER = 1,
    KEY_CLUSTER_ID = 2,
    KEY_FROM_BOOT_ID = 3,
    KEY_TO_BOOT_ID = 4,
    KEY_REFUSAL = 5,
    KEY_ZONE_ID = 6,
    KEY_IS_GATEWAY = 7,
    KEY_STREAM_COUNT = 8,
};

enum { START_BYTES = PEER_MAGIC_BYTES + FRAME_HEADER_BYTES };

void hello_put(struct buffer *out, const struct peer_hello *hello) {
    buffer_append(out, PEER_MAGIC, PEER_MAGIC_BYTES);
    size_t start = frame_begin(out);
    struct map_writer map = map_begin(out);
    map_put_uint(&map, KEY_KIND, hello->purpose.kind);
    map_put_uint(&map, KEY_NUMBER, hello->purpose.identity.number);
    map_put_uint(&map, KEY_CLUSTER_ID, hello->purpose.identity.cluster_id);
    map_put_uint(&map, KEY_FROM_BOOT_ID, hello->purpose.identity.from_boot_id);
    map_put_uint(&map, KEY_TO_BOOT_ID, hello->purpose.identity.to_boot_id);
    map_put_uint(&map, KEY_REFUSAL, hello->refusal);
    map_put_uint(&map, KEY_ZONE_ID, hello->purpose.identity.zone_id);
    map_put_uint(&map, KEY_IS_GATEWAY, hello->purpose.identity.is_gateway);
    map_put_uint(&map, KEY_STREAM_COUNT, hello->purpose.identity.stream_count);
    map_end(&map);
    frame_end(out, start);
}

enum hello_status hello_read(const char *data, size_t size, struct peer_hello *hello) {
    if (size < START_BYTES) return HELLO_PARTIAL;
    if (memcmp(data, PEER_MAGIC, PEER_MAGIC_BYTES) != 0)
        return data[0] == PEER_MAGIC[0] ? HELLO_OTHER_VERSION : HELLO_INVALID;
    struct frame frame;
    enum frame_status status =
        frame_find(data + PEER_MAGIC_BYTES, size - PEER_MAGIC_BYTES, HELLO_BYTES, &frame);
    if (status != FRAME_WHOLE) return status == FRAME_PARTIAL ? HELLO_PARTIAL : HELLO_INVALID;
    struct document document;
    struct field map = document_open(&document, frame.body, frame.size);
    *hello =
        (struct peer_hello){.purpose = {.kind = map_u32(map, KEY_KIND),
                                        .identity.number = map_u32(map, KEY_NUMBER),
                                        .identity.cluster_id = map_u64(map, KEY_CLUSTER_ID),
                                        .identity.from_boot_id = map_u64(map, KEY_FROM_BOOT_ID),
                                        .identity.to_boot_id = map_u64(map, KEY_TO_BOOT_ID),
                                        .identity.zone_id = map_u32(map, KEY_ZONE_ID),
                                        .identity.stream_count = map_u32(map, KEY_STREAM_COUNT),
                                        .identity.is_gateway = map_u32(map, KEY_IS_GATEWAY)},
                            .refusal = map_u32(map, KEY_REFUSAL)};
    return document_close(&document) ? HELLO_WHOLE : HELLO_INVALID;
}

size_t hello_wants(const char *data, size_t size) {
    if (size < START_BYTES) return START_BYTES - size;
    return frame_wants(data + PEER_MAGIC_BYTES, size - PEER_MAGIC_BYTES);
}
