#include "tests/unit/ring/fleet.h"

#include "tests/unit/unit.h"

#include <stdio.h>
#include <stdlib.h>

enum { CONTROL_CHANNEL = 1, REPORT_MS = 500 };

static void post(struct fleet_node *from, bool is_packet, const struct address *to,
                 const char *data, size_t size) {
    struct fleet *fleet = from->fleet;
    assert_true(size <= (is_packet ? AGENT_PACKET_BYTES : AGENT_MESSAGE_BYTES));
    struct buffer body = {0};
    buffer_append(&body, data + 1, size - 1);
    if (*data == CONTROL_CHANNEL &&
        random_below(&fleet->random, 1000) < fleet->mangled_per_thousand) {
        uint32_t at = random_below(&fleet->random, (uint32_t)buffer_size(&body));
        buffer_data(&body)[at] = (char)random_below(&fleet->random, at % 2 ? 256 : 8);
    }
    wire_put_uint(&fleet->in_flight, to->port - 1U);
    wire_put_uint(&fleet->in_flight, is_packet);
    char *at =
        wire_pack_bytes_header(buffer_reserve(&fleet->in_flight, WIRE_FIELD_BYTES + 1), size);
    *at++ = *data;
    buffer_commit(&fleet->in_flight, at);
    buffer_append(&fleet->in_flight, buffer_data(&body), size - 1);
    buffer_free(&body);
}

static void send_packet(void *context, const struct address *to, const void *data, size_t size) {
    post(context, true, to, data, size);
}

static void send_message(void *context, const struct address *to, const void *data, size_t size) {
    post(context, false, to, data, size);
}

static void save(void *context, const void *data, size_t size) {
    struct fleet_node *node = context;
    assert_int_equal(buffer_size(&node->saving), 0);
    buffer_append(&node->saving, data, size);
    node->saved_ms = node->fleet->now_ms + node->save_delay_ms;
}

static void publish_ring(void *context, struct ring *ring) {
    struct fleet_node *node = context;
    if (node->ring && node->ring->cluster_id != ring->cluster_id)
        assert_int_equal(node->lease_ms, 0);
    ring_drop(node->ring);
    node->ring = ring_hold(ring);
    node->has_new_ring = true;
}

static void publish_lease(void *context, uint64_t until_ms) {
    ((struct fleet_node *)context)->lease_ms = until_ms;
}

static void write_log(void *context, enum log_level level, const char *line) {
    if (level == LOG_LEVEL_DEBUG) return;
    buffer_printf(&((struct fleet_node *)context)->log, "%s%s\n",
                  level == LOG_LEVEL_WARNING ? "warning: " : "", line);
}

const char *fleet_node_start(struct fleet_node *node) {
    struct fleet *fleet = node->fleet;
    for (size_t i = 0; i < COUNT_OF(node->config.entropy); i++)
        node->config.entropy[i] = random_next(&fleet->random);
    struct agent_host host = {send_packet, send_message, save, publish_ring, publish_lease, node};
    const char *error = NULL;
    node->agent = agent_create(&node->config, &host, buffer_data(&node->disk),
                               buffer_size(&node->disk), fleet->now_ms, &error);
    struct address seeds[3];
    for (size_t i = 0; i < COUNT_OF(seeds); i++) seeds[i] = fleet->nodes[i].config.address;
    if (node->agent) agent_set_seeds(node->agent, seeds, COUNT_OF(seeds), true);
    node->tick_ms = 0;
    return error;
}

void fleet_node_kill(struct fleet_node *node) {
    struct fleet *fleet = node->fleet;
    agent_destroy(node->agent);
    ring_drop(node->ring);
    buffer_free(&node->saving);
    node->agent = NULL;
    node->ring = NULL;
    node->lease_ms = 0;
    for (struct fleet_node *other = fleet->nodes; other < fleet->nodes + FLEET_MAX; other++) {
        if (!other->agent) continue;
        agent_stream_reset(other->agent, &node->config.address, fleet->now_ms);
        agent_stream_refused(other->agent, &node->config.address, fleet->now_ms);
        other->tick_ms = 0;
    }
}

static void report(struct fleet_node *node) {
    const struct ring *ring = node->ring;
    struct fill_report fills[FLEET_VNODES * RING_COPY_SLOTS];
    struct data_report data = {
        ring->cluster_id,          ring->epoch, fills, 0, &node->stalled_boot_id,
        node->stalled_boot_id != 0};
    for (uint16_t vnode = 0; vnode < ring->vnodes && ring->previous == ring->current; vnode++) {
        const struct placement *placement = &ring->current[vnode];
        for (uint32_t i = 1; i < placement->count; i++) {
            const struct ring_copy *copy = &placement->copies[i];
            if (placement->copies[0].member == ring->self && !copy->in_sync && !node->never_fills)
                fills[data.fill_count++] = (struct fill_report){
                    placement->primary_term, copy->replica_epoch, vnode, copy->member};
        }
    }
    node->has_new_ring = false;
    agent_report_data(node->agent, &data, node->fleet->now_ms);
    node->tick_ms = 0;
}

static void run_node(struct fleet_node *node) {
    uint64_t now_ms = node->fleet->now_ms;
    if (buffer_size(&node->saving) && now_ms >= node->saved_ms) {
        if (!node->disk_fails) {
            buffer_clear(&node->disk);
            buffer_append(&node->disk, buffer_data(&node->saving), buffer_size(&node->saving));
        }
        buffer_clear(&node->saving);
        agent_saved(node->agent, !node->disk_fails, now_ms);
        node->tick_ms = 0;
    }
    if (node->ring && !node->is_wedged && (node->has_new_ring || now_ms % REPORT_MS == 0))
        report(node);
    if (now_ms >= node->tick_ms) node->tick_ms = agent_tick(node->agent, now_ms);
}

