/* A set of voting nodes. */
#pragma once

#include "base/wire.h"

enum { VOTERS_MAX = 7 }; /* five, and room to swap one */

struct voters {
    uint32_t count;
    uint64_t ids[VOTERS_MAX]; /* node ids, rising */
};

bool voters_include(const struct voters *voters, uint64_t id);
bool voters_equal(const struct voters *a, const struct voters *b);

static inline uint32_t voters_majority(const struct voters *voters) {
    return voters->count / 2 + 1;
}

/* The fewest that include one of every majority: a majority, or half of an even number. */
static inline uint32_t voters_blocking(const struct voters *voters) {
    return (voters->count + 1) / 2;
}

/* Adds an id that is not in the set, or removes one that is. */
void voters_toggle(struct voters *voters, uint64_t id);

void voters_put(struct buffer *buffer, const struct voters *voters);
struct voters voters_get(struct wire_reader *reader); /* an empty set is an error */
