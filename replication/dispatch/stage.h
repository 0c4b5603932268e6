/* The results of one batch that wait for their turn to be answered, and the memory for them. */
#pragma once

#include "base/budget.h"
#include "base/buffer.h"
#include "replication/core/job.h"

enum {
    STAGE_FREE_BYTES = 4 << 10, /* a batch may hold this much unasked; its host counts it */
    STAGE_FULL_BYTES = 1 << 20, /* past this, only the next request to be answered is issued */
};

/* A zeroed one, given its share, is empty. */
struct stage {
    struct budget_share *share;
    struct buffer small; /* values that have no blob */
    uint32_t count;
    size_t bytes;          /* of all values, since the stage was last empty */
    size_t blob_bytes;     /* of those that it now holds in blobs */
    size_t reserved_bytes; /* for the results of jobs in flight */
    size_t held_bytes;     /* its part of the share */
};

/* What it holds, or may take unasked, beside its part of the share. */
static inline size_t stage_count_own_bytes(const struct stage *stage) {
    bool is_in_share = buffer_size(&stage->small) > STAGE_FREE_BYTES;
    return STAGE_FREE_BYTES + (is_in_share ? 0 : stage->small.capacity);
}

/* Whether there is memory for one more value. The next to be answered may take more of it. */
bool stage_has_room(const struct stage *stage, size_t size, bool is_next);

/* Sets aside the job's `room_bytes` while it is in flight, and gives them back. */
void stage_reserve(struct stage *stage, const struct job *job);
void stage_release(struct stage *stage, const struct job *job);

/* Makes a copy of the result the job's own. It is not yet on the stage. */
void stage_copy(struct stage *stage, struct job *job, const struct result *result);

/* Adds a job that holds its result. */
void stage_add(struct stage *stage, const struct job *job);

/* The job's result, whose memory is from now on its reader's to count. Remove the job after use. */
const struct result *stage_read(struct stage *stage, struct job *job);
void stage_remove(struct stage *stage, const struct job *job);
