#include "ring/control/peers.h"

struct peer *peer_refresh(const struct swim_member *member) {
    struct peer *peer = member->attachment;
    peer->gossip = member;
    if (member->state != SWIM_GONE &&
        node_meta_decode(member->payload, member->payload_size, &peer->meta))
        return peer;
    *peer = (struct peer){0};
    return NULL;
}

static struct peer *peer_of(const struct swim_member *member) {
    struct peer *peer = member ? member->attachment : NULL;
    return peer && peer->gossip ? peer : NULL;
}

struct peer *peers_find(const struct swim *swim, uint64_t node_id) {
    return peer_of(swim_find_member(swim, node_id));
}

struct peer *peers_next(const struct swim *swim, size_t *index) {
    struct peer *peer = NULL;
    while (!peer && *index < swim_member_count(swim))
        peer = peer_of(swim_member_at(swim, (*index)++));
    return peer;
}

bool peers_have_replaced(const struct swim *swim, uint64_t cluster_uuid, uint64_t node_id,
                         const char *name) {
    if (peer_is_live(peers_find(swim, node_id))) return false;
    FOR_EACH_PEER (peer, swim)
        if (peer_is_live(peer) && peer->meta.generation.cluster_uuid == cluster_uuid &&
            strcmp(peer->meta.profile.name, name) == 0)
            return true;
    return false;
}
