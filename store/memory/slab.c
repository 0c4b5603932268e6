#include "store/memory/slab.h"

#include "base/check.h"

#include <string.h>

enum { EVACUATION_CANDIDATES = 8 };

/* Adds a class for `bytes`, widened as far as the same number of chunks still fits a page. */
static uint32_t add_class(struct slab_classes *classes, const struct arena *arena,
                          enum chunk_kind kind, uint32_t bytes, uint32_t unit) {
    CHECK(classes->count < SLAB_MAX_CLASSES);
    uint32_t per_page = arena->page_bytes / ((bytes + unit - 1) / unit * unit);
    bytes = arena->page_bytes / per_page / unit * unit;
    classes->all[classes->count++] =
        (struct slab_class){(uint16_t)bytes, (uint16_t)per_page, (uint8_t)kind};
    return bytes;
}

/* Each class is larger than the last by one part in 2^fineness. */
static uint32_t choose_fineness(uint32_t pages_per_shard) {
    if (pages_per_shard >= 1536) return 5;
    if (pages_per_shard >= 768) return 4;
    return pages_per_shard >= 256 ? 3 : 2;
}

void slab_plan_classes(struct slab_classes *classes, const struct arena *arena,
                       uint32_t pages_per_shard, uint32_t max_item_bytes) {
    CHECK(max_item_bytes + 3 <= SLAB_MAX_ITEM_BYTES);
    uint32_t unit = 1U << arena->ref_shift;
    uint32_t fineness = choose_fineness(pages_per_shard);
    for (uint32_t part = 0; part < SLAB_PART_CLASSES; part++)
        add_class(classes, arena, CHUNK_PART, arena->page_bytes >> (part + 1), unit);

    for (uint32_t words = 0, bytes = 0; words * 4 < max_item_bytes + 4; words++) {
        if (!bytes || words * 4 > bytes) {
            uint32_t next = bytes + MAX_OF(unit, (bytes >> fineness) / unit * unit);
            bytes = add_class(classes, arena, CHUNK_ITEM, MAX_OF(next, SLAB_MIN_CHUNK_BYTES), unit);
        }
        classes->for_item[words] = (uint8_t)(classes->count - 1);
    }

    uint32_t page_lines = arena->page_bytes / CACHE_LINE_BYTES;
    classes->max_table_lines = page_lines / (page_lines / (SLAB_MAX_TABLE_LINES + 1) + 1);
    for (uint32_t lines = 1, class_lines = 0; lines <= classes->max_table_lines; lines++) {
        if (lines > class_lines) {
            class_lines = MIN_OF(class_lines + MAX_OF(1, class_lines >> (fineness - 1)),
                                 classes->max_table_lines);
            class_lines = add_class(classes, arena, CHUNK_TABLE, class_lines * CACHE_LINE_BYTES,
                                    CACHE_LINE_BYTES) /
                          CACHE_LINE_BYTES;
        }
        classes->for_table[lines] = (uint8_t)(classes->count - 1);
    }
}

void slab_init(struct slab *slab, struct arena *arena, const struct slab_classes *classes,
               const struct prefix_tables *prefixes) {
    *slab = (struct slab){.arena = arena, .classes = classes, .prefixes = prefixes};
    expiry_heap_init(&slab->expiry, arena);
}

void slab_destroy(struct slab *slab) {
    expiry_heap_destroy(&slab->expiry);
}

static void add_free_chunks(struct slab *slab, uint32_t size_class, int change) {
    uint32_t per_page = slab->classes->all[size_class].per_page;
    uint32_t *free_chunks = &slab->free_lists[size_class].free_chunks;
    bool was_fragmented = *free_chunks >= per_page;
    *free_chunks += (uint32_t)change;
    if (LIKELY(was_fragmented == (*free_chunks >= per_page))) return;
    unsigned fragmented = atomic_load_explicit(&slab->fragmented_classes, memory_order_relaxed);
    atomic_store_explicit(&slab->fragmented_classes,
                          was_fragmented ? fragmented - 1 : fragmented + 1, memory_order_relaxed);
}

static void link_page(struct slab *slab, uint32_t number) {
    struct page *pages = slab->arena->pages;
    uint32_t *first = &slab->free_lists[pages[number].size_class].first_page;
    pages[number].next = *first;
    pages[number].previous = 0;
    if (*first) pages[*first].previous = number;
    *first = number;
}

