#include "tests/sim/fixed_leases.h"

#include "ring/control/messenger.h"
#include "ring/lease/lease.h"

enum { LENGTH_KEY = CONTROL_BODY + 6 };

static int append(void *out, const char *data, size_t size) {
    buffer_append(out, data, size);
    return 0;
}

/* A length of 0 is left out. */
static void set_length(struct buffer *out, const char *data, size_t size, uint32_t length_ms) {
    buffer_clear(out);
    buffer_append(out, data, *data == TRAFFIC_CONTROL ? 1 : size);
    if (*data != TRAFFIC_CONTROL) return;
    struct document document;
    const msgpack_object_map *old = &document_open(&document, data + 1, size - 1).object->via.map;
    struct map_writer map = map_begin(out);
    for (const msgpack_object_kv *pair = old->ptr; pair < old->ptr + old->size; pair++)
        if (pair->key.type == MSGPACK_OBJECT_POSITIVE_INTEGER && pair->key.via.u64 < LENGTH_KEY)
            msgpack_pack_object(
                &(msgpack_packer){map_put_key(&map, (uint32_t)pair->key.via.u64), append},
                pair->val);
    map_put_uint(&map, LENGTH_KEY, length_ms);
    map_end(&map);
    document_close(&document);
}

void fixed_leases_send(struct buffer *out, const void *data, size_t size) {
    set_length(out, data, size, 0);
}

void fixed_leases_receive(struct buffer *out, const void *data, size_t size) {
    set_length(out, data, size, LEASE_LONGEST_MS);
}
