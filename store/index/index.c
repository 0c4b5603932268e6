#include "store/index/index.h"

#include <stdlib.h>

enum {
    SMALL_ITEM_BYTES = 38, /* with its slot */
    WALK_AHEAD_SLOTS = 16,
};

/* There are rows for as many tables as a vnode can need if keys are spread evenly. */
void index_init(struct index *index, const struct arena *arena,
                const struct prefix_tables *prefixes, uint32_t vnode_count, uint64_t seed) {
    uint32_t split_items = arena->page_bytes / 160;
    uint64_t most_tables = arena->mapped_bytes / SMALL_ITEM_BYTES / split_items;
    uint32_t rows = (uint32_t)(most_tables / vnode_count) + 2;
    /* Unlike an aligned allocation, it takes no memory until it is written, as in a gateway. */
    char *vnode_memory = must_calloc(vnode_count + 1, sizeof *index->vnodes);
    *index = (struct index){
        .arena = arena,
        .prefixes = prefixes,
        .roots = must_calloc(vnode_count, sizeof *index->roots),
        .tables = must_calloc((size_t)rows * vnode_count, sizeof *index->tables),
        .vnodes = (void *)(vnode_memory + -(uintptr_t)vnode_memory % CACHE_LINE_BYTES),
        .vnode_memory = vnode_memory,
        .vnode_count = vnode_count,
        .table_rows = rows,
        .split_items = split_items,
        .seed = seed};
}

void index_destroy(struct index *index) {
    for (uint32_t i = 0; i < index->vnode_count; i++) free(index->vnodes[i].spill);
    free(index->vnode_memory);
    free(index->roots);
    free(index->tables);
}

void index_shard_init(struct index_shard *shard, const struct index *index, struct slab *slab,
                      uint32_t first_vnode, uint32_t vnode_count) {
    CHECK(first_vnode + vnode_count <= index->vnode_count && slab->arena == index->arena);
    *shard = (struct index_shard){index, slab, first_vnode, vnode_count, .table_bytes = 0};
}

NOINLINE struct slot index_search(const struct index *index, const union cuckoo_table *table,
                                  const struct key *key) {
    struct slot ghost = {0};
    struct cuckoo_matches matches =
        cuckoo_match(index_buckets_of(index, table), table->buckets, cuckoo_tag(key->hash));
    while (matches.mask) {
        struct slot slot = cuckoo_next_match(&matches);
        if (!*slot_ref(slot))
            ghost = slot;
        else if (item_has_key(index->prefixes, arena_at(index->arena, *slot_ref(slot)), key))
            return slot;
    }
    return ghost;
}

void index_prefetch(const struct index *index, const struct key *key) {
    const union cuckoo_table *table = index_table_for(index, key->vnode, key->hash);
    struct cuckoo_matches pair =
        cuckoo_buckets_for(index_buckets_of(index, table), table->buckets, cuckoo_tag(key->hash));
    prefetch(pair.buckets[0]);
    prefetch(pair.buckets[1]);
}

struct key index_key_of(const struct index *index, const struct item *item) {
    if (item_is_stub(item)) return (struct key){.hash = stub_hash(item), .vnode = item->vnode};
    char buffer[KEY_MAX_BYTES];
    struct key key = item_key(index->prefixes, item, buffer);
    return (struct key){.hash = index_hash(index, key.data, key.size), .vnode = key.vnode};
}

struct index_place index_locate(const struct index *index, const struct key *key,
                                const struct item *item) {
    union cuckoo_table *table = index_table_for(index, key->vnode, key->hash);
    struct cuckoo_matches matches =
        cuckoo_match(index_buckets_of(index, table), table->buckets, cuckoo_tag(key->hash));
    for (;;) {
        CHECK(matches.mask);
        struct slot slot = cuckoo_next_match(&matches);
        if (*slot_ref(slot) == arena_ref(index->arena, item))
            return (struct index_place){slot, table, key->vnode};
    }
}

struct index_place index_find_hash(const struct index *index, const struct key *key,
                                   const struct item *except) {
    struct index_place place = {.table = index_table_for(index, key->vnode, key->hash),
                                .vnode = key->vnode};
    if (!index_table_is_live(index, key->vnode, place.table)) return place;
    struct cuckoo_matches matches = cuckoo_match(index_buckets_of(index, place.table),
                                                 place.table->buckets, cuckoo_tag(key->hash));
    while (matches.mask && !place.slot.bucket) {
        struct slot slot = cuckoo_next_match(&matches);
        const struct item *item = arena_at(index->arena, *slot_ref(slot));
        if (*slot_ref(slot) && item != except &&
            !((index_key_of(index, item).hash ^ key->hash) & STUB_HASH_MASK))
            place.slot = slot;
    }
    return place;
}

