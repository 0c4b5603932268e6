/* The leader's verdicts on members: who comes up, goes down, is benched or is forgotten.
 *
 *     unknown <--forget-- down <--> up <--> benched
 *        '--------admit-------------^
 *
 * Gossip's word against a member is not enough while the leader hears from it. */
#include "ring/control_state.h"

enum {
    HEARD_MS = 300,
    UNKNOWN_MS = 2500,     /* after its start, gossip has met everyone who is alive */
    UNREACHABLE_MS = 3000, /* longer than gossip takes to declare a death */
    STUCK_MEMORY_MS = 500,
    STALL_WINDOW_MS = 400,   /* for it to be confirmed, and for the other end to report too */
    STALL_MEMORY_MS = 800,   /* one that is not reported again has ended */
    STALL_SILENCE_MS = 1500, /* after a benching, for the streams that it ends to go */
    MAX_STALLS = 256,
    BENCH_MS = 5000, /* doubles each time */
    MAX_BENCH_DOUBLINGS = 3,
    FORGET_MS = 60 * 60 * 1000,
};

struct stall {
    uint16_t reporter, accused;
};

bool verdicts_hears(const struct control *control, uint64_t node_id) {
    if (node_id == control->identity.node_id) return true;
    const struct peer *peer = census_find(&control->census, node_id);
    return peer && peer->contact.heard_ms && control->now_ms < peer->contact.heard_ms + HEARD_MS;
}

static bool hears_boot(const struct control *control, const struct peer *peer, uint64_t boot_id) {
    if (!peer) return false;
    if (peer->node_id == control->identity.node_id) return boot_id == control->config.boot_id;
    return peer->contact.boot_id == boot_id && verdicts_hears(control, peer->node_id);
}

bool verdicts_is_candidate(const struct control *control, const struct peer *peer) {
    return peer_is_live(peer) && !peer->card.leaving &&
           peer->card.lineage.cluster_id == control->identity.lineage.cluster_id;
}

static bool is_trusted(const struct control *control) {
    const struct era *era = &control->era;
    return control->now_ms >= MAX_OF(era->trusted_ms, era->lead.since_ms + HEARD_MS);
}

static enum member_fault find_death(const struct control *control, const struct member *member) {
    const struct peer *peer = census_find(&control->census, member->node_id);
    bool is_same_boot = peer && peer->boot_id == member->boot_id;
    if ((is_same_boot && peer_is_live(peer)) || hears_boot(control, peer, member->boot_id))
        return FAULT_NONE;
    if (peer && !is_same_boot)
        return hears_boot(control, peer, peer->boot_id) || is_trusted(control) ? FAULT_RESTARTED
                                                                               : FAULT_NONE;
    if (!peer && control->now_ms < control->started_ms + UNKNOWN_MS) return FAULT_NONE;
    return is_trusted(control) ? FAULT_SILENT : FAULT_NONE;
}

/* A fault that gossip does not see. */
static enum member_fault find_ailment(const struct control *control, uint16_t index) {
    const struct era *era = &control->era;
    const struct watch *watch = &era->watches[index];
    const struct peer *peer = census_find(&control->census, watch->node_id);
    if (!peer || !is_trusted(control)) return FAULT_NONE;
    bool is_self = watch->node_id == control->identity.node_id;
    uint64_t heard_ms = MAX_OF(peer->contact.heard_ms, era->lead.since_ms);
    if (!is_self && control->now_ms >= heard_ms + UNREACHABLE_MS) return FAULT_UNREACHABLE;
    /* If the leader has no lease either, the fault is not the member's. */
    bool is_stuck = watch->stuck_ms && control->now_ms < watch->stuck_ms + STUCK_MEMORY_MS;
    return is_stuck && (is_self || era->lease.until_ms > control->now_ms) ? FAULT_NO_LEASE
                                                                          : FAULT_NONE;
}

