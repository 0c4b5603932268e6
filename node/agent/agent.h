/* One node's control plane: gossip, Raft and leases wired together, with no I/O.
 *
 * The program and the simulator both drive it. One thread calls it, never from inside one of its
 * own callbacks. `now_ms` is the lanes' clock. Bytes passed either way last only for the call, and
 * received bytes may hold anything. */
#pragma once

#include "base/log.h"
#include "ring/settings.h"

enum {
    AGENT_PACKET_BYTES = 1280,     /* the largest packet */
    AGENT_MESSAGE_BYTES = 4 << 20, /* the largest message */
};

struct agent_config {
    struct node_profile profile;
    struct cluster_settings settings;
    struct address address; /* where peers reach this node */
    uint32_t expect;        /* found a cluster once this many new nodes have met; 0: only join */
    uint64_t entropy[4];    /* fresh at each start: ids and timers come from it */
    struct logger logger;
};

struct agent_host {
    /* A datagram: it may be lost, repeated or reordered. */
    void (*send_packet)(void *context, const struct address *to, const void *data, size_t size);

    /* A message on a stream that the host dials when needed and keeps open. It may be lost. */
    void (*send_message)(void *context, const struct address *to, const void *data, size_t size);

    /* Starts replacing the saved state, atomically and durably. The host answers later with
     * agent_saved, and gets no other save until then. */
    void (*save)(void *context, const void *data, size_t size);

    /* For lanes_publish_ring and lanes_publish_lease. */
    void (*publish_ring)(void *context, struct ring *ring);
    void (*publish_lease)(void *context, uint64_t until_ms);

    void *context;
};

struct agent;

/* `saved` is the last state saved, or empty on a first start. If it cannot be used, the result is
 * NULL and `error` says why. Callbacks begin with the first agent_tick. */
struct agent *agent_create(const struct agent_config *config, const struct agent_host *host,
                           const void *saved, size_t saved_size, uint64_t now_ms,
                           const char **error);
void agent_destroy(struct agent *agent);

/* Runs what is due, and returns when to call again. Also call it after any of the events below. */
uint64_t agent_tick(struct agent *agent, uint64_t now_ms);

/* What the --join names resolve to now, perhaps with this node's own address. */
void agent_set_seeds(struct agent *agent, const struct address *seeds, size_t count);

void agent_receive_packet(struct agent *agent, const struct address *from, const void *data,
                          size_t size, uint64_t now_ms);
void agent_receive_message(struct agent *agent, const void *data, size_t size, uint64_t now_ms);

/* The stream to `to` was open and the far end closed or reset it; the host then redials at once. */
void agent_stream_reset(struct agent *agent, const struct address *to, uint64_t now_ms);

/* Dialling `to` was refused: the host is there and nothing listens. */
void agent_stream_refused(struct agent *agent, const struct address *to, uint64_t now_ms);

/* After a failed save the agent sends nothing that depends on it, and saves again later. */
void agent_saved(struct agent *agent, bool ok, uint64_t now_ms);

/* From lanes_take_report. */
void agent_report_data(struct agent *agent, const struct data_report *report, uint64_t now_ms);

/* Starts handing this node's copies and vote to the others, ahead of an exit. */
void agent_leave(struct agent *agent, uint64_t now_ms);

/* Whether the process should now exit: the hand-over is done, or there is nobody to take it. */
bool agent_has_left(const struct agent *agent);

/* Why this node cannot be in the cluster and should exit with an error, or NULL. */
const char *agent_fatal_error(const struct agent *agent);

enum cluster_state {
    CLUSTER_STANDALONE,
    CLUSTER_FORMING,
    CLUSTER_HEALING,
    CLUSTER_NO_QUORUM,
    CLUSTER_OK, /* every vnode has all its copies in their planned place on live nodes */
};

enum node_state {
    NODE_JOINING, /* known to gossip and not yet in the ring */
    NODE_UP,
    NODE_SUSPECT,
    NODE_DOWN,
    NODE_LEAVING, /* handing over before an exit */
    NODE_DRAINED, /* told by an operator to hold nothing */
    NODE_BENCHED, /* alive, but taken out for a while because a stream stalled */
};

struct node_status {
    uint64_t node_id;
    struct node_profile profile;
    struct address address;
    enum node_state state;
    uint16_t member; /* its index in the ring, or RING_NOBODY */
    bool is_self, is_voter, is_leader;
    uint32_t primaries, in_sync, filling, planned; /* vnodes */
};

struct cluster_status {
    enum cluster_state state;
    uint64_t cluster_id;
    uint32_t epoch;
    uint32_t nodes_up;
    bool ready; /* this node has a lease, and every copy planned for it is in sync */
    struct cluster_settings settings;
    uint32_t log_entries; /* kept in the Raft log */
    uint32_t node_count;
    struct node_status nodes[]; /* sorted by name */
};

/* This node's view, which needs no quorum. Release it with free(). */
struct cluster_status *agent_read_status(const struct agent *agent, uint64_t now_ms);

enum order_kind {
    ORDER_DRAIN,      /* `node` holds nothing until it restarts or is undrained */
    ORDER_UNDRAIN,    /* `node` takes its share again */
    ORDER_REMOVE,     /* forget `node`, which is down */
    ORDER_SET_COPIES, /* to `number` */
    ORDER_RECOVER,    /* quorum is lost for good: re-form, empty, from the nodes that answer */
};

struct order {
    enum order_kind kind;
    char node[NODE_NAME_BYTES];
    uint32_t number;
};

/* Takes an operator's order and keeps passing it to the leader for a while; the status shows when
 * it has happened. Returns NULL, or why it is refused. */
const char *agent_give_order(struct agent *agent, const struct order *order, uint64_t now_ms);
