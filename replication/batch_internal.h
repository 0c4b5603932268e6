/* The state of a batch, and what the rest of replication/ asks of batches. */
#pragma once

#include "replication/batch.h"
#include "replication/dataplane_internal.h"
#include "replication/stage.h"

struct batch {
    struct dataplane_worker *lane;
    const struct batch_host *host;
    void *context;

    struct job *jobs;
    uint32_t count, capacity;
    uint32_t answered;   /* the jobs before this have been answered */
    uint32_t last_write; /* its index + 1 */
    uint32_t in_flight;

    size_t value_bytes; /* of its requests */
    struct stage stage;

    uint64_t started_ms; /* when the batch began, or went on after a pause */
    uint64_t moved_ms;   /* when the batch began, went on after a pause, or last gave an answer */
    uint32_t idle_waves; /* in a row, in which no job got its result */
    bool timed_out; /* a request has waited in vain, so the rest of the batch waits only briefly */
    bool paused, slow, running;
    bool frugal;        /* memory is short, so each value asks for it */
    bool starved;       /* the next to be answered has asked in vain */
    bool rested;        /* it has slept since its last wave */
    bool spreads_flush; /* its requests are one flush, for each vnode */

    /* batch_pool.c */
    uint64_t wake_ms; /* UINT64_MAX unless it is waiting */
    bool ready, listed;
    struct batch *next, *previous, *next_spare, *next_ready;
};

/* A job has ended, here or on another worker. */
void batch_take_back(struct job *job);

/* A peer has answered a job. The result's bytes are copied. */
void batch_take_reply(struct job *job, const struct result *result);

/* Runs a client's flush as one write to every vnode, and ends the job when all have ended. */
void batch_spread_flush(struct job *job);

/* Has the host resume the batch in this turn, or at `wake_ms`. */
void batch_make_ready(struct batch *batch);
void batch_sleep(struct batch *batch, uint64_t wake_ms);

/* Something has changed that may let a request through. */
void batch_wake_parked(struct dataplane_worker *lane);

void batch_resume_all(struct dataplane_worker *lane);
void batch_free_spares(struct dataplane_worker *lane);
void batch_free_all(struct dataplane_worker *lane);
