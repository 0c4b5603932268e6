#include "node/transfer/transfer_message.h"

#include "node/items/item_format.h"
#include "replication/core/import_request.h"
#include "ring/placement/ring.h"

enum {
    REQUEST_KEY_KIND = 0,
    REQUEST_KEY_PARCEL = 1,
    REQUEST_KEY_OFFSET = 2,
    REQUEST_KEY_ITEMS = 3,
    REQUEST_KEY_ELAPSED = 4,
    REQUEST_KEY_STEP = 5,
    REQUEST_KEY_BOOT = 6,
    REQUEST_KEY_CURSOR = 7,
    REQUEST_KEY_VNODE = 8,
    REQUEST_KEY_REPLICA_EPOCH = 9,
    REQUEST_KEY_PREFIX = 10,
    REQUEST_KEY_KEYS_ONLY = 11,
};

enum {
    REPLY_KEY_VERDICT = 0,
    REPLY_KEY_BYTES = 1,
    REPLY_KEY_TOTAL = 2,
    REPLY_KEY_CURSOR = 3,
    REPLY_KEY_FIRST_FATE = 32,
};

void transfer_request_put(struct buffer *out, const struct transfer_request *request) {
    struct map_writer map = map_begin(out);
    map_put_uint(&map, REQUEST_KEY_KIND, request->kind);
    map_put_uint(&map, REQUEST_KEY_PARCEL, request->parcel_id);
    map_put_uint(&map, REQUEST_KEY_OFFSET, request->offset);
    map_put_bytes(&map, REQUEST_KEY_ITEMS, request->items.data, request->items.size);
    map_put_uint(&map, REQUEST_KEY_ELAPSED, request->elapsed_ms);
    map_put_uint(&map, REQUEST_KEY_STEP, request->step);
    map_put_uint(&map, REQUEST_KEY_BOOT, request->boot_id);
    map_put_uint(&map, REQUEST_KEY_CURSOR, request->cursor);
    map_put_uint(&map, REQUEST_KEY_VNODE, request->vnode);
    map_put_uint(&map, REQUEST_KEY_REPLICA_EPOCH, request->replica_epoch);
    map_put_bytes(&map, REQUEST_KEY_PREFIX, request->prefix.data, request->prefix.size);
    map_put_uint(&map, REQUEST_KEY_KEYS_ONLY, request->keys_only);
    map_end(&map);
}

bool transfer_request_decode(const void *data, size_t size, struct transfer_request *request) {
    struct document document;
    struct field map = document_open(&document, data, size);
    *request = (struct transfer_request){
        .kind = (enum transfer_kind)map_uint(map, REQUEST_KEY_KIND, TRANSFER_LAST),
        .parcel_id = map_u64(map, REQUEST_KEY_PARCEL),
        .offset = map_u32(map, REQUEST_KEY_OFFSET),
        .items = map_value(map, REQUEST_KEY_ITEMS, UPLOAD_PIECE_BYTES),
        .elapsed_ms = map_u32(map, REQUEST_KEY_ELAPSED),
        .step = (uint32_t)map_uint(map, REQUEST_KEY_STEP, IMPORT_END),
        .boot_id = map_u64(map, REQUEST_KEY_BOOT),
        .cursor = map_u64(map, REQUEST_KEY_CURSOR),
        .vnode = (uint32_t)map_uint(map, REQUEST_KEY_VNODE, RING_VNODES - 1),
        .replica_epoch = map_u32(map, REQUEST_KEY_REPLICA_EPOCH),
        .prefix = map_value(map, REQUEST_KEY_PREFIX, KEY_MAX_BYTES),
        .keys_only = map_bool(map, REQUEST_KEY_KEYS_ONLY)};
    return document_close(&document);
}

void transfer_reply_put(struct buffer *out, const struct transfer_reply *reply) {
    struct map_writer map = map_begin(out);
    map_put_uint(&map, REPLY_KEY_VERDICT, reply->verdict);
    map_put_bytes(&map, REPLY_KEY_BYTES, reply->bytes.data, reply->bytes.size);
    map_put_uint(&map, REPLY_KEY_TOTAL, reply->total_bytes);
    map_put_uint(&map, REPLY_KEY_CURSOR, reply->cursor);
    for (uint32_t fate = 0; fate < FATE_COUNT; fate++)
        map_put_uint(&map, REPLY_KEY_FIRST_FATE + fate, reply->fates[fate]);
    map_end(&map);
}

bool transfer_reply_decode(const void *data, size_t size, struct transfer_reply *reply) {
    struct document document;
    struct field map = document_open(&document, data, size);
    reply->verdict = (enum transfer_verdict)map_uint(map, REPLY_KEY_VERDICT, TRANSFER_INVALID);
    reply->bytes = map_value(map, REPLY_KEY_BYTES, DOWNLOAD_PIECE_BYTES);
    reply->total_bytes = map_u32(map, REPLY_KEY_TOTAL);
    reply->cursor = map_u64(map, REPLY_KEY_CURSOR);
    for (uint32_t fate = 0; fate < FATE_COUNT; fate++)
        reply->fates[fate] = map_u32(map, REPLY_KEY_FIRST_FATE + fate);
    return document_close(&document);
}
