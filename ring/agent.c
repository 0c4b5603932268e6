/* Connects gossip to this node's copy of the cluster's state, and sets the order of a tick. Gossip
 * only reports; what counts is what Raft has committed. */
#include "ring/agent.h"

#include "ring/control/decommission.h"
#include "ring/control/status_report.h"
#include "ring/control/timers.h"
#include "ring/generation_state.h"
#include "ring/state/format_1.h"

#include <stdio.h>
#include <stdlib.h>

enum { REASON_BYTES = 400 };

struct agent {
    struct agent_host host;
    struct local_node node;
    struct random random;
    struct swim *swim;
    struct transport transport;
    struct messenger messenger;
    struct obstacles obstacles;
    struct join_list join_list;
    struct persistence persistence;
    struct bootstrap bootstrap;
    struct decommission decommission;
    struct generation_state state;

    struct generation successor; /* the last that a peer showed and that was after this node's */
    bool has_ticked;
    uint64_t next_beat_ms, next_knock_ms;
    char fatal[REASON_BYTES], refusal[REASON_BYTES];
};

/* What gossip asks of its host */

static void send_gossip_packet(void *context, const struct address *to, const void *data,
                               size_t size) {
    struct agent *agent = context;
    transport_send(&agent->transport, TRAFFIC_GOSSIP, BY_PACKET, to, data, size);
}

static void send_gossip_message(void *context, const struct address *to, const void *data,
                                size_t size) {
    struct agent *agent = context;
    transport_send(&agent->transport, TRAFFIC_GOSSIP, BY_STREAM, to, data, size);
}

static void note_member(void *context, const struct swim_member *member, const char *reason) {
    struct agent *agent = context;
    struct generation_state *state = &agent->state;
    const struct view *view = &state->view;
    const struct peer *record = member->attachment;
    bool disk_was_failing = record->meta.disk_failing;
    bool has_moved = !record->gossip || member->has_moved;
    const struct peer *peer = peer_refresh(member);
    state->disks_have_changed |= record->meta.disk_failing != disk_was_failing;
    state->has_news |= peer != NULL;
    if (peer && has_moved && view_map(view) &&
        cluster_map_find(view_map(view), member->node_id) != RING_NOBODY)
        leasing_note_new_ring(&state->leasing);
    if (peer_is_live(peer) && generation_succeeds(&peer->meta.generation, &view->generation))
        agent->successor = peer->meta.generation;
    if (member->state == SWIM_ALIVE)
        obstacles_note(&agent->obstacles, &member->address, OBSTACLE_NONE, agent->node.now_ms);
    agent->join_list.was_called |= member->cluster_uuid != 0;
    if (view_logger(view)->write)
        log_line(view_logger(view), LOG_LEVEL_DEBUG, "gossip about %s: %s",
                 address_format(&member->address).text, reason);
}

static void note_stranger(void *context, const struct swim_member *stranger) {
    struct agent *agent = context;
    recovery_note_stranger(&agent->state.recovery, stranger);
}

/* Life cycle */

static void start_gossip(struct agent *agent, uint64_t random_seed) {
    const struct agent_config *config = &agent->node.config;
    struct swim_config swim_config = {.node_id = agent->node.id,
                                      .boot_id = agent->node.boot_id,
                                      .boot_count = agent->persistence.identity.boot_count,
                                      .address = config->address,
                                      .random_seed = random_seed,
                                      .attachment_bytes = sizeof(struct peer)};
    struct swim_host host = {send_gossip_packet, send_gossip_message, note_member, note_stranger,
                             agent};
    agent->node.swim = agent->swim = swim_create(&swim_config, &host, agent->node.now_ms);
    const struct swim_member *self = swim_find_member(agent->swim, agent->node.id);
    *(struct peer *)self->attachment = (struct peer){.gossip = self,
                                                     .meta = {.profile = config->profile,
                                                              .settings = config->settings,
                                                              .expect = config->expect,
                                                              .uninitialized = true}};
}

static void start_generation(struct agent *agent, struct generation generation,
                             struct consensus_log log) {
    struct generation_context context = {&agent->node, &agent->host, &agent->messenger,
                                         &agent->persistence, &agent->join_list};
    bootstrap_end_attempt(&agent->bootstrap);
    generation_state_start(&agent->state, &context, generation, log);
}

