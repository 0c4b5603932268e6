/* The state of a session, and what the rest of replication/ asks of sessions. */
#pragma once

#include "replication/lane_internal.h"
#include "replication/session.h"
#include "replication/stage.h"

struct session {
    struct lane *lane;
    const struct session_host *host;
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

    /* session_pool.c */
    uint64_t wake_ms; /* UINT64_MAX unless it is waiting */
    bool ready, listed;
    struct session *next, *previous, *next_spare, *next_ready;
};

/* A job has ended, here or on another lane. */
void session_take_back(struct job *job);

/* A peer has answered a job. The result's bytes are copied. */
void session_take_reply(struct job *job, const struct result *result);

/* Runs a client's flush as one write to every vnode, and ends the job when all have ended. */
void session_spread_flush(struct job *job);

/* Has the host resume the session in this turn, or at `wake_ms`. */
void session_make_ready(struct session *session);
void session_sleep(struct session *session, uint64_t wake_ms);

/* Something has changed that may let a request through. */
void session_wake_parked(struct lane *lane);

void session_resume_all(struct lane *lane);
void session_free_spares(struct lane *lane);
void session_free_all(struct lane *lane);
