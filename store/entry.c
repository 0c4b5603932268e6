#include "store/entry.h"

#include "store/alloc.h"
#include "store/eviction/evict.h"

NOINLINE void entry_remove(struct store_entry *entry) {
    if (!entry->item) return;
    pools_remove_item(&entry->shard->pools, entry->item, &entry->place);
    entry->item = NULL;
    entry->place.slot.bucket = NULL;
}

COLD void entry_evict(struct store_entry *entry) {
    evict_item(&entry->shard->pools, &entry->place);
    entry->item = NULL;
    entry->place.slot.bucket = NULL;
}

uint64_t entry_deadline(const struct store_entry *entry, int64_t ttl_ms) {
    if (ttl_ms == TTL_FOREVER) return DEADLINE_NEVER;
    if (ttl_ms < 0) return 0;
    return MIN_OF((entry->shard->now_ms + (uint64_t)ttl_ms) / EXPIRY_TICK_MS, DEADLINE_NEVER - 1);
}

struct item_attributes entry_attributes(const struct store_entry *entry) {
    const struct item *item = entry->item;
    return (struct item_attributes){.token = item->token,
                                    .deadline = item->deadline,
                                    .pool = entry_pool(entry),
                                    .stale = item->stale,
                                    .claimed = item->claimed,
                                    .tombstone = item->tombstone,
                                    .fetched = item->fetched};
}

/* Other copies hear of the first hit, which saves their record when its segment is evicted. */
NOINLINE static bool use_stub(struct store_entry *entry) {
    uint16_t *meta = slot_meta(entry->place.slot);
    bool is_first = !meta_freq(*meta);
    entry->item->fetched = true;
    *meta = policy_stub_meta_after_hit(*meta,
                                       pools_tick(&entry->shard->store->pools, entry_pool(entry)));
    return is_first;
}

/* It writes only what changes, so that threads which read one hot key share its cache lines. */
bool entry_use(struct store_entry *entry) {
    const struct store *store = entry->shard->store;
    struct item *item = entry->item;
    if (item_is_stub(item)) return use_stub(entry);
    uint32_t second = entry->shard->second;
    bool first = !item->fetched;
    if (first || item->used_s != second) {
        item->used_s = second & ITEM_USED_MASK;
        item->fetched = true;
    }

    uint16_t *meta = slot_meta(entry->place.slot);
    uint16_t before = *meta;
    uint16_t after = policy_meta_after_hit(before, pools_tick(&store->pools, entry_pool(entry)));
    if (after == before && !first) return false;
    *meta = after;
    if (((after ^ before) & META_TICK_MASK) >= TOUCH_NOTICE_TICKS) return true;
    return (first || meta_freq(after) != meta_freq(before)) && arena_is_scarce(&store->arena);
}

void entry_count_miss(struct store_entry *entry) {
    if (entry->item || !entry->place.slot.bucket) return;
    uint16_t *ghost = slot_meta(entry->place.slot);
    if (*ghost & META_GHOST_HIT) return;
    *ghost |= META_GHOST_HIT;
    entry->shard->pools.own[meta_pool(*ghost)].feedback.ghost_hits[meta_freq(*ghost)]++;
}

static uint16_t make_meta(const struct shard *shard, const struct item_attributes *attributes,
                          uint32_t inherited_freq) {
    uint32_t tick = pools_tick(&shard->store->pools, attributes->pool);
    return meta_make(attributes->pool, MAX_OF(attributes->freq, inherited_freq),
                     tick - attributes->age);
}

/* `noted_deadline` is the one that the expiry heap already knows for this chunk. */
static void write_header(struct shard *shard, struct item *item,
                         const struct item_attributes *attributes, uint64_t noted_deadline) {
    item->token = attributes->token;
    item->deadline = attributes->deadline & DEADLINE_NEVER;
    item->stale = attributes->stale;
    item->claimed = attributes->claimed;
    item->tombstone = attributes->tombstone;
    item->fetched = attributes->fetched;
    if (attributes->deadline < noted_deadline)
        expiry_heap_note(&shard->slab.expiry, item, attributes->deadline);
}

void entry_amend(struct store_entry *entry, const struct item_attributes *attributes) {
    struct shard *shard = entry->shard;
    uint16_t *meta = slot_meta(entry->place.slot);
    if (UNLIKELY(attributes->pool != meta_pool(*meta))) {
        pools_count_out(&shard->pools, entry->item, meta_pool(*meta));
        pools_count_entry(&shard->pools, attributes->pool,
                          pools_count_in(&shard->pools, entry->item, attributes->pool));
    }
    if (item_is_stub(entry->item))
        *meta = meta_of_stub(attributes->pool, MAX_OF(meta_freq(*meta), 1), *meta);
    else
        *meta = make_meta(shard, attributes, meta_freq(*meta));
    write_header(shard, entry->item, attributes, entry->item->deadline);
}

