#include "node/agent/agent.h"

#include "membership/swim.h"
#include "node/agent/obstacles.h"
#include "ring/control.h"

#include <stdio.h>
#include <stdlib.h>

/* The first byte of every packet and message. */
enum channel { CHANNEL_GOSSIP, CHANNEL_CONTROL, CHANNEL_KNOCK };

/* How long after the start founding waits for the --join names. */
enum {
    LOOK_UP_MS = 10000, /* for a name server that is silent, as long as libc does by default */
    SEEDLESS_MS = 1000, /* if none resolves, for a cluster that knows this address to call */
};

/* A node that serves knocks at one silent address at a time, and more rarely in a large cluster.
 * Any other may be about to be recovered, so it needs to know now. */
enum { KNOCK_MS = 500, URGENT_KNOCKS = 16, NODES_PER_KNOCK_ROUND = 4 };

struct agent {
    struct agent_host host;
    struct logger logger;
    struct swim *swim;
    struct control *control;
    struct obstacles obstacles;
    struct knocker self;
    uint64_t now_ms, started_ms, next_watch_ms;
    uint32_t knock_rounds_skipped;
    bool has_ticked, has_tried_names;
    bool was_called; /* by a member of some cluster */
    struct buffer outgoing;
    char twin_error[192], refusal[256];
};

typedef void sender(void *context, const struct address *to, const void *data, size_t size);

static void send_on(struct agent *agent, sender *send, uint8_t channel, const struct address *to,
                    const void *data, size_t size) {
    struct buffer *outgoing = &agent->outgoing;
    buffer_clear(outgoing);
    buffer_append(outgoing, &channel, 1);
    buffer_append(outgoing, data, size);
    send(agent->host.context, to, buffer_data(outgoing), buffer_size(outgoing));
}

#define DEFINE_SENDER(name, how, channel)                                                          \
    static void name(void *context, const struct address *to, const void *data, size_t size) {     \
        struct agent *agent = context;                                                             \
        send_on(agent, agent->host.how, channel, to, data, size);                                  \
    }

DEFINE_SENDER(send_gossip_packet, send_packet, CHANNEL_GOSSIP)
DEFINE_SENDER(send_gossip_message, send_message, CHANNEL_GOSSIP)
DEFINE_SENDER(send_control_packet, send_packet, CHANNEL_CONTROL)
DEFINE_SENDER(send_control_message, send_message, CHANNEL_CONTROL)
DEFINE_SENDER(send_knock, send_message, CHANNEL_KNOCK)

static void save(void *context, const void *data, size_t size) {
    struct agent *agent = context;
    agent->host.save(agent->host.context, data, size);
}

static void publish_ring(void *context, struct ring *ring) {
    struct agent *agent = context;
    agent->host.publish_ring(agent->host.context, ring);
}

static void publish_lease(void *context, uint64_t until_ms) {
    struct agent *agent = context;
    agent->host.publish_lease(agent->host.context, until_ms);
}

static void announce(void *context, uint64_t family, const void *card, size_t size) {
    struct agent *agent = context;
    agent->self.cluster_uuid = family;
    swim_set_self(agent->swim, family, card, size, agent->now_ms);
}

static bool seeds_are_tried(void *context) {
    const struct agent *agent = context;
    for (size_t i = 0; i < swim_seed_count(agent->swim); i++)
        if (!swim_seed_at(agent->swim, i).settled) return false;
    return agent->has_tried_names || agent->now_ms >= agent->started_ms + LOOK_UP_MS;
}

/* Names that do not resolve may be those of any cluster that calls. */
static bool seeds_are_new(void *context) {
    const struct agent *agent = context;
    enum obstacle obstacle;
    if (!seeds_are_tried(context) || obstacles_find(&agent->obstacles, &obstacle)) return false;
    size_t count = swim_seed_count(agent->swim);
    for (size_t i = 0; i < count; i++)
        if (swim_seed_at(agent->swim, i).cluster_id) return false;
    return count || (!agent->was_called && agent->now_ms >= agent->started_ms + SEEDLESS_MS);
}

static bool is_seed(void *context, uint64_t node_id) {
    const struct agent *agent = context;
    for (size_t i = 0; i < swim_seed_count(agent->swim); i++)
        if (swim_seed_at(agent->swim, i).node_id == node_id) return true;
    return false;
}

static bool read_peer(const struct swim_member *member, struct peer *peer) {
    *peer = (struct peer){.node_id = member->node_id,
                          .boot_id = member->boot_id,
                          .address = member->address,
                          .state = member->state == SWIM_ALIVE     ? PEER_ALIVE
                                   : member->state == SWIM_SUSPECT ? PEER_SUSPECT
                                                                   : PEER_DEAD};
    return member->state != SWIM_GONE &&
           card_decode(member->payload, member->payload_size, &peer->card);
}

