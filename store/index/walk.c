/* Going through a vnode's slots a few at a time: eviction's hand, and the resumable scan. */
#include "store/index/index.h"

enum { TAG_LIMIT = 1 << 16 };

/* Only this shard's tables may be read, but the next vnode is nearly always one of its own. */
void index_prefetch_next_table(const struct index_shard *shard, uint32_t vnode, uint32_t number) {
    const struct index *index = shard->index;
    if (number++ == index->roots[vnode].last_table) {
        if (++vnode == shard->first_vnode + shard->vnode_count) return;
        prefetch(&index->vnodes[vnode]);
        number = 0;
    }
    const union cuckoo_table *table = index_table(index, vnode, number);
    const struct bucket *buckets = index_buckets_of(index, table);
    for (uint32_t i = 0; i < table->buckets; i++) prefetch(&buckets[i]);
}

bool index_advance_hand(const struct index_shard *shard, struct index_place *place) {
    const struct index *index = shard->index;
    struct index_vnode *state = &index->vnodes[place->vnode];
    for (; state->hand_table <= index->roots[place->vnode].last_table; state->hand_table++) {
        place->table = index_table(index, place->vnode, state->hand_table);
        if (index_table_is_live(index, place->vnode, place->table) &&
            state->hand_bucket < place->table->buckets) {
            struct bucket *buckets = index_buckets_of(index, place->table);
            if (!state->hand_bucket)
                index_prefetch_next_table(shard, place->vnode, state->hand_table);
            place->slot.bucket = &buckets[state->hand_bucket++];
            return true;
        }
        state->hand_bucket = 0;
    }
    state->hand_table = state->hand_bucket = 0;
    return false;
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

/* Lists the live slots with tags from `low` to before `low + width`, and prefetches their items. It
 * first lists the buckets that have any, without a branch, which would be unpredictable. */
static void find_tags(const struct index *index, const union cuckoo_table *table, uint32_t low,
                      uint32_t width, struct index_finds *finds) {
    if (!low) low++, width--; /* tag 0 is an empty slot's */
    struct bucket *buckets = index_buckets_of(index, table);
    struct cuckoo_matches matches[CUCKOO_MAX_BUCKETS];
    struct cuckoo_matches *end = matches;
    for (uint32_t i = 0; i < table->buckets; i++) {
        *end = cuckoo_match_range(&buckets[i], (uint16_t)low, (uint16_t)width);
        end += end->mask != 0;
    }
    for (struct cuckoo_matches *some = matches; some < end; some++)
        while (some->mask) {
            struct slot slot = cuckoo_next_match(some);
            if (!*slot_ref(slot)) continue;
            char *item = arena_at(index->arena, *slot_ref(slot));
            prefetch(item);
            prefetch(item + CACHE_LINE_BYTES);
            finds->items[finds->count] = (struct item *)(void *)item;
            finds->metas[finds->count++] = *slot_meta(slot);
        }
}

/* The cursor is a position among hashes, counted with the bits reversed, as in Redis's SCAN. In
 * that order each table is one range, which a split cuts in two and a merge joins again, so nothing
 * can move from ahead of the cursor to behind it. Within a table the scan goes by tag, which no
 * resize changes; it starts the table again if its range has changed. */
uint64_t index_scan(const struct index *index, uint32_t vnode, uint64_t cursor, uint32_t buckets,
                    struct index_finds *finds) {
    finds->count = 0;
    uint32_t position = (uint32_t)cursor;
    struct index_root root = index->roots[vnode];
    uint32_t number = index_table_number(root, position);
    uint32_t mask = index_mask(root);
    if ((number | (mask - (mask >> 1))) > root.last_table) mask >>= 1;
    uint64_t depth = (uint64_t)__builtin_popcount(mask);

    const union cuckoo_table *table = index_table(index, vnode, number);
    if (!index_table_is_live(index, vnode, table)) return next_position(position, mask);
    uint32_t low = cursor >> 48 == depth ? (uint16_t)(cursor >> 32) : 0;
    uint32_t width = buckets * TAG_LIMIT / table->buckets + 1U;
    find_tags(index, table, low, MIN_OF(width, TAG_LIMIT - low), finds);
    if (low + width >= TAG_LIMIT) return next_position(position, mask);
    return depth << 48 | (uint64_t)(low + width) << 32 | position;
}
