#include "ring/placement/policy.h"

#include "ring/placement/away_list.h"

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
        new->copies[i].in_sync = move_was_in_sync(move, new->copies[i].member);
}

/* How well a copy would do as the primary; 0 if it cannot be. */
static uint32_t fitness(const struct vnode_move *move, uint32_t at) {
    uint16_t index = move->new->copies[at].member;
    const struct member *member = &move->map->members[index];
    if (!member->up_since || !move_was_in_sync(move, index)) return 0;
    if (member->benched) return 1;
    if (at == 0) return 5;
    if (!plan_row_includes(&move->row, index)) return 2;
    return move->row.members[0] == index ? 4 : 3;
}

static bool is_wanted(const struct vnode_move *move, uint16_t index) {
    return plan_row_includes(&move->row, index) || away_list_brings(move, index);
}

/* Nodes that will save their items do not hand over a last copy that fits nowhere. They do hand
 * over a stand-in's, which is small, and alone knows what the copy before it has missed. */
static bool leaves_with_its_holders(const struct vnode_move *move) {
    if (away_copies_have_last(move->away)) return false;
    for (uint32_t i = 0; i < move->new->count; i++) {
        const struct member *member = &move->map->members[move->new->copies[i].member];
        if (fitness(move, i) &&
            !(member->leaving && member->is_awaited && member->profile.saves_items))
            return false;
    }
    return move->row.count;
}

/* Leaves out the planned members whose last copies must wait. If that is all of them, the vnode
 * stays where it is or goes to any other member, unless there is none. */
static void spare_last_copies(struct vnode_move *move) {
    if (!move->away->count) return;
    const struct plan_row *planned = &move->map->plan[move->vnode];
    struct plan_row row = {0};
    for (uint16_t i = 0; i < planned->count; i++)
        if (!away_list_holds_back(move, planned->members[i]))
            row.members[row.count++] = planned->members[i];
    uint16_t member_count = move->map->member_count;
    for (uint32_t i = 0; i <= member_count && planned->count && !row.count; i++) {
        uint16_t index = move->new->copies[0].member;
        if (i) index = (uint16_t)((move->vnode + i) % member_count);
        if (member_weight(&move->map->members[index]) && !away_list_holds_back(move, index))
            row = (struct plan_row){1, {index}};
    }
    move->row = row.count ? row : *planned;
}

static void fail_over(struct vnode_move *move) {
    struct placement *new = move->new;
    uint32_t best = 0;
    for (uint32_t i = 1; i < new->count; i++)
        if (fitness(move, i) > fitness(move, best)) best = i;
    if (!new->count || !fitness(move, best) || leaves_with_its_holders(move)) {
        move->lost_every_copy = new->count > 0;
        *new = (struct placement){0};
        spare_last_copies(move);
        if (!move->row.count) return;
        uint32_t epoch = move->map->epoch;
        *new = (struct placement){epoch, 1, {{epoch, move->row.members[0], true}}};
        return;
    }
    if (best) promote(move, best);

    /* Under a primary that cannot hear of it, dropping a backup would free no write. */
    const struct member *primary = &move->map->members[new->copies[0].member];
    bool is_out_of_reach = primary->benched && primary->fault == FAULT_UNREACHABLE;
    for (uint32_t i = new->count - 1; i > 0; i--) {
        const struct ring_copy *copy = &new->copies[i];
        const struct member *member = &move->map->members[copy->member];
        bool is_needless = !copy->in_sync && !is_wanted(move, copy->member);
        bool may_stay = !best && copy->in_sync && (member_may_back_up(member) || is_out_of_reach);
        bool is_unfit = member->benched && !may_stay;
        if (!member->up_since || is_unfit || is_needless) drop_copy(new, i);
    }
}

/* Once every planned copy has been in sync for an epoch, switches to them and drops the rest. */
static void finish_move(const struct vnode_move *move) {
    struct placement *new = move->new;
    for (uint32_t i = 0; i < move->away->count; i++)
        if (away_list_brings(move, move->away->copies[i].member)) return;
    for (uint16_t i = 0; i < move->row.count; i++)
        if (!move_was_in_sync(move, move->row.members[i])) return;
    uint32_t at = (uint32_t)(placement_find(new, move->row.members[0]) - new->copies);
    if (at) promote(move, at);
    for (uint32_t i = new->count - 1; i > 0; i--)
        if (!plan_row_includes(&move->row, new->copies[i].member)) drop_copy(new, i);
}

static void add_copy(const struct vnode_move *move, uint16_t member) {
    struct placement *new = move->new;
    if (placement_find(new, member) || placement_find(move->old, member)) return;
    /* With every slot taken, more are in sync than the plan needs. */
    for (uint32_t at = new->count - 1; at > 0 && new->count == RING_COPY_SLOTS; at--) {
        uint32_t in_sync = 0;
        for (uint32_t j = 0; j < new->count; j++) in_sync += new->copies[j].in_sync;
        if (in_sync <= move->row.count) return;
        if (!is_wanted(move, new->copies[at].member)) drop_copy(new, at);
    }
    if (new->count < RING_COPY_SLOTS)
        new->copies[new->count++] = (struct ring_copy){move->map->epoch, member, false};
}

static void add_copies(const struct vnode_move *move) {
    for (uint32_t i = 0; i < move->away->count; i++)
        if (away_list_brings(move, move->away->copies[i].member))
            add_copy(move, move->away->copies[i].member);
    for (uint16_t i = 0; i < move->row.count; i++) add_copy(move, move->row.members[i]);
}

/* After a vnode began again empty, a copy from before that has caught up has more than the others.
 * It becomes the primary, and they are dropped, to be filled from it. Returns it, if that was now.
 */
static const struct away_copy *restore_from_last_copy(const struct vnode_move *move) {
    struct placement *new = move->new;
    const struct away_copy *last = NULL;
    for (const struct away_copy *copy = move->away->copies;
         copy < move->away->copies + move->away->count; copy++) {
        const struct ring_copy *kept = placement_find(new, copy->member);
        if (copy->is_last && kept && move_was_in_sync(move, copy->member) &&
            !move->map->members[copy->member].benched && (!last || kept == new->copies))
            last = copy;
    }
    if (!last || move->lost_every_copy) return NULL;
    uint32_t at = (uint32_t)(placement_find(new, last->member) - new->copies);
    if (at) promote(move, at);
    for (uint32_t i = new->count - 1; i > 0; i--)
        if (new->copies[i].in_sync) drop_copy(new, i);
    return last;
}

bool policy_place(const struct cluster_map *old, struct cluster_map *next) {
    bool changed = false;
    for (uint32_t vnode = 0; vnode < next->settings.vnodes; vnode++) {
        struct vnode_move move = {.old_map = old,
                                  .map = next,
                                  .old = &old->placements[vnode],
                                  .vnode = vnode,
                                  .row = next->plan[vnode],
                                  .new = &next->placements[vnode],
                                  .away = &next->away[vnode]};
        spare_last_copies(&move);
        fail_over(&move);
        move.restored = restore_from_last_copy(&move);
        if (!move.restored && move.row.count) {
            finish_move(&move);
            add_copies(&move);
        }
        away_list_update(&move);
        changed |= !cluster_map_same_vnode(old, next, vnode);
    }
    return changed;
}