static void unlink_page(struct slab *slab, struct page *page) {
    struct page *pages = slab->arena->pages;
    if (page->next) pages[page->next].previous = page->previous;
    if (page->previous)
        pages[page->previous].next = page->next;
    else
        slab->free_lists[page->size_class].first_page = page->next;
    page->next = 0;
}

/* Takes a partly free page, and its free chunks, out of its class's free list. */
static void withdraw_page(struct slab *slab, struct page *page) {
    unlink_page(slab, page);
    add_free_chunks(slab, page->size_class,
                    page->used - slab->classes->all[page->size_class].per_page);
}

static void give_page(struct slab *slab, uint32_t number) {
    CHECK(!slab->arena->pages[number].pins);
    expiry_heap_remove(&slab->expiry, number);
    arena_give(slab->arena, number);
    slab->pages_given++;
}

static uint32_t next_free_chunk(const void *chunk) {
    uint32_t ref;
    memcpy(&ref, chunk, sizeof ref);
    return ref;
}

void *slab_take(struct slab *slab, uint32_t size_class, uint32_t spare) {
    struct arena *arena = slab->arena;
    const struct slab_class *shape = &slab->classes->all[size_class];
    uint32_t number = slab->free_lists[size_class].first_page;
    if (UNLIKELY(!number)) {
        number = arena_take(arena, spare);
        if (!number) return NULL;
        arena->pages[number].size_class = (uint8_t)size_class;
        link_page(slab, number);
        add_free_chunks(slab, size_class, shape->per_page);
    }

    struct page *page = &arena->pages[number];
    char *chunk;
    if (page->free_chunk) {
        chunk = arena_at(arena, page->free_chunk);
        page->free_chunk = next_free_chunk(chunk);
        prefetch(arena_at(arena, page->free_chunk));
    } else {
        chunk = arena_page_start(arena, number) + (size_t)page->carved++ * shape->bytes;
    }
    if (++page->used == shape->per_page) unlink_page(slab, page);
    add_free_chunks(slab, size_class, -1);
    return chunk;
}

void slab_give(struct slab *slab, void *chunk) {
    uint32_t number = arena_page_number(slab->arena, chunk);
    struct page *page = &slab->arena->pages[number];
    memcpy(chunk, &page->free_chunk, sizeof page->free_chunk);
    page->free_chunk = arena_ref(slab->arena, chunk);
    if (page->used-- == slab->classes->all[page->size_class].per_page) link_page(slab, number);
    add_free_chunks(slab, page->size_class, 1);
    if (page->used) return;
    withdraw_page(slab, page);
    give_page(slab, number);
}

/* The emptiest of a few pages of some fragmented class, or 0. */
static uint32_t choose_page_to_evacuate(const struct slab *slab) {
    const struct page *pages = slab->arena->pages;
    uint32_t best = 0;
    for (uint32_t size_class = 0; size_class < slab->classes->count && !best; size_class++) {
        if (slab->free_lists[size_class].free_chunks < slab->classes->all[size_class].per_page)
            continue;
        uint32_t number = slab->free_lists[size_class].first_page;
        for (int seen = 0; number && seen < EVACUATION_CANDIDATES; seen++) {
            if (!pages[number].pins && (!best || pages[number].used < pages[best].used))
                best = number;
            number = pages[number].next;
        }
    }
    return best;
}

uint32_t slab_start_evacuation(struct slab *slab, void *chunks[SLAB_MAX_PAGE_CHUNKS]) {
    uint32_t number = slab_is_fragmented(slab) ? choose_page_to_evacuate(slab) : 0;
    if (!number) return 0;
    struct page *page = &slab->arena->pages[number];
    withdraw_page(slab, page);
    CHECK(slab->free_lists[page->size_class].free_chunks >= page->used);

    char *start = arena_page_start(slab->arena, number);
    size_t bytes = slab->classes->all[page->size_class].bytes;
    bool is_free[SLAB_MAX_PAGE_CHUNKS] = {0};
    for (uint32_t ref = page->free_chunk; ref;) {
        const char *chunk = arena_at(slab->arena, ref);
        is_free[(size_t)(chunk - start) / bytes] = true;
        ref = next_free_chunk(chunk);
    }
    uint32_t count = 0;
    for (size_t i = 0; i < page->carved; i++)
        if (!is_free[i]) chunks[count++] = start + i * bytes;
    CHECK(count == page->used);
    return count;
}

void slab_finish_evacuation(struct slab *slab, const void *chunk) {
    give_page(slab, arena_page_number(slab->arena, chunk));
}
