/* What one node knows of its cluster at one moment: the input of every report. */
#pragma once

#include "node/cluster/cluster.h"
#include "node/stats/stats.h"

struct node_stats {
    uint64_t node_id;
    struct stats stats;
};

struct cluster_snapshot {
    struct cluster_status *status; /* outside a cluster, of this node alone */
    struct ring *ring;             /* NULL if there is none */
    /* After cluster_stats_gather: this node's, then those of the others that answered. */
    struct node_stats *node_stats;
    size_t node_stats_count;
    uint64_t gathered_ms;
    /* By ring member: the index in `status` of a node that is not down, or RING_NOBODY. */
    uint16_t live_nodes[RING_MAX_MEMBERS];
};

/* Takes over `status` and the hold on `ring`. It also frees any `node_stats` that it is given. */
struct cluster_snapshot *snapshot_create(struct cluster_status *status, struct ring *ring);
void snapshot_destroy(struct cluster_snapshot *snapshot);

/* NULL if there is no such thing. */
const struct node_status *snapshot_self(const struct cluster_snapshot *snapshot);
const struct node_status *snapshot_leader(const struct cluster_snapshot *snapshot);
const struct node_stats *snapshot_node_stats(const struct cluster_snapshot *snapshot,
                                             const struct node_status *node);

/* Vnodes with fewer copies in sync on live nodes than the settings ask for. */
uint32_t snapshot_count_short(const struct cluster_snapshot *snapshot);

/* Rounded up, so that 0 means that the time is over. */
static inline uint64_t seconds_left(uint64_t ms) {
    return (ms + 999) / 1000;
}

/* The nodes whose copies are not being rebuilt yet, in the hope that they return. */
struct awaited_nodes {
    uint32_t count;
    uint64_t wait_left_s; /* the longest */
};

struct awaited_nodes snapshot_awaited(const struct cluster_snapshot *snapshot);

/* "mixed" or "reversible"; NULL for none. */
const char *upgrade_state_name(enum upgrade_state state);
const char *node_state_name(enum node_state state);
const char *cluster_state_name(enum cluster_state state);
