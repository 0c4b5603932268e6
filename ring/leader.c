/* The leader's round. It puts one entry into the log at a time, and decides the next only when that
 * has been applied, so nothing is ever decided on a state that may not come about. */
#include "ring/control_state.h"
#include "ring/policy.h"

enum {
    STEP_MS = 25,     /* between epochs that only move copies, so that fills are batched */
    GATHER_MS = 1000, /* how long the first epoch waits for all the founders */
    MAX_FILLS = RING_VNODES * RING_COPY_SLOTS,
};

struct vouched_fill {
    struct fill_report fill;
    uint32_t reporter;
};

void leader_begin(struct control *control) {
    struct era *era = &control->era;
    era->lead.since_ms = control->now_ms;
    era->lead.may_step = true;
    era->lead.errands.count = 0;
    era->lead.orderer_id = 0;
    era->lead.ordered_epoch = era->ledger.current->epoch;
    buffer_clear(&era->lead.fills);
    buffer_clear(&era->lead.stalls);
}

uint16_t leader_find_sender(const struct control *control, const struct peer *from) {
    const struct layout *layout = control->era.ledger.current;
    uint16_t index = layout_find(layout, from->node_id);
    if (index == RING_NOBODY) return index;
    const struct member *member = &layout->members[index];
    return member->up_since && member->boot_id == from->contact.boot_id ? index : RING_NOBODY;
}

void leader_receive_report(struct control *control, const struct peer *from,
                           struct wire_reader *reader) {
    struct buffer *fills = &control->era.lead.fills;
    uint16_t reporter = leader_find_sender(control, from);
    if (reporter == RING_NOBODY) return;
    uint32_t epoch = (uint32_t)wire_get_uint(reader, UINT32_MAX);
    for (size_t left = wire_get_count(reader, SIZE_MAX); left; left--) {
        struct vouched_fill vouched = {.reporter = reporter};
        vouched.fill.reign = (uint32_t)wire_get_uint(reader, UINT32_MAX);
        vouched.fill.since = (uint32_t)wire_get_uint(reader, UINT32_MAX);
        vouched.fill.vnode = (uint16_t)wire_get_uint(reader, RING_VNODES);
        vouched.fill.member = (uint16_t)wire_get_uint(reader, RING_MAX_MEMBERS);
        if (!reader->failed && buffer_size(fills) < MAX_FILLS * sizeof vouched)
            buffer_append(fills, &vouched, sizeof vouched);
    }
    for (size_t left = wire_get_count(reader, RING_MAX_MEMBERS); left; left--)
        verdicts_note_stall(control, reporter, epoch, wire_get_uint(reader, UINT64_MAX));
    control->has_news = true;
}

struct layout *leader_draft(struct control *control) {
    struct era *era = &control->era;
    if (!era->lead.draft) {
        era->lead.draft = layout_copy(era->ledger.current);
        era->lead.draft->epoch++;
    }
    return era->lead.draft;
}

static void submit(struct control *control, struct buffer *command) {
    consensus_submit(control->era.consensus, command, control->now_ms);
    buffer_free(command);
}

static bool settle(struct control *control) {
    const struct ledger *ledger = &control->era.ledger;
    const struct voters *voters = &ledger->previous->voters;
    uint32_t agreed = 0;
    for (uint32_t i = 0; i < voters->count; i++) {
        const struct peer *voter = census_find(&control->census, voters->ids[i]);
        agreed += voter && voter->contact.floor >= ledger->current->epoch;
    }
    if (agreed < voters_blocking(voters)) return false;
    struct buffer command = {0};
    ledger_put_settle(&command, ledger);
    submit(control, &command);
    return true;
}

static void open_epoch(struct control *control) {
    struct era *era = &control->era;
    struct layout *next = leader_draft(control);
    bool members_changed = !layout_same_members(era->ledger.current, next);
    if (members_changed) policy_plan(next);
    for (struct vouched_fill vouched; buffer_size(&era->lead.fills);) {
        memcpy(&vouched, buffer_data(&era->lead.fills), sizeof vouched);
        buffer_consume(&era->lead.fills, sizeof vouched);
        policy_accept_fill(next, &vouched.fill, (uint16_t)vouched.reporter);
    }
    if (policy_place(era->ledger.current, next) || members_changed) {
        struct buffer command = {0};
        ledger_put_open(&command, &era->ledger, next);
        submit(control, &command);
        era->lead.next_step_ms = control->now_ms + STEP_MS;
    } else {
        era->lead.may_step = false;
    }
    layout_destroy(next);
    era->lead.draft = NULL;
}

/* Has every candidate follow the log: a node must do so before it can be admitted. */
static bool add_followers(struct control *control, const struct servers *old) {
    struct servers servers = {.voters = old->voters};
    uint32_t taken = 0;
    for (uint32_t i = 0; i < control->census.count; i++) {
        const struct peer *peer = &control->census.peers[i];
        while (taken < old->count && old->ids[taken] <= peer->node_id)
            servers.ids[servers.count++] = old->ids[taken++];
        bool follows = taken && old->ids[taken - 1] == peer->node_id;
        bool has_room = servers.count + old->count - taken < JOURNAL_MAX_SERVERS;
        if (!follows && has_room && verdicts_is_candidate(control, peer))
            servers.ids[servers.count++] = peer->node_id;
    }
    while (taken < old->count) servers.ids[servers.count++] = old->ids[taken++];
    if (servers.count == old->count) return false;
    consensus_change(control->era.consensus, &servers, control->now_ms);
    return true;
}

