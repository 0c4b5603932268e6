/* Takes snapshots of the running node. Any thread may call, and no quorum is needed. */
#pragma once

#include "node/stats/cluster_snapshot.h"
#include "node/stats/source.h"

/* A snapshot with no stats, at once. */
struct cluster_snapshot *cluster_stats_take_snapshot(struct stats_source *source);

/* The snapshot is the callee's. */
typedef void cluster_stats_done_fn(void *context, struct cluster_snapshot *snapshot);

/* Asks every node for its stats, as stats_read_since_reset gives them but including its gateways'
 * clients, and leaves out those that take longer than `timeout_ms`. `done` is called once: on the
 * control thread, or at once on this one if there is no cluster to ask. */
void cluster_stats_gather(struct stats_source *source, uint32_t timeout_ms,
                          cluster_stats_done_fn *done, void *context);
