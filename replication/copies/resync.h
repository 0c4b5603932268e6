/* How a vnode's copies come to agree after a promotion or a broken stream, as in Ceph's peering.
 *
 * Every required replica shuts out earlier primaries and tells its dirty keys. The primary resends
 * its own state of all those keys, and only then opens the vnode for writes. From then on each copy
 * has, for each key, the primary's state or none. A probe is answered by the same two messages. */
#pragma once

#include "replication/copies/copy_set.h"

void resync_take_dirty_key(struct copy_set *copies, const struct link *link, const struct key *key);
void resync_take_opened(struct copy_set *copies, const struct link *link, uint16_t number,
                        struct flush_state flush, bool has_kept_copy);

/* Opens the vnode, if it is closed and every required replica has told its dirty keys. */
void resync_finish_if_ready(struct copy_set *copies, struct vnode *vnode);
