#include "replication/dispatch/batch_flush.h"

#include "replication/dispatch/batch_pool.h"

/* The client's job keeps the state: `seq` is the next vnode, and `result` the last failure. */

static bool note_result(void *context, uint32_t index, const struct request *request,
                        const struct result *result) {
    (void)index;
    (void)request;
    struct job *job = context;
    if (result->status != STATUS_OK) job->result.status = result->status;
    return true;
}

static void add_batch(struct job *job) {
    struct batch *inner = job->client.inner;
    for (struct request *request;
         job->seq < inner->core->config->vnodes && (request = batch_next(inner));) {
        *request = (struct request){.key = {.data = "", .vnode = (uint16_t)job->seq++},
                                    .op = OP_FLUSH,
                                    .options = job->request.options & REQUEST_IMPORT,
                                    .flags = job->request.flags,
                                    .ttl_s = job->request.ttl_s};
        batch_add(inner, request);
        inner->jobs[inner->count - 1].deadline_ms = job->deadline_ms;
    }
    inner->started_ms = job->born_ms;
    inner->moved_ms = inner->core->now_ms;
    inner->timed_out = job->result.status == STATUS_UNAVAILABLE;
}

static void go_on(void *context) {
    struct job *job = context;
    struct worker_core *core = job->client.inner->core;
    while (batch_run(job->client.inner, core->now_ms) == BATCH_DONE) {
        if (job->seq == core->config->vnodes) {
            job->client.inner->spreads_flush = false;
            batch_close(job->client.inner);
            job_finish(core, job, JOB_ANSWERED);
            return;
        }
        add_batch(job);
    }
}

COLD void batch_spread_flush(struct job *job) {
    static const struct batch_host host = {note_result, go_on};
    job->seq = 0;
    job->result = (struct result){.status = STATUS_OK};
    job->client.inner = batch_pool_take(job->client.batch->pool, &host, job);
    job->client.inner->spreads_flush = true;
    batch_make_ready(job->client.inner);
}
