/* What each node says about itself through gossip. It changes rarely, since every change is news
 * for the whole cluster. */
#pragma once

#include "ring/state/state_file.h"
#include "ring/state/timelines.h"

struct node_meta {
    struct generation generation;
    struct node_profile profile;
    struct cluster_settings settings; /* as the node was started */
    uint32_t expect;
    bool uninitialized; /* it has no Raft state yet */
    bool leaving;
    bool disk_failing;
    bool no_quorum;
    bool leaderless; /* it has no quorum, or has had no leader since it started */
    struct log_position last, committed; /* of its log; only while it is leaderless */
    struct timelines timelines;
};

void node_meta_put(struct buffer *buffer, const struct node_meta *meta);
bool node_meta_decode(const void *data, size_t size, struct node_meta *meta);
