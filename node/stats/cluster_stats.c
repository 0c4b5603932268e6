#include "node/stats/cluster_stats.h"

#include "base/wire.h"
#include "node/protocol/protocol.h"

#include <stdio.h>
#include <stdlib.h>

static const char question[] = {'s', 't', 'a', 't', 's'};

/* A question to the other nodes that is still open. */
struct pending_stats {
    struct server *server;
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
    node->profile.client_port = (uint16_t)options->port;
    (void)snprintf(node->profile.name, sizeof node->profile.name, "%s",
                   options->name ? options->name : "standalone");
    return status;
}

struct cluster_snapshot *cluster_stats_take_snapshot(struct server *server) {
    if (!server->cluster) return snapshot_create(describe_standalone(server->options), NULL);
    return snapshot_create(cluster_read_status(server->cluster),
                           cluster_read_ring(server->cluster));
}

/* Numbers travel with their names, so a release can add a row. */
bool cluster_stats_answer(struct server *server, struct cluster_call *call, const void *request,
                          size_t size) {
    if (size != sizeof question || memcmp(request, question, size) != 0) return false;
    struct stats stats;
    stats_read_since_reset(server, &stats);
    struct buffer body = {0};
    for (size_t id = 0; id < STAT_COUNT; id++) {
        wire_put_text(&body, stat_rows[id].name);
        wire_put_uint(&body, stats.values[id]);
    }
    cluster_answer(call, buffer_data(&body), buffer_size(&body));
    buffer_free(&body);
    return true;
}

/* False if the node gave no usable answer. Numbers that it does not know are zero. */
static bool read_reply(const struct cluster_reply *reply, struct stats *stats) {
    *stats = (struct stats){0};
    struct wire_reader reader = wire_read(buffer_data(&reply->body), buffer_size(&reply->body));
    while (wire_left(&reader)) {
        struct word name;
        name.data = wire_get_bytes(&reader, UINT8_MAX, &name.size);
        uint64_t value = wire_get_uint(&reader, UINT64_MAX);
        for (size_t id = 0; id < STAT_COUNT; id++)
            if (word_is(name, stat_rows[id].name)) stats->values[id] = value;
    }
    return reply->answered && !reader.failed;
}

static void finish(void *context, const struct cluster_reply *replies, size_t count) {
    struct pending_stats *pending = context;
    struct cluster_snapshot *snapshot = cluster_stats_take_snapshot(pending->server);
    snapshot->gathered_ms = pending->started_ms;
    snapshot->node_stats = must_calloc(count + 1, sizeof *snapshot->node_stats);
    snapshot->node_stats[snapshot->node_stats_count++].stats = pending->own;
    for (size_t i = 0; i < count; i++) {
        struct node_stats *node_stats = &snapshot->node_stats[snapshot->node_stats_count];
        node_stats->node_id = replies[i].node_id;
        snapshot->node_stats_count += read_reply(&replies[i], &node_stats->stats);
    }
    pending->done(pending->context, snapshot);
    free(pending);
}

void cluster_stats_gather(struct server *server, uint32_t timeout_ms, cluster_stats_done_fn *done,
                          void *context) {
    struct pending_stats *pending = must_calloc(1, sizeof *pending);
    *pending = (struct pending_stats){server, clock_now_ms(), .done = done, .context = context};
    stats_read_since_reset(server, &pending->own);
    if (server->cluster)
        cluster_ask_others(server->cluster, question, sizeof question, timeout_ms, finish, pending);
    else
        finish(pending, NULL, 0);
}
