/* When a node that was told to stop may exit. The leader moves its vote and its copies; this only
 * watches that, and gives up if it cannot be done.
 *
 *     staying --> handing over --> farewell --> released
 *                      |              |
 *                      '--> gone <----'          (nothing to hand over, or nobody to take it)    */
#pragma once

#include "ring/control/leasing.h"

enum decommission_state {
    DECOMMISSION_STAYING,
    DECOMMISSION_HANDING_OVER,
    DECOMMISSION_FAREWELL, /* it holds nothing, and turns back the last requests */
    DECOMMISSION_RELEASED, /* it has given back its grants, and so publishes no further ring */
    DECOMMISSION_GONE,
};

/* Zeroed, the node is staying. */
struct decommission {
    enum decommission_state state;
    uint32_t copies;      /* that it held at `progress_ms` */
    uint64_t progress_ms; /* when that number last changed */
    uint64_t farewell_ends_ms;
};

void decommission_start(struct decommission *decommission, uint64_t now_ms);
void decommission_review(struct decommission *decommission, struct leasing *leasing);

static inline bool decommission_is_over(const struct decommission *decommission) {
    return decommission->state >= DECOMMISSION_RELEASED;
}
