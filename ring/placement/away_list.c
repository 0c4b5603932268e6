#include "ring/placement/away_list.h"

static const struct member *member_of(const struct vnode_move *move, uint16_t index) {
    return &move->map->members[index];
}

/* A last copy is worth fetching even from a member that is not meant to hold the vnode. */
static bool is_worth_keeping(const struct vnode_move *move, struct away_copy copy) {
    return copy.is_last || plan_row_includes(&move->map->home[move->vnode], copy.member);
}

static bool may_still_catch_up(const struct vnode_move *move, struct away_copy copy) {
    const struct member *member = member_of(move, copy.member);
    return is_worth_keeping(move, copy) && !move_was_in_sync(move, copy.member) &&
           member_continues(&move->old_map->members[copy.member], member) &&
           (member_weight(member) || member_may_catch_up(member));
}

/* What stands between a last copy and the vnode as it is now, from least to most. */
enum chain { CHAIN_CLEAR, CHAIN_GIVEN_UP, CHAIN_EXPECTED };

static enum chain judge_link(const struct member *member) {
    return member_weight(member) || member->is_awaited ? CHAIN_EXPECTED : CHAIN_GIVEN_UP;
}

/* What the copies that are lost in this epoch add to the chain. CHAIN_CLEAR if none can return. */
static enum chain judge_lost_copies(const struct vnode_move *move) {
    enum chain chain = CHAIN_CLEAR;
    for (uint32_t i = 0; i < move->old->count && move->lost_every_copy; i++) {
        const struct member *member = member_of(move, move->old->copies[i].member);
        if (move->old->copies[i].in_sync && member_may_catch_up(member))
            chain = MAX_OF(chain, judge_link(member));
    }
    return chain;
}

static enum chain judge_chain(const struct vnode_move *move, struct away_copy copy) {
    enum chain chain = judge_lost_copies(move);
    if (move->lost_every_copy && chain == CHAIN_CLEAR) return CHAIN_GIVEN_UP;
    for (uint32_t i = 0; i < move->away->count; i++) {
        struct away_copy link = move->away->copies[i];
        if (link.is_last && link.depth < copy.depth &&
            (may_still_catch_up(move, link) || move_was_in_sync(move, link.member)))
            chain = MAX_OF(chain, judge_link(member_of(move, link.member)));
    }
    return chain;
}

static bool is_ready_with(const struct vnode_move *move, uint16_t index, enum chain chain) {
    const struct away_copy *copy = away_copies_find(move->away, index);
    return copy && copy->is_last && member_weight(member_of(move, index)) &&
           member_continues(&move->old_map->members[index], member_of(move, index)) &&
           judge_chain(move, *copy) == chain;
}

bool away_list_brings(const struct vnode_move *move, uint16_t member) {
    return is_ready_with(move, member, CHAIN_CLEAR);
}

bool away_list_holds_back(const struct vnode_move *move, uint16_t member) {
    return is_ready_with(move, member, CHAIN_EXPECTED);
}

/* A copy is out of turn if its member is given the vnode before the copies ahead of it are back. */
static bool is_out_of_turn(const struct vnode_move *move, struct away_copy copy) {
    const struct ring_copy *given = placement_find(move->new, copy.member);
    if (!copy.is_last || !given) return false;
    bool starts_vnode = given == move->new->copies && given->replica_epoch == move->map->epoch;
    return judge_chain(move, copy) != CHAIN_CLEAR || (copy.depth && starts_vnode);
}

/* Makes a listed copy what it is in the new epoch, and returns whether it stays listed. What a copy
 * has missed is known only to the copies that stayed, and goes away with them. Once a last copy is
 * restored, only those behind it have more to bring, and those of its stand-in lack far too much.
 */
static bool carry_over(const struct vnode_move *move, struct away_copy *copy) {
    if (!copy->is_last && (move->restored || move->lost_every_copy)) return false;
    if (move->lost_every_copy && judge_lost_copies(move) == CHAIN_CLEAR) return false;
    if (is_out_of_turn(move, *copy) || is_ready_with(move, copy->member, CHAIN_GIVEN_UP))
        return false;
    if (move->restored && copy->depth <= move->restored->depth)
        *copy = (struct away_copy){.replica_epoch = copy->replica_epoch, .member = copy->member};
    if (move->lost_every_copy && ++copy->depth == UINT8_MAX) return false;
    return may_still_catch_up(move, *copy);
}

static bool is_last_copy(const struct vnode_move *move, uint16_t member) {
    const struct away_copy *copy = away_copies_find(move->away, member);
    return copy && copy->is_last;
}

/* A last copy that has caught up has all that the other copies in sync have, and more. */
static bool loses_a_fuller_copy(const struct vnode_move *move) {
    for (uint32_t i = 0; i < move->away->count && move->lost_every_copy; i++) {
        uint16_t member = move->away->copies[i].member;
        if (is_last_copy(move, member) && move_was_in_sync(move, member) &&
            member_may_catch_up(member_of(move, member)))
            return true;
    }
    return false;
}

/* Whether the list can do without this copy: a chain needs only one of each depth. */
static bool is_spare(const struct away_copy *copies, uint32_t at) {
    for (uint32_t i = 0; i < at; i++)
        if (copies[i].is_last && copies[i].depth == copies[at].depth) return true;
    return !copies[at].is_last;
}

static struct away_copies shorten(struct away_copy *copies, uint32_t count) {
    while (count > RING_MAX_COPIES) {
        uint32_t at = count - 1;
        while (at && !is_spare(copies, at)) at--;
        memmove(copies + at, copies + at + 1, (--count - at) * sizeof *copies);
    }
    struct away_copies away = {.count = count};
    memcpy(away.copies, copies, count * sizeof *copies);
    return away;
}

void away_list_update(const struct vnode_move *move) {
    struct away_copy copies[RING_MAX_COPIES + RING_COPY_SLOTS];
    uint32_t count = 0;
    for (uint32_t i = 0; i < move->away->count; i++) {
        copies[count] = move->away->copies[i];
        count += carry_over(move, &copies[count]);
    }
    for (uint32_t i = 0; i < move->old->count && !move->restored; i++) {
        const struct ring_copy *copy = &move->old->copies[i];
        if (!copy->in_sync || placement_find(move->new, copy->member)) continue;
        bool was_last = is_last_copy(move, copy->member);
        struct away_copy gone = {copy->replica_epoch, copy->member,
                                 move->lost_every_copy || was_last, 0};
        if (was_last && !move->lost_every_copy)
            gone.depth = away_copies_find(move->away, copy->member)->depth;
        if (is_worth_keeping(move, gone) && member_may_catch_up(member_of(move, copy->member)) &&
            (was_last || !loses_a_fuller_copy(move)))
            copies[count++] = gone;
    }
    *move->away = shorten(copies, count);
}
