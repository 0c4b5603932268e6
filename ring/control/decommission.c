#include "ring/control/decommission.h"

#include "base/state_machine.h"
#include "ring/control/timers.h"

static const state_set decommission_moves[] = {
    [DECOMMISSION_STAYING] = STATE(DECOMMISSION_HANDING_OVER),
    [DECOMMISSION_HANDING_OVER] = STATE(DECOMMISSION_FAREWELL) | STATE(DECOMMISSION_GONE),
    [DECOMMISSION_FAREWELL] = STATE(DECOMMISSION_RELEASED) | STATE(DECOMMISSION_GONE),
    [DECOMMISSION_RELEASED] = 0,
    [DECOMMISSION_GONE] = 0,
};

void decommission_start(struct decommission *decommission, uint64_t now_ms) {
    STATE_MOVE(decommission_moves, decommission->state, DECOMMISSION_HANDING_OVER);
    decommission->progress_ms = now_ms;
}

/* Whether some member that is staying could take copies, or else just a vote. */
static bool has_heir(const struct view *view, bool for_copies) {
    const struct cluster_map *map = view_map(view);
    for (uint16_t i = 0; i < map->member_count; i++) {
        const struct member *member = &map->members[i];
        if (!view_is_candidate(view, view_peer(view, member->node_id)) || member->leaving) continue;
        if (!for_copies || (member->profile.weight && !member->drained)) return true;
    }
    return false;
}

/* One of three voters keeps its vote while it is away, if the other two can do without it. */
static bool may_keep_vote(const struct view *view, const struct voter_set *voters) {
    uint32_t able = 0;
    for (uint32_t i = 0; i < voters->count; i++) able += view_can_vote(view, voters->ids[i]);
    return able >= voter_set_majority(voters) && view->leader_id && !view_leads(view) &&
           voter_set_equal(voters, &view->wanted_voters) &&
           voter_set_equal(voters, &view_map(view)->voters) &&
           voter_set_equal(voters, &fsm_settled(&view->fsm)->voters);
}

static bool has_vote_to_hand_over(const struct view *view) {
    struct voter_set voters = consensus_voters(view->consensus);
    uint64_t id = view->node->id;
    if (may_keep_vote(view, &voters)) return false;
    return voter_set_includes(&voters, id) || voter_set_includes(&view_map(view)->voters, id) ||
           voter_set_includes(&fsm_settled(&view->fsm)->voters, id);
}

static void finish(struct decommission *decommission, const struct view *view,
                   enum decommission_state state, enum log_level level, const char *reason) {
    STATE_MOVE(decommission_moves, decommission->state, state);
    log_line(view_logger(view), level, "leaving the cluster: %s", reason);
}

/* Why waiting longer is no use, or NULL. */
static const char *find_dead_end(struct decommission *decommission, const struct view *view,
                                 uint32_t copies) {
    if (copies != decommission->copies) decommission->progress_ms = view_now_ms(view);
    decommission->copies = copies;
    uint64_t waited_ms = view_now_ms(view) - decommission->progress_ms;
    if (waited_ms >= LEAVE_NO_QUORUM_MS && view_lacks_quorum(view))
        return "there is no quorum to hand over to";
    return waited_ms >= LEAVE_STALL_MS ? "the hand-over makes no progress" : NULL;
}

static void say_farewell(struct decommission *decommission, struct leasing *leasing) {
    const struct view *view = leasing->view;
    if (leasing->ring_is_stale || !leasing_is_current(leasing)) return;
    if (decommission->state == DECOMMISSION_HANDING_OVER) {
        STATE_MOVE(decommission_moves, decommission->state, DECOMMISSION_FAREWELL);
        decommission->farewell_ends_ms = view_now_ms(view) + FAREWELL_MS;
    }
    if (view_now_ms(view) < decommission->farewell_ends_ms) return;
    leasing_release(leasing);
    finish(decommission, view, DECOMMISSION_RELEASED, LOG_LEVEL_INFO, "the hand-over is complete");
}

void decommission_review(struct decommission *decommission, struct leasing *leasing) {
    if (decommission->state == DECOMMISSION_STAYING || decommission_is_over(decommission)) return;
    const struct view *view = leasing->view;
    const struct member *self = view_self(view);
    /* Even a node that is not up may have a vote. */
    if (!view_map(view) || (!self && !has_vote_to_hand_over(view))) {
        finish(decommission, view, DECOMMISSION_GONE, LOG_LEVEL_INFO, "this node holds nothing");
        return;
    }
    if (!has_heir(view, false)) {
        finish(decommission, view, DECOMMISSION_GONE, LOG_LEVEL_INFO, "no other node is staying");
        return;
    }
    const struct vnode_counts *counts = self ? &view_map(view)->counts[view->self] : NULL;
    uint32_t copies = counts ? counts->in_sync + counts->filling : 0;
    const char *dead_end = find_dead_end(decommission, view, copies);
    if (dead_end) {
        finish(decommission, view, DECOMMISSION_GONE, LOG_LEVEL_WARNING, dead_end);
        return;
    }
    if (!self || !self->leaving || view->fsm.previous || has_vote_to_hand_over(view)) return;
    if (!copies)
        say_farewell(decommission, leasing);
    else if (!has_heir(view, true))
        finish(decommission, view, DECOMMISSION_GONE, LOG_LEVEL_INFO,
               "no other node can take its copies");
}
