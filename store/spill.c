#include "store/spill.h"

#include "store/timers.h"
#include "store/unpack.h"

enum { MOST_FUTILE_SPILLS = 32 };

static uint64_t count_resident_bytes(const struct shard *shard, enum pool pool) {
    const struct shard_pool *own = &shard->pools.own[pool];
    return own->usage.bytes - own->stubs * (slab_stub_bytes(shard->slab.classes) + SLOT_BYTES);
}

enum pool spill_choose_pool(const struct shard *shard) {
    uint64_t persistent = count_resident_bytes(shard, POOL_PERSISTENT);
    uint64_t expiring = count_resident_bytes(shard, POOL_EXPIRING);
    bool is_over =
        persistent * 100 > (persistent + expiring) * shard->store->config.persistent_share;
    return is_over || (persistent && !expiring) ? POOL_PERSISTENT : POOL_EXPIRING;
}

NOINLINE struct load *spill_pause(const struct store *store, const struct load *last) {
    uint32_t pauses = last ? last->pauses : 0;
    if (!store->disk->is_congested || (last && !pauses) ||
        pauses == SPILL_MOST_PAUSES_MS / SPILL_PAUSE_MS)
        return NULL;
    struct load *load = load_create_empty();
    load->pauses = pauses + 1;
    return load;
}

/* It may take the arena's spare pages. */
static struct item *take_stub_chunk(struct shard *shard) {
    return slab_take(&shard->slab, slab_item_class(shard->slab.classes, STUB_BYTES), 0);
}

/* A stub stands for every key with its hash, so it must be the only item that has it. */
static bool suits_disk(const struct shard *shard, const struct item *item, const struct key *key) {
    const struct disk *disk = shard->store->disk;
    uint32_t size = item_value_size(item);
    return key->size + size >= disk->config.min_item_bytes &&
           disk_fits(disk, disk_record_bytes(key->size, size)) &&
           !index_find_hash(&shard->store->index, key, item).slot.bucket;
}

/* Moving an item that is no larger than its stub frees nothing. So a run of those is cut short, or
 * one write could move all of memory. */
static bool ends_futile_run(struct shard *shard, const struct item *item) {
    bool is_futile = item_footprint(&shard->slab, item) <= slab_stub_bytes(shard->slab.classes);
    shard->futile_spills = is_futile ? (shard->futile_spills + 1) % MOST_FUTILE_SPILLS : 0;
    return is_futile && !shard->futile_spills;
}

/* The value may be borrowed by the write in progress, so this has a borrowing of its own. */
static bool append(struct shard *shard, const struct item *item, const struct key *key,
                   enum pool pool, struct stub *stub) {
    struct disk_record record = {.key = key->data,
                                 .value = unpack_aside(shard, item, &shard->spilled),
                                 .flags = item_flags(item),
                                 .idle_s = item_idle_at(item, shard->second),
                                 .key_size = key->size};
    *stub =
        (struct stub){.hash = key->hash,
                      .size_code = disk_size_code(disk_record_bytes(key->size, record.value.size))};
    enum append_result result =
        disk_append(shard->store->disk, pool, record, false, shard->now_ms, &stub->address);
    borrowed_value_release(&shard->spilled);
    return result == APPEND_DONE;
}

bool spill_some(struct shard *shard, struct victim_filter filter) {
    enum pool pool = filter.pool;
    struct pools_shard *pools = &shard->pools;
    struct index_place place;
    if (!spill_is_possible(shard->store) || !evict_choose_for_disk(pools, pool, &place))
        return false;
    struct item *item = arena_at(shard->slab.arena, *slot_ref(place.slot));
    char buffer[KEY_MAX_BYTES];
    struct key key = item_key(shard->slab.prefixes, item, buffer);
    key.hash = index_hash(&shard->store->index, key.data, key.size);
    if (!suits_disk(shard, item, &key) || ends_futile_run(shard, item)) {
        if (filter.only_spills || pool != pools_over_share(pools)) return false;
        evict_item(pools, &place);
        return true;
    }
    struct item *chunk = take_stub_chunk(shard);
    if (!chunk) return false;
    struct stub stub;
    if (!append(shard, item, &key, pool, &stub)) {
        chunk->deadline = DEADLINE_NEVER;
        slab_give(&shard->slab, chunk);
        return false;
    }
    *chunk = *item;
    stub_fill(shard->store->disk, chunk, stub);
    expiry_heap_note(&shard->slab.expiry, chunk, chunk->deadline);
    *slot_ref(place.slot) = arena_ref(shard->slab.arena, chunk);
    *slot_meta(place.slot) = meta_of_stub(pool, 0, 0);
    pools->evicted_bytes += item_footprint(&shard->slab, item);
    pools_count_out(pools, item, pool);
    item_free(&shard->slab, item);
    pools_count_in(pools, chunk, pool);
    return true;
}
