/* One request on its way through a node, and the queues that carry it.
 *
 * A job belongs to its origin worker, which got it from a client's batch or a peer's link. That
 * worker may lend it to the vnode's owner, and then touches only `client` until it is back. */
#pragma once

#include "replication/core/core.h"

enum job_outcome {
    JOB_ANSWERED, /* `result` is set, and the job holds its blob */
    JOB_RETRY,    /* it did not run, and may be tried again or elsewhere */
    JOB_DEFERRED, /* it did not run, for lack of room for a value, whose size may be in `result` */
    JOB_LOADED,   /* it was parked, and can now run; only within a worker */
};

/* Of a client's job, in its batch. One that is answered at once stays READY.
 *
 *     READY --issued--> IN_FLIGHT --> DONE, with its result kept until its turn
 *       ^------to be retried---+                                                  */
enum job_state { JOB_READY, JOB_IN_FLIGHT, JOB_DONE };

struct batch;

struct job {
    struct request request;
    bool needs_write;   /* a read that turned out to change its item */
    bool is_unreadable; /* a read whose item this node has, on a disk that fails or hangs */
    bool is_parked;     /* `request.load` is not ready yet */
    bool returning;     /* between workers: on its way back */
    uint8_t credit;     /* the kind that a write waits for: the same for all of one batch */
    uint8_t origin;     /* the worker's index */
    uint8_t outcome;
    struct hash_tag hash_tag; /* by which its vnode was found */
    uint32_t room_bytes;      /* set aside for its result's value; 0: none, or no size is known */
    uint32_t seq;             /* of its record, in its vnode's stream */
    uint64_t deadline_ms;     /* from when it first had to leave its batch; 0 until then */

    union {
        struct {
            uint8_t state;
            uint8_t retries;           /* picks the next copy to read */
            bool may_tail_reply;       /* the worker that forwards it sets this */
            uint8_t unreadable_copies; /* a bit for each whose disk has failed this read */
            uint32_t unreadable_epoch; /* of the ring that numbers them so */
            uint32_t turn;             /* in the prefetcher */
            struct batch *batch;
            union {
                size_t staged_at;    /* where the batch keeps the result's bytes */
                struct batch *inner; /* that spreads a flush */
            };
        } client;
        struct {
            uint32_t generation; /* of the sender's link, while the backup may reply; or 0 */
            bool lacked_memory;  /* job_keep_request failed */
            bool keeps_value;    /* as in the request's terms */
            uint64_t id;         /* the sender's number for it */
            char *copied;        /* the key and value, once they must outlive the link's inbox */
        } peer;
    };

    struct link *link;             /* that it came by; NULL for a client's */
    void (*done)(struct job *job); /* on the origin worker, with `outcome` set */
    struct task task;

    /* For a write. */
    uint64_t born_ms;     /* from when its lifetime counts */
    uint64_t start_by_ms; /* after this its client may have been told that it failed */
    uint64_t issued_ms;   /* no earlier than the request came off its socket */

    struct result result;
};

static inline bool job_is_write(const struct job *job) {
    return !request_is_read(&job->request) || job->needs_write;
}

/* Whether it is a write that returns a value. A primary runs it only if that fits `room_bytes`. */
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

static inline void job_prefetch(const struct job *job) {
    for (size_t at = 0; at < sizeof *job; at += CACHE_LINE_BYTES) prefetch((const char *)job + at);
}

static inline struct job *job_of_task(struct task *task) {
    return task ? CONTAINER_OF(task, struct job, task) : NULL;
}

/* Within one worker. A zeroed one is empty. */
struct job_queue {
    struct task *first, *last;
};

static inline struct job *job_queue_first(const struct job_queue *queue) {
    return job_of_task(queue->first);
}

static inline struct job *job_next(const struct job *job) {
    return job_of_task(job->task.next);
}

static inline void job_queue_push(struct job_queue *queue, struct job *job) {
    job->task.next = NULL;
    *(queue->first ? &queue->last->next : &queue->first) = &job->task;
    queue->last = &job->task;
}

static inline struct job *job_queue_pop(struct job_queue *queue) {
    struct job *job = job_queue_first(queue);
    if (job) queue->first = job->task.next;
    return job;
}

/* Empties the queue and returns what it held. */
static inline struct job_queue job_queue_take(struct job_queue *queue) {
    struct job_queue taken = *queue;
    queue->first = NULL;
    return taken;
}

/* Ends a job and sends it back to its origin, perhaps before returning. */
void job_finish(struct worker_core *core, struct job *job, enum job_outcome outcome);

/* Ends a job with STATUS_UNAVAILABLE, in place of any result that it holds. */
void job_fail(struct worker_core *core, struct job *job);

/* Lends a job to another worker, from the next jobs_post on. */
void job_lend(struct worker_core *core, struct job *job, uint32_t worker);

/* All that one call posts to a worker is taken there in one go, which is what keeps a batch's
 * writes to a key in order. */
void jobs_post(struct worker_core *core);
struct job_queue jobs_take_posted(struct worker_core *core);

/* Makes a peer's key and value last as long as the job. False if memory is short. */
bool job_keep_request(struct worker_core *core, struct job *job, enum budget_level level);
void job_free_request(struct worker_core *core, struct job *job);

/* A client's read has found its item on this member's disk, which fails or hangs. */
void job_note_unreadable(const struct worker_core *core, struct job *job, uint16_t member);

/* After that. Whether some copy that is in sync has yet to fail so. */
bool job_may_be_readable(const struct worker_core *core, struct job *job);

/* Gives the job the load that the store has asked for. Returns true if it can run again at once.
 * Otherwise it is parked until the load finishes. */
bool job_load(struct worker_core *core, struct job *job, struct load *load);

/* Lets go of the job's load, ready or not. It must have one. */
void job_drop_load(struct job *job);

/* Finishes the queue's parked jobs whose load is ready, or whose deadline has passed. */
void jobs_unpark(struct worker_core *core, struct job_queue *parked);
