/* The log lines that tell an operator what has happened to the cluster, and why. */
#include "ring/control_state.h"

enum { ADVICE_MS = 60000, WITNESS_MS = 2000 };

static const char *const fault_texts[] = {
    [FAULT_NONE] = "it has not come up yet",
    [FAULT_SILENT] = "it does not answer",
    [FAULT_RESTARTED] = "it has restarted, and so is empty",
    [FAULT_STALLED] = "a stream of copies between it and another node has stalled",
    [FAULT_UNREACHABLE] = "the leader cannot reach it, though others can",
    [FAULT_NO_LEASE] = "it cannot get a lease from the voters",
    [FAULT_LEFT] = "it exited before its hand-over was complete",
};

static void tell_down(const struct logger *logger, const struct member *old,
                      const struct member *new, const struct tally *held) {
    const char *name = old->profile.name;
    if (new->leaving && !held->in_sync)
        log_line(logger, LOG_LEVEL_INFO, "node %s has left", name);
    else
        log_line(logger, LOG_LEVEL_WARNING, "node %s is down, with copies of %u vnodes: %s", name,
                 held->in_sync, fault_texts[new->fault]);
}

static void tell_still_up(const struct logger *logger, const struct member *old,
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

static void tell_member(const struct control *control, uint16_t index) {
    static const struct member nobody;
    const struct logger *logger = &control->config.logger;
    const struct layout *before = control->era.ledger.previous;
    const struct member *old = index < before->member_count ? &before->members[index] : &nobody;
    const struct member *new = &control->era.ledger.current->members[index];
    if (old->up_since && new->up_since)
        tell_still_up(logger, old, new);
    else if (old->up_since)
        tell_down(logger, old, new, &before->tallies[index]);
    else if (new->up_since)
        log_line(logger, LOG_LEVEL_INFO, "node %s %s", new->profile.name,
                 old->node_id ? "is back, and will be refilled" : "has joined");
    else if (old->node_id && member_is_retired(new) && !member_is_retired(old))
        log_line(logger, LOG_LEVEL_INFO,
                 "forgetting node %s: it was replaced, removed or down for an hour",
                 old->profile.name);
}

static const char *name_of(const struct control *control, uint64_t node_id) {
    const struct layout *layout = control->era.ledger.current;
    uint16_t index = layout_find(layout, node_id);
    return index == RING_NOBODY ? "a forgotten node" : layout->members[index].profile.name;
}

/* The voters' names, or only those that gossip does not know to be alive. Free the result. */
static struct buffer list_voters(const struct control *control, const struct voters *voters,
                                 bool only_missing) {
    struct buffer names = {0};
    for (uint32_t i = 0; i < voters->count; i++)
        if (!only_missing || !peer_is_live(census_find(&control->census, voters->ids[i])))
            buffer_printf(&names, "%s%s", buffer_size(&names) ? ", " : "",
                          name_of(control, voters->ids[i]));
    buffer_append(&names, "", 1);
    return names;
}

static uint32_t count_emptied(const struct layout *old, const struct layout *new) {
    uint32_t count = 0;
    for (uint32_t vnode = 0; vnode < new->settings.vnodes; vnode++) {
        const struct placement *placement = &new->placements[vnode];
        count += old->placements[vnode].count &&
                 (!placement->count || placement->copies[0].since == new->epoch);
    }
    return count;
}

/* Epochs from before this boot came up are history, and are not told. */
void events_tell_epoch(struct control *control) {
    const struct logger *logger = &control->config.logger;
    const struct layout *old = control->era.ledger.previous;
    const struct layout *new = control->era.ledger.current;
    if (!control->era.told.was_up) return;
    for (uint16_t i = 0; i < new->member_count; i++) tell_member(control, i);
    uint32_t emptied = count_emptied(old, new);
    if (emptied)
        log_line(logger, LOG_LEVEL_WARNING, "%u of %u vnodes lost every copy, and start empty",
                 emptied, new->settings.vnodes);
    if (old->settings.copies != new->settings.copies || old->copies_ordered != new->copies_ordered)
        log_line(logger, LOG_LEVEL_INFO, "keeping %u copies of each item, by an operator's order",
                 new->settings.copies);
    if (!voters_equal(&old->voters, &new->voters) &&
        voters_equal(&new->voters, &control->era.wanted)) {
        struct buffer names = list_voters(control, &new->voters, false);
        log_line(logger, LOG_LEVEL_INFO, "the voters are now %s", buffer_data(&names));
        buffer_free(&names);
    }
}

static void tell_quorum(struct control *control) {
    const struct logger *logger = &control->config.logger;
    struct era *era = &control->era;
    bool is_adrift = control_is_adrift(control);
    if (era->told.was_adrift && !is_adrift) log_line(logger, LOG_LEVEL_INFO, "the quorum is back");
    if (is_adrift && (!era->told.was_adrift || control->now_ms >= era->told.next_advice_ms)) {
        era->told.next_advice_ms = control->now_ms + ADVICE_MS;
        struct voters voters = status_voters(control);
        struct buffer names = list_voters(control, &voters, true);
        log_line(logger, LOG_LEVEL_ERROR,
                 "no quorum, so reads miss and writes fail once the lease ends: this node needs %u "
                 "of the %u voters. Start them, or mend the network; if they are gone for good, "
                 "run `warmring recover`, which empties the cache%s%s",
                 voters_majority(&voters), voters.count,
                 *buffer_data(&names) ? ". Not answering: " : "", buffer_data(&names));
        buffer_free(&names);
    }
    era->told.was_adrift = is_adrift;
}

static void tell_disks(struct control *control) {
    for (uint32_t i = 0; i < control->census.count; i++) {
        struct peer *peer = &control->census.peers[i];
        bool is_failing = peer_is_live(peer) && peer->card.disk_failing;
        if (is_failing && !peer->contact.told_of_disk)
            log_line(&control->config.logger, LOG_LEVEL_WARNING,
                     "node %s cannot save its state, so it cannot vote: mend its disk",
                     peer->card.profile.name);
        peer->contact.told_of_disk = is_failing;
    }
}

static void tell_health(struct control *control) {
    struct era *era = &control->era;
    const struct layout *layout = era->ledger.current;
    bool is_whole = status_is_whole(control, control->now_ms);
    bool is_news = is_whole && !era->told.was_ok;
    bool advice_is_due =
        is_whole && era->told.witness_ms && control->now_ms >= era->told.witness_ms;
    /* A lapse of the lease alone is no news. */
    if (is_whole || layout->misplaced || era->told.was_adrift) era->told.was_ok = is_whole;
    if (!is_news && !advice_is_due) return;
    uint32_t up = 0;
    for (uint16_t i = 0; i < layout->member_count; i++) up += layout->members[i].up_since != 0;
    era->told.witness_ms = is_news ? control->now_ms + WITNESS_MS : 0;
    if (is_news)
        log_line(&control->config.logger, LOG_LEVEL_INFO,
                 "the cluster is ok: every copy is in place on %u node%s", up, up == 1 ? "" : "s");
    else if (up == 2 && layout->voters.count == 1)
        log_line(&control->config.logger, LOG_LEVEL_WARNING,
                 "with two nodes only %s votes, and the cluster stops if it fails: add a third "
                 "node, or a witness started with --weight 0",
                 name_of(control, layout->voters.ids[0]));
}

void events_review(struct control *control) {
    const struct logger *logger = &control->config.logger;
    struct era *era = &control->era;
    const struct layout *layout = era->ledger.current;
    if (control_self(control) && !era->told.was_up) {
        era->told.was_up = true;
        log_line(logger, LOG_LEVEL_INFO, "this node is in the cluster as %s",
                 control->config.profile.name);
        if (layout->settings.copies != control->config.settings.copies)
            log_line(logger, LOG_LEVEL_INFO, "--copies %u is ignored: an operator has set %u",
                     control->config.settings.copies, layout->settings.copies);
    }
    if (era->told.was_up && era->leader_id && era->leader_id != era->told.leader_id) {
        era->told.leader_id = era->leader_id;
        log_line(logger, LOG_LEVEL_INFO, "%s leads the cluster", name_of(control, era->leader_id));
    }
    tell_quorum(control);
    tell_disks(control);
    tell_health(control);
}
