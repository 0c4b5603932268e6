#include "node/admin/report.h"

#include "node/admin/advice.h"
#include "node/admin/sizing.h"

#include <inttypes.h>

static json_t *integer(uint64_t number) {
    return json_integer((json_int_t)MIN_OF(number, (uint64_t)INT64_MAX));
}

/* As text, since 64 bits do not survive JavaScript's numbers. */
static json_t *identifier(uint64_t id) {
    return id ? json_sprintf("%016" PRIx64, id) : json_null();
}

static json_t *ratio(uint64_t part, uint64_t whole) {
    return whole ? json_real((double)part / (double)whole) : json_null();
}

static json_t *seconds_or_null(bool applies, uint64_t ms) {
    return applies ? integer(seconds_left(ms)) : json_null();
}

static json_t *text_or_null(const char *text) {
    return text && text[0] ? text_to_json(text) : json_null();
}

static json_t *name_of(const struct node_status *node) {
    return text_or_null(node ? node->profile.name : NULL);
}

static void set(json_t *object, const char *name, json_t *value) {
    CHECK(json_object_set_new(object, name, value) == 0);
}

static json_t *address_or_null(const struct address *address) {
    return text_or_null(address->port ? address_format(address).text : NULL);
}

const char *report_obstacle_name(enum obstacle obstacle) {
    static const char *const names[] = {
        [OBSTACLE_VERSION] = "version", [OBSTACLE_KEY] = "key", [OBSTACLE_UDP] = "udp"};
    return names[obstacle];
}

static json_t *identify(const struct node_status *node) {
    json_t *object = json_object();
    set(object, "name", name_of(node));
    set(object, "id", identifier(node->node_id));
    set(object, "state", json_string(node_state_name(node->state)));
    set(object, "zone", text_or_null(node->profile.zone));
    set(object, "address", address_or_null(&node->address));
    set(object, "client_port", integer(node->profile.client_port));
    return object;
}

static void add_node_stats(json_t *object, const struct node_stats *node_stats) {
    static const enum stat_id shown[] = {
        STAT_UPTIME,
        STAT_CURR_CONNECTIONS,
        STAT_GATEWAYS,
        STAT_GET_HITS,
        STAT_GET_MISSES,
        STAT_CMD_SET,
        STAT_REQUEST_TIMEOUTS,
        STAT_LIMIT_MAXBYTES,
        STAT_PERSISTENT_BYTES,
        STAT_PERSISTENT_ITEMS,
        STAT_EXPIRING_BYTES,
        STAT_EXPIRING_ITEMS,
        STAT_EVICTIONS,
        STAT_EVICTED_TIME,
        STAT_COMPRESSION_SAVED_BYTES,
        STAT_REFILL_BYTES_RECEIVED,
        STAT_EXTSTORE_LIMIT_MAXBYTES,
        STAT_EXTSTORE_BYTES_USED,
        STAT_EXTSTORE_OBJECTS_USED,
        STAT_EXTSTORE_FILES_FAILING,
    };
    const uint64_t *values = node_stats ? node_stats->stats.values : NULL;
    set(object, "memory_bytes", values ? integer(values[STAT_BYTES]) : json_null());
    set(object, "hit_ratio",
        values ? ratio(values[STAT_GET_HITS], values[STAT_CMD_GET]) : json_null());
    json_t *stats = values ? json_object() : json_null();
    for (size_t i = 0; values && i < COUNT_OF(shown); i++)
        set(stats, stat_rows[shown[i]].name, integer(values[shown[i]]));
    set(object, "stats", stats);
}

static json_t *report_node(const struct cluster_snapshot *snapshot, const struct node_status *node,
                           uint64_t all_planned) {
    const char *role = node->is_leader ? "leader" : node->is_voter ? "voter" : "follower";
    bool is_down = node->state == NODE_DOWN;
    bool has_role = node->member != RING_NOBODY && (!is_down || node->is_voter);
    json_t *object = identify(node);
    set(object, "role", text_or_null(has_role ? role : NULL));
    set(object, "obstacle", text_or_null(report_obstacle_name(node->obstacle)));
    set(object, "disk_failing", json_boolean(node->disk_failing && !is_down));
    set(object, "version", text_or_null(node->profile.version));
    set(object, "awaited", json_boolean(node->is_awaited));
    set(object, "wait_left_seconds", seconds_or_null(node->is_awaited, node->wait_left_ms));
    set(object, "weight", integer(node->profile.weight));
    set(object, "share", ratio(node->planned, all_planned));
    set(object, "refill", ratio(MIN_OF(node->in_sync, node->planned), is_down ? 0 : node->planned));
    set(object, "primaries", integer(node->primaries));
    set(object, "in_sync", integer(node->in_sync));
    set(object, "filling", integer(node->filling));
    set(object, "planned", integer(node->planned));
    add_node_stats(object, snapshot_node_stats(snapshot, node));
    return object;
}