/* The size of the class that holds at least `buckets`. */
static uint32_t round_up_buckets(const struct slab_classes *classes, uint32_t buckets) {
    return classes->all[classes->for_table[buckets]].bytes / (uint32_t)sizeof(struct bucket);
}

/* The size at which `items` leave a fifth of the slots free. */
static uint32_t buckets_for_items(const struct slab_classes *classes, uint32_t items) {
    uint32_t buckets = items * 5 / (4 * BUCKET_SLOTS) + 1;
    return round_up_buckets(classes, MIN_OF(buckets, classes->max_table_lines));
}

/* Gives `table` a chunk for at least `buckets`, uninitialised. */
static bool allocate_table(struct index_shard *shard, union cuckoo_table *table, uint32_t buckets) {
    const struct slab_classes *classes = shard->slab->classes;
    void *chunk = slab_take(shard->slab, classes->for_table[buckets], 0);
    if (!chunk) return false;
    table->ref = arena_ref(shard->slab->arena, chunk);
    table->buckets = round_up_buckets(classes, buckets) & CUCKOO_MAX_BUCKETS;
    relaxed_add(&shard->table_bytes, table->buckets * (int64_t)sizeof(struct bucket));
    return true;
}

static void free_table(struct index_shard *shard, union cuckoo_table *table) {
    if (table->ref) slab_give(shard->slab, index_buckets_of(shard->index, table));
    relaxed_add(&shard->table_bytes, table->buckets * -(int64_t)sizeof(struct bucket));
    table->word = 0;
}

static void count_items(union cuckoo_table *table, int change) {
    table->items = (uint32_t)(table->items + change) & 0x3ffU;
}

/* Replaces `table` by one of at least `buckets` that also takes over the slots of `other`. */
static bool rebuild(struct index_shard *shard, uint32_t vnode, union cuckoo_table *table,
                    union cuckoo_table *other, uint32_t buckets) {
    const struct index *index = shard->index;
    while (buckets <= shard->slab->classes->max_table_lines) {
        union cuckoo_table built = {.generation = index->roots[vnode].generation};
        if (!allocate_table(shard, &built, buckets)) return false;
        struct bucket *to = index_buckets_of(index, &built);
        memset(to, 0, built.buckets * sizeof *to);
        if (cuckoo_absorb(to, built.buckets, index_buckets_of(index, table), table->buckets) &&
            cuckoo_absorb(to, built.buckets, index_buckets_of(index, other), other->buckets)) {
            count_items(&built, table->items + other->items);
            free_table(shard, table);
            free_table(shard, other);
            *table = built;
            return true;
        }
        buckets = built.buckets + 1U;
        free_table(shard, &built);
    }
    return false;
}

static bool resize(struct index_shard *shard, uint32_t vnode, union cuckoo_table *table,
                   uint32_t buckets) {
    return rebuild(shard, vnode, table, &(union cuckoo_table){0}, buckets);
}

static void shrink_to_fit(struct index_shard *shard, uint32_t vnode, union cuckoo_table *table) {
    if (!table->items) {
        free_table(shard, table);
    } else if (index_table_is_live(shard->index, vnode, table)) {
        uint32_t buckets = buckets_for_items(shard->slab->classes, table->items);
        if (buckets < table->buckets) resize(shard, vnode, table, buckets);
    }
}

/* The ref in slot `at`, for a loop that touches every item. It prefetches a later slot's item. */
static uint32_t walk_to(const struct index *index, const union cuckoo_table *table, uint32_t at) {
    uint32_t end = MIN_OF(at + WALK_AHEAD_SLOTS + 1, cuckoo_count_slots(table));
    for (uint32_t i = at ? at + WALK_AHEAD_SLOTS : 0; i < end; i++)
        prefetch(arena_at(index->arena, *slot_ref(index_slot_at(index, table, i))));
    return *slot_ref(index_slot_at(index, table, at));
}

/* Returns the vnode's table `number`, after freeing it and its items if they were flushed. */
static union cuckoo_table *swept_table(struct index_shard *shard, uint32_t vnode, uint32_t number) {
    const struct index *index = shard->index;
    union cuckoo_table *table = index_table(index, vnode, number);
    if (LIKELY(!table->ref || index_table_is_live(index, vnode, table))) return table;
    for (uint32_t i = 0; i < cuckoo_count_slots(table); i++) {
        uint32_t ref = walk_to(index, table, i);
        if (ref) item_free(shard->slab, arena_at(index->arena, ref));
    }
    free_table(shard, table);
    return table;
}

