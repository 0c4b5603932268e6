/* The primary's end of a vnode's stream: its replication log, sent to each replica as it is made.
 *
 * A replica acknowledges stream messages by count, in order. Each message is remembered until then,
 * with what its acknowledgement will mean. */
#pragma once

#include "replication/copies/copy_link.h"
#include "replication/copies/copy_set.h"

/* Starts a stream to the replica. The caller gives the opening's mode and the fields that only some
 * modes use. */
void stream_open(struct link *link, struct vnode *vnode, struct replica *replica,
                 struct opening opening);

/* To one replica, as part of its fill. */
void stream_send_fill(const struct vnode *vnode, const struct replica *replica,
                      const struct record *record);
void stream_end_fill(const struct vnode *vnode, const struct replica *replica);

/* The rest go to every replica that gets writes. These three are changes, which advance `seq`. */
void stream_send_write(struct copy_set *copies, struct vnode *vnode, const struct record *record,
                       const struct job *job);
void stream_send_key(struct copy_set *copies, struct vnode *vnode, const struct key *key,
                     uint32_t keep, enum ack_action action);
void stream_send_flush(struct vnode *vnode, enum ack_action action);

/* It is not acknowledged, and must come before the change that depends on it. */
void stream_send_notes(const struct vnode *vnode, struct notes_update update);

/* Has the replicas forget their dirty keys. Only when all is committed. */
void stream_send_committed(const struct vnode *vnode);

struct in_sync_set stream_list_in_sync(const struct ring *ring, const struct vnode *vnode);
void stream_send_in_sync(const struct vnode *vnode, const struct in_sync_set *set);

static inline uint32_t stream_count_uncommitted(const struct vnode *vnode) {
    return vnode->seq - vnode->commit_seq;
}
