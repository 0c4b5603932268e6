/* What a copy knows beside its items, as bytes that outlive the process: a map; see base/fields.h.
 */
#pragma once

#include "replication/copies/copy_set.h"

void vnode_put(struct buffer *out, const struct vnode *vnode);

/* Into a vnode that has had no role yet. The bytes may hold anything; after false it must be wiped.
 * A delayed flush is only marked as due, since its time is the store's to keep. */
bool vnode_get(struct copy_set *copies, struct vnode *vnode, const void *data, size_t size);
