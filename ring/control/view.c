#include "ring/control/view.h"

#include "ring/control/timers.h"
#include "ring/placement/voter_choice.h"

struct view view_begin(const struct local_node *node, struct generation generation) {
    return (struct view){.node = node,
                         .generation = generation,
                         .self = RING_NOBODY,
                         .led_ms =
                             node->now_ms + NO_QUORUM_MS, /* a first leader gets twice as long */
                         .leaderless_ms = node->now_ms};
}

void view_follow_map(struct view *view) {
    const struct cluster_map *map = view_map(view);
    CHECK(map);
    view->self = cluster_map_find(map, view->node->id);
    if (view->self != RING_NOBODY && map->members[view->self].boot_id != view->node->boot_id)
        view->self = RING_NOBODY;
    view->has_caught_up |= view->self != RING_NOBODY;
    view->epoch_opened_ms = view_now_ms(view);
    view_choose_voters(view);
}

void view_choose_voters(struct view *view) {
    const struct cluster_map *map = view_map(view);
    bool cannot_save[RING_MAX_MEMBERS];
    CHECK(map && map->member_count <= COUNT_OF(cannot_save));
    for (uint16_t i = 0; i < map->member_count; i++) {
        const struct peer *peer = view_peer(view, map->members[i].node_id);
        cannot_save[i] = peer && peer->meta.disk_failing;
    }
    struct voter_set wanted = voter_choice(map, cannot_save, view->node->id);
    CHECK(wanted.count);
    if (!voter_set_equal(&wanted, &view->wanted_voters)) view->wanted_voters_ms = view_now_ms(view);
    view->wanted_voters = wanted;
}

void view_excuse_pause(struct view *view) {
    view->gossip_trusted_ms = view_now_ms(view) + DISTRUST_MS;
    view->led_ms = view->leaderless_ms = view->epoch_opened_ms = view_now_ms(view);
}

bool view_follow_leader(struct view *view, uint64_t in_touch_until_ms) {
    uint64_t now_ms = view_now_ms(view);
    /* With a lease this node was not cut off, whatever happened to the elections. */
    bool has_lost_both = in_touch_until_ms && !view->leader_id;
    if (view_map(view) && now_ms >= in_touch_until_ms && (has_lost_both || view_lacks_quorum(view)))
        view->gossip_trusted_ms = now_ms + DISTRUST_MS;
    uint64_t leader_id = consensus_leader(view->consensus, now_ms);
    *(leader_id ? &view->led_ms : &view->leaderless_ms) = now_ms;
    if (leader_id == view->leader_id) return false;
    view->leader_id = leader_id;
    view->has_had_leader = true;
    if (view_leads(view)) view->leading_since_ms = now_ms;
    return true;
}

uint64_t view_draw_id(const struct view *view) {
    return random_next(view->node->random) | 1;
}

const struct member *view_self(const struct view *view) {
    if (view->self == RING_NOBODY) return NULL;
    const struct member *member = &view_map(view)->members[view->self];
    return member->up_since ? member : NULL;
}

bool view_lacks_quorum(const struct view *view) {
    return view_now_ms(view) >= view->led_ms + NO_QUORUM_MS ||
           (view->fsm.previous && view_now_ms(view) >= view->epoch_opened_ms + UNSETTLED_MS);
}

struct voter_set view_voters(const struct view *view) {
    if (view->leader_id && view_map(view)) return fsm_settled(&view->fsm)->voters;
    return consensus_voters(view->consensus);
}

bool view_is_candidate(const struct view *view, const struct peer *peer) {
    return peer_is_live(peer) && !peer->meta.leaving &&
           peer->meta.generation.cluster_id == view->generation.cluster_id;
}

bool view_can_vote(const struct view *view, uint64_t node_id) {
    const struct peer *peer = view_peer(view, node_id);
    return view_is_candidate(view, peer) && !peer->meta.disk_failing;
}

bool view_hears(const struct view *view, uint64_t node_id) {
    if (node_id == view->node->id) return true;
    const struct peer *peer = view_peer(view, node_id);
    return peer && peer->contact.heard_ms && view_now_ms(view) < peer->contact.heard_ms + HEARD_MS;
}

bool view_has_replicated_to(const struct view *view, uint64_t node_id) {
    return view_hears(view, node_id) && consensus_lag(view->consensus, node_id) == 0;
}

uint64_t view_boot_heard(const struct view *view, const struct peer *peer) {
    return peer->gossip->node_id == view->node->id ? view->node->boot_id : peer->contact.boot_id;
}

uint16_t view_find_sender(const struct view *view, const struct peer *from) {
    uint16_t index = cluster_map_find(view_map(view), from->gossip->node_id);
    if (index == RING_NOBODY) return index;
    const struct member *member = &view_map(view)->members[index];
    return member->up_since && member->boot_id == from->contact.boot_id ? index : RING_NOBODY;
}
