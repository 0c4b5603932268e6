#include "store/eviction/reclaim.h"

enum { BATCH_ITEMS = 8 }; /* a processor would drop the prefetches of more */

/* Calls `handle` on each item and its place. The index lookups of a batch overlap. */
static void locate_each(struct pools_shard *shard, void *const *items, uint32_t count,
                        void (*handle)(struct pools_shard *, struct item *, struct index_place)) {
    const struct index *index = shard->index->index;
    for (uint32_t start = 0; start < count; start += BATCH_ITEMS) {
        struct key keys[BATCH_ITEMS];
        uint32_t size = MIN_OF(count - start, BATCH_ITEMS);
        for (uint32_t i = 0; i < size; i++) keys[i] = index_key_of(index, items[start + i]);
        for (uint32_t i = 0; i < size; i++) {
            index_prefetch(index, &keys[i]);
            prefetch(&index->vnodes[keys[i].vnode]);
        }
        for (uint32_t i = 0; i < size; i++) {
            struct index_place place = index_locate(index, &keys[i], items[start + i]);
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

static void move_item(struct pools_shard *shard, struct item *item, struct index_place place) {
    const struct item *copy = copy_chunk(shard->slab, item);
    *slot_ref(place.slot) = arena_ref(shard->slab->arena, copy);
    item_adopt_parts(shard->slab, copy);
    if (item->packed && !item_is_stub(item))
        value_cache_forget(&shard->slab->cache, arena_ref(shard->slab->arena, item));
    expiry_heap_note(&shard->slab->expiry, copy, copy->deadline);
}

uint32_t reclaim_compact(struct pools_shard *shard) {
    struct slab *slab = shard->slab;
    void *chunks[SLAB_MAX_PAGE_CHUNKS];
    uint32_t count = slab_start_evacuation(slab, chunks);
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
            index_relink_table(shard->index->index, copy_chunk(slab, chunks[i]));
    }
    slab_finish_evacuation(slab, chunks[0]);
    return count + slab->arena->page_bytes / 256;
}

/* Searches one zone of the page that is due first. The shard must have been swept: a flushed item
 * has already been counted out, and would be counted out again. */
static uint32_t expire(struct pools_shard *shard, uint64_t tick) {
    struct slab *slab = shard->slab;
    if (!expiry_heap_is_due(&slab->expiry, tick)) return 0;
    uint32_t number = expiry_heap_first_page(&slab->expiry);
    struct page *page = &slab->arena->pages[number];
    CHECK(slab->classes->all[page->size_class].kind == CHUNK_ITEM);
    size_t zone = 0;
    while (zone < PAGE_ZONES && page->soonest[zone] > tick) zone++;
    CHECK(zone < PAGE_ZONES);

    size_t bytes = slab->classes->all[page->size_class].bytes;
    size_t zone_bytes = slab->arena->page_bytes / PAGE_ZONES;
    size_t first = (zone * zone_bytes + bytes - 1) / bytes;
    size_t end = MIN_OF(((zone + 1) * zone_bytes + bytes - 1) / bytes, page->carved);
    void *expired[SLAB_MAX_PAGE_CHUNKS / PAGE_ZONES + 1];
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
    expiry_heap_reorder(&slab->expiry, number);
    locate_each(shard, expired, count, pools_remove_expired);
    return count + 8;
}

uint32_t reclaim_dead_items(struct pools_shard *shard, uint64_t tick) {
    uint32_t work = index_sweep(shard->index);
    return work ? work : expire(shard, tick);
}

uint32_t reclaim_step(struct pools_shard *shard, uint64_t tick) {
    if (!reclaim_is_due(shard, tick)) return 0;
    uint32_t work = reclaim_compact(shard);
    return work ? work : reclaim_dead_items(shard, tick);
}

bool reclaim_is_due(const struct pools_shard *shard, uint64_t tick) {
    return slab_is_fragmented(shard->slab) || expiry_heap_is_due(&shard->slab->expiry, tick) ||
           index_needs_sweep(shard->index);
}
