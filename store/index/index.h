/* The hash index from keys to items. Each vnode (a fixed part of the key space) has its own row of
 * small cuckoo tables, which grows and shrinks by linear hashing.
 *
 * A vnode gains or loses one table at a time, and each table is sized to its own items. So no step
 * handles more than a few hundred slots, even if one vnode holds every key, and about four slots
 * in five are in use at any size.
 *
 * A flush only changes the vnode's generation. Its old tables read as empty until they are swept.
 *
 * Calls need the lock of the vnode's shard. Any call that adds or removes an item may move every
 * slot of that vnode. */
#pragma once

#include "base/hash.h"
#include "base/relaxed.h"
#include "store/index/cuckoo.h"
#include "store/memory/item.h"

/* Any thread may read these, as base/relaxed.h describes. */
struct pool_usage {
    uint64_t items, bytes;
};

/* All that a lookup needs to know of a vnode. It is apart from the rest, to stay in the CPU's
 * cache. */
struct index_root {
    uint32_t last_table;
    uint16_t generation;
    uint8_t depth; /* the whole part of log2(last_table + 1) */
};

struct index_vnode {
    _Alignas(CACHE_LINE_BYTES) struct pool_usage usage[POOL_COUNT];

    union cuckoo_table *spill; /* the tables beyond the index's `table_rows` */
    uint32_t spill_capacity;
    uint32_t unswept_tables;          /* those below this number may hold flushed items */
    uint32_t hand_table, hand_bucket; /* see index_advance_hand */
    uint32_t stubs[POOL_COUNT];       /* among the items in `usage` */
};

_Static_assert(sizeof(struct index_vnode) == CACHE_LINE_BYTES, "a write touches one line of it");

/* All vnodes. These fields never change, and the arrays last as long as the index. */
struct index {
    const struct arena *arena;
    const struct prefix_tables *prefixes;
    struct index_root *roots;
    union cuckoo_table *tables; /* table T of vnode V is at T * vnode_count + V */
    struct index_vnode *vnodes;
    char *vnode_memory; /* which they are aligned in */
    uint32_t vnode_count, table_rows;
    uint64_t seed;

    /* A vnode gains a table when its tables average more items than this. One that is yet to be
     * split has up to twice as many, which is about an eighth of a page. */
    uint32_t split_items;
};

/* The range of vnodes under one lock, whose tables and items come from one slab. */
struct index_shard {
    const struct index *index;
    struct slab *slab;
    uint32_t first_vnode, vnode_count;
    uint32_t reserved_vnode, reserved_items; /* the last index_reserve, until an item is removed */
    uint32_t sweep_vnode;                    /* counted from `first_vnode` */
    atomic_uint unswept_vnodes;              /* may be read without the lock */
    uint64_t table_bytes;                    /* likewise, with relaxed_load */
};

/* Where an item is in the index. */
struct index_place {
    struct slot slot;
    union cuckoo_table *table;
    uint32_t vnode;
};

/* `seed` keys the hash, and is secret. */
void index_init(struct index *index, const struct arena *arena,
                const struct prefix_tables *prefixes, uint32_t vnode_count, uint64_t seed);
void index_destroy(struct index *index);

void index_shard_init(struct index_shard *shard, const struct index *index, struct slab *slab,
                      uint32_t first_vnode, uint32_t vnode_count);

/* Needs no lock. */
static inline uint64_t index_hash(const struct index *index, const char *key, size_t size) {
    return hash_bytes(key, size, index->seed);
}

/* The caller reports the items that it adds and removes; the counts decide when tables split. */
static inline void index_add_usage(const struct index *index, uint32_t vnode, enum pool pool,
                                   int64_t items, int64_t bytes) {
    struct pool_usage *usage = &index->vnodes[vnode].usage[pool];
    relaxed_add(&usage->items, items);
    relaxed_add(&usage->bytes, bytes);
}

static inline uint64_t index_count_items(const struct index *index, uint32_t vnode) {
    const struct pool_usage *usage = index->vnodes[vnode].usage;
    return usage[POOL_EXPIRING].items + usage[POOL_PERSISTENT].items;
}

/* The low bits of a hash that choose among the root's tables. */
static inline uint32_t index_mask(struct index_root root) {
    return (2U << root.depth) - 1;
}

static inline uint32_t index_table_number(struct index_root root, uint64_t hash) {
    uint32_t mask = index_mask(root);
    uint32_t number = (uint32_t)hash & mask;
    return number & (mask >> (number > root.last_table)); /* a branch would be unpredictable */
}

/* In the index's `tables`, for a number below its `table_rows`. */
static inline uint32_t index_table_position(const struct index *index, uint32_t vnode,
                                            uint32_t number) {
    return number * index->vnode_count + vnode;
}

static inline union cuckoo_table *index_table(const struct index *index, uint32_t vnode,
                                              uint32_t number) {
    if (UNLIKELY(number >= index->table_rows))
        return &index->vnodes[vnode].spill[number - index->table_rows];
    return &index->tables[index_table_position(index, vnode, number)];
}

static inline union cuckoo_table *index_table_for(const struct index *index, uint32_t vnode,
                                                  uint64_t hash) {
    return index_table(index, vnode, index_table_number(index->roots[vnode], hash));
}

