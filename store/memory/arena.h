/* The store's memory: one mapping, cut into equal pages that every shard draws on.
 *
 * Pages are first handed out in address order, so memory is touched only when needed. The mapping
 * never shrinks: any ref that was once valid can be read without a fault. Any thread may take and
 * give pages; a page's descriptor belongs to whoever took the page. */
#pragma once

#include "base/check.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

enum { PAGE_ZONE_SHIFT = 2, PAGE_ZONES = 1 << PAGE_ZONE_SHIFT };

/* A page is named by its number, and a place in the arena by a 32-bit "ref". Zero means none. */
struct page {
    uint64_t soonest[PAGE_ZONES]; /* no item that starts in this part of the page expires earlier */
    uint32_t next, previous;      /* in the free list, an extent, or a class's partly free pages */
    uint32_t free_chunk;          /* a ref; each free chunk starts with that of the next */
    uint32_t heap_position;       /* in the slab's expiry heap, from 1; 0 if it is not there */
    atomic_uint refcount;         /* of the extent that starts here: its item, and each blob */
    uint16_t used, carved;        /* chunks in use, and ever used */
    uint8_t size_class, pins;     /* a pinned page is not compacted */
};

struct arena {
    char *base;
    struct page *pages;
    uint64_t mapped_bytes;
    uint32_t page_bytes, page_shift, ref_shift;
    uint32_t capacity; /* pages, without those that hold the descriptors */

    _Alignas(CACHE_LINE_BYTES) pthread_mutex_t mutex;
    atomic_uint free_count;
    uint32_t first_free;
    uint32_t first_untouched, end_page;      /* the pages between them are free too */
    uint32_t first_withheld, withheld_count; /* only one thread withholds pages */
    bool uses_huge_pages;
};

/* False if the address space cannot be reserved. */
bool arena_init(struct arena *arena, uint64_t bytes, uint32_t page_shift);
void arena_destroy(struct arena *arena);

/* Whether memory that is touched from now on may come as transparent huge pages. A small arena
 * never uses them. */
void arena_allow_huge_pages(struct arena *arena, bool allowed);

/* Has the kernel supply the first `bytes` of memory now, up to three quarters of it. Any thread. */
void arena_populate(const struct arena *arena, uint64_t bytes);

/* Takes a free page. Returns 0 if that would leave fewer than `spare` free. */
uint32_t arena_take(struct arena *arena, uint32_t spare);

/* Takes back a page and all that follow it through `next`. */
void arena_give(struct arena *arena, uint32_t first);

/* Takes a page as arena_take does, and leaves its memory to the system, in exchange for as much
 * heap. arena_restore gives one such page back. */
bool arena_withhold(struct arena *arena, uint32_t spare);
void arena_restore(struct arena *arena);

static inline uint32_t arena_count_free(const struct arena *arena) {
    return atomic_load_explicit(&arena->free_count, memory_order_relaxed);
}

/* Whether eviction has begun, or soon may. */
static inline bool arena_is_scarce(const struct arena *arena) {
    return arena_count_free(arena) <= arena->capacity / 4;
}

static inline void *arena_at(const struct arena *arena, uint32_t ref) {
    return arena->base + ((uint64_t)ref << arena->ref_shift);
}

static inline uint32_t arena_ref(const struct arena *arena, const void *place) {
    return (uint32_t)((uint64_t)((const char *)place - arena->base) >> arena->ref_shift);
}

static inline char *arena_page_start(const struct arena *arena, uint32_t number) {
    return arena->base + ((uint64_t)number << arena->page_shift);
}

static inline uint32_t arena_page_number(const struct arena *arena, const void *place) {
    return (uint32_t)((uint64_t)((const char *)place - arena->base) >> arena->page_shift);
}

static inline struct page *arena_page_of(const struct arena *arena, const void *place) {
    return &arena->pages[arena_page_number(arena, place)];
}
