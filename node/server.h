/* The running node: its store, workers, workers, clients and cluster side, wired together. */
#pragma once

#include "node/options/options.h"
#include "node/worker/worker.h"

/* Any thread may read these fields; they are set before a second thread starts. */
struct server {
    const struct options *options;
    struct logger logger;
    uint64_t started_ms;
    struct store *store;
    struct dataplane *dataplane;
    struct worker *workers; /* options->threads of them */
    struct clients *clients;
    struct cluster *cluster; /* NULL if standalone */
    struct admin *admin;
};

/* Runs a node until it is told to stop, and returns the exit code. */
int server_run(const struct options *options);
