#include "store/evict.h"

#include "store/index.h"

enum {
    SMALL_ITEM_BYTES = 512,
    SAMPLE_OF_SMALL = 32,
    SAMPLE_OF_LARGE = 128, /* a large item costs more to store, which pays for a better choice */
    MAX_SAMPLES = 8,       /* for one victim, while they hold only young items */
    MAX_BUCKETS = 16384,   /* for one victim, where the pool's items are rare */
    BATCH_VICTIMS = 8,     /* their cache misses overlap */
    BATCH_FROM_ITEMS = 4096,
    EVICTIONS_PER_LESSON = 64,
};

struct search {
    uint32_t weights[STANDING_KINDS]; /* 0 for slots that are not candidates */
    uint32_t tick, kept_ref;
    uint64_t candidates, buckets;
    uint32_t score;
    struct place best;
};

static bool has_small_items(const struct shard_pool *own) {
    return own->usage.bytes <= own->usage.items * SMALL_ITEM_BYTES;
}

static void start_search(const struct shard *shard, enum pool pool, struct search *search) {
    const struct policy *policy = &shard->store->policies[pool];
    *search = (struct search){.tick = policy_tick(policy)};
    if (shard->kept) search->kept_ref = arena_ref(shard->slab.arena, shard->kept);
    for (uint32_t rank = 0; rank < RANKS; rank++)
        search->weights[standing_make(pool, rank, 0) >> STANDING_RANK_SHIFT] =
            atomic_load_explicit(&policy->weights[rank], memory_order_relaxed);
}

static void search_bucket(struct search *search, const struct place *place) {
    const struct bucket *bucket = place->slot.bucket;
    uint32_t best = 0;
    uint32_t candidates = 0;
    for (uint32_t lane = 0; lane < BUCKET_SLOTS; lane++) {
        uint16_t standing = bucket->standings[lane];
        uint32_t weight = search->weights[standing >> STANDING_RANK_SHIFT];
        weight &= -(uint32_t)(bucket->refs[lane] != search->kept_ref);
        uint32_t score = (standing_age(standing, search->tick) + 1) * weight;
        best = MAX_OF(best, score * BUCKET_SLOTS + lane);
        candidates += weight != 0;
    }
    search->candidates += candidates;
    search->buckets++;
    if (best / BUCKET_SLOTS <= search->score) return;
    search->score = best / BUCKET_SLOTS;
    search->best = *place;
    search->best.slot.lane = best % BUCKET_SLOTS;
}

/* Only this shard's tables may be read, but the next vnode is nearly always one of its own. */
static void prefetch_next_table(const struct store *store, uint32_t vnode, uint32_t number) {
    if (number++ == store->routes[vnode].last_table) {
        if (shard_of(store, vnode + 1) != shard_of(store, vnode)) return;
        prefetch(&store->vnodes[++vnode]);
        number = 0;
    }
    const union table *table = index_table(store, vnode, number);
    const struct bucket *buckets = arena_at(&store->arena, table->ref);
    for (uint32_t i = 0; i < table->buckets; i++) prefetch(&buckets[i]);
}

/* Moves the vnode's own hand on by a bucket. False, with the hand back at the start, at the end. */
static bool next_bucket(const struct store *store, struct place *place) {
    struct vnode *state = &store->vnodes[place->vnode];
    for (; state->hand_table <= store->routes[place->vnode].last_table; state->hand_table++) {
        place->table = index_table(store, place->vnode, state->hand_table);
        if (index_table_is_live(store, place->vnode, place->table) &&
            state->hand_bucket < place->table->buckets) {
            struct bucket *buckets = arena_at(&store->arena, place->table->ref);
            if (!state->hand_bucket) prefetch_next_table(store, place->vnode, state->hand_table);
            place->slot.bucket = &buckets[state->hand_bucket++];
            return true;
        }
        state->hand_bucket = 0;
    }
    state->hand_table = state->hand_bucket = 0;
    return false;
}

/* With hash tags, a vnode's items may all be young. So a sample whose best is well below the usual
 * victim does not count, and the search goes on in the next vnode. */
static void find_victim(struct shard *shard, enum pool pool, struct search *search) {
    struct shard_pool *own = &shard->pools[pool];
    uint32_t vnodes = shard_vnode_count(shard);
    uint64_t sample = has_small_items(own) ? SAMPLE_OF_SMALL : SAMPLE_OF_LARGE;
    search->candidates = search->buckets = search->score = 0;
    for (uint32_t moves = 0, samples = 1; moves <= MAX_OF(vnodes, (uint32_t)MAX_SAMPLES); moves++) {
        struct place place = {.vnode = shard->first_vnode + own->hand_vnode};
        while (shard->store->vnodes[place.vnode].usage[pool].items &&
               next_bucket(shard->store, &place)) {
            search_bucket(search, &place);
            if (search->candidates >= own->usage.items) return;
            if (search->score && search->buckets >= MAX_BUCKETS) return;
            if (search->candidates < sample * samples) continue;
            if (search->score * 8 >= own->typical_score * 7 || samples++ == MAX_SAMPLES) return;
            break;
        }
        own->hand_vnode = (own->hand_vnode + 1) & (vnodes - 1);
    }
}

uint32_t evict_probe(struct shard *shard, enum pool pool) {
    if (!shard->pools[pool].usage.items) return 0;
    struct search search;
    start_search(shard, pool, &search);
    find_victim(shard, pool, &search);
    return search.score;
}

static void count_eviction(struct shard *shard, enum pool pool, const struct search *search) {
    struct shard_pool *own = &shard->pools[pool];
    own->typical_score = (own->typical_score * 15 + search->score) / 16;
    own->outcomes.evicted[standing_rank(*slot_standing(search->best.slot))]++;
    relaxed_add(&own->evictions, 1);
    if (own->evictions % EVICTIONS_PER_LESSON == 0)
        policy_learn(&shard->store->policies[pool], &own->outcomes);
}

bool evict_some(struct shard *shard, enum pool pool) {
    struct shard_pool *own = &shard->pools[pool];
    if (!own->usage.items) return false;
    struct search search;
    start_search(shard, pool, &search);

    struct item *victims[BATCH_VICTIMS];
    uint32_t count = 0;
    bool in_batch = own->usage.items >= BATCH_FROM_ITEMS && has_small_items(own);
    do {
        find_victim(shard, pool, &search);
        if (!search.score) break;
        struct item *victim = arena_at(shard->slab.arena, *slot_ref(search.best.slot));
        item_prefetch(victim); /* all of it, since a new item will take its place */
        prefetch(arena_page_of(shard->slab.arena, victim));
        victims[count++] = victim;
        count_eviction(shard, pool, &search);
        index_remove(shard, &search.best, true);
    } while (in_batch && count < BATCH_VICTIMS);

    uint64_t bytes_before = own->usage.bytes;
    for (uint32_t i = 0; i < count; i++) {
        shard_count_out(shard, victims[i], pool);
        item_free(&shard->slab, victims[i]);
    }
    shard->evicted_bytes += bytes_before - own->usage.bytes;
    return count != 0;
}
