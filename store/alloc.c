#include "store/alloc.h"

#include "store/eviction/reclaim.h"
#include "store/spill.h"
#include "store/steal.h"

static bool take_victims(struct shard *shard, struct victim_filter filter) {
    return steal_if_colder(shard, filter) || spill_or_evict(shard, filter) ||
           steal_by_evicting(shard, filter);
}

/* Stubs go last, since each frees so little. */
static bool evict_anywhere(struct shard *shard, struct alloc_request need, enum pool pool) {
    struct victim_filter filter = {.pool = pool,
                                   .above_score = pool == need.pool ? need.refill_score : 0,
                                   .for_refill = need.refill_score != 0};
    return take_victims(shard, filter) || (!filter.above_score && evict_stub(&shard->pools, pool));
}

NOINLINE static bool spill_anywhere(struct shard *shard, bool only_spills) {
    struct victim_filter filter = {
        .pool = spill_choose_pool(shard), .spills = true, .only_spills = only_spills};
    if (take_victims(shard, filter)) return true;
    filter.pool = filter.pool == POOL_EXPIRING ? POOL_PERSISTENT : POOL_EXPIRING;
    return spill_is_possible(shard->store) && take_victims(shard, filter);
}

/* Persistent items within their share are evicted too, if nothing else frees memory for another. A
 * refilled item that is worth less than the rest of a pool over its share is itself the victim. */
bool alloc_free_some(struct shard *shard, struct alloc_request need) {
    if (reclaim_step(&shard->pools, shard->tick) || steal_by_reclaiming(shard)) return true;
    if (shard->store->config.refuse_when_full) return false;
    if (spill_is_possible(shard->store) && spill_anywhere(shard, need.only_spills)) return true;
    if (need.only_spills) return false;
    enum pool pool = pools_over_share(&shard->pools);
    if (evict_anywhere(shard, need, pool)) return true;
    if (need.refill_score && pool == need.pool) return false;
    if (pool == POOL_PERSISTENT) return evict_anywhere(shard, need, POOL_EXPIRING);
    return need.pool == POOL_PERSISTENT && evict_anywhere(shard, need, POOL_PERSISTENT);
}

/* Whether evicting all that may be evicted could free an extent, so that nothing is lost in vain.
 */
static bool could_fit(const struct shard *shard, struct alloc_request need, uint32_t extent_pages) {
    const struct store *store = shard->store;
    uint64_t fixed_bytes =
        shard->pools.in_use ? item_footprint(&shard->slab, shard->pools.in_use) : 0;
    if (need.pool == POOL_EXPIRING)
        fixed_bytes +=
            MIN_OF(pools_persistent_bytes(&shard->pools), store->pools.persistent_share_bytes);
    fixed_bytes += fixed_bytes / 16; /* for free slots and partly filled pages */
    return (fixed_bytes >> store->arena.page_shift) + extent_pages + need.spare_pages <
           store->arena.capacity;
}

static bool take_extent(struct shard *shard, struct alloc_request need, uint32_t pages,
                        struct item_chain *chain) {
    struct arena *arena = &shard->store->arena;
    if (!could_fit(shard, need, pages)) return false;
    for (uint32_t *link = &chain->extent; pages;) {
        *link = arena_take(arena, need.spare_pages);
        if (*link) {
            atomic_store_explicit(&arena->pages[*link].refcount, 1, memory_order_relaxed);
            link = &arena->pages[*link].next;
            pages--;
        } else if (!alloc_free_some(shard, need)) {
            return false;
        }
    }
    return true;
}

/* Other threads may have freed a page meanwhile, so it tries once more after alloc_free_some fails.
 */
static void *take_chunk(struct shard *shard, struct alloc_request need, uint32_t size_class) {
    void *chunk = slab_take(&shard->slab, size_class, need.spare_pages);
    for (bool freed = true; !chunk && freed;) {
        freed = alloc_free_some(shard, need);
        chunk = slab_take(&shard->slab, size_class, need.spare_pages);
    }
    if (chunk) arena_page_of(shard->slab.arena, chunk)->pins++;
    return chunk;
}

static bool take_chain(struct shard *shard, struct alloc_request need,
                       const struct item_layout *layout, struct item_chain *chain) {
    if (layout->extent_pages && !take_extent(shard, need, layout->extent_pages, chain))
        return false;
    for (uint32_t part = 0; part < SLAB_PART_CLASSES; part++) {
        if (!(layout->part_mask >> part & 1)) continue;
        const void *chunk = take_chunk(shard, need, part);
        if (!chunk) return false;
        chain->parts[part] = arena_ref(shard->slab.arena, chunk);
    }
    return true;
}

static void unpin_parts(const struct arena *arena, const struct item_chain *chain) {
    for (uint32_t part = 0; part < SLAB_PART_CLASSES; part++)
        if (chain->parts[part]) arena_page_of(arena, arena_at(arena, chain->parts[part]))->pins--;
}

void alloc_unpin(struct shard *shard, const struct item *item, const struct item_chain *chain) {
    arena_page_of(shard->slab.arena, item)->pins--;
    if (UNLIKELY(item->chained)) unpin_parts(shard->slab.arena, chain);
}

struct item *alloc_item(struct shard *shard, struct alloc_request need,
                        const struct item_layout *layout, struct item_chain *chain) {
    const struct store *store = shard->store;
    while (UNLIKELY(arena_count_free(&store->arena) < store->spare_pages))
        if (!alloc_free_some(shard, need)) break;

    while (UNLIKELY(need.needs_free_page) && arena_count_free(&store->arena) <= need.spare_pages)
        if (!alloc_free_some(shard, need)) return NULL;

    *chain = (struct item_chain){.value_size = layout->value_size};
    struct item *item = NULL;
    if (LIKELY(!layout->chained) || take_chain(shard, need, layout, chain))
        item = take_chunk(shard, need, layout->size_class);
    if (LIKELY(item)) return item;
    unpin_parts(&store->arena, chain);
    item_free_chain(&shard->slab, chain);
    return NULL;
}

bool alloc_withhold(struct store *store, uint64_t bytes, uint64_t now_ms) {
    enum { STEPS = 8 };
    struct arena *arena = &store->arena;
    uint64_t pages = (bytes + arena->page_bytes - 1) >> arena->page_shift;
    while (arena->withheld_count > pages) arena_restore(arena);
    for (uint32_t step = 0; step < STEPS && arena->withheld_count < pages; step++) {
        if (arena_withhold(arena, store->spare_pages + store->reserve_pages)) continue;
        struct shard *shard = store->shards;
        shard_lock(shard);
        shard_set_time(shard, now_ms);
        bool freed = alloc_free_some(shard, (struct alloc_request){.pool = POOL_PERSISTENT});
        shard_unlock(shard);
        if (!freed) return false;
    }
    return arena->withheld_count < pages;
}
