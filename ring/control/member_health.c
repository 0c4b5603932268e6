#include "ring/control/member_health.h"

#include "ring/control/timers.h"

#include <stdlib.h>

enum { MAX_STALLS = 256, MAX_BENCH_DOUBLINGS = 3 };

/* What this node has noticed about a member since that last came up or went down. */
struct member_watch {
    uint64_t node_id;
    uint32_t up_since;
    uint64_t since_ms;
    uint64_t no_lease_ms; /* when it last said that it has none */
    uint64_t blamed_ms;   /* since when that has seemed its own fault; 0 if it does not */
    uint64_t leaving_ms;  /* when it was first heard to be leaving */
    uint64_t benched_until_ms;
    uint32_t benchings;
};

void member_health_free(struct member_health *health) {
    free(health->watches);
    array_free(&health->stalls);
}

void member_health_follow_map(struct member_health *health) {
    const struct cluster_map *map = view_map(health->view);
    health->watches =
        must_realloc(health->watches, map->member_count + 1U, sizeof *health->watches);
    for (uint16_t i = 0; i < map->member_count; i++) {
        const struct member *member = &map->members[i];
        struct member_watch *watch = &health->watches[i];
        if (i >= health->watch_count || watch->node_id != member->node_id ||
            watch->up_since != member->up_since)
            *watch = (struct member_watch){.node_id = member->node_id,
                                           .up_since = member->up_since,
                                           .since_ms = view_now_ms(health->view)};
    }
    health->watch_count = map->member_count;
}

void member_health_begin_leading(struct member_health *health) {
    array_clear(&health->stalls);
}

/* Members that are up */

static bool hears_boot(const struct view *view, const struct peer *peer, uint64_t boot_id) {
    return peer && view_boot_heard(view, peer) == boot_id &&
           view_hears(view, peer->gossip->node_id);
}

/* The leader's own ears overrule gossip, whose verdict may rest on a firewall's refusal. */
static bool still_answers(const struct view *view, const struct peer *peer, uint64_t boot_id) {
    return hears_boot(view, peer, boot_id) &&
           (peer->gossip->node_id == view->node->id ||
            view_now_ms(view) < peer->contact.heard_ms + ANSWER_MS);
}

/* Whether silence means anything yet: not just after a pause, an outage or an election. */
static bool trusts_silence(const struct view *view) {
    return view_now_ms(view) >= MAX_OF(view->gossip_trusted_ms, view->leading_since_ms + ANSWER_MS);
}

static enum member_fault find_death(const struct view *view, const struct member *member) {
    const struct peer *peer = view_peer(view, member->node_id);
    bool is_same_boot = peer && peer->gossip->boot_id == member->boot_id;
    if ((is_same_boot && peer_is_live(peer)) || still_answers(view, peer, member->boot_id))
        return FAULT_NONE;
    if (peer && !is_same_boot)
        return hears_boot(view, peer, peer->gossip->boot_id) || trusts_silence(view)
                   ? FAULT_RESTARTED
                   : FAULT_NONE;
    if (!peer && view_now_ms(view) < view->node->started_ms + UNKNOWN_MS) return FAULT_NONE;
    return trusts_silence(view) ? FAULT_SILENT : FAULT_NONE;
}

/* If the leader has no lease either, the fault is not a follower's, and the leader benches only
 * itself. Should that epoch not settle, every node learns that there is no quorum.
 *
 * An outage ends a little earlier for some than for others, so a complaint must outlast that. */
static bool confirm_no_lease(const struct view *view, struct member_watch *watch,
                             bool leader_has_lease) {
    bool complains =
        watch->no_lease_ms && view_now_ms(view) < watch->no_lease_ms + NO_LEASE_MEMORY_MS;
    bool may_be_at_fault = watch->node_id == view->node->id ? !leader_has_lease : leader_has_lease;
    if (!complains || !may_be_at_fault || !trusts_silence(view))
        watch->blamed_ms = 0;
    else if (!watch->blamed_ms)
        watch->blamed_ms = view_now_ms(view);
    return watch->blamed_ms && watch->no_lease_ms >= watch->blamed_ms + NO_LEASE_CONFIRM_MS;
}