static void bench(struct control *control, uint16_t index, enum member_fault fault) {
    struct member *member = &leader_draft(control)->members[index];
    member->benched = true;
    member->fault = fault;
    struct watch *watch = &control->era.watches[index];
    uint32_t doublings = MIN_OF(watch->benchings, MAX_BENCH_DOUBLINGS);
    watch->benchings++;
    watch->benched_until_ms = control->now_ms + ((uint64_t)BENCH_MS << doublings);
}

static void judge_up(struct control *control, uint16_t index) {
    const struct era *era = &control->era;
    const struct member *member = &era->ledger.current->members[index];
    const struct peer *peer = census_find(&control->census, member->node_id);
    if (peer && peer->boot_id == member->boot_id && peer->card.leaving && !member->leaving)
        leader_draft(control)->members[index].leaving = true;
    enum member_fault death = find_death(control, member);
    enum member_fault ailment = find_ailment(control, index);
    if (death) {
        struct member *next = &leader_draft(control)->members[index];
        next->up_since = 0;
        next->benched = false;
        next->fault = next->leaving ? FAULT_LEFT : death;
    } else if (ailment && !member->benched) {
        bench(control, index, ailment);
    } else if (member->benched && !ailment && verdicts_hears(control, member->node_id) &&
               control->now_ms >=
                   MAX_OF(era->watches[index].benched_until_ms, era->lead.since_ms + BENCH_MS)) {
        leader_draft(control)->members[index].benched = false;
    }
}

static const struct layout *newest(const struct control *control) {
    return control->era.lead.draft ? control->era.lead.draft : control->era.ledger.current;
}

static bool is_name_taken(const struct layout *layout, const char *name) {
    uint16_t index = layout_find_name(layout, name);
    return index != RING_NOBODY && layout->members[index].up_since;
}

/* A node that is refused finds out why from its own copy of the layout. */
static bool may_admit(const struct control *control, const struct peer *peer) {
    char reason[FATAL_BYTES];
    return verdicts_is_candidate(control, peer) && hears_boot(control, peer, peer->boot_id) &&
           consensus_lag(control->era.consensus, peer->node_id) <= CONSENSUS_TRAILING &&
           !is_name_taken(newest(control), peer->card.profile.name) &&
           !control_misfits(newest(control), peer->card.settings, reason, sizeof reason);
}

static void admit(struct control *control, uint16_t index, const struct peer *peer) {
    struct layout *draft = leader_draft(control);
    struct member *member = &draft->members[index];
    *member = (struct member){.node_id = peer->node_id,
                              .boot_id = peer->boot_id,
                              .profile = peer->card.profile,
                              .up_since = draft->epoch,
                              .drained = member->drained && member->boot_id == peer->boot_id};
}

static void judge_down(struct control *control, uint16_t index) {
    const struct layout *layout = control->era.ledger.current;
    const struct member *member = &layout->members[index];
    const struct peer *peer = census_find(&control->census, member->node_id);
    if (peer && may_admit(control, peer)) {
        admit(control, index, peer);
    } else if (member->leaving && !voters_include(&layout->voters, member->node_id) &&
               !voters_include(&newest(control)->voters, member->node_id)) {
        leader_draft(control)->members[index] = (struct member){0};
    } else if (is_name_taken(layout, member->profile.name) ||
               control->now_ms >= control->era.watches[index].since_ms + FORGET_MS) {
        if (!member_is_retired(member)) member_retire(&leader_draft(control)->members[index]);
    } else if (!member->leaving && peer_is_live(peer) && peer->card.leaving) {
        leader_draft(control)->members[index].leaving = true;
        leader_draft(control)->members[index].fault = FAULT_LEFT;
    }
}

static void admit_newcomer(struct control *control, const struct peer *peer) {
    const struct layout *old = control->era.ledger.current;
    if (layout_find(old, peer->node_id) != RING_NOBODY || !may_admit(control, peer)) return;
    uint16_t index = 0;
    while (index < old->member_count &&
           (old->members[index].node_id || newest(control)->members[index].node_id))
        index++;
    if (index == old->member_count) {
        if (newest(control)->member_count == RING_MAX_MEMBERS) return;
        index = layout_grow(leader_draft(control));
    }
    admit(control, index, peer);
}

