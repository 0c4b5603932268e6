#include "node/stats/cluster_stats.h"

#include "node/peer/admin_request.h"

#include <stdio.h>
#include <stdlib.h>

/* A question to the other nodes that is still open. */
struct pending_stats {
    struct stats_source *source;
    uint64_t started_ms;
    struct stats own;
    cluster_stats_done_fn *done;
    void *context;
};

static struct cluster_status *describe_standalone(const struct options *options) {
    struct cluster_status *status = must_calloc(1, sizeof *status + sizeof *status->nodes);
    status->state = CLUSTER_STANDALONE;
    status->ready = true;
    status->nodes_up = status->node_count = 1;
    /* It is shown as a ring of one, however its store is divided. */
    status->settings =
        (struct cluster_settings){RING_VNODES, 1, options->max_value_bytes, options->hash_tag};
    struct node_status *node = status->nodes;
    *node = (struct node_status){.state = NODE_UP, .member = RING_NOBODY, .is_self = true};
    node->primaries = node->in_sync = node->planned = RING_VNODES;
    memcpy(node->profile.version, WARMRING_VERSION, sizeof WARMRING_VERSION);
    node->profile.client_port = (uint16_t)options->port;
    (void)snprintf(node->profile.name, sizeof node->profile.name, "%s",
                   options->name ? options->name : "standalone");
    return status;
}

struct cluster_snapshot *cluster_stats_take_snapshot(struct stats_source *source) {
    struct cluster *cluster = source->cluster;
    struct cluster_status *status = cluster           ? cluster_read_status(cluster)
                                    : source->gateway ? gateway_read_status(source->gateway)
                                                      : describe_standalone(source->options);
    status->ready &= !source->is_stopping;
    return snapshot_create(status, cluster ? cluster_read_ring(cluster) : NULL);
}

static void finish(void *context, const struct cluster_reply *replies, size_t count) {
    struct pending_stats *pending = context;
    struct cluster_snapshot *snapshot = cluster_stats_take_snapshot(pending->source);
    snapshot->gathered_ms = pending->started_ms;
    snapshot->node_stats = must_calloc(count + 1, sizeof *snapshot->node_stats);
    snapshot->node_stats[snapshot->node_stats_count++].stats = pending->own;
    for (size_t i = 0; i < count; i++) {
        struct node_stats *node_stats = &snapshot->node_stats[snapshot->node_stats_count];
        node_stats->node_id = replies[i].node_id;
        const struct buffer *body = &replies[i].body;
        snapshot->node_stats_count +=
            replies[i].answered &&
            stats_get(buffer_data(body), buffer_size(body), &node_stats->stats);
    }
    for (size_t i = 0; i < snapshot->node_stats_count; i++)
        stats_include_gateways(&snapshot->node_stats[i].stats);
    pending->done(pending->context, snapshot);
    free(pending);
}

void cluster_stats_gather(struct stats_source *source, uint32_t timeout_ms,
                          cluster_stats_done_fn *done, void *context) {
    struct pending_stats *pending = must_calloc(1, sizeof *pending);
    *pending = (struct pending_stats){source, clock_now_ms(), .done = done, .context = context};
    stats_read_since_reset(source, &pending->own);
    if (!source->cluster) {
        finish(pending, NULL, 0);
        return;
    }
    struct buffer question = {0};
    admin_request_put(&question, &(struct admin_request){.kind = ADMIN_NODE_STATS});
    cluster_ask_others(source->cluster, buffer_data(&question), buffer_size(&question), timeout_ms,
                       finish, pending);
    buffer_free(&question);
}