/* Sizes the vnode's spill for tables 0 to `last`. */
static void fit_spill(const struct index *index, struct index_vnode *state, uint32_t last) {
    uint32_t needed = last < index->table_rows ? 0 : last + 1 - index->table_rows;
    if (needed <= state->spill_capacity && needed * 4 >= state->spill_capacity) return;
    state->spill_capacity = 2 * needed;
    if (needed) {
        state->spill = must_realloc(state->spill, state->spill_capacity, sizeof *state->spill);
    } else {
        free(state->spill);
        state->spill = NULL;
    }
}

static uint8_t highest_bit(uint32_t number) {
    return (uint8_t)(31 - __builtin_clz(number));
}

static struct index_root root_with_last(struct index_root root, uint32_t last) {
    return (struct index_root){last, root.generation, highest_bit(last + 1)};
}

/* The table that is split to add table `last`, and into which `last` is merged again. */
static uint32_t buddy_of(uint32_t last) {
    return last - (1U << highest_bit(last));
}

/* Both tables start as copies, and each then clears the slots that belong to the other. */
static void divide_slots(const struct index *index, union cuckoo_table *old,
                         union cuckoo_table *added, struct index_root root) {
    memcpy(index_buckets_of(index, added), index_buckets_of(index, old),
           old->buckets * sizeof(struct bucket));
    for (uint32_t i = 0; i < cuckoo_count_slots(old); i++) {
        uint32_t ref = walk_to(index, old, i);
        if (!ref) continue;
        uint64_t hash = index_key_of(index, arena_at(index->arena, ref)).hash;
        bool moves = index_table_number(root, hash) == root.last_table;
        slot_set(index_slot_at(index, moves ? old : added, i), 0, 0, 0);
        count_items(added, moves);
    }
    CHECK(added->items <= old->items);
    count_items(old, -added->items);
}

static bool split(struct index_shard *shard, uint32_t vnode) {
    const struct index *index = shard->index;
    uint32_t last = index->roots[vnode].last_table + 1;
    struct index_root grown = root_with_last(index->roots[vnode], last);
    fit_spill(index, &index->vnodes[vnode], last);
    union cuckoo_table *old = swept_table(shard, vnode, buddy_of(last));
    union cuckoo_table *added = index_table(index, vnode, last);
    *added = (union cuckoo_table){.generation = old->generation};
    if (old->ref) {
        if (!allocate_table(shard, added, old->buckets)) return false;
        divide_slots(index, old, added, grown);
    }
    index->roots[vnode] = grown;
    shrink_to_fit(shard, vnode, old);
    shrink_to_fit(shard, vnode, added);
    return true;
}

void index_reserve(struct index_shard *shard, uint32_t vnode, uint32_t items) {
    const struct index *index = shard->index;
    if (index->roots[vnode].last_table || index_table(index, vnode, 0)->ref) return;
    uint32_t last = items / index->split_items;
    fit_spill(index, &index->vnodes[vnode], last);
    struct index_root root = index->roots[vnode] = root_with_last(index->roots[vnode], last);
    for (uint32_t number = 0; number <= last; number++)
        *index_table(index, vnode, number) = (union cuckoo_table){.generation = root.generation};
    shard->reserved_vnode = vnode;
    shard->reserved_items = items;
}

/* A table that has been split in this round, or is the result, has half the share of the others. */
static uint32_t count_reserved_buckets(const struct index_shard *shard, const struct key *key) {
    if (key->vnode != shard->reserved_vnode || arena_is_scarce(shard->index->arena)) return 0;
    struct index_root root = shard->index->roots[key->vnode];
    bool is_half = (index_table_number(root, key->hash) | 1U << root.depth) <= root.last_table;
    uint32_t share = shard->reserved_items >> (root.depth + is_half);
    return buckets_for_items(shard->slab->classes, share * 15 / 16);
}

static void merge_if_sparse(struct index_shard *shard, uint32_t vnode) {
    const struct index *index = shard->index;
    uint32_t last = index->roots[vnode].last_table;
    if (index_count_items(index, vnode) * 2 >= (uint64_t)last * index->split_items) return;
    union cuckoo_table *removed = swept_table(shard, vnode, last);
    union cuckoo_table *buddy = swept_table(shard, vnode, buddy_of(last));
    uint32_t buckets =
        buckets_for_items(shard->slab->classes, (uint32_t)buddy->items + removed->items);
    if (removed->ref && !rebuild(shard, vnode, buddy, removed, buckets)) return;
    index->roots[vnode] = root_with_last(index->roots[vnode], last - 1);
    fit_spill(index, &index->vnodes[vnode], last - 1);
}

/* Keys that come in the order of their hashes, as from a scan with the same seed, fill one table
 * long before the vnode is due another. It then gains tables until that one is split. */
