#include "tests/sim/network.h"

#include "tests/sim/host.h"

enum { PEER_PORT = 11212 };

struct packet {
    struct packet *next_spare;
    struct process *to;
    size_t size;
    char data[AGENT_PACKET_BYTES];
};

struct network {
    struct node **owners;   /* by address */
    uint64_t *cut_until_ns; /* by pair of machines */
    uint64_t degraded_until_ns, delay_ns;
    uint32_t loss_percent;
    struct packet *spares;
};

struct network *network_create(struct world *world) {
    size_t count = world_count_machines(world);
    struct network *network = world_alloc(world, 1, sizeof *network);
    network->owners =
        (struct node **)world_alloc(world, network_address_count(world), sizeof(struct node *));
    network->cut_until_ns = world_alloc(world, count * count, sizeof(uint64_t));
    for (uint32_t i = 0; i < count; i++)
        network->owners[world->nodes[i].address] = &world->nodes[i];
    return network;
}

uint32_t network_address_count(const struct world *world) {
    return 2 * world_count_machines(world);
}

struct address network_address(uint32_t number) {
    struct address ipv4 = {{[10] = 0xff, 0xff, 10}, PEER_PORT};
    struct address ipv6 = {{0xfd}, PEER_PORT};
    struct address address = number % 2 ? ipv6 : ipv4;
    address.ip[14] = (uint8_t)(number >> 8);
    address.ip[15] = (uint8_t)number;
    return address;
}

uint32_t network_address_number(const struct address *address) {
    CHECK(address->port == PEER_PORT);
    return ((uint32_t)address->ip[14] << 8) | address->ip[15];
}

struct node *network_find(const struct world *world, uint32_t address) {
    struct node *node = world->network->owners[address];
    return node && node->powered ? node : NULL;
}

void network_move(struct node *node) {
    struct world *world = node->world;
    struct node **owners = world->network->owners;
    uint32_t address = node->address;
    while (owners[address]) address = world_below(world, network_address_count(world));
    owners[node->address] = NULL;
    owners[address] = node;
    node->address = address;
}

void network_swap(struct node *a, struct node *b) {
    uint32_t address = a->address;
    a->address = b->address;
    b->address = address;
    a->world->network->owners[a->address] = a;
    a->world->network->owners[b->address] = b;
}

static uint64_t *cut_until_ns(const struct node *from, const struct node *to) {
    const struct world *world = from->world;
    return &world->network->cut_until_ns[(from->index * world_count_machines(world)) + to->index];
}

void network_cut(const struct node *from, const struct node *to, uint64_t duration_ns) {
    uint64_t *until_ns = cut_until_ns(from, to);
    if (from != to) *until_ns = MAX_OF(*until_ns, from->world->now_ns + duration_ns);
}

void network_mend(const struct node *from, const struct node *to) {
    *cut_until_ns(from, to) = 0;
}

bool network_is_cut(const struct node *from, const struct node *to) {
    return *cut_until_ns(from, to) > from->world->now_ns;
}

void network_degrade(struct world *world, uint32_t loss_percent, uint64_t delay_ns,
                     uint64_t duration_ns) {
    world->network->loss_percent = loss_percent;
    world->network->delay_ns = delay_ns;
    world->network->degraded_until_ns = world->now_ns + duration_ns;
}

uint64_t network_draw_latency(struct world *world) {
    uint64_t mean_ns = world->config.latency_ns;
    bool degraded = world->now_ns < world->network->degraded_until_ns;
    return world_between(world, mean_ns / 4,
                         (mean_ns * 7 / 4) + (degraded ? world->network->delay_ns : 0));
}

bool network_draw_loss(struct world *world) {
    return world->now_ns < world->network->degraded_until_ns &&
           world_chance(world, world->network->loss_percent);
}

static void deliver(void *subject) {
    struct packet *packet = subject;
    struct process *process = packet->to;
    if (process->alive) {
        if (!thread_enter(&process->control, deliver, packet)) return;
        host_receive_packet(process, packet->data, packet->size);
    }
    struct network *network = process->world->network;
    packet->next_spare = network->spares;
    network->spares = packet;
}

static void launch(const struct node *from, struct process *to, const void *data, size_t size) {
    struct world *world = from->world;
    struct packet *packet = world->network->spares;
    if (!packet) packet = world_alloc(world, 1, sizeof *packet);
    world->network->spares = packet->next_spare;
    packet->to = to;
    packet->size = size;
    memcpy(packet->data, data, size);
    world_post(world, world->now_ns + network_draw_latency(world), deliver, packet);
}

void network_send(struct node *from, const struct address *to, const void *data, size_t size) {
    struct world *world = from->world;
    CHECK(size <= AGENT_PACKET_BYTES);
    struct node *node = network_find(world, network_address_number(to));
    if (!node || !node->process || node->is_gateway || network_is_cut(from, node) ||
        network_draw_loss(world))
        return;
    if (MAX_OF(from->udp_blocked_until_ns, node->udp_blocked_until_ns) > world->now_ns ||
        from->dialect != node->dialect)
        return;
    launch(from, node->process, data, size);
    bool repeated = network_draw_loss(world);
    if (repeated) launch(from, node->process, data, size);
}
