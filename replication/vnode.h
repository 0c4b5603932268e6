/* What the owning worker knows of a vnode, and how that follows the ring. */
#pragma once

#include "replication/doubts.h"
#include "replication/link.h"

/* Another copy, as its primary sees it.
 *
 *   waited for:   IDLE -> OPENING -> OPENED -> LIVE      (OPENED lasts until all have opened)
 *   filling:      IDLE -> SCANNING -> ENDING -> LIVE     (waited for from ENDING on)
 *
 * A broken link or a refusal leads back to IDLE. From ENDING that also starts the fill again. */
enum follower_phase {
    FOLLOWER_IDLE,
    FOLLOWER_OPENING,
    FOLLOWER_OPENED,
    FOLLOWER_SCANNING, /* from here on, it gets every write */
    FOLLOWER_ENDING,
    FOLLOWER_LIVE,
};

struct follower {
    struct link *link; /* NULL while idle */
    uint32_t stream;   /* tells this opening's acknowledgements from an earlier one's */
    uint32_t acked;    /* the last position that it has */
    uint8_t phase;
    bool waited;
    bool in_sync; /* in either epoch */
    bool refused;
    uint16_t member;
    uint32_t replica_epoch;
    uint32_t filled_at; /* the position at the end of its scan */
};

struct vnode {
    /* as any copy */
    struct doubts doubts;
    uint64_t flush_ms; /* of a delayed flush, or STORE_NEVER */
    uint32_t flushes;
    uint32_t replica_epoch; /* of the copy held here; 0: none */

    /* as a backup */
    struct link *source; /* the only link whose records count */

    /* as the primary */
    uint32_t primary_term; /* 0: not the primary */
    bool open;     /* all waited copies agree with this one and are live, so writes may run */
    bool draining; /* deposed, with writes that still wait for the old followers */
    uint8_t follower_count;
    uint32_t position;        /* counts the stream's changes, and wraps */
    uint32_t settled;         /* the last position that all waited copies have */
    bool holds[CREDIT_KINDS]; /* it has such jobs among the worker's held ones */
    struct job_queue waiting;
    struct follower followers[RING_COPY_SLOTS - 1];
};

static inline bool position_reached(uint32_t position, uint32_t goal) {
    return (int32_t)(position - goal) >= 0;
}

static inline void vnode_prefetch(const struct dataplane_worker *lane, uint32_t number) {
    const char *at = (const char *)&lane->vnodes[number];
    prefetch(at);
    prefetch(at + 64);
    prefetch(at + 128);
    store_prefetch_token(lane->store, number);
}

static inline uint16_t vnode_number(const struct dataplane_worker *lane,
                                    const struct vnode *vnode) {
    return (uint16_t)(vnode - lane->vnodes);
}

/* The owned vnode after this one; the first, given NULL; NULL after the last. */
struct vnode *vnode_next(const struct dataplane_worker *lane, const struct vnode *vnode);

struct follower *vnode_follower_on(struct vnode *vnode, const struct link *link);

/* Takes and gives up roles as the worker's new ring says. With `afresh`, nothing is kept. */
void vnode_follow_ring(struct dataplane_worker *lane, bool afresh);

void vnode_forget_link(struct link *link);

/* Empties the copy and forgets its history. */
void vnode_wipe(struct dataplane_worker *lane, struct vnode *vnode);

/* The flush state, as it travels. Setting a count other than the vnode's own empties it. */
struct flush_state vnode_get_flush(const struct dataplane_worker *lane, const struct vnode *vnode);
void vnode_set_flush(struct dataplane_worker *lane, struct vnode *vnode, struct flush_state flush);

uint64_t vnode_next_token(const struct dataplane_worker *lane, const struct vnode *vnode);
void vnode_raise_token(const struct dataplane_worker *lane, const struct vnode *vnode,
                       uint64_t next_token);