static void note_member(void *context, const struct swim_member *member, const char *reason) {
    struct agent *agent = context;
    struct peer peer;
    if (member->state == SWIM_ALIVE)
        obstacles_note(&agent->obstacles, &member->address, OBSTACLE_NONE, agent->now_ms);
    agent->was_called |= member->cluster_id != 0;
    if (read_peer(member, &peer))
        control_note_peer(agent->control, &peer);
    else
        control_forget_peer(agent->control, member->node_id);
    if (agent->logger.write)
        log_line(&agent->logger, LOG_LEVEL_DEBUG, "gossip about %s: %s",
                 address_format(&member->address).text, reason);
}

/* Gossip's cluster id is the family, which re-forming keeps. */
static void note_stranger(void *context, const struct swim_member *stranger) {
    struct agent *agent = context;
    struct peer peer;
    if (read_peer(stranger, &peer)) control_note_stranger(agent->control, &peer);
}

struct agent *agent_create(const struct agent_config *config, const struct agent_host *host,
                           const void *saved, size_t saved_size, uint64_t now_ms,
                           const char **error) {
    struct agent *agent = must_calloc(1, sizeof *agent);
    *agent = (struct agent){.host = *host,
                            .logger = config->logger,
                            .obstacles.host = {send_knock, agent},
                            .self.address = config->address,
                            .now_ms = now_ms,
                            .started_ms = now_ms};
    struct control_config control_config = {.profile = config->profile,
                                            .settings = config->settings,
                                            .address = config->address,
                                            .expect = config->expect,
                                            .node_id = MAX_OF(config->entropy[0], 1),
                                            .boot_id = MAX_OF(config->entropy[1], 1),
                                            .random_seed = config->entropy[2],
                                            .logger = config->logger};
    struct control_host control_host = {
        send_control_packet, send_control_message, save,    publish_ring, publish_lease, announce,
        seeds_are_tried,     seeds_are_new,        is_seed, agent};
    agent->control =
        control_create(&control_config, &control_host, saved, saved_size, now_ms, error);
    if (!agent->control) {
        free(agent);
        return NULL;
    }
    struct swim_config swim_config = {.node_id = control_node_id(agent->control),
                                      .boot_id = control_config.boot_id,
                                      .boot_count = control_boot_count(agent->control),
                                      .address = config->address,
                                      .random_seed = config->entropy[3]};
    struct swim_host swim_host = {send_gossip_packet, send_gossip_message, note_member,
                                  note_stranger, agent};
    agent->swim = swim_create(&swim_config, &swim_host, now_ms);
    return agent;
}

void agent_destroy(struct agent *agent) {
    if (!agent) return;
    swim_destroy(agent->swim);
    control_destroy(agent->control);
    obstacles_free(&agent->obstacles);
    buffer_free(&agent->outgoing);
    free(agent);
}

static bool is_silent(const struct node_status *node) {
    return node->state == NODE_DOWN || node->state == NODE_SUSPECT;
}

static bool answers_gossip(const struct cluster_status *status, const struct address *address) {
    for (uint32_t i = 0; i < status->node_count; i++)
        if (!is_silent(&status->nodes[i]) && address_equal(&status->nodes[i].address, address))
            return true;
    return false;
}

static void watch_silent_peers(struct agent *agent) {
    struct cluster_status *status = control_read_status(agent->control, agent->now_ms);
    size_t seed_count = swim_seed_count(agent->swim);
    struct address *silent = must_calloc(status->node_count + seed_count, sizeof *silent);
    size_t count = 0;
    for (uint32_t i = 0; i < status->node_count; i++) {
        const struct node_status *node = &status->nodes[i];
        bool is_watched = status->ready ? node->state == NODE_DOWN : is_silent(node);
        if (is_watched && node->address.port && !answers_gossip(status, &node->address))
            silent[count++] = node->address;
    }
    for (size_t i = 0; i < seed_count; i++) {
        struct swim_seed seed = swim_seed_at(agent->swim, i);
        if (!seed.node_id && !answers_gossip(status, &seed.address)) silent[count++] = seed.address;
    }
    obstacles_watch(&agent->obstacles, silent, count);
    if (!status->ready ||
        agent->knock_rounds_skipped++ > status->nodes_up / NODES_PER_KNOCK_ROUND) {
        agent->knock_rounds_skipped = 0;
        obstacles_knock(&agent->obstacles, &agent->self, status->ready ? 1 : URGENT_KNOCKS,
                        agent->now_ms);
    }
    agent->next_watch_ms = agent->now_ms + KNOCK_MS;
    free(silent);
    free(status);
}

