#include "tests/unit/ring/fleet.h"

#include "ring/state/checked_frame.h"
#include "tests/unit/unit.h"

#include <stdio.h>
#include <stdlib.h>

enum { CONTROL_CHANNEL = 1, CHECKSUM_BYTES = 8, REPORT_MS = 500 };

static void post(struct ship *from, bool is_packet, const struct address *to, const char *data,
                 size_t size) {
    struct fleet *fleet = from->fleet;
    assert_true(size <= (is_packet ? AGENT_PACKET_BYTES : AGENT_MESSAGE_BYTES));
    struct buffer body = {0};
    buffer_append(&body, data + 1, size - 1);
    if (*data == CONTROL_CHANNEL &&
        random_below(&fleet->random, 1000) < fleet->mangled_per_thousand) {
        body.end -= CHECKSUM_BYTES;
        uint32_t at = random_below(&fleet->random, (uint32_t)buffer_size(&body));
        buffer_data(&body)[at] = (char)random_below(&fleet->random, at % 2 ? 256 : 8);
        checked_frame_end(&body);
    }
    wire_put_uint(&fleet->letters, to->port - 1U);
    wire_put_uint(&fleet->letters, is_packet);
    char *at = wire_pack_bytes_header(buffer_reserve(&fleet->letters, WIRE_FIELD_BYTES + 1), size);
    *at++ = *data;
    buffer_commit(&fleet->letters, at);
    buffer_append(&fleet->letters, buffer_data(&body), size - 1);
    buffer_free(&body);
}

static void send_packet(void *context, const struct address *to, const void *data, size_t size) {
    post(context, true, to, data, size);
}

static void send_message(void *context, const struct address *to, const void *data, size_t size) {
    post(context, false, to, data, size);
}

static void save(void *context, const void *data, size_t size) {
    struct ship *ship = context;
    assert_int_equal(buffer_size(&ship->saving), 0);
    buffer_append(&ship->saving, data, size);
    ship->saved_ms = ship->fleet->now_ms + ship->save_delay_ms;
}

static void publish_ring(void *context, struct ring *ring) {
    struct ship *ship = context;
    if (ship->ring && ship->ring->cluster_id != ring->cluster_id)
        assert_int_equal(ship->lease_ms, 0);
    ring_drop(ship->ring);
    ship->ring = ring_hold(ring);
    ship->has_new_ring = true;
}

static void publish_lease(void *context, uint64_t until_ms) {
    ((struct ship *)context)->lease_ms = until_ms;
}

static void write_log(void *context, enum log_level level, const char *line) {
    if (level == LOG_LEVEL_DEBUG) return;
    buffer_printf(&((struct ship *)context)->log, "%s%s\n",
                  level == LOG_LEVEL_WARNING ? "warning: " : "", line);
}

const char *ship_start(struct ship *ship) {
    struct fleet *fleet = ship->fleet;
    for (size_t i = 0; i < COUNT_OF(ship->config.entropy); i++)
        ship->config.entropy[i] = random_next(&fleet->random);
    struct agent_host host = {send_packet, send_message, save, publish_ring, publish_lease, ship};
    const char *error = NULL;
    ship->agent = agent_create(&ship->config, &host, buffer_data(&ship->disk),
                               buffer_size(&ship->disk), fleet->now_ms, &error);
    struct address seeds[3];
    for (size_t i = 0; i < COUNT_OF(seeds); i++) seeds[i] = fleet->ships[i].config.address;
    if (ship->agent) agent_set_seeds(ship->agent, seeds, COUNT_OF(seeds), true);
    ship->tick_ms = 0;
    return error;
}

void ship_kill(struct ship *ship) {
    struct fleet *fleet = ship->fleet;
    agent_destroy(ship->agent);
    ring_drop(ship->ring);
    buffer_free(&ship->saving);
    ship->agent = NULL;
    ship->ring = NULL;
    ship->lease_ms = 0;
    for (struct ship *other = fleet->ships; other < fleet->ships + FLEET_MAX; other++) {
        if (!other->agent) continue;
        agent_stream_reset(other->agent, &ship->config.address, fleet->now_ms);
        agent_stream_refused(other->agent, &ship->config.address, fleet->now_ms);
        other->tick_ms = 0;
    }
}

static void report(struct ship *ship) {
    const struct ring *ring = ship->ring;
    struct fill_report fills[FLEET_VNODES * RING_COPY_SLOTS];
    struct data_report data = {
        ring->cluster_id,          ring->epoch, fills, 0, &ship->stalled_boot_id,
        ship->stalled_boot_id != 0};
    for (uint16_t vnode = 0; vnode < ring->vnodes && ring->previous == ring->current; vnode++) {
        const struct placement *placement = &ring->current[vnode];
        for (uint32_t i = 1; i < placement->count; i++) {
            const struct ring_copy *copy = &placement->copies[i];
            if (placement->copies[0].member == ring->self && !copy->in_sync && !ship->never_fills)
                fills[data.fill_count++] = (struct fill_report){
                    placement->primary_term, copy->replica_epoch, vnode, copy->member};
        }
    }
    ship->has_new_ring = false;
    agent_report_data(ship->agent, &data, ship->fleet->now_ms);
    ship->tick_ms = 0;
}

