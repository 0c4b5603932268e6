#include "node/http/metrics.h"

#include "node/admin/report.h"
#include "node/stats/cluster_stats.h"

#include <inttypes.h>

static void put_heading(struct buffer *out, const char *name, const char *type, const char *help) {
    buffer_printf(out, "# HELP warmring_%s %s.\n# TYPE warmring_%s %s\n", name, help, name, type);
}

static void put_single(struct buffer *out, const char *name, const char *type, const char *help,
                       uint64_t value) {
    put_heading(out, name, type, help);
    buffer_printf(out, "warmring_%s %" PRIu64 "\n", name, value);
}

static void put_stats(struct buffer *out, struct stats_source *source) {
    struct stats stats;
    stats_read(source, &stats);
    for (size_t id = 0; id < STAT_COUNT; id++) {
        bool counts = stat_rows[id].kind == STAT_IS_COUNTER;
        char name[64];
        (void)snprintf(name, sizeof name, "%s%s", stat_rows[id].name, counts ? "_total" : "");
        put_single(out, name, counts ? "counter" : "gauge", stat_rows[id].help, stats.values[id]);
    }
}

static void put_latencies(struct buffer *out, struct stats_source *source) {
    static const char name[] = "request_duration_seconds";
    static const char *const kinds[] = {[LATENCY_READ] = "read", [LATENCY_WRITE] = "write"};
    put_heading(out, name, "histogram",
                "From reading a batch of requests to its last result; a write is a batch with any");
    for (enum latency_kind kind = 0; kind < LATENCY_KINDS; kind++) {
        struct latency latency;
        stats_read_latency(source, kind, &latency);
        uint64_t count = 0;
        for (size_t bucket = 0; bucket < LATENCY_BUCKETS; bucket++) {
            char bound[32] = "+Inf";
            if (bucket + 1 < LATENCY_BUCKETS)
                (void)snprintf(bound, sizeof bound, "%.7g", (double)latency_bound_us(bucket) / 1e6);
            count += latency.counts[bucket];
            buffer_printf(out, "warmring_%s_bucket{kind=\"%s\",le=\"%s\"} %" PRIu64 "\n", name,
                          kinds[kind], bound, count);
        }
        buffer_printf(out, "warmring_%s_sum{kind=\"%s\"} %.9f\n", name, kinds[kind],
                      (double)latency.sum_ns / 1e9);
        buffer_printf(out, "warmring_%s_count{kind=\"%s\"} %" PRIu64 "\n", name, kinds[kind],
                      count);
    }
}

static void put_label(struct buffer *out, const char *name, const char *text) {
    json_t *valid = text_to_json(text);
    buffer_printf(out, ",%s=\"", name);
    for (const char *at = json_string_value(valid); *at; at++)
        buffer_printf(out, "%s%c", strchr("\"\\\n", *at) ? "\\" : "", *at == '\n' ? 'n' : *at);
    buffer_printf(out, "\"");
    json_decref(valid);
}

static void put_node(struct buffer *out, const struct cluster_snapshot *snapshot, bool is_gateway) {
    static const struct node_status unknown;
    const struct node_status *self = snapshot_self(snapshot) ? snapshot_self(snapshot) : &unknown;
    put_heading(out, "info", "gauge", "Always 1; the labels describe this node");
    buffer_printf(out, "warmring_info{version=\"%s\"", WARMRING_VERSION);
    put_label(out, "name", self->profile.name);
    put_label(out, "zone", self->profile.zone);
    buffer_printf(out, "} 1\n");
    put_single(out, "ready", "gauge", "1 if /readyz says so", snapshot->status->ready);
    put_single(out, "is_gateway", "gauge", "1 for a gateway, and 0 for a node", is_gateway);
    if (is_gateway) return;
    put_single(out, "voter", "gauge", "1 if this node votes", self->is_voter);
    put_single(out, "leader", "gauge", "1 if this node leads", self->is_leader);
    put_single(out, "disk_failing", "gauge", "1 if this node cannot save its state",
               self->disk_failing);
    put_single(out, "vnodes_planned", "gauge", "Vnodes that this node should hold", self->planned);
    put_single(out, "vnodes_in_sync", "gauge", "Vnodes that it holds in sync", self->in_sync);
    put_single(out, "vnodes_filling", "gauge", "Vnodes that it is being sent", self->filling);
    put_single(out, "vnodes_primary", "gauge", "Vnodes whose writes it decides", self->primaries);
    put_single(out, "raft_log_entries", "gauge", "Entries in its Raft log",
               snapshot->status->log_entries);
}

static void put_cluster(struct buffer *out, const struct cluster_status *status) {
    put_heading(out, "cluster_state", "gauge", "1 for the cluster's state, as this node sees it");
    for (enum cluster_state state = 0; state <= CLUSTER_OK; state++)
        buffer_printf(out, "warmring_cluster_state{state=\"%s\"} %d\n", cluster_state_name(state),
                      state == status->state);
    put_single(out, "cluster_epoch", "gauge", "The ring's epoch", status->epoch);
    put_single(out, "cluster_copies", "gauge", "Copies wanted of each item",
               status->settings.copies);
}

static void put_members(struct buffer *out, const struct cluster_snapshot *snapshot) {
    const struct cluster_status *status = snapshot->status;
    put_heading(out, "cluster_nodes", "gauge", "Nodes in each state");
    for (enum node_state state = 0; state <= NODE_BENCHED; state++) {
        uint32_t count = 0;
        for (uint32_t i = 0; i < status->node_count; i++) count += status->nodes[i].state == state;
        buffer_printf(out, "warmring_cluster_nodes{state=\"%s\"} %u\n", node_state_name(state),
                      count);
    }
    put_heading(out, "cluster_obstacle", "gauge",
                "1 for why a peer that answers cannot be talked to");
    for (enum obstacle obstacle = OBSTACLE_VERSION; obstacle <= OBSTACLE_UDP; obstacle++)
        buffer_printf(out, "warmring_cluster_obstacle{cause=\"%s\"} %d\n",
                      report_obstacle_name(obstacle), obstacle == status->obstacle);
    put_heading(out, "cluster_upgrade", "gauge", "1 for the stage of an upgrade that is under way");
    for (enum upgrade_state state = UPGRADE_MIXED; state <= UPGRADE_REVERSIBLE; state++)
        buffer_printf(out, "warmring_cluster_upgrade{stage=\"%s\"} %d\n", upgrade_state_name(state),
                      state == status->upgrade);
    struct awaited_nodes awaited = snapshot_awaited(snapshot);
    put_single(out, "cluster_nodes_awaited", "gauge",
               "Absent nodes whose copies are not being rebuilt yet", awaited.count);
    put_single(out, "cluster_wait_left_seconds", "gauge",
               "What is left of --rebuild-delay for those", awaited.wait_left_s);
    put_single(out, "cluster_vnodes_short", "gauge", "Vnodes with fewer copies in sync than wanted",
               snapshot_count_short(snapshot));
}

void metrics_put(struct buffer *out, struct stats_source *source, uint32_t pollers) {
    struct cluster_snapshot *snapshot = cluster_stats_take_snapshot(source);
    put_node(out, snapshot, source->gateway != NULL);
    put_cluster(out, snapshot->status);
    if (!source->gateway) put_members(out, snapshot);
    snapshot_destroy(snapshot);
    put_single(out, "readyz_pollers", "gauge",
               "Regular pollers of /readyz that a stop would wait for", pollers);
    put_stats(out, source);
    put_latencies(out, source);
}
