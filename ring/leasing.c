/* What passes between the control plane and the workers, and the lease traffic that guards it. */
#include "ring/control_state.h"

enum { STUCK_MS = 2500 }; /* without a lease, though there is a leader */

void leasing_publish_ring(struct control *control) {
    struct era *era = &control->era;
    const struct layout *layout = era->ledger.current;
    const struct layout *previous = era->ledger.previous;
    uint32_t vnodes = layout->settings.vnodes;
    struct ring *ring = ring_create(vnodes, layout->member_count, !previous);

    ring->cluster_id = control->identity.lineage.cluster_id;
    ring->epoch = layout->epoch;
    ring->self = era->self;
    for (uint16_t i = 0; i < layout->member_count; i++) {
        const struct member *member = &layout->members[i];
        const struct peer *peer = census_find(&control->census, member->node_id);
        ring->members[i] = (struct ring_member){.node_id = member->node_id,
                                                .boot_id = member->boot_id,
                                                .up_since = member->up_since,
                                                .workers = member->profile.workers};
        if (peer) ring->members[i].address = peer->address;
        ring->has_leaver |= member->up_since && member->leaving;
    }
    memcpy(ring->current, layout->placements, vnodes * sizeof *ring->current);
    if (previous) memcpy(ring->previous, previous->placements, vnodes * sizeof *ring->previous);
    control->host.publish_ring(control->host.context, ring);
    ring_drop(ring);
    era->ring_is_stale = false;
    /* New voters are asked now, so that their grants are here before they are needed. */
    if (!voters_equal(&layout->voters, &era->lease.own.held.voters)) era->lease.next_ask_ms = 0;
    lease_note_published(&era->lease.own, layout->epoch, &layout->voters);
}

static void ask(struct control *control, uint64_t voter, uint32_t epoch) {
    struct buffer *message = control_begin(control, MESSAGE_ASK, voter);
    wire_put_uint(message, epoch);
    wire_put_uint(message, control->now_ms);
    control_send(control, MESSAGE_ASK, voter);
}

/* Those that the lease rests on, those that it soon will, and those that settle the epoch. */
static void ask_voters(struct control *control, uint32_t epoch) {
    const struct ledger *ledger = &control->era.ledger;
    const struct voters *held = &control->era.lease.own.held.voters;
    const struct voters *latest = &ledger->current->voters;
    const struct voters *settling = &ledger_settled(ledger)->voters;
    for (uint32_t i = 0; i < latest->count; i++) ask(control, latest->ids[i], epoch);
    for (uint32_t i = 0; i < held->count; i++)
        if (!voters_include(latest, held->ids[i])) ask(control, held->ids[i], epoch);
    for (uint32_t i = 0; i < settling->count; i++)
        if (!voters_include(latest, settling->ids[i]) && !voters_include(held, settling->ids[i]))
            ask(control, settling->ids[i], epoch);
}

void leasing_release(struct control *control) {
    control->leave.is_released = true;
    ask_voters(control, LEASE_RELEASED);
}

static void renew(struct control *control, bool is_beat) {
    struct era *era = &control->era;
    uint32_t old_epoch = era->lease.own.held.epoch;
    uint64_t until_ms = lease_update(&era->lease.own, control->now_ms);
    if (until_ms != era->lease.until_ms) {
        era->lease.until_ms = until_ms;
        control->host.publish_lease(control->host.context, until_ms);
    }
    if (era->self == RING_NOBODY) return;
    bool is_due = !era->lease.next_ask_ms || (is_beat && control->now_ms >= era->lease.next_ask_ms);
    if (!is_due && era->lease.own.held.epoch == old_epoch) return;
    /* Half a beat early, so that it falls on every other beat. */
    era->lease.next_ask_ms = control->now_ms + LEASE_ASK_MS - CONSENSUS_BEAT_MS / 2;
    ask_voters(control, era->lease.own.held.epoch);
}

