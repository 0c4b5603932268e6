/* An immutable snapshot of who holds what, as one node has applied it from the Raft log.
 *
 * This is primary-backup replication whose configurations come from a consensus service, as in
 * Vertical Paxos. At most one epoch is unsettled at a time. Until it settles, some node may still
 * act on the epoch before, so a snapshot carries both. A node has a role only if both give it, and
 * a primary waits for the in-sync copies of either.
 *
 * Any thread may read, hold and drop a snapshot. */
#pragma once

#include "base/address.h"

#include <stdatomic.h>

enum {
    RING_VNODES = 4096,  /* tests may use a smaller power of two */
    RING_MAX_COPIES = 5, /* --copies */
    RING_COPY_SLOTS = 7, /* copies of one vnode while it moves, filling ones included */
    RING_MAX_MEMBERS = 1024,
    RING_NOBODY = UINT16_MAX,
};

/* One boot of one node. A member's index is given to another boot only once neither epoch's
 * placements name it, or to one that resumes it. */
struct ring_member {
    uint64_t node_id; /* 0: this index is unused */
    uint64_t boot_id;
    struct address address; /* its peer port, from gossip; port 0 until known */
    uint32_t up_since;      /* the epoch in which it last came up; 0 while it is down */
    uint32_t zone_id;       /* from ring_zone_id */
    uint16_t workers;
    bool has_resumed;       /* it took over from the boot before, whose copies it has loaded */
    uint8_t absent_workers; /* as in its profile; gateways are not told */
};

/* A copy is added as filling and later marked in sync, or is added in sync, and empty, as the
 * primary of a vnode that has no other. It never goes back to filling: it is removed in one epoch
 * and added in a later one. A copy whose `replica_epoch` changes starts empty, or from an away
 * copy. */
struct ring_copy {
    uint32_t replica_epoch; /* the epoch that added it, above 0 */
    uint16_t member;
    bool in_sync;
};

/* `copies[0]` is the primary, and is in sync. A new primary was in sync in the epoch before, unless
 * it starts the vnode empty. `count` is 0 only while no node can hold the vnode. */
struct placement {
    uint32_t primary_term; /* the epoch that named this primary */
    uint32_t count;
    struct ring_copy copies[RING_COPY_SLOTS];
};

/* A copy that was in sync until its node fell silent, was benched, or stopped to save its
 * items. The node keeps those, and the other copies remember which keys it misses. It is listed
 * from the epoch that drops it until the one after that in which its successor on that node is in
 * sync, or until there is no hope of that. */
struct away_copy {
    uint32_t replica_epoch; /* that it had */
    uint16_t member;
    /* No copy stayed, so the vnode began again empty. Once this one has caught up it becomes the
     * primary, and the copies that lack its items are filled again. */
    bool is_last;
    /* Of a last copy: how often the vnode has been lost again since. Only its own stand-ins know
     * what it missed, so a chain of last copies is restored from the least deep. */
    uint8_t depth;
};

struct away_copies {
    uint32_t count;
    struct away_copy copies[RING_MAX_COPIES];
};

/* Which part of a key places it (--hash-tag). With both characters: what is between them. With only
 * `open`: what precedes its last use. With neither, or if that part is missing or empty: all. */
struct hash_tag {
    char open, close;
};

static inline bool hash_tag_equal(struct hash_tag a, struct hash_tag b) {
    return a.open == b.open && a.close == b.close;
}

struct ring {
    atomic_uint holders;

    uint64_t cluster_id;               /* when it changes, every copy starts empty */
    uint64_t cluster_uuid, generation; /* re-forming keeps the first and raises the second */
    uint32_t epoch;
    uint32_t vnodes;
    uint32_t copies;          /* that each vnode should have */
    uint32_t max_value_bytes; /* that clients may store from now on */
    uint32_t feature_level;   /* in force: every member knows the features up to it */
    struct hash_tag hash_tag;
    uint16_t self; /* this boot's member index, or RING_NOBODY */
    uint16_t member_count;
    bool has_leaver; /* a node is handing over before it exits */
    struct ring_member *members;
    struct placement *current;  /* by vnode */
    struct placement *previous; /* equal to `current` once the epoch has settled */
    struct away_copies *away;   /* by vnode, in the current epoch */
};

/* A zeroed snapshot to fill in, held once. If `settled`, `previous` is `current` itself. */
struct ring *ring_create(uint32_t vnodes, uint16_t member_count, bool settled);
struct ring *ring_hold(struct ring *ring);
void ring_drop(struct ring *ring); /* NULL is allowed */

/* The member's copy, or NULL. */
const struct ring_copy *placement_find(const struct placement *placement, uint32_t member);
const struct away_copy *away_copies_find(const struct away_copies *away, uint32_t member);

bool away_copies_have_last(const struct away_copies *away);

/* An earlier epoch's copy as this placement has it, or NULL if that has dropped it. */
const struct ring_copy *placement_keeps(const struct placement *placement,
                                        const struct ring_copy *copy);

/* A number for a zone's name. It is 0 for the empty name, which is no zone. */
uint32_t ring_zone_id(const char *zone);

uint16_t ring_vnode_of(const char *key, size_t size, struct hash_tag tag, uint32_t vnodes);

/* A primary's word that a filling copy has everything and is now waited for. It counts only while
 * the vnode's `primary_term` and the copy's `replica_epoch` are still these. */
struct fill_report {
    uint32_t primary_term, replica_epoch;
    uint16_t vnode, member;
};

/* What a node's workers have to tell its control plane. Nothing here needs an answer: fills and
 * stalls are reported again, about twice a second, for as long as they hold. */
struct data_report {
    uint64_t cluster_id; /* of everything below; 0 until every worker has applied a ring */
    uint32_t epoch;      /* the lowest that the workers have applied */
    const struct fill_report *fills;
    size_t fill_count;
    const uint64_t *stalled; /* boot ids of peers whose link has not moved for 2.5 s */
    size_t stalled_count;
};