static void deliver(struct fleet *fleet) {
    struct buffer in_flight = fleet->in_flight;
    fleet->in_flight = (struct buffer){0};
    struct wire_reader reader = wire_read(buffer_data(&in_flight), buffer_size(&in_flight));
    while (wire_left(&reader)) {
        struct fleet_node *to = &fleet->nodes[wire_get_uint(&reader, FLEET_MAX - 1)];
        bool is_packet = wire_get_uint(&reader, 1);
        size_t size = 0;
        const char *data = wire_get_bytes(&reader, SIZE_MAX, &size);
        if (!to->agent) continue;
        if (is_packet)
            agent_receive_packet(to->agent, data, size, fleet->now_ms);
        else if (!to->is_deaf_to_streams)
            agent_receive_message(to->agent, data, size, fleet->now_ms);
        to->tick_ms = 0;
    }
    buffer_free(&in_flight);
}

void fleet_run(struct fleet *fleet, uint64_t duration_ms) {
    while (duration_ms--) {
        fleet->now_ms++;
        deliver(fleet);
        for (struct fleet_node *node = fleet->nodes; node < fleet->nodes + FLEET_MAX; node++)
            if (node->agent) run_node(node);
    }
}

struct fleet *fleet_create(uint32_t count) {
    struct fleet *fleet = must_calloc(1, sizeof *fleet);
    fleet->now_ms = 1000;
    for (uint32_t i = 0; i < FLEET_MAX; i++) {
        struct fleet_node *node = &fleet->nodes[i];
        node->fleet = fleet;
        node->config =
            (struct agent_config){.profile = {.weight = 64, .workers = 1},
                                  .settings = {FLEET_VNODES, 2, 1 << 20, {0, 0}},
                                  .address = {.ip = {[15] = 1}, .port = (uint16_t)(i + 1)},
                                  .expect = i < count ? count : 0,
                                  .logger = {write_log, node}};
        (void)snprintf(node->config.profile.name, NODE_NAME_BYTES, "n%u", i);
    }
    for (uint32_t i = 0; i < count; i++) assert_null(fleet_node_start(&fleet->nodes[i]));
    return fleet;
}

struct fleet *fleet_found(uint32_t count) {
    struct fleet *fleet = fleet_create(count);
    FLEET_AWAIT(fleet, fleet_is_ok(fleet), 5000);
    return fleet;
}

void fleet_destroy(struct fleet *fleet) {
    for (struct fleet_node *node = fleet->nodes; node < fleet->nodes + FLEET_MAX; node++)
        fleet_node_kill(node);
    for (struct fleet_node *node = fleet->nodes; node < fleet->nodes + FLEET_MAX; node++) {
        buffer_free(&node->disk);
        buffer_free(&node->log);
    }
    buffer_free(&fleet->in_flight);
    free(fleet);
}

struct cluster_status fleet_node_status(const struct fleet_node *node) {
    struct cluster_status *status = agent_read_status(node->agent, node->fleet->now_ms);
    struct cluster_status summary = *status;
    free(status);
    return summary;
}

struct node_status fleet_node_view_of(const struct fleet_node *viewer,
                                      const struct fleet_node *node) {
    struct cluster_status *status = agent_read_status(viewer->agent, viewer->fleet->now_ms);
    struct node_status found = {0};
    for (uint32_t i = 0; i < status->node_count; i++)
        if (strcmp(status->nodes[i].profile.name, node->config.profile.name) == 0)
            found = status->nodes[i];
    free(status);
    return found;
}

bool fleet_is_ok(struct fleet *fleet) {
    uint32_t running = 0;
    for (struct fleet_node *node = fleet->nodes; node < fleet->nodes + FLEET_MAX; node++)
        running += node->agent != NULL;
    for (struct fleet_node *node = fleet->nodes; node < fleet->nodes + FLEET_MAX; node++) {
        if (!node->agent) continue;
        struct cluster_status status = fleet_node_status(node);
        if (status.state != CLUSTER_OK || status.nodes_up != running) return false;
    }
    return true;
}

static struct fleet_node *find_by_role(struct fleet *fleet, bool leads) {
    for (struct fleet_node *node = fleet->nodes; node < fleet->nodes + FLEET_MAX; node++)
        if (node->agent && fleet_node_view_of(node, node).is_leader == leads) return node;
    return NULL;
}

struct fleet_node *fleet_leader(struct fleet *fleet) {
    return find_by_role(fleet, true);
}

struct fleet_node *fleet_follower(struct fleet *fleet) {
    return find_by_role(fleet, false);
}

bool fleet_node_logged(const struct fleet_node *node, const char *text) {
    return buffer_size(&node->log) &&
           memmem(buffer_data(&node->log), buffer_size(&node->log), text, strlen(text));
}

const char *fleet_node_command(struct fleet_node *via, enum admin_command_kind kind,
                               const struct fleet_node *about, uint32_t number) {
    struct admin_command command = {.kind = kind, .number = number};
    if (about) memcpy(command.node, about->config.profile.name, sizeof command.node);
    via->tick_ms = 0;
    return agent_give_command(via->agent, &command, via->fleet->now_ms);
}
