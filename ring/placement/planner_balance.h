/* The planner's engine: puts members in the slots of rows, each within its quota, moving as few as
 * it can. */
#pragma once

#include "ring/placement/planner.h"

/* How many slots a member is to have. */
struct quota {
    uint32_t least, most;
};

struct balance_task {
    uint32_t member_count, row_count;
    uint32_t slots;          /* in each row, all taken by different members */
    uint32_t least_zones;    /* in each row */
    const uint16_t *zones;   /* by member; equal numbers fail together */
    const uint16_t *by_zone; /* every member index, in order of zone */
    const struct quota *quotas;
    const struct plan_row *before;
    const struct quota *primaries;  /* of first slots, to guide which slots are given up; or NULL */
    const struct plan_row *choices; /* who may be in each row; NULL: anybody */
};

/* Fills `rows`. Members that stay keep their slots. If the quotas cannot be met, slots may be left
 * as RING_NOBODY. */
void planner_balance(const struct balance_task *task, struct plan_row *rows);
