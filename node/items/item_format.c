#include "node/items/item_format.h"

#include "base/checksum.h"

/* Tokens stay below 2^53, and lifetimes fit 32 bits of seconds. */
#define MAX_NEXT_TOKEN (UINT64_C(1) << 53)
#define MAX_LIFETIME_MS (UINT64_C(1000) * UINT32_MAX)

enum { KEY_PURPOSE = 0, KEY_WRITTEN = 1, KEY_VNODES = 2, KEY_FILE_STATE = 3, KEY_DISK = 4 };
enum {
    KEY_NUMBER = 0,
    KEY_NEXT_TOKEN = 1,
    KEY_FLUSH_IN = 2,
    KEY_VNODE_STATE = 3,
    KEY_ITEM_COUNT = 4
};
enum { ITEM_FIELDS = 6 };

uint64_t block_checksum(const struct block *block, uint64_t previous) {
    return checksum_bytes(block->body, block->size, previous + block->kind);
}

struct value map_value(struct field map, uint32_t key, uint32_t most_bytes) {
    size_t size = 0;
    const char *data = field_bytes(map_field(map, key), most_bytes, &size);
    return (struct value){.data = data, .size = (uint32_t)size};
}

void file_head_put(struct buffer *out, const struct file_head *head) {
    struct map_writer map = map_begin(out);
    map_put_uint(&map, KEY_PURPOSE, head->purpose);
    map_put_uint(&map, KEY_WRITTEN, head->written_ms);
    map_put_uint(&map, KEY_VNODES, head->vnodes);
    map_put_bytes(&map, KEY_FILE_STATE, head->state.data, head->state.size);
    map_put_bytes(&map, KEY_DISK, head->disk.data, head->disk.size);
    map_end(&map);
}

bool file_head_read(const struct block *block, struct file_head *head) {
    struct document document;
    struct field map = document_open(&document, block->body, block->size);
    head->purpose = map_u32(map, KEY_PURPOSE);
    head->written_ms = map_u64(map, KEY_WRITTEN);
    head->vnodes = map_u32(map, KEY_VNODES);
    head->state = map_value(map, KEY_FILE_STATE, BLOCK_MAX_BYTES);
    head->disk = map_value(map, KEY_DISK, BLOCK_MAX_BYTES);
    return document_close(&document) && block->kind == BLOCK_HEAD;
}

void vnode_head_put(struct buffer *out, const struct vnode_head *head) {
    struct map_writer map = map_begin(out);
    map_put_uint(&map, KEY_NUMBER, head->number);
    map_put_uint(&map, KEY_NEXT_TOKEN, head->next_token);
    map_put_uint(&map, KEY_FLUSH_IN, head->flush_in_ms);
    map_put_uint(&map, KEY_ITEM_COUNT, head->item_count);
    map_put_bytes(&map, KEY_VNODE_STATE, head->state.data, head->state.size);
    map_end(&map);
}

bool vnode_head_read(const struct block *block, struct vnode_head *head) {
    struct document document;
    struct field map = document_open(&document, block->body, block->size);
    head->number = map_u32(map, KEY_NUMBER);
    head->next_token = map_uint(map, KEY_NEXT_TOKEN, MAX_NEXT_TOKEN);
    head->flush_in_ms = map_uint(map, KEY_FLUSH_IN, MAX_LIFETIME_MS);
    head->item_count = map_u64(map, KEY_ITEM_COUNT);
    head->state = map_value(map, KEY_VNODE_STATE, BLOCK_MAX_BYTES);
    return document_close(&document);
}

void item_put(struct buffer *out, const struct record *item) {
    CHECK(item->ttl_ms >= 0);
    char *at = buffer_reserve(out, (size_t)ITEM_FIELDS * WIRE_FIELD_BYTES + item->key.size +
                                       item->value.size);
    at = wire_pack_bytes(at, item->key.data, item->key.size);
    at = wire_pack_uint(at, item->flags);
    at = wire_pack_uint(at, (uint64_t)item->ttl_ms);
    at = wire_pack_uint(at, item->token);
    at = wire_pack_uint(at, item->traits);
    at = wire_pack_bytes_header(at, item->value.size);
    buffer_commit(out, item->value.size ? value_copy(item->value, at) : at);
}

bool item_read(struct wire_reader *reader, struct record *item) {
    if (!wire_left(reader)) return false;
    *item = (struct record){.kind = RECORD_FILL};
    size_t size = 0;
    item->key.data = wire_get_bytes(reader, KEY_MAX_BYTES, &size);
    item->key.size = (uint8_t)size;
    if (!size) wire_fail(reader);
    item->flags = (uint32_t)wire_get_uint(reader, UINT32_MAX);
    item->ttl_ms = (int64_t)wire_get_uint(reader, MAX_LIFETIME_MS);
    item->token = wire_get_uint(reader, UINT64_MAX);
    item->traits = (uint32_t)wire_get_uint(reader, UINT64_MAX);
    item->value.data = wire_get_bytes(reader, STORE_MAX_VALUE_BYTES, &size);
    item->value.size = (uint32_t)size;
    return !reader->failed;
}

bool item_age(struct record *item, uint64_t elapsed_ms) {
    if (item->ttl_ms == TTL_FOREVER) return true;
    if ((uint64_t)item->ttl_ms <= elapsed_ms) return false;
    item->ttl_ms -= (int64_t)elapsed_ms;
    return true;
}
