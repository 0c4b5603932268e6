/* The replicated state machine: the current map and, until it settles, the one before.
 *
 *     settled --[open epoch e+1]--> unsettled --[settle e+1]--> settled
 *
 * A zeroed state machine is uninitialized: it takes a snapshot and nothing else. */
#pragma once

#include "ring/placement/cluster_map.h"
#include "ring/state/timelines.h"

struct fsm {
    struct cluster_map *current;
    struct cluster_map *previous; /* NULL once `current` has settled */
    struct timelines timelines;
};

void fsm_free(struct fsm *fsm);

/* The latest map that has settled. */
static inline const struct cluster_map *fsm_settled(const struct fsm *fsm) {
    return fsm->previous ? fsm->previous : fsm->current;
}

/* The commands. `next` is the current map, edited, with its epoch one higher. */
void fsm_put_open(struct buffer *command, const struct fsm *fsm, const struct cluster_map *next);
void fsm_put_settle(struct buffer *command, const struct fsm *fsm);
void fsm_put_timeline(struct buffer *command, uint32_t id);

enum fsm_outcome {
    FSM_APPLIED,
    FSM_OUT_OF_TURN, /* it changes nothing, on every node alike */
    FSM_UNREADABLE,  /* other nodes may have applied it, so this one must not go on */
};

enum fsm_outcome fsm_apply(struct fsm *fsm, const void *command, size_t size);

/* Snapshots. Bytes that are ill formed give an uninitialized state machine. */
void fsm_put(struct buffer *buffer, const struct fsm *fsm);
struct fsm fsm_decode(const void *data, size_t size);
bool fsm_is_snapshot(const void *data, size_t size);
