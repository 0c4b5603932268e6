/* What one copy of a vnode knows that the other copies lack, so that one which has been away can
 * catch up instead of being filled. It is a write-intent log, as in RAID and DRBD.
 *
 * Two copies that are in sync differ only in keys that are dirty on one of them. A key stops being
 * dirty once all copies in sync have it, so the primary announces that set in the stream before it
 * commits anything without one of them. From that point on, a copy that stayed keeps its dirty keys
 * and every later one here. The copy that left then differs from it only in these keys and its own
 * dirty ones.
 *
 * One list serves all of a vnode's away copies, and a fill passes it on to the new copy. If it is
 * given up, they are filled afresh. */
#pragma once

#include "replication/copies/key_list.h"
#include "replication/link/message.h"

/* Shared by one worker's vnodes. */
struct missed_budget {
    size_t used_bytes, limit_bytes;
};

enum { MOST_SIBLINGS = RING_COPY_SLOTS + RING_MAX_COPIES };

/* A zeroed one knows of no other copy. */
struct missed_keys {
    bool is_logging; /* some sibling is away */
    uint32_t sibling_count;
    uint32_t compacted_count;
    struct key_list keys;
    struct sibling *siblings;
};

void missed_free(struct missed_keys *missed);

/* Takes a new in-sync set, which may name this copy's member `self`. Returns whether it differs
 * from the last. */
bool missed_follow_set(struct missed_keys *missed, struct missed_budget *budget,
                       const struct in_sync_set *set, uint16_t self, const struct key_list *dirty);

/* This copy starts the vnode empty, so the last copies that it stands in for miss only what happens
 * from now on. */
void missed_begin_empty(struct missed_keys *missed, const struct ring *ring, uint16_t vnode);

/* Takes over what another copy knew of a sibling. If that is away, its missed keys must follow. */
void missed_adopt(struct missed_keys *missed, struct sibling sibling);

/* This copy begins to catch up. It forgets all siblings but the last copies that wait behind it,
 * which also miss each key that it is now sent. */
void missed_keep_chain(struct missed_keys *missed, struct missed_budget *budget,
                       const struct ring *ring, uint16_t vnode);

/* Forgets the away copies that the ring has given up, or taken back. */
void missed_follow_ring(struct missed_keys *missed, struct missed_budget *budget,
                        const struct ring *ring, uint16_t vnode);

/* Only while `is_logging`. Past the budget it gives up. */
void missed_add(struct missed_keys *missed, struct missed_budget *budget, const struct key *key);

/* The member's copy, if the ring lists it as away and it can catch up from this one; or NULL. */
const struct sibling *missed_find_away(const struct missed_keys *missed, const struct ring *ring,
                                       uint16_t vnode, uint16_t member);

/* The first gives up on the away copies, and the second forgets all siblings. */
void missed_give_up(struct missed_keys *missed, struct missed_budget *budget);
void missed_forget(struct missed_keys *missed, struct missed_budget *budget);
