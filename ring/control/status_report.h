/* This node's view of the cluster, for stats, health checks and the operator. */
#pragma once

#include "ring/control/leader.h"
#include "ring/control/self_state.h"
#include "ring/control/status.h"

/* Release it with free(). It shows no obstacles. */
struct cluster_status *status_report(const struct self_state *self, const struct leasing *leasing,
                                     const struct leader *leader, uint64_t now_ms);

/* The cheap part of CLUSTER_OK, which needs no look at gossip. */
bool status_is_whole(const struct leasing *leasing, uint64_t now_ms);
