#include "store/records.h"

/* These bits travel between nodes. */
enum trait {
    TRAIT_STALE = 1 << 0,
    TRAIT_CLAIMED = 1 << 1,
    TRAIT_HELD = 1 << 2,
    TRAIT_FETCHED = 1 << 3,
    TRAIT_PERSISTENT = 1 << 4,
    TRAIT_RANK_SHIFT = 5, /* two bits */
    TRAIT_AGE_SHIFT = 7,  /* the rest */
};

enum { TICKS_PER_AGE_UNIT = (STANDING_TICK_MASK + 1) >> (16 - TRAIT_AGE_SHIFT) };

static uint16_t pack_traits(const struct store *store, const struct item *item, uint16_t standing) {
    enum pool pool = standing_pool(standing);
    uint32_t age = standing_age(standing, policy_tick(&store->policies[pool]));
    return (uint16_t)((item->stale ? TRAIT_STALE : 0U) | (item->claimed ? TRAIT_CLAIMED : 0U) |
                      (item->held ? TRAIT_HELD : 0U) | (item->fetched ? TRAIT_FETCHED : 0U) |
                      (pool == POOL_PERSISTENT ? TRAIT_PERSISTENT : 0U) |
                      standing_rank(standing) << TRAIT_RANK_SHIFT |
                      age / TICKS_PER_AGE_UNIT << TRAIT_AGE_SHIFT);
}

static struct attributes unpack_attributes(const struct entry *entry, const struct record *record) {
    uint32_t traits = record->traits;
    bool same_item = entry->item && entry->item->token == record->token;
    return (struct attributes){
        .token = record->token,
        .deadline = entry_deadline(entry, record->ttl_ms),
        .pool = traits & TRAIT_PERSISTENT ? POOL_PERSISTENT : POOL_EXPIRING,
        .rank = traits >> TRAIT_RANK_SHIFT & (RANKS - 1),
        .age = record->kind == RECORD_FILL ? (traits >> TRAIT_AGE_SHIFT) * TICKS_PER_AGE_UNIT : 0,
        .stale = traits & TRAIT_STALE,
        .claimed = traits & TRAIT_CLAIMED,
        .held = traits & TRAIT_HELD,
        .fetched = traits & TRAIT_FETCHED || (same_item && entry->item->fetched)};
}

bool store_record_is_visible(const struct record *record) {
    return record->kind != RECORD_DROP && !(record->traits & TRAIT_HELD);
}

bool store_record_was_fetched(const struct record *record) {
    return record->traits & TRAIT_FETCHED;
}

static void describe_item(const struct shard *shard, const struct item *item, uint16_t standing,
                          struct record *record) {
    uint64_t deadline = item->deadline;
    record->token = item->token;
    record->ttl_ms =
        deadline == DEADLINE_NEVER ? TTL_FOREVER : (int64_t)(deadline * TICK_MS - shard->now_ms);
    record->flags = item_flags(item);
    record->traits = pack_traits(shard->store, item, standing);
}

void records_describe(const struct entry *entry, const struct change *change,
                      struct record *record) {
    const struct item *item = entry->item;
    *record = (struct record){.key = *entry->key, .kind = RECORD_DROP};
    if (!item || item->deadline <= shard_tick(entry->shard)) return;
    describe_item(entry->shard, item, *slot_standing(entry->place.slot), record);
    if (item->chained && change->kind != RECORD_PUT) {
        record->kind = (uint8_t)change->kind;
        record->base_token = change->base_token;
        record->value = change->added;
    } else {
        record->kind = RECORD_PUT;
        entry_lend_value(entry, &record->value);
    }
}

void store_export(struct store *store, const struct key *key, uint64_t now_ms,
                  struct record *record) {
    struct key own_key = *key; /* it may be the record's */
    struct entry entry;
    entry_find(&entry, shard_enter(store, key->vnode, now_ms), &own_key);
    records_describe(&entry, &(struct change){.kind = RECORD_PUT}, record);
}

/* Returns whether the key now has the record's item. */
static bool apply_item(struct entry *entry, const struct record *record) {
    struct draft draft = {.attributes = unpack_attributes(entry, record), .flags = record->flags};
    uint64_t size = record->value.size;
    bool extends = record->kind == RECORD_APPEND || record->kind == RECORD_PREPEND;
    if (extends) size += item_value_size(entry->item);
    if (size > entry->shard->store->config.max_value_bytes || !record->token || !record->key.size ||
        record->key.size > KEY_MAX_BYTES || draft.attributes.deadline <= shard_tick(entry->shard))
        return false;

    if (extends) return entry_extend(entry, record->value, record->kind == RECORD_PREPEND, &draft);
    if (record->kind == RECORD_AMEND) {
        entry_amend(entry, &draft.attributes);
        return true;
    }
    draft.halves[0] = record->value;
    draft.only_free_memory = record->kind == RECORD_FILL && !draft.attributes.rank &&
                             draft.attributes.pool == POOL_EXPIRING && !draft.attributes.held;
    return entry_put(entry, &draft);
}

APART INLINE_CALLS bool store_apply(struct store *store, const struct record *record,
                                    uint64_t now_ms) {
    struct entry entry;
    entry_find(&entry, shard_enter(store, record->key.vnode, now_ms), &record->key);
    bool is_item = record->kind != RECORD_DROP && record->kind < RECORD_KIND_COUNT;
    bool lacks_base = is_item && record->kind >= RECORD_AMEND &&
                      (!entry.item || entry.item->token != record->base_token);
    if (!is_item || lacks_base || !apply_item(&entry, record)) entry_remove(&entry);
    return !lacks_base;
}

bool store_hint(struct store *store, const struct key *key, uint64_t now_ms) {
    struct entry entry;
    entry_find(&entry, shard_enter(store, key->vnode, now_ms), key);
    if (entry_visible(&entry)) entry_use(&entry);
    entry_mourn(&entry);
    return entry.item != NULL;
}

struct scan {
    struct shard *shard;
    void (*visit)(void *context, const struct record *record);
    void *context;
};

static void visit_item(void *context, const struct item *item, uint16_t standing) {
    const struct scan *scan = context;
    struct shard *shard = scan->shard;
    if (item->deadline <= shard_tick(shard)) return;
    struct record record = {
        .key = {.data = item->bytes, .vnode = item->vnode, .size = item->key_size},
        .value = item_value(&shard->slab, item, &shard->loan),
        .idle_s = item_idle_s(shard, item),
        .kind = RECORD_FILL};
    describe_item(shard, item, standing, &record);
    scan->visit(scan->context, &record);
}

uint64_t store_scan(struct store *store, uint32_t vnode, uint64_t cursor, uint64_t now_ms,
                    void (*visit)(void *context, const struct record *record), void *context) {
    struct scan scan = {shard_enter(store, vnode, now_ms), visit, context};
    if (!vnode_count_items(&store->vnodes[vnode])) return 0;
    return index_scan(store, vnode, cursor, visit_item, &scan);
}
