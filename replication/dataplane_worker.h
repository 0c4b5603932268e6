/* What a worker thread's event loop calls. dataplane.h gives the rules for threads and time. */
#pragma once

#include "base/budget.h"
#include "replication/core/config.h"
#include "replication/dispatch/batch.h"

struct dataplane_worker;

/* `host` must outlive the batch. */
struct batch *dataplane_worker_open_batch(struct dataplane_worker *worker,
                                          const struct batch_host *host, void *context);

/* Ends a turn of the event loop: takes work from other workers, resumes batches, runs timers and
 * refill. Call it before every wait for events. Returns when to call it again if nothing happens:
 * `now_ms` if it has more to do, or UINT64_MAX. */
uint64_t dataplane_worker_turn(struct dataplane_worker *worker, uint64_t now_ms);

/* Sends what has built up for other workers, and on up to `most_links`. Call it after
 * dataplane_worker_turn. The loop must not sleep until dataplane_worker_has_output is false, which
 * only dataplane_worker_send makes it. */
bool dataplane_worker_has_output(const struct dataplane_worker *worker);
void dataplane_worker_send(struct dataplane_worker *worker, uint32_t most_links);

/* A load that the host's `load` did not finish at once is now ready, or has taken too long.
 * This calls load_finish, and the next turn goes on. */
void dataplane_worker_loaded(struct dataplane_worker *worker, struct load *load);

/* How long a client's batch took to answer. Rebalancing slows down if it makes them slow. */
void dataplane_worker_note_batch(struct dataplane_worker *worker, uint64_t took_ns);

struct budget_share *dataplane_worker_budget_share(struct dataplane_worker *worker);

/* Frees what the worker keeps for reuse. */
void dataplane_worker_free_spares(struct dataplane_worker *worker);

/* The largest value that clients may store now. */
uint32_t dataplane_worker_max_value_bytes(const struct dataplane_worker *worker);

/* Whether this is that boot, and has that copy of the vnode, and may read it at `now_ms`, and no
 * worker can have a later ring. Between two times when it holds, the copy has not been wiped. */
bool dataplane_worker_may_scan(struct dataplane_worker *worker, uint32_t vnode, uint64_t boot_id,
                               uint32_t replica_epoch, uint64_t now_ms);

/* Items in the vnodes whose primary is this node; every item, outside a cluster. */
uint64_t dataplane_worker_count_primary_items(struct dataplane_worker *worker);
