#include "replication/saved_state.h"

#include "base/fields.h"
#include "replication/copies/vnode_codec.h"
#include "replication/dataplane_state.h"

enum { SAVED_NODE_ID = 0, SAVED_BOOT_ID = 1, SAVED_CLUSTER_ID = 2, SAVED_EPOCH = 3 };

static struct saved_boot describe_worker(const struct dataplane_worker *worker) {
    const struct ring *ring = worker->core.ring;
    if (worker->is_resuming) return worker->dataplane->saved_boot;
    if (!ring || ring->self == RING_NOBODY) return (struct saved_boot){0};
    const struct ring_member *self = &ring->members[ring->self];
    return (struct saved_boot){self->node_id, self->boot_id, ring->cluster_id, ring->epoch};
}

/* Whose copies the workers hold. Zeroed if they hold none, or only some have become this boot's. */
static struct saved_boot describe_node(const struct dataplane *dataplane) {
    struct saved_boot boot = describe_worker(dataplane->workers[0]);
    for (uint32_t i = 1; i < dataplane->cores[0]->owner_count; i++) {
        struct saved_boot other = describe_worker(dataplane->workers[i]);
        if (other.boot_id != boot.boot_id || other.cluster_id != boot.cluster_id)
            return (struct saved_boot){0};
        boot.epoch = MAX_OF(boot.epoch, other.epoch);
    }
    return boot;
}

void saved_state_put_node(const struct dataplane *dataplane, struct buffer *state) {
    struct saved_boot boot = describe_node(dataplane);
    struct map_writer map = map_begin(state);
    map_put_uint(&map, SAVED_NODE_ID, boot.node_id);
    map_put_uint(&map, SAVED_BOOT_ID, boot.boot_id);
    map_put_uint(&map, SAVED_CLUSTER_ID, boot.cluster_id);
    map_put_uint(&map, SAVED_EPOCH, boot.epoch);
    map_end(&map);
}

bool saved_state_put_vnode(const struct dataplane *dataplane, uint32_t vnode,
                           struct buffer *state) {
    const struct vnode *saved = &dataplane->vnodes[vnode];
    if (!describe_node(dataplane).boot_id || (!saved->replica_epoch && !saved->kept_epoch))
        return false;
    vnode_put(state, saved);
    return true;
}

const char *saved_state_get_node(struct dataplane *dataplane, uint64_t node_id, const void *state,
                                 size_t size) {
    CHECK(dataplane->vnodes && !dataplane->ring);
    struct document document;
    struct field map = document_open(&document, state, size);
    struct saved_boot boot = {map_u64(map, SAVED_NODE_ID), map_u64(map, SAVED_BOOT_ID),
                              map_u64(map, SAVED_CLUSTER_ID), map_u32(map, SAVED_EPOCH)};
    if (!document_close(&document)) return "is damaged";
    if (!boot.boot_id) return "is from a node that had not joined its cluster";
    if (boot.node_id != node_id) return "is from another node";
    dataplane->saved_boot = boot;
    return NULL;
}

bool saved_state_get_vnode(struct dataplane *dataplane, uint32_t vnode, const void *state,
                           size_t size) {
    CHECK(vnode < dataplane->config.vnodes);
    struct copy_set *copies =
        &dataplane->workers[core_owner_of(dataplane->cores[0], vnode)]->copies;
    if (vnode_get(copies, copies_find(copies, vnode), state, size)) return true;
    dataplane->saved_boot.boot_id = 0; /* a copy in sync must not come back without its items */
    return false;
}

static void take_planned_flush(struct store *store, struct vnode *vnode, uint64_t now_ms) {
    store_lock(store, vnode->number);
    uint64_t flush_ms = store_planned_flush(store, vnode->number, now_ms);
    store_unlock(store, vnode->number);
    if (flush_ms != STORE_NEVER) vnode->flush_ms = flush_ms;
}

uint64_t saved_state_end_load(struct dataplane *dataplane, bool is_whole, uint64_t now_ms) {
    if (!is_whole || !dataplane->saved_boot.boot_id) return 0;
    for (uint32_t i = 0; i < dataplane->config.vnodes; i++)
        take_planned_flush(dataplane->config.store, &dataplane->vnodes[i], now_ms);
    for (uint32_t i = 0; i < dataplane->config.count; i++)
        dataplane->workers[i]->is_resuming = true;
    return dataplane->saved_boot.boot_id;
}
