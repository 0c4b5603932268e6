#include "replication/dispatch/batch_pool.h"

#include "replication/copies/primary.h"

#include <stdlib.h>

enum {
    MOST_SPARES = 128,
    LARGE_SPARES = 4, /* the others keep only small buffers */
    SPARE_STAGE_BYTES = 16 << 10,
    SMALL_JOBS = 128,
    WAKE_GRAIN_MS = 2,
};

void batch_pool_init(struct batch_pool *pool, struct primary *primary) {
    pool->core = primary->copies->core;
    pool->links = primary->copies->links;
    pool->primary = primary;
    pool->wake_ms = UINT64_MAX;
    STAILQ_INIT(&pool->ready);
}

COLD static struct batch *create_batch(struct batch_pool *pool) {
    struct batch *batch = must_calloc(1, sizeof *batch);
    batch->core = pool->core;
    batch->pool = pool;
    batch->stage.share = &pool->core->share;
    batch->wake_ms = UINT64_MAX;
    LIST_INSERT_HEAD(&pool->all, batch, entry);
    return batch;
}

struct batch *batch_pool_take(struct batch_pool *pool, const struct batch_host *host,
                              void *context) {
    struct batch *batch = SLIST_FIRST(&pool->spares);
    if (LIKELY(batch)) {
        SLIST_REMOVE_HEAD(&pool->spares, spare_entry);
        pool->spare_count--;
    } else {
        batch = create_batch(pool);
    }
    batch->host = host;
    batch->context = context;
    return batch;
}

static void free_batch(struct batch *batch) {
    LIST_REMOVE(batch, entry);
    for (uint32_t i = batch->answered; i < batch->count; i++) {
        struct job *job = &batch->jobs[i];
        if (job->client.state != JOB_READY) blob_drop(job->result.value.blob);
        if (job->request.load) job_drop_load(job);
    }
    free(batch->jobs);
    buffer_free(&batch->stage.small);
    free(batch);
}

static void keep_spare(struct batch_pool *pool, struct batch *batch) {
    SLIST_INSERT_HEAD(&pool->spares, batch, spare_entry);
    pool->spare_count++;
}

void batch_close(struct batch *batch) {
    struct batch_pool *pool = batch->pool;
    CHECK(!batch->in_flight && !batch->answered);
    batch->count = 0;
    if (pool->spare_count >= LARGE_SPARES) {
        if (!batch->is_in_ready_queue &&
            (pool->spare_count >= MOST_SPARES || budget_is_tight(pool->core->share.budget))) {
            free_batch(batch);
            return;
        }
        if (batch->stage.small.capacity > SPARE_STAGE_BYTES) buffer_free(&batch->stage.small);
        if (batch->capacity > SMALL_JOBS) {
            batch->capacity = SMALL_JOBS;
            batch->jobs = must_realloc(batch->jobs, SMALL_JOBS, sizeof *batch->jobs);
        }
    }
    keep_spare(pool, batch);
}

void batch_pool_free_spares(struct batch_pool *pool) {
    struct batch *batch = SLIST_FIRST(&pool->spares);
    SLIST_INIT(&pool->spares);
    pool->spare_count = 0;
    for (struct batch *next = NULL; batch; batch = next) {
        next = SLIST_NEXT(batch, spare_entry);
        if (batch->is_in_ready_queue)
            keep_spare(pool, batch);
        else
            free_batch(batch);
    }
}

void batch_pool_free(struct batch_pool *pool) {
    for (struct batch *batch = LIST_FIRST(&pool->all), *next = NULL; batch; batch = next) {
        next = LIST_NEXT(batch, entry);
        free_batch(batch);
    }
}

void batch_make_ready(struct batch *batch) {
    batch->is_ready = true;
    batch->wake_ms = UINT64_MAX;
    if (batch->is_in_ready_queue) return;
    batch->is_in_ready_queue = true;
    STAILQ_INSERT_TAIL(&batch->pool->ready, batch, ready_entry);
}

void batch_sleep(struct batch *batch, uint64_t wake_ms) {
    batch->wake_ms = wake_ms;
    batch->pool->wake_ms = MIN_OF(batch->pool->wake_ms, wake_ms);
}

static void wake_blocked(struct batch_pool *pool) {
    pool->core->may_unblock = false;
    for (struct batch *batch = LIST_FIRST(&pool->all); batch; batch = LIST_NEXT(batch, entry))
        if (batch->wake_ms != UINT64_MAX && !batch->in_flight) batch_make_ready(batch);
}

static void wake_sleepers(struct batch_pool *pool) {
    uint64_t now_ms = pool->core->now_ms;
    uint64_t next_ms = UINT64_MAX;
    for (struct batch *batch = LIST_FIRST(&pool->all); batch; batch = LIST_NEXT(batch, entry)) {
        if (batch->wake_ms <= now_ms) {
            batch->slow = true;
            batch_make_ready(batch);
        }
        next_ms = MIN_OF(next_ms, batch->wake_ms);
    }
    pool->wake_ms = MAX_OF(next_ms, now_ms + WAKE_GRAIN_MS);
}

void batch_pool_resume(struct batch_pool *pool) {
    if (UNLIKELY(pool->core->may_unblock)) wake_blocked(pool);
    if (pool->core->now_ms >= pool->wake_ms) wake_sleepers(pool);
    for (struct batch *batch; (batch = STAILQ_FIRST(&pool->ready));) {
        STAILQ_REMOVE_HEAD(&pool->ready, ready_entry);
        batch->is_in_ready_queue = false;
        if (!batch->is_ready) continue;
        batch->is_ready = false;
        batch->host->resume(batch->context);
    }
}
