/* One vnode on its way from one epoch to the next. policy.c moves its copies, and away_list.c keeps
 * track of those that are away. */
#pragma once

#include "ring/placement/cluster_map.h"

struct vnode_move {
    const struct cluster_map *old_map, *map;
    uint32_t vnode;
    const struct placement *old;
    struct placement *new;
    struct plan_row row;      /* where it can go for now */
    struct away_copies *away; /* the old epoch's, until away_list_update */
    bool lost_every_copy;
    const struct away_copy *restored; /* the last copy that became the primary in this epoch */
};

static inline bool move_was_in_sync(const struct vnode_move *move, uint16_t member) {
    const struct ring_copy *copy = placement_find(move->old, member);
    return copy && copy->in_sync;
}
