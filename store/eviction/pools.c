#include "store/eviction/pools.h"

#include <stdlib.h>

void pools_init(struct pools *pools, uint64_t memory_bytes, uint32_t persistent_share) {
    CHECK(persistent_share <= 100);
    *pools = (struct pools){.persistent_share_bytes = memory_bytes * persistent_share / 100};
    for (enum pool pool = 0; pool < POOL_COUNT; pool++)
        policy_init(&pools->policies[pool], memory_bytes);
}

void pools_destroy(struct pools *pools) {
    for (enum pool pool = 0; pool < POOL_COUNT; pool++) policy_destroy(&pools->policies[pool]);
}

void pools_shard_init(struct pools_shard *shard, struct pools *shared, struct index_shard *index) {
    *shard = (struct pools_shard){.shared = shared,
                                  .index = index,
                                  .slab = index->slab,
                                  .batch_bytes = index->slab->arena->page_bytes};
}

static void add_usage(struct pools_shard *shard, uint32_t vnode, enum pool pool, int64_t items,
                      int64_t bytes) {
    struct shard_pool *own = &shard->own[pool];
    index_add_usage(shard->index->index, vnode, pool, items, bytes);
    relaxed_add(&own->usage.items, items);
    relaxed_add(&own->usage.bytes, bytes);
    own->unshared_bytes += bytes;
    if (LIKELY(llabs(own->unshared_bytes) < shard->batch_bytes)) return;
    atomic_fetch_add_explicit(&shard->shared->bytes[pool], own->unshared_bytes,
                              memory_order_relaxed);
    own->unshared_bytes = 0;
}

static void add_stubs(struct pools_shard *shard, uint32_t vnode, enum pool pool, int64_t count) {
    shard->index->index->vnodes[vnode].stubs[pool] += (uint32_t)count;
    shard->own[pool].stubs += (uint64_t)count;
}

NOINLINE uint64_t pools_count_in(struct pools_shard *shard, const struct item *item,
                                 enum pool pool) {
    uint64_t bytes = item_footprint(shard->slab, item) + SLOT_BYTES;
    add_usage(shard, item->vnode, pool, 1, (int64_t)bytes);
    if (item_is_stub(item)) add_stubs(shard, item->vnode, pool, 1);
    return bytes;
}

/* Most new items will shrink as the others have. If the clock counted their raw bytes, it would run
 * several times too fast, and ages would wrap. */
static uint64_t scale_to_packed(const struct pools_shard *shard, uint64_t bytes) {
    enum { WHOLE = 1024, LEAST = WHOLE / 8 };
    const struct packed_usage *packed = &shard->slab->packed;
    if (packed->client_bytes <= packed->packed_bytes) return bytes;
    uint64_t used = shard->own[POOL_EXPIRING].usage.bytes + shard->own[POOL_PERSISTENT].usage.bytes;
    uint64_t share = used * WHOLE / (used + packed->client_bytes - packed->packed_bytes);
    return bytes * MAX_OF(share, LEAST) / WHOLE;
}

void pools_count_entry(struct pools_shard *shard, enum pool pool, uint64_t bytes) {
    struct shard_pool *own = &shard->own[pool];
    own->entered_bytes += bytes;
    if (LIKELY(own->entered_bytes < shard->batch_bytes / 2)) return;
    policy_count_entered(&shard->shared->policies[pool],
                         scale_to_packed(shard, own->entered_bytes));
    own->entered_bytes = 0;
}

NOINLINE void pools_count_out(struct pools_shard *shard, const struct item *item, enum pool pool) {
    uint64_t bytes = item_footprint(shard->slab, item) + SLOT_BYTES;
    add_usage(shard, item->vnode, pool, -1, -(int64_t)bytes);
    if (item_is_stub(item)) add_stubs(shard, item->vnode, pool, -1);
}

void pools_remove_item(struct pools_shard *shard, struct item *item,
                       const struct index_place *place) {
    pools_count_out(shard, item, meta_pool(*slot_meta(place->slot)));
    index_remove(shard->index, place, false);
    item_free(shard->slab, item);
}

NOINLINE void pools_remove_expired(struct pools_shard *shard, struct item *item,
                                   struct index_place place) {
    relaxed_add(&shard->own[meta_pool(*slot_meta(place.slot))].expiries, 1);
    relaxed_add(&shard->expired_unfetched, !item->fetched);
    pools_remove_item(shard, item, &place);
}

void pools_flush_vnode(struct pools_shard *shard, uint32_t vnode) {
    CHECK(vnode - shard->index->first_vnode < shard->index->vnode_count);
    for (enum pool pool = 0; pool < POOL_COUNT; pool++) {
        struct pool_usage usage = shard->index->index->vnodes[vnode].usage[pool];
        CHECK(usage.items <= shard->own[pool].usage.items);
        CHECK(usage.bytes <= shard->own[pool].usage.bytes);
        add_usage(shard, vnode, pool, -(int64_t)usage.items, -(int64_t)usage.bytes);
        add_stubs(shard, vnode, pool, -(int64_t)shard->index->index->vnodes[vnode].stubs[pool]);
    }
    index_flush(shard->index, vnode);
}

uint64_t pools_persistent_bytes(const struct pools_shard *shard) {
    int64_t bytes =
        atomic_load_explicit(&shard->shared->bytes[POOL_PERSISTENT], memory_order_relaxed) +
        shard->own[POOL_PERSISTENT].unshared_bytes;
    return (uint64_t)MAX_OF(bytes, 0);
}

enum pool pools_over_share(const struct pools_shard *shard) {
    bool overflows = pools_persistent_bytes(shard) > shard->shared->persistent_share_bytes;
    return overflows ? POOL_PERSISTENT : POOL_EXPIRING;
}
