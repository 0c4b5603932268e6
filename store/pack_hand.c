#include "store/pack_hand.h"

enum {
    STEP_WORK = 8192, /* in slots */
    VNODE_WORK = 16,
    ITEM_WORK = 64,
    BYTES_PER_WORK = 16,
    PREFETCH_ITEMS = 4,
    TOP_FREQ = FREQ_LEVELS - 1,
    HOT_TICKS = 8,     /* an item with that freq waits this much longer */
    FUTURE_TICKS = 32, /* the highest ages have wrapped: those items are too young */
};

/* Items that came by refill are of any age, and do not move the clock, so none is too young. */
static void enter_vnode(struct pack_hand *hand, struct store *store, uint32_t vnode,
                        uint32_t epoch) {
    struct pack_mark *mark = &store->pack_marks[vnode];
    bool is_whole = mark->was_refilled || mark->epoch != epoch;
    hand->is_within_vnode = true;
    hand->table = hand->slot = 0;
    hand->min_age = !mark->was_refilled;
    for (enum pool pool = 0; pool < POOL_COUNT; pool++) {
        hand->ticks[pool] = pools_tick(&store->pools, pool);
        hand->max_ages[pool] = is_whole
                                   ? META_TICK_MASK
                                   : MIN_OF(hand->ticks[pool] - mark->ticks[pool], META_TICK_MASK);
        mark->ticks[pool] = hand->ticks[pool];
    }
    mark->epoch = epoch;
    mark->was_refilled = false;
}

/* Lists the table's slots, from the hand on, whose items have the right age. */
static uint32_t list_slots(const struct pack_hand *hand, const struct bucket *buckets,
                           uint32_t bucket_count, uint16_t *slots) {
    uint16_t ticks[POOL_COUNT], spans[POOL_COUNT];
    for (enum pool pool = 0; pool < POOL_COUNT; pool++) {
        ticks[pool] = (uint16_t)(hand->ticks[pool] - hand->min_age);
        spans[pool] = (uint16_t)(hand->max_ages[pool] + 1 - hand->min_age);
        if (hand->min_age) spans[pool] = MIN_OF(spans[pool], META_TICK_MASK - FUTURE_TICKS);
    }
    uint32_t count = 0;
    for (uint32_t bucket = hand->slot / BUCKET_SLOTS; bucket < bucket_count; bucket++) {
        vector16 metas = cuckoo_load_vector(buckets[bucket].metas);
        vector16 in_second = -(metas >> META_POOL_SHIFT & 1);
        vector16 is_hot = (vector16)((metas >> META_FREQ_SHIFT & TOP_FREQ) == TOP_FREQ);
        vector16 now = ((in_second & ticks[1]) | (~in_second & ticks[0])) - (is_hot & HOT_TICKS);
        vector16 ages = (now - metas) & META_TICK_MASK;
        vector16 wanted =
            (vector16)(ages < ((in_second & spans[1]) | (~in_second & spans[0]))) & metas >> 15;
        for (uint64_t mask = (uint64_t)__builtin_convertvector(wanted, vector8); mask;
             mask &= mask - 1) {
            slots[count] = (uint16_t)(bucket * BUCKET_SLOTS + (uint32_t)__builtin_ctzll(mask) / 8);
            count += slots[count] >= hand->slot;
        }
    }
    return count;
}

static const struct item *item_in(const struct index *index, const union cuckoo_table *table,
                                  uint32_t slot) {
    return arena_at(index->arena, *slot_ref(index_slot_at(index, table, slot)));
}

/* Returns false if it stopped before the table's end. */
static bool visit_table(struct pack_hand *hand, struct shard *shard,
                        const union cuckoo_table *table, const struct pack_visitor *visitor,
                        uint32_t *work) {
    const struct index *index = shard->index.index;
    uint16_t slots[CUCKOO_MAX_BUCKETS * BUCKET_SLOTS];
    uint32_t count = list_slots(hand, index_buckets_of(index, table), table->buckets, slots);
    *work += cuckoo_count_slots(table);
    for (uint32_t i = 0, fetched = 0; i < count; i++) {
        while (fetched < MIN_OF(count, i + PREFETCH_ITEMS))
            item_prefetch(item_in(index, table, slots[fetched++]));
        const struct item *item = item_in(index, table, slots[i]);
        hand->slot = slots[i];
        if (i && *work >= STEP_WORK) return false;
        if (item->deadline > shard->tick && !visitor->take(visitor->context, shard, item))
            return false;
        *work += ITEM_WORK + (item->packed ? 0 : item_value_size(item) / BYTES_PER_WORK);
    }
    return true;
}

void pack_hand_step(struct pack_hand *hand, struct store *store, const struct pack_visitor *visitor,
                    uint64_t now_ms) {
    const struct index *index = &store->index;
    uint32_t vnode = pack_hand_vnode(hand, store);
    struct shard *shard = shard_of(store, vnode);
    shard_lock(shard);
    shard_set_time(shard, now_ms);
    for (uint32_t work = 0;
         work < STEP_WORK && !pack_hand_is_round(hand, store) && shard_of(store, vnode) == shard;
         vnode = pack_hand_vnode(hand, store)) {
        if (!hand->is_within_vnode) enter_vnode(hand, store, vnode, visitor->epoch);
        work += VNODE_WORK;
        if (hand->table > index->roots[vnode].last_table) {
            hand->is_within_vnode = false;
            hand->vnodes_done++;
            continue;
        }
        const union cuckoo_table *table = index_table(index, vnode, hand->table);
        index_prefetch_next_table(&shard->index, vnode, hand->table);
        if (index_table_is_live(index, vnode, table) &&
            !visit_table(hand, shard, table, visitor, &work))
            break;
        hand->table++;
        hand->slot = 0;
    }
    shard_unlock(shard);
}
