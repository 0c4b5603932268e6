/* The state of a batch, and of the pool that it belongs to. */
#pragma once

#include "replication/dispatch/batch.h"
#include "replication/dispatch/issue_group.h"
#include "replication/dispatch/stage.h"

#include <sys/queue.h>

struct batch {
    struct worker_core *core;
    struct batch_pool *pool;
    const struct batch_host *host;
    void *context;

    struct job *jobs;
    uint32_t count, capacity;
    uint32_t answered;   /* the jobs before this have been answered */
    uint32_t last_write; /* its index + 1 */
    uint32_t in_flight;

    size_t value_bytes; /* of its requests */
    struct stage stage;

    uint64_t started_ms;  /* when the batch began, or went on after a pause */
    uint64_t moved_ms;    /* likewise, or last gave an answer */
    uint32_t idle_groups; /* issued in a row, in which no job got its result */
    bool timed_out; /* a request has waited in vain, so the rest of the batch waits only briefly */
    bool paused, slow, running;
    bool frugal;        /* memory is short, so each value asks for it */
    bool starved;       /* the next to be answered has asked in vain */
    bool rested;        /* it has slept since it last issued a group */
    bool spreads_flush; /* its requests are one flush, for each vnode */

    /* For its pool. */
    uint64_t wake_ms; /* UINT64_MAX unless it is waiting */
    bool is_ready, is_in_ready_queue;
    LIST_ENTRY(batch) entry;
    SLIST_ENTRY(batch) spare_entry;
    STAILQ_ENTRY(batch) ready_entry;
};

struct batch_pool {
    struct worker_core *core;
    struct link_set *links;
    struct primary *primary;
    LIST_HEAD(, batch) all;
    SLIST_HEAD(, batch) spares;
    STAILQ_HEAD(, batch) ready;
    uint32_t spare_count;
    uint64_t wake_ms;        /* no later than any batch's */
    struct job_queue parked; /* see jobs_unpark */
    struct issue_marks marks;
};
