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

static void put(struct shard *shard, const struct key *key, const struct item *item) {
    struct item_layout layout =
        item_plan(&shard->slab, key->size, item_flags(item), item_value_size(item));
    struct sampled_item sampled = {
        .deadline = item->deadline,
        .bytes = (uint32_t)(item_layout_footprint(&shard->slab, &layout) + SLOT_BYTES),
        .token = (uint32_t)item->token,
        .vnode = key->vnode,
        .pool = item->deadline == DEADLINE_NEVER ? POOL_PERSISTENT : POOL_EXPIRING};
    shard->miniatures.full_bytes = count_full_bytes(shard);
    miniatures_put(&shard->miniatures, key->hash, &sampled);
}

NOINLINE void sizing_note_use(struct shard *shard, const struct key *key, const struct item *item,
                              bool is_get) {
    shard->miniatures.now = shard->tick;
    if (!miniatures_use(&shard->miniatures, key->hash, is_get, item != NULL) && item)
        put(shard, key, item);
}

NOINLINE void sizing_note_write(struct shard *shard, const struct key *key, const struct item *item,
                                bool deletes) {
    shard->miniatures.now = shard->tick;
    if (item)
        put(shard, key, item);
    else if (deletes)
        miniatures_delete(&shard->miniatures, key->hash);
}
