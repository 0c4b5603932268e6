#include "tests/unit/membership/network.h"

#include "base/hash.h"
#include "base/sorted.h"
#include "tests/unit/unit.h"

#include <stdlib.h>

enum { FIRST_PORT = 1000 };

struct parcel {
    struct parcel *next;
    uint32_t from, to_address;
    bool is_message;
    size_t size;
    char data[];
};

struct address network_address(uint32_t number) {
    return (struct address){{[10] = 0xff, 0xff, 10, 0, 0, 1}, (uint16_t)(FIRST_PORT + number)};
}

static void post(struct gossiper *peer, const struct address *to, const void *data, size_t size,
                 bool is_message) {
    struct gossip_network *network = peer->network;
    peer->bytes_sent += size;
    network->trace = hash_bytes(data, size, network->trace + to->port);
    if (network->tap) wire_put_bytes(network->tap, data, size);
    if (random_below(&network->random, 100) < network->loss_percent) return;
    uint32_t copies = random_below(&network->random, 100) < network->repeat_percent ? 2 : 1;
    while (copies--) {
        struct parcel *parcel = must_calloc(1, sizeof *parcel + size);
        uint64_t due_ms =
            network->now_ms + 1 + random_below(&network->random, network->most_delay_ms);
        struct parcel **slot = &network->slots[due_ms % NETWORK_DELAY_SLOTS];
        *parcel = (struct parcel){*slot, (uint32_t)(peer - network->peers),
                                  (uint32_t)(to->port - FIRST_PORT), is_message, size};
        memcpy(parcel->data, data, size);
        *slot = parcel;
    }
}

static void on_packet(void *context, const struct address *to, const void *data, size_t size) {
    assert_true(size <= SWIM_PACKET_BYTES);
    post(context, to, data, size, false);
}

static void on_message(void *context, const struct address *to, const void *data, size_t size) {
    struct gossiper *peer = context;
    assert_true(size <= SWIM_MESSAGE_BYTES);
    peer->messages_sent++;
    post(peer, to, data, size, true);
}

static uint64_t id_at(const void *sightings, size_t index) {
    return ((const struct member_news *)sightings)[index].node_id;
}

static struct member_news *find_sighting(const struct gossiper *peer, uint64_t node_id) {
    size_t at = sorted_seek(peer->sightings, peer->sighting_count, id_at, node_id);
    bool is_there = at < peer->sighting_count && peer->sightings[at].node_id == node_id;
    return is_there ? &peer->sightings[at] : NULL;
}

static void note_sighting(struct gossiper *peer, struct member_news sighting) {
    size_t at = sorted_seek(peer->sightings, peer->sighting_count, id_at, sighting.node_id);
    if (!find_sighting(peer, sighting.node_id)) {
        assert_int_not_equal(sighting.state, SWIM_GONE);
        peer->sightings = must_realloc(peer->sightings, peer->sighting_count + 1, sizeof sighting);
        memmove(peer->sightings + at + 1, peer->sightings + at,
                (peer->sighting_count++ - at) * sizeof sighting);
    }
    peer->sightings[at] = sighting;
    if (sighting.state == SWIM_GONE)
        memmove(peer->sightings + at, peer->sightings + at + 1,
                (--peer->sighting_count - at) * sizeof sighting);
}

static void on_change(void *context, const struct swim_member *member, const char *reason) {
    struct gossiper *peer = context;
    assert_non_null(reason);
    assert_int_not_equal(member->node_id, peer->config.node_id);
    note_sighting(peer, (struct member_news){member->node_id, member->boot_id, member->cluster_uuid,
                                             hash_bytes(member->payload, member->payload_size, 0),
                                             member->address, member->state});
    peer->changes_seen++;
    peer->deaths_seen += member->state == SWIM_DEAD;
    peer->suspicions_seen += member->state == SWIM_SUSPECT;
}

static void on_stranger(void *context, const struct swim_member *stranger) {
    struct gossiper *peer = context;
    assert_int_not_equal(stranger->cluster_uuid, 0);
    peer->strangers_seen++;
}

struct gossip_network *network_create(uint32_t count, uint64_t seed) {
    struct gossip_network *network = must_calloc(1, sizeof *network);
    network->random.state = seed;
    network->now_ms = 1000;
    network->count = count;
    network->seed_count = MIN_OF(count, 3);
    network->most_delay_ms = 2;
    for (uint32_t i = 0; i < count; i++) {
        network->peers[i].network = network;
        network->peers[i].config.node_id = random_next(&network->random);
        network->peers[i].config.address = network_address(i);
    }
    return network;
}

struct gossip_network *network_form(uint32_t count, uint64_t seed) {
    struct gossip_network *network = network_create(count, seed);
    for (uint32_t i = 0; i < count; i++) {
        network_start(network, i, NETWORK_CLUSTER);
        network_run(network, random_below(&network->random, 1 + 600 / count));
    }
    network_settle(network, 2000 + 40 * count);
    network_run(network, 1000 + 20 * count + random_below(&network->random, 400));
    return network;
}

static void free_letters(struct parcel *parcel) {
    for (struct parcel *next; parcel; parcel = next) {
        next = parcel->next;
        free(parcel);
    }
}

void network_destroy(struct gossip_network *network) {
    for (uint32_t i = 0; i < network->count; i++) network_stop(network, i);
    for (size_t i = 0; i < NETWORK_DELAY_SLOTS; i++) free_letters(network->slots[i]);
    free(network);
}

