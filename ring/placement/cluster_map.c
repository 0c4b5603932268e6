#include "ring/placement/cluster_map.h"

#include <stdlib.h>

struct cluster_map *cluster_map_create(const struct cluster_settings *settings) {
    struct cluster_map *map = must_calloc(1, sizeof *map);
    map->settings = *settings;
    map->members = must_calloc(1, sizeof *map->members);
    map->placements = must_calloc(settings->vnodes, sizeof *map->placements);
    map->plan = must_calloc(settings->vnodes, sizeof *map->plan);
    map->home = must_calloc(settings->vnodes, sizeof *map->home);
    map->away = must_calloc(settings->vnodes, sizeof *map->away);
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
    copy->home = duplicate(map->home, vnodes, sizeof *copy->home);
    copy->away = duplicate(map->away, vnodes, sizeof *copy->away);
    copy->counts = NULL;
    return copy;
}

void cluster_map_destroy(struct cluster_map *map) {
    if (!map) return;
    free(map->members);
    free(map->placements);
    free(map->plan);
    free(map->home);
    free(map->away);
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
    CHECK(index < RING_MAX_MEMBERS);
    map->members = must_realloc(map->members, ++map->member_count, sizeof(struct member));
    map->members[index] = (struct member){0};
    return index;
}

bool cluster_map_refuses(const struct cluster_map *map, struct cluster_settings own, char *text,
                         size_t capacity) {
    if (map->copies_ordered) own.copies = map->settings.copies;
    if (map->value_limit_ordered) own.max_value_bytes = map->settings.max_value_bytes;
    return settings_differ(&own, &map->settings, text, capacity);
}

/* One boot has one profile. */
bool member_equal(const struct member *a, const struct member *b) {
    return a->node_id == b->node_id && a->boot_id == b->boot_id && a->up_since == b->up_since &&
           a->leaving == b->leaving && a->drained == b->drained && a->benched == b->benched &&
           a->fault == b->fault && a->is_awaited == b->is_awaited;
}

bool cluster_map_same_members(const struct cluster_map *a, const struct cluster_map *b) {
    if (a->member_count != b->member_count || a->settings.copies != b->settings.copies ||
        a->copies_ordered != b->copies_ordered ||
        a->settings.max_value_bytes != b->settings.max_value_bytes ||
        a->value_limit_ordered != b->value_limit_ordered ||
        a->features.level != b->features.level || !voter_set_equal(&a->voters, &b->voters))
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

static bool away_copies_equal(const struct away_copies *a, const struct away_copies *b) {
    if (a->count != b->count) return false;
    for (uint32_t i = 0; i < a->count; i++) {
        const struct away_copy *x = &a->copies[i];
        const struct away_copy *y = &b->copies[i];
        if (x->replica_epoch != y->replica_epoch || x->member != y->member ||
            x->is_last != y->is_last || x->depth != y->depth)
            return false;
    }
    return true;
}

bool cluster_map_same_vnode(const struct cluster_map *a, const struct cluster_map *b,
                            uint32_t vnode) {
    return placement_equal(&a->placements[vnode], &b->placements[vnode]) &&
           away_copies_equal(&a->away[vnode], &b->away[vnode]) &&
           plan_row_equal(&a->plan[vnode], &b->plan[vnode]) &&
           plan_row_equal(&a->home[vnode], &b->home[vnode]);
}

static bool counts_for_upgrade(const struct member *member) {
    return member->node_id && !member_is_retired(member);
}

struct features cluster_map_common_features(const struct cluster_map *map) {
    const struct features *oldest = NULL;
    for (const struct member *member = map->members; member < map->members + map->member_count;
         member++)
        if (counts_for_upgrade(member) &&
            (!oldest || member->profile.features.level < oldest->level))
            oldest = &member->profile.features;
    return oldest ? *oldest : map->features;
}

bool cluster_map_is_mixed(const struct cluster_map *map) {
    const struct node_profile *first = NULL;
    for (const struct member *member = map->members; member < map->members + map->member_count;
         member++) {
        if (!counts_for_upgrade(member)) continue;
        if (!first) first = &member->profile;
        if (strcmp(first->version, member->profile.version) != 0 ||
            first->features.level != member->profile.features.level)
            return true;
    }
    return false;
}

static bool names_only_members(const struct cluster_map *map, uint32_t vnode) {
    const struct plan_row *home = &map->home[vnode];
    for (uint16_t i = 0; i < home->count; i++)
        if (home->members[i] >= map->member_count || plan_row_find(home, home->members[i]) != i)
            return false;
    for (uint32_t i = 0; i < map->away[vnode].count; i++)
        if (map->away[vnode].copies[i].member >= map->member_count) return false;
    return true;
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
        map->counts[row->members[i]].missing += !has_it;
        in_place &= has_it;
    }
    map->misplaced += !in_place;
    map->exposed += in_sync < row->count;
    return true;
}

static bool is_well_formed(const struct cluster_map *map, uint16_t index) {
    const struct member *member = &map->members[index];
    if (!member->node_id) return true;
    return member->boot_id && cluster_map_find(map, member->node_id) == index &&
           (!member->benched || member->up_since) &&
           (!member->is_awaited || member_is_absent(member));
}

bool cluster_map_may_follow(const struct cluster_map *base, const struct cluster_map *next) {
    if (next->member_count < base->member_count) return false;
    for (uint16_t i = 0; i < base->member_count; i++) {
        const struct member *before = &base->members[i];
        if (before->up_since && (next->members[i].node_id != before->node_id ||
                                 !member_continues(before, &next->members[i])))
            return false;
    }
    return true;
}

bool cluster_map_derive(struct cluster_map *map) {
    map->counts = must_calloc(map->member_count + 1U, sizeof *map->counts);
    map->misplaced = map->exposed = map->unsteady = map->awaited = 0;
    for (uint16_t i = 0; i < map->member_count; i++) {
        const struct member *member = &map->members[i];
        map->unsteady += member->up_since && (member->leaving || member->benched);
        map->awaited += member->is_awaited;
        if (!is_well_formed(map, i)) return false;
    }
    for (uint32_t vnode = 0; vnode < map->settings.vnodes; vnode++)
        if (!count_vnode(map, vnode) || !names_only_members(map, vnode)) return false;
    return true;
}
