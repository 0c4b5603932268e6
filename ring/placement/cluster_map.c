#include "ring/placement/cluster_map.h"

#include <stdlib.h>

struct cluster_map *cluster_map_create(const struct cluster_settings *settings) {
    struct cluster_map *map = must_calloc(1, sizeof *map);
    map->settings = *settings;
    map->members = must_calloc(1, sizeof *map->members);
    map->placements = must_calloc(settings->vnodes, sizeof *map->placements);
    map->plan = must_calloc(settings->vnodes, sizeof *map->plan);
    return map;
}

static void *duplicate(const void *items, size_t count, size_t size) {
    return memcpy(must_realloc(NULL, count + 1, size), items, count * size);
}

struct cluster_map *cluster_map_copy(const struct cluster_map *map) {
    struct cluster_map *copy = duplicate(map, 1, sizeof *map);
    uint32_t vnodes = map->settings.vnodes;
    copy->members = duplicate(map->members, map->member_count, sizeof *copy->members);
    copy->placements = duplicate(map->placements, vnodes, sizeof *copy->placements);
    copy->plan = duplicate(map->plan, vnodes, sizeof *copy->plan);
    copy->counts = NULL;
    return copy;
}

void cluster_map_destroy(struct cluster_map *map) {
    if (!map) return;
    free(map->members);
    free(map->placements);
    free(map->plan);
    free(map->counts);
    free(map);
}

uint16_t cluster_map_find(const struct cluster_map *map, uint64_t node_id) {
    for (uint16_t i = 0; i < map->member_count; i++)
        if (map->members[i].node_id == node_id) return i;
    return RING_NOBODY;
}

uint16_t cluster_map_find_name(const struct cluster_map *map, const char *name) {
    uint16_t found = RING_NOBODY;
    for (uint16_t i = 0; i < map->member_count; i++) {
        const struct member *member = &map->members[i];
        if (!member->node_id || strcmp(member->profile.name, name) != 0) continue;
        if (member->up_since) return i;
        found = i;
    }
    return found;
}

uint16_t cluster_map_grow(struct cluster_map *map) {
    uint16_t index = map->member_count;
    if (index == RING_MAX_MEMBERS) return RING_NOBODY;
    map->members = must_realloc(map->members, ++map->member_count, sizeof(struct member));
    map->members[index] = (struct member){0};
    return index;
}

bool cluster_map_refuses(const struct cluster_map *map, struct cluster_settings own, char *text,
                         size_t capacity) {
    if (map->copies_ordered) own.copies = map->settings.copies;
    return settings_differ(&own, &map->settings, text, capacity);
}

/* One boot has one profile. */
static bool member_equal(const struct member *a, const struct member *b) {
    return a->node_id == b->node_id && a->boot_id == b->boot_id && a->up_since == b->up_since &&
           a->leaving == b->leaving && a->drained == b->drained && a->benched == b->benched &&
           a->fault == b->fault;
}

bool cluster_map_same_members(const struct cluster_map *a, const struct cluster_map *b) {
    if (a->member_count != b->member_count || a->settings.copies != b->settings.copies ||
        a->copies_ordered != b->copies_ordered || !voter_set_equal(&a->voters, &b->voters))
        return false;
    for (uint16_t i = 0; i < a->member_count; i++)
        if (!member_equal(&a->members[i], &b->members[i])) return false;
    return true;
}

bool placement_equal(const struct placement *a, const struct placement *b) {
    if (a->primary_term != b->primary_term || a->count != b->count) return false;
    for (uint32_t i = 0; i < a->count; i++) {
        const struct ring_copy *x = &a->copies[i];
        const struct ring_copy *y = &b->copies[i];
        if (x->replica_epoch != y->replica_epoch || x->member != y->member ||
            x->in_sync != y->in_sync)
            return false;
    }
    return true;
}

