/* What this node knows of itself and of its cluster, and the questions that follow from that alone.
 *
 * The other modules of the control plane get it as const, and each keeps its own state elsewhere.
 */
#pragma once

#include "base/random.h"
#include "ring/control/host.h"
#include "ring/control/peers.h"
#include "ring/raft/consensus.h"
#include "ring/state/fsm.h"

/* What lasts as long as the process. The agent keeps it. */
struct local_node {
    struct agent_config config;
    uint64_t id, boot_id;
    uint64_t started_ms, now_ms;
    bool is_leaving;
    struct memory_use memory;
    const struct swim *swim;
    struct random *random;
};

/* What starts afresh with each generation of the cluster. */
struct view {
    const struct local_node *node;
    struct generation generation;
    struct consensus *consensus;
    struct fsm fsm;

    uint16_t self; /* this boot's member index, up or down, or RING_NOBODY */
    /* It has applied an entry that names this boot, and so all that an earlier boot had applied. */
    bool has_caught_up;
    bool met_unreadable_command; /* nothing after it has been applied */

    struct voter_set wanted_voters; /* by the current map, and the members' disks */
    uint64_t wanted_voters_ms;      /* when they last changed */

    uint64_t leader_id;
    bool has_had_leader;
    uint64_t leading_since_ms; /* when this node last became the leader; 0 if it never has */
    uint64_t led_ms;           /* when there last was a leader */
    uint64_t leaderless_ms;    /* when there last was none */
    uint64_t epoch_opened_ms;
    uint64_t gossip_trusted_ms; /* from when gossip has caught up after an outage or a pause */
};

/* With no consensus yet, and an uninitialized state machine. */
struct view view_begin(const struct local_node *node, struct generation generation);

/* Call these after a new map, after a change to some member's disk, and after a pause. */
void view_follow_map(struct view *view);
void view_choose_voters(struct view *view);
void view_excuse_pause(struct view *view);

/* Returns whether the leader has changed. The time is leasing's, and 0 before the first lease. */
bool view_follow_leader(struct view *view, uint64_t in_touch_until_ms);

static inline uint64_t view_now_ms(const struct view *view) {
    return view->node->now_ms;
}

/* NULL while the state machine is uninitialized. */
static inline const struct cluster_map *view_map(const struct view *view) {
    return view->fsm.current;
}

/* Whether the cluster does something that this release does not know. If so, the state machine has
 * stopped, and what this node holds of it must not be saved, since that may lack parts. */
static inline bool view_is_outdated(const struct view *view) {
    return view->met_unreadable_command ||
           (view_map(view) &&
            view_map(view)->features.level > view->node->config.profile.features.level);
}

static inline bool view_leads(const struct view *view) {
    return view->leader_id == view->node->id;
}

static inline struct peer *view_peer(const struct view *view, uint64_t node_id) {
    return peers_find(view->node->swim, node_id);
}

static inline const struct logger *view_logger(const struct view *view) {
    return &view->node->config.logger;
}

/* Never 0. */
uint64_t view_draw_id(const struct view *view);

/* This boot's entry in the current map, if it is up there; or NULL. */
const struct member *view_self(const struct view *view);

/* Whether there has been no leader, or no settled epoch, for longer than healing takes. */
bool view_lacks_quorum(const struct view *view);

/* The voters that progress depends on: Raft's, or under a leader those that settle epochs. */
struct voter_set view_voters(const struct view *view);

/* Whether the peer is live, staying, and in this generation of the cluster. It may be NULL. */
bool view_is_candidate(const struct view *view, const struct peer *peer);

/* Whether, on top of that, it can save its state. */
bool view_can_vote(const struct view *view, uint64_t node_id);

/* For the leader: whether the node has answered it lately; and whether it also has the whole log.
 */
bool view_hears(const struct view *view, uint64_t node_id);
bool view_has_replicated_to(const struct view *view, uint64_t node_id);

/* The boot that the peer's last message came from. */
uint64_t view_boot_heard(const struct view *view, const struct peer *peer);

/* That boot's member index, if it is up; or RING_NOBODY. */
uint16_t view_find_sender(const struct view *view, const struct peer *from);
