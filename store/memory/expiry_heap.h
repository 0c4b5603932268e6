/* Which of a slab's pages may hold expired items: a binary min-heap of pages, by earliest deadline.
 *
 * A page's descriptor has a lower bound on the deadlines in each of its zones, so items need no
 * links of their own. Deleting an item or extending its life needs no call: its zone is later
 * searched once in vain, and the bound corrected then. */
#pragma once

#include "store/memory/arena.h"

/* A deadline is the first tick, counted from the store's creation, at which an item is gone. */
enum { EXPIRY_TICK_MS = 64, DEADLINE_BITS = 35 };
#define DEADLINE_NEVER ((UINT64_C(1) << DEADLINE_BITS) - 1)

struct page_deadline {
    uint64_t tick;
    uint32_t page;
};

struct expiry_heap {
    struct arena *arena;
    struct page_deadline *nodes; /* from index 1 */
    uint32_t count, capacity;
    _Atomic uint64_t soonest; /* the heap's top, for threads without the shard's lock */
};

void expiry_heap_init(struct expiry_heap *heap, struct arena *arena);
void expiry_heap_destroy(struct expiry_heap *heap);

/* The item at `place` expires at `tick`. */
void expiry_heap_note(struct expiry_heap *heap, const void *place, uint64_t tick);

/* Call after raising one of a page's `soonest`. */
void expiry_heap_reorder(struct expiry_heap *heap, uint32_t page);

/* Call before giving a page back. */
void expiry_heap_remove(struct expiry_heap *heap, uint32_t page);

static inline bool expiry_heap_is_due(const struct expiry_heap *heap, uint64_t tick) {
    return atomic_load_explicit(&heap->soonest, memory_order_relaxed) <= tick;
}

/* The page that is due first. There must be one. */
static inline uint32_t expiry_heap_first_page(const struct expiry_heap *heap) {
    return heap->nodes[1].page;
}
