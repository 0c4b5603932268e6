/* This node's own standing: the card that it shows, whether it may stay, and its leaving. */
#include "ring/control_state.h"

#include <stdio.h>

enum {
    CAUGHT_UP_MS = 1000,    /* under a leader, after which this node's layout is the cluster's */
    CLASH_MS = 10000,       /* far longer than a dead predecessor can pass for alive */
    LEAVE_ADRIFT_MS = 4000, /* a quorum that comes back may need this vote */
    LEAVE_STALL_MS = 20000,
    FAREWELL_MS = 200, /* for requests that were forwarded here to be turned back, not cut off */
};

bool control_misfits(const struct layout *layout, struct cluster_settings own, char *text,
                     size_t capacity) {
    if (layout->copies_ordered) own.copies = layout->settings.copies;
    return settings_differ(&own, &layout->settings, text, capacity);
}

/* Workers must never get a ring that they do not fit. Only the number of copies can be stale. */
static void check_fixed_settings(struct control *control) {
    const struct layout *layout = control->era.ledger.current;
    struct cluster_settings own = control->config.settings;
    own.copies = layout->settings.copies;
    control_misfits(layout, own, control->fatal, sizeof control->fatal);
}

static void check_admission(struct control *control) {
    struct era *era = &control->era;
    const struct layout *layout = era->ledger.current;
    bool is_current = era->leader_id && control->now_ms >= era->leaderless_ms + CAUGHT_UP_MS;
    if (is_current &&
        control_misfits(layout, control->config.settings, control->fatal, sizeof control->fatal))
        return;
    const char *name = control->config.profile.name;
    uint16_t index = layout_find_name(layout, name);
    const struct member *rival = index == RING_NOBODY ? NULL : &layout->members[index];
    if (!is_current || !rival || rival->node_id == control->identity.node_id || !rival->up_since ||
        rival->leaving || !peer_is_live(census_find(&control->census, rival->node_id)))
        era->clash_ms = 0;
    else if (!era->clash_ms)
        era->clash_ms = control->now_ms;
    else if (control->now_ms >= era->clash_ms + CLASH_MS)
        (void)snprintf(control->fatal, sizeof control->fatal,
                       "another running node of this cluster is named %s: give each its own --name",
                       name);
}

/* Readiness tells a rolling restart to go on, so it waits for more than this node's own copies. */
static void check_warmth(struct control *control, const struct member *self) {
    struct era *era = &control->era;
    const struct layout *layout = era->ledger.current;
    bool awaits_vote = voters_include(&era->wanted, self->node_id) &&
                       !voters_include(&ledger_settled(&era->ledger)->voters, self->node_id);
    if (self->benched)
        era->warm_since = 0;
    else if (!layout->exposed && !layout->tallies[era->self].awaited && !awaits_vote)
        era->warm_since = self->up_since;
}

static void show_card(struct control *control) {
    const struct journal *journal = consensus_journal(control->era.consensus);
    struct card *card = &census_find(&control->census, control->identity.node_id)->card;
    /* Others act on the lineage, so it must outlive a crash. */
    if (control->save.durable.lineage.cluster_id == control->identity.lineage.cluster_id) {
        card->lineage = control->identity.lineage;
        card->blank = !control->era.ledger.current;
        card->timelines = control->era.ledger.timelines;
    }
    card->leaving = control->leave.is_wanted;
    card->adrift = card->lineage.family && control_is_adrift(control);
    card->leaderless = card->adrift || !control->era.has_had_leader;
    card->last = card->leaderless ? journal_last(journal) : (struct log_position){0};
    card->committed = card->leaderless ? journal_committed(journal) : (struct log_position){0};
    bool disk_failing = disk_watch_is_distrusted(&control->save.disk, control->now_ms);
    control->era.wanted_is_stale |= card->disk_failing != disk_failing;
    card->disk_failing = disk_failing;
    struct buffer *encoded = &control->message;
    buffer_clear(encoded);
    card_put(encoded, card);
    control->host.announce(control->host.context, card->blank ? 0 : card->lineage.family,
                           buffer_data(encoded), buffer_size(encoded));
}

