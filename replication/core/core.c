#include "replication/core/core.h"

static struct vnode_route find_route(const struct placement *placement) {
    struct vnode_route route = {placement->count ? placement->copies[0].member : RING_NOBODY,
                                RING_NOBODY};
    for (uint32_t i = 1; i < placement->count; i++) {
        if (!placement->copies[i].in_sync) continue;
        if (route.backup != RING_NOBODY) return (struct vnode_route){route.primary, RING_NOBODY};
        route.backup = placement->copies[i].member;
    }
    return route;
}

void core_follow_ring(struct worker_core *core) {
    const struct ring *ring = core->ring;
    CHECK(ring->vnodes == core->config->vnodes);
    CHECK(!core->config->gateway_id || ring->self == RING_NOBODY);
    for (uint32_t vnode = 0; vnode < ring->vnodes; vnode++) {
        const struct ring_copy *copy = placement_find(&ring->previous[vnode], ring->self);
        core->readable[vnode] =
            copy && copy->in_sync && placement_keeps(&ring->current[vnode], copy);
        core->routes[vnode] = find_route(&ring->current[vnode]);
    }
    core->hash_tag = ring->hash_tag;
    core->may_unblock = true;
}

NOINLINE uint32_t core_peek_size(const struct worker_core *core, const struct key *key) {
    store_lock(core->store, key->vnode);
    uint32_t size = store_peek_size(core->store, key, core->now_ms);
    store_unlock(core->store, key->vnode);
    return size;
}

COLD bool core_sends_elsewhere(const struct worker_core *core, uint32_t vnode,
                               struct result *result) {
    if (result->status != STATUS_UNREADABLE) return false;
    const struct placement *placement = core->ring ? &core->ring->current[vnode] : NULL;
    for (uint32_t i = 0; placement && i < placement->count; i++)
        if (placement->copies[i].in_sync && placement->copies[i].member != core->ring->self)
            return true;
    result->status = STATUS_MISS;
    return false;
}
