/* The primary of a vnode: it decides each write, streams the result, and answers once every copy
 * that it waits for has applied it.
 *
 * A vnode takes writes only while it is open. It opens, after a promotion or a broken stream, when
 * every waited copy has shut out earlier primaries and told its doubts, and the state of all those
 * keys has been sent again. From then on each copy has, for each key, the primary's state or none.
 */
#pragma once

#include "replication/vnode.h"

/* Runs a write, holds it until it can run, or bounces it. Within one batch, a vnode that has held
 * or bounced a write never runs a later one first. Credit goes to the oldest that waits for it. */
void primary_submit(struct dataplane_worker *lane, struct job *job);

/* Tries the held writes again, in order. */
void primary_release_held(struct dataplane_worker *lane);

/* Fails the writes whose deadline has passed, and has all copies forget the doubts that have
 * settled. */
void primary_sweep(struct dataplane_worker *lane);

void primary_take_over(struct dataplane_worker *lane, struct vnode *vnode, uint32_t primary_term);

/* Takes no more writes. Those that have run are still answered if the old followers take them. */
void primary_step_down(struct dataplane_worker *lane, struct vnode *vnode);

/* Answers the writes that all waited copies now have. */
void primary_settle(struct dataplane_worker *lane, struct vnode *vnode);

/* A waited copy may have missed something. */
void primary_close(struct dataplane_worker *lane, struct vnode *vnode);

/* Opens the vnode, if it is closed and every waited copy has told its doubts. */
void primary_reopen(struct dataplane_worker *lane, struct vnode *vnode);

/* Carries out a delayed flush that is due, on every copy. */
void primary_flush_if_due(struct dataplane_worker *lane, struct vnode *vnode);

void primary_take_want(struct dataplane_worker *lane, const struct key *key);
void primary_take_doubt(struct dataplane_worker *lane, const struct key *key);
void primary_take_opened(struct link *link, uint16_t number, struct flush_state flush);
