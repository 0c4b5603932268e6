#include "store/index.h"

#include <stdlib.h>

enum {
    SMALL_ITEM_BYTES = 48, /* with its slot */
    SCAN_STEP_BUCKETS = 1,
    WALK_AHEAD_SLOTS = 16,
    TAG_LIMIT = 1 << 16,
};

/* A vnode gains a table when its tables average more items than this. One that is yet to be split
 * has up to twice as many, which is about an eighth of a page. */
static uint32_t split_items(const struct arena *arena) {
    return arena->page_bytes / 160;
}

uint32_t index_plan_rows(const struct arena *arena, uint32_t vnodes) {
    return (uint32_t)(arena->mapped_bytes / SMALL_ITEM_BYTES / split_items(arena) / vnodes) + 2;
}

static struct bucket *buckets_of(const struct store *store, const union table *table) {
    return arena_at(&store->arena, table->ref);
}

static uint32_t count_slots(const union table *table) {
    return table->buckets * (uint32_t)BUCKET_SLOTS;
}

static struct slot slot_at(const struct store *store, const union table *table, uint32_t index) {
    return (struct slot){&buckets_of(store, table)[index / BUCKET_SLOTS], index % BUCKET_SLOTS};
}

APART struct slot index_search(const struct store *store, const union table *table,
                               const struct key *key) {
    struct slot ghost = {0};
    struct matches matches =
        table_match(buckets_of(store, table), table->buckets, table_tag(key->hash));
    while (matches.mask) {
        struct slot slot = table_next_match(&matches);
        if (!*slot_ref(slot))
            ghost = slot;
        else if (item_has_key(arena_at(&store->arena, *slot_ref(slot)), key))
            return slot;
    }
    return ghost;
}

void index_prefetch(const struct store *store, const struct key *key) {
    const union table *table = index_table_for(store, key->vnode, key->hash);
    struct matches pair =
        table_buckets_for(buckets_of(store, table), table->buckets, table_tag(key->hash));
    prefetch(pair.buckets[0]);
    prefetch(pair.buckets[1]);
}

struct key index_key_of(const struct store *store, const struct item *item) {
    return (struct key){.data = item->bytes,
                        .hash = store_hash(store, item->bytes, item->key_size),
                        .vnode = item->vnode,
                        .size = item->key_size};
}

struct place index_locate(const struct store *store, const struct key *key,
                          const struct item *item) {
    union table *table = index_table_for(store, key->vnode, key->hash);
    struct matches matches =
        table_match(buckets_of(store, table), table->buckets, table_tag(key->hash));
    for (;;) {
        CHECK(matches.mask);
        struct slot slot = table_next_match(&matches);
        if (*slot_ref(slot) == arena_ref(&store->arena, item))
            return (struct place){slot, table, key->vnode};
    }
}

/* The size of the class that holds at least `buckets`. */
static uint32_t round_up_buckets(const struct slab_classes *classes, uint32_t buckets) {
    return classes->all[classes->for_table[buckets]].bytes / (uint32_t)sizeof(struct bucket);
}

/* The size at which `items` leave a fifth of the slots free. */
static uint32_t roomy_buckets(const struct slab_classes *classes, uint32_t items) {
    uint32_t buckets = items * 5 / (4 * BUCKET_SLOTS) + 1;
    return round_up_buckets(classes, MIN_OF(buckets, classes->max_table_lines));
}

/* Gives `table` a chunk for at least `buckets`, with anything in it. */
static bool allocate_table(struct shard *shard, union table *table, uint32_t buckets) {
    const struct slab_classes *classes = &shard->store->classes;
    void *chunk = slab_take(&shard->slab, classes->for_table[buckets], 0);
    if (!chunk) return false;
    table->ref = arena_ref(&shard->store->arena, chunk);
    table->buckets = round_up_buckets(classes, buckets) & TABLE_MAX_BUCKETS;
    relaxed_add(&shard->table_bytes, table->buckets * (int64_t)sizeof(struct bucket));
    return true;
}

