#include "ring/voter_choice.h"

/* A candidate's cost for the next seat: lower is better, and each term outweighs those below it. */
enum {
    COST_NOT_FAVOURITE = 1,
    COST_NEW_VOTER = 2,
    COST_WEIGHTLESS = 4,
    COST_PER_ZONE_MATE = 8,
    COST_UNFIT = 100,
    COST_BARRED = 1000,
};

struct election {
    const struct layout *layout;
    const bool *cannot_save;
    uint64_t favourite;

    const struct member *seats[VOTERS_MAX];
    uint32_t count, fit, weightless; /* of the seats */
    uint32_t fullest_zone;           /* how many seats it has */
};

static bool is_fit(const struct election *election, uint16_t index) {
    const struct member *member = &election->layout->members[index];
    return member->up_since && !member->benched && !member->leaving &&
           !election->cannot_save[index];
}

static uint32_t count_zone_mates(const struct election *election, const struct member *member) {
    uint32_t count = 0;
    for (uint32_t i = 0; i < election->count; i++)
        count += members_share_zone(member, election->seats[i]);
    return count;
}

/* One that leaves may only be the third, since the other two must do without it. */
static uint32_t unfit_cost(const struct election *election, const struct member *member) {
    bool may_stay = voters_include(&election->layout->voters, member->node_id) &&
                    election->count < 3 && !member_is_retired(member) &&
                    (!member->leaving || election->fit == 2);
    return may_stay ? COST_UNFIT + (2U * !member->up_since) + member->leaving : COST_BARRED;
}

static bool weightless_may_sit(const struct election *election, const struct member *member) {
    if (!election->count || !election->seats[0]->profile.weight) return true;
    if (election->count < 3) return !election->weightless;
    return election->weightless < 2 && member->profile.zone[0] &&
           !count_zone_mates(election, member);
}

static uint32_t seat_cost(const struct election *election, uint16_t index) {
    const struct member *member = &election->layout->members[index];
    for (uint32_t i = 0; i < election->count; i++)
        if (election->seats[i] == member) return COST_BARRED;
    bool is_weightless = !member->profile.weight;
    if (is_weightless && !weightless_may_sit(election, member)) return COST_BARRED;
    if (!is_fit(election, index)) return unfit_cost(election, member);
    uint32_t cost = COST_PER_ZONE_MATE * count_zone_mates(election, member);
    if (is_weightless) cost += COST_WEIGHTLESS;
    if (!voters_include(&election->layout->voters, member->node_id)) return cost + COST_NEW_VOTER;
    return member->node_id == election->favourite ? cost : cost + COST_NOT_FAVOURITE;
}

/* Returns whether there were enough candidates. */
static bool fill_seats(struct election *election, uint32_t count) {
    while (election->count < count) {
        uint16_t best = RING_NOBODY;
        uint32_t best_cost = COST_BARRED;
        for (uint16_t i = 0; i < election->layout->member_count; i++) {
            uint32_t cost = seat_cost(election, i);
            if (cost >= best_cost) continue;
            best = i;
            best_cost = cost;
        }
        if (best == RING_NOBODY) return false;
        const struct member *member = &election->layout->members[best];
        uint32_t in_zone = count_zone_mates(election, member) + 1;
        election->fullest_zone = MAX_OF(election->fullest_zone, in_zone);
        election->fit += is_fit(election, best);
        election->weightless += !member->profile.weight;
        election->seats[election->count++] = member;
    }
    return true;
}

struct voters voter_choice(const struct layout *layout, const bool *cannot_save,
                           uint64_t favourite) {
    struct election election = {
        .layout = layout, .cannot_save = cannot_save, .favourite = favourite};
    if (!fill_seats(&election, 1) || !election.seats[0]->up_since) return layout->voters;
    uint32_t count = fill_seats(&election, 3) ? 3 : 1;
    bool three_survive_a_zone = election.fullest_zone == 1;
    if (count == 3 && fill_seats(&election, 5) &&
        (election.fullest_zone <= 2 || !three_survive_a_zone))
        count = 5;
    struct voters voters = {0};
    for (uint32_t i = 0; i < count; i++) voters_toggle(&voters, election.seats[i]->node_id);
    return voters;
}
