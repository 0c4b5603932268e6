/* This process as a client of a cluster: a thread that follows the ring, and each worker's links to
 * the nodes. It listens on no peer port and saves nothing.
 *
 * In order: gateway_create; dataplane_create; gateway_attach for each worker; worker_start;
 * gateway_start; gateway_stop; worker_stop; dataplane_destroy; gateway_destroy. */
#pragma once

#include "node/cluster/cluster.h"
#include "node/peer/ring_messages.h"

struct gateway;

/* What the pointers refer to must outlive the gateway. */
struct gateway_config {
    const struct options *options;
    const struct keyring *keyring; /* a gateway's, or zeroed */
    struct logger logger;

    /* On the gateway's thread: the totals since the start. */
    struct gateway_traffic (*count_traffic)(void *context);
    void *context;
};

/* It starts no thread. NULL is a failure. */
struct gateway *gateway_create(const struct gateway_config *config, struct failure *failure);
void gateway_attach(struct gateway *gateway, struct worker *worker);
void gateway_start(struct gateway *gateway, struct dataplane *dataplane);

/* Ends the thread, if started, and posts each worker the call that closes its links. */
void gateway_stop(struct gateway *gateway);
void gateway_destroy(struct gateway *gateway);

/* Any thread. Its `nodes` are only this gateway and the leader. Release it with free(). */
struct cluster_status *gateway_read_status(struct gateway *gateway);