static void put_member(struct buffer *buffer, const struct member *member) {
    wire_put_uint(buffer, member->node_id);
    if (!member->node_id) return;
    wire_put_uint(buffer, member->boot_id);
    profile_put(buffer, &member->profile);
    wire_put_uint(buffer, member->up_since);
    wire_put_uint(buffer, member->leaving);
    wire_put_uint(buffer, member->drained);
    wire_put_uint(buffer, member->benched);
    wire_put_uint(buffer, member->fault);
}

static struct member get_member(struct wire_reader *reader, uint32_t epoch) {
    struct member member = {.node_id = wire_get_uint(reader, UINT64_MAX)};
    if (!member.node_id) return member;
    member.boot_id = wire_get_uint(reader, UINT64_MAX);
    member.profile = profile_get(reader);
    member.up_since = (uint32_t)wire_get_uint(reader, epoch);
    member.leaving = wire_get_uint(reader, 1);
    member.drained = wire_get_uint(reader, 1);
    member.benched = wire_get_uint(reader, 1);
    member.fault = (enum member_fault)wire_get_uint(reader, FAULT_LEFT);
    return member;
}

static void put_vnode(struct buffer *buffer, const struct cluster_map *map, uint32_t vnode) {
    const struct placement *placement = &map->placements[vnode];
    wire_put_uint(buffer, placement->primary_term);
    wire_put_uint(buffer, placement->count);
    for (uint32_t i = 0; i < placement->count; i++) {
        const struct ring_copy *copy = &placement->copies[i];
        wire_put_uint(buffer, copy->replica_epoch);
        wire_put_uint(buffer, copy->member * 2U + copy->in_sync);
    }
    const struct plan_row *row = &map->plan[vnode];
    wire_put_uint(buffer, row->count);
    for (uint16_t i = 0; i < row->count; i++) wire_put_uint(buffer, row->members[i]);
}

static void get_vnode(struct wire_reader *reader, struct cluster_map *map, uint32_t vnode) {
    struct placement *placement = &map->placements[vnode];
    *placement = (struct placement){.primary_term = (uint32_t)wire_get_uint(reader, map->epoch)};
    placement->count = (uint32_t)wire_get_count(reader, RING_COPY_SLOTS);
    for (uint32_t i = 0; i < placement->count; i++) {
        uint32_t replica_epoch = (uint32_t)wire_get_uint(reader, map->epoch);
        uint64_t holder = wire_get_uint(reader, 2 * RING_MAX_MEMBERS);
        placement->copies[i] =
            (struct ring_copy){replica_epoch, (uint16_t)(holder / 2), holder % 2};
    }
    struct plan_row *row = &map->plan[vnode];
    *row = (struct plan_row){.count = (uint16_t)wire_get_count(reader, RING_MAX_COPIES)};
    for (uint16_t i = 0; i < row->count; i++)
        row->members[i] = (uint16_t)wire_get_uint(reader, RING_MAX_MEMBERS);
}

static bool same_vnode(const struct cluster_map *a, const struct cluster_map *b, uint32_t vnode) {
    const struct plan_row *x = &a->plan[vnode];
    const struct plan_row *y = &b->plan[vnode];
    return placement_equal(&a->placements[vnode], &b->placements[vnode]) && x->count == y->count &&
           memcmp(x->members, y->members, x->count * sizeof *x->members) == 0;
}

/* Changed members, then changed vnodes: each follows its index plus one, and 0 ends the list. */
void cluster_map_put(struct buffer *buffer, const struct cluster_map *base,
                     const struct cluster_map *map) {
    wire_put_uint(buffer, map->epoch);
    settings_put(buffer, &map->settings);
    wire_put_uint(buffer, map->copies_ordered);
    voter_set_put(buffer, &map->voters);
    wire_put_uint(buffer, map->member_count);
    for (uint16_t i = 0; i < map->member_count; i++) {
        if (base && i < base->member_count && member_equal(&base->members[i], &map->members[i]))
            continue;
        wire_put_uint(buffer, i + 1U);
        put_member(buffer, &map->members[i]);
    }
    wire_put_uint(buffer, 0);
    for (uint32_t vnode = 0; vnode < map->settings.vnodes; vnode++) {
        if (base && same_vnode(base, map, vnode)) continue;
        wire_put_uint(buffer, vnode + 1);
        put_vnode(buffer, map, vnode);
    }
    wire_put_uint(buffer, 0);
}

