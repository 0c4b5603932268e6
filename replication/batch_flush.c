/* A flush in a cluster: an inner batch writes it to every vnode, a batch at a time. */
#include "replication/batch_internal.h"

/* The client's job keeps the state: `position` is the next vnode, `result` the worst so far, and
 * `inner` the batch. */

static bool note_result(void *context, uint32_t index, const struct request *request,
                        const struct result *result) {
    (void)index;
    (void)request;
    struct job *job = context;
    if (result->status != STATUS_OK) job->result.status = result->status;
    return true;
}

static void add_batch(struct job *job) {
    struct batch *inner = job->inner;
    for (struct request *request;
         job->position < inner->lane->config->vnodes && (request = batch_next(inner));) {
        *request = (struct request){.key = {.data = "", .vnode = (uint16_t)job->position++},
                                    .op = OP_FLUSH,
                                    .ttl_s = job->request.ttl_s};
        batch_add(inner, request);
        inner->jobs[inner->count - 1].deadline_ms = job->deadline_ms;
    }
    inner->started_ms = job->born_ms;
    inner->moved_ms = inner->lane->now_ms;
    inner->timed_out = job->result.status != STATUS_OK;
}

static void go_on(void *context) {
    struct job *job = context;
    struct dataplane_worker *lane = job->inner->lane;
    while (batch_run(job->inner, lane->now_ms) == BATCH_DONE) {
        if (job->position == lane->config->vnodes) {
            job->inner->spreads_flush = false;
            batch_close(job->inner);
            job_finish(lane, job, JOB_ANSWERED);
            return;
        }
        add_batch(job);
    }
}

COLD void batch_spread_flush(struct job *job) {
    static const struct batch_host host = {note_result, go_on};
    struct dataplane_worker *lane = job->batch->lane;

    job->position = 0;
    job->result = (struct result){.status = STATUS_OK};
    job->inner = batch_open(lane, &host, job);
    job->inner->spreads_flush = true;
    batch_make_ready(job->inner);
}
