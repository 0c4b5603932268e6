/* Timelines tell two histories of one cluster apart, as in PostgreSQL's point-in-time recovery.
 *
 * Raft has one history only while voters remember what they saved. One that starts from an older
 * copy of its directory does not, and it cannot know that. So a leader whose majority needs a voter
 * that has just restarted first commits a new timeline, under a random id. If the old history went
 * on elsewhere, the two then differ in their timelines, or one has an epoch on a timeline that the
 * other had left by then.
 *
 * Only the latest few are kept. A node that has missed more than those is taken for an ancestor. */
#pragma once

#include "base/fields.h"

enum { TIMELINES_KEPT = 6 };

/* Zeroed, it is a cluster's first timeline, which has number 0. */
struct timelines {
    uint32_t number; /* of the present one */
    uint32_t known;  /* how many of `latest` are filled in */
    struct timeline_start {
        uint32_t id, first_epoch;
    } latest[TIMELINES_KEPT]; /* the present one first */
};

void timelines_begin(struct timelines *timelines, struct timeline_start start);

/* Whether the two cannot be on one history. An epoch that is not known may be given as 0. */
bool timelines_diverge(const struct timelines *a, uint32_t a_epoch, const struct timelines *b,
                       uint32_t b_epoch);

/* Writes up to `most` of the latest. */
void timelines_put(struct map_writer *map, uint32_t key, const struct timelines *timelines,
                   uint32_t most);
struct timelines timelines_get(struct field array);
