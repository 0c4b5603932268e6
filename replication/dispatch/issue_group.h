/* Which requests of a batch may be in flight together. batch.h gives the rules. */
#pragma once

#include "replication/core/job.h"

/* A get with no others than these can change nothing but who recomputes a stale item. */
enum { PLAIN_READ_OPTIONS = REQUEST_VALUE | REQUEST_CLAIM | REQUEST_NO_BUMP };

/* By bits of a key's hash: the last group that had such a key in flight, plus 1 if for a write. */
struct issue_marks {
    uint32_t groups[1 << 11];
};

static inline uint32_t *issue_marks_find(struct issue_marks *marks, const struct key *key) {
    return &marks->groups[key->hash % COUNT_OF(marks->groups)];
}

/* Set `marks` and `number`, which is odd. The first request to be added sets up the rest, which is
 * what those in flight have in common. */
struct issue_group {
    struct issue_marks *marks;
    uint32_t number;
    const struct job *first;
    size_t value_bytes; /* of its writes */
    uint8_t kind;       /* of all of them, if they have one */
    bool has_writes;
    bool has_stores;  /* writes other than deletes */
    bool has_fetches; /* writes that return a value */
    uint16_t vnode;   /* if all are writes to one vnode */
};

/* Whether the job, which follows them in its batch, may join the requests in flight. */
bool issue_group_admits(const struct issue_group *group, const struct job *job, bool is_last_write);

void issue_group_add(struct issue_group *group, const struct job *job, bool is_first);