static const char *load(const void *saved, size_t size, struct identity *identity,
                        struct consensus_log *log) {
    struct buffer migrated = {0};
    const char *error =
        format_1_migrate(saved, size, &migrated)
            ? state_file_decode(buffer_data(&migrated), buffer_size(&migrated), identity, log)
            : state_file_decode(saved, size, identity, log);
    buffer_free(&migrated);
    return error;
}

struct agent *agent_create(const struct agent_config *config, const struct agent_host *host,
                           const void *saved, size_t saved_size, uint64_t now_ms,
                           const char **error) {
    struct identity identity = {.node_id = MAX_OF(config->entropy[0], 1)};
    struct consensus_log log = {0};
    *error = saved_size ? load(saved, saved_size, &identity, &log) : NULL;
    if (*error) return NULL;
    struct agent *agent = must_calloc(1, sizeof *agent);
    const struct view *view = &agent->state.view;
    *agent = (struct agent){
        .host = *host,
        .node = {.config = *config,
                 .id = identity.node_id,
                 .boot_id = MAX_OF(config->entropy[1], 1),
                 .started_ms = now_ms,
                 .now_ms = now_ms,
                 .random = &agent->random},
        .random = {config->entropy[2]},
        .transport.host = &agent->host,
        .messenger = {.view = view, .transport = &agent->transport},
        .obstacles = {.node = &agent->node, .transport = &agent->transport},
        .join_list = {.node = &agent->node, .obstacles = &agent->obstacles},
        .persistence = persistence_begin(view, &agent->host, identity),
        .bootstrap = {.messenger = &agent->messenger,
                      .persistence = &agent->persistence,
                      .join_list = &agent->join_list},
        .next_beat_ms = now_ms,
    };
    start_gossip(agent, config->entropy[3]);
    start_generation(agent, identity.generation, log);
    return agent;
}

void agent_destroy(struct agent *agent) {
    if (!agent) return;
    generation_state_free(&agent->state);
    swim_destroy(agent->swim);
    obstacles_free(&agent->obstacles);
    messenger_free(&agent->messenger);
    transport_free(&agent->transport);
    free(agent);
}

static void make_transition(struct agent *agent, struct transition transition) {
    if (transition.kind == TRANSITION_NONE) return;
    struct consensus_log log = transition.kind == TRANSITION_FOUND
                                   ? bootstrap_first_log(&agent->state.view)
                                   : (struct consensus_log){0};
    leasing_revoke(&agent->state.leasing);
    generation_state_free(&agent->state);
    start_generation(agent, transition.generation, log);
}

/* A tick */

static void receive_control(struct agent *agent, const void *data, size_t size) {
    struct document document;
    struct control_message message;
    if (messenger_open(&agent->messenger, document_open(&document, data, size), &message)) {
        if (control_is_for_bootstrap(message.kind))
            agent->state.has_news |= bootstrap_receive(&agent->bootstrap, &message);
        else
            generation_state_receive(&agent->state, &message);
    }
    document_close(&document);
}

static void deliver_to_self(struct agent *agent) {
    struct buffer batch = agent->messenger.to_self;
    agent->messenger.to_self = (struct buffer){0};
    struct wire_reader reader = wire_read(buffer_data(&batch), buffer_size(&batch));
    while (wire_left(&reader)) {
        size_t size = 0;
        const char *data = wire_get_bytes(&reader, SIZE_MAX, &size);
        receive_control(agent, data, size);
    }
    buffer_free(&batch);
}

static bool was_paused(const struct agent *agent) {
    return agent->node.now_ms >= agent->next_beat_ms + PAUSE_MS;
}

/* Every member asks every voter for a lease at each beat, so voters are the first to miss one. */
static void probe_quiet_holders(struct agent *agent) {
    FOR_EACH_PEER (peer, agent->swim) {
        uint64_t asked_ms = peer->contact.asked_ms;
        if (!asked_ms || agent->node.now_ms < asked_ms + MISSED_ASK_MS) continue;
        peer->contact.asked_ms = 0;
        swim_probe(agent->swim, peer->gossip->node_id, agent->node.now_ms);
    }
}

