/* A flush in a cluster: an inner session writes it to every vnode, a batch at a time. */
#include "replication/session_internal.h"

/* The client's job keeps the state: `position` is the next vnode, `result` the worst so far, and
 * `inner` the session. */

static bool note_result(void *context, uint32_t index, const struct request *request,
                        const struct result *result) {
    (void)index;
    (void)request;
    struct job *job = context;
    if (result->status != STATUS_OK) job->result.status = result->status;
    return true;
}

static void add_batch(struct job *job) {
    struct session *inner = job->inner;
    for (struct request *request;
         job->position < inner->lane->config->vnodes && (request = session_next(inner));) {
        *request = (struct request){.key = {.data = "", .vnode = (uint16_t)job->position++},
                                    .op = OP_FLUSH,
                                    .ttl_s = job->request.ttl_s};
        session_add(inner, request);
        inner->jobs[inner->count - 1].deadline_ms = job->deadline_ms;
    }
    inner->started_ms = job->born_ms;
    inner->moved_ms = inner->lane->now_ms;
    inner->timed_out = job->result.status != STATUS_OK;
}

static void go_on(void *context) {
    struct job *job = context;
    struct lane *lane = job->inner->lane;
    while (session_run(job->inner, lane->now_ms) == SESSION_DONE) {
        if (job->position == lane->config->vnodes) {
            job->inner->spreads_flush = false;
            session_close(job->inner);
            job_finish(lane, job, JOB_ANSWERED);
            return;
        }
        add_batch(job);
    }
}

COLD void session_spread_flush(struct job *job) {
    static const struct session_host host = {note_result, go_on};
    struct lane *lane = job->session->lane;

    job->position = 0;
    job->result = (struct result){.status = STATUS_OK};
    job->inner = session_open(lane, &host, job);
    job->inner->spreads_flush = true;
    session_make_ready(job->inner);
}
