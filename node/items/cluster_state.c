#include "node/items/cluster_state.h"

static void save_node(void *context, struct buffer *state) {
    saved_state_put_node(((struct cluster_node_state *)context)->dataplane, state);
}

static bool save_vnode(void *context, uint32_t vnode, struct buffer *state) {
    return saved_state_put_vnode(((struct cluster_node_state *)context)->dataplane, vnode, state);
}

static const char *load_node(void *context, struct value state) {
    const struct cluster_node_state *node = context;
    return saved_state_get_node(node->dataplane, node->node_id, state.data, state.size);
}

static bool load_vnode(void *context, uint32_t vnode, struct value state) {
    const struct cluster_node_state *node = context;
    return saved_state_get_vnode(node->dataplane, vnode, state.data, state.size);
}

struct snapshot_host cluster_state_host(struct cluster_node_state *node) {
    return (struct snapshot_host){save_node, save_vnode, load_node, load_vnode, node};
}