static enum member_fault find_gray_failure(const struct view *view, struct member_watch *watch,
                                           bool leader_has_lease) {
    const struct peer *peer = view_peer(view, watch->node_id);
    bool lacks_lease = confirm_no_lease(view, watch, leader_has_lease);
    if (!peer || !trusts_silence(view)) return FAULT_NONE;
    bool is_self = watch->node_id == view->node->id;
    uint64_t heard_ms = MAX_OF(peer->contact.heard_ms, view->leading_since_ms);
    if (!is_self && view_now_ms(view) >= heard_ms + UNREACHABLE_MS) return FAULT_UNREACHABLE;
    return lacks_lease ? FAULT_NO_LEASE : FAULT_NONE;
}

static void bench(struct member_health *health, struct draft *draft, uint16_t index,
                  enum member_fault fault) {
    CHECK(index < health->watch_count && fault);
    struct member *member = &draft_edit(draft)->members[index];
    member->benched = true;
    member->fault = fault;
    struct member_watch *watch = &health->watches[index];
    uint32_t doublings = MIN_OF(watch->benchings, MAX_BENCH_DOUBLINGS);
    watch->benchings++;
    watch->benched_until_ms = view_now_ms(health->view) + ((uint64_t)BENCH_MS << doublings);
}

/* Makes the peer's present boot the member. It resumes the last one only if it has that very one's
 * file, since any other is behind. */
static void admit(struct draft *draft, uint16_t index, const struct peer *peer) {
    struct cluster_map *next = draft_edit(draft);
    struct member *member = &next->members[index];
    struct member before = *member;
    *member = (struct member){.node_id = peer->gossip->node_id,
                              .boot_id = peer->gossip->boot_id,
                              .profile = peer->meta.profile,
                              .up_since = next->epoch,
                              .drained = before.drained && before.boot_id == peer->gossip->boot_id};
    if (before.boot_id == member->boot_id)
        member->profile.resumed_boot_id = before.profile.resumed_boot_id;
    else if (member->profile.resumed_boot_id != before.boot_id)
        member->profile.resumed_boot_id = 0;
    CHECK(!before.up_since || member->profile.resumed_boot_id);
}

static bool fits_cluster(const struct draft *draft, const struct peer *peer) {
    return peer->meta.profile.features.level >= draft_newest(draft)->features.level &&
           !cluster_map_refuses(draft_newest(draft), peer->meta.settings, NULL, 0);
}

/* A boot that has loaded the copies of one that is still up takes its place, with those copies. */
static bool may_take_over(const struct draft *draft, const struct member *member,
                          const struct peer *peer) {
    return peer->meta.profile.resumed_boot_id == member->boot_id && fits_cluster(draft, peer) &&
           strcmp(peer->meta.profile.name, member->profile.name) == 0;
}

static bool has_given_notice(const struct view *view, const struct member *member) {
    const struct peer *peer = member->up_since ? view_peer(view, member->node_id) : NULL;
    return peer && peer->gossip->boot_id == member->boot_id && peer->meta.leaving &&
           !member->leaving;
}

/* Whether copies fit elsewhere is judged by what the others say of their memory from now on.
 *
 * A cluster whose nodes save their items restarts best from the ring as it is. So the first of them
 * to stop hands nothing over until it is clear that the others stay. */
static bool has_waited(const struct view *view, struct member_watch *watch,
                       const struct member *member) {
    if (!watch->leaving_ms) watch->leaving_ms = view_now_ms(view);
    uint64_t wait_ms = member->profile.saves_items ? LEAVE_TOGETHER_MS : LEAVE_NOTICE_MS;
    return view_now_ms(view) >= watch->leaving_ms + wait_ms;
}

