/* The parts of a data plane, and of each of its workers. */
#pragma once

#include "replication/copies/reconcile.h"
#include "replication/dataplane.h"
#include "replication/dispatch/batch_state.h"
#include "replication/dispatch/serve.h"

/* The boot whose copies were loaded, and the last ring that it had. */
struct saved_boot {
    uint64_t node_id, boot_id, cluster_id;
    uint32_t epoch;
};

struct dataplane_worker {
    struct worker_core core;
    struct link_set links;
    struct copy_set copies;
    struct primary primary;
    struct refill refill;
    struct request_server server;
    struct batch_pool batches;
    struct reconciler reconciler;

    struct dataplane *dataplane;
    uint64_t ring_serial; /* of the ring that it has */
    uint64_t tick_ms, sweep_ms;
    uint64_t clocks_ms; /* when links next tell their peers the time */
    bool is_resuming;   /* its copies are a saved boot's, and no ring has admitted this one yet */
    bool has_loads;     /* that became ready since the last turn */
};

struct dataplane {
    struct dataplane_config config;
    struct dataplane_worker *workers[DATAPLANE_MAX_WORKERS];
    struct worker_core *cores[DATAPLANE_MAX_WORKERS];
    struct vnode *vnodes; /* NULL unless it is a cluster's member */
    _Atomic uint64_t lease_until_ms;
    _Atomic uint64_t ring_serial; /* counts publications */

    pthread_mutex_t ring_lock;
    struct ring *ring;
    uint64_t wall_us;

    struct saved_boot saved_boot;
    struct report_board reports;
    size_t buffer_limit_bytes; /* as it was asked for */
    struct budget budget;      /* away from what every batch reads, since large requests write it */
};

static inline struct dataplane_worker *worker_of_link(const struct link *link) {
    return CONTAINER_OF(link->core, struct dataplane_worker, core);
}
