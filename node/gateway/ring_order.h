/* Whether a ring that a node offers may replace the one that a gateway has. No I/O happens here. */
#pragma once

#include "ring/placement/ring.h"

enum ring_order {
    RING_IS_NO_OLDER,  /* of the same cluster, or of one that it was re-formed into */
    RING_IS_OLDER,     /* of the same cluster, or of one that it was re-formed from */
    RING_IS_UNRELATED, /* of another cluster, or of one that has forgotten its past */
};

enum ring_order ring_order_of(const struct ring *offered, const struct ring *held);