static bool remove_followers(struct control *control, const struct servers *old) {
    struct servers servers = {.voters = old->voters};
    for (uint32_t i = 0; i < old->count; i++) {
        uint64_t id = old->ids[i];
        if (peer_is_live(census_find(&control->census, id)) || voters_include(&old->voters, id) ||
            layout_find(control->era.ledger.current, id) != RING_NOBODY)
            servers.ids[servers.count++] = id;
    }
    if (servers.count == old->count) return false;
    consensus_change(control->era.consensus, &servers, control->now_ms);
    return true;
}

static bool is_caught_up(const struct control *control, uint64_t id) {
    return verdicts_hears(control, id) && consensus_lag(control->era.consensus, id) == 0;
}

/* Gives or takes one vote, unless no majority would then be ready to commit that. */
static bool toggle_voter(struct control *control, struct servers *servers, uint64_t id) {
    struct voters voters = servers->voters;
    voters_toggle(&voters, id);
    uint32_t ready = 0;
    for (uint32_t i = 0; i < voters.count; i++) ready += is_caught_up(control, voters.ids[i]);
    if (ready < voters_majority(&voters)) return false;
    servers->voters = voters;
    consensus_change(control->era.consensus, servers, control->now_ms);
    return true;
}

enum standing { STANDING_SILENT, STANDING_GOING, STANDING_GOOD };

static enum standing standing_of(const struct control *control, uint64_t id) {
    const struct layout *layout = control->era.ledger.current;
    uint16_t index = layout_find(layout, id);
    if (index == RING_NOBODY || !verdicts_hears(control, id)) return STANDING_SILENT;
    const struct member *member = &layout->members[index];
    return member->up_since && !member->leaving && !member->benched ? STANDING_GOOD
                                                                    : STANDING_GOING;
}

/* Takes the vote of an unwanted voter in the worst standing, unless that is better than `best`. */
static bool demote(struct control *control, struct servers *servers, enum standing best) {
    const struct voters voters = servers->voters;
    bool has_tried = false;
    for (enum standing standing = STANDING_SILENT; standing <= best && !has_tried; standing++) {
        for (uint32_t i = 0; i < voters.count; i++) {
            uint64_t id = voters.ids[i];
            if (id == control->identity.node_id || voters_include(&control->era.wanted, id) ||
                standing_of(control, id) != standing)
                continue;
            if (toggle_voter(control, servers, id)) return true;
            has_tried = true;
        }
    }
    return false;
}

static bool promote(struct control *control, struct servers *servers) {
    const struct voters *wanted = &control->era.wanted;
    for (uint32_t i = 0; i < wanted->count; i++) {
        uint64_t id = wanted->ids[i];
        if (!voters_include(&servers->voters, id) && is_caught_up(control, id) &&
            toggle_voter(control, servers, id))
            return true;
    }
    return false;
}

static bool hand_over(struct control *control, const struct voters *voters) {
    const struct voters *wanted = &control->era.wanted;
    for (uint32_t i = 0; i < wanted->count; i++) {
        uint64_t id = wanted->ids[i];
        if (id == control->identity.node_id || !voters_include(voters, id) ||
            !is_caught_up(control, id))
            continue;
        consensus_transfer(control->era.consensus, id, control->now_ms);
        return true;
    }
    return false;
}

/* One step towards the wanted voters. The dead go first, and the living only once replaced. */
static bool move_vote(struct control *control, struct servers *servers) {
    const struct voters *wanted = &control->era.wanted;
    if (demote(control, servers, STANDING_SILENT)) return true;
    if (servers->voters.count <= wanted->count) return promote(control, servers);
    bool has_successor = false;
    for (uint32_t i = 0; i < wanted->count; i++)
        has_successor |= voters_include(&servers->voters, wanted->ids[i]) &&
                         verdicts_hears(control, wanted->ids[i]);
    if (has_successor && !voters_include(wanted, control->identity.node_id))
        return hand_over(control, &servers->voters);
    return demote(control, servers, STANDING_GOOD);
}

/* A first epoch with all the founders in it saves moving everything twice. */
static bool is_gathering(const struct control *control) {
    const struct era *era = &control->era;
    if (era->ledger.current->epoch || control->now_ms >= era->lead.since_ms + GATHER_MS)
        return false;
    for (uint32_t i = 0; i < control->census.count; i++) {
        const struct peer *peer = &control->census.peers[i];
        if (peer_is_live(peer) && !is_caught_up(control, peer->node_id)) return true;
    }
    return false;
}

void leader_review(struct control *control) {
    struct era *era = &control->era;
    if (!consensus_is_idle(era->consensus)) return;
    if (era->ledger.previous && settle(control)) return;
    struct servers servers;
    consensus_servers(era->consensus, &servers);
    if (control->save.has_failed && hand_over(control, &servers.voters)) return;
    bool may_open = !era->ledger.previous && !is_gathering(control);
    if (may_open) {
        /* The voters of leases follow Raft's, and catch up before those change again. */
        if (!voters_equal(&servers.voters, &era->ledger.current->voters))
            leader_draft(control)->voters = servers.voters;
        verdicts_pass(control);
        orders_carry_out(control);
    }
    if (!era->lead.draft) {
        if (add_followers(control, &servers) || remove_followers(control, &servers)) return;
        if (!may_open || move_vote(control, &servers)) return;
        if (!era->lead.may_step && !buffer_size(&era->lead.fills)) return;
        if (control->now_ms < era->lead.next_step_ms) return;
    }
    open_epoch(control);
}
