/* Where each vnode's copies should be. A pure function: the same input gives the same plan.
 *
 * In order of importance: a vnode's copies are on different nodes and in as many zones as there can
 * be; shares of copies, and of primaries, follow the weights to within one vnode; as little as
 * possible moves; each node shares its vnodes with all the others about evenly. */
#pragma once

#include "ring/placement/ring.h"

/* By member index. */
struct plan_member {
    uint64_t weight; /* 0: holds nothing */
    uint16_t zone;   /* members with equal numbers, above 0, fail together; 0: a zone of its own */
};

/* `members[0]` is the primary. */
struct plan_row {
    uint16_t count;
    uint16_t members[RING_MAX_COPIES];
};

/* The member's place in the row, or the row's count. */
static inline uint32_t plan_row_find(const struct plan_row *row, uint16_t member) {
    uint32_t place = 0;
    while (place < row->count && row->members[place] != member) place++;
    return place;
}

static inline bool plan_row_includes(const struct plan_row *row, uint16_t member) {
    return plan_row_find(row, member) < row->count;
}

static inline bool plan_row_equal(const struct plan_row *a, const struct plan_row *b) {
    return a->count == b->count &&
           memcmp(a->members, b->members, a->count * sizeof *a->members) == 0;
}

/* Rewrites `rows`, one a vnode, from the plan so far (zeroed at first) into the new plan. Old rows
 * may name members that now have no weight. A plan that is already right is left as it is. */
void planner_plan(const struct plan_member *members, uint32_t member_count, uint32_t copies,
                  struct plan_row *rows, uint32_t vnodes);
