#include "ring/control/self_state.h"

#include "ring/control/timers.h"

#include <stdio.h>

void self_state_excuse_pause(struct self_state *self) {
    self->name_conflict_ms = 0;
}

/* Workers must never get a ring that they do not fit. A setting that operators can change may
 * be stale, so it is checked later. */
static bool has_other_fixed_settings(const struct view *view, char *fatal, size_t capacity) {
    struct cluster_settings own = view->node->config.settings;
    own.copies = view_map(view)->settings.copies;
    own.max_value_bytes = view_map(view)->settings.max_value_bytes;
    return cluster_map_refuses(view_map(view), own, fatal, capacity);
}

static bool is_too_old(const struct view *view, char *fatal, size_t capacity) {
    const struct features *in_force = &view_map(view)->features;
    const struct node_profile *own = &view->node->config.profile;
    if (in_force->level > own->features.level)
        (void)snprintf(
            fatal, capacity,
            "the cluster has finished an upgrade, and uses \"%s\", which release %s does "
            "not know: start this node with the release that the others run",
            in_force->newest, own->version);
    else if (view->met_unreadable_command)
        (void)snprintf(
            fatal, capacity,
            "the cluster has agreed on something that release %s cannot read: start this "
            "node with the release that the others run",
            own->version);
    else
        return false;
    return true;
}

/* Finds out why the leader does not admit this node. */
static void check_admission(struct self_state *self, char *fatal, size_t capacity) {
    const struct view *view = self->view;
    const struct cluster_map *map = view_map(view);
    bool is_current = view->leader_id && view_now_ms(view) >= view->leaderless_ms + CAUGHT_UP_MS;
    if (is_current && cluster_map_refuses(map, view->node->config.settings, fatal, capacity))
        return;
    const char *name = view->node->config.profile.name;
    uint16_t index = cluster_map_find_name(map, name);
    const struct member *rival = index == RING_NOBODY ? NULL : &map->members[index];
    if (!is_current || !rival || rival->node_id == view->node->id || !rival->up_since ||
        rival->leaving || !peer_is_live(view_peer(view, rival->node_id)))
        self->name_conflict_ms = 0;
    else if (!self->name_conflict_ms)
        self->name_conflict_ms = view_now_ms(view);
    else if (view_now_ms(view) >= self->name_conflict_ms + NAME_CONFLICT_MS)
        (void)snprintf(fatal, capacity,
                       "another running node of this cluster is named %s: give each its own --name",
                       name);
}

/* Readiness tells a rolling restart to go on, so it waits for more than this node's own copies. */
static void check_warmth(struct self_state *self, const struct member *member) {
    const struct view *view = self->view;
    const struct cluster_map *map = view_map(view);
    bool awaits_vote = voter_set_includes(&view->wanted_voters, member->node_id) &&
                       !voter_set_includes(&fsm_settled(&view->fsm)->voters, member->node_id);
    if (member->benched)
        self->warm_since = 0;
    else if (!map->exposed && !map->awaited && !map->counts[view->self].missing && !awaits_vote)
        self->warm_since = member->up_since;
}

void self_state_review(struct self_state *self, char *fatal, size_t capacity) {
    CHECK(view_map(self->view));
    if (is_too_old(self->view, fatal, capacity) ||
        has_other_fixed_settings(self->view, fatal, capacity))
        return;
    const struct member *member = view_self(self->view);
    self->has_been_up |= member != NULL;
    if (member)
        check_warmth(self, member);
    else
        check_admission(self, fatal, capacity);
}

bool self_state_is_ready(const struct self_state *self, const struct leasing *leasing,
                         uint64_t now_ms) {
    const struct member *member = view_self(self->view);
    return member && member->up_since == self->warm_since && !self->view->node->is_leaving &&
           leasing_is_in_touch(leasing, now_ms);
}

void self_state_describe(const struct persistence *persistence, struct node_meta *meta) {
    const struct view *view = persistence->view;
    const struct consensus_log *log = consensus_read_log(view->consensus);
    /* Others act on the generation, so it is shown only once it would outlive a crash. */
    if (persistence->durable.generation.cluster_id == view->generation.cluster_id) {
        meta->generation = view->generation;
        meta->uninitialized = !view_map(view);
        meta->timelines = view->fsm.timelines;
    }
    meta->leaving = view->node->is_leaving;
    meta->disk_failing = persistence_is_distrusted(persistence);
    meta->no_quorum = meta->generation.cluster_uuid && view_lacks_quorum(view);
    meta->leaderless = meta->no_quorum || !view->has_had_leader;
    meta->last = meta->leaderless ? consensus_log_last(log) : (struct log_position){0};
    meta->committed = meta->leaderless ? consensus_log_committed(log) : (struct log_position){0};
}
