/* One request on its way through a node, and the queues that carry it.
 *
 * A job belongs to its origin worker, which got it from a client's batch or a peer's link. While
 * a batch's worker has lent it to the vnode's owner, it touches only the fields marked "origin". */
#pragma once

#include "store/request.h"

struct dataplane_worker;

enum job_outcome {
    JOB_ANSWERED, /* `result` is set, and the job holds its blob */
    JOB_BOUNCED,  /* it did not run, and may be tried again or elsewhere */
    JOB_DEFERRED, /* it did not run, for lack of room for a value, whose size may be in `result` */
    JOB_OUTCOME_COUNT,
};

enum job_state { JOB_READY, JOB_IN_FLIGHT, JOB_DONE };

struct job {
    struct request request;
    uint8_t state;       /* origin: for a batch's job */
    uint8_t bounces;     /* origin: picks the next copy to read */
    bool needs_write;    /* origin: a read that turned out to change its item */
    uint8_t credit;      /* the kind that a write waits for: the same for all of one batch */
    uint32_t room_bytes; /* set aside for its result's value; 0: none, or no size is known */
    uint8_t origin;      /* the worker's index */
    uint8_t outcome;
    bool returning;    /* between workers: on its way back */
    uint32_t position; /* in its vnode's stream */

    uint64_t deadline_ms; /* from when it first had to leave its batch; 0 until then */

    uint32_t turn; /* origin: in the prefetcher */

    /* For a write. */
    uint64_t born_ms;     /* from when its lifetime counts */
    uint64_t start_by_ms; /* after this its client may have been told that it failed */

    struct result result;
    struct job *next;
    uint64_t issued_ms; /* no earlier than the request came off its socket */

    struct batch *batch; /* NULL for a peer's job */
    struct batch *inner; /* that spreads a flush */
    size_t staged_at;    /* where the batch keeps the result's bytes */

    struct link *link;
    uint64_t id;     /* the peer's number for it */
    uint32_t ticket; /* the peer's, while its result may be relayed; see relay.h */
    char *copied;    /* the request's key and value, once they must outlive the link's inbox */
};

static inline bool job_is_write(const struct job *job) {
    return !request_is_read(&job->request) || job->needs_write;
}

/* Whether it is a write that returns a value. Its primary runs it only if that fits `room_bytes`.
 */
static inline bool job_fetches(const struct job *job) {
    return job->request.op == OP_GET && (job->request.options & REQUEST_VALUE) && job_is_write(job);
}

/* Makes the result's bytes last as long as the job. */
static inline void job_keep_result(struct job *job) {
    struct result *result = &job->result;
    if (result->marks & RESULT_BYTES)
        result->value = value_keep(result->value);
    else
        result->value.blob = NULL;
}

struct job_queue {
    struct job *first, *last;
};

static inline void job_queue_push(struct job_queue *queue, struct job *job) {
    job->next = NULL;
    *(queue->first ? &queue->last->next : &queue->first) = job;
    queue->last = job;
}

static inline struct job *job_queue_pop(struct job_queue *queue) {
    struct job *job = queue->first;
    if (job) queue->first = job->next;
    return job;
}

/* Empties the queue and returns what it held. */
static inline struct job_queue job_queue_take(struct job_queue *queue) {
    struct job_queue taken = *queue;
    queue->first = NULL;
    return taken;
}

/* Inside a wave: gives a batch's write to the vnode's owner, which may be this worker, to run or
 * forward. */
void job_submit(struct dataplane_worker *lane, struct job *job);

/* Ends a job and sends it back to its origin, perhaps before returning. */
void job_finish(struct dataplane_worker *lane, struct job *job, enum job_outcome outcome);

/* Ends a job with STATUS_UNAVAILABLE, in place of any result that it holds. */
void job_fail(struct dataplane_worker *lane, struct job *job);

/* Handles the jobs that other workers have posted, and posts this worker's. All that one call posts
 * to a worker is handled there in one go, which is what keeps a batch's writes to a key in order.
 */
void job_collect_mail(struct dataplane_worker *lane);
void job_post_mail(struct dataplane_worker *lane);
