/* The host of a process's store and workers. */
#pragma once

#include "tests/sim/process.h"

/* What its profile says; see replication/core/owners.h. */
uint32_t node_state_workers(const struct node *node);

void workers_start(struct process *process);
void workers_stop(struct process *process);
