/* Which of a shard's pages may hold expired items: a heap, by each page's soonest deadline.
 *
 * What it knows is a lower bound. Deleting an item or extending its life needs no call; the zone is
 * searched once in vain, and the bound corrected then. */
#pragma once

#include "store/arena.h"

/* A deadline is the first tick, counted from the store's creation, at which an item is gone. */
enum { TICK_MS = 64, DEADLINE_BITS = 35 };
#define DEADLINE_NEVER ((UINT64_C(1) << DEADLINE_BITS) - 1)

struct deadline {
    uint64_t tick;
    uint32_t page;
};

struct deadlines {
    struct arena *arena;
    struct deadline *heap; /* from 1 */
    uint32_t count, capacity;
    _Atomic uint64_t soonest; /* the heap's top, for threads without the shard's lock */
};

void deadlines_init(struct deadlines *deadlines, struct arena *arena);
void deadlines_destroy(struct deadlines *deadlines);

/* The item at `place` expires at `tick`. */
void deadlines_note(struct deadlines *deadlines, const void *place, uint64_t tick);

/* Call after raising one of a page's `soonest`. */
void deadlines_reorder(struct deadlines *deadlines, uint32_t page);

/* Call before giving a page back. */
void deadlines_forget(struct deadlines *deadlines, uint32_t page);

static inline bool deadlines_are_due(const struct deadlines *deadlines, uint64_t tick) {
    return atomic_load_explicit(&deadlines->soonest, memory_order_relaxed) <= tick;
}

/* The page that is due first. There must be one. */
static inline uint32_t deadlines_first_page(const struct deadlines *deadlines) {
    return deadlines->heap[1].page;
}
