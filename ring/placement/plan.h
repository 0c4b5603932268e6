/* Where each vnode's copies should be, given who is present. Pure functions.
 *
 * A member that is down, benched or leaving is absent. The map's `home` rows are the plan as it
 * would be with every absent member back, so one that returns gets the same vnodes again: it can
 * catch up, and nothing moves between the others. The `plan` rows give an absent member's copies to
 * stand-ins, unless it is awaited. Then they stay short, and only a vnode with no other home gets a
 * stand-in. */
#pragma once

#include "ring/placement/cluster_map.h"

/* Brings the rows of `next` up to date with its members and its number of copies. `old` is the map
 * that it was copied from. */
void plan_update(const struct cluster_map *old, struct cluster_map *next);
