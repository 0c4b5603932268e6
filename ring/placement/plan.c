#include "ring/placement/plan.h"

#include <stdlib.h>

typedef uint64_t weigher(const struct member *member);

static uint64_t weight_if_awaited(const struct member *member) {
    return member->is_awaited ? member_home_weight(member) : member_weight(member);
}

/* Rewrites `rows` from what they hold, moving as little as it can. */
static void run_planner(const struct cluster_map *map, weigher *weigh, struct plan_row *rows) {
    struct plan_member *members = must_calloc(map->member_count + 1U, sizeof *members);
    for (uint16_t i = 0; i < map->member_count; i++) {
        members[i].weight = weigh(&map->members[i]);
        for (uint16_t first = 0; first <= i && !members[i].zone; first++)
            if (members_share_zone(&map->members[i], &map->members[first]))
                members[i].zone = first + 1U;
    }
    planner_plan(members, map->member_count, map->settings.copies, rows, map->settings.vnodes);
    free(members);
}

static bool has_return(const struct cluster_map *old, const struct cluster_map *next) {
    for (uint16_t i = 0; i < old->member_count; i++)
        if (member_is_absent(&old->members[i]) && member_weight(&next->members[i])) return true;
    return false;
}

/* The present member with the fewest vnodes to stand in for, by weight; or RING_NOBODY. */
static uint16_t pick_stand_in(const struct cluster_map *map, const uint32_t *taken) {
    uint16_t best = RING_NOBODY;
    double best_load = 0;
    for (uint16_t i = 0; i < map->member_count; i++) {
        uint64_t weight = member_weight(&map->members[i]);
        double load = weight ? (taken[i] + 1.0) / (double)weight : 0;
        if (!weight || (best != RING_NOBODY && load >= best_load)) continue;
        best = i;
        best_load = load;
    }
    return best;
}

static void keep_present(const struct cluster_map *map, struct plan_row *row) {
    struct plan_row all = *row;
    *row = (struct plan_row){0};
    for (uint16_t i = 0; i < all.count; i++)
        if (member_weight(&map->members[all.members[i]]))
            row->members[row->count++] = all.members[i];
}

static void leave_out_awaited(const struct cluster_map *old, struct cluster_map *next) {
    uint32_t taken[RING_MAX_MEMBERS] = {0};
    for (uint32_t vnode = 0; vnode < next->settings.vnodes; vnode++) {
        struct plan_row *row = &next->plan[vnode];
        keep_present(next, row);
        if (row->count) continue;
        *row = old->plan[vnode];
        keep_present(next, row);
        uint16_t stand_in = row->count ? row->members[0] : pick_stand_in(next, taken);
        if (stand_in == RING_NOBODY) continue;
        *row = (struct plan_row){1, {stand_in}};
        taken[stand_in]++;
    }
}

void plan_update(const struct cluster_map *old, struct cluster_map *next) {
    size_t size = next->settings.vnodes * sizeof *next->plan;
    bool has_absent = false;
    bool has_awaited = false;
    for (uint16_t i = 0; i < next->member_count; i++) {
        CHECK(!next->members[i].is_awaited || member_is_absent(&next->members[i]));
        has_absent |= member_is_absent(&next->members[i]);
        has_awaited |= next->members[i].is_awaited;
    }
    if (has_absent) run_planner(next, member_home_weight, next->home);
    if (has_return(old, next)) memcpy(next->plan, next->home, size);
    run_planner(next, weight_if_awaited, next->plan);
    if (!has_absent) memcpy(next->home, next->plan, size);
    if (has_awaited) leave_out_awaited(old, next);
}
