#include "node/stats/cluster_snapshot.h"

#include <stdlib.h>

const char *node_state_name(enum node_state state) {
    static const char *const names[] = {
        [NODE_JOINING] = "joining", [NODE_UP] = "up",           [NODE_SUSPECT] = "suspect",
        [NODE_DOWN] = "down",       [NODE_LEAVING] = "leaving", [NODE_DRAINED] = "drained",
        [NODE_BENCHED] = "benched",
    };
    return names[state];
}

const char *upgrade_state_name(enum upgrade_state state) {
    static const char *const names[] = {
        [UPGRADE_MIXED] = "mixed", [UPGRADE_REVERSIBLE] = "reversible"};
    return names[state];
}

const char *cluster_state_name(enum cluster_state state) {
    static const char *const names[] = {
        [CLUSTER_STANDALONE] = "standalone",
        [CLUSTER_FORMING] = "forming",
        [CLUSTER_HEALING] = "healing",
        [CLUSTER_NO_QUORUM] = "no_quorum",
        [CLUSTER_OK] = "ok",
    };
    return names[state];
}

/* The status and the ring were read apart, so an index counts only if both mean the same node. */
struct cluster_snapshot *snapshot_create(struct cluster_status *status, struct ring *ring) {
    struct cluster_snapshot *snapshot = must_calloc(1, sizeof *snapshot);
    snapshot->status = status;
    snapshot->ring = ring;
    for (size_t i = 0; i < RING_MAX_MEMBERS; i++) snapshot->live_nodes[i] = RING_NOBODY;
    for (uint32_t i = 0; ring && i < status->node_count; i++) {
        const struct node_status *node = &status->nodes[i];
        if (node->state != NODE_DOWN && node->member < ring->member_count &&
            ring->members[node->member].node_id == node->node_id)
            snapshot->live_nodes[node->member] = (uint16_t)i;
    }
    return snapshot;
}

void snapshot_destroy(struct cluster_snapshot *snapshot) {
    free(snapshot->status);
    ring_drop(snapshot->ring);
    free(snapshot->node_stats);
    free(snapshot);
}

const struct node_status *snapshot_self(const struct cluster_snapshot *snapshot) {
    for (uint32_t i = 0; i < snapshot->status->node_count; i++)
        if (snapshot->status->nodes[i].is_self) return &snapshot->status->nodes[i];
    return NULL;
}

const struct node_status *snapshot_leader(const struct cluster_snapshot *snapshot) {
    for (uint32_t i = 0; i < snapshot->status->node_count; i++)
        if (snapshot->status->nodes[i].is_leader) return &snapshot->status->nodes[i];
    return NULL;
}

const struct node_stats *snapshot_node_stats(const struct cluster_snapshot *snapshot,
                                             const struct node_status *node) {
    if (node->is_self) return snapshot->node_stats_count ? &snapshot->node_stats[0] : NULL;
    for (size_t i = 1; i < snapshot->node_stats_count; i++)
        if (snapshot->node_stats[i].node_id == node->node_id) return &snapshot->node_stats[i];
    return NULL;
}

struct awaited_nodes snapshot_awaited(const struct cluster_snapshot *snapshot) {
    struct awaited_nodes awaited = {0};
    for (uint32_t i = 0; i < snapshot->status->node_count; i++) {
        const struct node_status *node = &snapshot->status->nodes[i];
        if (!node->is_awaited) continue;
        awaited.count++;
        awaited.wait_left_s = MAX_OF(awaited.wait_left_s, seconds_left(node->wait_left_ms));
    }
    return awaited;
}

uint32_t snapshot_count_short(const struct cluster_snapshot *snapshot) {
    uint32_t count = 0;
    for (uint32_t vnode = 0; snapshot->ring && vnode < snapshot->ring->vnodes; vnode++) {
        const struct placement *placement = &snapshot->ring->current[vnode];
        uint32_t in_sync = 0;
        for (uint32_t i = 0; i < placement->count; i++)
            in_sync += placement->copies[i].in_sync &&
                       snapshot->live_nodes[placement->copies[i].member] != RING_NOBODY;
        count += in_sync < snapshot->status->settings.copies;
    }
    return count;
}
