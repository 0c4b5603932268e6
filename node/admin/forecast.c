#include "node/admin/forecast.h"

#include "ring/placement/planner.h"

#include <stdlib.h>

static uint32_t count_held(const struct node_status *node) {
    return node->in_sync + node->filling;
}

/* The node whose copies the command would move, or NULL. */
static const struct node_status *find_subject(const struct cluster_status *status,
                                              const struct admin_command *command) {
    if (command->kind != ADMIN_DRAIN && command->kind != ADMIN_REMOVE) return NULL;
    for (const struct node_status *node = status->nodes; node < status->nodes + status->node_count;
         node++)
        if (strcmp(node->profile.name, command->node) == 0 &&
            (node->state == NODE_DOWN) == (command->kind == ADMIN_REMOVE) &&
            (node->is_awaited || node->planned || count_held(node)))
            return node;
    return NULL;
}

/* The planner's number for a node's zone: one more than the index of that zone's first node. */
static uint16_t zone_number(const struct cluster_status *status, const struct node_status *node) {
    uint16_t first = 0;
    while (strcmp(status->nodes[first].profile.zone, node->profile.zone) != 0) first++;
    return node->profile.zone[0] ? (uint16_t)(first + 1) : 0;
}

/* Counts the vnodes that each ring member would hold without `subject`. */
static void plan_without(const struct cluster_status *status, const struct node_status *subject,
                         uint32_t planned[RING_MAX_MEMBERS]) {
    struct plan_member members[RING_MAX_MEMBERS] = {0};
    uint32_t member_count = 0;
    for (const struct node_status *node = status->nodes; node < status->nodes + status->node_count;
         node++) {
        if (node == subject || node->member == RING_NOBODY ||
            (node->state != NODE_UP && node->state != NODE_SUSPECT))
            continue;
        members[node->member] =
            (struct plan_member){node->profile.weight, zone_number(status, node)};
        member_count = MAX_OF(member_count, node->member + 1U);
    }
    if (!member_count) return;
    uint32_t vnodes = status->settings.vnodes;
    struct plan_row *rows = must_calloc(vnodes, sizeof *rows);
    planner_plan(members, member_count, status->settings.copies, rows, vnodes);
    for (const struct plan_row *row = rows; row < rows + vnodes; row++)
        for (uint32_t i = 0; i < row->count; i++) planned[row->members[i]]++;
    free(rows);
}

static double used_bytes(const uint64_t *values) {
    return (double)(cluster_used_bytes(values[STAT_BYTES], values[STAT_HASH_BYTES],
                                       values[STAT_TOTAL_MALLOCED]) +
                    values[STAT_EXTSTORE_BYTES_USED]);
}

/* Over the nodes that hold copies and gave their stats. */
struct holdings {
    double bytes, items, vnodes;
};

static struct holdings sum_holdings(const struct cluster_snapshot *snapshot) {
    struct holdings sum = {0};
    for (uint32_t i = 0; i < snapshot->status->node_count; i++) {
        const struct node_status *node = &snapshot->status->nodes[i];
        const struct node_stats *known = snapshot_node_stats(snapshot, node);
        if (!known || !node->in_sync) continue;
        sum.bytes += used_bytes(known->stats.values);
        sum.items += (double)known->stats.values[STAT_CURR_ITEMS];
        sum.vnodes += count_held(node);
    }
    return sum;
}

struct forecast forecast_command(const struct cluster_snapshot *snapshot,
                                 const struct admin_command *command) {
    const struct cluster_status *status = snapshot->status;
    const struct node_status *subject = find_subject(status, command);
    struct forecast forecast = {0};
    if (!subject) return forecast;
    uint32_t planned[RING_MAX_MEMBERS] = {0};
    plan_without(status, subject, planned);
    struct holdings all = sum_holdings(snapshot);
    for (const struct node_status *node = status->nodes; node < status->nodes + status->node_count;
         node++) {
        if (node->member == RING_NOBODY || planned[node->member] <= count_held(node)) continue;
        const struct node_stats *known = snapshot_node_stats(snapshot, node);
        forecast.unknown_nodes += !known;
        if (!known || all.bytes <= 0) continue;
        const uint64_t *values = known->stats.values;
        double added = (planned[node->member] - count_held(node)) * all.bytes / all.vnodes;
        double excess = used_bytes(values) + added -
                        (double)(values[STAT_LIMIT_MAXBYTES] + values[STAT_EXTSTORE_USABLE_BYTES]);
        if (excess <= 0) continue;
        forecast.excess_bytes += (uint64_t)excess;
        forecast.excess_items += (uint64_t)(excess * all.items / all.bytes);
        forecast.full_nodes++;
        forecast.is_refused |= values[STAT_EVICTIONS_DISABLED] != 0;
    }
    return forecast;
}
