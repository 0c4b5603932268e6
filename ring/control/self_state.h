/* This node's checks on itself: whether it fits the cluster, and whether it is ready to serve. */
#pragma once

#include "ring/control/leasing.h"
#include "ring/control/persistence.h"

/* Set `view`, and zero the rest. */
struct self_state {
    const struct view *view;
    bool has_been_up;
    uint32_t warm_since;       /* this boot's `up_since`, once it has been refilled after that */
    uint64_t name_conflict_ms; /* from when another member has had this node's name, or 0 */
};

void self_state_excuse_pause(struct self_state *self);

/* Only with a map. If this node cannot be in the cluster, it writes why to `fatal`. */
void self_state_review(struct self_state *self, char *fatal, size_t capacity);

/* Whether it has a lease, is staying, and was refilled after it last came up. */
bool self_state_is_ready(const struct self_state *self, const struct leasing *leasing,
                         uint64_t now_ms);

/* Brings what this node says about itself up to date. */
void self_state_describe(const struct persistence *persistence, struct node_meta *meta);
