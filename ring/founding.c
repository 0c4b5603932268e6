/* How a node comes to be in a cluster: by joining one, founding one, or re-forming a lost one.
 *
 * Founding takes two phases. The new node with the lowest id invites the others, and each saves a
 * pledge to that one attempt before it answers. With --expect pledges, its own included, the
 * founder starts as the only voter, and the others join it like any newcomer. A pledge holds until
 * the founder releases it or another node has taken the founder's name, so no node counts towards
 * two foundings at once. */
#include "ring/control_state.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    RESEND_MS = 100,
    WAITING_LOG_MS = 3000,
    DOOM_MS = 2500, /* longer than gossip takes to notice that a card is a dead node's */
    ESTRANGED_MS = 10000,
};

static void found(struct control *control, uint64_t cluster_id) {
    const struct layout *old = control->era.ledger.current;
    struct ledger ledger = {
        .current = layout_create(old ? &old->settings : &control->config.settings),
    };
    struct layout *layout = ledger.current;
    uint64_t node_id = control->identity.node_id;
    layout->copies_ordered = old && old->copies_ordered;
    layout->voters = (struct voters){1, {node_id}};
    layout_grow(layout);
    layout->members[0] = (struct member){
        .node_id = node_id, .boot_id = control->config.boot_id, .profile = control->config.profile};
    struct buffer state = {0};
    ledger_put(&state, &ledger);
    struct lineage before = control->identity.lineage;
    struct lineage lineage = {before.family ? before.family : cluster_id, before.generation + 1,
                              cluster_id};
    control_enter(control, lineage, journal_found(node_id, &state));
    buffer_free(&state);
    ledger_free(&ledger);
}

static void reform(struct control *control, const char *reason) {
    uint64_t cluster_id = control_random_id(control);
    log_line(&control->config.logger, LOG_LEVEL_WARNING,
             "re-forming the cluster, empty, as %016" PRIx64 ": %s", cluster_id, reason);
    found(control, cluster_id);
}

static void join(struct control *control, struct lineage lineage) {
    if (control->era.ledger.current)
        log_line(&control->config.logger, LOG_LEVEL_WARNING,
                 "the cluster was re-formed as %016" PRIx64
                 ": joining that, and dropping all items",
                 lineage.cluster_id);
    else
        log_line(&control->config.logger, LOG_LEVEL_INFO, "joining cluster %016" PRIx64,
                 lineage.cluster_id);
    control_enter(control, lineage, (struct journal){0});
}

static bool is_in_a_cluster(const struct control *control, const struct peer *peer) {
    return peer_is_live(peer) && !peer->card.blank && peer->node_id != control->identity.node_id &&
           peer->card.lineage.family != control->identity.forsaken;
}

/* Whether a node at a --join address is in that family, or is joining it. */
static bool seeds_lead_to(const struct control *control, uint64_t family) {
    for (uint32_t i = 0; i < control->census.count; i++) {
        const struct peer *peer = &control->census.peers[i];
        if (peer_is_live(peer) && peer->card.lineage.family == family &&
            control->host.is_seed(control->host.context, peer->node_id))
            return true;
    }
    return false;
}

/* A live member of the family that this node has begun to join, or else of one that --join leads
 * to. Any other cluster is calling an address that one of its nodes once had. */
static const struct peer *find_member(const struct control *control) {
    const struct peer *best = NULL;
    uint64_t passed_over = 0;
    for (uint32_t i = 0; i < control->census.count; i++) {
        const struct peer *peer = &control->census.peers[i];
        uint64_t family = peer->card.lineage.family;
        if (!is_in_a_cluster(control, peer) || family == passed_over) continue;
        if (family == control->identity.lineage.family) return peer;
        if (best) continue;
        if (seeds_lead_to(control, family))
            best = peer;
        else
            passed_over = family;
    }
    return best;
}

static bool may_found(const struct control *control) {
    return !control->era.ledger.current && !control->era.leader_id && !control->leave.is_wanted &&
           !find_member(control) && control->host.seeds_are_new(control->host.context);
}

static void send_id(struct control *control, enum message_kind kind, uint64_t to, uint64_t id) {
    wire_put_uint(control_begin(control, kind, to), id);
    control_send(control, kind, to);
}

static void set_pledge(struct control *control, struct pledge pledge) {
    control->identity.pledge = pledge;
    control->founding.attempt = control->founding.next_send_ms = 0;
    control->save.is_needed = control->has_news = true;
}

