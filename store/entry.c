#include "store/entry.h"

#include "store/room.h"

/* Other copies hear of an item in steady use four times while the memory is written once. */
enum { HINT_TICKS = POLICY_TICKS_PER_FILL / 4 };

APART void entry_remove(struct entry *entry) {
    if (!entry->item) return;
    shard_count_out(entry->shard, entry->item, entry_pool(entry));
    index_remove(entry->shard, &entry->place, false);
    item_free(&entry->shard->slab, entry->item);
    entry->item = NULL;
    entry->place.slot.bucket = NULL;
}

APART void entry_drop_expired(struct shard *shard, struct item *item, struct place place) {
    struct entry entry = {.shard = shard, .item = item, .place = place};
    relaxed_add(&shard->pools[entry_pool(&entry)].expiries, 1);
    entry_remove(&entry);
}

uint64_t entry_deadline(const struct entry *entry, int64_t ttl_ms) {
    if (ttl_ms == TTL_FOREVER) return DEADLINE_NEVER;
    if (ttl_ms < 0) return 0;
    return MIN_OF((entry->shard->now_ms + (uint64_t)ttl_ms) / TICK_MS, DEADLINE_NEVER - 1);
}

struct attributes entry_attributes(const struct entry *entry) {
    const struct item *item = entry->item;
    return (struct attributes){.token = item->token,
                               .deadline = item->deadline,
                               .pool = entry_pool(entry),
                               .stale = item->stale,
                               .claimed = item->claimed,
                               .held = item->held,
                               .fetched = item->fetched};
}

/* It writes only what changes, so that threads which read one hot key share its cache lines. */
bool entry_use(struct entry *entry) {
    const struct store *store = entry->shard->store;
    struct item *item = entry->item;
    uint32_t second = entry->shard->second;
    bool first = !item->fetched;
    if (first || item->used_s != second) {
        item->used_s = second & ITEM_USED_MASK;
        item->fetched = true;
    }

    uint16_t *standing = slot_standing(entry->place.slot);
    uint16_t before = *standing;
    uint16_t after = standing_after_hit(before, policy_tick(&store->policies[entry_pool(entry)]));
    if (after == before && !first) return false;
    *standing = after;
    if (((after ^ before) & STANDING_TICK_MASK) >= HINT_TICKS) return true;
    return (first || standing_rank(after) != standing_rank(before)) &&
           arena_is_scarce(&store->arena);
}

void entry_mourn(struct entry *entry) {
    if (entry->item || !entry->place.slot.bucket) return;
    uint16_t *ghost = slot_standing(entry->place.slot);
    if (*ghost & STANDING_MOURNED) return;
    *ghost |= STANDING_MOURNED;
    entry->shard->pools[standing_pool(*ghost)].outcomes.returned[standing_rank(*ghost)]++;
}

static uint16_t make_standing(const struct shard *shard, const struct attributes *attributes,
                              uint32_t earned_rank) {
    uint32_t tick = policy_tick(&shard->store->policies[attributes->pool]);
    return standing_make(attributes->pool, MAX_OF(attributes->rank, earned_rank),
                         tick - attributes->age);
}

static void write_header(struct shard *shard, struct item *item,
                         const struct attributes *attributes, uint64_t noted_deadline) {
    item->token = attributes->token;
    item->deadline = attributes->deadline & DEADLINE_NEVER;
    item->stale = attributes->stale;
    item->claimed = attributes->claimed;
    item->held = attributes->held;
    item->fetched = attributes->fetched;
    if (attributes->deadline < noted_deadline)
        deadlines_note(&shard->slab.deadlines, item, attributes->deadline);
}

void entry_amend(struct entry *entry, const struct attributes *attributes) {
    struct shard *shard = entry->shard;
    uint16_t *standing = slot_standing(entry->place.slot);
    if (UNLIKELY(attributes->pool != standing_pool(*standing))) {
        shard_count_out(shard, entry->item, standing_pool(*standing));
        shard_count_in(shard, entry->item, attributes->pool);
    }
    *standing = make_standing(shard, attributes, standing_rank(*standing));
    write_header(shard, entry->item, attributes, entry->item->deadline);
}