void verdicts_note_stuck(struct control *control, const struct peer *from) {
    uint16_t index = leader_find_sender(control, from);
    if (index != RING_NOBODY) control->era.watches[index].stuck_ms = control->now_ms;
}

void verdicts_note_stall(struct control *control, uint16_t reporter, uint32_t epoch,
                         uint64_t boot_id) {
    struct era *era = &control->era;
    const struct layout *layout = era->ledger.current;
    struct stall stall = {reporter, 0};
    while (stall.accused < layout->member_count &&
           layout->members[stall.accused].boot_id != boot_id)
        stall.accused++;
    if (stall.accused == layout->member_count || !is_trusted(control) ||
        control->now_ms < era->lead.deaf_until_ms ||
        epoch < MAX_OF(layout->members[reporter].up_since, layout->members[stall.accused].up_since))
        return;
    if (control->now_ms >= era->lead.last_stall_ms + STALL_MEMORY_MS)
        buffer_clear(&era->lead.stalls);
    era->lead.last_stall_ms = control->now_ms;
    const char *known = buffer_data(&era->lead.stalls);
    size_t size = buffer_size(&era->lead.stalls);
    for (size_t at = 0; at < size; at += sizeof stall)
        if (memcmp(known + at, &stall, sizeof stall) == 0) return;
    if (!size) era->lead.first_stall_ms = control->now_ms;
    if (size < MAX_STALLS * sizeof stall) buffer_append(&era->lead.stalls, &stall, sizeof stall);
}

/* A member that is benched can be blamed further, but its word does not bench another. */
static bool counts(const struct layout *layout, struct stall stall) {
    const struct member *reporter = &layout->members[stall.reporter];
    const struct member *accused = &layout->members[stall.accused];
    return reporter->up_since && member_may_back_up(accused) &&
           (!reporter->benched || accused->benched);
}

/* Benches the one member that is part of most stalled streams; of two ends, the accused. */
static void judge_stalls(struct control *control) {
    struct era *era = &control->era;
    struct buffer *stalls = &era->lead.stalls;
    if (!buffer_size(stalls) ||
        era->lead.last_stall_ms < era->lead.first_stall_ms + STALL_WINDOW_MS ||
        control->now_ms >= era->lead.last_stall_ms + STALL_MEMORY_MS)
        return;
    uint16_t blame[RING_MAX_MEMBERS] = {0};
    for (struct stall stall; buffer_size(stalls); buffer_consume(stalls, sizeof stall)) {
        memcpy(&stall, buffer_data(stalls), sizeof stall);
        if (!counts(newest(control), stall)) continue;
        if (!newest(control)->members[stall.accused].benched) blame[stall.reporter] += 2;
        blame[stall.accused] += 3;
    }
    uint16_t worst = 0;
    for (uint16_t i = 0; i < era->watch_count; i++)
        if (blame[i] > blame[worst]) worst = i;
    if (!blame[worst]) return;
    bench(control, worst, FAULT_STALLED);
    era->lead.deaf_until_ms = control->now_ms + STALL_SILENCE_MS;
}

void verdicts_pass(struct control *control) {
    const struct layout *layout = control->era.ledger.current;
    uint32_t listed = 0;
    for (uint16_t i = 0; i < layout->member_count; i++) {
        const struct member *member = &layout->members[i];
        if (!member->node_id) continue;
        (member->up_since ? judge_up : judge_down)(control, i);
        listed += census_find(&control->census, member->node_id) != NULL;
    }
    for (uint32_t i = 0; listed < control->census.count && i < control->census.count; i++)
        if (peer_is_live(&control->census.peers[i]))
            admit_newcomer(control, &control->census.peers[i]);
    judge_stalls(control);
}
