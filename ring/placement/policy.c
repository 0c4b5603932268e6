#include "ring/placement/policy.h"

#include <stdlib.h>

void policy_plan(struct cluster_map *map) {
    struct plan_member *members = must_calloc(map->member_count + 1U, sizeof *members);
    for (uint16_t i = 0; i < map->member_count; i++) {
        members[i].weight = member_weight(&map->members[i]);
        for (uint16_t first = 0; first <= i && !members[i].zone; first++)
            if (members_share_zone(&map->members[i], &map->members[first]))
                members[i].zone = first + 1U;
    }
    planner_plan(members, map->member_count, map->settings.copies, map->plan, map->settings.vnodes);
    free(members);
}

void policy_accept_fill(struct cluster_map *next, const struct fill_report *fill,
                        uint16_t reporter) {
    if (fill->vnode >= next->settings.vnodes) return;
    struct placement *placement = &next->placements[fill->vnode];
    if (placement->primary_term != fill->primary_term || placement->copies[0].member != reporter)
        return;
    for (uint32_t i = 1; i < placement->count; i++) {
        struct ring_copy *copy = &placement->copies[i];
        if (copy->member == fill->member && copy->replica_epoch == fill->replica_epoch)
            copy->in_sync = true;
    }
}

/* One vnode on its way from one epoch to the next. */
struct vnode_move {
    const struct cluster_map *map;
    const struct placement *old;
    const struct plan_row *row;
    struct placement *new;
};

static bool was_in_sync(const struct vnode_move *move, uint16_t member) {
    const struct ring_copy *copy = placement_find(move->old, member);
    return copy && copy->in_sync;
}

static void drop_copy(struct placement *placement, uint32_t at) {
    placement->count--;
    for (uint32_t i = at; i < placement->count; i++)
        placement->copies[i] = placement->copies[i + 1];
    placement->copies[placement->count] = (struct ring_copy){0};
}

/* Fills that the old primary reported in this very epoch are void. */
static void promote(const struct vnode_move *move, uint32_t at) {
    struct placement *new = move->new;
    struct ring_copy chosen = new->copies[at];
    new->copies[at] = new->copies[0];
    new->copies[0] = chosen;
    new->primary_term = move->map->epoch;
    for (uint32_t i = 1; i < new->count; i++)
        new->copies[i].in_sync = was_in_sync(move, new->copies[i].member);
}

/* How well a copy would do as the primary; 0 if it cannot be. */
static uint32_t fitness(const struct vnode_move *move, uint32_t at) {
    uint16_t index = move->new->copies[at].member;
    const struct member *member = &move->map->members[index];
    if (!member->up_since || !was_in_sync(move, index)) return 0;
    if (member->benched) return 1;
    if (at == 0) return 5;
    if (!plan_row_includes(move->row, index)) return 2;
    return move->row->members[0] == index ? 4 : 3;
}

static void fail_over(const struct vnode_move *move) {
    struct placement *new = move->new;
    uint32_t best = 0;
    for (uint32_t i = 1; i < new->count; i++)
        if (fitness(move, i) > fitness(move, best)) best = i;
    if (!new->count || !fitness(move, best)) {
        *new = (struct placement){0};
        if (!move->row->count) return;
        uint32_t epoch = move->map->epoch;
        *new = (struct placement){epoch, 1, {{epoch, move->row->members[0], true}}};
        return;
    }
    if (best) promote(move, best);

    /* Under a primary that cannot hear of it, dropping a backup would free no write. */
    const struct member *primary = &move->map->members[new->copies[0].member];
    bool is_out_of_reach = primary->benched && primary->fault == FAULT_UNREACHABLE;
    for (uint32_t i = new->count - 1; i > 0; i--) {
        const struct ring_copy *copy = &new->copies[i];
        const struct member *member = &move->map->members[copy->member];
        bool is_needless = !copy->in_sync && !plan_row_includes(move->row, copy->member);
        bool may_stay = !best && copy->in_sync && (member_may_back_up(member) || is_out_of_reach);
        bool is_unfit = member->benched && !may_stay;
        if (!member->up_since || is_unfit || is_needless) drop_copy(new, i);
    }
}

/* Once every planned copy has been in sync for an epoch, switches to them and drops the rest. */
static void finish_move(const struct vnode_move *move) {
    struct placement *new = move->new;
    for (uint16_t i = 0; i < move->row->count; i++)
        if (!was_in_sync(move, move->row->members[i])) return;
    uint32_t at = (uint32_t)(placement_find(new, move->row->members[0]) - new->copies);
    if (at) promote(move, at);
    for (uint32_t i = new->count - 1; i > 0; i--)
        if (!plan_row_includes(move->row, new->copies[i].member)) drop_copy(new, i);
}

static void add_copies(const struct vnode_move *move) {
    struct placement *new = move->new;
    for (uint16_t i = 0; i < move->row->count; i++) {
        uint16_t member = move->row->members[i];
        if (placement_find(new, member) || placement_find(move->old, member)) continue;
        /* With every slot taken, more are in sync than the plan needs. */
        for (uint32_t at = new->count - 1; at > 0 && new->count == RING_COPY_SLOTS; at--) {
            uint32_t in_sync = 0;
            for (uint32_t j = 0; j < new->count; j++) in_sync += new->copies[j].in_sync;
            if (in_sync <= move->row->count) return;
            if (!plan_row_includes(move->row, new->copies[at].member)) drop_copy(new, at);
        }
        new->copies[new->count++] = (struct ring_copy){move->map->epoch, member, false};
    }
}

bool policy_place(const struct cluster_map *old, struct cluster_map *next) {
    bool changed = false;
    for (uint32_t vnode = 0; vnode < next->settings.vnodes; vnode++) {
        struct vnode_move move = {next, &old->placements[vnode], &next->plan[vnode],
                                  &next->placements[vnode]};
        fail_over(&move);
        if (move.row->count) {
            finish_move(&move);
            add_copies(&move);
        }
        changed |= !placement_equal(move.old, move.new);
    }
    return changed;
}
