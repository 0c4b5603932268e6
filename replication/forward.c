#include "replication/forward.h"

#include "replication/relay.h"
#include "replication/session_internal.h"

/* A request that the peer has not answered, or that is behind one such. */
struct forward {
    struct job *job; /* NULL once the job has ended */
    size_t bytes;    /* 0 once answered */
};

static size_t count_forwards(const struct link *link) {
    return buffer_size(&link->forwards) / sizeof(struct forward);
}

static struct forward *forward_at(const struct link *link, size_t index) {
    return (struct forward *)(void *)buffer_data(&link->forwards) + index;
}

static struct link *if_usable(struct link *link) {
    return link && !link->slow && link->forward_bytes < FORWARD_CREDIT_BYTES ? link : NULL;
}

struct link *forward_pick_primary(const struct lane *lane, uint32_t vnode) {
    if (!lane->ring || !lane->ring->current[vnode].count) return NULL;
    return if_usable(link_for_vnode(lane, lane->ring->current[vnode].copies[0].member, vnode));
}

struct link *forward_pick_reader(const struct lane *lane, uint32_t vnode, uint32_t bounces) {
    if (!lane->ring) return NULL;
    const struct placement *placement = &lane->ring->current[vnode];
    struct link *links[RING_COPY_SLOTS];
    uint32_t count = 0;
    uint32_t best = 0;
    for (uint32_t i = 0; i < placement->count; i++) {
        const struct ring_copy *copy = &placement->copies[i];
        struct link *link = copy->in_sync ? if_usable(link_for_reads(lane, copy->member)) : NULL;
        if (!link) continue;
        if (link->frame_wave == lane->wave && !bounces) return link;
        links[count] = link;
        if (link->unsent && !links[best]->unsent) best = count;
        count++;
    }
    if (!count) return NULL;
    return links[bounces ? bounces % count : best];
}

void forward_send(struct link *link, struct job *job) {
    struct lane *lane = link->lane;
    if (link->frame_wave != lane->wave) {
        link_start_frame(link);
        link->frame_wave = lane->wave;
        if (!buffer_size(&link->forwards)) link->quiet_ticks = 0;
        link_send_soon(link);
        lane->ticking = true;
        lane_count(lane, COUNTER_PEER_REQUESTS, 1);
    }
    lane_count(lane, COUNTER_FORWARDED_KEYS, 1);

    uint32_t ticket = job_is_write(job) ? relay_choose_ticket(link, job->request.key.vnode) : 0;
    struct forward forward = {job,
                              message_send_request(link, &job->request, job->needs_write, ticket)};
    buffer_append(&link->forwards, &forward, sizeof forward);
    link->forward_bytes += forward.bytes;
}

/* Printing a result trusts that it fits its request. */
static bool fits(const struct job *job, const struct reply *reply) {
    const struct result *result = &reply->result;
    if (reply->outcome != JOB_ANSWERED) return true;
    if (result->status == STATUS_NEEDS_WRITE) return !job_is_write(job);
    return result->status != STATUS_OK || job->request.op != OP_GET ||
           (result->marks & RESULT_BYTES) || !request_wants_bytes(&job->request, result->token);
}

static void end_job(struct lane *lane, struct job *job, const struct reply *reply) {
    if (reply->outcome == JOB_ANSWERED && job->origin == lane->index) {
        session_take_reply(job, &reply->result);
        return;
    }
    job->result = reply->result;
    job_keep_result(job);
    job_finish(lane, job, reply->outcome);
}

bool forward_take_reply(struct link *link, const struct reply *reply) {
    uint64_t index = reply->id - link->first_forward;
    if (index >= count_forwards(link) || !forward_at(link, index)->bytes) return false;
    struct forward forward = *forward_at(link, index);
    if (forward.job && !fits(forward.job, reply)) return false;
    *forward_at(link, index) = (struct forward){0};
    while (count_forwards(link) && !forward_at(link, 0)->bytes) {
        buffer_consume(&link->forwards, sizeof forward);
        link->first_forward++;
    }
    bool was_full = link->forward_bytes >= FORWARD_CREDIT_BYTES;
    link->forward_bytes -= forward.bytes;
    if (was_full && link->forward_bytes < FORWARD_CREDIT_BYTES) session_wake_parked(link->lane);
    if (forward.job) end_job(link->lane, forward.job, reply);
    return true;
}

void forward_take_relayed(struct link *link, const struct reply *reply) {
    uint64_t index = reply->id - link->first_forward;
    struct job *job = index < count_forwards(link) ? forward_at(link, index)->job : NULL;
    if (!job || !job_is_write(job) || !fits(job, reply)) return;
    forward_at(link, index)->job = NULL;
    end_job(link->lane, job, reply);
}

static void take_back_jobs(struct link *link, bool reads, uint64_t due_ms) {
    for (size_t i = 0; i < count_forwards(link); i++) {
        struct job *job = forward_at(link, i)->job;
        if (!job) continue;
        bool retry = reads && !job_is_write(job);
        if (!retry && job->deadline_ms > due_ms) continue;
        forward_at(link, i)->job = NULL;
        if (retry)
            job_finish(link->lane, job, JOB_BOUNCED);
        else
            job_fail(link->lane, job);
    }
}

void forward_tick(struct link *link) {
    take_back_jobs(link, link->slow, link->lane->now_ms);
}

void forward_abandon(struct link *link) {
    take_back_jobs(link, true, UINT64_MAX);
}

APART void forward_hint(struct lane *lane, const struct key *key) {
    const struct placement *placement = &lane->ring->current[key->vnode];
    for (uint32_t i = 0; i < placement->count; i++) {
        struct link *link = link_for_reads(lane, placement->copies[i].member);
        if (!link || outbox_size(&link->outbox) >= LINK_BACKLOG_BYTES) continue;
        message_send_key(link, MESSAGE_HINT, key);
        link_send_later(link);
    }
}
