/* Agents on a network with 1 ms of delay, each with workers that apply and fill at once. */
#pragma once

#include "base/random.h"
#include "ring/agent.h"

enum { FLEET_MAX = 6, FLEET_VNODES = 16 };

struct fleet_node {
    struct fleet *fleet;
    struct agent_config config;
    struct agent *agent; /* NULL while it is stopped */
    uint64_t tick_ms;
    struct ring *ring;
    uint64_t lease_ms;
    struct buffer disk, saving, log;
    uint64_t saved_ms; /* when `saving` reaches the disk */
    bool has_new_ring;

    /* Faults, for tests to set. */
    uint64_t save_delay_ms;
    bool disk_fails, is_wedged, never_fills, is_deaf_to_streams;
    uint64_t stalled_boot_id;
};

struct fleet {
    uint64_t now_ms;
    struct random random;
    struct fleet_node nodes[FLEET_MAX];
    struct buffer in_flight;
    uint32_t mangled_per_thousand; /* control messages with a wrong byte */
};

/* The first `count` start, with that --expect; the others stand by, with none. */
struct fleet *fleet_create(uint32_t count);
struct fleet *fleet_found(uint32_t count); /* the same, run until it is ok */
void fleet_destroy(struct fleet *fleet);

void fleet_run(struct fleet *fleet, uint64_t duration_ms);

/* Every running agent is ok, and counts all that run. */
bool fleet_is_ok(struct fleet *fleet);
struct fleet_node *fleet_leader(struct fleet *fleet);
struct fleet_node *fleet_follower(struct fleet *fleet);

/* Returns agent_create's error. */
const char *fleet_node_start(struct fleet_node *node);
void fleet_node_kill(struct fleet_node *node);

/* The status without its nodes, and one of those (zeroed if unknown). */
struct cluster_status fleet_node_status(const struct fleet_node *node);
struct node_status fleet_node_view_of(const struct fleet_node *viewer,
                                      const struct fleet_node *node);
bool fleet_node_logged(const struct fleet_node *node, const char *text);
const char *fleet_node_command(struct fleet_node *via, enum admin_command_kind kind,
                               const struct fleet_node *about, uint32_t number);

#define FLEET_AWAIT(fleet, condition, limit_ms)                                                    \
    for (uint64_t until_ms = (fleet)->now_ms + (limit_ms); !(condition); fleet_run(fleet, 1))      \
    assert_true((fleet)->now_ms < until_ms)
