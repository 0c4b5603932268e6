/* The next epoch's map, while the leader decides what it should be. */
#pragma once

#include "ring/placement/cluster_map.h"

/* Set `base`, the current map, and zero the rest. */
struct draft {
    const struct cluster_map *base;
    struct cluster_map *next; /* NULL until the first edit */
};

struct cluster_map *draft_edit(struct draft *draft);

static inline const struct cluster_map *draft_newest(const struct draft *draft) {
    return draft->next ? draft->next : draft->base;
}

/* Stops the process unless each member has stayed as it was, or made one of these moves:
 *
 *     unused <--forget-- down <--> up <--> benched
 *        |                 ^       ^          |
 *        |                 '-------|----------'
 *        '----------admit----------'                                                        */
void draft_check_moves(const struct draft *draft);