void founding_receive(struct control *control, enum message_kind kind, struct peer *from,
                      struct wire_reader *reader) {
    uint64_t cluster_id = wire_get_uint(reader, UINT64_MAX);
    const struct pledge *own = &control->identity.pledge;
    if (!wire_done(reader) || !cluster_id || control->era.ledger.current) return;
    if (kind == MESSAGE_INVITE) {
        bool yields = !control->founding.attempt || from->node_id < control->identity.node_id;
        if (own->cluster_id || !yields || !may_found(control)) return;
        struct pledge pledge = {.cluster_id = cluster_id, .founder_id = from->node_id};
        memcpy(pledge.founder_name, from->card.profile.name, sizeof pledge.founder_name);
        set_pledge(control, pledge);
    } else if (kind == MESSAGE_RELEASE) {
        if (own->cluster_id == cluster_id) set_pledge(control, (struct pledge){0});
    } else if (cluster_id == control->founding.attempt) {
        from->contact.pledged_to = cluster_id;
        control->has_news = true;
    } else {
        send_id(control, MESSAGE_RELEASE, from->node_id, cluster_id);
    }
}

static bool send_is_due(struct control *control) {
    if (control->now_ms < control->founding.next_send_ms) return false;
    control->founding.next_send_ms = control->now_ms + RESEND_MS;
    return true;
}

static void keep_pledge(struct control *control) {
    const struct pledge *pledge = &control->identity.pledge;
    if (census_has_replaced(&control->census, control->identity.lineage.family, pledge->founder_id,
                            pledge->founder_name))
        set_pledge(control, (struct pledge){0});
    else if (control->save.durable.pledge.cluster_id == pledge->cluster_id && send_is_due(control))
        send_id(control, MESSAGE_PLEDGE, pledge->founder_id, pledge->cluster_id);
}

static bool is_new(const struct peer *peer) {
    return peer_is_live(peer) && peer->card.blank && !peer->card.leaving;
}

static uint32_t count_new(const struct census *census) {
    uint32_t count = 0;
    for (uint32_t i = 0; i < census->count; i++) count += is_new(&census->peers[i]);
    return count;
}

static bool should_invite(const struct control *control) {
    const struct census *census = &control->census;
    uint32_t first = 0;
    while (first < census->count &&
           !(is_new(&census->peers[first]) && census->peers[first].card.expect))
        first++;
    return first < census->count && census->peers[first].node_id == control->identity.node_id &&
           count_new(census) >= control->config.expect && may_found(control);
}

static void collect_pledges(struct control *control) {
    if (!control->founding.attempt) {
        control->founding.attempt = control_random_id(control);
        control->founding.next_send_ms = 0;
    }
    uint64_t attempt = control->founding.attempt;
    bool is_due = send_is_due(control);
    uint32_t pledges = 0;
    for (uint32_t i = 0; i < control->census.count; i++) {
        const struct peer *peer = &control->census.peers[i];
        if (peer->node_id == control->identity.node_id || peer->contact.pledged_to == attempt)
            pledges++;
        else if (is_due && is_new(peer))
            send_id(control, MESSAGE_INVITE, peer->node_id, attempt);
    }
    if (pledges < control->config.expect) return;
    log_line(&control->config.logger, LOG_LEVEL_INFO,
             "founding cluster %016" PRIx64 ": --expect %u is met", attempt,
             control->config.expect);
    found(control, attempt);
}

static void tell_of_waiting(struct control *control, const struct peer *member) {
    const struct logger *logger = &control->config.logger;
    const struct pledge *pledge = &control->identity.pledge;
    if (control->now_ms < MAX_OF(control->started_ms, control->era.led_ms) + WAITING_LOG_MS ||
        !log_is_due(&control->founding.next_log_ms, control->now_ms))
        return;
    if (member)
        log_line(logger, LOG_LEVEL_WARNING,
                 "waiting to join the cluster of %s, which has no leader that reaches this node",
                 member->card.profile.name);
    else if (pledge->cluster_id)
        log_line(logger, LOG_LEVEL_WARNING,
                 "waiting for %s, which began to found the cluster: start it again, or run "
                 "`warmring recover` here if it is gone for good",
                 pledge->founder_name);
    else if (control->config.expect && !control->host.seeds_are_new(control->host.context))
        log_line(logger, LOG_LEVEL_INFO,
                 "waiting to found a cluster: a --join address is yet to be tried, or is in one");
    else if (control->config.expect)
        log_line(logger, LOG_LEVEL_INFO, "waiting to found a cluster: %u of %u new nodes have met",
                 count_new(&control->census), control->config.expect);
    else
        log_line(logger, LOG_LEVEL_WARNING,
                 "waiting to join: no --join address is in a cluster; to found one, give --expect");
}

