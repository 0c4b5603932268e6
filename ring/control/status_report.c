#include "ring/control/status_report.h"

#include <stdlib.h>

bool status_is_whole(const struct leasing *leasing, uint64_t now_ms) {
    const struct view *view = leasing->view;
    const struct cluster_map *map = view_map(view);
    if (!map || !view_self(view) || view->fsm.previous || map->misplaced || map->unsteady ||
        map->awaited || !view->leader_id)
        return false;
    const struct consensus_log *log = consensus_read_log(view->consensus);
    if (log->applied != consensus_log_last_index(log))
        return false; /* the entry may take a node out */
    struct voter_set voters = consensus_voters(view->consensus);
    return leasing_is_in_touch(leasing, now_ms) && leasing_is_current(leasing) &&
           voter_set_equal(&map->voters, &view->wanted_voters) &&
           voter_set_equal(&voters, &view->wanted_voters);
}

static enum node_state state_of(const struct member *member, const struct peer *peer) {
    if (!peer_is_live(peer)) return NODE_DOWN;
    if (!member->up_since || peer->gossip->boot_id != member->boot_id)
        return peer->meta.leaving ? NODE_DOWN : NODE_JOINING;
    if (peer->gossip->state == SWIM_SUSPECT) return NODE_SUSPECT;
    if (member->leaving || peer->meta.leaving) return NODE_LEAVING;
    if (member->benched) return NODE_BENCHED;
    return member->drained ? NODE_DRAINED : NODE_UP;
}

/* Returns whether the member is as CLUSTER_OK needs it. */
static bool add_member(const struct view *view, struct cluster_status *status, uint16_t index,
                       const struct voter_set *voters) {
    const struct cluster_map *map = view_map(view);
    const struct member *member = &map->members[index];
    const struct vnode_counts *counts = &map->counts[index];
    const struct peer *peer = view_peer(view, member->node_id);
    enum node_state state = state_of(member, peer);
    status->nodes[status->node_count++] =
        (struct node_status){.node_id = member->node_id,
                             .profile = member->profile,
                             .address = peer ? peer->gossip->address : (struct address){.port = 0},
                             .state = state,
                             .member = index,
                             .is_voter = voter_set_includes(voters, member->node_id),
                             .disk_failing = peer_is_live(peer) && peer->meta.disk_failing,
                             .is_awaited = member->is_awaited,
                             .primaries = counts->primaries,
                             .in_sync = counts->in_sync,
                             .filling = counts->filling,
                             .planned = counts->planned};
    bool is_up = state != NODE_DOWN && state != NODE_JOINING;
    status->nodes_up += is_up;
    return !member->up_since || (is_up && state != NODE_LEAVING);
}

static void add_newcomers(const struct view *view, struct cluster_status *status) {
    const struct cluster_map *map = view_map(view);
    FOR_EACH_PEER (peer, view->node->swim) {
        if (!peer_is_live(peer) ||
            (map && cluster_map_find(map, peer->gossip->node_id) != RING_NOBODY))
            continue;
        status->nodes[status->node_count++] =
            (struct node_status){.node_id = peer->gossip->node_id,
                                 .profile = peer->meta.profile,
                                 .address = peer->gossip->address,
                                 .state = NODE_JOINING,
                                 .member = RING_NOBODY,
                                 .disk_failing = peer->meta.disk_failing};
    }
}

static int compare_nodes(const void *left, const void *right) {
    const struct node_status *a = left;
    const struct node_status *b = right;
    int order = strcmp(a->profile.name, b->profile.name);
    return order ? order : (a->node_id > b->node_id) - (a->node_id < b->node_id);
}

struct cluster_status *status_report(const struct self_state *self, const struct leasing *leasing,
                                     const struct leader *leader, uint64_t now_ms) {
    const struct view *view = self->view;
    const struct cluster_map *map = view_map(view);
    uint16_t member_count = map ? map->member_count : 0;
    size_t room = member_count + swim_member_count(view->node->swim);
    struct cluster_status *status = must_calloc(1, sizeof *status + room * sizeof *status->nodes);
    status->cluster_id = view->generation.cluster_id;
    status->founded_s = map ? map->founded_s : 0;
    status->epoch = map ? map->epoch : 0;
    status->settings = map ? map->settings : view->node->config.settings;
    status->log_entries = consensus_read_log(view->consensus)->count;
    status->ready = self_state_is_ready(self, leasing, now_ms);
    status->in_touch_until_ms = leasing->in_touch_until_ms;
    struct voter_set voters = view_voters(view);
    bool is_ok = status_is_whole(leasing, now_ms);
    for (uint16_t i = 0; i < member_count; i++)
        if (map->members[i].node_id) is_ok &= add_member(view, status, i, &voters);
    add_newcomers(view, status);
    if (map) upgrade_report(&leader->upgrade, status, now_ms);
    for (uint32_t i = 0; i < status->node_count; i++) {
        struct node_status *node = &status->nodes[i];
        node->is_self = node->node_id == view->node->id;
        if (node->is_awaited)
            node->wait_left_ms = rebuild_wait_left_ms(&leader->rebuild, node->member, now_ms);
        node->is_leader = node->node_id == view->leader_id;
    }
    qsort(status->nodes, status->node_count, sizeof *status->nodes, compare_nodes);
    if (map && view_lacks_quorum(view))
        status->state = CLUSTER_NO_QUORUM;
    else if (!self->has_been_up)
        status->state = CLUSTER_FORMING;
    else
        status->state = is_ok ? CLUSTER_OK : CLUSTER_HEALING;
    return status;
}
