/* For scenarios that follow one key from copy to copy. */
#pragma once

#include "tests/sim/scene.h"

enum { KEY = 7 };

static const struct request small_set = {.op = OP_SET, .value_size = 10};

/* The machine with this copy of the key, 0 being the primary, or NULL. */
static inline struct node *holder(struct world *world, uint32_t index) {
    return cluster_holder(cluster_any(world), KEY, index);
}
