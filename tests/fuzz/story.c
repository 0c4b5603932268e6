#include "tests/fuzz/story.h"

#include "ring/agent.h"
#include "ring/state/state_file.h"
#include "tests/fuzz/fuzzer.h"

#include <stdio.h>

enum {
    NODES = 4,
    FOUNDERS = 3,
    VNODES = 8,
    START_MS = 1000000,
    WAIT_UNIT_MS = 10,
    LONGEST_RUN_MS = 20000,
    CHECKSUM_BYTES = 8,
    STEPS_PER_SEED = 4,
};

struct node {
    uint8_t index;
    struct agent *agent;
    struct ring *ring;
    struct buffer saved;
    bool saving;
    uint64_t now_ms, due_ms;
    struct buffer *inboxes; /* every node's, as scripts; NULL: what it sends is lost */
};

static struct buffer parts[NODES]; /* every step that each node took */
static bool seeding_states;

static struct address address_of(uint8_t index) {
    return (struct address){.ip = {0xfd, [15] = 1}, .port = (uint16_t)(index + 1)};
}

static void post(const struct node *node, const struct address *to, struct step step) {
    if (node->inboxes) script_add(&node->inboxes[to->port - 1], step);
}

static void send_packet(void *context, const struct address *to, const void *data, size_t size) {
    CHECK(size <= AGENT_PACKET_BYTES);
    post(context, to, (struct step){STORY_PACKET, data, size});
}

static void send_message(void *context, const struct address *to, const void *data, size_t size) {
    CHECK(size <= AGENT_MESSAGE_BYTES);
    post(context, to, (struct step){STORY_MESSAGE, data, size});
}

static void save(void *context, const void *data, size_t size) {
    struct node *node = context;
    CHECK(!node->saving);
    node->saving = true;
    buffer_clear(&node->saved);
    buffer_append(&node->saved, data, size);
    if (seeding_states) fuzzer_add_seed(data, size);
}

/* The workers index by all of these without looking. */
static void publish_ring(void *context, struct ring *ring) {
    CHECK(ring->vnodes == VNODES && (ring->self == RING_NOBODY || ring->self < ring->member_count));
    for (uint32_t i = 0; i < 2 * VNODES; i++) {
        const struct placement *placement = &(i % 2 ? ring->current : ring->previous)[i / 2];
        CHECK(placement->count <= RING_COPY_SLOTS);
        for (uint32_t copy = 0; copy < placement->count; copy++)
            CHECK(placement->copies[copy].member < ring->member_count);
    }
    struct node *node = context;
    ring_drop(node->ring);
    node->ring = ring_hold(ring);
}

static void publish_lease(void *context, uint64_t until_ms) {
    CHECK(until_ms <= ((struct node *)context)->now_ms + 1000);
}

/* Like workers whose refills take no time. */
static void report(const struct node *node) {
    const struct ring *ring = node->ring;
    if (!ring) return;
    struct fill_report fills[VNODES * RING_COPY_SLOTS];
    struct data_report report = {
        .cluster_id = ring->cluster_id, .epoch = ring->epoch, .fills = fills};
    for (uint16_t vnode = 0; vnode < (uint8_t)VNODES; vnode++) {
        const struct placement *placement = &ring->current[vnode];
        for (uint32_t i = 1; i < placement->count && placement->copies[0].member == ring->self; i++)
            if (!placement->copies[i].in_sync)
                fills[report.fill_count++] = (struct fill_report){
                    placement->primary_term, placement->copies[i].replica_epoch, vnode,
                    placement->copies[i].member};
    }
    agent_report_data(node->agent, &report, node->now_ms);
}

static void tick(struct node *node) {
    node->due_ms = agent_tick(node->agent, node->now_ms);
    while (node->saving) {
        node->saving = false;
        agent_saved(node->agent, true, node->now_ms);
        node->due_ms = agent_tick(node->agent, node->now_ms);
    }
}