static json_t *report_advice(const struct cluster_snapshot *snapshot) {
    struct buffer line = {0};
    advice_put(&line, snapshot);
    buffer_append(&line, "", 1);
    json_t *advice = text_or_null(buffer_data(&line));
    buffer_free(&line);
    return advice;
}

static json_t *count_gateways(const struct cluster_snapshot *snapshot) {
    uint64_t count = 0;
    for (size_t i = 0; i < snapshot->node_stats_count; i++)
        count += snapshot->node_stats[i].stats.values[STAT_GATEWAYS];
    return snapshot->node_stats_count ? integer(count) : json_null();
}

json_t *report_status(const struct cluster_snapshot *snapshot) {
    const struct cluster_status *status = snapshot->status;
    const struct cluster_settings *settings = &status->settings;
    json_t *report = json_object();
    set(report, "state", json_string(cluster_state_name(status->state)));
    set(report, "advice", report_advice(snapshot));
    set(report, "obstacle", text_or_null(report_obstacle_name(status->obstacle)));
    set(report, "obstacle_address", address_or_null(&status->obstacle_address));
    set(report, "node", name_of(snapshot_self(snapshot)));
    set(report, "version", json_string(WARMRING_VERSION));
    set(report, "upgrade", text_or_null(upgrade_state_name(status->upgrade)));
    set(report, "upgrade_left_seconds",
        seconds_or_null(status->upgrade == UPGRADE_REVERSIBLE, status->upgrade_left_ms));
    set(report, "ready", json_boolean(status->ready));
    set(report, "cluster_id", identifier(status->cluster_id));
    set(report, "epoch", integer(status->epoch));
    set(report, "leader", name_of(snapshot_leader(snapshot)));
    set(report, "copies", integer(settings->copies));
    set(report, "max_value_bytes", integer(settings->max_value_bytes));
    set(report, "hash_tag",
        text_or_null((char[]){settings->hash_tag.open, settings->hash_tag.close, '\0'}));
    set(report, "vnodes", integer(settings->vnodes));
    set(report, "vnodes_short", integer(snapshot_count_short(snapshot)));
    set(report, "nodes_up", integer(status->nodes_up));
    set(report, "gateways", count_gateways(snapshot));
    set(report, "sizing", sizing_report(snapshot));
    struct awaited_nodes awaited = snapshot_awaited(snapshot);
    set(report, "nodes_awaited", integer(awaited.count));
    set(report, "wait_left_seconds", awaited.count ? integer(awaited.wait_left_s) : json_null());

    uint64_t all_planned = 0;
    for (uint32_t i = 0; i < status->node_count; i++) all_planned += status->nodes[i].planned;
    json_t *nodes = json_array();
    for (uint32_t i = 0; i < status->node_count; i++)
        json_array_append_new(nodes, report_node(snapshot, &status->nodes[i], all_planned));
    set(report, "nodes", nodes);
    return report;
}

json_t *report_ring(const struct cluster_snapshot *snapshot) {
    json_t *vnodes = json_array();
    for (uint32_t vnode = 0; snapshot->ring && vnode < snapshot->ring->vnodes; vnode++) {
        const struct placement *placement = &snapshot->ring->current[vnode];
        json_t *copies = json_array();
        for (uint32_t i = 0; i < placement->count; i++) {
            json_int_t node = snapshot->live_nodes[placement->copies[i].member];
            if (node != RING_NOBODY)
                json_array_append_new(copies,
                                      json_integer(placement->copies[i].in_sync ? node : ~node));
        }
        json_array_append_new(vnodes, copies);
    }
    return vnodes;
}

json_t *report_location(const struct cluster_snapshot *snapshot, const char *key, size_t size) {
    const struct ring *ring = snapshot->ring;
    if (!ring) return report_refusal("this node is not in a cluster yet");
    uint16_t vnode = ring_vnode_of(key, size, snapshot->status->settings.hash_tag, ring->vnodes);
    const struct placement *placement = &ring->current[vnode];
    json_t *copies = json_array();
    for (uint32_t i = 0; i < placement->count; i++) {
        const struct ring_copy *copy = &placement->copies[i];
        for (uint32_t n = 0; n < snapshot->status->node_count; n++) {
            if (snapshot->status->nodes[n].node_id != ring->members[copy->member].node_id) continue;
            json_t *object = identify(&snapshot->status->nodes[n]);
            set(object, "copy", json_string(!i ? "primary" : copy->in_sync ? "backup" : "filling"));
            json_array_append_new(copies, object);
        }
    }
    return json_pack("{si so so}", "vnode", vnode, "epoch", integer(ring->epoch), "copies", copies);
}

json_t *report_forecast(const struct forecast *forecast) {
    json_t *report = json_object();
    set(report, "excess_bytes", integer(forecast->excess_bytes));
    set(report, "excess_items", integer(forecast->excess_items));
    set(report, "full_nodes", integer(forecast->full_nodes));
    set(report, "refused", json_boolean(forecast->is_refused));
    set(report, "unknown_nodes", integer(forecast->unknown_nodes));
    return report;
}

json_t *report_refusal(const char *reason) {
    return json_pack("{so}", "error", text_to_json(reason));
}
