#include "ring/control/rollback.h"

#include "ring/control/timers.h"

static bool is_fellow(const struct view *view, const struct peer *peer) {
    return peer_is_live(peer) && peer->gossip->node_id != view->node->id &&
           peer->meta.generation.cluster_id == view->generation.cluster_id;
}

bool rollback_may_elect(const struct view *view, const struct join_list *join_list,
                        struct log_position candidate) {
    if (view->has_caught_up || view->leading_since_ms) return true;
    if (view_now_ms(view) < view->node->started_ms + MEET_MS || !join_list_is_tried(join_list))
        return false;
    FOR_EACH_PEER (peer, view->node->swim) {
        if (!is_fellow(view, peer) || peer->meta.uninitialized) continue;
        if (!peer->meta.leaderless || log_position_precedes(candidate, peer->meta.committed))
            return false;
    }
    return true;
}

bool rollback_needs_timeline(const struct view *view, const struct voter_set *voters) {
    const struct cluster_map *map = view_map(view);
    uint32_t continuing = 0;
    uint32_t restarted = 0;
    for (uint32_t i = 0; i < voters->count; i++) {
        uint16_t index = cluster_map_find(map, voters->ids[i]);
        if (index == RING_NOBODY || !view_hears(view, voters->ids[i])) continue;
        if (view_boot_heard(view, view_peer(view, voters->ids[i])) == map->members[index].boot_id)
            continuing++;
        else
            restarted++;
    }
    return restarted && continuing < voter_set_majority(voters);
}

bool rollback_has_lost_commits(const struct view *view, uint64_t voter_id) {
    const struct peer *peer = view_peer(view, voter_id);
    struct log_position committed = consensus_log_committed(consensus_read_log(view->consensus));
    return is_fellow(view, peer) && peer->meta.leaderless &&
           log_position_precedes(peer->meta.last, committed);
}

bool rollback_diverges_from(const struct view *view, const struct timelines *timelines,
                            uint32_t epoch) {
    return view_map(view) &&
           timelines_diverge(&view->fsm.timelines, view_map(view)->epoch, timelines, epoch);
}

enum divergence rollback_find_divergence(const struct view *view) {
    if (consensus_has_diverged(view->consensus)) return DIVERGED_FROM_LEADER;
    enum divergence found = DIVERGED_FROM_NOBODY;
    FOR_EACH_PEER (peer, view->node->swim) {
        if (!is_fellow(view, peer) || !rollback_diverges_from(view, &peer->meta.timelines, 0))
            continue;
        if (!peer->meta.leaderless) return DIVERGED_FROM_LEADER;
        found = DIVERGED_FROM_PEER;
    }
    return found;
}