static void beat(struct agent *agent) {
    if (was_paused(agent)) {
        generation_state_excuse_pause(&agent->state);
        persistence_excuse_pause(&agent->persistence);
    }
    agent->next_beat_ms = agent->node.now_ms + CONSENSUS_BEAT_MS;
    agent->state.has_news = true;
    probe_quiet_holders(agent);
    consensus_beat(agent->state.view.consensus, agent->node.now_ms);
}

/* Until it has Raft state, a node gossips with every cluster. */
static void announce(struct agent *agent) {
    struct node_meta *meta = &peers_find(agent->swim, agent->node.id)->meta;
    bool disk_was_failing = meta->disk_failing;
    self_state_describe(&agent->persistence, meta);
    agent->state.disks_have_changed |= meta->disk_failing != disk_was_failing;
    struct buffer encoded = {0};
    node_meta_put(&encoded, meta);
    swim_set_self(agent->swim, meta->uninitialized ? 0 : meta->generation.cluster_uuid,
                  buffer_data(&encoded), buffer_size(&encoded), agent->node.now_ms);
    buffer_free(&encoded);
}

static struct transition choose_transition(struct agent *agent) {
    const struct view *view = &agent->state.view;
    if (generation_succeeds(&agent->successor, &view->generation))
        return transition_to_join(view, agent->successor);
    return view_map(view) ? recovery_review(&agent->state.recovery)
                          : bootstrap_review(&agent->bootstrap);
}

static bool is_member(const struct agent *agent) {
    return view_map(&agent->state.view) && !*agent->fatal;
}

static void review(struct agent *agent) {
    struct generation_state *state = &agent->state;
    state->has_news = false;
    if (!view_is_outdated(&state->view)) make_transition(agent, choose_transition(agent));
    if (is_member(agent)) self_state_review(&state->self, agent->fatal, sizeof agent->fatal);
    announce(agent);
    decommission_review(&agent->decommission, &state->leasing);
    if (is_member(agent)) generation_state_review(state);
}

/* Returns when to run again. */
static uint64_t run_control(struct agent *agent) {
    struct generation_state *state = &agent->state;
    bool is_beat = agent->node.now_ms >= agent->next_beat_ms;
    if (is_beat) beat(agent);
    uint64_t leasing_ms = UINT64_MAX;
    do {
        deliver_to_self(agent);
        persistence_follow_without_disk(&agent->persistence);
        generation_state_follow_leader(state);
        if (state->has_news) review(agent);
        if (is_member(agent) && agent->decommission.state != DECOMMISSION_RELEASED)
            leasing_ms = leasing_tick(&state->leasing, is_beat);
        is_beat = false;
    } while (state->has_news || buffer_size(&agent->messenger.to_self));
    persistence_save_if_due(&agent->persistence);
    return MIN_OF(agent->next_beat_ms, leasing_ms);
}

static void knock_if_due(struct agent *agent) {
    if (agent->node.now_ms < agent->next_knock_ms) return;
    agent->next_knock_ms = agent->node.now_ms + KNOCK_MS;
    struct cluster_status *status = agent_read_status(agent, agent->node.now_ms);
    obstacles_knock(&agent->obstacles, status);
    free(status);
}

uint64_t agent_tick(struct agent *agent, uint64_t now_ms) {
    agent->node.now_ms = now_ms;
    agent->has_ticked = true;
    uint64_t control_ms = run_control(agent);
    uint64_t swim_ms = swim_tick(agent->swim, now_ms);
    knock_if_due(agent);
    const struct address *twin = swim_twin(agent->swim);
    if (twin)
        (void)snprintf(agent->fatal, sizeof agent->fatal,
                       "the node at %s has this node's identity: empty this data directory, which "
                       "is a copy of that node's",
                       address_format(twin).text);
    return MIN_OF(control_ms, swim_ms);
}

/* The host's events */

void agent_set_seeds(struct agent *agent, const struct address *seeds, size_t count,
                     bool all_tried) {
    agent->join_list.names_are_tried = all_tried;
    swim_set_seeds(agent->swim, seeds, count);
}

void agent_set_address(struct agent *agent, const struct address *address, uint64_t now_ms) {
    agent->node.now_ms = now_ms;
    swim_set_address(agent->swim, address);
    leasing_note_new_ring(&agent->state.leasing);
}

