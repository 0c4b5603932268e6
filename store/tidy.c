#include "store/tidy.h"

#include "store/entry.h"

enum { BATCH_ITEMS = 8 }; /* a processor would drop the prefetches of more */

/* Calls `handle` on each item and its place. The index lookups of a batch overlap. */
static void locate_each(struct shard *shard, void *const *items, uint32_t count,
                        void (*handle)(struct shard *, struct item *, struct place)) {
    for (uint32_t start = 0; start < count; start += BATCH_ITEMS) {
        struct key keys[BATCH_ITEMS];
        uint32_t size = MIN_OF(count - start, BATCH_ITEMS);
        for (uint32_t i = 0; i < size; i++) keys[i] = index_key_of(shard->store, items[start + i]);
        for (uint32_t i = 0; i < size; i++) {
            index_prefetch(shard->store, &keys[i]);
            prefetch(&shard->store->vnodes[keys[i].vnode]);
        }
        for (uint32_t i = 0; i < size; i++) {
            struct place place = index_locate(shard->store, &keys[i], items[start + i]);
            handle(shard, items[start + i], place);
        }
    }
}

static void *copy_chunk(struct slab *slab, const void *chunk) {
    uint32_t size_class = arena_page_of(slab->arena, chunk)->size_class;
    void *copy = slab_take(slab, size_class, UINT32_MAX);
    CHECK(copy);
    return memcpy(copy, chunk, slab->classes->all[size_class].bytes);
}

static void move_item(struct shard *shard, struct item *item, struct place place) {
    const struct item *copy = copy_chunk(&shard->slab, item);
    *slot_ref(place.slot) = arena_ref(shard->slab.arena, copy);
    item_adopt_parts(&shard->slab, copy);
    deadlines_note(&shard->slab.deadlines, copy, copy->deadline);
}

uint32_t tidy_compact(struct shard *shard) {
    struct slab *slab = &shard->slab;
    void *chunks[SLAB_MAX_PAGE_CHUNKS];
    uint32_t count = slab_start_vacating(slab, chunks);
    if (!count) return 0;

    uint32_t size_class = arena_page_of(slab->arena, chunks[0])->size_class;
    switch (slab->classes->all[size_class].kind) {
    case CHUNK_ITEM:
        locate_each(shard, chunks, count, move_item);
        break;
    case CHUNK_PART:
        for (uint32_t i = 0; i < count; i++)
            item_relink_part(slab, size_class, copy_chunk(slab, chunks[i]));
        break;
    default:
        for (uint32_t i = 0; i < count; i++)
            index_relink_table(shard->store, copy_chunk(slab, chunks[i]));
    }
    slab_finish_vacating(slab, chunks[0]);
    return count + slab->arena->page_bytes / 256;
}

/* Searches one zone of the page that is due first. No flushed item may be left in the shard. */
static uint32_t expire(struct shard *shard) {
    struct slab *slab = &shard->slab;
    uint64_t tick = shard_tick(shard);
    if (!deadlines_are_due(&slab->deadlines, tick)) return 0;
    uint32_t number = deadlines_first_page(&slab->deadlines);
    struct page *page = &slab->arena->pages[number];
    size_t zone = 0;
    while (page->soonest[zone] > tick) zone++;

    size_t bytes = slab->classes->all[page->size_class].bytes;
    size_t zone_bytes = slab->arena->page_bytes / PAGE_ZONES;
    size_t first = (zone * zone_bytes + bytes - 1) / bytes;
    size_t end = MIN_OF(((zone + 1) * zone_bytes + bytes - 1) / bytes, page->carved);
    void *expired[SLAB_MAX_PAGE_CHUNKS / PAGE_ZONES];
    uint32_t count = 0;
    uint64_t soonest = DEADLINE_NEVER;
    for (size_t i = first; i < end; i++) {
        void *chunk = arena_page_start(slab->arena, number) + i * bytes;
        uint64_t deadline = ((const struct item *)chunk)->deadline;
        if (deadline <= tick)
            expired[count++] = chunk;
        else
            soonest = MIN_OF(soonest, deadline);
    }
    page->soonest[zone] = soonest;
    deadlines_reorder(&slab->deadlines, number);
    locate_each(shard, expired, count, entry_drop_expired);
    return count + 8;
}

uint32_t tidy_reclaim(struct shard *shard) {
    uint32_t work = index_sweep(shard);
    return work ? work : expire(shard);
}

uint32_t tidy_step(struct shard *shard) {
    if (!tidy_is_due(shard, shard_tick(shard))) return 0;
    uint32_t work = tidy_compact(shard);
    return work ? work : tidy_reclaim(shard);
}

bool tidy_is_due(const struct shard *shard, uint64_t tick) {
    return slab_is_loose(&shard->slab) || deadlines_are_due(&shard->slab.deadlines, tick) ||
           atomic_load_explicit(&shard->unswept_vnodes, memory_order_relaxed);
}
