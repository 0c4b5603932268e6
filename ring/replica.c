#include "ring/replica.h"

#include "ring/control/rollback.h"
#include "ring/control/timers.h"

/* What Raft asks of its host */

static void send_raft(void *context, uint64_t to, const void *data, size_t size) {
    struct replica *replica = context;
    const struct view *view = &replica->view;
    struct peer *peer = view_peer(view, to);
    if (peer && view_leads(view) && !peer_is_live(peer) && !view_hears(view, to)) {
        if (view_now_ms(view) < peer->contact.retry_ms) return;
        peer->contact.retry_ms = view_now_ms(view) + DEAD_RETRY_MS;
    }
    struct map_writer *message = messenger_begin(replica->context.messenger, CONTROL_RAFT, to);
    buffer_append(map_put_key(message, CONTROL_BODY), data, size);
    messenger_send(replica->context.messenger);
}

static void note_new_state(struct replica *replica) {
    leasing_note_new_ring(&replica->leasing);
    replica->has_news = true;
}

static void follow_map(struct replica *replica) {
    view_follow_map(&replica->view);
    leader_follow_map(&replica->leader);
}

static void apply_command(void *context, const void *command, size_t size) {
    struct replica *replica = context;
    const struct cluster_map *before = view_map(&replica->view);
    if (view_is_outdated(&replica->view)) return;
    enum fsm_outcome outcome = fsm_apply(&replica->view.fsm, command, size);
    if (outcome == FSM_OUT_OF_TURN) return;
    replica->view.met_unreadable_command = outcome == FSM_UNREADABLE;
    note_new_state(replica);
    if (view_map(&replica->view) == before) return;
    follow_map(replica);
    events_log_epoch(&replica->events);
}

static void put_state(void *context, struct buffer *buffer) {
    const struct replica *replica = context;
    fsm_put(buffer, &replica->view.fsm);
}

static void restore_state(void *context, const void *state, size_t size) {
    struct replica *replica = context;
    fsm_free(&replica->view.fsm);
    replica->view.fsm = fsm_decode(state, size);
    persistence_set_promise(replica->context.persistence, (struct bootstrap_promise){0});
    note_new_state(replica);
    follow_map(replica);
}

static bool may_elect(void *context, struct log_position last) {
    const struct replica *replica = context;
    return !persistence_is_failing(replica->context.persistence) &&
           rollback_may_elect(&replica->view, replica->context.join_list, last);
}

/* Life cycle */

void replica_start(struct replica *replica, const struct replica_context *context,
                   struct generation generation, struct consensus_log log) {
    const struct view *view = &replica->view;
    const struct local_node *node = context->node;
    CHECK(context->messenger->view == view && context->persistence->view == view);
    *replica = (struct replica){.context = *context,
                                .view = view_begin(node, generation),
                                .leader = leader_begin(view),
                                .commands.messenger = context->messenger,
                                .recovery = {.view = view,
                                             .persistence = context->persistence,
                                             .join_list = context->join_list},
                                .self.view = view,
                                .events.view = view,
                                .has_news = true};
    replica->leasing = leasing_begin(context->messenger, context->host, log.snapshot.index != 0);
    FOR_EACH_PEER (peer, node->swim) peer->contact = (struct peer_contact){0};
    persistence_set_generation(context->persistence, generation);
    struct consensus_host host = {send_raft,     apply_command, put_state, fsm_is_snapshot,
                                  restore_state, may_elect,     replica};
    replica->view.consensus =
        consensus_create(node->id, log, (uint32_t)random_next(node->random), &host, node->now_ms);
}

void replica_free(struct replica *replica) {
    consensus_destroy(replica->view.consensus);
    fsm_free(&replica->view.fsm);
    leasing_free(&replica->leasing);
    leader_free(&replica->leader);
    recovery_free(&replica->recovery);
}

/* Events */

void replica_receive(struct replica *replica, struct control_message *message) {
    const struct view *view = &replica->view;
    CHECK(!control_is_for_bootstrap(message->kind));
    if (view_is_outdated(view)) return;
    if (message->kind == CONTROL_RAFT) {
        if (consensus_receive(view->consensus, message->from->gossip->node_id,
                              map_field(message->fields, CONTROL_BODY), view_now_ms(view)))
            message->from->contact.heard_ms = view_now_ms(view);
    } else if (view_map(view) && control_is_for_leases(message->kind)) {
        replica->has_news |= leasing_receive(&replica->leasing, message);
    } else if (view_map(view) && view_leads(view)) {
        replica->has_news |= leader_receive(&replica->leader, message);
    }
}

void replica_excuse_pause(struct replica *replica) {
    view_excuse_pause(&replica->view);
    recovery_excuse_pause(&replica->recovery);
    self_state_excuse_pause(&replica->self);
}

static bool has_lease(const struct replica *replica) {
    return leasing_has_lease(&replica->leasing, view_now_ms(&replica->view));
}

void replica_follow_leader(struct replica *replica) {
    if (!view_follow_leader(&replica->view, has_lease(replica))) return;
    leasing_note_new_leader(&replica->leasing);
    replica->has_news = true;
    if (view_leads(&replica->view)) leader_take_office(&replica->leader);
}

void replica_review(struct replica *replica) {
    CHECK(view_map(&replica->view));
    if (replica->disks_have_changed) view_choose_voters(&replica->view);
    replica->disks_have_changed = false;
    if (view_leads(&replica->view)) leader_review(&replica->leader, has_lease(replica));
    command_outbox_repeat(&replica->commands);
    events_review(&replica->events, &replica->leasing);
}
