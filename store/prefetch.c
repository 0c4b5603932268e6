/* A key needs its vnode's root, its table's descriptor, two buckets and then its item, and each is
 * likely to miss the cache and the TLB. A prefetch that misses the TLB holds the processor up, so
 * those go out in a burst for a group of keys, where they overlap. But a processor drops prefetches
 * beyond about two dozen in flight, so groups are small, and the rest of each item follows a key at
 * a time. */
#include "store/prefetch.h"

#include "store/shard.h"

/* The index is read without its lock, on purpose. What is read may be stale or torn, but only
 * chooses addresses within memory that lasts as long as the store. Tables in a vnode's `spill`
 * can be reallocated, so their keys are not prefetched. */
#define UNLOCKED_READS __attribute__((no_sanitize("thread")))

enum { ROOT_LEAD_KEYS = 4 }; /* between asking for a root and reading it */
enum { ITEM_LEAD_KEYS = 5 }; /* between asking for the rest of an item and using it */

_Static_assert(2 * PREFETCH_GROUP + ITEM_LEAD_KEYS < PREFETCH_LOOKUPS,
               "no lookup is reused before its key's turn");

static struct key_lookup *lookup_at(struct prefetcher *ahead, uint32_t turn) {
    return &ahead->lookups[turn % PREFETCH_LOOKUPS];
}

UNLOCKED_READS static inline void find_next_table(struct prefetcher *ahead,
                                                  const struct store *store) {
    struct queued_key *queued = &ahead->queue[ahead->rooted++ % PREFETCH_QUEUE];
    const volatile struct index_root *shared = &store->index.roots[queued->vnode];
    struct index_root root = {.last_table = shared->last_table, .depth = shared->depth};
    uint32_t number = index_table_number(root, queued->low_hash);
    queued->table = index_table_position(&store->index, queued->vnode,
                                         number < store->index.table_rows ? number : 0);
    prefetch(&store->index.tables[queued->table]);
}

UNLOCKED_READS void prefetch_add(struct prefetcher *ahead, const struct store *store,
                                 const struct key *key) {
    prefetch(&store->index.roots[key->vnode]);
    ahead->queue[ahead->added++ % PREFETCH_QUEUE] = (struct queued_key){
        .low_hash = (uint32_t)key->hash, .tag = cuckoo_tag(key->hash), .vnode = key->vnode};
    if (ahead->added - ahead->rooted > ROOT_LEAD_KEYS) find_next_table(ahead, store);
}

UNLOCKED_READS static const void *find_buckets(const struct store *store,
                                               const struct queued_key *queued,
                                               struct key_lookup *lookup) {
    union cuckoo_table table = {
        .word = __atomic_load_n(&store->index.tables[queued->table].word, __ATOMIC_RELAXED)};
    struct cuckoo_matches pair =
        cuckoo_buckets_for(arena_at(&store->arena, table.ref), table.buckets, queued->tag);
    lookup->buckets[0] = pair.buckets[0];
    lookup->buckets[1] = pair.buckets[1];
    return pair.buckets[0];
}

UNLOCKED_READS static const void *
find_item(const struct store *store, const struct queued_key *queued, struct key_lookup *lookup) {
    struct cuckoo_matches matches = {{lookup->buckets[0], lookup->buckets[1]}, 0};
    matches.mask =
        cuckoo_mask_equal(*(const volatile vector16 *)matches.buckets[0]->tags,
                          *(const volatile vector16 *)matches.buckets[1]->tags, queued->tag);
    if (!matches.mask) {
        lookup->guess.bucket = 0;
        return lookup->item = &store->index.vnodes[queued->vnode]; /* for adding the key */
    }
    struct slot slot = cuckoo_next_match(&matches);
    lookup->guess =
        (struct slot_guess){arena_ref(&store->arena, slot.bucket), (uint8_t)slot.offset};
    return lookup->item = arena_at(&store->arena, slot.bucket->refs[slot.offset]);
}

/* Moves one group on to its items, and the next to its buckets. */
UNLOCKED_READS static void advance_groups(struct prefetcher *ahead, const struct store *store) {
    const void *burst[2 * PREFETCH_GROUP];
    size_t count = 0;
    uint32_t turn = ahead->fetched;
    uint32_t indexed = ahead->indexed;
    uint32_t end = indexed + MIN_OF(ahead->added - indexed, (uint32_t)PREFETCH_GROUP);
    for (; turn != indexed; turn++)
        burst[count++] =
            find_item(store, &ahead->queue[turn % PREFETCH_QUEUE], lookup_at(ahead, turn));
    for (; turn != end; turn++)
        burst[count++] =
            find_buckets(store, &ahead->queue[turn % PREFETCH_QUEUE], lookup_at(ahead, turn));
    for (size_t i = 0; i < count; i++) prefetch(burst[i]);
    for (turn = indexed; turn != end; turn++) prefetch(lookup_at(ahead, turn)->buckets[1]);
    ahead->fetched = indexed;
    ahead->indexed = end;
}

static bool is_behind(const struct prefetcher *ahead, uint32_t turn) {
    return (int32_t)(ahead->fetched - turn) <= ITEM_LEAD_KEYS && ahead->fetched != ahead->added;
}

static void prefetch_whole_item(const struct key_lookup *lookup) {
    if (lookup->item) item_prefetch(lookup->item);
}

NOINLINE UNLOCKED_READS static void catch_up(struct prefetcher *ahead, const struct store *store,
                                             uint32_t turn) {
    while (ahead->rooted != ahead->added) find_next_table(ahead, store);
    bool has_skipped = turn - ahead->indexed - 1 < ahead->added - ahead->indexed;
    if (has_skipped) ahead->fetched = ahead->indexed = turn;
    uint32_t late = ahead->fetched;
    while (is_behind(ahead, turn)) advance_groups(ahead, store);

    /* The first few keys after a lull had no earlier turn at which to ask for the rest. */
    for (; late != ahead->fetched && late - turn < ITEM_LEAD_KEYS; late++)
        prefetch_whole_item(lookup_at(ahead, late));
}

void prefetch_reach(struct prefetcher *ahead, const struct store *store, uint32_t turn,
                    struct key *key) {
    if (UNLIKELY(is_behind(ahead, turn))) catch_up(ahead, store, turn);
    prefetch_whole_item(lookup_at(ahead, turn + ITEM_LEAD_KEYS));
    key->guess = lookup_at(ahead, turn)->guess;
}
