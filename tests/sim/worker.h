/* The host of a process's store and workers. */
#pragma once

#include "tests/sim/process.h"

void workers_start(struct process *process);
void workers_stop(struct process *process);