static inline struct bucket *index_buckets_of(const struct index *index,
                                              const union cuckoo_table *table) {
    return arena_at(index->arena, table->ref);
}

static inline struct slot index_slot_at(const struct index *index, const union cuckoo_table *table,
                                        uint32_t at) {
    return (struct slot){&index_buckets_of(index, table)[at / BUCKET_SLOTS], at % BUCKET_SLOTS};
}

/* Whether the table has items that were not flushed. */
static inline bool index_table_is_live(const struct index *index, uint32_t vnode,
                                       const union cuckoo_table *table) {
    return table->ref && table->generation == index->roots[vnode].generation;
}

/* The slot of the key in a live table. Otherwise that of its ghost, or one with no bucket. */
struct slot index_search(const struct index *index, const union cuckoo_table *table,
                         const struct key *key);

/* The item in the slot that `key->guess` names, if the slot is in `table` and the item has the key.
 */
static inline struct item *index_try_guess(const struct index *index,
                                           const union cuckoo_table *table, const struct key *key,
                                           struct slot *slot) {
    const struct arena *arena = index->arena;
    uint64_t offset = (uint64_t)(key->guess.bucket - table->ref) << arena->ref_shift;
    if (offset >= table->buckets * sizeof(struct bucket) || offset % sizeof(struct bucket))
        return NULL;
    *slot = (struct slot){arena_at(arena, key->guess.bucket), key->guess.offset % BUCKET_SLOTS};
    struct item *item = arena_at(arena, *slot_ref(*slot));
    return *slot_ref(*slot) && item_has_key(index->prefixes, item, key) ? item : NULL;
}

/* The key's item, expired or not, and its place. Otherwise NULL, and the slot of the key's ghost,
 * or one with no bucket. */
static inline struct item *index_find(const struct index *index, const struct key *key,
                                      struct index_place *place) {
    union cuckoo_table *table = index_table_for(index, key->vnode, key->hash);
    *place = (struct index_place){.table = table, .vnode = key->vnode};
    if (!index_table_is_live(index, key->vnode, table)) return NULL;
    struct item *item = index_try_guess(index, table, key, &place->slot);
    if (LIKELY(item)) return item;
    place->slot = index_search(index, table, key);
    uint32_t ref = place->slot.bucket ? *slot_ref(place->slot) : 0;
    return ref ? arena_at(index->arena, ref) : NULL;
}

/* Prefetches the key's two buckets. */
void index_prefetch(const struct index *index, const struct key *key);

/* The vnode and hash of an item's key, without its bytes. A stub gives STUB_HASH_MASK of it. */
struct key index_key_of(const struct index *index, const struct item *item);

/* The place of an item that is in the index, though perhaps flushed. */
struct index_place index_locate(const struct index *index, const struct key *key,
                                const struct item *item);

/* The place of an item, other than `except`, whose key a stub could not tell from this one. Only
 * the key's vnode and hash count. If there is none, the slot has no bucket. */
struct index_place index_find_hash(const struct index *index, const struct key *key,
                                   const struct item *except);

/* Gives a vnode that has no table yet the tables for this many items. Each takes its full size at
 * its first item, as far as memory allows. */
void index_reserve(struct index_shard *shard, uint32_t vnode, uint32_t items);

/* Adds an item whose key is absent. False if that needs a page and the arena has none. */
bool index_add(struct index_shard *shard, const struct key *key, const struct item *item,
               uint16_t meta, struct index_place *place);

/* Takes an item out, and leaves its memory and its counts to the caller. */
void index_remove(struct index_shard *shard, const struct index_place *place, bool leave_ghost);

/* Repairs the index after a table was copied to another chunk. */
void index_relink_table(const struct index *index, const struct bucket *buckets);

/* Makes the vnode read as empty, in constant time. */
void index_flush(struct index_shard *shard, uint32_t vnode);

/* Frees one table's flushed items. Returns the work done, in items; 0 if there is none to do. */
uint32_t index_sweep(struct index_shard *shard);

/* Whether index_sweep has work. It needs no lock. */
static inline bool index_needs_sweep(const struct index_shard *shard) {
    return atomic_load_explicit(&shard->unswept_vnodes, memory_order_relaxed) != 0;
}

/* Each vnode has a hand that goes round its buckets, like that of CLOCK, for eviction to sample
 * them. This sets the table and bucket of `place` to the next in its vnode. At the end it returns
 * false, with the hand back at the start. */
bool index_advance_hand(const struct index_shard *shard, struct index_place *place);

/* For a walk through the shard's tables: prefetches the one that follows this. */
void index_prefetch_next_table(const struct index_shard *shard, uint32_t vnode, uint32_t number);

struct index_finds {
    uint32_t count;
    struct item *items[CUCKOO_MAX_BUCKETS * BUCKET_SLOTS];
    uint16_t metas[CUCKOO_MAX_BUCKETS * BUCKET_SLOTS];
};

/* Lists some of the vnode's items: about as many as `buckets` hold, from one table. Start with
 * cursor 0, and pass each returned cursor back until it is 0 again. An item that is there for the
 * whole scan is met at least once, whatever happens between calls. */
uint64_t index_scan(const struct index *index, uint32_t vnode, uint64_t cursor, uint32_t buckets,
                    struct index_finds *finds);
