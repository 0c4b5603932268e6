/* Whether the other nodes have room for the copies of one that is drained or removed.
 *
 * It is an estimate: it plans the cluster without that node, and takes all vnodes to be of one
 * size, since keys are hashed. */
#pragma once

#include "node/stats/cluster_snapshot.h"

struct forecast {
    uint64_t excess_bytes, excess_items; /* that will not fit; an item counts once for each copy */
    uint32_t full_nodes;                 /* that get more than they have room for */
    bool is_refused;                     /* one of those runs with -M, and cannot evict */
    uint32_t unknown_nodes;              /* that get more, and whose stats the snapshot lacks */
};

/* All zero for a command that moves nothing, or that the cluster would refuse. */
struct forecast forecast_command(const struct cluster_snapshot *snapshot,
                                 const struct admin_command *command);
