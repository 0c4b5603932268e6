#include "ring/placement/ring_codec.h"

#include "ring/placement/settings.h"

enum {
    KEY_CLUSTER_ID = 0,
    KEY_CLUSTER_UUID = 1,
    KEY_GENERATION = 2,
    KEY_EPOCH = 3,
    KEY_SETTINGS = 4,
    KEY_FEATURE_LEVEL = 5,
    KEY_MEMBERS = 6,
    KEY_PLACEMENTS = 7, /* by vnode, an array of copies: twice the member's index, +1 if in sync */
};

enum {
    MEMBER_NODE_ID = 0,
    MEMBER_BOOT_ID = 1,
    MEMBER_ADDRESS = 2,
    MEMBER_UP_SINCE = 3,
    MEMBER_ZONE_ID = 4,
    MEMBER_WORKERS = 5,
};

static void put_member(struct buffer *out, const struct ring_member *member) {
    struct map_writer map = map_begin(out);
    map_put_uint(&map, MEMBER_NODE_ID, member->node_id);
    map_put_uint(&map, MEMBER_BOOT_ID, member->boot_id);
    address_put(&map, MEMBER_ADDRESS, &member->address);
    map_put_uint(&map, MEMBER_UP_SINCE, member->up_since);
    map_put_uint(&map, MEMBER_ZONE_ID, member->zone_id);
    map_put_uint(&map, MEMBER_WORKERS, member->workers);
    map_end(&map);
}

static struct ring_member get_member(struct field field, uint32_t epoch) {
    struct ring_member member = {.node_id = map_u64(field, MEMBER_NODE_ID),
                                 .boot_id = map_u64(field, MEMBER_BOOT_ID),
                                 .address = address_get(map_field(field, MEMBER_ADDRESS)),
                                 .up_since = (uint32_t)map_uint(field, MEMBER_UP_SINCE, epoch),
                                 .zone_id = map_u32(field, MEMBER_ZONE_ID),
                                 .workers = (uint16_t)map_uint(field, MEMBER_WORKERS, UINT16_MAX)};
    if (member.up_since && !(member.node_id && member.boot_id && member.workers)) field_fail(field);
    return member;
}

static void put_placement(struct buffer *out, const struct placement *placement) {
    array_begin(out, placement->count);
    for (uint32_t i = 0; i < placement->count; i++)
        wire_put_uint(out, (placement->copies[i].member * 2U) + placement->copies[i].in_sync);
}

static void get_placement(struct field array, uint16_t member_count, struct placement *placement) {
    for (size_t i = 0, count = field_count(array, RING_COPY_SLOTS); i < count; i++) {
        uint64_t number = field_uint(field_at(array, i), UINT16_MAX);
        struct ring_copy copy = {.member = (uint16_t)(number / 2), .in_sync = number % 2};
        if (copy.member >= member_count || placement_find(placement, copy.member) ||
            (!i && !copy.in_sync))
            field_fail(array);
        placement->copies[placement->count++] = copy;
    }
}

void ring_put(struct buffer *out, const struct ring *ring) {
    struct map_writer map = map_begin(out);
    map_put_uint(&map, KEY_CLUSTER_ID, ring->cluster_id);
    map_put_uint(&map, KEY_CLUSTER_UUID, ring->cluster_uuid);
    map_put_uint(&map, KEY_GENERATION, ring->generation);
    map_put_uint(&map, KEY_EPOCH, ring->epoch);
    settings_put(map_put_key(&map, KEY_SETTINGS),
                 &(struct cluster_settings){ring->vnodes, ring->copies, ring->max_value_bytes,
                                            ring->hash_tag});
    map_put_uint(&map, KEY_FEATURE_LEVEL, ring->feature_level);
    map_put_array(&map, KEY_MEMBERS, ring->member_count);
    for (uint16_t i = 0; i < ring->member_count; i++) put_member(out, &ring->members[i]);
    map_put_array(&map, KEY_PLACEMENTS, ring->vnodes);
    for (uint32_t vnode = 0; vnode < ring->vnodes; vnode++)
        put_placement(out, &ring->current[vnode]);
    map_end(&map);
}

static struct ring *get_ring(struct field map) {
    struct cluster_settings settings = settings_get(map_field(map, KEY_SETTINGS));
    struct field members = map_field(map, KEY_MEMBERS);
    struct field placements = map_field(map, KEY_PLACEMENTS);
    uint16_t member_count = (uint16_t)field_count(members, RING_MAX_MEMBERS);
    if (!member_count || field_count(placements, RING_VNODES) != settings.vnodes ||
        settings.max_value_bytes < VALUE_LIMIT_LEAST_BYTES || !map_u64(map, KEY_CLUSTER_ID))
        field_fail(map);
    if (!field_is_good(map)) return NULL;

    struct ring *ring = ring_create(settings.vnodes, member_count, true);
    ring->cluster_id = map_u64(map, KEY_CLUSTER_ID);
    ring->cluster_uuid = map_u64(map, KEY_CLUSTER_UUID);
    ring->generation = map_u64(map, KEY_GENERATION);
    ring->epoch = map_u32(map, KEY_EPOCH);
    ring->copies = settings.copies;
    ring->max_value_bytes = settings.max_value_bytes;
    ring->hash_tag = settings.hash_tag;
    ring->feature_level = map_u32(map, KEY_FEATURE_LEVEL);
    for (uint16_t i = 0; i < member_count && field_is_good(map); i++)
        ring->members[i] = get_member(field_at(members, i), ring->epoch);
    for (uint32_t vnode = 0; vnode < ring->vnodes && field_is_good(map); vnode++)
        get_placement(field_at(placements, vnode), member_count, &ring->current[vnode]);
    return ring;
}

struct ring *ring_decode(const void *data, size_t size) {
    struct document document;
    struct ring *ring = get_ring(document_open(&document, data, size));
    if (document_close(&document)) return ring;
    ring_drop(ring);
    return NULL;
}
