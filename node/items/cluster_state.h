/* Keeps the data plane's state in a cluster node's memory file; see replication/saved_state.h. */
#pragma once

#include "node/items/snapshot.h"
#include "replication/saved_state.h"

struct cluster_node_state {
    struct dataplane *dataplane;
    uint64_t node_id; /* needed only to load */
};

/* `node` must outlive the result. */
struct snapshot_host cluster_state_host(struct cluster_node_state *node);