static bool start(struct node *node, uint8_t index, const void *saved, size_t saved_size) {
    *node = (struct node){.index = index, .now_ms = START_MS};
    struct agent_config config = {
        .profile = {.weight = 64, .workers = 1, .client_port = 1},
        .settings = {.vnodes = VNODES, .copies = 2, .max_value_bytes = 1 << 20},
        .address = address_of(index),
        .expect = index < FOUNDERS ? FOUNDERS : 0,
        .entropy = {1 + index, 10 + index, 20 + index, 30 + saved_size},
    };
    (void)snprintf(config.profile.name, sizeof config.profile.name, "n%u", index);
    struct agent_host host = {send_packet, send_message, save, publish_ring, publish_lease, node};
    const char *error = NULL;
    node->agent = agent_create(&config, &host, saved, saved_size, node->now_ms, &error);
    CHECK(node->agent || error);
    struct address seeds[FOUNDERS] = {address_of(0), address_of(1), address_of(2)};
    if (node->agent) agent_set_seeds(node->agent, seeds, FOUNDERS, true);
    return node->agent != NULL;
}

static void stop(struct node *node) {
    free(agent_read_status(node->agent, node->now_ms));
    agent_destroy(node->agent);
    ring_drop(node->ring);
    buffer_free(&node->saved);
    *node = (struct node){0};
}

static void run_for(struct node *node, uint64_t duration_ms) {
    uint64_t end_ms = MIN_OF(node->now_ms + duration_ms, (uint64_t)START_MS + LONGEST_RUN_MS);
    while (node->now_ms < end_ms && !agent_fatal_error(node->agent)) {
        node->now_ms = MIN_OF(end_ms, MAX_OF(node->due_ms, node->now_ms + WAIT_UNIT_MS));
        report(node);
        tick(node);
    }
}

static uint8_t *copy_with_good_checksum(const uint8_t *data, size_t size) {
    struct buffer file = {0};
    buffer_append(&file, data, size - MIN_OF(size, CHECKSUM_BYTES));
    state_file_put_checksum(&file);
    uint8_t *copy = exact_copy((const uint8_t *)buffer_data(&file), size);
    buffer_free(&file);
    return copy;
}

static void receive(struct node *node, struct step step) {
    if (!step.size || (step.kind == STORY_PACKET && step.size > AGENT_PACKET_BYTES)) return;
    uint8_t *bytes = exact_copy(step.data, step.size);
    if (step.kind == STORY_PACKET)
        agent_receive_packet(node->agent, bytes, step.size, node->now_ms);
    else
        agent_receive_message(node->agent, bytes, step.size, node->now_ms);
    free(bytes);
}

static void perform(struct node *node, struct step step) {
    if (agent_fatal_error(node->agent)) return;
    if (step.kind == STORY_WAIT)
        run_for(node, (uint64_t)step_byte(step, 0) * WAIT_UNIT_MS);
    else if (step.kind == STORY_LEAVE)
        agent_leave(node->agent, node->now_ms);
    else
        receive(node, step);
    tick(node);
}

/* --- Recording --- */

struct world {
    struct node nodes[NODES];
    struct buffer inboxes[NODES];
};

static void take_step(struct node *node, struct step step) {
    if (!node->agent) return;
    script_add(&parts[node->index], step);
    perform(node, step);
}

static void turn(struct world *world) {
    CHECK(world->nodes[2].now_ms < START_MS + LONGEST_RUN_MS);
    for (size_t i = 0; i < NODES; i++)
        take_step(&world->nodes[i], (struct step){STORY_WAIT, &(uint8_t){3}, 1});
    for (size_t round = 0; round < 8 * (size_t)NODES; round++) {
        struct buffer inbox = world->inboxes[round % NODES];
        world->inboxes[round % NODES] = (struct buffer){0};
        struct wire_reader script = wire_read(buffer_data(&inbox), buffer_size(&inbox));
        for (struct step step; script_next(&script, &step);)
            take_step(&world->nodes[round % NODES], step);
        buffer_free(&inbox);
    }
}

