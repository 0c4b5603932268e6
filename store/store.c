/* Creating a store, and the small calls that are not about one item. */
#include "base/hash.h"
#include "store/cleaner.h"
#include "store/packer.h"
#include "store/survey.h"
#include "store/unpack.h"

#include <stdlib.h>

enum {
    MAX_VNODES = 4096,
    MAX_SHARDS = 64,
    SHARDS_PER_THREAD = 4,
    MIN_SHARD_BYTES = 16 << 20, /* so that partly filled pages stay a small part of it */
    RESERVE_PERCENT = 4,
    STUBS_PERCENT = 90,    /* of the memory, at most */
    STUB_INDEX_BYTES = 11, /* a slot, and its share of those that are free */
    STUB_SPARE_PAGES = 4,  /* for each shard: small items leave many pages before any is empty */
    MIN_PAGES = 512,       /* a smaller store has smaller pages */
};

static uint32_t choose_shard_count(const struct store_config *config) {
    uint64_t most = MIN_OF(config->memory_bytes / MIN_SHARD_BYTES, config->vnodes);
    uint32_t wanted = MIN_OF(config->threads * SHARDS_PER_THREAD, MAX_SHARDS);
    uint32_t count = 1;
    while (config->threads > 1 && count < wanted && count * UINT64_C(2) <= most) count *= 2;
    return count;
}

static uint32_t choose_page_shift(uint64_t memory_bytes) {
    uint32_t shift = SLAB_MAX_PAGE_SHIFT;
    while (shift > SLAB_MIN_PAGE_SHIFT && memory_bytes >> shift < MIN_PAGES) shift--;
    return shift;
}

static void create_vnodes(struct store *store) {
    uint32_t count = store->config.vnodes;
    index_init(&store->index, &store->arena, &store->catalog.prefixes, count, store->config.seed);
    store->next_tokens = must_calloc(count, sizeof *store->next_tokens);
    store->pack_marks = must_calloc(count, sizeof *store->pack_marks);
    store->flush_ms = must_calloc(count, sizeof *store->flush_ms);
    for (uint32_t i = 0; i < count; i++) {
        store->next_tokens[i] = MAX_OF(store->config.first_token, 1);
        store->flush_ms[i] = STORE_NEVER;
    }
}

static void create_shards(struct store *store) {
    store->shard_count = choose_shard_count(&store->config);
    store->shard_shift = (uint32_t)__builtin_ctz(store->config.vnodes / store->shard_count);
    store->spare_pages = store->shard_count + 1;
    if (store->config.refuse_when_full)
        store->reserve_pages = MAX_OF(store->arena.capacity * RESERVE_PERCENT / 100, 2);
    slab_plan_classes(&store->classes, &store->arena, store->arena.capacity / store->shard_count,
                      item_max_bytes(&store->arena));
    store->shards = must_calloc_aligned(store->shard_count, sizeof *store->shards);
    for (uint32_t i = 0; i < store->shard_count; i++) {
        struct shard *shard = &store->shards[i];
        shard->store = store;
        shard->is_shared = store->config.threads > 1;
        shard->until_sample = 1;
        shard->next_flush_ms = STORE_NEVER;
        shard->steal.neighbour = (i + 1) % store->shard_count;

        /* Clients see jitter, so its generator must not give the seed away. */
        shard->random.state = hash_bytes(&i, sizeof i, ~store->config.seed);
        slab_init(&shard->slab, &store->arena, &store->classes, &store->catalog.prefixes);
        index_shard_init(&shard->index, &store->index, &shard->slab, i << store->shard_shift,
                         1U << store->shard_shift);
        pools_shard_init(&shard->pools, &store->pools, &shard->index);
        miniatures_init(&shard->miniatures, store->pools.policies, store->config.memory_bytes,
                        store->shard_count, store->config.vnodes);
    }
}

/* The miniatures model one tier, so they sample nothing beside a disk. */
static void create_disk(struct store *store) {
    const struct store_config *config = &store->config;
    CHECK(!config->refuse_when_full);
    uint64_t stub_bytes = slab_stub_bytes(&store->classes) + STUB_INDEX_BYTES;
    store->disk =
        disk_create(&config->disk, config->memory_bytes / stub_bytes * STUBS_PERCENT / 100,
                    config->seed, config->logger);
    store->cleaner = cleaner_create(store);
    store->spare_pages += MIN_OF(STUB_SPARE_PAGES * store->shard_count, store->arena.capacity / 16);
    for (uint32_t i = 0; i < store->shard_count; i++) {
        store->shards[i].slab.disk = store->disk;
        store->shards[i].miniatures.sample_mask = UINT64_MAX;
    }
}

