/* The leader's choice between rebuilding an absent member's copies now, and waiting for it.
 *
 * In a full cache, making a second copy of one item evicts the only copy of another, and most
 * absent members are back within a minute. So the copies are rebuilt at once only if they fit into
 * free memory, and otherwise after --rebuild-delay. With -M nothing may be evicted, so they wait
 * until they fit. The same delay is given to a stand-in without which a last copy would be lost. */
#pragma once

#include "ring/control/draft.h"
#include "ring/control/view.h"

/* Set `view`, and zero the rest. */
struct rebuild {
    const struct view *view;
    uint64_t awaited_since_ms[RING_MAX_MEMBERS]; /* by member; 0 if it is not awaited */
    uint64_t next_check_ms;
};

/* Every node calls it after each new map, so that a new leader knows how long the wait has been. */
void rebuild_follow_map(struct rebuild *rebuild);

/* Marks the members to wait for in the draft, after all other changes to its members. */
void rebuild_review(struct rebuild *rebuild, struct draft *draft);

/* How much of the delay is left for an awaited member. */
uint64_t rebuild_wait_left_ms(const struct rebuild *rebuild, uint16_t member, uint64_t now_ms);
