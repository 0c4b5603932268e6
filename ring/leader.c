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
    era->lead.has_timeline = false;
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

static bool begin_timeline(struct control *control, const struct voters *voters) {
    bool had_timeline = control->era.lead.has_timeline;
    control->era.lead.has_timeline = rollback_needs_timeline(control, voters);
    if (had_timeline || !control->era.lead.has_timeline) return false;
    struct buffer command = {0};
    ledger_put_timeline(&command, (uint32_t)control_random_id(control));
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

/* A first epoch with all the founders in it saves moving everything twice. */
static bool is_gathering(const struct control *control) {
    const struct era *era = &control->era;
    if (era->ledger.current->epoch || control->now_ms >= era->lead.since_ms + GATHER_MS)
        return false;
    for (uint32_t i = 0; i < control->census.count; i++) {
        const struct peer *peer = &control->census.peers[i];
        if (peer_is_live(peer) && !votes_is_caught_up(control, peer->node_id)) return true;
    }
    return false;
}

void leader_review(struct control *control) {
    struct era *era = &control->era;
    if (!consensus_is_idle(era->consensus)) return;
    struct servers servers;
    consensus_servers(era->consensus, &servers);
    if (begin_timeline(control, &servers.voters)) return;
    if (era->ledger.previous && settle(control)) return;
    if (!votes_is_dependable(control, control->identity.node_id) &&
        votes_hand_over(control, &servers.voters))
        return;
    bool may_open = !era->ledger.previous && !is_gathering(control);
    if (may_open) {
        /* The voters of leases follow Raft's, and catch up before those change again. */
        if (!voters_equal(&servers.voters, &era->ledger.current->voters))
            leader_draft(control)->voters = servers.voters;
        verdicts_pass(control);
        orders_carry_out(control);
    }
    if (!era->lead.draft) {
        if (votes_update_followers(control, &servers)) return;
        if (!may_open || votes_move(control, &servers)) return;
        if (!era->lead.may_step && !buffer_size(&era->lead.fills)) return;
        if (control->now_ms < era->lead.next_step_ms) return;
    }
    open_epoch(control);
}
