/* The cluster in one epoch: its members, its voters, where copies are and where they should be.
 *
 * The leader edits a copy of the current layout and sends the difference through Raft. */
#pragma once

#include "ring/planner.h"
#include "ring/settings.h"
#include "ring/voters.h"

/* Why a member last went down or was benched. */
enum member_fault {
    FAULT_NONE,
    FAULT_SILENT,
    FAULT_RESTARTED,
    FAULT_STALLED,     /* a copy stream to or from it does not move */
    FAULT_UNREACHABLE, /* gossip hears it, and the leader does not */
    FAULT_NO_LEASE,
    FAULT_LEFT, /* it was told to stop, which may be for a restart */
};

/* A node keeps its index for as long as it is known. It must be down for a whole epoch before that
 * index names its next boot, or nobody. */
struct member {
    uint64_t node_id; /* 0: this index is unused */
    uint64_t boot_id;
    struct node_profile profile;
    uint32_t up_since; /* 0 while it is down, and so holds nothing */
    bool leaving;      /* up: handing over; down: to be forgotten once it has no vote */
    bool drained, benched;
    enum member_fault fault;
};

/* Vnodes, by a member's part in them. */
struct tally {
    uint32_t primaries, in_sync, filling, planned;
    uint32_t awaited; /* planned, and not yet in sync */
};

struct layout {
    uint32_t epoch;
    struct cluster_settings settings;
    bool copies_ordered; /* an operator has set them, so --copies no longer has to match */
    struct voters voters;
    uint16_t member_count;
    struct member *members;
    struct placement *placements; /* by vnode */
    struct plan_row *plan;        /* by vnode */

    /* Derived, in a layout that was read. */
    struct tally *tallies; /* by member */
    uint32_t misplaced;    /* vnodes that are not as planned, or have no place */
    uint32_t unsteady;     /* members that are up, but leaving or benched */
    uint32_t exposed;      /* vnodes with fewer copies in sync than planned */
};

/* Epoch 0, with nobody in it. */
struct layout *layout_create(const struct cluster_settings *settings);
struct layout *layout_copy(const struct layout *layout);
void layout_destroy(struct layout *layout); /* NULL is allowed */

/* Member indexes, or RING_NOBODY. By name, one that is up comes first. */
uint16_t layout_find(const struct layout *layout, uint64_t node_id);
uint16_t layout_find_name(const struct layout *layout, const char *name);

/* Appends an unused member, and returns its index; RING_NOBODY if there is no room. */
uint16_t layout_grow(struct layout *layout);

static inline bool members_share_zone(const struct member *a, const struct member *b) {
    return a->profile.zone[0] && strcmp(a->profile.zone, b->profile.zone) == 0;
}

/* What the planner may give the member. */
static inline uint64_t member_weight(const struct member *member) {
    bool holds = member->up_since && !member->leaving && !member->drained && !member->benched;
    return holds ? member->profile.weight : 0;
}

/* Whether it is down for good: removed, replaced, or silent for too long. */
static inline bool member_is_retired(const struct member *member) {
    return !member->up_since && member->leaving && member->fault != FAULT_LEFT;
}

static inline void member_retire(struct member *member) {
    member->leaving = true;
    member->fault = FAULT_NONE;
}

/* One that only the leader cannot reach still takes the streams of the primaries that it knows, and
 * the fault may be the leader's. So it keeps those copies until they have been replaced. */
static inline bool member_may_back_up(const struct member *member) {
    return member->up_since && (!member->benched || member->fault == FAULT_UNREACHABLE);
}

/* Whether the two agree in everything but the epoch, the placements and the plan. */
bool layout_same_members(const struct layout *a, const struct layout *b);

/* Writes how `layout` differs from `base`, and reads that into a new layout. A NULL base stands for
 * an empty one. Reading gives NULL, and fails the reader, unless the result is well formed. */
void layout_put(struct buffer *buffer, const struct layout *base, const struct layout *layout);
struct layout *layout_get(struct wire_reader *reader, const struct layout *base);

bool placement_equal(const struct placement *a, const struct placement *b);
