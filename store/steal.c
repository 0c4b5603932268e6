#include "store/steal.h"

#include "store/eviction/reclaim.h"
#include "store/spill.h"

enum { PAGES_BETWEEN_COMPARISONS = 2, MAX_RECLAIM_WORK = 4096 /* items, in one other shard */ };

/* The right of a thread that holds its own shard to work in another, the donor. */
struct steal_guard {
    struct shard *donor;
    bool has_steal_lock;
    bool has_donor_lock; /* otherwise the donor is lent */
};

/* Two threads that waited for each other's shard would deadlock. So only the holder of the store's
 * `steal_lock` waits for a second shard. A thread that waits for `steal_lock` marks its own shard
 * as lent, and the holder may work there without the shard's lock: its owner cannot wake meanwhile.
 */
static void await_donor(struct shard *shard, struct steal_guard *guard) {
    CHECK(shard->is_shared && !atomic_load_explicit(&shard->lent, memory_order_relaxed));
    atomic_store_explicit(&shard->lent, true, memory_order_release);
    pthread_mutex_lock(&shard->store->steal_lock);
    atomic_store_explicit(&shard->lent, false, memory_order_relaxed);
    guard->has_steal_lock = true;
    for (uint32_t attempts = 0; !atomic_load_explicit(&guard->donor->lent, memory_order_acquire);
         attempts++) {
        guard->has_donor_lock = shard_try_lock(guard->donor);
        if (guard->has_donor_lock) return;
        shard_back_off(attempts);
    }
}

/* False if the donor is busy and `waits` is not set. A lent donor keeps its own time, so that the
 * item which its suspended write uses does not expire under it. */
static bool enter_donor(struct shard *shard, struct shard *donor, bool waits,
                        struct steal_guard *guard) {
    *guard = (struct steal_guard){.donor = donor, .has_donor_lock = shard_try_lock(donor)};
    if (!guard->has_donor_lock && waits) await_donor(shard, guard);
    if (guard->has_donor_lock) shard_set_time(donor, shard->clock_ms);
    return guard->has_donor_lock || waits;
}

static void leave_donor(const struct steal_guard *guard) {
    if (guard->has_donor_lock) shard_unlock(guard->donor);
    if (guard->has_steal_lock) pthread_mutex_unlock(&guard->donor->store->steal_lock);
}

/* Returns whether it did anything. */
static bool reclaim_a_page(struct shard *donor) {
    uint64_t pages_given = donor->slab.pages_given;
    uint32_t work = 0;
    while (pages_given == donor->slab.pages_given && work < MAX_RECLAIM_WORK) {
        uint32_t step = reclaim_step(&donor->pools, donor->tick);
        if (!step) break;
        work += step;
    }
    return work != 0;
}

/* Nothing new can expire within a tick, so a search in vain is repeated only after a tick or a
 * flush. */
bool steal_by_reclaiming(struct shard *shard) {
    struct store *store = shard->store;
    uint64_t tick = shard->tick;
    uint64_t flushes = atomic_load_explicit(&store->flushes, memory_order_relaxed);
    if (shard->steal.recheck_tick == tick + 1 && shard->steal.checked_flushes == flushes)
        return false;

    for (struct shard *donor = store->shards; donor < store->shards + store->shard_count; donor++) {
        if (donor == shard || !reclaim_is_due(&donor->pools, tick)) continue;
        struct steal_guard guard;
        enter_donor(shard, donor, true, &guard);
        bool freed = reclaim_a_page(donor);
        leave_donor(&guard);
        if (freed) return true;
    }
    shard->steal.recheck_tick = tick + 1;
    shard->steal.checked_flushes = flushes;
    return false;
}

/* Only a whole page is of use to another shard. Returns whether it did anything. */
static bool evict_a_page(struct shard *donor, struct victim_filter filter) {
    uint64_t pages_given = donor->slab.pages_given;
    enum pool over_share = pools_over_share(&donor->pools);
    bool progress = false;
    while (pages_given == donor->slab.pages_given &&
           over_share == pools_over_share(&donor->pools) &&
           (reclaim_step(&donor->pools, donor->tick) || spill_or_evict(donor, filter)))
        progress = true;
    return progress;
}

/* Takes a page from the neighbour if its victim scores above `score`, which is 0 if any will do. If
 * not, the next shard becomes the neighbour. */
static bool take_from_neighbour(struct shard *shard, struct victim_filter filter, uint32_t score) {
    struct store *store = shard->store;
    struct shard *donor = &store->shards[shard->steal.neighbour];
    struct steal_guard guard;
    bool taken = false;
    if (donor != shard && enter_donor(shard, donor, !score, &guard)) {
        taken = evict_probe(&donor->pools, filter.pool) > score && evict_a_page(donor, filter);
        leave_donor(&guard);
    }
    if (!taken) shard->steal.neighbour = (shard->steal.neighbour + 1) % store->shard_count;
    return taken;
}

bool steal_if_colder(struct shard *shard, struct victim_filter filter) {
    const struct store *store = shard->store;
    uint64_t gap_bytes = (uint64_t)PAGES_BETWEEN_COMPARISONS * store->arena.page_bytes;
    if (store->shard_count == 1 ||
        shard->pools.evicted_bytes - shard->steal.compared_bytes < gap_bytes)
        return false;
    uint32_t score = evict_probe(&shard->pools, filter.pool);
    if (take_from_neighbour(shard, filter, score + score / 8)) return true;
    shard->steal.compared_bytes = shard->pools.evicted_bytes;
    return false;
}

/* A refill may offer millions of items that are worth less than any here. So a search of every
 * shard that was in vain is not repeated, within a tick, for as high a score. */
bool steal_by_evicting(struct shard *shard, struct victim_filter filter) {
    struct refusal *refusal = &shard->steal.refusals[filter.pool];
    if (refusal->recheck_tick == shard->tick + 1 && filter.above_score >= refusal->score)
        return false;
    for (uint32_t tried = 0; tried < shard->store->shard_count; tried++)
        if (take_from_neighbour(shard, filter, 0)) return true;
    if (filter.above_score) *refusal = (struct refusal){shard->tick + 1, filter.above_score};
    return false;
}
