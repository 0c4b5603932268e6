#include "replication/serve.h"

#include "replication/forward.h"
#include "replication/primary.h"

#include <stdlib.h>

/* How many bytes of values one batch gets at a time. Its node must hold them until the client
 * reads. */
enum { BATCH_REPLY_BYTES = 1 << 20, FRUGAL_REPLY_BYTES = 4 << 10 };

static uint64_t take_request(struct link *link) {
    link->lane->served_ms = link->lane->now_ms;
    return link->requests_served++;
}

/* On a link that is backed up, small values still pass. A large one is only announced, and passes
 * once the asker has set room aside, which makes askers take turns. Returns whether it replied. */
COLD static bool put_off(struct link *link, uint64_t id, const struct request *request,
                         bool has_room) {
    struct dataplane_worker *lane = link->lane;
    struct result result = {.value.size = lane_peek_size(lane, &request->key)};
    bool is_large = result.value.size > FRUGAL_REPLY_BYTES && (request->options & REQUEST_VALUE);
    if (is_large && !has_room) {
        message_send_reply(link, id, JOB_DEFERRED, &result);
        link->frame_reply_bytes += result.value.size;
        return true;
    }
    if (budget_has_room(lane->share.budget, is_large ? BUDGET_RESULT : BUDGET_ALL, 0)) return false;
    message_send_reply(link, id, JOB_BOUNCED, NULL);
    return true;
}

void serve_read(struct link *link, const struct request *request, const struct terms *terms) {
    uint64_t id = take_request(link);
    struct dataplane_worker *lane = link->lane;
    uint32_t vnode = request->key.vnode;
    link_send_soon(link);
    bool is_backed_up = link_is_backed_up(link);
    if (!lane_may_read(lane, vnode)) {
        message_send_reply(link, id, JOB_BOUNCED, NULL);
        return;
    }
    if (link->frame_reply_bytes >= FRUGAL_REPLY_BYTES &&
        (terms->is_frugal || is_backed_up || link->frame_reply_bytes >= BATCH_REPLY_BYTES)) {
        message_send_reply(link, id, JOB_DEFERRED, NULL);
        return;
    }
    if (UNLIKELY(is_backed_up) && put_off(link, id, request, terms->is_large)) return;
    struct result result;
    store_lock(lane->store, vnode);
    store_read(lane->store, request, lane->now_ms, &result);
    message_send_reply(link, id, JOB_ANSWERED, &result);
    store_unlock(lane->store, vnode);
    if (result.marks & RESULT_BYTES) link->frame_reply_bytes += result.value.size;
    if (result.marks & RESULT_TOUCH_NOTICE) forward_touch_notice(lane, &request->key);
}

static struct job *take_job(struct dataplane_worker *lane) {
    struct job *job = lane->spare_jobs;
    if (job) {
        lane->spare_jobs = job->next;
        return job;
    }
    job = must_calloc(1, sizeof *job);
    buffer_append(&lane->peer_jobs, (const void *)&job, sizeof(struct job *));
    return job;
}

static size_t request_bytes(const struct job *job) {
    return (size_t)job->request.key.size + job->request.value_size;
}

bool serve_keep_request(struct job *job) {
    if (job->copied) return true;
    struct dataplane_worker *lane = job->link->lane;
    struct request *request = &job->request;
    size_t size = request_bytes(job);
    enum budget_level level = job->credit == CREDIT_LARGE ? BUDGET_RESULT : BUDGET_SMALL;
    job->link->frame_bounces = !budget_has_room(lane->share.budget, level, size);
    if (job->link->frame_bounces) return false;
    budget_hold(&lane->share, &lane->copied_bytes, lane->copied_bytes + sizeof *job + size);
    job->copied = must_realloc(NULL, 1, size);
    char *value = mempcpy(job->copied, request->key.data, request->key.size);
    if (request->value_size) memcpy(value, request->value, request->value_size);
    request->key.data = job->copied;
    request->value = value;
    return true;
}

/* Frees what the job holds. */
static void empty_job(struct dataplane_worker *lane, struct job *job) {
    blob_drop(job->result.value.blob);
    job->result.value.blob = NULL;
    if (!job->copied) return;
    budget_hold(&lane->share, &lane->copied_bytes,
                lane->copied_bytes - sizeof *job - request_bytes(job));
    free(job->copied);
    job->copied = NULL;
}

void serve_write(struct link *link, const struct request *request, const struct terms *terms) {
    struct dataplane_worker *lane = link->lane;
    struct job *job = take_job(lane);
    job->request = *request;
    job->link = link;
    job->ticket = terms->ticket;
    job->needs_write = terms->as_write;
    job->room_bytes = terms->room_bytes;
    job->credit = terms->is_large ? CREDIT_LARGE : CREDIT_SMALL;
    job->born_ms = link->clock.sent_ms - terms->waited_ms;
    job->start_by_ms = link->clock.sent_ms + peer_clock_least_ms(terms->left_ms);
    job->id = take_request(link);
    job->origin = (uint8_t)lane->index;
    job->deadline_ms = lane->now_ms + lane->config->request_timeout_ms;
    link->jobs++;
    if (UNLIKELY(link->frame_bounces))
        job_finish(lane, job, JOB_BOUNCED);
    else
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
    empty_job(link->lane, job);
    job->next = link->lane->spare_jobs;
    link->lane->spare_jobs = job;
}

void serve_touch_notice(struct dataplane_worker *lane, const struct key *key) {
    store_lock(lane->store, key->vnode);
    store_apply_touch_notice(lane->store, key, lane->now_ms);
    store_unlock(lane->store, key->vnode);
}

void serve_free_jobs(struct dataplane_worker *lane) {
    struct job **jobs = (struct job **)(void *)buffer_data(&lane->peer_jobs);
    for (size_t i = 0; i < buffer_size(&lane->peer_jobs) / sizeof(struct job *); i++) {
        empty_job(lane, jobs[i]);
        free(jobs[i]);
    }
    buffer_free(&lane->peer_jobs);
}
