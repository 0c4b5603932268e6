/* The store's durations, and how they must relate. The unit of expiry is in memory/expiry_heap.h,
 * and the logical clock of eviction in eviction/policy.h. */
#pragma once

#include "store/memory/item.h"

enum {
    MAINTAIN_IDLE_MS = 1000, /* between calls to store_maintain */
    MAINTAIN_SOON_MS = 250,  /* instead, if some item expires before the next idle call */

    PACKER_CALM_MS =
        20, /* at least, between the packer's looks at the clock while it has no work */
    PACKER_ALERT_MS = 50,  /* at most, between them while memory is scarce: a burst may come */
    PACKER_TIDY_MS = 1000, /* between its searches for dictionaries that nothing needs */

    SPILL_PAUSE_MS = 2,        /* of a write, while the disk tier catches up */
    SPILL_MOST_PAUSES_MS = 50, /* of one write */

    CLEANER_BUSY_MS = 5,   /* between the cleaner's looks at a disk that is being written */
    CLEANER_ALERT_MS = 50, /* otherwise, while a burst could soon fill the disk */
    CLEANER_IDLE_MS = 250,

    HOT_KEY_HALF_LIFE_MS = 10000,

    SURVEY_WINDOW_MS = 5000, /* a survey's rates are over this long, at most */
    SURVEY_LAPSE_MS = 10000, /* with no survey for so long, no more keys are noted */

    TOUCH_MARGIN_MS = 3000, /* about the longest that a record takes to reach another copy */

    JITTER_FROM_S = 60, /* a shorter TTL is never jittered */

    LOCK_NAP_US = 50, /* between tries for a lock, once spinning and yielding have failed */
};

_Static_assert((int)EXPIRY_TICK_MS <= MAINTAIN_SOON_MS, "each call finds a new tick");
_Static_assert(MAINTAIN_SOON_MS < MAINTAIN_IDLE_MS, "expiry brings the next call forward");
_Static_assert(MAINTAIN_IDLE_MS <= HOT_KEY_HALF_LIFE_MS / 10, "counts are halved about on time");
_Static_assert(JITTER_FROM_S * 1000 / 100 >= (int)EXPIRY_TICK_MS, "1% of jitter is a tick or more");
_Static_assert(MAX_THREAD_SKEW_S < ITEM_USED_MASK / 1000, "nearly every idle time can be told");
_Static_assert(DEADLINE_NEVER > INT32_MAX * UINT64_C(1000) / EXPIRY_TICK_MS,
               "the longest TTL fits");
