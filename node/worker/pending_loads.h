/* The loads (store/load.h) that one worker has started, until their disk has answered or has taken
 * too long. A zeroed one is empty. Only the worker's thread uses it, but for `has_news`. */
#pragma once

#include "base/array.h"
#include "replication/dataplane.h"

struct pending_load {
    struct load *load;
    uint64_t due_ms;
};

struct pending_loads {
    ARRAY_OF(struct pending_load) all;
    uint64_t due_ms;      /* the earliest, if there are any */
    atomic_bool has_news; /* set it once a read has finished */
};

void pending_loads_add(struct pending_loads *loads, struct load *load, uint64_t now_ms);

/* When the first is due, or UINT64_MAX. */
static inline uint64_t pending_loads_due_ms(const struct pending_loads *loads) {
    return LIKELY(array_is_empty(&loads->all)) ? UINT64_MAX : loads->due_ms;
}

/* Hands the data plane those that are ready or due. Their waiters may add more meanwhile. */
void pending_loads_finish(struct pending_loads *loads, struct dataplane_worker *worker,
                          uint64_t now_ms);

/* All must have been dropped. */
void pending_loads_free(struct pending_loads *loads);
