#include "store/memory/expiry_heap.h"

#include "base/check.h"

#include <stdlib.h>

void expiry_heap_init(struct expiry_heap *heap, struct arena *arena) {
    *heap = (struct expiry_heap){.arena = arena, .soonest = DEADLINE_NEVER};
}

void expiry_heap_destroy(struct expiry_heap *heap) {
    free(heap->nodes);
}

static void put_at(struct expiry_heap *heap, uint32_t position, struct page_deadline deadline) {
    heap->nodes[position] = deadline;
    heap->arena->pages[deadline.page].heap_position = position;
}

/* Fills the hole at `position`, moving it up or down to where `deadline` belongs. */
static void sift(struct expiry_heap *heap, uint32_t position, struct page_deadline deadline) {
    const struct page_deadline *nodes = heap->nodes;
    for (; position > 1 && nodes[position / 2].tick > deadline.tick; position /= 2)
        put_at(heap, position, nodes[position / 2]);
    for (uint32_t child = 2 * position; child <= heap->count; child = 2 * position) {
        if (child < heap->count && nodes[child + 1].tick < nodes[child].tick) child++;
        if (nodes[child].tick >= deadline.tick) break;
        put_at(heap, position, nodes[child]);
        position = child;
    }
    put_at(heap, position, deadline);
}

static void publish_soonest(struct expiry_heap *heap) {
    uint64_t soonest = heap->count ? heap->nodes[1].tick : DEADLINE_NEVER;
    atomic_store_explicit(&heap->soonest, soonest, memory_order_relaxed);
}

NOINLINE void expiry_heap_reorder(struct expiry_heap *heap, uint32_t page) {
    const struct page *descriptor = &heap->arena->pages[page];
    struct page_deadline deadline = {DEADLINE_NEVER, page};
    for (int zone = 0; zone < PAGE_ZONES; zone++)
        deadline.tick = MIN_OF(deadline.tick, descriptor->soonest[zone]);
    sift(heap, descriptor->heap_position, deadline);
    publish_soonest(heap);
}

static void insert_page(struct expiry_heap *heap, struct page *page) {
    if (heap->count + 1 >= heap->capacity) {
        heap->capacity = 2 * heap->capacity + 16;
        heap->nodes = must_realloc(heap->nodes, heap->capacity, sizeof *heap->nodes);
    }
    page->heap_position = ++heap->count;
    for (int zone = 0; zone < PAGE_ZONES; zone++) page->soonest[zone] = DEADLINE_NEVER;
}

void expiry_heap_note(struct expiry_heap *heap, const void *place, uint64_t tick) {
    if (tick == DEADLINE_NEVER) return;
    const struct arena *arena = heap->arena;
    uint32_t number = arena_page_number(arena, place);
    struct page *page = &arena->pages[number];
    if (!page->heap_position) insert_page(heap, page);

    size_t offset = (size_t)((const char *)place - arena_page_start(arena, number));
    uint64_t *soonest = &page->soonest[offset >> (arena->page_shift - PAGE_ZONE_SHIFT)];
    if (tick >= *soonest) return;
    *soonest = tick;
    expiry_heap_reorder(heap, number);
}

void expiry_heap_remove(struct expiry_heap *heap, uint32_t page) {
    uint32_t position = heap->arena->pages[page].heap_position;
    if (!position) return;
    CHECK(position <= heap->count && heap->nodes[position].page == page);
    struct page_deadline last = heap->nodes[heap->count--];
    if (position <= heap->count) sift(heap, position, last);
    publish_soonest(heap);
}
