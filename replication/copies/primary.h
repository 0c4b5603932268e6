/* The primary of a vnode: it decides each write and streams the result. This is primary-backup
 * replication with an in-sync set, which ships state and not commands. */
#pragma once

#include "replication/copies/copy_set.h"

/* No copy is ever further behind than this, and a change issues at most one token. */
enum { MAX_UNCOMMITTED = 1 << 16 };

/* Set `copies`, and zero the rest. */
struct primary {
    struct copy_set *copies;
    struct job_queue held; /* writes that wait to run, oldest first */
};

/* Runs a write, holds it until it can run, or sends it back to be retried. Within one batch, a
 * vnode that has held or sent back a write never runs a later one first. Credit goes to the oldest
 * that waits for it. */
void primary_submit(struct primary *primary, struct job *job);

/* Tries the held writes again, in order. */
void primary_release_held(struct primary *primary);

/* Carries out a delayed flush that is due, on every copy. */
void primary_flush_if_due(struct copy_set *copies, struct vnode *vnode);

/* A backup lacks the item that a record changed. */
void primary_take_resend_request(struct copy_set *copies, const struct key *key);

/* A backup that never evicts had no room for the key's record. */
void primary_take_declined(struct copy_set *copies, struct link *link, const struct key *key,
                           bool ends_fill);
void primary_take_room(struct copy_set *copies, struct link *link, uint32_t room_flags);
