/* What the owning worker knows of one vnode: its own copy and, as the primary, the others. */
#pragma once

#include "replication/copies/import_notes.h"
#include "replication/copies/missed_keys.h"
#include "replication/link/link.h"

/* Another copy, as its primary sees it.
 *
 *   in sync:       IDLE -> RESYNCING -> RESYNCED -> LIVE    (RESYNCED lasts until all are)
 *   new:           IDLE ------------------------+-> FILLING -> ENDING -> LIVE
 *   catching up:   IDLE -> PROBING -> PROBED ---+              (required from here on)
 *
 * A broken link or a refusal leads back to IDLE. From ENDING that also starts the fill again. */
enum replica_phase {
    REPLICA_IDLE,
    REPLICA_RESYNCING,
    REPLICA_RESYNCED,
    REPLICA_PROBING,
    REPLICA_PROBED,
    REPLICA_FILLING, /* from here on, it gets every write */
    REPLICA_ENDING,
    REPLICA_LIVE,
};

struct replica {
    struct link *link;  /* NULL while idle */
    uint32_t stream;    /* tells this opening's acknowledgements from an earlier one's */
    uint32_t acked_seq; /* the last that it has */
    struct copy_id id;
    uint32_t filled_seq; /* at the end of its fill */
    uint8_t phase;
    bool is_required : 1; /* no write commits without it */
    bool in_sync : 1;     /* in either epoch */
    bool has_refused : 1;
    bool has_kept_copy : 1; /* by its answer to the last probe */
    bool was_probed : 1;    /* in vain, so it is filled afresh */
};

/*  BACKUP --named in a settled epoch--> CLOSED <--a stream broke, resynced--> OPEN
 *     ^                                    | deposed                           |
 *     +--its writes have ended-- DRAINING <+-----------------------------------+
 *
 * BACKUP is also the role of a node that holds no copy. */
enum vnode_role {
    ROLE_BACKUP,
    ROLE_CLOSED,   /* the primary, whose required replicas may not agree with it yet */
    ROLE_OPEN,     /* the primary, and writes may run */
    ROLE_DRAINING, /* deposed, with writes that still wait for the old replicas */
};

/* Passed for `keep` to forget no dirty key. */
enum { KEEP_ALL_DIRTY = INT32_MAX };

struct vnode {
    /* The keys of the latest writes, which some copy may not have, as in Ceph's missing set.
     * Whoever is primary after a failure resends the keys on all copies' lists, and the copies then
     * agree. A list may hold more than it needs to. */
    _Alignas(CACHE_LINE_BYTES) struct key_list dirty_keys;
    uint64_t flush_ms; /* of a delayed flush, or STORE_NEVER */
    uint32_t flush_count;
    uint32_t replica_epoch; /* of the copy held here; 0: none */

    struct import_notes notes;

    /* As a backup. */
    struct link *source; /* the only link whose records count */

    /* As the primary. */
    uint32_t primary_term; /* 0: not the primary */
    uint32_t seq;          /* counts the stream's changes, and wraps */
    uint32_t commit_seq;   /* the last that all required replicas have */
    uint32_t swept_seq;    /* `seq`, at the last sweep */
    uint8_t role;
    uint8_t replica_count;
    bool holds[CREDIT_KINDS]; /* it has such jobs among the worker's held ones */
    bool is_logging;          /* `missed.is_logging`, or it was a moment ago; kept near the rest */
    uint16_t number;
    struct job_queue waiting; /* writes that have run, until they commit */
    struct replica replicas[RING_COPY_SLOTS - 1];
    uint64_t fill_retry_ms; /* no fill starts before this */

    /* As a copy that is being filled, or has been away. */
    bool is_filling;
    bool is_untouched;      /* it has had no primary since it was last wiped */
    uint32_t kept_epoch;    /* the store has the items of the copy with this replica epoch; or 0 */
    uint32_t catch_up_term; /* of the one primary that it may still catch up from; 0: any */

    struct missed_keys missed;
};

static inline bool seq_reached(uint32_t seq, uint32_t goal) {
    return (int32_t)(seq - goal) >= 0;
}

static inline bool replica_gets_writes(const struct replica *replica) {
    return replica->phase >= REPLICA_FILLING;
}

/* NOLINTBEGIN(bugprone-macro-parentheses): `name` is being declared. */
#define FOR_EACH_REPLICA(name, vnode)                                                              \
    for (__typeof__(&(vnode)->replicas[0]) name = (vnode)->replicas;                               \
         name < (vnode)->replicas + (vnode)->replica_count; name++)
/* NOLINTEND(bugprone-macro-parentheses) */

void vnode_set_role(struct vnode *vnode, enum vnode_role role);
void replica_set_phase(struct replica *replica, enum replica_phase phase);
struct replica *vnode_replica_on(struct vnode *vnode, const struct link *link);

uint64_t vnode_next_token(const struct worker_core *core, const struct vnode *vnode);
void vnode_raise_token(const struct worker_core *core, const struct vnode *vnode,
                       uint64_t next_token);

/* Moves the token counter away from any that a lost copy may have gone on to use. */
void vnode_leave_old_tokens(const struct worker_core *core, const struct vnode *vnode);

/* The flush state, as it travels. */
struct flush_state vnode_get_flush(const struct worker_core *core, const struct vnode *vnode);
