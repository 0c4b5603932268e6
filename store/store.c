/* Creating a store, and the calls that are not about one item. */
#include "base/hash.h"
#include "store/index.h"
#include "store/tidy.h"

#include <inttypes.h>
#include <stdlib.h>

enum {
    MAX_VNODES = 4096,
    MAX_SHARDS = 64,
    SHARDS_PER_THREAD = 4,
    MIN_SHARD_BYTES = 16 << 20, /* so that partly filled pages stay a small part of it */
    MIN_PAGES = 512,            /* a smaller store has smaller pages */

    MAINTAIN_WORK = 256, /* items */
    MAINTAIN_SOON_MS = 250,
    MAINTAIN_IDLE_MS = 1000,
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
    store->table_rows = index_plan_rows(&store->arena, count);
    store->tables = must_calloc((size_t)store->table_rows * count, sizeof *store->tables);
    store->routes = must_calloc(count, sizeof *store->routes);
    store->next_tokens = must_calloc(count, sizeof *store->next_tokens);
    store->vnodes = must_calloc_aligned(count, sizeof *store->vnodes);
    for (uint32_t i = 0; i < count; i++) {
        store->next_tokens[i] = MAX_OF(store->config.first_token, 1);
        store->vnodes[i].flush_ms = STORE_NEVER;
    }
}

static void create_shards(struct store *store) {
    store->shard_count = choose_shard_count(&store->config);
    store->shard_shift = (uint32_t)__builtin_ctz(store->config.vnodes / store->shard_count);
    store->spare_pages = store->shard_count + 1;
    slab_plan_classes(&store->classes, &store->arena, store->arena.capacity / store->shard_count,
                      item_max_bytes(&store->arena));
    store->shards = must_calloc_aligned(store->shard_count, sizeof *store->shards);
    for (uint32_t i = 0; i < store->shard_count; i++) {
        struct shard *shard = &store->shards[i];
        shard->store = store;
        shard->is_shared = store->config.threads > 1 || store->config.is_observed;
        shard->first_vnode = i << store->shard_shift;
        shard->until_sample = 1;
        shard->next_flush_ms = STORE_NEVER;
        shard->neighbour = (i + 1) % store->shard_count;

        /* Clients see jitter, so its generator must not give the seed away. */
        shard->random.state = hash_bytes(&i, sizeof i, ~store->config.seed);
        slab_init(&shard->slab, &store->arena, &store->classes);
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
    store->persistent_share_bytes = config->memory_bytes * config->persistent_share / 100;
    pthread_mutex_init(&store->foraging, NULL);
    for (enum pool pool = 0; pool < POOL_COUNT; pool++)
        policy_init(&store->policies[pool], config->memory_bytes);
    create_vnodes(store);
    create_shards(store);
    return store;
}

void store_destroy(struct store *store) {
    for (uint32_t i = 0; i < store->shard_count; i++) {
        loan_end(&store->shards[i].loan);
        free(store->shards[i].loan.scratch);
        slab_destroy(&store->shards[i].slab);
    }
    for (uint32_t i = 0; i < store->config.vnodes; i++) free(store->vnodes[i].spill);
    for (enum pool pool = 0; pool < POOL_COUNT; pool++) policy_destroy(&store->policies[pool]);
    pthread_mutex_destroy(&store->foraging);
    arena_destroy(&store->arena);
    free(store->shards);
    free(store->vnodes);
    free(store->next_tokens);
    free(store->routes);
    free(store->tables);
    free(store);
}

uint32_t store_count_vnodes(const struct store *store) {
    return store->config.vnodes;
}

uint64_t store_hash(const struct store *store, const char *key, size_t size) {
    return hash_bytes(key, size, store->config.seed);
}

void store_lock(struct store *store, uint32_t vnode) {
    shard_lock(shard_of(store, vnode));
}

void store_unlock(struct store *store, uint32_t vnode) {
    shard_unlock(shard_of(store, vnode));
}

void store_flush(struct store *store, uint32_t vnode, uint64_t at_ms, uint64_t now_ms) {
    struct shard *shard = shard_enter(store, vnode, now_ms);
    uint64_t flush_ms =
        at_ms <= now_ms || at_ms == STORE_NEVER ? STORE_NEVER : store_time(store, at_ms);
    relaxed_store(&store->vnodes[vnode].flush_ms, flush_ms);
    relaxed_store(&shard->next_flush_ms, MIN_OF(shard->next_flush_ms, flush_ms));
    if (at_ms <= now_ms) shard_flush_vnode(shard, vnode);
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

uint64_t store_count_items(const struct store *store, uint32_t vnode) {
    return vnode_count_items(&store->vnodes[vnode]);
}

void store_grow_gently(struct store *store, bool gently) {
    arena_allow_huge_pages(&store->arena, !gently);
}

/* Returns whether work remains. Compacting is of no use until pages are scarce. */
static bool maintain_shard(struct shard *shard, uint32_t budget) {
    hot_keys_decay(&shard->hot_keys, shard->now_ms);
    for (uint32_t work = 0; work < budget;) {
        uint32_t step = tidy_reclaim(shard);
        if (!step && arena_is_scarce(shard->slab.arena)) step = tidy_compact(shard);
        if (!step) return false;
        work += step;
    }
    return true;
}

/* Writing a line can block, so the evictions only count, and this reports them with no lock held.
 */
static void warn_of_overflows(struct store *store, uint64_t now_ms) {
    uint64_t overflows = 0;
    for (uint32_t i = 0; i < store->shard_count; i++)
        overflows += relaxed_load(&store->shards[i].persistent_overflows);
    if (overflows == store->logged_overflows || !log_is_due(&store->next_overflow_log_ms, now_ms))
        return;
    store->logged_overflows = overflows;
    log_line(&store->config.logger, LOG_LEVEL_WARNING,
             "evicting persistent items: memory is full and they exceed their %" PRIu32
             "%% share; raise -m or --persistent-share, or give them shorter TTLs",
             store->config.persistent_share);
}

uint64_t store_maintain(struct store *store, uint32_t thread, uint64_t now_ms) {
    uint32_t threads = store->config.threads;
    uint32_t budget = MAINTAIN_WORK / ((store->shard_count + threads - 1) / threads);
    uint64_t wait_ms = MAINTAIN_IDLE_MS;
    for (uint32_t i = thread; i < store->shard_count; i += threads) {
        struct shard *shard = &store->shards[i];
        shard_lock(shard);
        shard_set_time(shard, now_ms);
        if (maintain_shard(shard, budget)) wait_ms = 0;
        if (deadlines_are_due(&shard->slab.deadlines, (shard->now_ms + MAINTAIN_IDLE_MS) / TICK_MS))
            wait_ms = MIN_OF(wait_ms, MAINTAIN_SOON_MS);
        shard_unlock(shard);
    }
    if (thread == 0) warn_of_overflows(store, now_ms);
    return now_ms + wait_ms;
}

size_t store_read_hot_keys(struct store *store, struct hot_key *keys, size_t capacity) {
    size_t count = 0;
    for (struct shard *shard = store->shards; shard < store->shards + store->shard_count; shard++) {
        shard_lock(shard);
        count = hot_keys_merge(&shard->hot_keys, keys, count, capacity);
        shard_unlock(shard);
    }
    return count;
}
