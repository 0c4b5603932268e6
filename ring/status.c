/* This node's view of the cluster, for stats, health checks and the operator. */
#include "ring/control_state.h"

#include <stdlib.h>

bool status_is_whole(const struct control *control, uint64_t now_ms) {
    const struct era *era = &control->era;
    const struct layout *layout = era->ledger.current;
    if (!layout || !control_self(control) || era->ledger.previous || layout->misplaced ||
        layout->unsteady || !era->leader_id)
        return false;
    const struct journal *journal = consensus_journal(era->consensus);
    if (journal->applied != journal_last_index(journal))
        return false; /* a verdict may be on its way */
    struct voters voters = consensus_voters(era->consensus);
    return era->lease.until_ms > now_ms && era->lease.own.held.epoch == layout->epoch &&
           voters_equal(&layout->voters, &era->wanted) && voters_equal(&voters, &era->wanted);
}

struct voters status_voters(const struct control *control) {
    const struct era *era = &control->era;
    if (era->leader_id && era->ledger.current) return ledger_settled(&era->ledger)->voters;
    return consensus_voters(era->consensus);
}

static enum node_state state_of(const struct member *member, const struct peer *peer) {
    if (!peer_is_live(peer)) return NODE_DOWN;
    if (!member->up_since || peer->boot_id != member->boot_id)
        return peer->card.leaving ? NODE_DOWN : NODE_JOINING;
    if (peer->state == PEER_SUSPECT) return NODE_SUSPECT;
    if (member->leaving || peer->card.leaving) return NODE_LEAVING;
    if (member->benched) return NODE_BENCHED;
    return member->drained ? NODE_DRAINED : NODE_UP;
}

/* Returns whether the member is as CLUSTER_OK needs it. */
static bool add_member(const struct control *control, struct cluster_status *status, uint16_t index,
                       const struct voters *voters) {
    const struct layout *layout = control->era.ledger.current;
    const struct member *member = &layout->members[index];
    const struct tally *tally = &layout->tallies[index];
    const struct peer *peer = census_find(&control->census, member->node_id);
    enum node_state state = state_of(member, peer);
    status->nodes[status->node_count++] =
        (struct node_status){.node_id = member->node_id,
                             .profile = member->profile,
                             .address = peer ? peer->address : (struct address){.port = 0},
                             .state = state,
                             .member = index,
                             .is_voter = voters_include(voters, member->node_id),
                             .disk_failing = peer_is_live(peer) && peer->card.disk_failing,
                             .primaries = tally->primaries,
                             .in_sync = tally->in_sync,
                             .filling = tally->filling,
                             .planned = tally->planned};
    bool is_up = state != NODE_DOWN && state != NODE_JOINING;
    status->nodes_up += is_up;
    return !member->up_since || (is_up && state != NODE_LEAVING);
}

static void add_newcomers(const struct control *control, struct cluster_status *status) {
    const struct layout *layout = control->era.ledger.current;
    for (uint32_t i = 0; i < control->census.count; i++) {
        const struct peer *peer = &control->census.peers[i];
        if (!peer_is_live(peer) || (layout && layout_find(layout, peer->node_id) != RING_NOBODY))
            continue;
        status->nodes[status->node_count++] =
            (struct node_status){.node_id = peer->node_id,
                                 .profile = peer->card.profile,
                                 .address = peer->address,
                                 .state = NODE_JOINING,
                                 .member = RING_NOBODY,
                                 .disk_failing = peer->card.disk_failing};
    }
}

static int compare_nodes(const void *left, const void *right) {
    const struct node_status *a = left;
    const struct node_status *b = right;
    int order = strcmp(a->profile.name, b->profile.name);
    return order ? order : (a->node_id > b->node_id) - (a->node_id < b->node_id);
}

static bool is_ready(const struct control *control, uint64_t now_ms) {
    const struct member *self = control_self(control);
    return self && self->up_since == control->era.warm_since && !control->leave.is_wanted &&
           control->era.lease.until_ms > now_ms;
}

struct cluster_status *control_read_status(const struct control *control, uint64_t now_ms) {
    const struct era *era = &control->era;
    const struct layout *layout = era->ledger.current;
    uint16_t member_count = layout ? layout->member_count : 0;
    size_t room = member_count + control->census.count;
    struct cluster_status *status = must_calloc(1, sizeof *status + room * sizeof *status->nodes);
    status->cluster_id = control->identity.lineage.cluster_id;
    status->epoch = layout ? layout->epoch : 0;
    status->settings = layout ? layout->settings : control->config.settings;
    status->log_entries = consensus_journal(era->consensus)->count;
    status->ready = is_ready(control, now_ms);
    struct voters voters = status_voters(control);
    bool is_ok = status_is_whole(control, now_ms);
    for (uint16_t i = 0; i < member_count; i++)
        if (layout->members[i].node_id) is_ok &= add_member(control, status, i, &voters);
    add_newcomers(control, status);
    for (uint32_t i = 0; i < status->node_count; i++) {
        struct node_status *node = &status->nodes[i];
        node->is_self = node->node_id == control->identity.node_id;
        node->is_leader = node->node_id == era->leader_id;
    }
    qsort(status->nodes, status->node_count, sizeof *status->nodes, compare_nodes);
    if (layout && control_is_adrift(control))
        status->state = CLUSTER_NO_QUORUM;
    else if (!era->told.was_up)
        status->state = CLUSTER_FORMING;
    else
        status->state = is_ok ? CLUSTER_OK : CLUSTER_HEALING;
    return status;
}
