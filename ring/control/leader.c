#include "ring/control/leader.h"

#include "ring/control/reconfigure.h"
#include "ring/control/rollback.h"
#include "ring/control/timers.h"
#include "ring/placement/plan.h"
#include "ring/placement/policy.h"

enum { MAX_FILLS = RING_VNODES * RING_COPY_SLOTS };

enum {
    REPORT_EPOCH = CONTROL_BODY,
    REPORT_FILLS = CONTROL_BODY + 1,
    REPORT_STALLED = CONTROL_BODY + 2
};
enum { FILL_PRIMARY_TERM = 0, FILL_REPLICA_EPOCH = 1, FILL_VNODE = 2, FILL_MEMBER = 3 };

struct leader leader_begin(const struct view *view) {
    return (struct leader){
        .view = view, .health.view = view, .rebuild.view = view, .upgrade.view = view};
}

void leader_free(struct leader *leader) {
    member_health_free(&leader->health);
    array_free(&leader->fills);
}

void leader_follow_map(struct leader *leader) {
    member_health_follow_map(&leader->health);
    rebuild_follow_map(&leader->rebuild);
    upgrade_follow_map(&leader->upgrade);
    leader->may_place = true;
}

void leader_take_office(struct leader *leader) {
    CHECK(view_leads(leader->view));
    leader->may_place = true;
    leader->has_timeline = false;
    leader->commands = command_inbox_begin(view_map(leader->view)->epoch);
    array_clear(&leader->fills);
    member_health_begin_leading(&leader->health);
}

void leader_send_report(struct messenger *messenger, const struct data_report *report) {
    if (!report->fill_count && !report->stalled_count) return;
    struct map_writer *message =
        messenger_begin(messenger, CONTROL_REPORT, messenger->view->leader_id);
    map_put_uint(message, REPORT_EPOCH, report->epoch);
    struct buffer *out = map_put_array(message, REPORT_FILLS, report->fill_count);
    for (size_t i = 0; i < report->fill_count; i++) {
        const struct fill_report *fill = &report->fills[i];
        struct map_writer map = map_begin(out);
        map_put_uint(&map, FILL_PRIMARY_TERM, fill->primary_term);
        map_put_uint(&map, FILL_REPLICA_EPOCH, fill->replica_epoch);
        map_put_uint(&map, FILL_VNODE, fill->vnode);
        map_put_uint(&map, FILL_MEMBER, fill->member);
        map_end(&map);
    }
    map_put_array(message, REPORT_STALLED, report->stalled_count);
    for (size_t i = 0; i < report->stalled_count; i++) wire_put_uint(out, report->stalled[i]);
    messenger_send(messenger);
}

static bool receive_report(struct leader *leader, struct control_message *message) {
    uint16_t reporter = view_find_sender(leader->view, message->from);
    if (reporter == RING_NOBODY) return false;
    uint32_t epoch = map_u32(message->fields, REPORT_EPOCH);
    struct field fills = map_field(message->fields, REPORT_FILLS);
    for (size_t i = 0; i < field_count(fills, SIZE_MAX); i++) {
        struct field map = field_at(fills, i);
        struct fill_report fill = {map_u32(map, FILL_PRIMARY_TERM),
                                   map_u32(map, FILL_REPLICA_EPOCH),
                                   (uint16_t)map_uint(map, FILL_VNODE, RING_VNODES),
                                   (uint16_t)map_uint(map, FILL_MEMBER, RING_MAX_MEMBERS)};
        if (field_is_good(map) && array_count(&leader->fills) < MAX_FILLS)
            array_push(&leader->fills, (struct reported_fill){fill, reporter});
    }
    struct field stalled = map_field(message->fields, REPORT_STALLED);
    for (size_t i = 0; i < field_count(stalled, SIZE_MAX); i++)
        member_health_note_stall(&leader->health, reporter, epoch,
                                 field_uint(field_at(stalled, i), UINT64_MAX));
    return true;
}

bool leader_receive(struct leader *leader, struct control_message *message) {
    if (message->kind == CONTROL_REPORT) return receive_report(leader, message);
    if (message->kind == CONTROL_COMMAND) return command_inbox_receive(&leader->commands, message);
    CHECK(message->kind == CONTROL_NO_LEASE);
    member_health_note_no_lease(&leader->health, message->from);
    return false;
}

