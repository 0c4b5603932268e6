/* Each vnode's index: a row of small tables, which grows and shrinks by linear hashing.
 *
 * A vnode gains or loses one table at a time, and each table is sized to its own items. So no step
 * handles more than a few hundred slots, even if one vnode holds every key, and about four slots
 * in five are in use at any size.
 *
 * A flush only changes the vnode's generation. Its old tables read as empty until they are swept.
 *
 * Any call that adds or removes an item may move every slot of that vnode. */
#pragma once

#include "store/shard.h"

/* Where an item is in the index. */
struct place {
    struct slot slot;
    union table *table;
    uint32_t vnode;
};

/* How many tables each vnode needs at most, if keys are spread evenly. */
uint32_t index_plan_rows(const struct arena *arena, uint32_t vnodes);

/* The low bits of a hash that choose among the route's tables. */
static inline uint32_t index_mask(struct route route) {
    return (2U << route.depth) - 1;
}

static inline uint32_t index_table_number(struct route route, uint64_t hash) {
    uint32_t mask = index_mask(route);
    uint32_t number = (uint32_t)hash & mask;
    return number & (mask >> (number > route.last_table)); /* a branch would be unpredictable */
}

/* In the store's `tables`, for a number below its `table_rows`. */
static inline uint32_t index_table_position(const struct store *store, uint32_t vnode,
                                            uint32_t number) {
    return number * store->config.vnodes + vnode;
}

static inline union table *index_table(const struct store *store, uint32_t vnode, uint32_t number) {
    if (UNLIKELY(number >= store->table_rows))
        return &store->vnodes[vnode].spill[number - store->table_rows];
    return &store->tables[index_table_position(store, vnode, number)];
}

static inline union table *index_table_for(const struct store *store, uint32_t vnode,
                                           uint64_t hash) {
    return index_table(store, vnode, index_table_number(store->routes[vnode], hash));
}

/* Whether it has items that were not flushed. */
static inline bool index_table_is_live(const struct store *store, uint32_t vnode,
                                       const union table *table) {
    return table->ref && table->generation == store->routes[vnode].generation;
}

static inline bool item_has_key(const struct item *item, const struct key *key) {
    return item->key_size == key->size && !memcmp(item->bytes, key->data, key->size);
}

/* The slot of the key in a live table. Otherwise that of its ghost, or one with no bucket. */
struct slot index_search(const struct store *store, const union table *table,
                         const struct key *key);

/* The item in the slot that the key guesses, if that is in its table and is its own. */
static inline struct item *index_try_guess(const struct store *store, const union table *table,
                                           const struct key *key, struct slot *slot) {
    const struct arena *arena = &store->arena;
    uint64_t offset = (uint64_t)(key->guess.bucket - table->ref) << arena->ref_shift;
    if (offset >= table->buckets * sizeof(struct bucket) || offset % sizeof(struct bucket))
        return NULL;
    *slot = (struct slot){arena_at(arena, key->guess.bucket), key->guess.lane % BUCKET_SLOTS};
    struct item *item = arena_at(arena, *slot_ref(*slot));
    return *slot_ref(*slot) && item_has_key(item, key) ? item : NULL;
}

/* The key's item, expired or not, and its place. Otherwise NULL, and the slot of the key's ghost,
 * or one with no bucket. */
static inline struct item *index_find(const struct store *store, const struct key *key,
                                      struct place *place) {
    union table *table = index_table_for(store, key->vnode, key->hash);
    *place = (struct place){.table = table, .vnode = key->vnode};
    if (!index_table_is_live(store, key->vnode, table)) return NULL;
    struct item *item = index_try_guess(store, table, key, &place->slot);
    if (LIKELY(item)) return item;
    place->slot = index_search(store, table, key);
    uint32_t ref = place->slot.bucket ? *slot_ref(place->slot) : 0;
    return ref ? arena_at(&store->arena, ref) : NULL;
}

/* The key's buckets. */
void index_prefetch(const struct store *store, const struct key *key);

/* The key of an item, with its hash. */
struct key index_key_of(const struct store *store, const struct item *item);

/* The place of an item that is in the index, though perhaps flushed. */
struct place index_locate(const struct store *store, const struct key *key,
                          const struct item *item);

/* Adds an item whose key is absent. False if that needs a page and the arena has none. */
bool index_add(struct shard *shard, const struct key *key, const struct item *item,
               uint16_t standing, struct place *place);

/* Takes an item out, and leaves its memory and its counts to the caller. */
void index_remove(struct shard *shard, const struct place *place, bool leave_ghost);

/* Repairs the index after a table was copied to another chunk. */
void index_relink_table(const struct store *store, const struct bucket *buckets);

void index_flush(struct shard *shard, uint32_t vnode);

/* Frees one table's flushed items. Returns the work done, in items; 0 if there is none to do. */
uint32_t index_sweep(struct shard *shard);

/* Visits some live items, with the cursor and the guarantee of store_scan. */
uint64_t index_scan(const struct store *store, uint32_t vnode, uint64_t cursor,
                    void (*visit)(void *context, const struct item *item, uint16_t standing),
                    void *context);