/* Whether some member that is staying could take copies, or else just a vote. */
static bool has_heir(const struct control *control, bool for_copies) {
    const struct layout *layout = control->era.ledger.current;
    for (uint16_t i = 0; i < layout->member_count; i++) {
        const struct member *member = &layout->members[i];
        const struct peer *peer = census_find(&control->census, member->node_id);
        if (!verdicts_is_candidate(control, peer) || member->leaving) continue;
        if (!for_copies || (member->profile.weight && !member->drained)) return true;
    }
    return false;
}

/* One of three voters keeps its vote while it is away, if the other two can do without it. */
static bool may_keep_vote(const struct control *control, const struct voters *voters) {
    const struct era *era = &control->era;
    uint32_t dependable = 0;
    for (uint32_t i = 0; i < voters->count; i++)
        dependable += votes_is_dependable(control, voters->ids[i]);
    return dependable >= voters_majority(voters) && era->leader_id && !control_leads(control) &&
           voters_equal(voters, &era->wanted) &&
           voters_equal(voters, &era->ledger.current->voters) &&
           voters_equal(voters, &ledger_settled(&era->ledger)->voters);
}

static bool has_vote_to_hand_over(const struct control *control) {
    const struct era *era = &control->era;
    struct voters voters = consensus_voters(era->consensus);
    uint64_t id = control->identity.node_id;
    if (may_keep_vote(control, &voters)) return false;
    return voters_include(&voters, id) || voters_include(&era->ledger.current->voters, id) ||
           voters_include(&ledger_settled(&era->ledger)->voters, id);
}

/* Why this node need not wait any longer, or NULL. Even one that is not up may have a vote. */
static const char *reason_to_go(struct control *control, bool *gives_up) {
    const struct era *era = &control->era;
    const struct layout *layout = era->ledger.current;
    const struct member *self = control_self(control);
    if (!layout || (!self && !has_vote_to_hand_over(control))) return "this node holds nothing";
    if (!has_heir(control, false)) return "no other node is staying";
    uint32_t copies =
        self ? layout->tallies[era->self].in_sync + layout->tallies[era->self].filling : 0;
    if (copies != control->leave.copies) control->leave.progress_ms = control->now_ms;
    control->leave.copies = copies;
    uint64_t waited_ms = control->now_ms - control->leave.progress_ms;
    bool is_stranded = waited_ms >= LEAVE_ADRIFT_MS && control_is_adrift(control);
    *gives_up = is_stranded || waited_ms >= LEAVE_STALL_MS;
    if (*gives_up)
        return is_stranded ? "there is no quorum to hand over to"
                           : "the hand-over makes no progress";
    if (!self || !self->leaving || era->ledger.previous || has_vote_to_hand_over(control))
        return NULL;
    if (copies) return has_heir(control, true) ? NULL : "no other node can take its copies";
    if (era->ring_is_stale || era->lease.own.held.epoch != layout->epoch) return NULL;
    if (!control->leave.farewell_ms) control->leave.farewell_ms = control->now_ms + FAREWELL_MS;
    if (control->now_ms < control->leave.farewell_ms) return NULL;
    leasing_release(control);
    return "the hand-over is complete";
}

void presence_review(struct control *control) {
    if (control->era.ring_is_stale && !*control->fatal) check_fixed_settings(control);
    const struct member *self = control_self(control);
    if (self)
        check_warmth(control, self);
    else if (control->era.ledger.current && !*control->fatal)
        check_admission(control);
    show_card(control);
    if (!control->leave.is_wanted || control->leave.is_done) return;
    bool gives_up = false;
    const char *reason = reason_to_go(control, &gives_up);
    if (!reason) return;
    control->leave.is_done = true;
    log_line(&control->config.logger, gives_up ? LOG_LEVEL_WARNING : LOG_LEVEL_INFO,
             "leaving the cluster: %s", reason);
}

void control_leave(struct control *control, uint64_t now_ms) {
    if (control->leave.is_wanted) return;
    control->leave.is_wanted = control->has_news = true;
    control->leave.progress_ms = now_ms;
}

bool control_has_left(const struct control *control) {
    return control->leave.is_done;
}
