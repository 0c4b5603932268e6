/* A node's -e file, as the items and the data plane's state that it would hold. */
#pragma once

#include "tests/sim/process.h"

struct memory_file;

/* Only while the process's workers stand still, as it exits. */
struct memory_file *memory_file_save(struct process *process);

/* Before the process's first turn. Returns the boot that it resumes, or 0. */
uint64_t memory_file_load(struct process *process, const struct memory_file *file);
