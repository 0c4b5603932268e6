#include "store/room.h"

#include "store/evict.h"
#include "store/tidy.h"

enum { PAGES_BETWEEN_COMPARISONS = 2, MAX_TIDY_WORK_PER_VISIT = 4096 };

/* A thread that holds its own shard, at work in another. */
struct visit {
    struct shard *host;
    bool waited, locked;
};

/* Two threads that waited for each other's shard would deadlock. So only the holder of `foraging`
 * waits for a shard, and a thread that waits for `foraging` lends its own shard meanwhile. */
static void wait_to_visit(struct shard *shard, struct visit *visit) {
    atomic_store_explicit(&shard->parked, true, memory_order_release);
    pthread_mutex_lock(&shard->store->foraging);
    atomic_store_explicit(&shard->parked, false, memory_order_relaxed);
    visit->waited = true;
    for (uint32_t attempts = 0; !atomic_load_explicit(&visit->host->parked, memory_order_acquire);
         attempts++) {
        visit->locked = shard_try_lock(visit->host);
        if (visit->locked) return;
        shard_back_off(attempts);
    }
}

/* A lent shard keeps its own time, at which the item that its write uses has not expired. */
static bool start_visit(struct shard *shard, struct shard *host, bool must, struct visit *visit) {
    *visit = (struct visit){.host = host, .locked = shard_try_lock(host)};
    if (!visit->locked && must) wait_to_visit(shard, visit);
    if (visit->locked) shard_set_time(host, shard->clock_ms);
    return visit->locked || must;
}

static void end_visit(const struct visit *visit) {
    if (visit->locked) shard_unlock(visit->host);
    if (visit->waited) pthread_mutex_unlock(&visit->host->store->foraging);
}

/* Nothing new can expire within a tick, so one survey of the others lasts that long. */
static bool tidy_elsewhere(struct shard *shard) {
    struct store *store = shard->store;
    uint64_t tick = shard_tick(shard);
    uint64_t flushes = atomic_load_explicit(&store->flushes, memory_order_relaxed);
    if (shard->surveyed_tick == tick + 1 && shard->surveyed_flushes == flushes) return false;

    for (struct shard *host = store->shards; host < store->shards + store->shard_count; host++) {
        struct visit visit;
        if (host == shard || !tidy_is_due(host, tick)) continue;
        start_visit(shard, host, true, &visit);
        uint64_t pages_given = host->slab.pages_given;
        uint32_t work = 0;
        for (uint32_t step = 1;
             step && pages_given == host->slab.pages_given && work < MAX_TIDY_WORK_PER_VISIT;
             work += step)
            step = tidy_step(host);
        end_visit(&visit);
        if (work) return true;
    }
    shard->surveyed_tick = tick + 1;
    shard->surveyed_flushes = flushes;
    return false;
}

static uint64_t persistent_bytes(const struct shard *shard) {
    int64_t bytes =
        atomic_load_explicit(&shard->store->pool_bytes[POOL_PERSISTENT], memory_order_relaxed) +
        shard->pools[POOL_PERSISTENT].unshared_bytes;
    return (uint64_t)MAX_OF(bytes, 0);
}

static enum pool pool_over_share(const struct shard *shard) {
    return persistent_bytes(shard) > shard->store->persistent_share_bytes ? POOL_PERSISTENT
                                                                          : POOL_EXPIRING;
}

/* Persistent items within their share are evicted too, if nothing else makes room for another. */
static bool evict_here(struct shard *shard, enum pool pool) {
    bool overflows = pool == POOL_PERSISTENT && pool_over_share(shard) == POOL_PERSISTENT;
    uint64_t before = shard->pools[pool].evictions;
    if (!evict_some(shard, pool)) return false;
    if (overflows)
        relaxed_add(&shard->persistent_overflows, (int64_t)(shard->pools[pool].evictions - before));
    return true;
}

/* Only a whole page is of use to another shard. Returns whether it did anything. */
static bool free_a_page(struct shard *host, enum pool pool) {
    uint64_t pages_given = host->slab.pages_given;
    enum pool over_share = pool_over_share(host);
    bool progress = false;
    while (pages_given == host->slab.pages_given && over_share == pool_over_share(host) &&
           (tidy_step(host) || evict_here(host, pool)))
        progress = true;
    return progress;
}

/* Takes a page from the neighbour if its victim scores above `score`. If not, the next shard
 * becomes the neighbour. */
static bool take_from_neighbour(struct shard *shard, enum pool pool, uint32_t score) {
    struct store *store = shard->store;
    struct shard *host = &store->shards[shard->neighbour];
    struct visit visit;
    bool taken = false;
    if (host != shard && start_visit(shard, host, !score, &visit)) {
        taken = evict_probe(host, pool) > score && free_a_page(host, pool);
        end_visit(&visit);
    }
    if (!taken) shard->neighbour = (shard->neighbour + 1) % store->shard_count;
    return taken;
}

