/* One limit on the memory of all that is in flight, shared by a node's threads.
 *
 * Whoever holds memory counts it in its thread's share, and asks before it takes much more. What
 * asks is admitted up to a level that depends on its purpose. Memory of a higher level never waits
 * for that of a lower one to be admitted, so all that was admitted can finish. */
#pragma once

#include "base/check.h"

#include <stdatomic.h>
#include <stdbool.h>

/* In sixteenths of the limit. */
enum budget_level {
    BUDGET_AHEAD = 8,    /* work that runs ahead of what a client reads */
    BUDGET_REQUEST = 10, /* a large request */
    BUDGET_RESULT = 14,  /* a large value that is needed to go on */
    BUDGET_SMALL = 15,   /* a small request */
    BUDGET_ALL = 16, /* a small value, or a small request of a client that has read its replies */
};

/* A share reaches the total in steps of this size, so small requests touch no shared memory. */
enum { BUDGET_GRAIN_BYTES = 64 << 10 };

struct budget {
    atomic_size_t limit_bytes;
    atomic_size_t tight_bytes;   /* half of that */
    atomic_size_t largest_bytes; /* of one value */
    atomic_size_t used_bytes;
};

/* One thread's. */
struct budget_share {
    struct budget *budget;
    size_t used_bytes;
    size_t peak_bytes; /* to within a grain; its thread may reset it */
    bool has_queue;    /* others wait for BUDGET_RESULT, and come first */
};

static inline size_t budget_used(const struct budget *budget) {
    return atomic_load_explicit(&budget->used_bytes, memory_order_relaxed);
}

/* From here on, work proceeds in small steps, and each of them asks. */
static inline bool budget_is_tight(const struct budget *budget) {
    return budget_used(budget) >= budget->tight_bytes;
}

/* Any thread. The limit is raised, if need be, to hold four of the largest values. */
void budget_set_limit(struct budget *budget, size_t limit_bytes, size_t largest_bytes);

/* Large amounts all count as the largest, so that the smaller ones cannot keep that out. */
bool budget_has_room(const struct budget *budget, enum budget_level level, size_t bytes);

void budget_publish(struct budget_share *share, size_t before_bytes);

/* Changes one holder's part of the share from `*held_bytes`, which starts as 0, to `bytes`. */
static inline void budget_hold(struct budget_share *share, size_t *held_bytes, size_t bytes) {
    size_t before_bytes = share->used_bytes;
    share->used_bytes += bytes - *held_bytes;
    *held_bytes = bytes;
    if (UNLIKELY((before_bytes ^ share->used_bytes) >= BUDGET_GRAIN_BYTES))
        budget_publish(share, before_bytes);
}
