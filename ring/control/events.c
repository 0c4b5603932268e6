#include "ring/control/events.h"

#include "ring/control/status_report.h"
#include "ring/control/timers.h"

static const char *const fault_texts[] = {
    [FAULT_NONE] = "it has not come up yet",
    [FAULT_SILENT] = "it does not answer",
    [FAULT_RESTARTED] = "it has restarted, and so is empty",
    [FAULT_STALLED] = "a stream of copies between it and another node has stalled",
    [FAULT_UNREACHABLE] = "the leader cannot reach it, though others can",
    [FAULT_NO_LEASE] = "it cannot get a lease from the voters",
    [FAULT_LEFT] = "it exited before its hand-over was complete",
};

static void log_down(const struct logger *logger, const struct member *old,
                     const struct member *new, const struct vnode_counts *held) {
    const char *name = old->profile.name;
    if (new->leaving && !held->in_sync)
        log_line(logger, LOG_LEVEL_INFO, "node %s has left", name);
    else
        log_line(logger, LOG_LEVEL_WARNING, "node %s is down, with copies of %u vnodes: %s", name,
                 held->in_sync, fault_texts[new->fault]);
}

static void log_still_up(const struct logger *logger, const struct member *old,
                         const struct member *new) {
    const char *name = new->profile.name;
    if (new->leaving && !old->leaving)
        log_line(logger, LOG_LEVEL_INFO, "node %s is leaving: handing over its copies", name);
    if (new->drained != old->drained)
        log_line(logger, LOG_LEVEL_INFO, "node %s %s, by an operator's order", name,
                 new->drained ? "is draining" : "takes its share again");
    if (new->benched && !old->benched)
        log_line(logger, LOG_LEVEL_WARNING,
                 "node %s is benched, and gives up its copies for a while: %s", name,
                 fault_texts[new->fault]);
    if (old->benched && !new->benched)
        log_line(logger, LOG_LEVEL_INFO, "node %s is off the bench, and takes its share again",
                 name);
}

static void log_waiting(const struct view *view, const struct member *old,
                        const struct member *new) {
    if (new->is_awaited && !old->is_awaited)
        log_line(view_logger(view), LOG_LEVEL_INFO,
                 "waiting %u s for node %s to return, since its copies do not fit into free memory",
                 (unsigned)(view->node->config.rebuild_delay_ms / 1000), new->profile.name);
    if (old->is_awaited && !new->is_awaited && !member_weight(new))
        log_line(view_logger(view), LOG_LEVEL_WARNING,
                 "no longer waiting for node %s: rebuilding its copies, and evicting if need be",
                 old->profile.name);
}

static void log_member(const struct view *view, uint16_t index) {
    static const struct member nobody;
    const struct logger *logger = view_logger(view);
    const struct cluster_map *before = view->fsm.previous;
    const struct member *old = index < before->member_count ? &before->members[index] : &nobody;
    const struct member *new = &view_map(view)->members[index];
    log_waiting(view, old, new);
    if (old->up_since && old->up_since == new->up_since)
        log_still_up(logger, old, new);
    else if (old->up_since && !new->up_since)
        log_down(logger, old, new, &before->counts[index]);
    else if (new->up_since)
        log_line(logger, LOG_LEVEL_INFO, "node %s %s", new->profile.name,
                 old->node_id ? "is back" : "has joined");
    else if (old->node_id && member_is_retired(new) && !member_is_retired(old))
        log_line(logger, LOG_LEVEL_INFO,
                 "forgetting node %s: it was replaced, removed or down for an hour",
                 old->profile.name);
}

static const char *name_of(const struct view *view, uint64_t node_id) {
    const struct cluster_map *map = view_map(view);
    uint16_t index = cluster_map_find(map, node_id);
    return index == RING_NOBODY ? "a forgotten node" : map->members[index].profile.name;
}

/* The voters' names, or only those that gossip does not know to be alive. Free the result. */
static struct buffer list_voters(const struct view *view, const struct voter_set *voters,
                                 bool only_missing) {
    struct buffer names = {0};
    for (uint32_t i = 0; i < voters->count; i++)
        if (!only_missing || !peer_is_live(view_peer(view, voters->ids[i])))
            buffer_printf(&names, "%s%s", buffer_size(&names) ? ", " : "",
                          name_of(view, voters->ids[i]));
    buffer_append(&names, "", 1);
    return names;
}

static uint32_t count_emptied(const struct cluster_map *old, const struct cluster_map *new) {
    uint32_t count = 0;
    for (uint32_t vnode = 0; vnode < new->settings.vnodes; vnode++) {
        const struct placement *placement = &new->placements[vnode];
        count += old->placements[vnode].count &&
                 (!placement->count || placement->copies[0].replica_epoch == new->epoch);
    }
    return count;
}