static void tell_floor(struct control *control, bool is_beat) {
    struct era *era = &control->era;
    const struct layout *previous = era->ledger.previous;
    uint32_t epoch = era->ledger.current->epoch;
    if (!previous || !voters_include(&previous->voters, control->identity.node_id) ||
        control->now_ms < era->lease.quiet_until_ms || (era->lease.floor_told == epoch && !is_beat))
        return;
    if (grants_floor(&era->lease.given, epoch, control->now_ms) < epoch) return;
    era->lease.floor_told = epoch;
    wire_put_uint(control_begin(control, MESSAGE_FLOOR, era->leader_id), epoch);
    control_send(control, MESSAGE_FLOOR, era->leader_id);
}

void leasing_tick(struct control *control, bool is_beat) {
    struct era *era = &control->era;
    renew(control, is_beat);
    tell_floor(control, is_beat);
    if (era->lease.until_ms > control->now_ms || !era->leader_id || !control_self(control))
        era->lease.fine_ms = control->now_ms;
    if (is_beat && control->now_ms >= era->lease.fine_ms + STUCK_MS) {
        control_begin(control, MESSAGE_STUCK, era->leader_id);
        control_send(control, MESSAGE_STUCK, era->leader_id);
    }
}

static void grant(struct control *control, const struct peer *holder, struct wire_reader *reader) {
    struct era *era = &control->era;
    uint32_t holder_epoch = (uint32_t)wire_get_uint(reader, UINT32_MAX);
    uint64_t asked_ms = wire_get_uint(reader, INT64_MAX);
    if (!wire_done(reader)) return;
    uint64_t boot_id = holder->contact.boot_id;
    uint32_t epoch = era->ledger.current->epoch;
    grants_raise(&era->lease.given, boot_id, holder_epoch);
    if (!era->lease.may_grant || holder_epoch == LEASE_RELEASED ||
        !grants_give(&era->lease.given, boot_id, MAX_OF(epoch, holder_epoch), control->now_ms))
        return;
    struct buffer *message = control_begin(control, MESSAGE_GRANT, holder->node_id);
    wire_put_uint(message, epoch);
    wire_put_uint(message, boot_id);
    wire_put_uint(message, asked_ms);
    control_send(control, MESSAGE_GRANT, holder->node_id);
}

static void take_grant(struct control *control, uint64_t voter, struct wire_reader *reader) {
    uint32_t epoch = (uint32_t)wire_get_uint(reader, UINT32_MAX);
    uint64_t boot_id = wire_get_uint(reader, UINT64_MAX);
    uint64_t asked_ms = wire_get_uint(reader, INT64_MAX);
    if (wire_done(reader) && boot_id == control->config.boot_id)
        lease_note_grant(&control->era.lease.own, voter, epoch, asked_ms, control->now_ms);
}

void leasing_receive(struct control *control, enum message_kind kind, struct peer *from,
                     struct wire_reader *reader) {
    if (kind == MESSAGE_ASK) {
        grant(control, from, reader);
    } else if (kind == MESSAGE_GRANT) {
        take_grant(control, from->node_id, reader);
    } else {
        uint32_t floor = (uint32_t)wire_get_uint(reader, UINT32_MAX);
        if (!wire_done(reader) || floor <= from->contact.floor) return;
        from->contact.floor = floor;
        control->has_news = true;
    }
}

void control_report_data(struct control *control, const struct data_report *report,
                         uint64_t now_ms) {
    struct era *era = &control->era;
    control->now_ms = now_ms;
    if (!era->ledger.current || report->cluster_id != control->identity.lineage.cluster_id) return;
    lease_note_applied(&era->lease.own, report->epoch);
    if (!report->fill_count && !report->stalled_count) return;
    struct buffer *message = control_begin(control, MESSAGE_REPORT, era->leader_id);
    wire_put_uint(message, report->epoch);
    wire_put_uint(message, report->fill_count);
    for (size_t i = 0; i < report->fill_count; i++) {
        const struct fill_report *fill = &report->fills[i];
        wire_put_uint(message, fill->reign);
        wire_put_uint(message, fill->since);
        wire_put_uint(message, fill->vnode);
        wire_put_uint(message, fill->member);
    }
    wire_put_uint(message, report->stalled_count);
    for (size_t i = 0; i < report->stalled_count; i++) wire_put_uint(message, report->stalled[i]);
    control_send(control, MESSAGE_REPORT, era->leader_id);
}
