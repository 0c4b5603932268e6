/* What may rightly be seen of a key, given the decisions and flushes so far. See history.h. */
#pragma once

#include "tests/sim/history.h"

struct decision {
    const struct call *call; /* NULL for the first, which says that the key starts absent */
    struct item_state before, after;
    struct result result; /* without the bytes */
    uint64_t result_digest;
    uint64_t decided_ns, acknowledged_ns;
    uint64_t aged_from_ns[2]; /* the earliest and the latest from which `after.ttl_ms` may count */
    uint64_t born_ns;         /* since when the key has had an item without a break */
    uint64_t stored_ns;       /* when every copy was last sent the whole item, or earlier */
    uint64_t cluster_id;
    uint32_t epoch, node;
};

struct timeline {
    char name[16];
    struct key key;
    struct buffer decisions;
    uint64_t evicted_ns;     /* last, on any node */
    uint64_t *unreadable_ns; /* NULL, or by node: when it last could not read the item's record */
    uint64_t all_unreadable_ns; /* the latest time since which all copies in sync have failed so */
};

static inline struct decision *timeline_at(const struct timeline *timeline, uint32_t index) {
    return &LIST_ITEMS(struct decision, &timeline->decisions)[index];
}

static inline uint32_t timeline_last(const struct timeline *timeline) {
    return (uint32_t)LIST_COUNT(struct decision, &timeline->decisions) - 1;
}

/* The last decision, up to `last`, that was acknowledged before that time. */
uint32_t timeline_last_acknowledged(const struct timeline *timeline, uint32_t last, uint64_t at_ns);

/* A state that the key had at some moment in a span of time. */
struct sighting {
    struct item_state state;
    uint64_t from_ns, to_ns;
    uint32_t first, last;    /* the decisions whose outcome it may be */
    const struct call *call; /* on whose behalf, or NULL */
    bool by_read;            /* which cannot see a hold, and rounds lifetimes up to seconds */
};

/* The decision that accounts for a sighting, or NULL and what is wrong. `flushes` lists calls. */
const struct decision *timeline_explain(const struct timeline *timeline, const struct world *world,
                                        const struct buffer *flushes,
                                        const struct sighting *sighting, const char **fault);