void events_log_epoch(const struct logged_events *events) {
    const struct view *view = events->view;
    const struct logger *logger = view_logger(view);
    const struct cluster_map *old = view->fsm.previous;
    const struct cluster_map *new = view_map(view);
    if (!events->was_up) return;
    for (uint16_t i = 0; i < new->member_count; i++) log_member(view, i);
    uint32_t emptied = count_emptied(old, new);
    if (emptied)
        log_line(logger, LOG_LEVEL_WARNING, "%u of %u vnodes lost every copy, and start empty",
                 emptied, new->settings.vnodes);
    if (old->settings.copies != new->settings.copies || old->copies_ordered != new->copies_ordered)
        log_line(logger, LOG_LEVEL_INFO, "keeping %u copies of each item, by an operator's order",
                 new->settings.copies);
    if (old->settings.max_value_bytes != new->settings.max_value_bytes)
        log_line(logger, LOG_LEVEL_INFO, "items may now have %u bytes, by an operator's order",
                 new->settings.max_value_bytes);
    if (old->features.level != new->features.level)
        log_line(
            logger, LOG_LEVEL_INFO,
            "the upgrade is finished: \"%s\" is in use, and earlier releases can no longer join",
            new->features.newest);
    if (!voter_set_equal(&old->voters, &new->voters) &&
        voter_set_equal(&new->voters, &view->wanted_voters)) {
        struct buffer names = list_voters(view, &new->voters, false);
        log_line(logger, LOG_LEVEL_INFO, "the voters are now %s", buffer_data(&names));
        buffer_free(&names);
    }
}

static void log_quorum(struct logged_events *events) {
    const struct view *view = events->view;
    const struct logger *logger = view_logger(view);
    bool lacks_quorum = view_lacks_quorum(view);
    if (events->lacked_quorum && !lacks_quorum)
        log_line(logger, LOG_LEVEL_INFO, "the quorum is back");
    if (lacks_quorum && (!events->lacked_quorum || view_now_ms(view) >= events->next_advice_ms)) {
        events->next_advice_ms = view_now_ms(view) + QUORUM_ADVICE_MS;
        struct voter_set voters = view_voters(view);
        struct buffer names = list_voters(view, &voters, true);
        log_line(logger, LOG_LEVEL_ERROR,
                 "no quorum, so reads miss and writes fail once the lease ends: this node needs %u "
                 "of the %u voters. Start them, or mend the network; if they are gone for good, "
                 "run `warmring recover`, which empties the cache%s%s",
                 voter_set_majority(&voters), voters.count,
                 *buffer_data(&names) ? ". Not answering: " : "", buffer_data(&names));
        buffer_free(&names);
    }
    events->lacked_quorum = lacks_quorum;
}

static void log_disks(const struct view *view) {
    FOR_EACH_PEER (peer, view->node->swim) {
        bool is_failing = peer_is_live(peer) && peer->meta.disk_failing;
        if (is_failing && !peer->contact.disk_was_logged)
            log_line(view_logger(view), LOG_LEVEL_WARNING,
                     "node %s cannot save its state, so it cannot vote: mend its disk",
                     peer->meta.profile.name);
        peer->contact.disk_was_logged = is_failing;
    }
}

static void log_health(struct logged_events *events, const struct leasing *leasing) {
    const struct view *view = events->view;
    const struct cluster_map *map = view_map(view);
    bool is_whole = status_is_whole(leasing, view_now_ms(view));
    bool is_news = is_whole && !events->was_ok;
    bool advice_is_due =
        is_whole && events->witness_advice_ms && view_now_ms(view) >= events->witness_advice_ms;
    /* A lapse of the lease alone is no news. */
    if (is_whole || map->misplaced || events->lacked_quorum) events->was_ok = is_whole;
    if (!is_news && !advice_is_due) return;
    uint32_t up = 0;
    for (uint16_t i = 0; i < map->member_count; i++) up += map->members[i].up_since != 0;
    events->witness_advice_ms = is_news ? view_now_ms(view) + WITNESS_ADVICE_MS : 0;
    if (is_news)
        log_line(view_logger(view), LOG_LEVEL_INFO,
                 "the cluster is ok: every copy is in place on %u node%s", up, up == 1 ? "" : "s");
    else if (up == 2 && map->voters.count == 1)
        log_line(view_logger(view), LOG_LEVEL_WARNING,
                 "with two nodes only %s votes, and the cluster stops if it fails: add a third "
                 "node, or a witness started with --weight 0",
                 name_of(view, map->voters.ids[0]));
}

void events_review(struct logged_events *events, const struct leasing *leasing) {
    const struct view *view = events->view;
    const struct logger *logger = view_logger(view);
    const struct cluster_map *map = view_map(view);
    if (view_self(view) && !events->was_up) {
        events->was_up = true;
        log_line(logger, LOG_LEVEL_INFO, "this node is in the cluster as %s",
                 view->node->config.profile.name);
        if (map->settings.copies != view->node->config.settings.copies)
            log_line(logger, LOG_LEVEL_INFO, "--copies %u is ignored: an operator has set %u",
                     view->node->config.settings.copies, map->settings.copies);
        if (map->settings.max_value_bytes != view->node->config.settings.max_value_bytes)
            log_line(logger, LOG_LEVEL_INFO, "-I %u is ignored: an operator has set %u",
                     view->node->config.settings.max_value_bytes, map->settings.max_value_bytes);
    }
    if (events->was_up && view->leader_id && view->leader_id != events->leader_id) {
        events->leader_id = view->leader_id;
        log_line(logger, LOG_LEVEL_INFO, "%s leads the cluster", name_of(view, view->leader_id));
    }
    log_quorum(events);
    log_disks(view);
    log_health(events, leasing);
}
