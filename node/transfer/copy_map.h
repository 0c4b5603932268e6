/* A ring as the command-line tool is told it: which copies there are, by their replica epochs, so
 * that it can tell whether a vnode has stayed the same from one ring to a later one. */
#pragma once

#include "base/buffer.h"
#include "ring/placement/ring.h"

void copy_map_put(struct buffer *out, const struct ring *ring);

/* The bytes may hold anything; NULL if they are no map. The result has the cluster's id, the epoch,
 * the sender as `self`, the members, the current placements, and the counts of away copies. */
struct ring *copy_map_decode(const void *data, size_t size);

/* Whether the vnode's items in the earlier ring are surely still there in the later one, but for
 * what clients and eviction have done. */
bool copy_map_has_lasted(const struct ring *earlier, const struct ring *later, uint32_t vnode);

/* Whether every copy that has items is in sync, and so can be listed. */
bool copy_map_is_whole(const struct ring *ring);
