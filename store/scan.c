/* Describing many keys, or one whose item may be on disk: what a refill, a dump or a save reads. */
#include "store/fetch.h"
#include "store/records.h"

enum {
    STEP_BYTES = 256 << 10, /* from the disk, roughly */
    MOST_STEP_BUCKETS = 8,
    SMALL_ITEM_MOST_BYTES = 256,
    SMALL_ITEMS_STEP_BUCKETS = 4,
    STUB_AGE_TICKS = 4 * POLICY_TICKS_PER_FILL, /* so that it is the first to leave memory again */
};

/* Small items go more at a time, so that more of their cache misses or disk reads overlap. */
static uint32_t choose_step_buckets(const struct store *store, uint32_t vnode,
                                    enum scan_depth depth) {
    const struct index_vnode *state = &store->index.vnodes[vnode];
    uint64_t bytes = state->usage[POOL_EXPIRING].bytes + state->usage[POOL_PERSISTENT].bytes;
    uint64_t items = index_count_items(&store->index, vnode);
    if (!state->stubs[POOL_EXPIRING] && !state->stubs[POOL_PERSISTENT])
        return bytes <= items * SMALL_ITEM_MOST_BYTES ? SMALL_ITEMS_STEP_BUCKETS : 1;
    if (depth != SCAN_VALUES) return MOST_STEP_BUCKETS;
    const _Atomic uint64_t *counters = store->disk->counters;
    uint64_t record_bytes = counters[DISK_BYTES_WRITTEN] / (counters[DISK_RECORDS_WRITTEN] + 1);
    if (!record_bytes) return 1;
    return (uint32_t)MIN_OF(STEP_BYTES / (record_bytes * BUCKET_SLOTS) + 1, MOST_STEP_BUCKETS);
}

/* Returns whether the scan is now parked. Otherwise it still has its last load. */
static bool parks(struct shard *shard, const struct item *const *stubs, uint32_t count,
                  struct scan *scan) {
    struct load *load =
        fetch_park(shard, stubs, count, scan->load,
                   (struct fetch_terms){scan->depth == SCAN_VALUES, DISK_GIVE_UP_MS});
    if (!load) return false;
    load_drop(scan->load);
    scan->load = load;
    return true;
}

static void describe_for_fill(const struct shard *shard, const struct item *item, uint16_t meta,
                              struct record *record) {
    record->kind = RECORD_FILL;
    records_describe_item(shard, item, meta, record);
    records_add_weight(shard->store, meta, record);
}

/* Whoever was to get the item has lost it. */
static void report_left_out(struct shard *shard, const struct item *stub) {
    struct key key = index_key_of(&shard->store->index, stub);
    pools_report_loss(&shard->store->pools, &key);
}

/* False if its record cannot be read. */
static bool describe_stub(struct shard *shard, const struct item *stub, uint16_t meta,
                          const struct scan *scan, struct record *record) {
    const struct disk_read *read;
    if (fetch_find(shard, stub, scan->load, &read) != FETCH_GOOD) {
        report_left_out(shard, stub);
        return false;
    }
    uint32_t tick = pools_tick(&shard->store->pools, meta_pool(meta));
    *record = (struct record){
        .key = {.data = read->record.key, .vnode = stub->vnode, .size = read->record.key_size},
        .value = read->record.value,
        .idle_s = disk_read_idle_s(read, shard->now_ms)};
    describe_for_fill(shard, stub, meta_make(meta_pool(meta), 0, tick - STUB_AGE_TICKS), record);
    record->flags = read->record.flags;
    return true;
}

static void pass_item(struct shard *shard, const struct item *item, uint16_t meta,
                      const struct scan *scan) {
    char bytes[KEY_MAX_BYTES];
    struct record record = {0};
    if (item->deadline <= shard->tick) return;
    if (LIKELY(!meta_is_stub(meta))) {
        record.key = item_key(shard->slab.prefixes, item, bytes);
        record.value = scan->depth == SCAN_KEYS ? (struct value){.size = item_value_size(item)}
                                                : unpack_if_packed(shard, item, NULL, false);
        record.idle_s = item_idle_at(item, shard->second);
        describe_for_fill(shard, item, meta, &record);
    } else if (scan->depth == SCAN_MEMORY) {
        if (!records_describe_stub(shard, item, meta, bytes, &record)) {
            report_left_out(shard, item);
            return;
        }
    } else if (!describe_stub(shard, item, meta, scan, &record)) {
        return;
    }
    scan->each(scan->context, &record);
}

static void end_step(struct scan *scan) {
    load_drop(scan->load);
    scan->load = NULL;
}

bool store_scan(struct store *store, uint32_t vnode, struct scan *scan, uint64_t now_ms) {
    struct shard *shard = shard_enter(store, vnode, now_ms);
    struct index_finds finds;
    finds.count = 0;
    uint64_t cursor = index_count_items(&store->index, vnode)
                          ? index_scan(&store->index, vnode, scan->cursor,
                                       choose_step_buckets(store, vnode, scan->depth), &finds)
                          : 0;
    if (store->disk && scan->depth != SCAN_MEMORY) {
        const struct item *stubs[COUNT_OF(finds.items)];
        uint32_t count = 0;
        for (uint32_t i = 0; i < finds.count; i++)
            if (meta_is_stub(finds.metas[i]) && finds.items[i]->deadline > shard->tick)
                stubs[count++] = finds.items[i];
        if (count && parks(shard, stubs, count, scan)) return true;
    }
    for (uint32_t i = 0; i < finds.count; i++)
        pass_item(shard, finds.items[i], finds.metas[i], scan);
    end_step(scan);
    scan->cursor = cursor;
    return cursor != 0;
}

bool store_scan_key(struct store *store, const struct key *key, struct scan *scan,
                    uint64_t now_ms) {
    struct store_entry entry;
    struct shard *shard = shard_enter(store, key->vnode, now_ms);
    entry_find(&entry, shard, key);
    const struct item *item = entry.item;
    struct record record;
    if (!item || !item_is_stub(item)) {
        records_describe(&entry, &(struct item_change){.kind = RECORD_PUT}, &record);
    } else if (parks(shard, &item, 1, scan)) {
        return true;
    } else if (!describe_stub(shard, item, *slot_meta(entry.place.slot), scan, &record) ||
               !key_equals(key, record.key.data, record.key.size)) {
        record = (struct record){.key = *key, .kind = RECORD_DROP};
    } else {
        record.kind = RECORD_PUT;
    }
    scan->each(scan->context, &record);
    end_step(scan);
    return false;
}