static void free_table(struct shard *shard, union table *table) {
    if (table->ref) slab_give(&shard->slab, buckets_of(shard->store, table));
    relaxed_add(&shard->table_bytes, table->buckets * -(int64_t)sizeof(struct bucket));
    table->word = 0;
}

static void count_items(union table *table, int change) {
    table->items = (uint32_t)(table->items + change) & 0x3ffU;
}

/* Replaces `table` by one of at least `buckets` that also takes over the slots of `other`. */
static bool rebuild(struct shard *shard, uint32_t vnode, union table *table, union table *other,
                    uint32_t buckets) {
    const struct store *store = shard->store;
    while (buckets <= store->classes.max_table_lines) {
        union table built = {.generation = store->routes[vnode].generation};
        if (!allocate_table(shard, &built, buckets)) return false;
        struct bucket *to = buckets_of(store, &built);
        memset(to, 0, built.buckets * sizeof *to);
        if (table_absorb(to, built.buckets, buckets_of(store, table), table->buckets) &&
            table_absorb(to, built.buckets, buckets_of(store, other), other->buckets)) {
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

static bool resize(struct shard *shard, uint32_t vnode, union table *table, uint32_t buckets) {
    return rebuild(shard, vnode, table, &(union table){0}, buckets);
}

static void shrink_to_fit(struct shard *shard, uint32_t vnode, union table *table) {
    if (!table->items) {
        free_table(shard, table);
    } else if (index_table_is_live(shard->store, vnode, table)) {
        uint32_t buckets = roomy_buckets(&shard->store->classes, table->items);
        if (buckets < table->buckets) resize(shard, vnode, table, buckets);
    }
}

/* The ref in a slot, for a walk that uses every item. It fetches one for a later step. */
static uint32_t walk_to(const struct store *store, const union table *table, uint32_t index) {
    uint32_t end = MIN_OF(index + WALK_AHEAD_SLOTS + 1, count_slots(table));
    for (uint32_t i = index ? index + WALK_AHEAD_SLOTS : 0; i < end; i++)
        prefetch(arena_at(&store->arena, *slot_ref(slot_at(store, table, i))));
    return *slot_ref(slot_at(store, table, index));
}

/* Returns a table that has no flushed items any more. */
static union table *swept_table(struct shard *shard, uint32_t vnode, uint32_t number) {
    const struct store *store = shard->store;
    union table *table = index_table(store, vnode, number);
    if (LIKELY(!table->ref || index_table_is_live(store, vnode, table))) return table;
    for (uint32_t i = 0; i < count_slots(table); i++) {
        uint32_t ref = walk_to(store, table, i);
        if (ref) item_free(&shard->slab, arena_at(&store->arena, ref));
    }
    free_table(shard, table);
    return table;
}

/* Sizes the vnode's spill for tables 0 to `last`. */
static void fit_spill(const struct store *store, struct vnode *state, uint32_t last) {
    uint32_t needed = last < store->table_rows ? 0 : last + 1 - store->table_rows;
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

static struct route route_with_last(struct route route, uint32_t last) {
    return (struct route){last, route.generation, highest_bit(last + 1)};
}

/* The table that shares its keys with table `last` when that is added or removed. */
static uint32_t partner_of(uint32_t last) {
    return last - (1U << highest_bit(last));
}

/* Both tables start as copies, and each then clears the slots that belong to the other. */
static void divide_slots(const struct store *store, union table *old, union table *added,
                         struct route route) {
    memcpy(buckets_of(store, added), buckets_of(store, old), old->buckets * sizeof(struct bucket));
    for (uint32_t i = 0; i < count_slots(old); i++) {
        uint32_t ref = walk_to(store, old, i);
        if (!ref) continue;
        uint64_t hash = index_key_of(store, arena_at(&store->arena, ref)).hash;
        bool moves = index_table_number(route, hash) == route.last_table;
        slot_set(slot_at(store, moves ? old : added, i), 0, 0, 0);
        count_items(added, moves);
    }
    count_items(old, -added->items);
}

static bool split(struct shard *shard, uint32_t vnode) {
    const struct store *store = shard->store;
    uint32_t last = store->routes[vnode].last_table + 1;
    struct route grown = route_with_last(store->routes[vnode], last);
    fit_spill(store, &store->vnodes[vnode], last);
    union table *old = swept_table(shard, vnode, partner_of(last));
    union table *added = index_table(store, vnode, last);
    *added = (union table){.generation = old->generation};
    if (old->ref) {
        if (!allocate_table(shard, added, old->buckets)) return false;
        divide_slots(store, old, added, grown);
    }
    store->routes[vnode] = grown;
    shrink_to_fit(shard, vnode, old);
    shrink_to_fit(shard, vnode, added);
    return true;
}

static void merge_if_sparse(struct shard *shard, uint32_t vnode) {
    const struct store *store = shard->store;
    uint32_t last = store->routes[vnode].last_table;
    if (vnode_count_items(&store->vnodes[vnode]) * 2 >= (uint64_t)last * split_items(&store->arena))
        return;
    union table *removed = swept_table(shard, vnode, last);
    union table *partner = swept_table(shard, vnode, partner_of(last));
    uint32_t buckets = roomy_buckets(&store->classes, (uint32_t)partner->items + removed->items);
    if (removed->ref && !rebuild(shard, vnode, partner, removed, buckets)) return;
    store->routes[vnode] = route_with_last(store->routes[vnode], last - 1);
    fit_spill(store, &store->vnodes[vnode], last - 1);
}

bool index_add(struct shard *shard, const struct key *key, const struct item *item,
               uint16_t standing, struct place *place) {
    const struct store *store = shard->store;
    const struct route *route = &store->routes[key->vnode];
    uint64_t limit = (route->last_table + UINT64_C(1)) * split_items(&store->arena);
    if (UNLIKELY(vnode_count_items(&store->vnodes[key->vnode]) >= limit) &&
        !split(shard, key->vnode))
        return false;

    union table *table = swept_table(shard, key->vnode, index_table_number(*route, key->hash));
    uint16_t tag = table_tag(key->hash);
    for (;;) {
        struct slot slot = {0};
        if (table->items * 16U < count_slots(table) * 15 + BUCKET_SLOTS && table->ref)
            slot = table_make_room(buckets_of(store, table), table->buckets, tag);
        if (LIKELY(slot.bucket)) {
            slot_set(slot, tag, standing, arena_ref(&store->arena, item));
            count_items(table, 1);
            *place = (struct place){slot, table, key->vnode};
            return true;
        }
        uint32_t buckets = MIN_OF(table->buckets * 9U / 8 + 1, store->classes.max_table_lines);
        if (buckets == table->buckets || !resize(shard, key->vnode, table, buckets)) return false;
    }
}

void index_remove(struct shard *shard, const struct place *place, bool leave_ghost) {
    struct slot slot = place->slot;
    if (leave_ghost)
        slot_set(slot, slot.bucket->tags[slot.lane], standing_of_ghost(*slot_standing(slot)), 0);
    else
        slot_set(slot, 0, 0, 0);
    count_items(place->table, -1);

    /* Every shrink moves all of a table's slots, so it waits longer while memory is plentiful. */
    uint32_t slots = count_slots(place->table);
    if (place->table->items < (arena_is_scarce(shard->slab.arena) ? slots * 2 / 3 : slots / 3))
        shrink_to_fit(shard, place->vnode, place->table);
    merge_if_sparse(shard, place->vnode);
}

/* A table does not say whose it is, but it always has an item that does. */
void index_relink_table(const struct store *store, const struct bucket *buckets) {
    uint32_t ref = 0;
    for (uint32_t i = 0; !ref; i++) ref = buckets[i / BUCKET_SLOTS].refs[i % BUCKET_SLOTS];
    struct key key = index_key_of(store, arena_at(&store->arena, ref));
    index_table_for(store, key.vnode, key.hash)->ref = arena_ref(&store->arena, buckets);
}

void index_flush(struct shard *shard, uint32_t vnode) {
    struct route *route = &shard->store->routes[vnode];
    struct vnode *state = &shard->store->vnodes[vnode];
    if (!state->unswept_tables)
        atomic_fetch_add_explicit(&shard->unswept_vnodes, 1, memory_order_relaxed);
    state->unswept_tables = route->last_table + 1;

    if (++route->generation != UINT16_MAX) return;

    /* No table has this number, and none may be left when the others come round again. */
    for (uint32_t number = 0; number <= route->last_table; number++)
        swept_table(shard, vnode, number);
    route->generation = 0;
}

uint32_t index_sweep(struct shard *shard) {
    if (!atomic_load_explicit(&shard->unswept_vnodes, memory_order_relaxed)) return 0;
    const struct store *store = shard->store;
    while (!store->vnodes[shard->first_vnode + shard->sweep_vnode].unswept_tables)
        shard->sweep_vnode = (shard->sweep_vnode + 1) % shard_vnode_count(shard);
    uint32_t vnode = shard->first_vnode + shard->sweep_vnode;

    uint32_t number = --store->vnodes[vnode].unswept_tables;
    if (!number) atomic_fetch_sub_explicit(&shard->unswept_vnodes, 1, memory_order_relaxed);
    if (number > store->routes[vnode].last_table) return 1;
    uint32_t work = 1U + index_table(store, vnode, number)->items;
    swept_table(shard, vnode, number);
    merge_if_sparse(shard, vnode);
    return work;
}

/* Counts up in the bits of `mask`, highest bit first. Ends at 0. */
static uint32_t next_position(uint32_t position, uint32_t mask) {
    position &= mask;
    for (uint32_t bit = mask - (mask >> 1); bit; bit >>= 1) {
        position ^= bit;
        if (position & bit) break;
    }
    return position;
}

/* The cursor is a position among hashes, counted with the bits reversed. In that order each table
 * is one range, which a split cuts in two and a merge joins again, so nothing can move from ahead
 * of the cursor to behind it. Within a table the scan goes by tag, which no resize changes; it
 * starts the table again if its range has changed. */
uint64_t index_scan(const struct store *store, uint32_t vnode, uint64_t cursor,
                    void (*visit)(void *context, const struct item *item, uint16_t standing),
                    void *context) {
    uint32_t position = (uint32_t)cursor;
    struct route route = store->routes[vnode];
    uint32_t number = index_table_number(route, position);
    uint32_t mask = index_mask(route);
    if ((number | (mask - (mask >> 1))) > route.last_table) mask >>= 1;
    uint64_t depth = (uint64_t)__builtin_popcount(mask);

    const union table *table = index_table(store, vnode, number);
    if (!index_table_is_live(store, vnode, table)) return next_position(position, mask);
    uint32_t low = cursor >> 48 == depth ? (uint16_t)(cursor >> 32) : 0;
    uint32_t width = SCAN_STEP_BUCKETS * TAG_LIMIT / table->buckets + 1U;

    struct slot found[TABLE_MAX_BUCKETS * BUCKET_SLOTS];
    uint32_t count = 0;
    for (uint32_t i = 0; i < count_slots(table); i++) {
        struct slot slot = slot_at(store, table, i);
        if (slot.bucket->tags[slot.lane] - low >= width || !*slot_ref(slot)) continue;
        prefetch(arena_at(&store->arena, *slot_ref(slot)));
        found[count++] = slot;
    }
    for (uint32_t i = 0; i < count; i++)
        visit(context, arena_at(&store->arena, *slot_ref(found[i])), *slot_standing(found[i]));
    if (low + width >= TAG_LIMIT) return next_position(position, mask);
    return depth << 48 | (uint64_t)(low + width) << 32 | position;
}
