#include "node/cluster/mismatch_blame.h"

static bool answers_from(const struct cluster_status *status, const struct address *host) {
    for (uint32_t i = 0; i < status->node_count; i++) {
        const struct node_status *node = &status->nodes[i];
        if (node->state != NODE_DOWN && node->state != NODE_SUSPECT &&
            address_same_ip(&node->address, host))
            return true;
    }
    return false;
}

static void blame_if_on(const struct address *host, const struct address *peer,
                        address_array *blamed) {
    if (address_same_ip(peer, host)) array_push(blamed, *peer);
}

void mismatch_blame(const struct address *peer, const struct cluster_status *status,
                    const address_array *seeds, address_array *blamed) {
    if (peer->port) {
        array_push(blamed, *peer);
        return;
    }
    if (address_is_loopback(peer) || answers_from(status, peer)) return;
    for (uint32_t i = 0; i < status->node_count; i++)
        blame_if_on(peer, &status->nodes[i].address, blamed);
    ARRAY_FOR_EACH (seed, seeds) blame_if_on(peer, seed, blamed);
}
