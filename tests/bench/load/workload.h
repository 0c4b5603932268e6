/* Which requests to make. A key's size and value follow from its number, so every hit is checked.
 */
#pragma once

#include "base/random.h"
#include "tests/bench/load/plan.h"

enum { WORKLOAD_SHAPES = 4093 };

struct workload {
    const struct plan *plan;
    struct random random;
    struct {
        const char *value;
        uint32_t key_bytes, value_bytes;
    } shapes[WORKLOAD_SHAPES];
    char *bytes; /* values are slices of this */
    uint32_t mix_total, filled;
    double zipf_low, zipf_high;
};

void workload_init(struct workload *workload, const struct plan *plan);
void workload_free(struct workload *workload);

/* Draws a call, whose `keys` must have room for the plan's width. False when a fill is done. */
bool workload_draw(struct workload *workload, struct call *call);

/* Makes the call into another for the same key. */
void workload_set_verb(struct workload *workload, struct call *call, enum verb verb);

/* False if a hit is not what was stored, as far as the mix lets that be known. */
bool workload_is_right(const struct workload *workload, const struct reply *hit);