static void run_until(struct world *world, uint8_t witness, uint32_t nodes_up) {
    for (bool reached = false; !reached;) {
        turn(world);
        const struct node *node = &world->nodes[witness];
        struct cluster_status *status = agent_read_status(node->agent, node->now_ms);
        reached = status->state == CLUSTER_OK && status->nodes_up == nodes_up;
        free(status);
    }
}

static void add_node(struct world *world, uint8_t index) {
    CHECK(start(&world->nodes[index], index, NULL, 0));
    world->nodes[index].inboxes = world->inboxes;
}

static void record(void) {
    struct world world = {0};
    for (uint8_t index = 0; index < (uint8_t)FOUNDERS; index++) add_node(&world, index);
    run_until(&world, 0, 3);
    add_node(&world, 3);
    run_until(&world, 3, 4);
    take_step(&world.nodes[0], (struct step){.kind = STORY_LEAVE});
    while (!agent_has_left(world.nodes[0].agent)) turn(&world);
    stop(&world.nodes[0]);
    run_until(&world, 3, 3);
    stop(&world.nodes[1]);
    run_until(&world, 3, 2);
    stop(&world.nodes[2]);
    stop(&world.nodes[3]);
    for (size_t i = 0; i < NODES; i++) buffer_free(&world.inboxes[i]);
}

static struct wire_reader part_of(uint8_t index) {
    return wire_read(buffer_data(&parts[index]), buffer_size(&parts[index]));
}

static void add_seed(uint8_t index, size_t place, struct wire_reader rest, enum story_step kind) {
    struct buffer seed = {0};
    buffer_append(&seed, (uint8_t[]){index, (uint8_t)(place >> 8), (uint8_t)place}, 3);
    size_t count = 0;
    for (struct step step; count < STEPS_PER_SEED && script_next(&rest, &step);) {
        if (step.kind != kind) continue;
        script_add(&seed, step);
        count++;
    }
    fuzzer_add_seed(buffer_data(&seed), buffer_size(&seed));
    buffer_free(&seed);
}

/* One seed for each size of step that a node got, which passes over the repeating heartbeats. */
void story_seed_steps(enum story_step kind) {
    record();
    for (uint8_t index = 0; index < (uint8_t)NODES; index++) {
        bool seen[256] = {0};
        struct wire_reader part = part_of(index);
        struct wire_reader before = part;
        struct step step;
        for (size_t place = 0; script_next(&part, &step); place++, before = part) {
            if (step.kind != kind || seen[step.size % 256]) continue;
            seen[step.size % 256] = true;
            add_seed(index, place, before, kind);
        }
    }
}

void story_seed_states(void) {
    seeding_states = true;
    record();
    seeding_states = false;
}

/* --- Fuzzing --- */

void story_continue(const uint8_t *data, size_t size, enum story_step skipped) {
    if (size < 3) return;
    struct node node;
    CHECK(start(&node, data[0] % NODES, NULL, 0));
    struct step step;
    struct wire_reader script = part_of(node.index);
    for (int place = data[1] << 8 | data[2]; place && script_next(&script, &step); place--)
        perform(&node, step);
    for (script = wire_read(data + 3, size - 3); script_next(&script, &step);) {
        step.kind %= STORY_STEP_COUNT;
        if (step.kind != skipped) perform(&node, step);
    }
    run_for(&node, 200);

    /* Whatever it was told, it must be able to start again from what it saved. */
    struct node again;
    CHECK(start(&again, node.index, buffer_data(&node.saved), buffer_size(&node.saved)));
    stop(&again);
    stop(&node);
}

void story_restart(const uint8_t *data, size_t size) {
    struct node node;
    if (start(&node, 0, data, size)) stop(&node);
    void *state = copy_with_good_checksum(data, size);
    bool started = start(&node, 0, state, size);
    free(state);
    if (!started) return;
    run_for(&node, 1500);
    stop(&node);
}
