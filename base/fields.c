#include "base/fields.h"

enum { FIXMAP = 0x80, FIXMAP_MOST = 15, ZONE_CHUNK_BYTES = 2048 };

static int append_packed(void *out, const char *data, size_t size) {
    buffer_append(out, data, size);
    return 0;
}

static msgpack_packer packer_for(struct buffer *out) {
    return (msgpack_packer){out, append_packed};
}

struct map_writer map_begin(struct buffer *out) {
    struct map_writer map = {out, buffer_size(out), 0};
    buffer_append(out, &(uint8_t){FIXMAP}, 1);
    return map;
}

/* One byte was left for the header, which is enough for most maps. */
void map_end(struct map_writer *map) {
    char header[WIRE_FIELD_BYTES];
    struct wire_room room = {header, 0};
    msgpack_pack_map(&(msgpack_packer){&room, wire_copy_packed}, map->count);
    size_t body_size = buffer_size(map->out) - map->start - 1;
    if (map->count > FIXMAP_MOST) buffer_append(map->out, header, room.used - 1);
    char *start = buffer_data(map->out) + map->start;
    if (map->count > FIXMAP_MOST) memmove(start + room.used, start + 1, body_size);
    memcpy(start, header, room.used);
}

struct buffer *map_put_key(struct map_writer *map, uint32_t key) {
    map->count++;
    wire_put_uint(map->out, key);
    return map->out;
}

void map_put_uint(struct map_writer *map, uint32_t key, uint64_t number) {
    if (number) wire_put_uint(map_put_key(map, key), number);
}

void map_put_bytes(struct map_writer *map, uint32_t key, const void *data, size_t size) {
    if (size) wire_put_bytes(map_put_key(map, key), data, size);
}

void map_put_text(struct map_writer *map, uint32_t key, const char *text) {
    map_put_bytes(map, key, text, strlen(text));
}

void array_begin(struct buffer *out, size_t count) {
    msgpack_packer packer = packer_for(out);
    msgpack_pack_array(&packer, count);
}

struct buffer *map_put_array(struct map_writer *map, uint32_t key, size_t count) {
    if (count) array_begin(map_put_key(map, key), count);
    return map->out;
}

/* What follows each first byte from 0xc0 to 0xdf, by the MessagePack specification. */
static const struct {
    uint8_t size_bytes;  /* of a big-endian size */
    uint8_t fixed_bytes; /* after that */
    uint8_t values;      /* that follow for each unit of the size; 0: the size counts bytes */
} formats[32] = {
    [0x04] = {1, 0, 0},  {2, 0, 0}, {4, 0, 0},            /* bin */
    [0x07] = {1, 1, 0},  {2, 1, 0}, {4, 1, 0},            /* ext */
    [0x0a] = {0, 4, 0},  {0, 8, 0},                       /* float */
    [0x0c] = {0, 1, 0},  {0, 2, 0}, {0, 4, 0}, {0, 8, 0}, /* uint */
    [0x10] = {0, 1, 0},  {0, 2, 0}, {0, 4, 0}, {0, 8, 0}, /* int */
    [0x14] = {0, 2, 0},  {0, 3, 0}, {0, 5, 0}, {0, 9, 0}, /* fixext */
    [0x18] = {0, 17, 0},                                  /* fixext 16 */
    [0x19] = {1, 0, 0},  {2, 0, 0}, {4, 0, 0},            /* str */
    [0x1c] = {2, 0, 1},  {4, 0, 1},                       /* array */
    [0x1e] = {2, 0, 2},  {4, 0, 2},                       /* map */
};

/* Steps over one value's own bytes. Returns how many values it contains, or -1 if it is cut short.
 */
