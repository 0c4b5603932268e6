#include "store/records.h"

#include "store/disk/saved_disk.h"
#include "store/sizing.h"

/* The bits of a record's `traits`. They travel between nodes. */
enum trait {
    TRAIT_STALE = 1 << 0,
    TRAIT_CLAIMED = 1 << 1,
    TRAIT_TOMBSTONE = 1 << 2,
    TRAIT_FETCHED = 1 << 3,
    TRAIT_PERSISTENT = 1 << 4,
    TRAIT_FREQ_SHIFT = 5, /* two bits */
    TRAIT_AGE_SHIFT = 7,  /* nine */
    TRAIT_WEIGHT_SHIFT =
        16, /* nine, in a RECORD_FILL: what the sender has learned of that freq, or 0 */
    TRAIT_FIELD_MASK = 0x1ff,
};

enum { TICKS_PER_AGE_UNIT = (META_TICK_MASK + 1) / (TRAIT_FIELD_MASK + 1) };

static uint32_t pack_traits(const struct store *store, const struct item *item, uint16_t meta) {
    enum pool pool = meta_pool(meta);
    uint32_t age = meta_is_stub(meta) ? 0 : meta_age(meta, pools_tick(&store->pools, pool));
    return (item->stale ? TRAIT_STALE : 0U) | (item->claimed ? TRAIT_CLAIMED : 0U) |
           (item->tombstone ? TRAIT_TOMBSTONE : 0U) | (item->fetched ? TRAIT_FETCHED : 0U) |
           (pool == POOL_PERSISTENT ? TRAIT_PERSISTENT : 0U) | meta_freq(meta) << TRAIT_FREQ_SHIFT |
           age / TICKS_PER_AGE_UNIT << TRAIT_AGE_SHIFT;
}

static struct item_attributes unpack_attributes(const struct store_entry *entry,
                                                const struct record *record) {
    uint32_t traits = record->traits;
    bool same_item = entry->item && entry->item->token == record->token;
    return (struct item_attributes){
        .token = record->token,
        .deadline = entry_deadline(entry, record->ttl_ms),
        .pool = traits & TRAIT_PERSISTENT ? POOL_PERSISTENT : POOL_EXPIRING,
        .freq = traits >> TRAIT_FREQ_SHIFT & (FREQ_LEVELS - 1),
        .age = record->kind == RECORD_FILL
                   ? (traits >> TRAIT_AGE_SHIFT & TRAIT_FIELD_MASK) * TICKS_PER_AGE_UNIT
                   : 0,
        .stale = traits & TRAIT_STALE,
        .claimed = traits & TRAIT_CLAIMED,
        .tombstone = traits & TRAIT_TOMBSTONE,
        .fetched = traits & TRAIT_FETCHED || (same_item && entry->item->fetched)};
}

bool store_record_is_visible(const struct record *record) {
    return record->kind != RECORD_DROP && !(record->traits & TRAIT_TOMBSTONE);
}

bool store_record_is_plain(const struct record *record) {
    return store_record_is_visible(record) && !(record->traits & TRAIT_STALE) &&
           (record->value.size || !(record->traits & TRAIT_CLAIMED));
}

bool store_record_was_fetched(const struct record *record) {
    return record->traits & TRAIT_FETCHED;
}

void records_describe_item(const struct shard *shard, const struct item *item, uint16_t meta,
                           struct record *record) {
    uint64_t deadline = item->deadline;
    record->token = item->token;
    record->ttl_ms = deadline == DEADLINE_NEVER
                         ? TTL_FOREVER
                         : (int64_t)(deadline * EXPIRY_TICK_MS - shard->now_ms);
    record->flags = item_flags(item);
    record->traits = pack_traits(shard->store, item, meta);
}

void records_add_weight(const struct store *store, uint16_t meta, struct record *record) {
    record->traits |= policy_weight(&store->pools.policies[meta_pool(meta)], meta_freq(meta))
                      << TRAIT_WEIGHT_SHIFT;
}

/* The key and the value of a RECORD_STUB. These are bytes of the memory file. */
struct __attribute__((packed)) stub_place {
    uint64_t address;
    uint16_t size_code;
};

bool records_describe_stub(const struct shard *shard, const struct item *stub, uint16_t meta,
                           char bytes[KEY_MAX_BYTES], struct record *record) {
    const struct disk *disk = shard->store->disk;
    uint64_t hash = stub_hash(stub);
    struct stub_place place = {stub_address(disk, stub), (uint16_t)stub_size_code(stub)};
    memcpy(mempcpy(bytes, &hash, sizeof hash), &place, sizeof place);
    *record = (struct record){.key = {.data = bytes, .vnode = stub->vnode, .size = sizeof hash},
                              .value = {.data = bytes + sizeof hash, .size = sizeof place},
                              .kind = RECORD_STUB};
    records_describe_item(shard, stub, meta, record);
    return disk_is_written(disk, place.address);
}

