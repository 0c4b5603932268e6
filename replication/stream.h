/* The primary's end of a vnode's stream: what it has sent to each copy, and what each has applied.
 *
 * A copy acknowledges stream messages by count, in order. Each message is remembered until then,
 * with what its acknowledgement will mean. */
#pragma once

#include "replication/vnode.h"

enum milestone {
    MILESTONE_NONE,
    MILESTONE_POSITION, /* the copy has everything up to the vnode's position at sending */
    MILESTONE_OPENED,
    MILESTONE_FILLED,
};

/* Starts the follower's stream on a link, as FOLLOWER_OPENING or, to fill it, FOLLOWER_SCANNING. */
void stream_open(struct link *link, struct vnode *vnode, struct follower *follower, bool fill);

void stream_send_record(const struct vnode *vnode, const struct follower *follower,
                        const struct record *record, uint32_t keep, enum milestone milestone);
void stream_send_flush(const struct vnode *vnode, const struct follower *follower,
                       enum milestone milestone);

/* The follower may have missed something. */
void stream_break(struct dataplane_worker *lane, struct vnode *vnode, struct follower *follower);

/* The next `count` messages were applied, or refused. False: that many were never sent. */
bool stream_take_acks(struct link *link, uint32_t count, bool applied);