static int64_t skip_header(const uint8_t **at, const uint8_t *end) {
    if (*at == end) return -1;
    uint8_t first = *(*at)++;
    if (first >= 0x80 && first < 0xa0) return (first & 0xf) * (first < 0x90 ? 2L : 1L);
    uint64_t bytes = first >= 0xa0 && first < 0xc0 ? first & 0x1f : 0;
    uint64_t values = 0;
    if (first >= 0xc0 && first < 0xe0) {
        __auto_type format = formats[first - 0xc0];
        if (end - *at < format.size_bytes) return -1;
        uint64_t size = 0;
        for (uint8_t i = 0; i < format.size_bytes; i++) size = size << 8 | *(*at)++;
        bytes = format.fixed_bytes + (format.values ? 0 : size);
        values = size * format.values;
    }
    if (bytes > (uint64_t)(end - *at)) return -1;
    *at += bytes;
    return (int64_t)values;
}

/* Whether the bytes are one value, with all the parts that it declares, and within the limits. */
static bool sizes_are_true(const uint8_t *at, size_t size) {
    const uint8_t *end = size ? at + size : at;
    int64_t left[DOCUMENT_MAX_DEPTH + 1] = {1};
    int64_t total = 0;
    for (int depth = 0; depth >= 0;) {
        if (!left[depth]--) {
            depth--;
            continue;
        }
        int64_t values = skip_header(&at, end);
        total += values;
        if (values < 0 || total > DOCUMENT_MAX_VALUES || (values && depth == DOCUMENT_MAX_DEPTH))
            return false;
        if (values) left[++depth] = values;
    }
    return at == end;
}

struct field document_open(struct document *document, const void *data, size_t size) {
    CHECK(msgpack_zone_init(&document->zone, ZONE_CHUNK_BYTES));
    document->failed = !sizes_are_true(data, size) ||
                       msgpack_unpack(data, size, NULL, &document->zone, &document->root) !=
                           MSGPACK_UNPACK_SUCCESS ||
                       document->root.type != MSGPACK_OBJECT_MAP;
    return (struct field){document->failed ? NULL : &document->root, document};
}

bool document_close(struct document *document) {
    msgpack_zone_destroy(&document->zone);
    return !document->failed;
}

/* NULL if it is missing, or after an error. */
static const msgpack_object *typed(struct field field, msgpack_object_type type) {
    if (field.object && field.object->type != type) field_fail(field);
    return field_is_good(field) ? field.object : NULL;
}

struct field map_field(struct field map, uint32_t key) {
    const msgpack_object *object = typed(map, MSGPACK_OBJECT_MAP);
    for (uint32_t i = 0; object && i < object->via.map.size; i++) {
        const msgpack_object_kv *pair = &object->via.map.ptr[i];
        if (pair->key.type == MSGPACK_OBJECT_POSITIVE_INTEGER && pair->key.via.u64 == key)
            return (struct field){&pair->val, map.document};
    }
    return (struct field){NULL, map.document};
}

size_t field_count(struct field array, size_t most) {
    const msgpack_object *object = typed(array, MSGPACK_OBJECT_ARRAY);
    if (!object) return 0;
    return object->via.array.size <= most ? object->via.array.size : field_fail(array);
}

struct field field_at(struct field array, size_t index) {
    CHECK(array.object && array.object->type == MSGPACK_OBJECT_ARRAY &&
          index < array.object->via.array.size);
    return (struct field){&array.object->via.array.ptr[index], array.document};
}

uint64_t field_uint(struct field field, uint64_t most) {
    const msgpack_object *object = typed(field, MSGPACK_OBJECT_POSITIVE_INTEGER);
    if (!object) return 0;
    return object->via.u64 <= most ? object->via.u64 : field_fail(field);
}

const char *field_bytes(struct field field, size_t most, size_t *size) {
    const msgpack_object *object = typed(field, MSGPACK_OBJECT_BIN);
    *size = 0;
    if (object) *size = object->via.bin.size <= most ? object->via.bin.size : field_fail(field);
    return *size ? object->via.bin.ptr : "";
}

void field_string(struct field field, char *text, size_t capacity) {
    size_t size = 0;
    const char *data = field_bytes(field, capacity - 1, &size);
    if (!wire_copy_text(text, data, size)) field_fail(field);
}