bool store_apply_stub(struct store *store, const struct record *record, uint64_t now_ms) {
    struct key key = {.vnode = record->key.vnode};
    struct stub_place place;
    if (!store->disk || record->key.size != sizeof key.hash || record->value.size != sizeof place)
        return false;
    memcpy(&key.hash, record->key.data, sizeof key.hash);
    memcpy(&place, record->value.data, sizeof place);
    struct store_entry entry = {.shard = shard_enter(store, key.vnode, now_ms), .key = &key};
    struct item_attributes attributes = unpack_attributes(&entry, record);
    return place.size_code < 1 << DISK_SIZE_CODE_BITS && record->token &&
           saved_disk_has_place(store->disk, place.address, place.size_code) &&
           store->disk->records < store->disk->max_records &&
           !index_find_hash(&store->index, &key, NULL).slot.bucket &&
           entry_put_stub(&entry, (struct stub){key.hash, place.address, place.size_code},
                          &attributes);
}

void records_describe(const struct store_entry *entry, const struct item_change *change,
                      struct record *record) {
    const struct item *item = entry->item;
    *record = (struct record){.key = *entry->key, .kind = RECORD_DROP};
    if (!item || item->deadline <= entry->shard->tick) return;
    records_describe_item(entry->shard, item, *slot_meta(entry->place.slot), record);
    if (change->kind != RECORD_PUT && item_is_large(&entry->shard->slab, item)) {
        record->kind = (uint8_t)change->kind;
        record->base_token = change->base_token;
        record->value = change->added;
    } else {
        record->kind = RECORD_PUT;
        record->flags = entry_flags(entry);
        if (UNLIKELY(change->lent))
            record->value = *change->lent;
        else
            entry_borrow_value(entry, false, &record->value);
    }
}

void store_export(struct store *store, const struct key *key, uint64_t now_ms,
                  struct record *record) {
    struct key own_key = *key; /* it may be the record's */
    struct store_entry entry;
    entry_find(&entry, shard_enter(store, key->vnode, now_ms), &own_key);
    if (entry.item && item_is_stub(entry.item)) {
        pools_report_loss(&store->pools, &own_key);
        entry.item = NULL;
    }
    records_describe(&entry, &(struct item_change){.kind = RECORD_PUT}, record);
}

static bool extends(const struct record *record) {
    return record->kind == RECORD_APPEND || record->kind == RECORD_PREPEND;
}

/* Whether the record makes an item that could be here, given the memory. */
static bool makes_item(const struct store_entry *entry, const struct record *record) {
    uint64_t size = record->value.size;
    if (extends(record)) size += item_value_size(entry->item);
    return size <= STORE_MAX_VALUE_BYTES && record->token && record->key.size &&
           record->key.size <= KEY_MAX_BYTES &&
           entry_deadline(entry, record->ttl_ms) > entry->shard->tick;
}

/* False if there is no memory. */
static bool apply_item(struct store_entry *entry, const struct record *record) {
    struct item_draft draft = {.attributes = unpack_attributes(entry, record),
                               .flags = record->flags};
    entry->growth = record->kind == RECORD_FILL ? GROWTH_REFILL : GROWTH_ANY;
    if (record->kind == RECORD_FILL)
        policy_inherit_weight(&entry->shard->store->pools.policies[draft.attributes.pool],
                              draft.attributes.freq,
                              record->traits >> TRAIT_WEIGHT_SHIFT & TRAIT_FIELD_MASK);
    if (extends(record))
        return entry_extend(entry, record->value, record->kind == RECORD_PREPEND, &draft);
    if (record->kind == RECORD_AMEND) {
        entry_amend(entry, &draft.attributes);
        return true;
    }
    draft.halves[0] = record->value;
    return entry_put(entry, &draft) || entry_put_instead(entry, &draft);
}

NOINLINE FLATTEN enum apply_result store_apply(struct store *store, const struct record *record,
                                               uint64_t now_ms) {
    struct store_entry entry;
    const struct key *key = &record->key;
    entry_find(&entry, shard_enter(store, key->vnode, now_ms), key);
    bool is_item = record->kind != RECORD_DROP && record->kind < RECORD_KIND_COUNT;
    enum apply_result result = APPLY_DONE;
    if (is_item && record->kind >= RECORD_AMEND &&
        (!entry.item || entry.item->token != record->base_token)) {
        result = APPLY_LACKS_BASE;
    } else if (is_item && extends(record) && record->value.size && item_is_stub(entry.item)) {
        result = APPLY_LACKS_BASE;
        pools_report_loss(&store->pools, key);
    } else if (is_item && makes_item(&entry, record)) {
        if (LIKELY(apply_item(&entry, record))) {
            if (sizing_wants(entry.shard, key)) sizing_note_write(&entry, true);
            return APPLY_DONE;
        }
        result = APPLY_NO_ROOM;
        relaxed_add(&entry.shard->pools.refill_drops, record->kind == RECORD_FILL);
        pools_report_loss(&store->pools, key);
    }
    entry_remove(&entry);
    if (sizing_wants(entry.shard, key)) sizing_note_write(&entry, !is_item);
    return result;
}

bool store_apply_touch_notice(struct store *store, const struct key *key, uint64_t now_ms) {
    struct store_entry entry;
    entry_find(&entry, shard_enter(store, key->vnode, now_ms), key);
    if (sizing_wants(entry.shard, key)) sizing_note_use(&entry, false);
    if (entry_visible(&entry)) entry_use(&entry);
    entry_count_miss(&entry);
    return entry.item != NULL;
}
