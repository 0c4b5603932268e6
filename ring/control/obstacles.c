#include "ring/control/obstacles.h"

#include "ring/control/timers.h"

/* A node that serves knocks at one address at a time, and more rarely in a large cluster. Any other
 * may be about to be recovered, so it needs to know now. */
enum { NODES_PER_ROUND_SKIPPED = 4, URGENT_KNOCKS = 16 };

/* An obstacle is forgotten once it has not shown for this many knocks, and OBSTACLE_MEMORY_MS. */
enum { FORGET_KNOCKS = 3 };

enum knock_kind { KNOCK_ASK = 0, KNOCK_ANSWER = 1 };
enum { KNOCK_KIND = 0, KNOCK_SENDER = 1, KNOCK_CLUSTER_UUID = 2, KNOCK_KNOCKED_AT = 3 };

void obstacles_free(struct obstacles *obstacles) {
    array_free(&obstacles->peers);
}

static struct silent_peer *find_peer(const silent_peers *peers, const struct address *address) {
    ARRAY_FOR_EACH (peer, peers)
        if (address_equal(&peer->address, address)) return peer;
    return NULL;
}

static bool is_silent(const struct node_status *node) {
    return node->state == NODE_DOWN || node->state == NODE_SUSPECT;
}

/* Keeps what `old` knows of the address. One that another node now has is not silent. */
static void add_silent(struct obstacles *obstacles, const silent_peers *old,
                       const struct cluster_status *status, const struct address *address) {
    if (!address->port || find_peer(&obstacles->peers, address)) return;
    for (uint32_t i = 0; i < status->node_count; i++)
        if (!is_silent(&status->nodes[i]) && address_equal(&status->nodes[i].address, address))
            return;
    const struct silent_peer *known = find_peer(old, address);
    array_push(&obstacles->peers, known ? *known : (struct silent_peer){.address = *address});
}

static void list_silent(struct obstacles *obstacles, const struct cluster_status *status) {
    const struct swim *swim = obstacles->node->swim;
    silent_peers old = obstacles->peers;
    obstacles->peers = (silent_peers){0};
    obstacles->heeds_callers = false;
    for (uint32_t i = 0; i < status->node_count; i++) {
        const struct node_status *node = &status->nodes[i];
        obstacles->heeds_callers |= !status->ready && !node->address.port;
        if (status->ready ? node->state == NODE_DOWN : is_silent(node))
            add_silent(obstacles, &old, status, &node->address);
    }
    ARRAY_FOR_EACH (peer, &old)
        if (peer->is_caller && peer->obstacle && obstacles->heeds_callers)
            add_silent(obstacles, &old, status, &peer->address);
    for (size_t i = 0; i < swim_seed_count(swim); i++) {
        struct swim_seed seed = swim_seed_at(swim, i);
        if (!seed.node_id) add_silent(obstacles, &old, status, &seed.address);
    }
    array_free(&old);
}

static const struct swim_member *self_of(const struct obstacles *obstacles) {
    return swim_find_member(obstacles->node->swim, obstacles->node->id);
}

/* `knocked_at` need not be the address that the knock's receiver advertises, so it is echoed. */
static void send_knock(const struct obstacles *obstacles, enum knock_kind kind,
                       const struct address *knocked_at, const struct address *to) {
    struct buffer message = {0};
    struct map_writer map = map_begin(&message);
    map_put_uint(&map, KNOCK_KIND, kind);
    address_put(&map, KNOCK_SENDER, &self_of(obstacles)->address);
    map_put_uint(&map, KNOCK_CLUSTER_UUID, self_of(obstacles)->cluster_uuid);
    address_put(&map, KNOCK_KNOCKED_AT, knocked_at);
    map_end(&map);
    transport_send(obstacles->transport, TRAFFIC_KNOCK, BY_STREAM, to, buffer_data(&message),
                   buffer_size(&message));
    buffer_free(&message);
}

