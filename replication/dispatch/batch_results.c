#include "replication/dispatch/batch_results.h"

#include "replication/dispatch/batch_pool.h"

/* The job's result is complete, and it holds whatever bytes the result has. */
static void mark_done(struct batch *batch, struct job *job) {
    CHECK(job->client.state != JOB_DONE);
    if (UNLIKELY(job->request.load)) job_drop_load(job);
    job->client.state = JOB_DONE;
    batch->idle_groups = 0;
    stage_add(&batch->stage, job);
}

NOINLINE FLATTEN void batch_stage(struct batch *batch, struct job *job,
                                  const struct result *result) {
    stage_copy(&batch->stage, job, result);
    mark_done(batch, job);
}

void batch_answer_staged(struct batch *batch) {
    while (batch->stage.count && !batch->paused) {
        struct job *job = &batch->jobs[batch->answered];
        if (job->client.state != JOB_DONE) return;
        batch_note_progress(batch);
        batch_tell_host(batch, job, stage_read(&batch->stage, job));
        stage_remove(&batch->stage, job);
    }
}

/* Waiting is pointless once the node has had no lease for as long as a request may wait. */
bool batch_is_hopeless(const struct batch *batch, const struct job *job) {
    const struct worker_core *core = batch->core;
    return batch->timed_out || core->now_ms >= job->deadline_ms ||
           core->now_ms >= core->leased_to_ms + core->config->request_timeout_ms;
}

COLD void batch_give_up(struct batch *batch, struct job *job) {
    batch->timed_out |= batch->core->now_ms >= job->deadline_ms;
    core_count(batch->core, COUNTER_REQUEST_TIMEOUTS, !batch->spreads_flush);
    bool is_read = request_is_read(&job->request);
    job->result = (struct result){.status = is_read ? STATUS_MISS : STATUS_UNAVAILABLE};
    mark_done(batch, job);
}

static struct batch *land(struct job *job) {
    struct batch *batch = job->client.batch;
    CHECK(job->client.state == JOB_IN_FLIGHT);
    if (UNLIKELY(job->room_bytes)) stage_release(&batch->stage, job);
    job->client.state = JOB_READY;
    if (!--batch->in_flight && !batch->running) batch_make_ready(batch);
    return batch;
}

/* The job is to be tried again with room for a value of this size, if that is more than it had. */
static void defer(struct job *job, uint32_t size) {
    job->deadline_ms = 0;
    job->room_bytes = MAX_OF(job->room_bytes, size);
}

void batch_take_back(struct job *job) {
    struct batch *batch = land(job);
    switch (job->outcome) {
    case JOB_ANSWERED:
        if (LIKELY(job->result.status != STATUS_UNAVAILABLE))
            mark_done(batch, job);
        else
            batch_give_up(batch, job);
        break;
    case JOB_RETRY:
        job->client.retries++;
        if (batch_is_hopeless(batch, job)) batch_give_up(batch, job);
        break;
    case JOB_DEFERRED:
        defer(job, job->result.value.size);
        break;
    default:
        CHECK(job->outcome == JOB_LOADED && job->request.load);
    }
}

/* A read can be made again, so its value need not be kept. A write has had room set aside. */
static bool can_keep(const struct batch *batch, const struct job *job,
                     const struct result *result) {
    uint32_t size = result->value.size;
    return LIKELY(!budget_is_tight(batch->stage.share->budget)) ||
           !(result->marks & RESULT_BYTES) || size <= job->room_bytes || job_is_write(job) ||
           stage_has_room(&batch->stage, size, batch_is_next(batch, job));
}

void batch_take_reply(struct job *job, const struct result *result) {
    struct batch *batch = land(job);
    if (UNLIKELY(result->status == STATUS_NEEDS_WRITE))
        job->needs_write = true;
    else if (UNLIKELY(result->status == STATUS_UNAVAILABLE))
        batch_give_up(batch, job);
    else if (can_keep(batch, job, result))
        batch_stage(batch, job, result);
    else
        defer(job, result->value.size);
}
