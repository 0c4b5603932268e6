#include "ring/placement/map_codec.h"

enum {
    MAP_EPOCH = 0,
    MAP_SETTINGS = 1,
    MAP_COPIES_ORDERED = 2,
    MAP_VOTERS = 3,
    MAP_MEMBER_COUNT = 4,
    MAP_MEMBERS = 5, /* those that have changed */
    MAP_VNODES = 6,  /* likewise */
    MAP_VALUE_LIMIT_ORDERED = 7,
    MAP_FEATURES = 8,
    MAP_FOUNDED_S = 9,
};

enum {
    MEMBER_INDEX = 0,
    MEMBER_NODE_ID = 1,
    MEMBER_BOOT_ID = 2,
    MEMBER_PROFILE = 3,
    MEMBER_UP_SINCE = 4,
    MEMBER_LEAVING = 5,
    MEMBER_DRAINED = 6,
    MEMBER_BENCHED = 7,
    MEMBER_FAULT = 8,
    MEMBER_AWAITED = 9,
};

/* A copy is two numbers: its replica epoch, and twice its member's index plus its flag. */
enum {
    VNODE_NUMBER = 0,
    VNODE_PRIMARY_TERM = 1,
    VNODE_COPIES = 2,
    VNODE_PLAN = 3,
    VNODE_HOME = 4, /* left out if it is the same as the plan */
    VNODE_AWAY = 5,
    VNODE_HOMELESS = 6, /* the plan has members, and the home has none */
    /* One for each away copy, unless all are 0. A copy with a depth is not flagged as last, since a
     * release that skips this key would then let it catch up from the wrong stand-in. */
    VNODE_AWAY_DEPTHS = 7,
};

static void put_member(struct buffer *out, uint16_t index, const struct member *member) {
    struct map_writer map = map_begin(out);
    map_put_uint(&map, MEMBER_INDEX, index);
    map_put_uint(&map, MEMBER_NODE_ID, member->node_id);
    map_put_uint(&map, MEMBER_BOOT_ID, member->boot_id);
    if (member->node_id) profile_put(map_put_key(&map, MEMBER_PROFILE), &member->profile);
    map_put_uint(&map, MEMBER_UP_SINCE, member->up_since);
    map_put_uint(&map, MEMBER_LEAVING, member->leaving);
    map_put_uint(&map, MEMBER_DRAINED, member->drained);
    map_put_uint(&map, MEMBER_BENCHED, member->benched);
    map_put_uint(&map, MEMBER_FAULT, member->fault);
    map_put_uint(&map, MEMBER_AWAITED, member->is_awaited);
    map_end(&map);
}

static void get_member(struct field field, struct cluster_map *map) {
    uint64_t index = map_u64(field, MEMBER_INDEX);
    if (index >= map->member_count) {
        field_fail(field);
        return;
    }
    struct member *member = &map->members[index];
    *member = (struct member){.node_id = map_u64(field, MEMBER_NODE_ID)};
    if (!member->node_id) return;
    member->boot_id = map_u64(field, MEMBER_BOOT_ID);
    member->profile = profile_get(map_field(field, MEMBER_PROFILE));
    member->up_since = (uint32_t)map_uint(field, MEMBER_UP_SINCE, map->epoch);
    member->leaving = map_bool(field, MEMBER_LEAVING);
    member->drained = map_bool(field, MEMBER_DRAINED);
    member->benched = map_bool(field, MEMBER_BENCHED);
    member->fault = (enum member_fault)map_uint(field, MEMBER_FAULT, FAULT_LAST);
    member->is_awaited = map_bool(field, MEMBER_AWAITED);
}

static void put_copy(struct buffer *out, uint32_t replica_epoch, uint16_t member, bool flag) {
    wire_put_uint(out, replica_epoch);
    wire_put_uint(out, (member * 2U) + flag);
}

static uint32_t count_copies(struct field array, size_t most) {
    size_t numbers = field_count(array, 2 * most);
    return (uint32_t)(numbers % 2 ? field_fail(array) : numbers / 2);
}

