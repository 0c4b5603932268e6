#include "ring/control/reconfigure.h"

#include "ring/control/timers.h"

static bool change_followers(const struct view *view, const struct server_set *old,
                             const struct server_set *new) {
    if (new->count == old->count) return false;
    consensus_change(view->consensus, new, view_now_ms(view));
    return true;
}

static bool add_followers(const struct view *view, const struct server_set *old) {
    struct server_set servers = {.voters = old->voters};
    uint32_t taken = 0;
    FOR_EACH_PEER (peer, view->node->swim) {
        uint64_t id = peer->gossip->node_id;
        while (taken < old->count && old->ids[taken] <= id)
            servers.ids[servers.count++] = old->ids[taken++];
        bool follows = taken && old->ids[taken - 1] == id;
        bool has_room = servers.count + old->count - taken < CONSENSUS_LOG_MAX_SERVERS;
        if (!follows && has_room && view_is_candidate(view, peer))
            servers.ids[servers.count++] = id;
    }
    while (taken < old->count) servers.ids[servers.count++] = old->ids[taken++];
    return change_followers(view, old, &servers);
}

static bool remove_followers(const struct view *view, const struct server_set *old) {
    struct server_set servers = {.voters = old->voters};
    for (uint32_t i = 0; i < old->count; i++) {
        uint64_t id = old->ids[i];
        if (peer_is_live(view_peer(view, id)) || voter_set_includes(&old->voters, id) ||
            cluster_map_find(view_map(view), id) != RING_NOBODY)
            servers.ids[servers.count++] = id;
    }
    return change_followers(view, old, &servers);
}

bool reconfigure_followers(const struct view *view, const struct server_set *servers) {
    return add_followers(view, servers) || remove_followers(view, servers);
}

/* Gives or takes one vote, unless no majority would then be ready to commit that. */
static bool toggle_voter(const struct view *view, struct server_set *servers, uint64_t id) {
    CHECK(id != view->node->id);
    struct voter_set voters = servers->voters;
    voter_set_toggle(&voters, id);
    uint32_t ready = 0;
    for (uint32_t i = 0; i < voters.count; i++)
        ready += view_has_replicated_to(view, voters.ids[i]);
    if (ready < voter_set_majority(&voters)) return false;
    servers->voters = voters;
    consensus_change(view->consensus, servers, view_now_ms(view));
    return true;
}

/* How much a voter helps to commit, from least to most. */
enum voter_health { VOTER_USELESS, VOTER_GOING, VOTER_GOOD };

static enum voter_health health_of(const struct view *view, uint64_t id) {
    uint16_t index = cluster_map_find(view_map(view), id);
    if (index == RING_NOBODY || !view_hears(view, id) || view_peer(view, id)->meta.disk_failing)
        return VOTER_USELESS;
    const struct member *member = &view_map(view)->members[index];
    /* A crash is known sooner than the leader stops counting the node as heard. */
    if (!member->up_since) return view_has_replicated_to(view, id) ? VOTER_GOING : VOTER_USELESS;
    return member->leaving || member->benched ? VOTER_GOING : VOTER_GOOD;
}

/* Takes the vote of the unwanted voter in the worst health, unless that is better than `best`. */
static bool demote(const struct view *view, struct server_set *servers, enum voter_health best) {
    const struct voter_set voters = servers->voters;
    bool has_tried = false;
    for (enum voter_health health = VOTER_USELESS; health <= best && !has_tried; health++) {
        for (uint32_t i = 0; i < voters.count; i++) {
            uint64_t id = voters.ids[i];
            if (id == view->node->id || voter_set_includes(&view->wanted_voters, id) ||
                health_of(view, id) != health)
                continue;
            if (toggle_voter(view, servers, id)) return true;
            has_tried = true;
        }
    }
    return false;
}

static bool promote(const struct view *view, struct server_set *servers) {
    const struct voter_set *wanted = &view->wanted_voters;
    for (uint32_t i = 0; i < wanted->count; i++) {
        uint64_t id = wanted->ids[i];
        if (!voter_set_includes(&servers->voters, id) && view_has_replicated_to(view, id) &&
            toggle_voter(view, servers, id))
            return true;
    }
    return false;
}

bool reconfigure_leader(const struct view *view, const struct voter_set *voters) {
    const struct voter_set *wanted = &view->wanted_voters;
    for (uint32_t i = 0; i < wanted->count; i++) {
        uint64_t id = wanted->ids[i];
        if (id == view->node->id || !voter_set_includes(voters, id) ||
            !view_has_replicated_to(view, id) || !view_can_vote(view, id))
            continue;
        consensus_transfer(view->consensus, id, view_now_ms(view));
        return true;
    }
    return false;
}

bool reconfigure_voters(const struct view *view, struct server_set *servers) {
    const struct voter_set *wanted = &view->wanted_voters;
    /* Nodes that are all being stopped do not hear of it at the same instant. They should not hand
     * every vote to the last of them, without which the cluster could then not start again. */
    if (wanted->count == 1 && view_now_ms(view) < view->wanted_voters_ms + SOLE_VOTER_DELAY_MS)
        return false;
    if (demote(view, servers, VOTER_USELESS)) return true;
    if (servers->voters.count <= wanted->count) return promote(view, servers);
    bool has_successor = false;
    for (uint32_t i = 0; i < wanted->count; i++)
        has_successor |= voter_set_includes(&servers->voters, wanted->ids[i]) &&
                         view_hears(view, wanted->ids[i]);
    if (has_successor && !voter_set_includes(wanted, view->node->id))
        return reconfigure_leader(view, &servers->voters);
    return demote(view, servers, VOTER_GOOD);
}
