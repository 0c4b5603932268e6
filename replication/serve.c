#include "replication/serve.h"

#include "replication/forward.h"
#include "replication/primary.h"

#include <stdlib.h>

/* How many bytes of values one batch gets at a time. Its node must hold them until the client
 * reads. */
enum { BATCH_REPLY_BYTES = 1 << 20 };

static uint64_t take_request(struct link *link) {
    link->lane->served_ms = link->lane->now_ms;
    return link->requests_served++;
}

void serve_read(struct link *link, const struct request *request) {
    uint64_t id = take_request(link);
    struct lane *lane = link->lane;
    uint32_t vnode = request->key.vnode;
    link_send_soon(link);
    if (!lane_may_read(lane, vnode) || outbox_size(&link->outbox) >= LINK_BACKLOG_BYTES) {
        message_send_reply(link, id, JOB_BOUNCED, NULL);
        return;
    }
    if (link->frame_reply_bytes >= BATCH_REPLY_BYTES) {
        message_send_reply(link, id, JOB_DEFERRED, NULL);
        return;
    }
    struct result result;
    store_lock(lane->store, vnode);
    store_read(lane->store, request, lane->now_ms, &result);
    message_send_reply(link, id, JOB_ANSWERED, &result);
    store_unlock(lane->store, vnode);
    if (result.marks & RESULT_BYTES) link->frame_reply_bytes += result.value.size;
    if (result.marks & RESULT_HINT) forward_hint(lane, &request->key);
}

static struct job *take_job(struct lane *lane) {
    struct job *job = lane->spare_jobs;
    if (job) {
        lane->spare_jobs = job->next;
        return job;
    }
    job = must_calloc(1, sizeof *job);
    buffer_append(&lane->peer_jobs, (const void *)&job, sizeof(struct job *));
    return job;
}

/* Frees what the job holds. */
static void empty_job(struct job *job) {
    blob_drop(job->result.value.blob);
    job->result.value.blob = NULL;
    if (!job->copied) return;
    free(job->copied);
    job->copied = NULL;
}

void serve_write(struct link *link, const struct request *request, uint32_t ticket) {
    struct lane *lane = link->lane;
    struct job *job = take_job(lane);
    job->request = *request;
    job->link = link;
    job->ticket = ticket;
    job->id = take_request(link);
    job->origin = (uint8_t)lane->index;
    job->deadline_ms = lane->now_ms + lane->config->request_timeout_ms;
    link->jobs++;
    primary_submit(lane, job);
}

void serve_take_back(struct job *job) {
    struct link *link = job->link;
    if (!link->closed) {
        message_send_reply(link, job->id, job->outcome, &job->result);
        bool was_relayed =
            job->ticket && job->outcome == JOB_ANSWERED && job->result.status != STATUS_UNAVAILABLE;
        if (was_relayed)
            link_send_later(link);
        else
            link_send_soon(link);
    }
    link->jobs--;
    empty_job(job);
    job->next = link->lane->spare_jobs;
    link->lane->spare_jobs = job;
}

void serve_hint(struct lane *lane, const struct key *key) {
    store_lock(lane->store, key->vnode);
    store_hint(lane->store, key, lane->now_ms);
    store_unlock(lane->store, key->vnode);
}

void serve_free_jobs(struct lane *lane) {
    struct job **jobs = (struct job **)(void *)buffer_data(&lane->peer_jobs);
    for (size_t i = 0; i < buffer_size(&lane->peer_jobs) / sizeof(struct job *); i++) {
        empty_job(jobs[i]);
        free(jobs[i]);
    }
    buffer_free(&lane->peer_jobs);
}
