/* Takes in the results of a batch's jobs as they come, and gives them to the host in order. */
#pragma once

#include "replication/dispatch/batch_state.h"

static inline bool batch_is_next(const struct batch *batch, const struct job *job) {
    return job == &batch->jobs[batch->answered];
}

/* Gives the host the result of the next job. */
static inline void batch_tell_host(struct batch *batch, struct job *job,
                                   const struct result *result) {
    batch->paused = !batch->host->answer(batch->context, batch->answered++, &job->request, result);
}

static inline void batch_note_progress(struct batch *batch) {
    batch->idle_groups = 0;
    batch->moved_ms = batch->core->now_ms;
}

/* Keeps a copy of a result that is not the next. */
void batch_stage(struct batch *batch, struct job *job, const struct result *result);
void batch_answer_staged(struct batch *batch);

/* Whether the job has no more time, or waiting for it is pointless. */
bool batch_is_hopeless(const struct batch *batch, const struct job *job);

/* Ends a job that is not in flight: a read as a miss, and a write as STATUS_UNAVAILABLE. */
void batch_give_up(struct batch *batch, struct job *job);

/* A job's `done`. */
void batch_take_back(struct job *job);

/* The same for a job that a peer has answered on its own worker. The result's bytes are copied. */
void batch_take_reply(struct job *job, const struct result *result);