/* The rank that the key has earned: its item's, or one more than its ghost's, which it uses up. */
static uint32_t take_earned_rank(struct entry *entry) {
    struct slot slot = entry->place.slot;
    if (!slot.bucket) return 0;
    uint32_t rank = standing_rank(*slot_standing(slot));
    if (entry->item) return rank;
    entry_mourn(entry);
    slot_set(slot, 0, 0, 0);
    return MIN_OF(rank + 1, RANKS - 1);
}

static struct item *allocate_beside(struct entry *entry, struct need need,
                                    const struct shape *shape, struct chain *chain) {
    struct shard *shard = entry->shard;
    if (!entry->item) return room_allocate(shard, need, shape, chain);
    struct page *page = arena_page_of(shard->slab.arena, entry->item);
    page->pins++;
    shard->kept = entry->item;
    struct item *item = room_allocate(shard, need, shape, chain);
    shard->kept = NULL;
    page->pins--;
    entry->place = index_locate(shard->store, entry->key, entry->item);
    return item;
}

static bool link_item(struct entry *entry, struct need need, const struct item *item,
                      uint16_t standing) {
    struct shard *shard = entry->shard;
    if (entry->item) {
        shard_count_out(shard, entry->item, entry_pool(entry));
        item_free(&shard->slab, entry->item);
        *slot_ref(entry->place.slot) = arena_ref(shard->slab.arena, item);
        *slot_standing(entry->place.slot) = standing;
        return true;
    }
    while (!index_add(shard, entry->key, item, standing, &entry->place))
        if (arena_count_free(shard->slab.arena) > shard->store->spare_pages ||
            !room_make(shard, need))
            return index_add(shard, entry->key, item, standing, &entry->place);
    return true;
}

APART static bool put_in_new_memory(struct entry *entry, const struct draft *draft) {
    struct shard *shard = entry->shard;
    const struct attributes *attributes = &draft->attributes;
    struct need need = {attributes->pool,
                        !draft->only_free_memory && !shard->store->config.refuse_when_full};
    uint32_t rank = take_earned_rank(entry);
    struct shape shape = item_plan(&shard->slab, entry->key->size, draft->flags,
                                   draft->halves[0].size + draft->halves[1].size);
    if (shape.chained && need.may_evict && !draft->halves[1].data && !draft->halves[1].blob)
        entry_remove(entry);

    struct chain chain;
    struct item *item = allocate_beside(entry, need, &shape, &chain);
    if (!entry->item) entry->place.slot.bucket = NULL;
    if (!item) return false;
    item->deadline = DEADLINE_NEVER; /* expiry must pass it by until it is in the index */
    item_fill(&shard->slab, item, &shape, &chain, entry->key, draft->flags, draft->halves);
    bool linked = link_item(entry, need, item, make_standing(shard, attributes, rank));
    room_unpin(shard, item, &chain);
    if (!linked) {
        item_free(&shard->slab, item);
        return false;
    }
    entry->item = item;
    write_header(shard, item, attributes, DEADLINE_NEVER);
    shard_count_in(shard, item, attributes->pool);
    return true;
}

bool entry_put(struct entry *entry, const struct draft *draft) {
    struct shard *shard = entry->shard;
    if (entry->item && !draft->halves[1].size &&
        item_has_room(&shard->slab, entry->item, draft->flags, draft->halves[0].size)) {
        item_refill(entry->item, draft->flags, draft->halves[0]);
        entry_amend(entry, &draft->attributes);
    } else if (!put_in_new_memory(entry, draft)) {
        return false;
    }
    entry->item->used_s = shard->second & ITEM_USED_MASK;
    relaxed_add(&shard->total_items, 1);
    return true;
}

APART bool entry_extend(struct entry *entry, struct value added, bool at_start,
                        struct draft *draft) {
    if (!added.size) {
        entry_amend(entry, &draft->attributes);
        return true;
    }
    struct value present = entry_value(entry);
    draft->halves[0] = at_start ? added : present;
    draft->halves[1] = at_start ? present : added;
    bool stored = entry_put(entry, draft);
    loan_end(&entry->shard->loan);
    return stored;
}
