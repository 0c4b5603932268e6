#include "node/view.h"

#include <stdlib.h>

const char *node_state_name(enum node_state state) {
    static const char *const names[] = {
        [NODE_JOINING] = "joining", [NODE_UP] = "up",           [NODE_SUSPECT] = "suspect",
        [NODE_DOWN] = "down",       [NODE_LEAVING] = "leaving", [NODE_DRAINED] = "drained",
        [NODE_BENCHED] = "benched",
    };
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
struct view *view_create(struct cluster_status *status, struct ring *ring) {
    struct view *view = must_calloc(1, sizeof *view);
    view->status = status;
    view->ring = ring;
    for (size_t i = 0; i < RING_MAX_MEMBERS; i++) view->live_nodes[i] = RING_NOBODY;
    for (uint32_t i = 0; ring && i < status->node_count; i++) {
        const struct node_status *node = &status->nodes[i];
        if (node->state != NODE_DOWN && node->member < ring->member_count &&
            ring->members[node->member].node_id == node->node_id)
            view->live_nodes[node->member] = (uint16_t)i;
    }
    return view;
}

void view_destroy(struct view *view) {
    free(view->status);
    ring_drop(view->ring);
    free(view->figures);
    free(view);
}

const struct node_status *view_self(const struct view *view) {
    for (uint32_t i = 0; i < view->status->node_count; i++)
        if (view->status->nodes[i].is_self) return &view->status->nodes[i];
    return NULL;
}

const struct node_status *view_leader(const struct view *view) {
    for (uint32_t i = 0; i < view->status->node_count; i++)
        if (view->status->nodes[i].is_leader) return &view->status->nodes[i];
    return NULL;
}

const struct figures *view_figures(const struct view *view, const struct node_status *node) {
    if (node->is_self) return view->figure_count ? &view->figures[0] : NULL;
    for (size_t i = 1; i < view->figure_count; i++)
        if (view->figures[i].node_id == node->node_id) return &view->figures[i];
    return NULL;
}

uint32_t view_count_short(const struct view *view) {
    uint32_t count = 0;
    for (uint32_t vnode = 0; view->ring && vnode < view->ring->vnodes; vnode++) {
        const struct placement *placement = &view->ring->current[vnode];
        uint32_t in_sync = 0;
        for (uint32_t i = 0; i < placement->count; i++)
            in_sync += placement->copies[i].in_sync &&
                       view->live_nodes[placement->copies[i].member] != RING_NOBODY;
        count += in_sync < view->status->settings.copies;
    }
    return count;
}