NOINLINE static bool enlarge(struct index_shard *shard, const struct key *key,
                             union cuckoo_table *table) {
    const struct index *index = shard->index;
    uint32_t vnode = key->vnode;
    uint32_t buckets = MIN_OF(table->buckets * 9U / 8 + 1, shard->slab->classes->max_table_lines);
    if (!table->ref && shard->reserved_items)
        buckets = MAX_OF(buckets, count_reserved_buckets(shard, key));
    if (buckets > table->buckets && resize(shard, vnode, table, buckets)) return true;
    return arena_count_free(index->arena) &&
           index->roots[vnode].last_table < index->table_rows * index->vnode_count &&
           split(shard, vnode);
}

bool index_add(struct index_shard *shard, const struct key *key, const struct item *item,
               uint16_t meta, struct index_place *place) {
    const struct index *index = shard->index;
    const struct index_root *root = &index->roots[key->vnode];
    uint64_t limit = (root->last_table + UINT64_C(1)) * index->split_items;
    if (UNLIKELY(index_count_items(index, key->vnode) >= limit) && !split(shard, key->vnode))
        return false;

    uint16_t tag = cuckoo_tag(key->hash);
    for (;;) {
        union cuckoo_table *table =
            swept_table(shard, key->vnode, index_table_number(*root, key->hash));
        struct slot slot = {0};
        if (table->items * 16U < cuckoo_count_slots(table) * 15 + BUCKET_SLOTS && table->ref)
            slot = cuckoo_claim_slot(index_buckets_of(index, table), table->buckets, tag);
        if (LIKELY(slot.bucket)) {
            slot_set(slot, tag, meta, arena_ref(index->arena, item));
            count_items(table, 1);
            *place = (struct index_place){slot, table, key->vnode};
            return true;
        }
        if (!enlarge(shard, key, table)) return false;
    }
}

void index_remove(struct index_shard *shard, const struct index_place *place, bool leave_ghost) {
    struct slot slot = place->slot;
    if (leave_ghost)
        slot_set(slot, slot.bucket->tags[slot.offset], meta_of_ghost(*slot_meta(slot)), 0);
    else
        slot_set(slot, 0, 0, 0);
    count_items(place->table, -1);
    shard->reserved_items = 0;

    /* Every shrink moves all of a table's slots, so it waits longer while memory is plentiful. */
    uint32_t slots = cuckoo_count_slots(place->table);
    if (place->table->items < (arena_is_scarce(shard->slab->arena) ? slots * 2 / 3 : slots / 3))
        shrink_to_fit(shard, place->vnode, place->table);
    merge_if_sparse(shard, place->vnode);
}

/* A table does not record its vnode or number, but the key of any of its items gives both. So a
 * table has a chunk only while it has items. */
void index_relink_table(const struct index *index, const struct bucket *buckets) {
    uint32_t ref = 0;
    for (uint32_t i = 0; !ref; i++) ref = buckets[i / BUCKET_SLOTS].refs[i % BUCKET_SLOTS];
    struct key key = index_key_of(index, arena_at(index->arena, ref));
    union cuckoo_table *table = index_table_for(index, key.vnode, key.hash);
    CHECK(table->ref && table->items);
    table->ref = arena_ref(index->arena, buckets);
}

void index_flush(struct index_shard *shard, uint32_t vnode) {
    struct index_root *root = &shard->index->roots[vnode];
    struct index_vnode *state = &shard->index->vnodes[vnode];
    if (!state->unswept_tables)
        atomic_fetch_add_explicit(&shard->unswept_vnodes, 1, memory_order_relaxed);
    state->unswept_tables = root->last_table + 1;

    if (++root->generation != UINT16_MAX) return;

    /* No table ever has generation UINT16_MAX, so all are swept here before the numbers wrap. */
    for (uint32_t number = 0; number <= root->last_table; number++)
        swept_table(shard, vnode, number);
    root->generation = 0;
}

uint32_t index_sweep(struct index_shard *shard) {
    if (!index_needs_sweep(shard)) return 0;
    const struct index *index = shard->index;
    while (!index->vnodes[shard->first_vnode + shard->sweep_vnode].unswept_tables)
        shard->sweep_vnode = (shard->sweep_vnode + 1) % shard->vnode_count;
    uint32_t vnode = shard->first_vnode + shard->sweep_vnode;

    uint32_t number = --index->vnodes[vnode].unswept_tables;
    if (!number) atomic_fetch_sub_explicit(&shard->unswept_vnodes, 1, memory_order_relaxed);
    if (number > index->roots[vnode].last_table) return 1;
    uint32_t work = 1U + index_table(index, vnode, number)->items;
    swept_table(shard, vnode, number);
    merge_if_sparse(shard, vnode);
    return work;
}