/* All that have been told to stop go in one epoch, or some would be given the others' copies. */
static void review_leavers(struct member_health *health, struct draft *draft) {
    const struct cluster_map *map = draft->base;
    bool is_due = false;
    for (uint16_t i = 0; i < map->member_count; i++)
        if (has_given_notice(health->view, &map->members[i]))
            is_due |= has_waited(health->view, &health->watches[i], &map->members[i]);
    for (uint16_t i = 0; i < map->member_count && is_due; i++)
        if (has_given_notice(health->view, &map->members[i]))
            draft_edit(draft)->members[i].leaving = true;
}

static void review_up(struct member_health *health, struct draft *draft, uint16_t index,
                      bool leader_has_lease) {
    const struct view *view = health->view;
    const struct member *member = &draft->base->members[index];
    struct member_watch *watch = &health->watches[index];
    const struct peer *peer = view_peer(view, member->node_id);
    enum member_fault death = find_death(view, member);
    enum member_fault gray_failure = find_gray_failure(view, watch, leader_has_lease);
    if (death == FAULT_RESTARTED && may_take_over(draft, member, peer)) {
        admit(draft, index, peer);
    } else if (death) {
        struct member *next = &draft_edit(draft)->members[index];
        next->up_since = 0;
        next->benched = false;
        next->fault = next->leaving ? FAULT_LEFT : death;
    } else if (gray_failure && !member->benched) {
        bench(health, draft, index, gray_failure);
    } else if (member->benched && !gray_failure && view_hears(view, member->node_id) &&
               view_now_ms(view) >=
                   MAX_OF(watch->benched_until_ms, view->leading_since_ms + BENCH_MS)) {
        draft_edit(draft)->members[index].benched = false;
    }
}

/* Members that are down, and newcomers */

static bool is_name_taken(const struct cluster_map *map, const char *name) {
    uint16_t index = cluster_map_find_name(map, name);
    return index != RING_NOBODY && map->members[index].up_since;
}

/* A node that is refused finds out why from its own copy of the map. */
static bool may_admit(const struct view *view, const struct draft *draft, const struct peer *peer) {
    return view_is_candidate(view, peer) && hears_boot(view, peer, peer->gossip->boot_id) &&
           consensus_lag(view->consensus, peer->gossip->node_id) <= CONSENSUS_TRAILING &&
           fits_cluster(draft, peer) &&
           !is_name_taken(draft_newest(draft), peer->meta.profile.name);
}

static void review_down(const struct member_health *health, struct draft *draft, uint16_t index) {
    const struct view *view = health->view;
    const struct member *member = &draft->base->members[index];
    const struct peer *peer = view_peer(view, member->node_id);
    if (may_admit(view, draft, peer)) {
        admit(draft, index, peer);
    } else if (member->leaving && !member->is_awaited && !member_may_catch_up(member) &&
               !voter_set_includes(&draft->base->voters, member->node_id) &&
               !voter_set_includes(&draft_newest(draft)->voters, member->node_id)) {
        draft_edit(draft)->members[index] = (struct member){0};
    } else if (is_name_taken(draft->base, member->profile.name) ||
               (!member->is_awaited &&
                view_now_ms(view) >= health->watches[index].since_ms + FORGET_MS)) {
        if (!member_is_retired(member)) member_retire(&draft_edit(draft)->members[index]);
    } else if (!member->leaving && peer_is_live(peer) && peer->meta.leaving) {
        draft_edit(draft)->members[index].leaving = true;
        draft_edit(draft)->members[index].fault = FAULT_LEFT;
    }
}

static void admit_newcomer(const struct view *view, struct draft *draft, const struct peer *peer) {
    const struct cluster_map *base = draft->base;
    if (cluster_map_find(base, peer->gossip->node_id) != RING_NOBODY ||
        !may_admit(view, draft, peer))
        return;
    uint16_t index = 0;
    while (index < base->member_count &&
           (base->members[index].node_id || draft_newest(draft)->members[index].node_id))
        index++;
    if (index == base->member_count) {
        if (draft_newest(draft)->member_count == RING_MAX_MEMBERS) return;
        index = cluster_map_grow(draft_edit(draft));
    }
    /* Its predecessor goes in the same epoch, so that it takes over just that one's vnodes. */
    uint16_t namesake = cluster_map_find_name(draft_newest(draft), peer->meta.profile.name);
    if (namesake != RING_NOBODY) member_retire(&draft_edit(draft)->members[namesake]);
    admit(draft, index, peer);
}