struct store *store_create(const struct store_config *config, uint64_t now_ms) {
    CHECK(config->threads && config->vnodes <= MAX_VNODES);
    CHECK(__builtin_popcount(config->vnodes) == 1);
    if (config->memory_bytes < STORE_MIN_BYTES || config->memory_bytes > STORE_MAX_BYTES)
        return NULL;
    struct store *store = must_calloc_aligned(1, sizeof *store);
    if (!arena_init(&store->arena, config->memory_bytes, choose_page_shift(config->memory_bytes))) {
        free(store);
        return NULL;
    }
    store->config = *config;
    store->created_ms = now_ms;
    pthread_mutex_init(&store->steal_lock, NULL);
    store_set_max_value_bytes(store, config->max_value_bytes);
    pools_init(&store->pools, config->memory_bytes, config->persistent_share);
    store->pools.evicted = config->evicted;
    store->pools.evicted_context = config->evicted_context;
    create_vnodes(store);
    create_shards(store);
    if (config->disk.file_count) create_disk(store);
    catalog_init(&store->catalog, config->memory_bytes);
    if (config->compression == COMPRESSION_FORCED) catalog_add_forced(&store->catalog);
    store->packer = packer_create(store);
    return store;
}

void store_destroy(struct store *store) {
    packer_destroy(store->packer);
    cleaner_destroy(store->cleaner);
    disk_destroy(store->disk);
    catalog_destroy(&store->catalog);
    for (uint32_t i = 0; i < store->shard_count; i++) {
        borrowed_value_release(&store->shards[i].borrowed);
        free(store->shards[i].borrowed.scratch);
        free(store->shards[i].spilled.scratch);
        unpack_close(&store->shards[i]);
        survey_stop(&store->shards[i]);
        miniatures_destroy(&store->shards[i].miniatures);
        slab_destroy(&store->shards[i].slab);
    }
    index_destroy(&store->index);
    pools_destroy(&store->pools);
    pthread_mutex_destroy(&store->steal_lock);
    arena_destroy(&store->arena);
    free(store->shards);
    free(store->flush_ms);
    free(store->pack_marks);
    free(store->next_tokens);
    free(store);
}

uint32_t store_count_vnodes(const struct store *store) {
    return store->config.vnodes;
}

uint64_t store_hash(const struct store *store, const char *key, size_t size) {
    return index_hash(&store->index, key, size);
}

void store_set_max_value_bytes(struct store *store, uint32_t bytes) {
    atomic_store_explicit(&store->max_value_bytes, MIN_OF(bytes, STORE_MAX_VALUE_BYTES),
                          memory_order_relaxed);
}

bool store_is_full(const struct store *store) {
    return store->reserve_pages &&
           arena_count_free(&store->arena) <= store->spare_pages + store->reserve_pages;
}

void store_lock(struct store *store, uint32_t vnode) {
    shard_lock(shard_of(store, vnode));
}

void store_unlock(struct store *store, uint32_t vnode) {
    shard_unlock(shard_of(store, vnode));
}

uint64_t store_next_token(const struct store *store, uint32_t vnode) {
    return store->next_tokens[vnode];
}

void store_raise_token(struct store *store, uint32_t vnode, uint64_t next_token) {
    store->next_tokens[vnode] = MAX_OF(store->next_tokens[vnode], next_token);
}

void store_prefetch_token(const struct store *store, uint32_t vnode) {
    prefetch(&store->next_tokens[vnode]);
}

void store_expect_items(struct store *store, uint32_t vnode, uint64_t count) {
    enum { AMPLE_BYTES_PER_ITEM = 256, LEAST_ITEMS = 64 };
    uint64_t free_bytes = (uint64_t)arena_count_free(&store->arena) * store->arena.page_bytes;
    if (count >= LEAST_ITEMS && count <= free_bytes / AMPLE_BYTES_PER_ITEM &&
        !arena_is_scarce(&store->arena))
        index_reserve(&shard_of(store, vnode)->index, vnode, (uint32_t)count);
}

uint64_t store_count_items(const struct store *store, uint32_t vnode) {
    return index_count_items(&store->index, vnode);
}

void store_avoid_huge_pages(struct store *store, bool avoid) {
    arena_allow_huge_pages(&store->arena, !avoid);
}

void store_expect_bytes(const struct store *store, uint64_t bytes) {
    arena_populate(&store->arena, bytes);
}