void network_start(struct gossip_network *network, uint32_t node, uint64_t cluster_uuid) {
    struct gossiper *peer = &network->peers[node];
    assert_null(peer->swim);
    peer->config.boot_id = random_next(&network->random);
    peer->config.random_seed = random_next(&network->random);
    struct swim_host host = {on_packet, on_message, on_change, on_stranger, peer};
    peer->swim = swim_create(&peer->config, &host, network->now_ms);
    network_set_self(network, node, cluster_uuid, &peer->config, sizeof peer->config);
    struct address seeds[] = {network_address(0), network_address(1), network_address(2)};
    swim_set_seeds(peer->swim, seeds, network->seed_count);
    peer->paused_until_ms = 0;
    peer->held_end = &peer->held;
    network->at_address[peer->config.address.port - FIRST_PORT] = peer;
}

void network_set_self(struct gossip_network *network, uint32_t node, uint64_t cluster_uuid,
                      const void *payload, size_t size) {
    struct gossiper *peer = &network->peers[node];
    swim_set_self(peer->swim, cluster_uuid, payload, size, network->now_ms);
    note_sighting(peer, (struct member_news){peer->config.node_id, peer->config.boot_id,
                                             cluster_uuid, hash_bytes(payload, size, 0),
                                             peer->config.address, SWIM_ALIVE});
    peer->due_ms = 0;
}

void network_stop(struct gossip_network *network, uint32_t node) {
    struct gossiper *peer = &network->peers[node];
    if (!peer->swim) return;
    swim_destroy(peer->swim);
    free_letters(peer->held);
    free(peer->sightings);
    peer->sightings = NULL;
    peer->sighting_count = 0;
    peer->swim = NULL;
    peer->held = NULL;
    network->at_address[peer->config.address.port - FIRST_PORT] = NULL;
}

void network_pause(struct gossip_network *network, uint32_t node, uint32_t duration_ms) {
    network->peers[node].paused_until_ms = network->now_ms + duration_ms;
}

void network_split(struct gossip_network *network, uint32_t boundary) {
    for (uint32_t a = 0; a < boundary; a++)
        for (uint32_t b = boundary; b < network->count; b++)
            network->cut[a][b] = network->cut[b][a] = true;
}

void network_mend(struct gossip_network *network) {
    memset(network->cut, 0, sizeof network->cut);
}

static void deliver(struct gossip_network *network) {
    struct parcel **slot = &network->slots[network->now_ms % NETWORK_DELAY_SLOTS];
    for (struct parcel *parcel = *slot, *next; parcel; parcel = next) {
        next = parcel->next;
        struct gossiper *peer =
            parcel->to_address < NETWORK_MAX_NODES ? network->at_address[parcel->to_address] : NULL;
        if (!peer || network->cut[parcel->from][peer - network->peers]) {
            free(parcel);
            continue;
        }
        parcel->next = NULL;
        *peer->held_end = parcel;
        peer->held_end = &parcel->next;
    }
    *slot = NULL;
}

/* Timers run before sockets are read, which is the worse order for a node that wakes. */
static void run_peer(struct gossiper *peer, uint64_t now_ms) {
    if (now_ms >= peer->due_ms) peer->due_ms = swim_tick(peer->swim, now_ms);
    for (const struct parcel *parcel = peer->held; parcel; parcel = parcel->next) {
        (parcel->is_message ? swim_receive_message : swim_receive_packet)(peer->swim, parcel->data,
                                                                          parcel->size, now_ms);
        peer->due_ms = swim_tick(peer->swim, now_ms);
    }
    assert_true(peer->due_ms > now_ms);
    free_letters(peer->held);
    peer->held = NULL;
    peer->held_end = &peer->held;
}

void network_run(struct gossip_network *network, uint32_t duration_ms) {
    while (duration_ms--) {
        uint64_t now_ms = ++network->now_ms;
        deliver(network);
        for (struct gossiper *peer = network->peers; peer < network->peers + network->count; peer++)
            if ((peer->held || now_ms >= peer->due_ms) && peer->swim &&
                now_ms >= peer->paused_until_ms)
                run_peer(peer, now_ms);
    }
}

enum swim_state network_view(const struct gossip_network *network, uint32_t observer,
                             uint32_t node) {
    const struct member_news *member =
        find_sighting(&network->peers[observer], network->peers[node].config.node_id);
    return member ? member->state : SWIM_GONE;
}

static bool sees_truly(const struct gossiper *observer, const struct gossiper *peer) {
    const struct member_news *seen = find_sighting(observer, peer->config.node_id);
    if (!peer->swim) return !seen || seen->state == SWIM_DEAD;
    const struct member_news *real = find_sighting(peer, peer->config.node_id);
    return seen && seen->state == SWIM_ALIVE && seen->boot_id == real->boot_id &&
           seen->cluster_uuid == real->cluster_uuid &&
           address_equal(&seen->address, &real->address) &&
           seen->payload_hash == real->payload_hash;
}

bool network_agrees(const struct gossip_network *network) {
    for (uint32_t b = network->count; b-- > 0;)
        for (uint32_t a = 0; a < network->count; a++)
            if (network->peers[a].swim && !sees_truly(&network->peers[a], &network->peers[b]))
                return false;
    return true;
}

uint32_t network_settle(struct gossip_network *network, uint32_t limit_ms) {
    uint32_t step_ms = 1 + network->count / 5;
    uint32_t taken_ms = 0;
    for (; !network_agrees(network); taken_ms += step_ms) {
        assert_in_range(taken_ms, 0, limit_ms);
        network_run(network, step_ms);
    }
    return taken_ms;
}

uint32_t network_count_deaths(const struct gossip_network *network) {
    uint32_t deaths = 0;
    for (uint32_t i = 0; i < network->count; i++) deaths += network->peers[i].deaths_seen;
    return deaths;
}
