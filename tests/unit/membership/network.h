/* Gossiping nodes on a fake clock and network. Node i has address i until it is moved. */
#pragma once

#include "base/random.h"
#include "membership/swim.h"

enum { NETWORK_MAX_NODES = 512, NETWORK_CLUSTER = 7, NETWORK_DELAY_SLOTS = 64 };

struct parcel;

/* What a node's host was last told of a member, or has itself said. */
struct member_news {
    uint64_t node_id, boot_id, cluster_uuid, payload_hash;
    struct address address;
    enum swim_state state;
};

struct gossiper {
    struct gossip_network *network;
    struct swim *swim; /* NULL while it is stopped */
    struct swim_config config;
    uint64_t due_ms, paused_until_ms;
    struct parcel *held, **held_end; /* what arrived during a pause */
    struct member_news *sightings;   /* in order of node id, itself included */
    size_t sighting_count;
    uint64_t bytes_sent, messages_sent;
    uint32_t deaths_seen, suspicions_seen, changes_seen, strangers_seen;
};

struct gossip_network {
    struct random random;
    uint64_t now_ms;
    uint32_t count, seed_count;
    uint32_t loss_percent, repeat_percent, most_delay_ms;
    uint64_t trace;     /* a hash of all that was sent */
    struct buffer *tap; /* if set, it gets all that is sent, as byte strings */
    struct parcel *slots[NETWORK_DELAY_SLOTS];
    struct gossiper peers[NETWORK_MAX_NODES];
    struct gossiper *at_address[NETWORK_MAX_NODES];
    bool cut[NETWORK_MAX_NODES][NETWORK_MAX_NODES]; /* by sending and receiving node */
};

/* The first three addresses are the seeds. Nothing is started. */
struct gossip_network *network_create(uint32_t count, uint64_t seed);

/* Started, agreed, and quiet. */
struct gossip_network *network_form(uint32_t count, uint64_t seed);
void network_destroy(struct gossip_network *network);

struct address network_address(uint32_t number);

/* A new boot, as the node's `config` says. */
void network_start(struct gossip_network *network, uint32_t node, uint64_t cluster_uuid);
void network_set_self(struct gossip_network *network, uint32_t node, uint64_t cluster_uuid,
                      const void *payload, size_t size);
void network_stop(struct gossip_network *network, uint32_t node);
void network_pause(struct gossip_network *network, uint32_t node, uint32_t duration_ms);

/* Cuts the nodes below `boundary` from the rest, both ways. */
void network_split(struct gossip_network *network, uint32_t boundary);
void network_mend(struct gossip_network *network);

void network_run(struct gossip_network *network, uint32_t duration_ms);

/* What `observer` lists `node` as; SWIM_GONE if it does not. */
enum swim_state network_view(const struct gossip_network *network, uint32_t observer,
                             uint32_t node);

/* Whether each running node lists each running one as it is, and no other as live. */
bool network_agrees(const struct gossip_network *network);

/* Runs until it agrees, which must be within the limit, and returns how long that took. */
uint32_t network_settle(struct gossip_network *network, uint32_t limit_ms);

uint32_t network_count_deaths(const struct gossip_network *network);
