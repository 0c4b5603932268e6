#include "node/transfer/copy_map.h"

#include "base/fields.h"

enum { KEY_CLUSTER_ID = 0, KEY_EPOCH = 1, KEY_SELF = 2, KEY_MEMBERS = 3, KEY_PLACEMENTS = 4 };
enum { MEMBER_BOOT_ID = 0, MEMBER_ADDRESS = 1, MEMBER_UP_SINCE = 2 };

static void put_placement(struct buffer *out, const struct ring *ring, uint32_t vnode) {
    const struct placement *placement = &ring->current[vnode];
    wire_put_uint(out, placement->primary_term);
    wire_put_uint(out, ring->away[vnode].count);
    wire_put_uint(out, placement->count);
    for (uint32_t i = 0; i < placement->count; i++) {
        wire_put_uint(out, placement->copies[i].member);
        wire_put_uint(out, placement->copies[i].replica_epoch);
        wire_put_uint(out, placement->copies[i].in_sync);
    }
}

void copy_map_put(struct buffer *out, const struct ring *ring) {
    struct map_writer map = map_begin(out);
    map_put_uint(&map, KEY_CLUSTER_ID, ring->cluster_id);
    map_put_uint(&map, KEY_EPOCH, ring->epoch);
    map_put_uint(&map, KEY_SELF, ring->self);
    map_put_array(&map, KEY_MEMBERS, ring->member_count);
    for (uint32_t i = 0; i < ring->member_count; i++) {
        struct map_writer member = map_begin(out);
        map_put_uint(&member, MEMBER_BOOT_ID, ring->members[i].boot_id);
        address_put(&member, MEMBER_ADDRESS, &ring->members[i].address);
        map_put_uint(&member, MEMBER_UP_SINCE, ring->members[i].up_since);
        map_end(&member);
    }
    struct buffer placements = {0};
    for (uint32_t vnode = 0; vnode < ring->vnodes; vnode++) put_placement(&placements, ring, vnode);
    map_put_bytes(&map, KEY_PLACEMENTS, buffer_data(&placements), buffer_size(&placements));
    buffer_free(&placements);
    map_end(&map);
}

static void get_placement(struct wire_reader *reader, struct ring *ring, uint32_t vnode) {
    struct placement *placement = &ring->current[vnode];
    placement->primary_term = (uint32_t)wire_get_uint(reader, UINT32_MAX);
    ring->away[vnode].count = (uint32_t)wire_get_uint(reader, RING_MAX_COPIES);
    placement->count = (uint32_t)wire_get_uint(reader, RING_COPY_SLOTS);
    for (uint32_t i = 0; i < placement->count; i++) {
        placement->copies[i].member = (uint16_t)wire_get_uint(reader, ring->member_count - 1U);
        placement->copies[i].replica_epoch = (uint32_t)wire_get_uint(reader, UINT32_MAX);
        placement->copies[i].in_sync = wire_get_uint(reader, 1);
    }
}

static struct ring *get_ring(struct field map) {
    struct field members = map_field(map, KEY_MEMBERS);
    uint16_t member_count = (uint16_t)field_count(members, RING_MAX_MEMBERS);
    if (!member_count) return NULL;
    struct ring *ring = ring_create(RING_VNODES, member_count, true);
    ring->cluster_id = map_u64(map, KEY_CLUSTER_ID);
    ring->epoch = map_u32(map, KEY_EPOCH);
    ring->self = (uint16_t)map_uint(map, KEY_SELF, RING_NOBODY);
    if (ring->self >= member_count) ring->self = RING_NOBODY;
    for (uint32_t i = 0; i < member_count && field_is_good(map); i++) {
        struct field member = field_at(members, i);
        ring->members[i].boot_id = map_u64(member, MEMBER_BOOT_ID);
        ring->members[i].address = address_get(map_field(member, MEMBER_ADDRESS));
        ring->members[i].up_since = map_u32(member, MEMBER_UP_SINCE);
    }
    size_t size = 0;
    const char *data = field_bytes(map_field(map, KEY_PLACEMENTS), UINT32_MAX, &size);
    struct wire_reader reader = wire_read(data, size);
    for (uint32_t vnode = 0; vnode < ring->vnodes; vnode++) get_placement(&reader, ring, vnode);
    if (!wire_done(&reader)) field_fail(map);
    return ring;
}

struct ring *copy_map_decode(const void *data, size_t size) {
    struct document document;
    struct ring *ring = get_ring(document_open(&document, data, size));
    if (document_close(&document)) return ring;
    ring_drop(ring);
    return NULL;
}

/* A vnode begins again empty only when it has no copy in sync. If none of its earlier copies is
 * left, it has either moved or done that. A node that stayed up gave its copy up only for another.
 */
bool copy_map_has_lasted(const struct ring *earlier, const struct ring *later, uint32_t vnode) {
    const struct placement *before = &earlier->current[vnode];
    const struct placement *after = &later->current[vnode];
    if (earlier->cluster_id != later->cluster_id) return false;
    if (!before->count) return true;
    bool has_witness = false;
    for (const struct ring_copy *copy = before->copies; copy < before->copies + before->count;
         copy++) {
        if (!copy->in_sync || copy->member >= later->member_count) continue;
        const struct ring_member *member = &later->members[copy->member];
        if (member->boot_id != earlier->members[copy->member].boot_id) continue;
        const struct ring_copy *kept = placement_find(after, copy->member);
        if (kept && kept->replica_epoch == copy->replica_epoch) return true;
        has_witness |= member->up_since && member->up_since <= earlier->epoch;
    }
    return has_witness && after->count && after->copies[0].replica_epoch != after->primary_term;
}

bool copy_map_is_whole(const struct ring *ring) {
    for (uint32_t vnode = 0; vnode < ring->vnodes; vnode++) {
        const struct placement *placement = &ring->current[vnode];
        if (ring->away[vnode].count) return false;
        for (uint32_t i = 0; i < placement->count; i++)
            if (!placement->copies[i].in_sync) return false;
    }
    return true;
}
