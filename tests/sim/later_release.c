#include "tests/sim/later_release.h"

#include "base/fields.h"
#include "replication/link/link.h"

enum { UNKNOWN_NUMBER = 99, KIND_KEY = 0 };

static int append(void *out, const char *data, size_t size) {
    buffer_append(out, data, size);
    return 0;
}

static void pack_new_keys(msgpack_packer *packer) {
    msgpack_pack_uint8(packer, UNKNOWN_NUMBER);
    msgpack_pack_array(packer, 2);
    msgpack_pack_float(packer, 0.5F);
    msgpack_pack_nil(packer);
    msgpack_pack_str_with_body(packer, "x", 1);
    msgpack_pack_int8(packer, -1);
}

/* NOLINTNEXTLINE(misc-no-recursion): a document's depth is limited. */
static void pack_grown(msgpack_packer *packer, const msgpack_object *object) {
    if (object->type == MSGPACK_OBJECT_ARRAY) {
        msgpack_pack_array(packer, object->via.array.size);
        for (uint32_t i = 0; i < object->via.array.size; i++)
            pack_grown(packer, &object->via.array.ptr[i]);
    } else if (object->type == MSGPACK_OBJECT_MAP) {
        msgpack_pack_map(packer, object->via.map.size + 2);
        pack_new_keys(packer);
        for (uint32_t i = 0; i < object->via.map.size; i++) {
            msgpack_pack_object(packer, object->via.map.ptr[i].key);
            pack_grown(packer, &object->via.map.ptr[i].val);
        }
    } else {
        msgpack_pack_object(packer, *object);
    }
}

/* Copies the byte that gives the sort of traffic, and opens the map after it. */
static const msgpack_object *open_map(struct document *document, struct buffer *out,
                                      const char *data, size_t size) {
    buffer_clear(out);
    buffer_append(out, data, 1);
    struct field map = document_open(document, data + 1, size - 1);
    CHECK(map.object);
    return map.object;
}

void later_release_grow(struct buffer *out, const void *data, size_t size) {
    struct document document;
    pack_grown(&(msgpack_packer){out, append}, open_map(&document, out, data, size));
    document_close(&document);
}

void later_release_invent(struct buffer *out, const void *data, size_t size,
                          bool is_known_traffic) {
    struct document document;
    const msgpack_object_map *map = &open_map(&document, out, data, size)->via.map;
    if (!is_known_traffic) *buffer_data(out) = UNKNOWN_NUMBER;
    struct map_writer invented = map_begin(out);
    map_put_uint(&invented, KIND_KEY, UNKNOWN_NUMBER);
    for (const msgpack_object_kv *pair = map->ptr; pair < map->ptr + map->size; pair++)
        if (pair->key.via.u64 != KIND_KEY)
            msgpack_pack_object(
                &(msgpack_packer){map_put_key(&invented, (uint32_t)pair->key.via.u64), append},
                pair->val);
    map_end(&invented);
    document_close(&document);
}

static void interject(struct link *link, const char *bytes, size_t size) {
    char *at = frame_writer_reserve(&link->out, size);
    frame_writer_commit(&link->out, mempcpy(at, bytes, size), (struct value){0});
}

void later_release_interject(struct link *link) {
    static const char unknown[] = "\xe3\2\0\1\2\xc4\1x";
    static const char grown_room[] = "\x93\3\0\0\xc0\7\xc4\1x";
    interject(link, unknown, sizeof unknown - 1);
    if (link->state == LINK_READY && !link_is_from_gateway(link) &&
        !link->core->config->never_evicts)
        interject(link, grown_room, sizeof grown_room - 1);
}