static struct ring_copy get_copy(struct field array, size_t index, uint32_t epoch) {
    uint32_t replica_epoch = (uint32_t)field_uint(field_at(array, 2 * index), epoch);
    uint64_t holder = field_uint(field_at(array, (2 * index) + 1), 2 * RING_MAX_MEMBERS);
    return (struct ring_copy){replica_epoch, (uint16_t)(holder / 2), holder % 2};
}

static void put_row(struct map_writer *map, uint32_t key, const struct plan_row *row) {
    struct buffer *out = map_put_array(map, key, row->count);
    for (uint16_t i = 0; i < row->count; i++) wire_put_uint(out, row->members[i]);
}

static struct plan_row get_row(struct field array) {
    struct plan_row row = {.count = (uint16_t)field_count(array, RING_MAX_COPIES)};
    for (uint16_t i = 0; i < row.count; i++)
        row.members[i] = (uint16_t)field_uint(field_at(array, i), RING_MAX_MEMBERS);
    return row;
}

static void put_away(struct map_writer *map, const struct away_copies *away) {
    struct buffer *out = map_put_array(map, VNODE_AWAY, 2UL * away->count);
    bool is_chain = false;
    for (const struct away_copy *copy = away->copies; copy < away->copies + away->count; copy++) {
        put_copy(out, copy->replica_epoch, copy->member, copy->is_last && !copy->depth);
        is_chain |= copy->depth;
    }
    if (!is_chain) return;
    map_put_array(map, VNODE_AWAY_DEPTHS, away->count);
    for (uint32_t i = 0; i < away->count; i++) wire_put_uint(out, away->copies[i].depth);
}

static struct away_copies get_away(struct field vnode, uint32_t epoch) {
    struct field copies = map_field(vnode, VNODE_AWAY);
    struct field depths = map_field(vnode, VNODE_AWAY_DEPTHS);
    struct away_copies away = {.count = count_copies(copies, RING_MAX_COPIES)};
    size_t depth_count = field_count(depths, away.count);
    for (uint32_t i = 0; i < away.count; i++) {
        struct ring_copy copy = get_copy(copies, i, epoch);
        uint8_t depth = i < depth_count ? (uint8_t)field_uint(field_at(depths, i), UINT8_MAX) : 0;
        away.copies[i] =
            (struct away_copy){copy.replica_epoch, copy.member, copy.in_sync || depth, depth};
    }
    return away;
}

static void put_vnode(struct buffer *out, const struct cluster_map *from, uint32_t vnode) {
    const struct placement *placement = &from->placements[vnode];
    struct map_writer map = map_begin(out);
    map_put_uint(&map, VNODE_NUMBER, vnode);
    map_put_uint(&map, VNODE_PRIMARY_TERM, placement->primary_term);
    map_put_array(&map, VNODE_COPIES, 2UL * placement->count);
    for (const struct ring_copy *copy = placement->copies;
         copy < placement->copies + placement->count; copy++)
        put_copy(out, copy->replica_epoch, copy->member, copy->in_sync);
    put_row(&map, VNODE_PLAN, &from->plan[vnode]);
    if (!plan_row_equal(&from->home[vnode], &from->plan[vnode])) {
        put_row(&map, VNODE_HOME, &from->home[vnode]);
        map_put_uint(&map, VNODE_HOMELESS, !from->home[vnode].count);
    }
    put_away(&map, &from->away[vnode]);
    map_end(&map);
}

static void get_vnode(struct field field, struct cluster_map *map) {
    uint64_t vnode = map_uint(field, VNODE_NUMBER, map->settings.vnodes - 1);
    struct field copies = map_field(field, VNODE_COPIES);
    struct placement *placement = &map->placements[vnode];
    *placement = (struct placement){.primary_term =
                                        (uint32_t)map_uint(field, VNODE_PRIMARY_TERM, map->epoch),
                                    .count = count_copies(copies, RING_COPY_SLOTS)};
    for (uint32_t i = 0; i < placement->count; i++)
        placement->copies[i] = get_copy(copies, i, map->epoch);
    map->plan[vnode] = get_row(map_field(field, VNODE_PLAN));
    map->home[vnode] = get_row(map_field(field, VNODE_HOME));
    if (!map->home[vnode].count && !map_bool(field, VNODE_HOMELESS))
        map->home[vnode] = map->plan[vnode];
    map->away[vnode] = get_away(field, map->epoch);
}

