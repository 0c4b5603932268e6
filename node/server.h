/* The wiring of one node: its store, workers, clients, cluster side and HTTP port. */
#pragma once

#include "node/options/options.h"

/* Runs a node until it is told to stop, and returns the exit code. */
int server_run(const struct options *options);