static bool is_up(const struct cluster_map *map, uint16_t member) {
    return member < map->member_count && map->members[member].up_since;
}

/* Counts the vnode in, unless it is ill formed. */
static bool count_vnode(struct cluster_map *map, uint32_t vnode) {
    const struct placement *placement = &map->placements[vnode];
    const struct plan_row *row = &map->plan[vnode];
    uint32_t in_sync = 0;
    for (uint32_t i = 0; i < placement->count; i++) {
        const struct ring_copy *copy = &placement->copies[i];
        if (!is_up(map, copy->member) || !copy->replica_epoch || (i == 0 && !copy->in_sync) ||
            placement_find(placement, copy->member) != copy)
            return false;
        struct vnode_counts *counts = &map->counts[copy->member];
        counts->primaries += i == 0;
        counts->in_sync += copy->in_sync;
        counts->filling += !copy->in_sync;
        in_sync += copy->in_sync;
    }
    bool in_place = row->count && placement->count == row->count &&
                    placement->copies[0].member == row->members[0];
    for (uint16_t i = 0; i < row->count; i++) {
        struct plan_row earlier = *row;
        earlier.count = i;
        if (!is_up(map, row->members[i]) || !member_weight(&map->members[row->members[i]]) ||
            plan_row_includes(&earlier, row->members[i]))
            return false;
        const struct ring_copy *copy = placement_find(placement, row->members[i]);
        bool has_it = copy && copy->in_sync;
        map->counts[row->members[i]].planned++;
        map->counts[row->members[i]].awaited += !has_it;
        in_place &= has_it;
    }
    map->misplaced += !in_place;
    map->exposed += in_sync < row->count;
    return true;
}

static bool count_all(struct cluster_map *map) {
    map->counts = must_calloc(map->member_count + 1U, sizeof *map->counts);
    map->misplaced = map->exposed = map->unsteady = 0;
    for (uint16_t i = 0; i < map->member_count; i++) {
        const struct member *member = &map->members[i];
        map->unsteady += member->up_since && (member->leaving || member->benched);
    }
    for (uint32_t vnode = 0; vnode < map->settings.vnodes; vnode++)
        if (!count_vnode(map, vnode)) return false;
    return true;
}

struct cluster_map *cluster_map_get(struct wire_reader *reader, const struct cluster_map *base) {
    uint32_t epoch = (uint32_t)wire_get_uint(reader, UINT32_MAX - 1);
    struct cluster_settings settings = settings_get(reader);
    if (base && (epoch != base->epoch + 1 || settings.vnodes != base->settings.vnodes))
        wire_fail(reader);
    if (reader->failed) return NULL;
    struct cluster_map *map = base ? cluster_map_copy(base) : cluster_map_create(&settings);
    map->epoch = epoch;
    map->settings = settings;
    map->copies_ordered = wire_get_uint(reader, 1);
    map->voters = voter_set_get(reader);
    uint64_t member_count = wire_get_uint(reader, RING_MAX_MEMBERS);
    while (map->member_count < member_count) cluster_map_grow(map);
    for (uint64_t next; (next = wire_get_uint(reader, member_count));)
        map->members[next - 1] = get_member(reader, epoch);
    for (uint64_t next; (next = wire_get_uint(reader, settings.vnodes));)
        get_vnode(reader, map, (uint32_t)next - 1);
    if (!reader->failed && count_all(map)) return map;
    wire_fail(reader);
    cluster_map_destroy(map);
    return NULL;
}