/* Complaints */

void member_health_note_no_lease(struct member_health *health, const struct peer *from) {
    uint16_t index = view_find_sender(health->view, from);
    if (index != RING_NOBODY) health->watches[index].no_lease_ms = view_now_ms(health->view);
}

void member_health_note_stall(struct member_health *health, uint16_t reporter, uint32_t epoch,
                              uint64_t boot_id) {
    const struct cluster_map *map = view_map(health->view);
    uint64_t now_ms = view_now_ms(health->view);
    CHECK(reporter < map->member_count);
    uint16_t accused = 0;
    while (accused < map->member_count && map->members[accused].boot_id != boot_id) accused++;
    if (accused == map->member_count || !trusts_silence(health->view) ||
        now_ms < health->deaf_until_ms ||
        epoch < MAX_OF(map->members[reporter].up_since, map->members[accused].up_since))
        return;
    if (now_ms >= health->last_stall_ms + STALL_MEMORY_MS) array_clear(&health->stalls);
    health->last_stall_ms = now_ms;
    ARRAY_FOR_EACH (known, &health->stalls)
        if (known->reporter == reporter && known->accused == accused) return;
    if (array_is_empty(&health->stalls)) health->first_stall_ms = now_ms;
    if (array_count(&health->stalls) < MAX_STALLS)
        array_push(&health->stalls, (struct stalled_stream){reporter, accused});
}

/* A member that is benched can be blamed further, but its word does not bench another. One that
 * comes up in this epoch is not blamed for its earlier boot. */
static bool stall_counts(const struct cluster_map *map, const struct draft *draft,
                         struct stalled_stream stall) {
    const struct member *reporter = &map->members[stall.reporter];
    const struct member *accused = &map->members[stall.accused];
    return reporter->up_since && member_may_back_up(accused) &&
           MAX_OF(reporter->up_since, accused->up_since) <= draft->base->epoch &&
           (!reporter->benched || accused->benched);
}

/* Benches the one member that is part of most stalled streams; of two ends, the accused. */
static void review_stalls(struct member_health *health, struct draft *draft) {
    uint64_t now_ms = view_now_ms(health->view);
    if (array_is_empty(&health->stalls) ||
        health->last_stall_ms < health->first_stall_ms + STALL_WINDOW_MS ||
        now_ms >= health->last_stall_ms + STALL_MEMORY_MS)
        return;
    const struct cluster_map *map = draft_newest(draft);
    uint16_t blame[RING_MAX_MEMBERS] = {0};
    ARRAY_FOR_EACH (stall, &health->stalls) {
        if (!stall_counts(map, draft, *stall)) continue;
        if (!map->members[stall->accused].benched) blame[stall->reporter] += 2;
        blame[stall->accused] += 3;
    }
    array_clear(&health->stalls);
    uint16_t worst = 0;
    for (uint16_t i = 0; i < health->watch_count; i++)
        if (blame[i] > blame[worst]) worst = i;
    if (!blame[worst]) return;
    bench(health, draft, worst, FAULT_STALLED);
    health->deaf_until_ms = now_ms + STALL_SILENCE_MS;
}

void member_health_review(struct member_health *health, struct draft *draft,
                          bool leader_has_lease) {
    const struct view *view = health->view;
    CHECK(view_leads(view) && health->watch_count == draft->base->member_count);
    review_leavers(health, draft);
    size_t listed = 0;
    for (uint16_t i = 0; i < draft->base->member_count; i++) {
        const struct member *member = &draft->base->members[i];
        if (!member->node_id) continue;
        if (member->up_since)
            review_up(health, draft, i, leader_has_lease);
        else
            review_down(health, draft, i);
        listed += view_peer(view, member->node_id) != NULL;
    }
    if (listed < swim_member_count(view->node->swim))
        FOR_EACH_PEER (peer, view->node->swim)
            if (peer_is_live(peer)) admit_newcomer(view, draft, peer);
    review_stalls(health, draft);
}
