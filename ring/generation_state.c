#include "ring/generation_state.h"

#include "ring/control/rollback.h"
#include "ring/control/timers.h"

/* What Raft asks of its host */

static void send_raft(void *context, uint64_t to, const void *data, size_t size) {
    struct generation_state *state = context;
    const struct view *view = &state->view;
    struct peer *peer = view_peer(view, to);
    if (peer && view_leads(view) && !peer_is_live(peer) && !view_hears(view, to)) {
        if (view_now_ms(view) < peer->contact.retry_ms) return;
        peer->contact.retry_ms = view_now_ms(view) + DEAD_RETRY_MS;
    }
    struct map_writer *message = messenger_begin(state->context.messenger, CONTROL_RAFT, to);
    buffer_append(map_put_key(message, CONTROL_BODY), data, size);
    messenger_send(state->context.messenger);
}

static void note_new_state(struct generation_state *state) {
    leasing_note_new_ring(&state->leasing);
    state->has_news = true;
}

static void follow_map(struct generation_state *state) {
    view_follow_map(&state->view);
    leader_follow_map(&state->leader);
}

static void apply_command(void *context, const void *command, size_t size) {
    struct generation_state *state = context;
    const struct cluster_map *before = view_map(&state->view);
    if (view_is_outdated(&state->view)) return;
    enum fsm_outcome outcome = fsm_apply(&state->view.fsm, command, size);
    if (outcome == FSM_OUT_OF_TURN) return;
    state->view.met_unreadable_command = outcome == FSM_UNREADABLE;
    note_new_state(state);
    if (view_map(&state->view) == before) return;
    follow_map(state);
    events_log_epoch(&state->events);
}

static void put_state(void *context, struct buffer *buffer) {
    const struct generation_state *state = context;
    fsm_put(buffer, &state->view.fsm);
}

static void restore_state(void *context, const void *snapshot, size_t size) {
    struct generation_state *state = context;
    fsm_free(&state->view.fsm);
    state->view.fsm = fsm_decode(snapshot, size);
    persistence_set_promise(state->context.persistence, (struct bootstrap_promise){0});
    note_new_state(state);
    follow_map(state);
}

static bool may_elect(void *context, struct log_position last) {
    const struct generation_state *state = context;
    return !persistence_is_failing(state->context.persistence) &&
           rollback_may_elect(&state->view, state->context.join_list, last);
}

static bool is_gone(void *context, uint64_t id) {
    const struct view *view = &((const struct generation_state *)context)->view;
    const struct peer *peer = view_peer(view, id);
    return !peer_is_live(peer) || peer->gossip->boot_id != view_boot_heard(view, peer);
}

/* Life cycle */

void generation_state_start(struct generation_state *state,
                            const struct generation_context *context, struct generation generation,
                            struct consensus_log log) {
    const struct view *view = &state->view;
    const struct local_node *node = context->node;
    CHECK(context->messenger->view == view && context->persistence->view == view);
    *state = (struct generation_state){.context = *context,
                                       .view = view_begin(node, generation),
                                       .leader = leader_begin(view),
                                       .commands.messenger = context->messenger,
                                       .recovery = {.view = view,
                                                    .persistence = context->persistence,
                                                    .join_list = context->join_list},
                                       .self.view = view,
                                       .events.view = view,
                                       .has_news = true};
    state->leasing = leasing_begin(context->messenger, context->host, log.snapshot.index != 0);
    FOR_EACH_PEER (peer, node->swim) peer->contact = (struct peer_contact){0};
    persistence_set_generation(context->persistence, generation);
    struct consensus_host host = {send_raft,     apply_command, put_state, fsm_is_snapshot,
                                  restore_state, may_elect,     is_gone,   state};
    state->view.consensus =
        consensus_create(node->id, log, (uint32_t)random_next(node->random), &host, node->now_ms);
}

void generation_state_free(struct generation_state *state) {
    consensus_destroy(state->view.consensus);
    fsm_free(&state->view.fsm);
    leasing_free(&state->leasing);
    leader_free(&state->leader);
    recovery_free(&state->recovery);
}

/* Events */

void generation_state_receive(struct generation_state *state, struct control_message *message) {
    const struct view *view = &state->view;
    CHECK(!control_is_for_bootstrap(message->kind));
    if (view_is_outdated(view)) return;
    if (message->kind == CONTROL_RAFT) {
        if (consensus_receive(view->consensus, message->from->gossip->node_id,
                              map_field(message->fields, CONTROL_BODY), view_now_ms(view)))
            message->from->contact.heard_ms = view_now_ms(view);
    } else if (view_map(view) && control_is_for_leases(message->kind)) {
        state->has_news |= leasing_receive(&state->leasing, message);
    } else if (view_map(view) && view_leads(view)) {
        state->has_news |= leader_receive(&state->leader, message);
    }
}

void generation_state_excuse_pause(struct generation_state *state) {
    view_excuse_pause(&state->view);
    recovery_excuse_pause(&state->recovery);
    self_state_excuse_pause(&state->self);
}

void generation_state_follow_leader(struct generation_state *state) {
    if (!view_follow_leader(&state->view, state->leasing.in_touch_until_ms)) return;
    leasing_note_new_leader(&state->leasing);
    state->has_news = true;
    if (view_leads(&state->view)) leader_take_office(&state->leader);
}

void generation_state_review(struct generation_state *state) {
    CHECK(view_map(&state->view));
    if (state->disks_have_changed) view_choose_voters(&state->view);
    state->disks_have_changed = false;
    if (view_leads(&state->view))
        leader_review(&state->leader,
                      leasing_is_in_touch(&state->leasing, view_now_ms(&state->view)));
    command_outbox_repeat(&state->commands);
    events_review(&state->events, &state->leasing);
}
