/* One worker's life, and its turn of the event loop. */
#include "replication/batch_internal.h"
#include "replication/primary.h"
#include "replication/refill.h"
#include "replication/review.h"
#include "replication/serve.h"

#include <stdlib.h>

enum { SWEEP_EVERY_MS = 100 };

struct dataplane_worker *lane_create(struct dataplane *group, uint32_t index, uint64_t now_ms) {
    const struct dataplane_config *config = &group->config;
    struct dataplane_worker *lane = must_calloc(1, sizeof *lane);
    lane->group = group;
    lane->config = config;
    lane->store = config->store;
    lane->index = index;
    lane->owner_count = lane_count_owners(config->count);
    lane->now_ms = lane->leased_to_ms = now_ms;
    lane->awake_ms = TICK_MS;
    lane->review_ms = lane->batches_wake_ms = UINT64_MAX;
    lane->share.budget = &group->budget;
    lane->credit_bytes = CREDIT_BYTES;
    pace_init(&lane->pace);
    pthread_mutex_init(&lane->mail_lock, NULL);
    if (!config->clustered) return lane;
    lane->readable = must_calloc(config->vnodes, sizeof *lane->readable);
    lane->vnodes = group->vnodes;
    return lane;
}

void lane_destroy(struct dataplane_worker *lane) {
    batch_free_all(lane);
    serve_free_jobs(lane);
    link_free_all(lane);
    ring_drop(lane->ring);
    free(lane->readable);
    pthread_mutex_destroy(&lane->mail_lock);
    free(lane);
}

struct budget_share *dataplane_worker_budget_share(struct dataplane_worker *lane) {
    return &lane->share;
}

void dataplane_worker_free_spares(struct dataplane_worker *lane) {
    batch_free_spares(lane);
}

static void adopt_ring(struct dataplane_worker *lane) {
    struct dataplane *group = lane->group;
    struct ring *old = lane->ring;
    pthread_mutex_lock(&group->lock);
    lane->ring = ring_hold(group->ring);
    lane->ring_serial = atomic_load(&group->ring_serial);
    lane->wall_us = group->wall_us;
    pthread_mutex_unlock(&group->lock);

    bool afresh = !old || old->cluster_id != lane->ring->cluster_id;
    if (!lane->epoch_unreported && (afresh || old->epoch != lane->ring->epoch)) {
        lane->epoch_unreported = true;
        lane->epoch_applied_ms = lane->now_ms;
    }
    ring_drop(old);
    link_follow_ring(lane, afresh);
    vnode_follow_ring(lane, afresh);
    lane_review_by(lane, 0);
    lane->room_freed = true;
    batch_wake_parked(lane);
}

static void tick(struct dataplane_worker *lane) {
    lane->tick_ms = lane->now_ms + TICK_MS;
    lane->awake_ms += TICK_MS;
    lane->ticking = link_tick_all(lane) || budget_is_tight(lane->share.budget);
    review_stalls(lane);
    if (lane->needs_sweep && lane->now_ms >= lane->sweep_ms) {
        lane->sweep_ms = lane->now_ms + SWEEP_EVERY_MS;
        primary_sweep(lane);
    }
    lane->room_freed = true;
    lane->ticking |= lane->needs_sweep || lane->held.first;
}

uint64_t dataplane_worker_turn(struct dataplane_worker *lane, uint64_t now_ms) {
    if (!lane->config->clustered) return UINT64_MAX;
    lane->now_ms = MAX_OF(lane->now_ms, now_ms);
    if (atomic_load(&lane->group->ring_serial) != lane->ring_serial) adopt_ring(lane);
    lane_observe(lane, now_ms); /* after the ring: a new cluster's comes with no lease */
    job_collect_mail(lane);
    if (lane->ticking && lane->now_ms >= lane->tick_ms) tick(lane);
    if (lane->now_ms >= lane->clocks_ms) link_tell_clocks(lane);
    review_epoch(lane);
    if (lane->now_ms >= lane->review_ms) review_vnodes(lane);
    if (lane->room_freed && lane->held.first) primary_release_held(lane);
    lane->room_freed = false;
    batch_resume_all(lane);
    uint64_t next_ms = refill_step(lane);

    if (lane->ticking) next_ms = MIN_OF(next_ms, lane->tick_ms);
    next_ms = MIN_OF(next_ms, lane->clocks_ms);
    next_ms = MIN_OF(next_ms, MIN_OF(lane->review_ms, lane->batches_wake_ms));
    return MAX_OF(next_ms, now_ms);
}

void dataplane_worker_note_batch(struct dataplane_worker *lane, uint64_t took_ns) {
    lane->answered_ms = lane->now_ms;
    pace_note_batch(&lane->pace, took_ns, lane->refills);
}

bool dataplane_worker_has_output(const struct dataplane_worker *lane) {
    return lane->unsent || lane->has_outgoing;
}

void dataplane_worker_send(struct dataplane_worker *lane, uint32_t most_links) {
    job_post_mail(lane);
    link_send_some(lane, most_links);
}

NOINLINE uint32_t lane_peek_size(const struct dataplane_worker *lane, const struct key *key) {
    struct record record;
    store_lock(lane->store, key->vnode);
    store_export(lane->store, key, lane->now_ms, &record);
    store_unlock(lane->store, key->vnode);
    return record.value.size;
}

uint64_t dataplane_worker_count_primary_items(struct dataplane_worker *lane) {
    uint64_t items = 0;
    for (uint32_t vnode = 0; vnode < lane->config->vnodes; vnode++) {
        if (lane->config->clustered && !lane_is_named_primary(lane, vnode)) continue;
        store_lock(lane->store, vnode);
        items += store_count_items(lane->store, vnode);
        store_unlock(lane->store, vnode);
    }
    return items;
}

uint32_t dataplane_worker_max_value_bytes(const struct dataplane_worker *worker) {
    return worker->ring ? worker->ring->max_value_bytes : worker->config->max_value_bytes;
}
