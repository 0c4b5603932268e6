#include "store/sizing.h"

/* Sizes are counted before packing. Until memory is short, a tenth is taken to be overhead. */
static uint64_t count_full_bytes(const struct shard *shard) {
    const struct packed_usage *packed = &shard->slab.packed;
    uint64_t held = packed->client_bytes - MIN_OF(packed->packed_bytes, packed->client_bytes);
    for (enum pool pool = 0; pool < POOL_COUNT; pool++) held += shard->pools.own[pool].usage.bytes;
    uint64_t share = shard->store->config.memory_bytes / shard->store->shard_count;
    uint64_t least = arena_is_scarce(&shard->store->arena) ? share / 2 : share / 10 * 9;
    return MAX_OF(held, least);
}

static void put(const struct store_entry *entry) {
    struct shard *shard = entry->shard;
    const struct key *key = entry->key;
    const struct item *item = entry->item;
    struct item_layout layout =
        item_plan(&shard->slab, key->size, item_flags(item), item_value_size(item));
    struct sampled_item sampled = {
        .deadline = item->deadline,
        .bytes = (uint32_t)(item_layout_footprint(&shard->slab, &layout) + SLOT_BYTES),
        .token = (uint32_t)item->token,
        .vnode = key->vnode,
        .pool = (uint8_t)entry_pool(entry)};
    shard->miniatures.full_bytes = count_full_bytes(shard);
    miniatures_put(&shard->miniatures, key->hash, &sampled);
}

NOINLINE void sizing_note_use(const struct store_entry *entry, bool is_get) {
    struct miniatures *miniatures = &entry->shard->miniatures;
    bool has_item = entry_visible(entry) != NULL;
    miniatures->now = entry->shard->tick;
    if (!miniatures_use(miniatures, entry->key->hash, is_get, has_item) && has_item) put(entry);
}

NOINLINE void sizing_note_write(const struct store_entry *entry, bool deletes) {
    entry->shard->miniatures.now = entry->shard->tick;
    if (entry_visible(entry))
        put(entry);
    else if (deletes)
        miniatures_delete(&entry->shard->miniatures, entry->key->hash);
}
