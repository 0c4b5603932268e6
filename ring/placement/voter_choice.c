#include "ring/placement/voter_choice.h"

/* A candidate's cost for the next vote: lower is better, and each term outweighs those below it. */
enum {
    COST_NOT_FAVOURITE = 1,
    COST_NEW_VOTER = 2,
    COST_WEIGHTLESS = 4,
    COST_PER_ZONE_MATE = 8,
    COST_UNFIT = 100,
    COST_BARRED = 1000,
};

struct voter_selection {
    const struct cluster_map *map;
    const bool *cannot_save;
    uint64_t favourite;

    const struct member *chosen[VOTERS_MAX];
    uint32_t count, fit, weightless; /* of the voters */
    uint32_t fullest_zone;           /* how many voters it has */
};

static bool is_fit(const struct voter_selection *selection, uint16_t index) {
    const struct member *member = &selection->map->members[index];
    return member->up_since && !member->benched && !member->leaving &&
           !selection->cannot_save[index];
}

static uint32_t count_zone_mates(const struct voter_selection *selection,
                                 const struct member *member) {
    uint32_t count = 0;
    for (uint32_t i = 0; i < selection->count; i++)
        count += members_share_zone(member, selection->chosen[i]);
    return count;
}

/* One that leaves may only be the third, since the other two must do without it. */
static uint32_t unfit_cost(const struct voter_selection *selection, const struct member *member) {
    bool may_stay = voter_set_includes(&selection->map->voters, member->node_id) &&
                    selection->count < 3 && !member_is_retired(member) &&
                    (!member->leaving || selection->fit == 2);
    return may_stay ? COST_UNFIT + (2U * !member->up_since) + member->leaving : COST_BARRED;
}

static bool weightless_may_vote(const struct voter_selection *selection,
                                const struct member *member) {
    if (!selection->count || !selection->chosen[0]->profile.weight) return true;
    if (selection->count < 3) return !selection->weightless;
    return selection->weightless < 2 && member->profile.zone[0] &&
           !count_zone_mates(selection, member);
}

static uint32_t candidate_cost(const struct voter_selection *selection, uint16_t index) {
    const struct member *member = &selection->map->members[index];
    for (uint32_t i = 0; i < selection->count; i++)
        if (selection->chosen[i] == member) return COST_BARRED;
    bool is_weightless = !member->profile.weight;
    if (is_weightless && !weightless_may_vote(selection, member)) return COST_BARRED;
    if (!is_fit(selection, index)) return unfit_cost(selection, member);
    uint32_t cost = COST_PER_ZONE_MATE * count_zone_mates(selection, member);
    if (is_weightless) cost += COST_WEIGHTLESS;
    if (!voter_set_includes(&selection->map->voters, member->node_id)) return cost + COST_NEW_VOTER;
    return member->node_id == selection->favourite ? cost : cost + COST_NOT_FAVOURITE;
}

/* Returns whether there were enough candidates. */
static bool choose_up_to(struct voter_selection *selection, uint32_t count) {
    while (selection->count < count) {
        uint16_t best = RING_NOBODY;
        uint32_t best_cost = COST_BARRED;
        for (uint16_t i = 0; i < selection->map->member_count; i++) {
            uint32_t cost = candidate_cost(selection, i);
            if (cost >= best_cost) continue;
            best = i;
            best_cost = cost;
        }
        if (best == RING_NOBODY) return false;
        const struct member *member = &selection->map->members[best];
        uint32_t in_zone = count_zone_mates(selection, member) + 1;
        selection->fullest_zone = MAX_OF(selection->fullest_zone, in_zone);
        selection->fit += is_fit(selection, best);
        selection->weightless += !member->profile.weight;
        selection->chosen[selection->count++] = member;
    }
    return true;
}

struct voter_set voter_choice(const struct cluster_map *map, const bool *cannot_save,
                              uint64_t favourite) {
    struct voter_selection selection = {
        .map = map, .cannot_save = cannot_save, .favourite = favourite};
    if (!choose_up_to(&selection, 1) || !selection.chosen[0]->up_since) return map->voters;
    uint32_t count = choose_up_to(&selection, 3) ? 3 : 1;
    bool three_survive_a_zone = selection.fullest_zone == 1;
    if (count == 3 && choose_up_to(&selection, 5) &&
        (selection.fullest_zone <= 2 || !three_survive_a_zone))
        count = 5;
    struct voter_set voters = {0};
    for (uint32_t i = 0; i < count; i++) voter_set_toggle(&voters, selection.chosen[i]->node_id);
    return voters;
}
