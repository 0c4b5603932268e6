/* The data plane of one process: a worker for each of its worker threads.
 *
 * Any worker reads any vnode, here or through its own link to a peer. Each vnode also has one
 * owning worker, which alone decides or forwards its writes, and sends or applies its stream; other
 * workers hand it their writes. Links are numbered so that a vnode's writes and stream run from
 * owner to owner. Replication state is thus never shared between threads. core/owners.h says which
 * workers are owners.
 *
 * The functions here may be called from any thread. Those of dataplane_worker.h, link_io.h and
 * batch.h belong to the worker's thread, and must not be called from inside its host's callbacks.
 *
 * Every `now_ms` is read from a clock that also runs while the machine sleeps, and is read AFTER
 * the bytes being handled came off their socket. Leases are safe only so. */
#pragma once

#include "replication/core/owners.h"
#include "replication/dataplane_worker.h"
#include "replication/link_io.h"

struct dataplane;

struct dataplane *dataplane_create(const struct dataplane_config *config, uint64_t now_ms);

/* Frees every worker, link and batch, and calls no host. No worker's thread may be running. A load
 * that a host still has is then its own to drop. */
void dataplane_destroy(struct dataplane *dataplane);

/* Gives worker `index` its host. Every worker needs one before any is used. */
struct dataplane_worker *dataplane_attach(struct dataplane *dataplane, uint32_t index,
                                          const struct dataplane_worker_host *host);

/* Before any worker is used: limits the memory of all that is in flight, to no less than four of
 * the largest values. Hosts count their own buffers in their worker's share of the same budget. */
void dataplane_limit_memory(struct dataplane *dataplane, size_t limit_bytes);
const struct budget *dataplane_budget(const struct dataplane *dataplane);

/* From the control plane. The workers take their own hold on the ring. `wall_us` seeds tokens. */
void dataplane_publish_ring(struct dataplane *dataplane, struct ring *ring, uint64_t wall_us);
void dataplane_publish_lease(struct dataplane *dataplane, uint64_t until_ms);

/* For the control plane. The lists last until the next call. */
struct data_report dataplane_take_report(struct dataplane *dataplane);

/* The index of the worker that serves links of this number. */
uint32_t dataplane_for_link(const struct dataplane *dataplane, uint32_t number);

struct dataplane_stats {
    uint64_t peer_requests;    /* batches of client requests sent to other nodes */
    uint64_t forwarded_keys;   /* the requests in those batches */
    uint64_t request_timeouts; /* requests that were given up, as misses or errors */
    uint64_t refill_bytes_sent, refill_bytes_received;
    uint64_t catch_ups;        /* copies of a vnode that were sent only what they had missed */
    uint64_t cross_zone_bytes; /* sent and received on data links to other zones */
};

void dataplane_read_stats(const struct dataplane *dataplane, struct dataplane_stats *stats);