/* The freq that a new item inherits: the old item's, or one more than that of the key's ghost. The
 * ghost is removed. A refill is no sign that a client wants the key. */
static uint32_t take_inherited_freq(struct store_entry *entry) {
    struct slot slot = entry->place.slot;
    if (!slot.bucket) return 0;
    uint32_t freq = meta_freq(*slot_meta(slot));
    if (entry->item) return freq;
    bool is_wanted = entry->growth != GROWTH_REFILL;
    if (is_wanted) entry_count_miss(entry);
    slot_set(slot, 0, 0, 0);
    return is_wanted ? MIN_OF(freq + 1, FREQ_LEVELS - 1) : 0;
}

/* Allocates while the old item, if any, is neither evicted nor moved. Its slot may still move. */
static struct item *allocate_beside(struct store_entry *entry, struct alloc_request need,
                                    const struct item_layout *layout, struct item_chain *chain) {
    struct shard *shard = entry->shard;
    if (!entry->item) return alloc_item(shard, need, layout, chain);
    struct page *page = arena_page_of(shard->slab.arena, entry->item);
    page->pins++;
    shard->pools.in_use = entry->item;
    struct item *item = alloc_item(shard, need, layout, chain);
    shard->pools.in_use = NULL;
    page->pins--;
    entry->place = index_locate(&shard->store->index, entry->key, entry->item);
    return item;
}

static bool link_item(struct store_entry *entry, struct alloc_request need, const struct item *item,
                      uint16_t meta) {
    struct shard *shard = entry->shard;
    if (entry->item) {
        pools_count_out(&shard->pools, entry->item, entry_pool(entry));
        item_free(&shard->slab, entry->item);
        *slot_ref(entry->place.slot) = arena_ref(shard->slab.arena, item);
        *slot_meta(entry->place.slot) = meta;
        return true;
    }
    while (!index_add(&shard->index, entry->key, item, meta, &entry->place))
        if (arena_count_free(shard->slab.arena) > shard->store->spare_pages ||
            !alloc_free_some(shard, need))
            return index_add(&shard->index, entry->key, item, meta, &entry->place);
    return true;
}

/* Narrows `need` to what the entry's `growth` allows. False if that is nothing. */
NOINLINE static bool limit_growth(struct store_entry *entry,
                                  const struct item_attributes *attributes,
                                  const struct item_layout *layout, struct alloc_request *need) {
    struct shard *shard = entry->shard;
    const struct store *store = shard->store;
    need->only_spills = entry->growth == GROWTH_BY_SPILLING;
    if (need->only_spills) return true;
    if (entry->item &&
        item_layout_footprint(&shard->slab, layout) <= item_footprint(&shard->slab, entry->item))
        return true;
    if (entry->growth == GROWTH_REFILL) {
        need->refill_score =
            policy_score(&store->pools.policies[need->pool], attributes->freq, attributes->age);
        need->spare_pages += store->reserve_pages / 2;
    } else {
        need->spare_pages += store->reserve_pages;
        need->needs_free_page = true;
    }
    return entry->growth != GROWTH_NONE;
}

NOINLINE static bool put_in_new_memory(struct store_entry *entry, const struct item_draft *draft) {
    struct shard *shard = entry->shard;
    const struct item_attributes *attributes = &draft->attributes;
    struct alloc_request need = {.pool = attributes->pool,
                                 .spare_pages = shard->store->spare_pages};
    struct item_layout layout = item_plan(&shard->slab, entry->key->size, draft->flags,
                                          draft->halves[0].size + draft->halves[1].size);
    if (UNLIKELY(entry->growth != GROWTH_ANY) && !limit_growth(entry, attributes, &layout, &need))
        return false;
    uint32_t freq = take_inherited_freq(entry);
    if (!draft->halves[1].data && !draft->halves[1].blob) {
        borrowed_value_release(&shard->borrowed); /* an earlier call's would keep its pages */
        if (layout.chained && !shard->store->config.refuse_when_full &&
            entry->growth != GROWTH_NONE && !need.only_spills)
            entry_remove(entry);
    }

    struct item_chain chain;
    struct item *item = allocate_beside(entry, need, &layout, &chain);
    if (!entry->item) entry->place.slot.bucket = NULL;
    if (!item) return false;
    item->deadline = DEADLINE_NEVER; /* so that expiry skips it until it is in the index */
    item_fill(&shard->slab, item, &layout, &chain, entry->key, draft->flags, draft->halves);
    bool linked = link_item(entry, need, item, make_meta(shard, attributes, freq));
    alloc_unpin(shard, item, &chain);
    if (!linked) {
        item_free(&shard->slab, item);
        return false;
    }
    entry->item = item;
    write_header(shard, item, attributes, DEADLINE_NEVER);
    uint64_t bytes = pools_count_in(&shard->pools, item, attributes->pool);

    /* If a refill moved the clock, its first items would seem older than its last. */
    if (entry->growth != GROWTH_REFILL) {
        pools_count_entry(&shard->pools, attributes->pool, bytes);
    } else {
        relaxed_add(&shard->refilled_bytes, (int64_t)bytes);
        shard->store->pack_marks[entry->key->vnode].was_refilled = true;
    }
    return true;
}