static bool member_differs(const struct cluster_map *base, const struct cluster_map *map,
                           uint16_t index) {
    return !base || index >= base->member_count ||
           !member_equal(&base->members[index], &map->members[index]);
}

static bool vnode_differs(const struct cluster_map *base, const struct cluster_map *map,
                          uint32_t vnode) {
    return !base || !cluster_map_same_vnode(base, map, vnode);
}

void cluster_map_put(struct buffer *out, const struct cluster_map *base,
                     const struct cluster_map *map) {
    struct map_writer writer = map_begin(out);
    map_put_uint(&writer, MAP_EPOCH, map->epoch);
    settings_put(map_put_key(&writer, MAP_SETTINGS), &map->settings);
    map_put_uint(&writer, MAP_COPIES_ORDERED, map->copies_ordered);
    map_put_uint(&writer, MAP_VALUE_LIMIT_ORDERED, map->value_limit_ordered);
    features_put(&writer, MAP_FEATURES, &map->features);
    map_put_uint(&writer, MAP_FOUNDED_S, map->founded_s);
    voter_set_put(&writer, MAP_VOTERS, &map->voters);
    map_put_uint(&writer, MAP_MEMBER_COUNT, map->member_count);

    size_t count = 0;
    for (uint16_t i = 0; i < map->member_count; i++) count += member_differs(base, map, i);
    map_put_array(&writer, MAP_MEMBERS, count);
    for (uint16_t i = 0; i < map->member_count; i++)
        if (member_differs(base, map, i)) put_member(out, i, &map->members[i]);

    count = 0;
    for (uint32_t i = 0; i < map->settings.vnodes; i++) count += vnode_differs(base, map, i);
    map_put_array(&writer, MAP_VNODES, count);
    for (uint32_t i = 0; i < map->settings.vnodes; i++)
        if (vnode_differs(base, map, i)) put_vnode(out, map, i);
    map_end(&writer);
}

struct cluster_map *cluster_map_get(struct field field, const struct cluster_map *base) {
    uint32_t epoch = (uint32_t)map_uint(field, MAP_EPOCH, UINT32_MAX - 1);
    struct cluster_settings settings = settings_get(map_field(field, MAP_SETTINGS));
    if (base && (epoch != base->epoch + 1 || settings.vnodes != base->settings.vnodes))
        field_fail(field);
    if (!field_is_good(field)) return NULL;
    struct cluster_map *map = base ? cluster_map_copy(base) : cluster_map_create(&settings);
    map->epoch = epoch;
    map->settings = settings;
    map->copies_ordered = map_bool(field, MAP_COPIES_ORDERED);
    map->value_limit_ordered = map_bool(field, MAP_VALUE_LIMIT_ORDERED);
    map->features = features_get(map_field(field, MAP_FEATURES));
    map->founded_s = map_u64(field, MAP_FOUNDED_S);
    map->voters = voter_set_get(map_field(field, MAP_VOTERS));
    uint64_t member_count = map_uint(field, MAP_MEMBER_COUNT, RING_MAX_MEMBERS);
    while (map->member_count < member_count) cluster_map_grow(map);
    struct field members = map_field(field, MAP_MEMBERS);
    for (size_t i = 0; i < field_count(members, RING_MAX_MEMBERS); i++)
        get_member(field_at(members, i), map);
    struct field vnodes = map_field(field, MAP_VNODES);
    for (size_t i = 0; i < field_count(vnodes, RING_VNODES); i++)
        get_vnode(field_at(vnodes, i), map);
    if (field_is_good(field) && (!base || cluster_map_may_follow(base, map)) &&
        cluster_map_derive(map))
        return map;
    field_fail(field);
    cluster_map_destroy(map);
    return NULL;
}
