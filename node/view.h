/* What one node knows of its cluster at one moment: the input of every report. */
#pragma once

#include "node/client/stats.h"
#include "node/peer/cluster.h"

struct figures {
    uint64_t node_id;
    struct stats stats;
};

struct view {
    struct cluster_status *status; /* outside a cluster, of this node alone */
    struct ring *ring;             /* NULL if there is none */
    /* After a survey: this node's, then those of the others that answered. */
    struct figures *figures;
    size_t figure_count;
    uint64_t surveyed_ms;
    /* By ring member: the index in `status` of a node that is not down, or RING_NOBODY. */
    uint16_t live_nodes[RING_MAX_MEMBERS];
};

/* Takes over `status` and the hold on `ring`. It also frees any `figures` that it is given. */
struct view *view_create(struct cluster_status *status, struct ring *ring);
void view_destroy(struct view *view);

/* NULL if there is no such thing. */
const struct node_status *view_self(const struct view *view);
const struct node_status *view_leader(const struct view *view);
const struct figures *view_figures(const struct view *view, const struct node_status *node);

/* Vnodes with fewer copies in sync on live nodes than the settings ask for. */
uint32_t view_count_short(const struct view *view);

const char *node_state_name(enum node_state state);
const char *cluster_state_name(enum cluster_state state);