uint64_t agent_tick(struct agent *agent, uint64_t now_ms) {
    agent->now_ms = now_ms;
    agent->has_ticked = true;
    uint64_t control_ms = control_tick(agent->control, now_ms);
    uint64_t swim_ms = swim_tick(agent->swim, now_ms);
    if (now_ms >= agent->next_watch_ms) watch_silent_peers(agent);
    const struct address *twin = swim_twin(agent->swim);
    if (twin && !*agent->twin_error)
        (void)snprintf(agent->twin_error, sizeof agent->twin_error,
                       "the node at %s has this node's identity: empty this data directory, which "
                       "is a copy of that node's",
                       address_format(twin).text);
    return MIN_OF(control_ms, swim_ms);
}

void agent_set_seeds(struct agent *agent, const struct address *seeds, size_t count,
                     bool all_tried) {
    agent->has_tried_names = all_tried;
    swim_set_seeds(agent->swim, seeds, count);
}

void agent_set_address(struct agent *agent, const struct address *address, uint64_t now_ms) {
    agent->now_ms = now_ms;
    agent->self.address = *address;
    swim_set_address(agent->swim, address);
    control_set_address(agent->control, address);
}

void agent_note_obstacle(struct agent *agent, const struct address *peer, enum obstacle obstacle,
                         uint64_t now_ms) {
    obstacles_note(&agent->obstacles, peer, obstacle, now_ms);
}

typedef void gossip_receiver(struct swim *swim, const void *data, size_t size, uint64_t now_ms);

/* Before the first tick gossip has no card to answer with. */
static void receive(struct agent *agent, gossip_receiver *receive_gossip, const uint8_t *data,
                    size_t size, uint64_t now_ms) {
    agent->now_ms = now_ms;
    if (!size || !agent->has_ticked) return;
    if (*data == CHANNEL_GOSSIP) receive_gossip(agent->swim, data + 1, size - 1, now_ms);
    if (*data == CHANNEL_CONTROL) control_receive(agent->control, data + 1, size - 1, now_ms);
    if (*data == CHANNEL_KNOCK)
        obstacles_receive(&agent->obstacles, &agent->self, data + 1, size - 1, now_ms);
}

void agent_receive_packet(struct agent *agent, const void *data, size_t size, uint64_t now_ms) {
    receive(agent, swim_receive_packet, data, size, now_ms);
}

void agent_receive_message(struct agent *agent, const void *data, size_t size, uint64_t now_ms) {
    receive(agent, swim_receive_message, data, size, now_ms);
}

void agent_stream_reset(struct agent *agent, const struct address *to, uint64_t now_ms) {
    swim_stream_reset(agent->swim, to, now_ms);
}

void agent_stream_refused(struct agent *agent, const struct address *to, uint64_t now_ms) {
    swim_stream_refused(agent->swim, to, now_ms);
    obstacles_note(&agent->obstacles, to, OBSTACLE_NONE, now_ms);
}

void agent_saved(struct agent *agent, bool ok, uint64_t now_ms) {
    control_saved(agent->control, ok, now_ms);
}

void agent_report_data(struct agent *agent, const struct data_report *report, uint64_t now_ms) {
    control_report_data(agent->control, report, now_ms);
}

void agent_leave(struct agent *agent, uint64_t now_ms) {
    control_leave(agent->control, now_ms);
}

bool agent_has_left(const struct agent *agent) {
    return control_has_left(agent->control);
}

const char *agent_fatal_error(const struct agent *agent) {
    return *agent->twin_error ? agent->twin_error : control_fatal_error(agent->control);
}

struct cluster_status *agent_read_status(const struct agent *agent, uint64_t now_ms) {
    struct cluster_status *status = control_read_status(agent->control, now_ms);
    obstacles_report(&agent->obstacles, status, now_ms);
    return status;
}

const char *agent_give_order(struct agent *agent, const struct order *order, uint64_t now_ms) {
    static const char *const causes[] = {
        [OBSTACLE_VERSION] =
            "speaks another version of the peer protocol: run one release everywhere",
        [OBSTACLE_KEY] = "does not share this node's cluster key: check --key-file",
        [OBSTACLE_UDP] = "answers only over TCP: let UDP pass on the peer port"};
    enum obstacle obstacle;
    const struct address *peer = obstacles_find(&agent->obstacles, &obstacle);
    if (order->kind != ORDER_RECOVER || !peer)
        return control_give_order(agent->control, order, now_ms);
    (void)snprintf(agent->refusal, sizeof agent->refusal,
                   "that could make two clusters, since the node at %s is running. It %s",
                   address_format(peer).text, causes[obstacle]);
    return agent->refusal;
}
