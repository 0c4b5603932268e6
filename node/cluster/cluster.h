/* This process's membership of a cluster: the peer port, the data directory, the control thread
 * that drives the agent, and each worker's links to other nodes. A standalone node has none.
 *
 * In order: cluster_create; dataplane_create, with cluster_report_ready; cluster_attach for each
 * worker; worker_start; cluster_start; perhaps cluster_leave, and wait for `ended`; cluster_stop;
 * worker_stop; dataplane_destroy; cluster_destroy. */
#pragma once

#include "node/cluster/ring_feed.h"
#include "node/options/options.h"
#include "node/peer/keyring.h"
#include "node/worker/worker.h"
#include "ring/agent.h"

enum { CLUSTER_REQUEST_BYTES = 64 << 10, CLUSTER_REPLY_BYTES = 4 << 20 };

struct cluster;
struct cluster_call;

/* What the pointers refer to must outlive the cluster. */
struct cluster_config {
    const struct options *options;
    const struct keyring *keyring; /* from --key-file, read before dropping root; else zeroed */
    struct logger logger;

    /* On the control thread, once: the process should exit. `error` is NULL after a hand-over. */
    void (*ended)(void *context, const char *error);

    /* On the control thread, so it must not block: a request from the command-line tool, or from
     * another node's cluster_ask_others. Its bytes may hold anything and last only for the call,
     * as does the use of `agent`. Every call needs one cluster_answer, now or later, before
     * cluster_destroy. */
    void (*asked)(void *context, struct cluster_call *call, struct agent *agent,
                  const void *request, size_t size);

    void *context;
};

/* Locks the data directory, reads the saved state and binds the peer port. It starts no thread.
 * Call it after forking and after dropping root. NULL is a failure. */
struct cluster *cluster_create(const struct cluster_config *config, struct failure *failure);

/* Makes the worker serve its data links. Call it for each worker, before worker_start. */
void cluster_attach(struct cluster *cluster, struct worker *worker);

/* Before cluster_start. The second is agent_resume. */
uint64_t cluster_node_id(const struct cluster *cluster);
void cluster_resume(struct cluster *cluster, uint64_t boot_id);

/* Starts the control thread, with every signal blocked. */
void cluster_start(struct cluster *cluster, struct dataplane *dataplane, const struct store *store);

/* Ends the control thread, if started, and waits for it; open questions get their `done` first.
 * Then posts each worker the call that closes its links, so the workers must not have stopped. */
void cluster_stop(struct cluster *cluster);
void cluster_destroy(struct cluster *cluster);

/* How much of -m a node counts as using when copies are planned. Items need some slack around them,
 * but the holes that deletes leave in allocated memory can be filled again. */
static inline uint64_t cluster_used_bytes(uint64_t item_bytes, uint64_t index_bytes,
                                          uint64_t allocated_bytes) {
    return MIN_OF(allocated_bytes, item_bytes + (item_bytes / 8) + index_bytes);
}

/* --- Any thread, from cluster_create to cluster_destroy --- */

/* dataplane_config.report_ready, with the cluster as its context. */
void cluster_report_ready(void *cluster);

/* Starts handing over to the other nodes. `ended` follows. */
void cluster_leave(struct cluster *cluster);

/* A copy of this node's view, at most about 50 ms old. Never NULL; release it with free(). */
struct cluster_status *cluster_read_status(struct cluster *cluster);

/* The latest ring, held for the caller, or NULL before the first. */
struct ring *cluster_read_ring(struct cluster *cluster);

/* Of the gateways that learn the ring from this node. */
struct ring_feed_stats cluster_read_gateways(struct cluster *cluster);

struct cluster_reply {
    uint64_t node_id;
    bool answered; /* if not, `body` is empty */
    struct buffer body;
};

/* The replies last only for the call. */
typedef void cluster_replies_fn(void *context, const struct cluster_reply *replies, size_t count);

/* Puts a request to the `asked` of every other node that is not down. `done` is called once, when
 * all have answered or failed or the time is up: on the control thread, or at once on this one if
 * the cluster has stopped. */
void cluster_ask_others(struct cluster *cluster, const void *request, size_t size,
                        uint32_t timeout_ms, cluster_replies_fn *done, void *context);

/* Sends a copy of the reply, if the asker is still there, and frees the call. */
void cluster_answer(struct cluster_call *call, const void *reply, size_t size);
