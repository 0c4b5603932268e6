/* SWIM gossip: who is alive, at which address, and what each says about itself. No I/O.
 *
 * Silence makes a member suspect and then, within about 1.5 s of its last word, dead. A pause under
 * 1 s never does. A verdict is only a report: a member that hears of its own death refutes it and
 * is alive again, in the same boot.
 *
 * There is one entry for each node id, and the boot that still runs wins it. Nodes gossip together
 * if their cluster UUIDs are equal or either is 0.
 *
 * One thread calls it. A callback may use the functions that take a const swim, and no others.
 * A listed member stays at its address until it is reported gone. Strangers, and bytes passed
 * either way, last only for the call, and received bytes may hold anything.
 */
#pragma once

#include "base/address.h"

enum {
    SWIM_PAYLOAD_BYTES = 768,
    SWIM_PACKET_BYTES = 1200,        /* the largest packet */
    SWIM_MESSAGE_BYTES = 2 << 20,    /* the largest message */
    SWIM_MAX_MEMBERS = 2048,         /* beyond it, a newcomer replaces the longest dead, or waits */
    SWIM_MAX_SEEDS = 1024,           /* further ones are ignored */
    SWIM_PROBE_MS = 1150,            /* from the first unanswered ping to the verdict */
    SWIM_DEATH_MS = 1550,            /* the longest from a member's last word to its death */
    SWIM_FORGET_MS = 60 * 60 * 1000, /* how long the dead are listed, and tried again */
};

enum swim_state {
    SWIM_ALIVE,
    SWIM_SUSPECT,
    SWIM_DEAD,
    SWIM_GONE, /* only in `changed`: no longer listed, as long dead or now of another cluster */
};

struct swim_member {
    uint64_t node_id, boot_id; /* neither is 0 */
    uint64_t cluster_uuid;     /* 0: not in one yet */
    struct address address;
    enum swim_state state;
    uint64_t since_ms; /* when this node first saw this boot in this state */
    bool has_moved;    /* only in `changed`: its address is not what it was */
    void *attachment;  /* the host's own record of it, zeroed at first; NULL for a stranger */
    uint16_t payload_size;
    uint8_t payload[SWIM_PAYLOAD_BYTES]; /* as that boot last set it; it may hold anything */
};

struct swim_config {
    uint64_t node_id, boot_id;
    /* Starts of this node id so far, if known. A right count lets a new boot supersede the old at
     * first sight. With 0 or a stale one that takes a round trip, and a third node may briefly see
     * the old boot again. */
    uint32_t boot_count;
    struct address address;
    uint64_t random_seed;
    size_t attachment_bytes;
};

struct swim_host {
    /* A datagram, and a message on a stream. Either may be lost, repeated or reordered. */
    void (*send_packet)(void *context, const struct address *to, const void *data, size_t size);
    void (*send_message)(void *context, const struct address *to, const void *data, size_t size);

    /* Another node is new, or has a new boot, state, address, cluster UUID or payload. `reason` is
     * a few words for a log line. May be NULL. */
    void (*changed)(void *context, const struct swim_member *member, const char *reason);

    /* A node was heard of whose cluster UUID, like this node's, is not 0, yet differs. It is not
     * listed. This is called again whenever that node speaks, and at swim_set_self. May be NULL. */
    void (*stranger)(void *context, const struct swim_member *stranger);

    void *context;
};

struct swim;

/* Sends nothing until the first swim_tick, so call swim_set_self before that. */
struct swim *swim_create(const struct swim_config *config, const struct swim_host *host,
                         uint64_t now_ms);
void swim_destroy(struct swim *swim);

/* Runs what is due, and returns when to call again. Also call it after any call below that takes a
 * mutable swim. It is cheap when nothing is due. A call that comes late is taken for a pause of
 * this node, and nobody is blamed for that time. */
uint64_t swim_tick(struct swim *swim, uint64_t now_ms);

/* What this node says about itself. Setting the same again costs one comparison. Members that the
 * new cluster UUID rules out are dropped. */
void swim_set_self(struct swim *swim, uint64_t cluster_uuid, const void *payload, size_t size,
                   uint64_t now_ms);

/* This node has moved. */
void swim_set_address(struct swim *swim, const struct address *address);

/* Addresses to try, for ever, while no live member has them. This node's own may be among them. */
void swim_set_seeds(struct swim *swim, const struct address *seeds, size_t count);

/* Answers go to the address that the sender advertises, so the packet's source is not needed. */
void swim_receive_packet(struct swim *swim, const void *data, size_t size, uint64_t now_ms);
void swim_receive_message(struct swim *swim, const void *data, size_t size, uint64_t now_ms);

/* A refusal soon after a reset suggests that the process is gone: its member is dead at once, and
 * is told so, in case it can refute that. A refusal alone only has it probed. */
void swim_stream_reset(struct swim *swim, const struct address *to, uint64_t now_ms);
void swim_stream_refused(struct swim *swim, const struct address *to, uint64_t now_ms);

/* The host misses a member, which is probed now instead of in its turn. */
void swim_probe(struct swim *swim, uint64_t node_id, uint64_t now_ms);

/* The listed members, this node and the dead included, in order of node id. */
size_t swim_member_count(const struct swim *swim);
const struct swim_member *swim_member_at(const struct swim *swim, size_t index);
const struct swim_member *swim_find_member(const struct swim *swim, uint64_t node_id); /* or NULL */

/* Who is at a seed's address: a member that is not dead, this node itself, or a node of any cluster
 * that answered in the last few seconds. */
struct swim_seed {
    struct address address;
    uint64_t node_id; /* 0: nobody answers */
    uint64_t cluster_uuid;
    bool is_tried; /* somebody answers, or it has been asked for a second in vain */
};

size_t swim_seed_count(const struct swim *swim);
struct swim_seed swim_seed_at(const struct swim *swim, size_t index);

/* The address of another running process with this node's id, as after a data directory was
 * copied; or NULL. Only the one that has run for the shorter time is told, and it should exit. */
const struct address *swim_twin(const struct swim *swim);
