/* The leader's changes to Raft's servers: who follows the log, who votes, and who leads. Each call
 * makes at most one change, and needs consensus_is_idle. */
#include "ring/control_state.h"

/* Nodes that are all being stopped do not hear of it at the same instant. They should not hand
 * every vote to the last of them, without which the cluster could then not start again. */
enum { SOLE_VOTER_DELAY_MS = 250 };

/* Has every candidate follow the log: a node must do so before it can be admitted. */
static bool add_followers(struct control *control, const struct servers *old) {
    struct servers servers = {.voters = old->voters};
    uint32_t taken = 0;
    for (uint32_t i = 0; i < control->census.count; i++) {
        const struct peer *peer = &control->census.peers[i];
        while (taken < old->count && old->ids[taken] <= peer->node_id)
            servers.ids[servers.count++] = old->ids[taken++];
        bool follows = taken && old->ids[taken - 1] == peer->node_id;
        bool has_room = servers.count + old->count - taken < JOURNAL_MAX_SERVERS;
        if (!follows && has_room && verdicts_is_candidate(control, peer))
            servers.ids[servers.count++] = peer->node_id;
    }
    while (taken < old->count) servers.ids[servers.count++] = old->ids[taken++];
    if (servers.count == old->count) return false;
    consensus_change(control->era.consensus, &servers, control->now_ms);
    return true;
}

static bool remove_followers(struct control *control, const struct servers *old) {
    struct servers servers = {.voters = old->voters};
    for (uint32_t i = 0; i < old->count; i++) {
        uint64_t id = old->ids[i];
        if (peer_is_live(census_find(&control->census, id)) || voters_include(&old->voters, id) ||
            layout_find(control->era.ledger.current, id) != RING_NOBODY)
            servers.ids[servers.count++] = id;
    }
    if (servers.count == old->count) return false;
    consensus_change(control->era.consensus, &servers, control->now_ms);
    return true;
}

bool votes_update_followers(struct control *control, const struct servers *servers) {
    return add_followers(control, servers) || remove_followers(control, servers);
}

bool votes_is_dependable(const struct control *control, uint64_t id) {
    const struct peer *peer = census_find(&control->census, id);
    return verdicts_is_candidate(control, peer) && !peer->card.disk_failing;
}

bool votes_is_caught_up(const struct control *control, uint64_t id) {
    return verdicts_hears(control, id) && consensus_lag(control->era.consensus, id) == 0;
}

/* Gives or takes one vote, unless no majority would then be ready to commit that. */
static bool toggle_voter(struct control *control, struct servers *servers, uint64_t id) {
    struct voters voters = servers->voters;
    voters_toggle(&voters, id);
    uint32_t ready = 0;
    for (uint32_t i = 0; i < voters.count; i++) ready += votes_is_caught_up(control, voters.ids[i]);
    if (ready < voters_majority(&voters)) return false;
    servers->voters = voters;
    consensus_change(control->era.consensus, servers, control->now_ms);
    return true;
}

enum standing { STANDING_SILENT, STANDING_GOING, STANDING_GOOD };

static enum standing standing_of(const struct control *control, uint64_t id) {
    const struct layout *layout = control->era.ledger.current;
    uint16_t index = layout_find(layout, id);
    if (index == RING_NOBODY || !verdicts_hears(control, id)) return STANDING_SILENT;
    if (census_find(&control->census, id)->card.disk_failing) return STANDING_SILENT;
    const struct member *member = &layout->members[index];
    return member->up_since && !member->leaving && !member->benched ? STANDING_GOOD
                                                                    : STANDING_GOING;
}

/* Takes the vote of an unwanted voter in the worst standing, unless that is better than `best`. */
static bool demote(struct control *control, struct servers *servers, enum standing best) {
    const struct voters voters = servers->voters;
    bool has_tried = false;
    for (enum standing standing = STANDING_SILENT; standing <= best && !has_tried; standing++) {
        for (uint32_t i = 0; i < voters.count; i++) {
            uint64_t id = voters.ids[i];
            if (id == control->identity.node_id || voters_include(&control->era.wanted, id) ||
                standing_of(control, id) != standing)
                continue;
            if (toggle_voter(control, servers, id)) return true;
            has_tried = true;
        }
    }
    return false;
}

static bool promote(struct control *control, struct servers *servers) {
    const struct voters *wanted = &control->era.wanted;
    for (uint32_t i = 0; i < wanted->count; i++) {
        uint64_t id = wanted->ids[i];
        if (!voters_include(&servers->voters, id) && votes_is_caught_up(control, id) &&
            toggle_voter(control, servers, id))
            return true;
    }
    return false;
}

bool votes_hand_over(struct control *control, const struct voters *voters) {
    const struct voters *wanted = &control->era.wanted;
    for (uint32_t i = 0; i < wanted->count; i++) {
        uint64_t id = wanted->ids[i];
        if (id == control->identity.node_id || !voters_include(voters, id) ||
            !votes_is_caught_up(control, id) || !votes_is_dependable(control, id))
            continue;
        consensus_transfer(control->era.consensus, id, control->now_ms);
        return true;
    }
    return false;
}

/* The dead go first, and the living only once replaced. */
bool votes_move(struct control *control, struct servers *servers) {
    const struct voters *wanted = &control->era.wanted;
    if (wanted->count == 1 && control->now_ms < control->era.wanted_ms + SOLE_VOTER_DELAY_MS)
        return false;
    if (demote(control, servers, STANDING_SILENT)) return true;
    if (servers->voters.count <= wanted->count) return promote(control, servers);
    bool has_successor = false;
    for (uint32_t i = 0; i < wanted->count; i++)
        has_successor |= voters_include(&servers->voters, wanted->ids[i]) &&
                         verdicts_hears(control, wanted->ids[i]);
    if (has_successor && !voters_include(wanted, control->identity.node_id))
        return votes_hand_over(control, &servers->voters);
    return demote(control, servers, STANDING_GOOD);
}
