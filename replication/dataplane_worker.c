#include "replication/copies/backup.h"
#include "replication/copies/commit.h"
#include "replication/copies/roles.h"
#include "replication/dataplane_state.h"
#include "replication/dispatch/batch_pool.h"
#include "replication/dispatch/route.h"
#include "replication/link_upkeep.h"

struct batch *dataplane_worker_open_batch(struct dataplane_worker *worker,
                                          const struct batch_host *host, void *context) {
    return batch_pool_take(&worker->batches, host, context);
}

/* Epochs can repeat if data directories are restored, so a ring must be newer than the file. */
static bool may_resume(const struct saved_boot *saved, const struct ring *ring) {
    return ring->members[ring->self].has_resumed && ring->cluster_id == saved->cluster_id &&
           ring->epoch > saved->epoch;
}

static void adopt_ring(struct dataplane_worker *worker) {
    struct dataplane *dataplane = worker->dataplane;
    struct worker_core *core = &worker->core;
    struct ring *old = core->ring;
    pthread_mutex_lock(&dataplane->ring_lock);
    core->ring = ring_hold(dataplane->ring);
    core->wall_us = dataplane->wall_us;
    worker->ring_serial = atomic_load(&dataplane->ring_serial);
    pthread_mutex_unlock(&dataplane->ring_lock);

    bool afresh = !old || old->cluster_id != core->ring->cluster_id;
    if (afresh || old->epoch != core->ring->epoch) reconcile_note_epoch(&worker->reconciler);
    ring_drop(old);
    core_follow_ring(core);
    links_follow_ring(&worker->links, afresh);
    link_upkeep_forget_ended(worker);
    if (worker->is_resuming) {
        if (core->ring->self == RING_NOBODY) return;
        worker->is_resuming = false;
        afresh = !may_resume(&dataplane->saved_boot, core->ring);
    }
    roles_follow_ring(&worker->copies, afresh);
}

static void unpark(struct dataplane_worker *worker) {
    worker->has_loads = false;
    worker->copies.may_release = true;
    jobs_unpark(&worker->core, &worker->batches.parked);
    jobs_unpark(&worker->core, &worker->server.parked);
}

/* Each part that still waits for something asks for the next tick. */
static void tick(struct dataplane_worker *worker) {
    struct worker_core *core = &worker->core;
    worker->tick_ms = core->now_ms + TICK_MS;
    core->awake_ms += TICK_MS;
    core->wants_tick = budget_is_tight(core->share.budget);
    link_upkeep_tick(worker);
    reconcile_tick(&worker->reconciler);
    if (worker->copies.needs_sweep && core->now_ms >= worker->sweep_ms) {
        worker->sweep_ms = core->now_ms + SWEEP_EVERY_MS;
        commit_sweep(&worker->copies);
    }
    unpark(worker);
    if (worker->copies.needs_sweep || worker->primary.held.first) core_want_tick(core);
}

uint64_t dataplane_worker_turn(struct dataplane_worker *worker, uint64_t now_ms) {
    struct worker_core *core = &worker->core;
    core->now_ms = MAX_OF(core->now_ms, now_ms);
    if (atomic_load(&worker->dataplane->ring_serial) != worker->ring_serial) adopt_ring(worker);
    core_observe(core, now_ms); /* after the ring: a new cluster's comes with no lease */
    route_posted_jobs(&worker->primary);
    if (core->wants_tick && core->now_ms >= worker->tick_ms) tick(worker);
    if (UNLIKELY(worker->has_loads)) unpark(worker);
    if (core->now_ms >= worker->clocks_ms) link_upkeep_tell_clocks(worker);
    reconcile_turn(&worker->reconciler);
    if (worker->copies.may_release && worker->primary.held.first)
        primary_release_held(&worker->primary);
    worker->copies.may_release = false;
    batch_pool_resume(&worker->batches);
    uint64_t next_ms = refill_step(&worker->refill);
    uint64_t resume_ms = backup_resume_fills(&worker->links);

    if (core->wants_tick) next_ms = MIN_OF(next_ms, worker->tick_ms);
    next_ms = MIN_OF(next_ms, MIN_OF(resume_ms, worker->clocks_ms));
    next_ms = MIN_OF(next_ms, MIN_OF(worker->copies.reconcile_ms, worker->batches.wake_ms));
    return MAX_OF(next_ms, now_ms);
}

bool dataplane_worker_has_output(const struct dataplane_worker *worker) {
    return !STAILQ_EMPTY(&worker->links.unsent) || worker->core.has_outgoing;
}

void dataplane_worker_send(struct dataplane_worker *worker, uint32_t most_links) {
    jobs_post(&worker->core);
    link_upkeep_send(worker, most_links);
}

void dataplane_worker_loaded(struct dataplane_worker *worker, struct load *load) {
    load_finish(load);
    worker->has_loads = true;
}

void dataplane_worker_note_batch(struct dataplane_worker *worker, uint64_t took_ns) {
    refill_note_batch(&worker->refill, took_ns);
}

struct budget_share *dataplane_worker_budget_share(struct dataplane_worker *worker) {
    return &worker->core.share;
}

void dataplane_worker_free_spares(struct dataplane_worker *worker) {
    batch_pool_free_spares(&worker->batches);
    serve_free_spares(&worker->server);
}

uint32_t dataplane_worker_max_value_bytes(const struct dataplane_worker *worker) {
    const struct worker_core *core = &worker->core;
    return core->ring ? core->ring->max_value_bytes : core->config->max_value_bytes;
}

bool dataplane_worker_may_scan(struct dataplane_worker *worker, uint32_t vnode, uint64_t boot_id,
                               uint32_t replica_epoch, uint64_t now_ms) {
    struct worker_core *core = &worker->core;
    const struct ring *ring = core->ring;
    core_observe(core, now_ms);
    return core_may_read(core, vnode) && ring->members[ring->self].boot_id == boot_id &&
           placement_find(&ring->current[vnode], ring->self)->replica_epoch == replica_epoch &&
           atomic_load(&worker->dataplane->ring_serial) == worker->ring_serial;
}

uint64_t dataplane_worker_count_primary_items(struct dataplane_worker *worker) {
    const struct worker_core *core = &worker->core;
    uint64_t items = 0;
    for (uint32_t vnode = 0; vnode < core->config->vnodes; vnode++) {
        if (!core->is_alone && !core_is_named_primary(core, vnode)) continue;
        store_lock(core->store, vnode);
        items += store_count_items(core->store, vnode);
        store_unlock(core->store, vnode);
    }
    return items;
}
