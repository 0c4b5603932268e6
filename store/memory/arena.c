#include "store/memory/arena.h"

#include "base/check.h"

#include <sys/mman.h>

enum {
    MIN_REF_SHIFT = 2,
    GUARD_BYTES = 4096, /* an unlocked read of a torn ref and size may overshoot by this much */

    /* Below this, rounding up to a huge page would be a large part of resident memory. */
    HUGE_PAGES_FROM_BYTES = 32 << 20,
};

bool arena_init(struct arena *arena, uint64_t bytes, uint32_t page_shift) {
    uint32_t total = (uint32_t)(bytes >> page_shift);
    uint64_t mapped_bytes = (uint64_t)total << page_shift;
    void *base = mmap(NULL, mapped_bytes + GUARD_BYTES, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (base == MAP_FAILED) return false;
    (void)madvise(base, mapped_bytes, MADV_NOHUGEPAGE);

    /* The descriptors come first, which also keeps page 0 and ref 0 out of use. */
    uint32_t first = (uint32_t)((total * sizeof(struct page)) >> page_shift) + 1;
    *arena = (struct arena){.base = base,
                            .pages = base,
                            .mapped_bytes = mapped_bytes,
                            .page_bytes = 1U << page_shift,
                            .page_shift = page_shift,
                            .ref_shift = MIN_REF_SHIFT,
                            .capacity = total - first,
                            .mutex = PTHREAD_MUTEX_INITIALIZER,
                            .free_count = total - first,
                            .first_untouched = first,
                            .end_page = total};
    while ((mapped_bytes - 1) >> arena->ref_shift > UINT32_MAX) arena->ref_shift++;
    arena_allow_huge_pages(arena, true);
    return true;
}

void arena_allow_huge_pages(struct arena *arena, bool allowed) {
    bool wanted = allowed && arena->mapped_bytes >= HUGE_PAGES_FROM_BYTES;
    pthread_mutex_lock(&arena->mutex);
    if (wanted != arena->uses_huge_pages)
        (void)madvise(arena->base, (size_t)arena->end_page << arena->page_shift,
                      wanted ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
    arena->uses_huge_pages = wanted;
    pthread_mutex_unlock(&arena->mutex);
}

/* In steps, since each holds up the process's other changes to its mappings. */
void arena_populate(const struct arena *arena, uint64_t bytes) {
    enum { STEP_BYTES = 2 << 20 };
    bytes = MIN_OF(bytes, arena->mapped_bytes / 4 * 3);
    for (uint64_t at = 0; at + STEP_BYTES <= bytes; at += STEP_BYTES)
        if (madvise(arena->base + at, STEP_BYTES, MADV_POPULATE_WRITE)) return;
}

void arena_destroy(struct arena *arena) {
    CHECK(munmap(arena->base, arena->mapped_bytes + GUARD_BYTES) == 0);
    pthread_mutex_destroy(&arena->mutex);
}

uint32_t arena_take(struct arena *arena, uint32_t spare) {
    if (arena_count_free(arena) <= spare) return 0;
    uint32_t number = 0;
    pthread_mutex_lock(&arena->mutex);
    if (arena_count_free(arena) > spare) {
        atomic_fetch_sub_explicit(&arena->free_count, 1, memory_order_relaxed);
        number = arena->first_free;
        if (number)
            arena->first_free = arena->pages[number].next;
        else
            number = arena->first_untouched++;
    }
    pthread_mutex_unlock(&arena->mutex);
    if (number) arena->pages[number] = (struct page){0};
    return number;
}

void arena_give(struct arena *arena, uint32_t first) {
    uint32_t count = 1;
    struct page *last = &arena->pages[first];
    for (; last->next; count++) last = &arena->pages[last->next];

    pthread_mutex_lock(&arena->mutex);
    CHECK(arena_count_free(arena) + count <= arena->capacity);
    last->next = arena->first_free;
    arena->first_free = first;
    atomic_fetch_add_explicit(&arena->free_count, count, memory_order_relaxed);
    pthread_mutex_unlock(&arena->mutex);
}

/* Returns 0 unless the last page that is not withheld is untouched, and can be spared. */
static uint32_t take_last_page(struct arena *arena, uint32_t spare) {
    uint32_t number = 0;
    pthread_mutex_lock(&arena->mutex);
    if (arena_count_free(arena) > spare && arena->first_untouched < arena->end_page) {
        atomic_fetch_sub_explicit(&arena->free_count, 1, memory_order_relaxed);
        number = --arena->end_page;
    }
    pthread_mutex_unlock(&arena->mutex);
    return number;
}

/* Pages at the end come first, since there the kernel can be kept from making them part of a huge
 * page again without cutting the mapping to pieces. */
bool arena_withhold(struct arena *arena, uint32_t spare) {
    uint32_t number = take_last_page(arena, spare);
    if (number) {
        (void)madvise(arena_page_start(arena, number), arena->page_bytes, MADV_NOHUGEPAGE);
    } else {
        number = arena_take(arena, spare);
        if (!number) return false;
    }
    (void)madvise(arena_page_start(arena, number), arena->page_bytes, MADV_DONTNEED);
    arena->pages[number].next = arena->first_withheld;
    arena->first_withheld = number;
    arena->withheld_count++;
    return true;
}

void arena_restore(struct arena *arena) {
    uint32_t number = arena->first_withheld;
    CHECK(number);
    arena->first_withheld = arena->pages[number].next;
    arena->withheld_count--;
    arena->pages[number].next = 0;
    arena_give(arena, number);
}
