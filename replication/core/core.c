#include "replication/core/core.h"

void core_follow_ring(struct worker_core *core) {
    const struct ring *ring = core->ring;
    CHECK(ring->vnodes == core->config->vnodes);
    CHECK(!core->config->gateway_id || ring->self == RING_NOBODY);
    for (uint32_t vnode = 0; vnode < ring->vnodes; vnode++) {
        const struct ring_copy *copy = placement_find(&ring->previous[vnode], ring->self);
        core->readable[vnode] =
            copy && copy->in_sync && placement_keeps(&ring->current[vnode], copy);
    }
    core->hash_tag = ring->hash_tag;
    core->may_unblock = true;
}

NOINLINE uint32_t core_peek_size(const struct worker_core *core, const struct key *key) {
    struct result result;
    store_lock(core->store, key->vnode);
    store_read(core->store, &(struct request){.key = *key, .op = OP_INSPECT}, core->now_ms,
               &result);
    store_unlock(core->store, key->vnode);
    CHECK(result.status != STATUS_PARKED);
    return result.value.size;
}
