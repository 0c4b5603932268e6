/* What a member does when its cluster cannot go on: most voters have lost their directories, or
 * have older copies of them, or are gone. Every way out empties the cache, since the nodes that are
 * left cannot know which of their items were replaced. */
#pragma once

#include "base/array.h"
#include "ring/control/bootstrap.h"

enum recovery_action {
    RECOVERY_NONE,
    RECOVERY_MOVE,          /* to the cluster that its voters' names now belong to */
    RECOVERY_AFTER_WIPE,    /* re-form with the nodes that have replaced its voters */
    RECOVERY_AFTER_RESTORE, /* re-form, since no history that the voters have can go on */
};

struct name_sighting {
    uint64_t member_id;
    uint64_t seen_ms;
};

/* Set the first three fields, and zero the rest. */
struct recovery {
    const struct view *view;
    struct persistence *persistence;
    const struct join_list *join_list;

    enum recovery_action action;
    uint64_t action_ms; /* from when that action has been called for without a break */

    struct generation other_cluster;               /* the latest that --join was seen to lead to */
    ARRAY_OF(struct name_sighting) names_in_other; /* members whose names were seen there */
    uint64_t name_conflict_ms; /* when this node's own name was last seen in another cluster */
    uint64_t next_log_ms;
};

void recovery_free(struct recovery *recovery);
void recovery_excuse_pause(struct recovery *recovery);

/* Gossip has met a node of another cluster. */
void recovery_note_stranger(struct recovery *recovery, const struct swim_member *stranger);

/* Only with a map. */
struct transition recovery_review(struct recovery *recovery);

/* An operator's `recover`. If the result is TRANSITION_NONE, `refusal` says why. */
struct transition recovery_force(const struct recovery *recovery, bool has_lease, char *refusal,
                                 size_t capacity);