bool entry_put(struct store_entry *entry, const struct item_draft *draft) {
    struct shard *shard = entry->shard;
    if (entry->item && !draft->halves[1].size &&
        item_fits_in_place(&shard->slab, entry->item, draft->flags, draft->halves[0].size)) {
        item_overwrite(entry->item, draft->flags, draft->halves[0]);
        entry_amend(entry, &draft->attributes);
    } else if (!put_in_new_memory(entry, draft)) {
        return false;
    }
    entry->item->used_s = shard->second & ITEM_USED_MASK;
    relaxed_add(&shard->total_items, 1);
    return true;
}

NOINLINE bool entry_put_instead(struct store_entry *entry, const struct item_draft *draft) {
    if (!entry->item) return false;
    entry_remove(entry);
    return entry_put(entry, draft);
}

NOINLINE bool entry_extend(struct store_entry *entry, struct value added, bool at_start,
                           struct item_draft *draft) {
    if (!added.size) {
        entry_amend(entry, &draft->attributes);
        return true;
    }
    borrowed_value_release(&entry->shard->borrowed);
    struct value present = entry_value(entry, false);
    draft->halves[0] = at_start ? added : present;
    draft->halves[1] = at_start ? present : added;
    bool stored = entry_put(entry, draft);
    borrowed_value_release(&entry->shard->borrowed);
    return stored;
}

/* Packing frees more than it takes, so it may borrow even the spare pages. */
void entry_change_form(struct store_entry *entry, const struct key *stored_key,
                       struct value stored_value, bool is_packed) {
    struct shard *shard = entry->shard;
    const struct item *old = entry->item;
    struct alloc_request need = {.pool = POOL_EXPIRING};
    if (!is_packed) need.spare_pages = shard->store->spare_pages + shard->store->reserve_pages;
    struct item_layout layout =
        item_plan(&shard->slab, stored_key->size, item_flags(old), stored_value.size);
    struct item_chain chain;
    struct item *item = allocate_beside(entry, need, &layout, &chain);
    if (!item) return;

    *item = *old;
    item_fill(&shard->slab, item, &layout, &chain, stored_key, item_flags(old),
              (struct value[2]){stored_value});
    if (is_packed) item_mark_packed(&shard->slab, item);
    expiry_heap_note(&shard->slab.expiry, item, item->deadline);
    link_item(entry, need, item, *slot_meta(entry->place.slot));
    alloc_unpin(shard, item, &chain);
    entry->item = item;
    pools_count_in(&shard->pools, item, entry_pool(entry));
}

NOINLINE void entry_recall(struct store_entry *entry) {
    struct shard *shard = entry->shard;
    struct item_draft draft = {.attributes = entry_attributes(entry),
                               .halves = {entry_value(entry, false)},
                               .flags = entry_flags(entry)};
    draft.attributes.freq = FREQ_LEVELS - 1;
    uint32_t used_s = shard->second - entry_idle_s(entry);
    entry->growth = GROWTH_BY_SPILLING;
    if (!put_in_new_memory(entry, &draft)) return;
    entry->item->used_s = used_s & ITEM_USED_MASK;
    disk_count(shard->store->disk, DISK_RECORDS_RECALLED, 1);
}

bool entry_put_stub(struct store_entry *entry, struct stub stub,
                    const struct item_attributes *attributes) {
    struct shard *shard = entry->shard;
    struct disk *disk = shard->store->disk;
    struct alloc_request need = {.pool = attributes->pool,
                                 .spare_pages = shard->store->spare_pages};
    struct item_layout layout = {.size_class = slab_item_class(shard->slab.classes, STUB_BYTES)};
    struct item_chain chain;
    struct item *item = alloc_item(shard, need, &layout, &chain);
    if (!item) return false;
    *item = (struct item){.deadline = DEADLINE_NEVER, .vnode = entry->key->vnode & 0xfffU};
    stub_fill(disk, item, stub);
    disk_count_live(disk, stub.address, stub.size_code, 1);
    bool linked = link_item(entry, need, item, meta_of_stub(attributes->pool, attributes->freq, 0));
    alloc_unpin(shard, item, &chain);
    if (!linked) {
        item_free(&shard->slab, item);
        return false;
    }
    write_header(shard, item, attributes, DEADLINE_NEVER);
    pools_count_in(&shard->pools, item, attributes->pool);
    return true;
}
