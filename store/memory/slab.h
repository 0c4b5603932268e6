/* One shard's slab allocator: pages cut into equal chunks, in many size classes.
 *
 * An empty page goes back to the arena at once. A class whose free chunks add up to a page is
 * fragmented: evacuating one of its pages, by moving the chunks to the others, frees that page
 * without evicting anything. Calls need the shard's lock, unless they say otherwise. */
#pragma once

#include "store/memory/expiry_heap.h"
#include "store/memory/packing.h"
#include "store/memory/value_cache.h"

/* A chunk holds an item, a part of a large item's value, or one of the index's hash tables. */
enum chunk_kind { CHUNK_ITEM, CHUNK_PART, CHUNK_TABLE };

enum {
    SLAB_MIN_PAGE_SHIFT = 11,
    SLAB_MAX_PAGE_SHIFT = 14,
    SLAB_MIN_CHUNK_BYTES = 28,
    SLAB_MAX_PAGE_CHUNKS = (1 << SLAB_MAX_PAGE_SHIFT) / SLAB_MIN_CHUNK_BYTES,
    SLAB_MAX_ITEM_BYTES = 2400,
    SLAB_MAX_TABLE_LINES = 51,
    SLAB_MAX_CLASSES = 192,
    SLAB_PART_CLASSES = 4, /* class N holds a page's half, quarter, eighth or sixteenth */
};

struct slab_class {
    uint16_t bytes, per_page;
    uint8_t kind;
};

/* The same for all shards. */
struct slab_classes {
    struct slab_class all[SLAB_MAX_CLASSES];
    uint8_t for_item[SLAB_MAX_ITEM_BYTES / 4 + 1]; /* by size in words, rounded up */
    uint8_t for_table[SLAB_MAX_TABLE_LINES + 1];   /* by size in cache lines */
    uint32_t count, max_table_lines;
};

struct disk;

struct slab {
    struct arena *arena;
    const struct slab_classes *classes;
    struct expiry_heap expiry;
    atomic_uint fragmented_classes; /* may be read without the shard's lock */
    uint64_t pages_given;           /* back to the arena, ever */
    const struct prefix_tables *prefixes;
    struct disk *disk; /* where its stubs lead; or NULL */
    struct value_cache cache;
    struct packed_usage packed;
    struct slab_free_list {
        uint32_t first_page; /* of those that have a free chunk */
        uint32_t free_chunks;
    } free_lists[SLAB_MAX_CLASSES];
};

/* Every class in use leaves part of a page empty, so the fewer pages, the coarser the classes. */
void slab_plan_classes(struct slab_classes *classes, const struct arena *arena,
                       uint32_t pages_per_shard, uint32_t max_item_bytes);

void slab_init(struct slab *slab, struct arena *arena, const struct slab_classes *classes,
               const struct prefix_tables *prefixes);
void slab_destroy(struct slab *slab);

/* A chunk, or NULL if that needs a new page and would leave the arena with fewer than `spare`. */
void *slab_take(struct slab *slab, uint32_t size_class, uint32_t spare);

/* Frees a chunk, and overwrites its first four bytes. */
void slab_give(struct slab *slab, void *chunk);

/* Chooses a page of a fragmented class, lists its chunks that are in use, and returns how many: 0
 * if there is no such page. The caller moves each to a chunk from slab_take, which cannot fail or
 * come from that page, and then calls slab_finish_evacuation. */
uint32_t slab_start_evacuation(struct slab *slab, void *chunks[SLAB_MAX_PAGE_CHUNKS]);
void slab_finish_evacuation(struct slab *slab, const void *chunk);

/* Needs no lock. */
static inline bool slab_is_fragmented(const struct slab *slab) {
    return atomic_load_explicit(&slab->fragmented_classes, memory_order_relaxed) != 0;
}

static inline uint32_t slab_item_class(const struct slab_classes *classes, uint32_t bytes) {
    return classes->for_item[(bytes + 3) / 4];
}
