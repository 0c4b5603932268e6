/* The cluster as a whole: founding it, waiting for it to heal, and comparing its copies. */
#pragma once

#include "tests/sim/history.h"

/* Starts the first `count` nodes, all expected, and waits as cluster_heal does. */
void cluster_found(struct world *world, uint32_t count);

/* Whether every running node says `ok`, is ready, and sees just the running nodes as up. */
bool cluster_is_ok(struct world *world);

/* Runs until the cluster is ok. False if that takes longer than `limit_ns`. */
bool cluster_await_ok(struct world *world, uint64_t limit_ns);

/* Runs until the last fault is over and the last node that is to return has started. */
void cluster_outlast_faults(struct world *world);

/* Runs until faults are over, the cluster is ok, and every request sent before then is answered.
 * Then compares the copies, trusts every running node and restores SERVICE_FULL. */
void cluster_heal(struct world *world);

/* What the node's store holds for the key of this number. */
struct item_state cluster_peek(const struct node *node, uint32_t number);

/* The machine with copy `index` of the key, 0 being the primary, in a running node's ring. */
struct node *cluster_holder(const struct node *viewer, uint32_t key, uint32_t index);

/* The first running node, or NULL. */
struct node *cluster_any(struct world *world);

/* The Raft leader as a running node sees it, or NULL. */
struct node *cluster_leader(const struct node *viewer);

uint32_t cluster_count_running(const struct world *world);
