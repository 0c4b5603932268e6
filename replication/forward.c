#include "replication/forward.h"

#include "replication/batch_internal.h"
#include "replication/relay.h"

/* A request that the peer has not answered, or that is behind one such. */
struct forward {
    struct job *job; /* NULL once the job has ended */
    uint32_t bytes;  /* 0 once answered */
    uint8_t credit;  /* the kind that those bytes use */
};

static size_t count_forwards(const struct link *link) {
    return buffer_size(&link->forwards) / sizeof(struct forward);
}

static struct forward *forward_at(const struct link *link, size_t index) {
    return (struct forward *)(void *)buffer_data(&link->forwards) + index;
}

static struct link *if_readable(struct link *link) {
    return link && !link->slow &&
                   link->forward_credit.used_bytes[CREDIT_READS] < link->lane->credit_bytes
               ? link
               : NULL;
}

static struct link *link_to_primary(const struct dataplane_worker *lane, uint32_t vnode) {
    if (!lane->ring || !lane->ring->current[vnode].count) return NULL;
    return link_for_vnode(lane, lane->ring->current[vnode].copies[0].member, vnode);
}

struct link *forward_pick_primary(const struct dataplane_worker *lane, uint32_t vnode) {
    struct link *link = link_to_primary(lane, vnode);
    return link && !link->slow ? link : NULL;
}

struct link *forward_pick_reader(const struct dataplane_worker *lane, uint32_t vnode,
                                 uint32_t bounces) {
    if (!lane->ring) return NULL;
    const struct placement *placement = &lane->ring->current[vnode];
    struct link *links[RING_COPY_SLOTS];
    uint32_t count = 0;
    uint32_t best = 0;
    for (uint32_t i = 0; i < placement->count; i++) {
        const struct ring_copy *copy = &placement->copies[i];
        struct link *link = copy->in_sync ? if_readable(link_for_reads(lane, copy->member)) : NULL;
        if (!link) continue;
        if (link->frame_wave == lane->wave && !bounces) return link;
        links[count] = link;
        if (link->unsent && !links[best]->unsent) best = count;
        count++;
    }
    if (!count) return NULL;
    return links[bounces ? bounces % count : best];
}

static inline void send_request(struct link *link, struct job *job, enum credit_kind credit,
                                const struct terms *terms) {
    struct dataplane_worker *lane = link->lane;
    if (link->frame_wave != lane->wave) {
        link_start_frame(link);
        link->frame_wave = lane->wave;
        if (!buffer_size(&link->forwards)) link->quiet_ticks = 0;
        link_send_soon(link);
        lane->ticking = true;
        lane_count(lane, COUNTER_PEER_REQUESTS, 1);
    }
    lane_count(lane, COUNTER_FORWARDED_KEYS, 1);

    struct forward forward = {job, (uint32_t)message_send_request(link, &job->request, terms),
                              (uint8_t)credit};
    buffer_append(&link->forwards, &forward, sizeof forward);
    link->forward_credit.used_bytes[credit] += forward.bytes;
}

void forward_read(struct link *link, struct job *job, bool is_frugal) {
    send_request(link, job, CREDIT_READS,
                 &(struct terms){.is_large = job->room_bytes > 0, .is_frugal = is_frugal});
}

static void send_write(struct link *link, struct job *job) {
    uint64_t now_ms = link->lane->now_ms;
    struct terms terms = {.ticket = relay_choose_ticket(link, job->request.key.vnode),
                          .waited_ms = (uint32_t)(now_ms - job->born_ms),
                          .left_ms = (uint32_t)(MAX_OF(job->deadline_ms, now_ms) - now_ms),
                          .room_bytes = job->room_bytes,
                          .as_write = job->needs_write,
                          .is_large = job->credit == CREDIT_LARGE};
    send_request(link, job, job->credit, &terms);
}

/* The writes of one batch's wave wait or leave together. Only within a frame does a primary keep
 * their order when it bounces some. */
FLATTEN void forward_write(struct link *link, struct job *job) {
    const struct dataplane_worker *lane = link->lane;
    if (link->last_writer != job->batch || link->last_writer_wave != lane->wave) {
        link->last_writer = job->batch;
        link->last_writer_wave = lane->wave;
        link->last_writer_waits =
            !credit_is_free(&link->forward_credit, job->credit, lane->credit_bytes);
    }
    if (LIKELY(!link->last_writer_waits)) {
        send_write(link, job);
        return;
    }
    link->forward_credit.awaited[job->credit] = true;
    job_queue_push(&link->queued, job);
    link->lane->ticking = true;
}

NOINLINE void forward_release(struct link *link) {
    if (link->slow && link->queued.first) return;
    struct job_queue queued = job_queue_take(&link->queued);
    credit_clear_waits(&link->forward_credit);
    link->lane->wave++;
    for (struct job *job; (job = job_queue_pop(&queued));) forward_write(link, job);
    link->lane->wave++;
}

/* These writes have not left, so they can still go to another primary. */
static void take_back_queued(struct link *link) {
    struct dataplane_worker *lane = link->lane;
    struct job_queue queued = job_queue_take(&link->queued);
    for (struct job *job; (job = job_queue_pop(&queued));) {
        if (job->deadline_ms <= lane->now_ms)
            job_fail(lane, job);
        else if (link_to_primary(lane, job->request.key.vnode) != link)
            job_finish(lane, job, JOB_BOUNCED);
        else
            job_queue_push(&link->queued, job);
    }
}

/* Printing a result trusts that it fits its request. */
static bool fits(const struct job *job, const struct reply *reply) {
    const struct result *result = &reply->result;
    if (reply->outcome != JOB_ANSWERED) return true;
    if (result->status == STATUS_NEEDS_WRITE) return !job_is_write(job);
    return result->status != STATUS_OK || job->request.op != OP_GET ||
           (result->marks & RESULT_BYTES) || !request_wants_bytes(&job->request, result->token);
}

static void end_job(struct dataplane_worker *lane, struct job *job, const struct reply *reply) {
    if (reply->outcome == JOB_ANSWERED && job->origin == lane->index) {
        batch_take_reply(job, &reply->result);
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
    size_t *used_bytes = &link->forward_credit.used_bytes[forward.credit];
    bool was_full = *used_bytes >= link->lane->credit_bytes;
    *used_bytes -= forward.bytes;
    if (UNLIKELY(was_full) && forward.credit == CREDIT_READS &&
        *used_bytes < link->lane->credit_bytes)
        batch_wake_parked(link->lane);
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
    take_back_queued(link);
    forward_release(link);
}

void forward_abandon(struct link *link) {
    take_back_jobs(link, true, UINT64_MAX);
    for (struct job *job; (job = job_queue_pop(&link->queued));)
        job_finish(link->lane, job, JOB_BOUNCED);
}

NOINLINE void forward_touch_notice(struct dataplane_worker *lane, const struct key *key) {
    const struct placement *placement = &lane->ring->current[key->vnode];
    for (uint32_t i = 0; i < placement->count; i++) {
        struct link *link = link_for_reads(lane, placement->copies[i].member);
        if (!link || link_is_backed_up(link)) continue;
        message_send_key(link, MESSAGE_TOUCH_NOTICE, key);
        link_send_later(link);
    }
}