static void review_blank(struct control *control) {
    const struct peer *member = find_member(control);
    const struct lineage *own = &control->identity.lineage;
    if (member && !control->era.leader_id &&
        (member->card.lineage.family != own->family ||
         lineage_succeeds(&member->card.lineage, own))) {
        join(control, member->card.lineage);
    } else if (control->identity.pledge.cluster_id) {
        keep_pledge(control);
    } else if (should_invite(control)) {
        collect_pledges(control);
    } else {
        control->founding.attempt = 0;
    }
    tell_of_waiting(control, member);
}

typedef bool member_test(const struct control *control, uint16_t index);

static bool is_replaced(const struct control *control, uint16_t index) {
    const struct member *member = &control->era.ledger.current->members[index];
    return census_has_replaced(&control->census, control->identity.lineage.family, member->node_id,
                               member->profile.name);
}

static bool is_dead(const struct control *control, uint16_t index) {
    uint64_t node_id = control->era.ledger.current->members[index].node_id;
    return !peer_is_live(census_find(&control->census, node_id));
}

static bool was_seen_lately(const struct control *control, uint64_t seen_ms) {
    return seen_ms && control->now_ms < seen_ms + ESTRANGED_MS;
}

static bool is_estranged(const struct control *control, uint16_t index) {
    return was_seen_lately(control, control->era.watches[index].estranged_ms) &&
           is_dead(control, index);
}

static uint32_t count_left(const struct control *control, const struct voters *voters,
                           member_test *is_gone) {
    uint32_t left = voters->count;
    for (uint32_t i = 0; i < voters->count; i++) {
        uint16_t index = layout_find(control->era.ledger.current, voters->ids[i]);
        left -= index != RING_NOBODY && is_gone(control, index);
    }
    return left;
}

/* Whether so many voters are gone that Raft can never commit, or an epoch never settle. */
static bool is_doomed(const struct control *control, member_test *is_gone) {
    struct voters voters = consensus_voters(control->era.consensus);
    const struct voters *settling = &ledger_settled(&control->era.ledger)->voters;
    return count_left(control, &voters, is_gone) < voters_majority(&voters) ||
           count_left(control, settling, is_gone) < voters_blocking(settling);
}

/* This node may know only old voters. So nobody in reach may have a quorum or a later log, and most
 * of the members that it knows must be accounted for. */
static bool knows_best(const struct control *control) {
    const struct peer *self = census_find(&control->census, control->identity.node_id);
    for (uint32_t i = 0; i < control->census.count; i++) {
        const struct peer *peer = &control->census.peers[i];
        const struct card *card = &peer->card;
        if (!peer_is_live(peer) || card->lineage.family != self->card.lineage.family) continue;
        bool is_ahead = log_position_precedes(self->card.last, card->last) ||
                        (!log_position_precedes(card->last, self->card.last) && peer < self);
        if (!card->adrift || is_ahead) return false;
    }
    const struct layout *layout = control->era.ledger.current;
    uint32_t accounted = 0;
    uint32_t missing = 0;
    for (uint16_t i = 0; i < layout->member_count; i++) {
        const struct member *member = &layout->members[i];
        if (!member->node_id) continue;
        if (peer_is_live(census_find(&control->census, member->node_id)) || is_replaced(control, i))
            accounted++;
        else
            missing += member->up_since != 0;
    }
    return accounted > missing;
}

static bool has_forgotten(const struct control *control, uint16_t index) {
    return is_replaced(control, index) ||
           rollback_has_lost_commits(control, control->era.ledger.current->members[index].node_id);
}

/* A committed entry was on a majority of the voters, so it is no mere lag if a majority lack it. */
static bool was_rolled_back(const struct control *control) {
    struct voters voters = consensus_voters(control->era.consensus);
    return count_left(control, &voters, has_forgotten) < voters_blocking(&voters);
}

static enum fate fate_of(const struct control *control, enum divergence divergence) {
    if (!control_is_adrift(control) || control->leave.is_wanted) return FATE_STAY;
    /* The replacements founded a cluster before they heard of this node. If that has a node of this
     * one's name as well, it is some other cluster that merely uses the same names. */
    if (is_doomed(control, is_estranged) && !was_seen_lately(control, control->era.namesake_ms))
        return FATE_MOVE;
    if (divergence) return FATE_REFORM_ROLLED_BACK;
    if (is_doomed(control, is_replaced) && knows_best(control)) return FATE_REFORM;
    return was_rolled_back(control) && knows_best(control) ? FATE_REFORM_ROLLED_BACK : FATE_STAY;
}

