/* Gives one worker's spare buffers and free heap back to the system, since --buffer-memory does not
 * count them. By itself it does so after a burst has passed. Only the worker's thread may call. */
#pragma once

#include "node/client/conn_buffers.h"
#include "node/worker/worker.h"

struct heap_trimmer {
    struct buffer_pool *pool;
    struct dataplane_worker *data_worker;
    _Atomic uint64_t *trimmed_ms; /* when any worker last gave memory back because it was short */
    uv_timer_t timer;
    size_t high_bytes; /* the most that the worker has held since memory was last given back */
};

void heap_trimmer_start(struct heap_trimmer *trimmer, struct worker *thread,
                        struct buffer_pool *pool, _Atomic uint64_t *trimmed_ms);
void heap_trimmer_stop(struct heap_trimmer *trimmer);

/* Call it often while memory is short. */
void heap_trimmer_hurry(struct heap_trimmer *trimmer, uint64_t now_ms);
