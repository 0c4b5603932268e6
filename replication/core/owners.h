/* Which of a process's workers own vnodes.
 *
 * Both ends of a link must agree on that, whatever their releases. So a member only states a number
 * of workers, and the rule is fixed: one in four owns vnodes. To have more owners than that, a
 * member states more workers than it has. The others are absent, and need no links. */
#pragma once

#include "replication/core/config.h"

enum { STATED_PER_OWNER = 4, MAX_OWNERS = DATAPLANE_MAX_WORKERS / STATED_PER_OWNER };

/* The owners are the first workers, and their count is a power of two. */
static inline uint32_t owners_count(uint32_t stated_workers) {
    uint32_t owners = 1;
    while (owners * STATED_PER_OWNER < stated_workers && owners < MAX_OWNERS) owners *= 2;
    return owners;
}

/* What to state so that as many workers as possible own vnodes. Two or three workers keep one
 * owner: a second would cost them more in smaller batches than it gains. */
static inline uint32_t owners_state_workers(uint32_t worker_count) {
    if (worker_count < STATED_PER_OWNER) return worker_count;
    uint32_t stated = worker_count;
    for (uint32_t more = stated; more <= DATAPLANE_MAX_WORKERS; more++)
        if (owners_count(more) > owners_count(stated) && owners_count(more) <= worker_count)
            stated = more;
    return stated;
}
