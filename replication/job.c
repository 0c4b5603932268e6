#include "replication/job.h"

#include "replication/batch_internal.h"
#include "replication/forward.h"
#include "replication/primary.h"
#include "replication/serve.h"

static void address_to(struct dataplane_worker *lane, uint32_t to, struct job *job,
                       bool returning) {
    job->returning = returning;
    job_queue_push(&lane->outgoing[to], job);
    lane->has_outgoing = true;
}

static void run_or_forward(struct dataplane_worker *lane, struct job *job) {
    uint16_t vnode = job->request.key.vnode;
    if (lane_is_named_primary(lane, vnode)) {
        primary_submit(lane, job);
        return;
    }
    struct link *link = forward_pick_primary(lane, vnode);
    if (link)
        forward_write(link, job);
    else
        job_finish(lane, job, JOB_BOUNCED);
}

NOINLINE void job_submit(struct dataplane_worker *lane, struct job *job) {
    uint32_t owner = lane_owner_of(lane, job->request.key.vnode);
    job->issued_ms = lane->now_ms;
    if (owner == lane->index)
        run_or_forward(lane, job);
    else
        address_to(lane, owner, job, false);
}

static void come_home(struct job *job) {
    if (job->batch)
        batch_take_back(job);
    else
        serve_take_back(job);
}

void job_finish(struct dataplane_worker *lane, struct job *job, enum job_outcome outcome) {
    job->outcome = (uint8_t)outcome;
    if (job->origin == lane->index) {
        come_home(job);
        return;
    }
    address_to(lane, job->origin, job, true);
}

void job_fail(struct dataplane_worker *lane, struct job *job) {
    blob_drop(job->result.value.blob);
    job->result = (struct result){.status = STATUS_UNAVAILABLE};
    job_finish(lane, job, JOB_ANSWERED);
}

void job_collect_mail(struct dataplane_worker *lane) {
    if (lane->config->count == 1) return;
    pthread_mutex_lock(&lane->mail_lock);
    struct job_queue mail = job_queue_take(&lane->mail);
    pthread_mutex_unlock(&lane->mail_lock);

    /* A job may be younger than this turn's clock reading, and the lease must be judged after it.
     */
    uint32_t turn = lane->prefetcher.added;
    for (const struct job *job = mail.first; job; job = job->next) {
        if (job->returning) continue;
        if (job->issued_ms > lane->now_ms) lane_observe(lane, job->issued_ms);
        lane->served_ms = lane->now_ms;
        prefetch_add(&lane->prefetcher, lane->store, &job->request.key);
        vnode_prefetch(lane, job->request.key.vnode);
    }
    lane->wave++;
    for (struct job *job; (job = job_queue_pop(&mail));) {
        if (job->returning) {
            come_home(job);
        } else {
            lane_reach(lane, turn++, &job->request.key);
            run_or_forward(lane, job);
        }
    }
    lane->wave++;
}

void job_post_mail(struct dataplane_worker *lane) {
    if (!lane->has_outgoing) return;
    lane->has_outgoing = false;
    for (uint32_t i = 0; i < lane->config->count; i++) {
        struct job_queue mail = job_queue_take(&lane->outgoing[i]);
        if (!mail.first) continue;
        struct dataplane_worker *to = lane->group->lanes[i];
        pthread_mutex_lock(&to->mail_lock);
        bool was_empty = !to->mail.first;
        *(was_empty ? &to->mail.first : &to->mail.last->next) = mail.first;
        to->mail.last = mail.last;
        pthread_mutex_unlock(&to->mail_lock);
        if (was_empty) to->host.wake(to->host.context);
    }
}
