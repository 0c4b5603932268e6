/* A worker's batches: reuse, sleep and waking. */
#include "replication/batch_internal.h"

#include <stdlib.h>

enum {
    MAX_SPARE_BATCHS = 128,
    SPARE_STAGE_BYTES = 16 << 10,
    LARGE_SPARE_BATCHS = 4, /* the others keep only small buffers */
    SMALL_JOBS = 128,
    WAKE_GRAIN_MS = 2,
};

COLD static struct batch *create_batch(struct dataplane_worker *lane) {
    struct batch *batch = must_calloc(1, sizeof *batch);
    batch->lane = lane;
    batch->stage.share = &lane->share;
    batch->wake_ms = UINT64_MAX;
    batch->next = lane->batches;
    if (batch->next) batch->next->previous = batch;
    lane->batches = batch;
    return batch;
}

struct batch *batch_open(struct dataplane_worker *lane, const struct batch_host *host,
                         void *context) {
    struct batch *batch = lane->spare_batches;
    if (LIKELY(batch)) {
        lane->spare_batches = batch->next_spare;
        lane->spare_batch_count--;
    } else {
        batch = create_batch(lane);
    }
    batch->host = host;
    batch->context = context;
    return batch;
}

static void free_batch(struct batch *batch) {
    *(batch->previous ? &batch->previous->next : &batch->lane->batches) = batch->next;
    if (batch->next) batch->next->previous = batch->previous;
    for (uint32_t i = batch->answered; i < batch->count; i++)
        if (batch->jobs[i].state != JOB_READY) blob_drop(batch->jobs[i].result.value.blob);
    free(batch->jobs);
    buffer_free(&batch->stage.small);
    free(batch);
}

void batch_close(struct batch *batch) {
    struct dataplane_worker *lane = batch->lane;
    CHECK(!batch->in_flight && !batch->answered);
    batch->count = 0;
    if (lane->spare_batch_count >= LARGE_SPARE_BATCHS) {
        if (!batch->listed &&
            (lane->spare_batch_count >= MAX_SPARE_BATCHS || budget_is_tight(lane->share.budget))) {
            free_batch(batch);
            return;
        }
        if (batch->stage.small.capacity > SPARE_STAGE_BYTES) buffer_free(&batch->stage.small);
        if (batch->capacity > SMALL_JOBS) {
            batch->capacity = SMALL_JOBS;
            batch->jobs = must_realloc(batch->jobs, SMALL_JOBS, sizeof *batch->jobs);
        }
    }
    batch->next_spare = lane->spare_batches;
    lane->spare_batches = batch;
    lane->spare_batch_count++;
}

void batch_free_spares(struct dataplane_worker *lane) {
    for (struct batch **at = &lane->spare_batches; *at;) {
        struct batch *batch = *at;
        if (batch->listed) {
            at = &batch->next_spare;
            continue;
        }
        *at = batch->next_spare;
        lane->spare_batch_count--;
        free_batch(batch);
    }
}

void batch_free_all(struct dataplane_worker *lane) {
    for (struct batch *batch = lane->batches, *next; batch; batch = next) {
        next = batch->next;
        free_batch(batch);
    }
}

void batch_make_ready(struct batch *batch) {
    struct dataplane_worker *lane = batch->lane;
    batch->ready = true;
    batch->wake_ms = UINT64_MAX;
    if (batch->listed) return;
    batch->listed = true;
    batch->next_ready = NULL;
    *(lane->first_ready ? &lane->last_ready->next_ready : &lane->first_ready) = batch;
    lane->last_ready = batch;
}

void batch_sleep(struct batch *batch, uint64_t wake_ms) {
    batch->wake_ms = wake_ms;
    batch->lane->batches_wake_ms = MIN_OF(batch->lane->batches_wake_ms, wake_ms);
}

void batch_wake_parked(struct dataplane_worker *lane) {
    for (struct batch *batch = lane->batches; batch; batch = batch->next)
        if (batch->wake_ms != UINT64_MAX && !batch->in_flight) batch_make_ready(batch);
}

static void wake_sleepers(struct dataplane_worker *lane) {
    uint64_t next_ms = UINT64_MAX;
    for (struct batch *batch = lane->batches; batch; batch = batch->next) {
        if (batch->wake_ms <= lane->now_ms) {
            batch->slow = true;
            batch_make_ready(batch);
        }
        next_ms = MIN_OF(next_ms, batch->wake_ms);
    }
    lane->batches_wake_ms = MAX_OF(next_ms, lane->now_ms + WAKE_GRAIN_MS);
}

void batch_resume_all(struct dataplane_worker *lane) {
    if (lane->now_ms >= lane->batches_wake_ms) wake_sleepers(lane);
    while (lane->first_ready) {
        struct batch *batch = lane->first_ready;
        lane->first_ready = batch->next_ready;
        batch->listed = false;
        if (!batch->ready) continue;
        batch->ready = false;
        batch->host->resume(batch->context);
    }
}
