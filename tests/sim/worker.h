/* The host of a process's store and workers. */
#pragma once

#include "tests/sim/process.h"

/* What its profile says; see replication/core/owners.h. */
uint32_t node_state_workers(const struct node *node);

void workers_start(struct process *process);
void workers_stop(struct process *process);

/* As history_key_number, also for an item on disk, of which the store knows only the hash. */
uint32_t worker_key_number(const struct process *process, const struct key *key);
