/* The host of a process's agent: its packets, message streams and disk. */
#pragma once

#include "tests/sim/process.h"

void host_start(struct process *process);
void host_stop(struct process *process);

/* Tells a running node that network_move has given it another address. */
void host_follow_move(struct node *node);

void host_receive_packet(struct process *process, const void *data, size_t size);

/* Returns NULL, or why the agent refused. `about` may be NULL. */
const char *host_give_command(struct node *via, enum admin_command_kind kind,
                              const struct node *about, uint32_t number);

/* The running node's id, which is kept on its disk. */
uint64_t host_node_id(const struct node *node);

/* The running node's view. Release it with free(). */
struct cluster_status *host_read_status(const struct node *node);

/* The same, without its nodes. */
struct cluster_status host_read_summary(const struct node *node);

bool host_is_ready(const struct node *node);

/* The machine that a status names. */
struct node *host_find_node(struct world *world, const struct node_status *status);
