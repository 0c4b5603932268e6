/* A worker's batches: reuse, sleep and waking. */
#pragma once

#include "replication/dispatch/batch_state.h"

void batch_pool_init(struct batch_pool *pool, struct primary *primary);
void batch_pool_free(struct batch_pool *pool);
void batch_pool_free_spares(struct batch_pool *pool);

/* `host` must outlive the batch. batch_close gives it back. */
struct batch *batch_pool_take(struct batch_pool *pool, const struct batch_host *host,
                              void *context);

/* Has the host resume the batch in this turn, or at `wake_ms`. */
void batch_make_ready(struct batch *batch);
void batch_sleep(struct batch *batch, uint64_t wake_ms);

/* Once a turn: resumes the batches that can go on. */
void batch_pool_resume(struct batch_pool *pool);
