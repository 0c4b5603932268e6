/* The vnodes that one worker owns, and the changes that any role makes to its copy of one. */
#pragma once

#include "replication/copies/vnode.h"
#include "replication/link/link_set.h"

struct copy_set {
    struct worker_core *core;
    struct link_set *links;
    struct vnode *vnodes; /* all of the node's, by number; only the owned ones may be touched */
    struct missed_budget missed_budget;
    struct notes_budget notes_budget;

    /* Work that is due, for whoever drives the worker. */
    uint64_t reconcile_ms; /* when reconcile.h should look at the vnodes, or UINT64_MAX */
    bool may_release;      /* a held write may be able to run */
    bool needs_sweep;      /* some vnode may have dirty keys, or writes that wait for copies */
    bool has_new_fills;    /* that have ended, and were not reported yet */

    uint64_t to_sweep[RING_VNODES / 64]; /* the vnodes that `needs_sweep` is about, as bits */
    uint32_t draining_count;             /* of vnodes in that role */
    uint32_t full_count;                 /* of links whose far end has no room */
};

struct vnode *copies_create_vnodes(uint32_t count);
void copies_destroy_vnodes(struct vnode *vnodes, uint32_t count);

void copies_init(struct copy_set *copies, struct link_set *links, struct vnode *vnodes);

/* The owned vnode after this one; the first, given NULL; NULL after the last. */
struct vnode *copies_next(const struct copy_set *copies, const struct vnode *vnode);

static inline struct vnode *copies_find(const struct copy_set *copies, uint32_t number) {
    CHECK(core_owner_of(copies->core, number) == copies->core->index);
    return &copies->vnodes[number];
}

static inline void copies_prefetch(const struct copy_set *copies, uint32_t number,
                                   bool is_primary) {
    const char *at = (const char *)&copies->vnodes[number];
    prefetch(at);
    prefetch(at + CACHE_LINE_BYTES);
    if (is_primary) prefetch(copies->vnodes[number].replicas);
    store_prefetch_token(copies->core->store, number);
}

static inline void copies_reconcile_by(struct copy_set *copies, uint64_t at_ms) {
    copies->reconcile_ms = MIN_OF(copies->reconcile_ms, at_ms);
}

static inline void copies_reconcile_soon(struct copy_set *copies) {
    copies_reconcile_by(copies, copies->core->now_ms + TICK_MS);
}

/* Notes a key that the vnode's away copies, if any, do not have as it is now. */
static inline void copies_note_missed(struct copy_set *copies, struct vnode *vnode,
                                      const struct key *key) {
    if (LIKELY(!vnode->is_logging)) return;
    vnode->is_logging = vnode->missed.is_logging;
    if (vnode->is_logging) missed_add(&vnode->missed, &copies->missed_budget, key);
}

/* Notes a change in the vnode's stream, of which the latest `keep` before it may be uncommitted. */
static inline void copies_note_change(struct copy_set *copies, struct vnode *vnode,
                                      const struct key *key, uint32_t keep) {
    key_list_trim(&vnode->dirty_keys, keep);
    key_list_add(&vnode->dirty_keys, key);
    copies_note_missed(copies, vnode, key);
}

/* Returns whether the set differs from the last one. */
bool copies_follow_in_sync_set(struct copy_set *copies, struct vnode *vnode,
                               const struct in_sync_set *set);

/* Setting a count other than the vnode's own empties it. */
void copies_set_flush(struct copy_set *copies, struct vnode *vnode, struct flush_state flush);

/* Empties the copy and forgets its history. */
void copies_wipe(struct copy_set *copies, struct vnode *vnode);
