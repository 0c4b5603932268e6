/* A set of voting nodes. */
#pragma once

#include "base/fields.h"

enum { VOTERS_MAX = 7 }; /* five, and room to swap one */

struct voter_set {
    uint32_t count;
    uint64_t ids[VOTERS_MAX]; /* node ids, rising */
};

bool voter_set_includes(const struct voter_set *voters, uint64_t id);
bool voter_set_equal(const struct voter_set *a, const struct voter_set *b);

static inline uint32_t voter_set_majority(const struct voter_set *voters) {
    return voters->count / 2 + 1;
}

/* The fewest that include one of every majority: a majority, or half of an even number. */
static inline uint32_t voter_set_blocking(const struct voter_set *voters) {
    return (voters->count + 1) / 2;
}

/* Adds an id that is not in the set, or removes one that is. */
void voter_set_toggle(struct voter_set *voters, uint64_t id);

void voter_set_put(struct map_writer *map, uint32_t key, const struct voter_set *voters);
struct voter_set voter_set_get(struct field array); /* an empty set is an error */
