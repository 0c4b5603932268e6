#include "replication/core/job.h"

#include <stdlib.h>
#include <string.h>

static void address_to(struct worker_core *core, uint32_t worker, struct job *job, bool returning) {
    CHECK(worker < core->config->count);
    job->returning = returning;
    task_chain_add(&core->outgoing[worker], &job->task);
    core->has_outgoing = true;
}

void job_lend(struct worker_core *core, struct job *job, uint32_t worker) {
    address_to(core, worker, job, false);
}

void job_finish(struct worker_core *core, struct job *job, enum job_outcome outcome) {
    if (UNLIKELY(job->is_parked)) job_drop_load(job);
    job->outcome = (uint8_t)outcome;
    if (job->origin == core->index)
        job->done(job);
    else
        address_to(core, job->origin, job, true);
}

void job_fail(struct worker_core *core, struct job *job) {
    blob_drop(job->result.value.blob);
    job->result = (struct result){.status = STATUS_UNAVAILABLE};
    job_finish(core, job, JOB_ANSWERED);
}

void jobs_post(struct worker_core *core) {
    if (!core->has_outgoing) return;
    core->has_outgoing = false;
    for (uint32_t i = 0; i < core->config->count; i++) {
        struct worker_core *to = core->siblings[i];
        if (task_queue_push_chain(&to->incoming, &core->outgoing[i]))
            to->host.wake(to->host.context);
    }
}

struct job_queue jobs_take_posted(struct worker_core *core) {
    if (task_queue_is_empty(&core->incoming)) return (struct job_queue){0};
    return (struct job_queue){.first = task_queue_take_all(&core->incoming)};
}

static size_t kept_bytes(const struct job *job) {
    return sizeof *job + job->request.key.size + job->request.value_size;
}

bool job_keep_request(struct worker_core *core, struct job *job, enum budget_level level) {
    CHECK(job->link);
    if (job->peer.copied) return true;
    struct request *request = &job->request;
    job->peer.lacked_memory = !budget_has_room(core->share.budget, level, kept_bytes(job));
    if (job->peer.lacked_memory) return false;
    budget_hold(&core->share, &core->copied_bytes, core->copied_bytes + kept_bytes(job));
    job->peer.copied = must_realloc(NULL, 1, (size_t)request->key.size + request->value_size + 1);
    char *value = mempcpy(job->peer.copied, request->key.data, request->key.size);
    if (request->value_size) memcpy(value, request->value, request->value_size);
    request->key.data = job->peer.copied;
    request->value = value;
    return true;
}

void job_free_request(struct worker_core *core, struct job *job) {
    CHECK(job->peer.copied && core->copied_bytes >= kept_bytes(job));
    budget_hold(&core->share, &core->copied_bytes, core->copied_bytes - kept_bytes(job));
    free(job->peer.copied);
    job->peer.copied = NULL;
}

_Static_assert(RING_COPY_SLOTS <= 8, "each copy has a bit");

static void forget_other_epoch(const struct worker_core *core, struct job *job) {
    if (!job->client.unreadable_copies || job->client.unreadable_epoch == core->ring->epoch) return;
    job->client.unreadable_copies = 0;
    job->is_unreadable = false;
}

COLD void job_note_unreadable(const struct worker_core *core, struct job *job, uint16_t member) {
    forget_other_epoch(core, job);
    const struct placement *placement = &core->ring->current[job->request.key.vnode];
    const struct ring_copy *copy = placement_find(placement, member);
    if (!copy) return;
    job->client.unreadable_copies |= (uint8_t)(1U << (copy - placement->copies));
    job->client.unreadable_epoch = core->ring->epoch;
    job->is_unreadable |= member == core->ring->self;
}

COLD bool job_may_be_readable(const struct worker_core *core, struct job *job) {
    forget_other_epoch(core, job);
    const struct placement *placement = &core->ring->current[job->request.key.vnode];
    for (uint32_t i = 0; i < placement->count; i++)
        if (placement->copies[i].in_sync && !(job->client.unreadable_copies >> i & 1)) return true;
    return !job->client.unreadable_copies;
}

static void note_loaded(struct load *load) {
    struct job *job = load->waiter;
    CHECK(job->is_parked && job->request.load == load);
    job->is_parked = false;
}

NOINLINE bool job_load(struct worker_core *core, struct job *job, struct load *load) {
    CHECK(!job->is_parked);
    load_drop(job->request.load);
    job->request.load = load;
    load->waiter = job;
    load->on_ready = note_loaded;
    job->is_parked = !core->host.load(core->host.context, load);
    return !job->is_parked;
}

NOINLINE void job_drop_load(struct job *job) {
    CHECK(job->request.load);
    load_drop(job->request.load);
    job->request.load = NULL;
    job->is_parked = false;
}

void jobs_unpark(struct worker_core *core, struct job_queue *parked) {
    struct job_queue all = job_queue_take(parked);
    for (struct job *job; (job = job_queue_pop(&all));) {
        if (!job->is_parked)
            job_finish(core, job, JOB_LOADED);
        else if (job->deadline_ms <= core->now_ms)
            job_finish(core, job, JOB_RETRY);
        else
            job_queue_push(parked, job);
    }
    if (parked->first) core_want_tick(core);
}
