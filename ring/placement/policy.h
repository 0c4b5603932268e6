/* The leader's choices that follow from a map alone. Pure functions. */
#pragma once

#include "ring/placement/cluster_map.h"

/* Marks a copy in sync, if the report still holds and comes from the vnode's primary. `next` must
 * not have been through policy_place yet. */
void policy_accept_fill(struct cluster_map *next, const struct fill_report *fill,
                        uint16_t reporter);

/* Takes each vnode of `next` one safe step towards its plan; `old` is the settled epoch before.
 * Returns whether any vnode now differs from the old one.
 *
 * Copies on members that are down go at once, and so do those on benched ones, except a last copy.
 * Otherwise a move makes before it breaks: add, fill, mark in sync, then switch and drop. */
bool policy_place(const struct cluster_map *old, struct cluster_map *next);