static bool evict_anywhere(struct shard *shard, enum pool pool) {
    const struct store *store = shard->store;
    uint64_t gap_bytes = (uint64_t)PAGES_BETWEEN_COMPARISONS * store->arena.page_bytes;
    if (store->shard_count > 1 && shard->evicted_bytes >= gap_bytes) {
        uint32_t score = evict_probe(shard, pool);
        if (take_from_neighbour(shard, pool, score + score / 8)) return true;
        shard->evicted_bytes = 0;
    }
    if (evict_here(shard, pool)) return true;
    for (uint32_t tried = 0; tried < store->shard_count; tried++)
        if (take_from_neighbour(shard, pool, 0)) return true;
    return false;
}

bool room_make(struct shard *shard, struct need need) {
    if (tidy_step(shard) || tidy_elsewhere(shard)) return true;
    if (!need.may_evict) return false;
    enum pool pool = pool_over_share(shard);
    if (evict_anywhere(shard, pool)) return true;
    if (pool == POOL_PERSISTENT) return evict_anywhere(shard, POOL_EXPIRING);
    return need.pool == POOL_PERSISTENT && evict_anywhere(shard, POOL_PERSISTENT);
}

/* Whether evicting all that may be evicted could free a run, so that nothing is lost in vain. */
static bool could_fit(const struct shard *shard, struct need need, uint32_t run_pages) {
    const struct store *store = shard->store;
    uint64_t fixed_bytes = shard->kept ? item_footprint(&shard->slab, shard->kept) : 0;
    if (need.pool == POOL_EXPIRING)
        fixed_bytes += MIN_OF(persistent_bytes(shard), store->persistent_share_bytes);
    fixed_bytes += fixed_bytes / 16; /* for free slots and partly filled pages */
    return (fixed_bytes >> store->arena.page_shift) + run_pages + store->spare_pages <
           store->arena.capacity;
}

static bool take_run(struct shard *shard, struct need need, uint32_t pages, struct chain *chain) {
    struct arena *arena = &shard->store->arena;
    if (!could_fit(shard, need, pages)) return false;
    for (uint32_t *link = &chain->run; pages;) {
        *link = arena_take(arena, shard->store->spare_pages);
        if (*link) {
            atomic_store_explicit(&arena->pages[*link].holders, 1, memory_order_relaxed);
            link = &arena->pages[*link].next;
            pages--;
        } else if (!room_make(shard, need)) {
            return false;
        }
    }
    return true;
}

/* Other threads may have freed a page meanwhile, so the last word is an attempt, not room_make. */
static void *take_chunk(struct shard *shard, struct need need, uint32_t size_class) {
    void *chunk = slab_take(&shard->slab, size_class, shard->store->spare_pages);
    for (bool hope = true; !chunk && hope;) {
        hope = room_make(shard, need);
        chunk = slab_take(&shard->slab, size_class, shard->store->spare_pages);
    }
    if (chunk) arena_page_of(shard->slab.arena, chunk)->pins++;
    return chunk;
}

static bool take_chain(struct shard *shard, struct need need, const struct shape *shape,
                       struct chain *chain) {
    if (shape->run_pages && !take_run(shard, need, shape->run_pages, chain)) return false;
    for (uint32_t part = 0; part < SLAB_PART_CLASSES; part++) {
        if (!(shape->part_mask >> part & 1)) continue;
        const void *chunk = take_chunk(shard, need, part);
        if (!chunk) return false;
        chain->parts[part] = arena_ref(shard->slab.arena, chunk);
    }
    return true;
}

void room_unpin(struct shard *shard, const struct item *item, const struct chain *chain) {
    const struct arena *arena = shard->slab.arena;
    if (item) arena_page_of(arena, item)->pins--;
    for (uint32_t part = 0; part < SLAB_PART_CLASSES; part++)
        if (chain->parts[part]) arena_page_of(arena, arena_at(arena, chain->parts[part]))->pins--;
}

struct item *room_allocate(struct shard *shard, struct need need, const struct shape *shape,
                           struct chain *chain) {
    const struct store *store = shard->store;
    while (UNLIKELY(arena_count_free(&store->arena) < store->spare_pages))
        if (!room_make(shard, need)) break;

    *chain = (struct chain){.value_size = shape->value_size};
    struct item *item = NULL;
    if (LIKELY(!shape->chained) || take_chain(shard, need, shape, chain))
        item = take_chunk(shard, need, shape->size_class);
    if (LIKELY(item)) return item;
    room_unpin(shard, NULL, chain);
    item_free_chain(&shard->slab, chain);
    return NULL;
}
