/* The end of a primary's writes: each is answered once every required replica has applied it. */
#pragma once

#include "replication/copies/copy_set.h"

/* Answers the writes that all required replicas now have. */
void commit_advance(struct copy_set *copies, struct vnode *vnode);

void commit_fail_all(struct copy_set *copies, struct vnode *vnode);

/* The replica may have missed something. If writes need it, the vnode closes. */
void commit_break_stream(struct copy_set *copies, struct vnode *vnode, struct replica *replica);

/* Has all copies forget their dirty keys, if the vnode is open and everything is committed. */
void commit_forget_dirty_keys(struct vnode *vnode);

/* Does that for the idle vnodes, and fails the writes whose deadline has passed. */
void commit_sweep(struct copy_set *copies);