static void submit(const struct view *view, struct buffer *command) {
    consensus_submit(view->consensus, command, view_now_ms(view));
    buffer_free(command);
}

static bool begin_timeline(struct leader *leader, const struct voter_set *voters) {
    bool had_timeline = leader->has_timeline;
    leader->has_timeline = rollback_needs_timeline(leader->view, voters);
    if (had_timeline || !leader->has_timeline) return false;
    struct buffer command = {0};
    fsm_put_timeline(&command, (uint32_t)view_draw_id(leader->view));
    submit(leader->view, &command);
    return true;
}

/* Settles the epoch once every majority of the previous epoch's voters includes one whose grants
 * support no earlier epoch. No lease on an earlier epoch can then exist. */
static bool settle(const struct view *view) {
    const struct voter_set *voters = &view->fsm.previous->voters;
    uint32_t agreed = 0;
    for (uint32_t i = 0; i < voters->count; i++) {
        const struct peer *voter = view_peer(view, voters->ids[i]);
        agreed += voter && voter->contact.min_leased_epoch >= view_map(view)->epoch;
    }
    if (agreed < voter_set_blocking(voters)) return false;
    struct buffer command = {0};
    fsm_put_settle(&command, &view->fsm);
    submit(view, &command);
    return true;
}

static void open_epoch(struct leader *leader, struct draft *draft) {
    const struct view *view = leader->view;
    struct cluster_map *next = draft_edit(draft);
    CHECK(!view->fsm.previous);
    draft_check_moves(draft);
    bool members_changed = !cluster_map_same_members(draft->base, next);
    if (members_changed) plan_update(draft->base, next);
    ARRAY_FOR_EACH (reported, &leader->fills)
        policy_accept_fill(next, &reported->fill, reported->reporter);
    array_clear(&leader->fills);
    if (policy_place(draft->base, next) || members_changed) {
        struct buffer command = {0};
        fsm_put_open(&command, &view->fsm, next);
        submit(view, &command);
        leader->next_epoch_ms = view_now_ms(view) + EPOCH_GAP_MS;
    } else {
        leader->may_place = false;
    }
    cluster_map_destroy(next);
}

/* A first epoch with all the founders in it saves moving everything twice. */
static bool awaits_founders(const struct view *view) {
    if (view_map(view)->epoch || view_now_ms(view) >= view->leading_since_ms + FOUNDERS_WAIT_MS)
        return false;
    FOR_EACH_PEER (peer, view->node->swim)
        if (peer_is_live(peer) && !view_has_replicated_to(view, peer->gossip->node_id)) return true;
    return false;
}

void leader_review(struct leader *leader, bool has_lease) {
    const struct view *view = leader->view;
    if (!consensus_is_idle(view->consensus)) return;
    struct server_set servers;
    consensus_servers(view->consensus, &servers);
    if (begin_timeline(leader, &servers.voters)) return;
    if (view->fsm.previous && settle(view)) return;
    if (!view_can_vote(view, view->node->id) && reconfigure_leader(view, &servers.voters)) return;

    struct draft draft = {.base = view_map(view)};
    bool may_open = !view->fsm.previous && !awaits_founders(view);
    if (may_open) {
        /* The voters of leases follow Raft's, and catch up before those change again. */
        if (!voter_set_equal(&servers.voters, &draft.base->voters))
            draft_edit(&draft)->voters = servers.voters;
        member_health_review(&leader->health, &draft, has_lease);
        command_inbox_carry_out(&leader->commands, &draft);
        rebuild_review(&leader->rebuild, &draft);
        upgrade_review(&leader->upgrade, &draft);
    }
    if (!draft.next) {
        if (reconfigure_followers(view, &servers)) return;
        if (!may_open || reconfigure_voters(view, &servers)) return;
        if (!leader->may_place && array_is_empty(&leader->fills)) return;
        if (view_now_ms(view) < leader->next_epoch_ms) return;
    }
    open_epoch(leader, &draft);
}
