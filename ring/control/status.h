/* What an operator sees of the control plane, and may ask of it. */
#pragma once

#include "ring/placement/settings.h"

enum cluster_state {
    CLUSTER_STANDALONE,
    CLUSTER_FORMING,
    CLUSTER_HEALING,
    CLUSTER_NO_QUORUM, /* no leader, or no settled epoch, for too long; the lease may still run */
    CLUSTER_OK,        /* every vnode has all its copies in their planned place on live nodes */
};

enum node_state {
    NODE_JOINING, /* known to gossip and not yet in the ring */
    NODE_UP,
    NODE_SUSPECT,
    NODE_DOWN,
    NODE_LEAVING, /* handing over before an exit */
    NODE_DRAINED, /* told by an operator to hold nothing */
    NODE_BENCHED, /* taken out for a while: a stream stalled, or it lost the leader or its lease */
};

/* Why a peer that answers cannot be talked to. */
enum obstacle {
    OBSTACLE_NONE,
    OBSTACLE_VERSION, /* it speaks another version of the peer protocol */
    OBSTACLE_KEY,     /* it has another cluster key, or only one end has a key */
    OBSTACLE_UDP,     /* TCP passes, and datagrams do not */
};

enum upgrade_state {
    UPGRADE_NONE,
    UPGRADE_MIXED,      /* the members run different releases */
    UPGRADE_REVERSIBLE, /* they all run one, whose new features are not in force yet */
};

struct node_status {
    uint64_t node_id;
    struct node_profile profile;
    struct address address;
    enum node_state state;
    uint16_t member; /* its index in the ring, or RING_NOBODY */
    bool is_self, is_voter, is_leader;
    bool disk_failing; /* it cannot save its state, or could not a moment ago */
    enum obstacle obstacle;
    bool is_awaited;       /* its copies are not rebuilt yet, since that would evict */
    uint64_t wait_left_ms; /* then of --rebuild-delay; with -M the wait goes on after that */
    uint32_t primaries, in_sync, filling, planned; /* vnodes */
};

struct cluster_status {
    enum cluster_state state;
    uint64_t cluster_id;
    uint64_t founded_s; /* as in the map */
    uint32_t epoch;
    uint32_t nodes_up;
    bool ready; /* this node has a lease, is staying, and was refilled after it last came up */
    uint64_t in_touch_until_ms; /* with the voters, by the last renewal of its lease */
    struct cluster_settings settings;
    uint32_t log_entries;   /* kept in the Raft log */
    enum obstacle obstacle; /* any one, at a member's or a --join address */
    struct address obstacle_address;
    struct features features; /* in force */
    enum upgrade_state upgrade;
    uint64_t upgrade_left_ms; /* until a reversible one is finished */
    uint32_t node_count;
    struct node_status nodes[]; /* sorted by name */
};

/* These are wire numbers. */
enum admin_command_kind {
    ADMIN_DRAIN = 0,      /* `node` holds nothing until it restarts or is undrained */
    ADMIN_UNDRAIN = 1,    /* `node` takes its share again */
    ADMIN_REMOVE = 2,     /* forget `node`, which is down */
    ADMIN_SET_COPIES = 3, /* to `number` */
    ADMIN_RECOVER = 4,    /* quorum is lost for good: re-form, empty, from the nodes that answer */
    ADMIN_SET_VALUE_LIMIT = 5, /* to `number` bytes, as -I does */
    ADMIN_FINISH_UPGRADE = 6,  /* turn on the features that every member knows */
    ADMIN_LAST = ADMIN_FINISH_UPGRADE,
};

struct admin_command {
    enum admin_command_kind kind;
    char node[NODE_NAME_BYTES];
    uint32_t number;
};
