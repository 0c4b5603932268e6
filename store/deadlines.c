#include "store/deadlines.h"

#include "base/check.h"

#include <stdlib.h>

void deadlines_init(struct deadlines *deadlines, struct arena *arena) {
    *deadlines = (struct deadlines){.arena = arena, .soonest = DEADLINE_NEVER};
}

void deadlines_destroy(struct deadlines *deadlines) {
    free(deadlines->heap);
}

static void put_at(struct deadlines *deadlines, uint32_t position, struct deadline deadline) {
    deadlines->heap[position] = deadline;
    deadlines->arena->pages[deadline.page].heap_position = position;
}

/* Fills the hole at `position`, moving it up or down to where `deadline` belongs. */
static void settle(struct deadlines *deadlines, uint32_t position, struct deadline deadline) {
    const struct deadline *heap = deadlines->heap;
    for (; position > 1 && heap[position / 2].tick > deadline.tick; position /= 2)
        put_at(deadlines, position, heap[position / 2]);
    for (uint32_t child = 2 * position; child <= deadlines->count; child = 2 * position) {
        if (child < deadlines->count && heap[child + 1].tick < heap[child].tick) child++;
        if (heap[child].tick >= deadline.tick) break;
        put_at(deadlines, position, heap[child]);
        position = child;
    }
    put_at(deadlines, position, deadline);
}

static void publish(struct deadlines *deadlines) {
    uint64_t soonest = deadlines->count ? deadlines->heap[1].tick : DEADLINE_NEVER;
    atomic_store_explicit(&deadlines->soonest, soonest, memory_order_relaxed);
}

APART void deadlines_reorder(struct deadlines *deadlines, uint32_t page) {
    const struct page *descriptor = &deadlines->arena->pages[page];
    struct deadline deadline = {DEADLINE_NEVER, page};
    for (int zone = 0; zone < PAGE_ZONES; zone++)
        deadline.tick = MIN_OF(deadline.tick, descriptor->soonest[zone]);
    settle(deadlines, descriptor->heap_position, deadline);
    publish(deadlines);
}

static void enlist(struct deadlines *deadlines, struct page *page) {
    if (deadlines->count + 1 >= deadlines->capacity) {
        deadlines->capacity = 2 * deadlines->capacity + 16;
        deadlines->heap =
            must_realloc(deadlines->heap, deadlines->capacity, sizeof *deadlines->heap);
    }
    page->heap_position = ++deadlines->count;
    for (int zone = 0; zone < PAGE_ZONES; zone++) page->soonest[zone] = DEADLINE_NEVER;
}

void deadlines_note(struct deadlines *deadlines, const void *place, uint64_t tick) {
    if (tick == DEADLINE_NEVER) return;
    const struct arena *arena = deadlines->arena;
    uint32_t number = arena_page_number(arena, place);
    struct page *page = &arena->pages[number];
    if (!page->heap_position) enlist(deadlines, page);

    size_t offset = (size_t)((const char *)place - arena_page_start(arena, number));
    uint64_t *soonest = &page->soonest[offset >> (arena->page_shift - PAGE_ZONE_SHIFT)];
    if (tick >= *soonest) return;
    *soonest = tick;
    deadlines_reorder(deadlines, number);
}

void deadlines_forget(struct deadlines *deadlines, uint32_t page) {
    uint32_t position = deadlines->arena->pages[page].heap_position;
    if (!position) return;
    struct deadline last = deadlines->heap[deadlines->count--];
    if (position <= deadlines->count) settle(deadlines, position, last);
    publish(deadlines);
}