void agent_note_obstacle(struct agent *agent, const struct address *peer, enum obstacle obstacle,
                         uint64_t now_ms) {
    obstacles_note(&agent->obstacles, peer, obstacle, now_ms);
}

static void receive(struct agent *agent, enum carrier carrier, const uint8_t *data, size_t size,
                    uint64_t now_ms) {
    agent->node.now_ms = now_ms;
    /* Before the first tick, gossip has nothing to say about this node. */
    if (!size || !agent->has_ticked) return;
    if (*data == TRAFFIC_GOSSIP)
        (carrier == BY_PACKET ? swim_receive_packet : swim_receive_message)(agent->swim, data + 1,
                                                                            size - 1, now_ms);
    if (*data == TRAFFIC_CONTROL) receive_control(agent, data + 1, size - 1);
    if (*data == TRAFFIC_KNOCK) obstacles_receive(&agent->obstacles, data + 1, size - 1);
}

void agent_receive_packet(struct agent *agent, const void *data, size_t size, uint64_t now_ms) {
    receive(agent, BY_PACKET, data, size, now_ms);
}

void agent_receive_message(struct agent *agent, const void *data, size_t size, uint64_t now_ms) {
    receive(agent, BY_STREAM, data, size, now_ms);
}

void agent_stream_reset(struct agent *agent, const struct address *to, uint64_t now_ms) {
    swim_stream_reset(agent->swim, to, now_ms);
}

void agent_stream_refused(struct agent *agent, const struct address *to, uint64_t now_ms) {
    swim_stream_refused(agent->swim, to, now_ms);
    obstacles_note(&agent->obstacles, to, OBSTACLE_NONE, now_ms);
}

void agent_saved(struct agent *agent, bool ok, uint64_t now_ms) {
    agent->node.now_ms = now_ms;
    agent->state.has_news = true;
    if (was_paused(agent)) persistence_excuse_pause(&agent->persistence);
    persistence_note_saved(&agent->persistence, ok);
}

void agent_report_data(struct agent *agent, const struct data_report *report, uint64_t now_ms) {
    const struct view *view = &agent->state.view;
    agent->node.now_ms = now_ms;
    if (!view_map(view) || report->cluster_id != view->generation.cluster_id) return;
    leasing_note_applied(&agent->state.leasing, report->epoch);
    leader_send_report(&agent->messenger, report);
}

void agent_report_memory(struct agent *agent, struct memory_use memory) {
    agent->node.memory = memory;
}

void agent_resume(struct agent *agent, uint64_t boot_id) {
    struct peer *self = swim_find_member(agent->swim, agent->node.id)->attachment;
    agent->node.config.profile.resumed_boot_id = self->meta.profile.resumed_boot_id = boot_id;
}

void agent_leave(struct agent *agent, uint64_t now_ms) {
    if (agent->node.is_leaving) return;
    agent->node.is_leaving = agent->state.has_news = true;
    decommission_start(&agent->decommission, now_ms);
}

/* The host's questions, and the operator's commands */

bool agent_has_left(const struct agent *agent) {
    return decommission_is_over(&agent->decommission);
}

const char *agent_fatal_error(const struct agent *agent) {
    return *agent->fatal ? agent->fatal : NULL;
}

struct cluster_status *agent_read_status(const struct agent *agent, uint64_t now_ms) {
    struct cluster_status *status =
        status_report(&agent->state.self, &agent->state.leasing, &agent->state.leader, now_ms);
    obstacles_report(&agent->obstacles, status, now_ms);
    return status;
}

const char *agent_give_command(struct agent *agent, const struct admin_command *command,
                               uint64_t now_ms) {
    struct generation_state *state = &agent->state;
    agent->node.now_ms = now_ms;
    if (command->kind != ADMIN_RECOVER) {
        const char *refusal = command_outbox_add(&state->commands, command);
        state->has_news |= !refusal;
        return refusal;
    }
    struct transition transition =
        recovery_force(&state->recovery, leasing_is_in_touch(&state->leasing, now_ms),
                       agent->refusal, sizeof agent->refusal);
    make_transition(agent, transition);
    return transition.kind == TRANSITION_NONE ? agent->refusal : NULL;
}