static void review_member(struct control *control) {
    struct era *era = &control->era;
    /* If this boot has served, each history may hold values that the other has replaced. If not,
     * it holds nothing, and its saved history can give way to the one that is running. */
    enum divergence divergence = rollback_find_divergence(control);
    if (divergence && era->lease.may_grant) {
        reform(control, "some voters started from older copies of their data directories, and the "
                        "cluster had two histories");
        return;
    }
    if (divergence == DIVERGED_FROM_LEADER) {
        log_line(&control->config.logger, LOG_LEVEL_WARNING,
                 "the cluster went on from older copies of its data directories: dropping this "
                 "node's saved history, and joining it again");
        control_enter(control, control->identity.lineage, (struct journal){0});
        return;
    }
    enum fate fate = fate_of(control, divergence);
    if (fate != era->fate) era->fated_ms = control->now_ms;
    era->fate = fate;
    if (control->now_ms < era->fated_ms + DOOM_MS) return;
    if (fate == FATE_MOVE) {
        control->identity.forsaken = control->identity.lineage.family;
        join(control, control->founding.stranger);
    } else if (fate == FATE_REFORM) {
        reform(control, "most voters came back with empty data directories");
    } else if (fate == FATE_REFORM_ROLLED_BACK) {
        reform(control, "most voters came back with older copies of their data directories");
    }
}

void founding_review(struct control *control) {
    if (lineage_succeeds(&control->founding.successor, &control->identity.lineage))
        join(control, control->founding.successor);
    else if (control->era.ledger.current)
        review_member(control);
    else
        review_blank(control);
}

/* Why another member's card speaks against a recovery here, or NULL. A suspect's card is passed
 * over, because that of a node that has just died still shows a quorum. */
static const char *find_objection(struct control *control) {
    for (uint32_t i = 0; i < control->census.count; i++) {
        const struct peer *peer = &control->census.peers[i];
        const struct card *card = &peer->card;
        if (peer->node_id == control->identity.node_id || peer->state != PEER_ALIVE ||
            card->blank || card->lineage.family != control->identity.lineage.family)
            continue;
        if (!card->adrift)
            (void)snprintf(control->refusal, sizeof control->refusal,
                           "%s still has a quorum: check TCP to and from this node's peer port",
                           card->profile.name);
        else if (!control->era.ledger.current)
            (void)snprintf(control->refusal, sizeof control->refusal,
                           "this node has not joined yet: run this against %s, which has the "
                           "cluster's settings",
                           card->profile.name);
        else
            continue;
        return control->refusal;
    }
    return NULL;
}

const char *founding_recover(struct control *control) {
    if (!control->identity.lineage.family && !control->identity.pledge.cluster_id)
        return "this node has never been in a cluster: check --join and --expect";
    if (!control_is_adrift(control)) return "the cluster has not lost its quorum";
    const char *objection = find_objection(control);
    if (objection) return objection;
    /* In the middle of a change of voters, a lease can outlast the quorum for good. */
    if (control->era.lease.until_ms > control->now_ms && !is_doomed(control, is_dead))
        return "this node has a lease, so a quorum of the voters is running: check their disks, "
               "and TCP on the peer port";
    reform(control, "an operator asked for recovery");
    return NULL;
}

void control_note_stranger(struct control *control, const struct peer *stranger) {
    const struct layout *layout = control->era.ledger.current;
    if (!layout || !peer_is_live(stranger) || stranger->card.blank) return;
    uint16_t index = layout_find_name(layout, stranger->card.profile.name);
    const struct lineage *lineage = &stranger->card.lineage;
    /* A node may move only to a cluster that its own --join leads to. */
    if (lineage->family != control->identity.forsaken &&
        control->host.is_seed(control->host.context, stranger->node_id))
        control->founding.stranger = *lineage;
    if (strcmp(stranger->card.profile.name, control->config.profile.name) == 0)
        control->era.namesake_ms = control->now_ms;
    else if (index != RING_NOBODY && lineage->family == control->founding.stranger.family)
        control->era.watches[index].estranged_ms = control->now_ms;
    if (log_is_due(&control->founding.next_stranger_log_ms, control->now_ms))
        log_line(&control->config.logger, LOG_LEVEL_WARNING,
                 "ignoring %s at %s: it is in another cluster (to move a node between clusters, "
                 "empty its data directory)",
                 stranger->card.profile.name, address_format(&stranger->address).text);
}
