/* The cluster in one epoch: its members, its voters, where copies are and where they should be.
 *
 * The leader edits a copy of the current map and sends the difference through Raft. */
#pragma once

#include "ring/placement/planner.h"
#include "ring/placement/settings.h"
#include "ring/placement/voter_set.h"

/* Why a member last went down or was benched. These are wire numbers. */
enum member_fault {
    FAULT_NONE = 0,
    FAULT_SILENT = 1,
    FAULT_RESTARTED = 2,
    FAULT_STALLED = 3,     /* a copy stream to or from it does not move */
    FAULT_UNREACHABLE = 4, /* gossip hears it, and the leader does not */
    FAULT_NO_LEASE = 5,
    FAULT_LEFT = 6, /* it was told to stop, which may be for a restart */
    FAULT_LAST = FAULT_LEFT,
};

/* A node keeps its index for as long as it is known. It must be down for a whole epoch before that
 * index names nobody, or a next boot that does not resume the last. */
struct member {
    uint64_t node_id; /* 0: this index is unused */
    uint64_t boot_id;
    struct node_profile profile;
    uint32_t up_since; /* 0 while it is down, and so holds nothing */
    bool leaving;      /* up: handing over; down: to be forgotten once it has no vote */
    bool drained, benched;
    bool is_awaited; /* it is absent, and its copies are not rebuilt elsewhere yet */
    enum member_fault fault;
};

/* Vnodes, by a member's part in them. */
struct vnode_counts {
    uint32_t primaries, in_sync, filling, planned;
    uint32_t missing; /* planned, and not yet in sync */
};

struct cluster_map {
    uint32_t epoch;
    uint64_t founded_s; /* when this generation began, since 1970 by its founder's clock */
    struct cluster_settings settings;
    bool copies_ordered;      /* an operator has set them, so --copies no longer has to match */
    bool value_limit_ordered; /* likewise for -I */
    struct features features; /* in force */
    struct voter_set voters;
    uint16_t member_count;
    struct member *members;
    struct placement *placements; /* by vnode */
    struct away_copies *away;     /* by vnode */
    struct plan_row *plan, *home; /* by vnode; see plan.h */

    /* Derived, in a map that was read. */
    struct vnode_counts *counts; /* by member */
    uint32_t misplaced;          /* vnodes that are not as planned, or have no place */
    uint32_t unsteady;           /* members that are up, but leaving or benched */
    uint32_t awaited;            /* members */
    uint32_t exposed;            /* vnodes with fewer copies in sync than planned */
};

/* Epoch 0, with nobody in it. */
struct cluster_map *cluster_map_create(const struct cluster_settings *settings);
struct cluster_map *cluster_map_copy(const struct cluster_map *map);
void cluster_map_destroy(struct cluster_map *map); /* NULL is allowed */

/* Member indexes, or RING_NOBODY. By name, one that is up comes first. */
uint16_t cluster_map_find(const struct cluster_map *map, uint64_t node_id);
uint16_t cluster_map_find_name(const struct cluster_map *map, const char *name);

/* Appends an unused member, and returns its index. There must be room. */
uint16_t cluster_map_grow(struct cluster_map *map);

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

/* What the planner would give it if it were up, staying and off the bench. */
static inline uint64_t member_home_weight(const struct member *member) {
    return member->drained || member_is_retired(member) ? 0 : member->profile.weight;
}

/* Whether it can hold nothing now, but would if it came back. */
static inline bool member_is_absent(const struct member *member) {
    return member_home_weight(member) && !member_weight(member);
}

/* Whether it is absent, and may return with all its items: from a process that still runs, or from
 * the file that it saves as it stops. */
static inline bool member_may_catch_up(const struct member *member) {
    if (!member_is_absent(member)) return false;
    if (member->leaving) return member->profile.saves_items;
    return member->up_since || member->fault == FAULT_SILENT;
}

/* Whether a member has the items that it had an epoch before. */
static inline bool member_continues(const struct member *before, const struct member *member) {
    return member->boot_id == before->boot_id ||
           (before->boot_id && member->profile.resumed_boot_id == before->boot_id);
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

/* Whether a node that was started with `own` does not fit the map. If so, `text` says why, unless
 * `capacity` is 0. */
bool cluster_map_refuses(const struct cluster_map *map, struct cluster_settings own, char *text,
                         size_t capacity);

/* The newest features that every member knows, those that are down included. */
struct features cluster_map_common_features(const struct cluster_map *map);

/* Whether the members run different releases. */
bool cluster_map_is_mixed(const struct cluster_map *map);

/* Whether the two agree in everything but the epoch and the vnodes. */
bool cluster_map_same_members(const struct cluster_map *a, const struct cluster_map *b);
bool cluster_map_same_vnode(const struct cluster_map *a, const struct cluster_map *b,
                            uint32_t vnode);
bool member_equal(const struct member *a, const struct member *b);
bool placement_equal(const struct placement *a, const struct placement *b);

/* Workers know a copy by its member's index. So in the next epoch, the index of a member that is up
 * must still name that boot, or one that resumes it. */
bool cluster_map_may_follow(const struct cluster_map *base, const struct cluster_map *next);

/* Fills in the derived fields. False if the map is not well formed. */
bool cluster_map_derive(struct cluster_map *map);
