#include "node/agent/obstacles.h"

#include <stdlib.h>

enum {
    /* An obstacle is forgotten once it has not shown for this many knocks and this long. */
    FORGET_KNOCKS = 3,
    FORGET_MS = 5000,
    GOSSIP_MS = 1500, /* a peer that has just started is heard by gossip within this time */
};

enum knock_kind { KNOCK_ASK, KNOCK_ANSWER };

struct silent_peer {
    struct address address;
    enum obstacle obstacle;
    uint64_t first_seen_ms, last_seen_ms; /* of the obstacle */
    uint32_t knocks_since;
};

void obstacles_free(struct obstacles *obstacles) {
    free(obstacles->peers);
}

static struct silent_peer *find_peer(const struct obstacles *obstacles,
                                     const struct address *address) {
    for (size_t i = 0; i < obstacles->count; i++)
        if (address_equal(&obstacles->peers[i].address, address)) return &obstacles->peers[i];
    return NULL;
}

void obstacles_watch(struct obstacles *obstacles, const struct address *silent, size_t count) {
    struct obstacles old = *obstacles;
    obstacles->peers = must_calloc(count + 1, sizeof *obstacles->peers);
    obstacles->count = 0;
    for (size_t i = 0; i < count; i++) {
        if (find_peer(obstacles, &silent[i])) continue;
        const struct silent_peer *known = find_peer(&old, &silent[i]);
        obstacles->peers[obstacles->count++] =
            known ? *known : (struct silent_peer){.address = silent[i]};
    }
    obstacles_free(&old);
}

/* `door` is where the knock was sent, which need not be the address that its receiver advertises.
 */
static void send_knock(const struct obstacles *obstacles, enum knock_kind kind,
                       const struct knocker *self, const struct address *door,
                       const struct address *to) {
    struct buffer message = {0};
    wire_put_uint(&message, kind);
    address_put(&message, &self->address);
    wire_put_uint(&message, self->cluster_uuid);
    address_put(&message, door);
    obstacles->host.send_message(obstacles->host.context, to, buffer_data(&message),
                                 buffer_size(&message));
    buffer_free(&message);
}

void obstacles_knock(struct obstacles *obstacles, const struct knocker *self, size_t most,
                     uint64_t now_ms) {
    for (size_t left = MIN_OF(most, obstacles->count); left; left--) {
        struct silent_peer *peer = &obstacles->peers[obstacles->next_to_knock++ % obstacles->count];
        if (peer->knocks_since++ >= FORGET_KNOCKS && now_ms >= peer->last_seen_ms + FORGET_MS)
            peer->obstacle = OBSTACLE_NONE;
        send_knock(obstacles, KNOCK_ASK, self, &peer->address, &peer->address);
    }
}

void obstacles_receive(struct obstacles *obstacles, const struct knocker *self, const void *data,
                       size_t size, uint64_t now_ms) {
    struct wire_reader reader = wire_read(data, size);
    enum knock_kind kind = (enum knock_kind)wire_get_uint(&reader, KNOCK_ANSWER);
    struct address sender = address_get(&reader);
    uint64_t cluster_uuid = wire_get_uint(&reader, UINT64_MAX);
    struct address door = address_get(&reader);
    bool is_other_cluster =
        cluster_uuid && self->cluster_uuid && cluster_uuid != self->cluster_uuid;
    if (!wire_done(&reader) || !sender.port || is_other_cluster) return;
    if (kind == KNOCK_ASK)
        send_knock(obstacles, KNOCK_ANSWER, self, &door, &sender);
    else
        obstacles_note(obstacles, &door, OBSTACLE_UDP, now_ms);
}

void obstacles_note(struct obstacles *obstacles, const struct address *address,
                    enum obstacle obstacle, uint64_t now_ms) {
    struct silent_peer *peer = find_peer(obstacles, address);
    if (!peer) return;
    if (peer->obstacle != obstacle) peer->first_seen_ms = now_ms;
    peer->obstacle = obstacle;
    peer->last_seen_ms = now_ms;
    peer->knocks_since = 0;
}

static enum obstacle confirmed_obstacle(const struct silent_peer *peer, uint64_t now_ms) {
    if (!peer || (peer->obstacle == OBSTACLE_UDP && now_ms < peer->first_seen_ms + GOSSIP_MS))
        return OBSTACLE_NONE;
    return peer->obstacle;
}

void obstacles_report(const struct obstacles *obstacles, struct cluster_status *status,
                      uint64_t now_ms) {
    for (uint32_t i = 0; i < status->node_count; i++) {
        struct node_status *node = &status->nodes[i];
        if (node->state == NODE_DOWN || node->state == NODE_SUSPECT)
            node->obstacle = confirmed_obstacle(find_peer(obstacles, &node->address), now_ms);
    }
    for (size_t i = 0; i < obstacles->count && !status->obstacle; i++) {
        status->obstacle = confirmed_obstacle(&obstacles->peers[i], now_ms);
        if (status->obstacle) status->obstacle_address = obstacles->peers[i].address;
    }
}

const struct address *obstacles_find(const struct obstacles *obstacles, enum obstacle *obstacle) {
    for (size_t i = 0; i < obstacles->count; i++) {
        *obstacle = obstacles->peers[i].obstacle;
        if (*obstacle) return &obstacles->peers[i].address;
    }
    return NULL;
}