void obstacles_knock(struct obstacles *obstacles, const struct cluster_status *status) {
    list_silent(obstacles, status);
    if (status->ready && obstacles->rounds_skipped++ <= status->nodes_up / NODES_PER_ROUND_SKIPPED)
        return;
    obstacles->rounds_skipped = 0;
    size_t count = array_count(&obstacles->peers);
    for (size_t left = MIN_OF(status->ready ? 1U : URGENT_KNOCKS, count); left; left--) {
        struct silent_peer *peer = array_at(&obstacles->peers, obstacles->next_to_knock++ % count);
        if (peer->knocks_since++ >= FORGET_KNOCKS &&
            obstacles->node->now_ms >= peer->last_seen_ms + OBSTACLE_MEMORY_MS)
            peer->obstacle = OBSTACLE_NONE;
        send_knock(obstacles, KNOCK_ASK, &peer->address, &peer->address);
    }
}

void obstacles_receive(struct obstacles *obstacles, const void *data, size_t size) {
    struct document document;
    struct field map = document_open(&document, data, size);
    enum knock_kind kind = (enum knock_kind)map_uint(map, KNOCK_KIND, KNOCK_ANSWER);
    struct address sender = address_get(map_field(map, KNOCK_SENDER));
    uint64_t cluster_uuid = map_u64(map, KNOCK_CLUSTER_UUID);
    struct address knocked_at = address_get(map_field(map, KNOCK_KNOCKED_AT));
    uint64_t own_uuid = self_of(obstacles)->cluster_uuid;
    bool is_other_cluster = cluster_uuid && own_uuid && cluster_uuid != own_uuid;
    if (!document_close(&document) || !sender.port || !knocked_at.port || is_other_cluster) return;
    if (kind == KNOCK_ASK) send_knock(obstacles, KNOCK_ANSWER, &knocked_at, &sender);
    obstacles_note(obstacles, kind == KNOCK_ASK ? &sender : &knocked_at, OBSTACLE_UDP,
                   obstacles->node->now_ms);
}

void obstacles_note(struct obstacles *obstacles, const struct address *address,
                    enum obstacle obstacle, uint64_t now_ms) {
    struct silent_peer *peer = find_peer(&obstacles->peers, address);
    if (!peer && obstacle && obstacles->heeds_callers &&
        array_count(&obstacles->peers) < URGENT_KNOCKS) {
        array_push(&obstacles->peers, (struct silent_peer){.address = *address, .is_caller = true});
        peer = find_peer(&obstacles->peers, address);
    }
    if (!peer) return;
    if (peer->obstacle != obstacle) peer->first_seen_ms = now_ms;
    peer->obstacle = obstacle;
    peer->last_seen_ms = now_ms;
    peer->knocks_since = 0;
}

static enum obstacle confirmed_obstacle(const struct silent_peer *peer, uint64_t now_ms) {
    if (!peer || (peer->obstacle == OBSTACLE_UDP && now_ms < peer->first_seen_ms + FIRST_GOSSIP_MS))
        return OBSTACLE_NONE;
    return peer->obstacle;
}

void obstacles_report(const struct obstacles *obstacles, struct cluster_status *status,
                      uint64_t now_ms) {
    for (uint32_t i = 0; i < status->node_count; i++) {
        struct node_status *node = &status->nodes[i];
        if (is_silent(node))
            node->obstacle =
                confirmed_obstacle(find_peer(&obstacles->peers, &node->address), now_ms);
    }
    ARRAY_FOR_EACH (peer, &obstacles->peers) {
        status->obstacle = confirmed_obstacle(peer, now_ms);
        if (!status->obstacle) continue;
        status->obstacle_address = peer->address;
        return;
    }
}

const struct address *obstacles_find(const struct obstacles *obstacles, enum obstacle *obstacle) {
    ARRAY_FOR_EACH (peer, &obstacles->peers) {
        *obstacle = peer->obstacle;
        if (*obstacle) return &peer->address;
    }
    return NULL;
}