static void run_ship(struct ship *ship) {
    uint64_t now_ms = ship->fleet->now_ms;
    if (buffer_size(&ship->saving) && now_ms >= ship->saved_ms) {
        if (!ship->disk_fails) {
            buffer_clear(&ship->disk);
            buffer_append(&ship->disk, buffer_data(&ship->saving), buffer_size(&ship->saving));
        }
        buffer_clear(&ship->saving);
        agent_saved(ship->agent, !ship->disk_fails, now_ms);
        ship->tick_ms = 0;
    }
    if (ship->ring && !ship->is_wedged && (ship->has_new_ring || now_ms % REPORT_MS == 0))
        report(ship);
    if (now_ms >= ship->tick_ms) ship->tick_ms = agent_tick(ship->agent, now_ms);
}

static void deliver(struct fleet *fleet) {
    struct buffer letters = fleet->letters;
    fleet->letters = (struct buffer){0};
    struct wire_reader reader = wire_read(buffer_data(&letters), buffer_size(&letters));
    while (wire_left(&reader)) {
        struct ship *to = &fleet->ships[wire_get_uint(&reader, FLEET_MAX - 1)];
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
    buffer_free(&letters);
}

void fleet_run(struct fleet *fleet, uint64_t duration_ms) {
    while (duration_ms--) {
        fleet->now_ms++;
        deliver(fleet);
        for (struct ship *ship = fleet->ships; ship < fleet->ships + FLEET_MAX; ship++)
            if (ship->agent) run_ship(ship);
    }
}

struct fleet *fleet_create(uint32_t count) {
    struct fleet *fleet = must_calloc(1, sizeof *fleet);
    fleet->now_ms = 1000;
    for (uint32_t i = 0; i < FLEET_MAX; i++) {
        struct ship *ship = &fleet->ships[i];
        ship->fleet = fleet;
        ship->config =
            (struct agent_config){.profile = {.weight = 64, .workers = 1},
                                  .settings = {FLEET_VNODES, 2, 1 << 20, {0, 0}},
                                  .address = {.ip = {[15] = 1}, .port = (uint16_t)(i + 1)},
                                  .expect = i < count ? count : 0,
                                  .logger = {write_log, ship}};
        (void)snprintf(ship->config.profile.name, NODE_NAME_BYTES, "n%u", i);
    }
    for (uint32_t i = 0; i < count; i++) assert_null(ship_start(&fleet->ships[i]));
    return fleet;
}

struct fleet *fleet_found(uint32_t count) {
    struct fleet *fleet = fleet_create(count);
    FLEET_AWAIT(fleet, fleet_is_ok(fleet), 5000);
    return fleet;
}

void fleet_destroy(struct fleet *fleet) {
    for (struct ship *ship = fleet->ships; ship < fleet->ships + FLEET_MAX; ship++) ship_kill(ship);
    for (struct ship *ship = fleet->ships; ship < fleet->ships + FLEET_MAX; ship++) {
        buffer_free(&ship->disk);
        buffer_free(&ship->log);
    }
    buffer_free(&fleet->letters);
    free(fleet);
}

struct cluster_status ship_status(const struct ship *ship) {
    struct cluster_status *status = agent_read_status(ship->agent, ship->fleet->now_ms);
    struct cluster_status summary = *status;
    free(status);
    return summary;
}

struct node_status ship_view_of(const struct ship *viewer, const struct ship *ship) {
    struct cluster_status *status = agent_read_status(viewer->agent, viewer->fleet->now_ms);
    struct node_status found = {0};
    for (uint32_t i = 0; i < status->node_count; i++)
        if (strcmp(status->nodes[i].profile.name, ship->config.profile.name) == 0)
            found = status->nodes[i];
    free(status);
    return found;
}

bool fleet_is_ok(struct fleet *fleet) {
    uint32_t running = 0;
    for (struct ship *ship = fleet->ships; ship < fleet->ships + FLEET_MAX; ship++)
        running += ship->agent != NULL;
    for (struct ship *ship = fleet->ships; ship < fleet->ships + FLEET_MAX; ship++) {
        if (!ship->agent) continue;
        struct cluster_status status = ship_status(ship);
        if (status.state != CLUSTER_OK || status.nodes_up != running) return false;
    }
    return true;
}

static struct ship *find_by_role(struct fleet *fleet, bool leads) {
    for (struct ship *ship = fleet->ships; ship < fleet->ships + FLEET_MAX; ship++)
        if (ship->agent && ship_view_of(ship, ship).is_leader == leads) return ship;
    return NULL;
}

struct ship *fleet_leader(struct fleet *fleet) {
    return find_by_role(fleet, true);
}

struct ship *fleet_follower(struct fleet *fleet) {
    return find_by_role(fleet, false);
}

bool ship_logged(const struct ship *ship, const char *text) {
    return buffer_size(&ship->log) &&
           memmem(buffer_data(&ship->log), buffer_size(&ship->log), text, strlen(text));
}

const char *ship_order(struct ship *via, enum admin_command_kind kind, const struct ship *about,
                       uint32_t number) {
    struct admin_command order = {.kind = kind, .number = number};
    if (about) memcpy(order.node, about->config.profile.name, sizeof order.node);
    via->tick_ms = 0;
    return agent_give_command(via->agent, &order, via->fleet->now_ms);
}
