#include "store/eviction/evict.h"

enum {
    SMALL_ITEM_BYTES = 512,
    SAMPLE_OF_SMALL = 32,
    SAMPLE_OF_LARGE = 128, /* a large item costs more to store, which pays for a better choice */
    SAMPLE_FOR_DISK = 8,
    MAX_SAMPLES = 8,     /* for one victim, while they hold only young items */
    MAX_BUCKETS = 16384, /* for one victim, where the pool's items are rare */
    BATCH_VICTIMS = 8,   /* their cache misses overlap */
    BATCH_FROM_ITEMS = 4096,
    EVICTIONS_PER_FEEDBACK = 64,
};

struct victim_search {
    uint32_t weights[META_KINDS]; /* 0 for slots that are not candidates */
    uint32_t tick, in_use_ref, sample;
    uint64_t candidates, buckets;
    uint32_t score;
    struct index_place best;
};

static uint64_t count_candidates(const struct shard_pool *own) {
    return own->usage.items - own->stubs;
}

static bool has_small_items(const struct shard_pool *own) {
    return own->usage.bytes <= own->usage.items * SMALL_ITEM_BYTES;
}

static void start_search(const struct pools_shard *shard, enum pool pool,
                         struct victim_search *search) {
    const struct eviction_policy *policy = &shard->shared->policies[pool];
    *search = (struct victim_search){
        .tick = policy_tick(policy),
        .sample = has_small_items(&shard->own[pool]) ? SAMPLE_OF_SMALL : SAMPLE_OF_LARGE};
    if (shard->in_use) search->in_use_ref = arena_ref(shard->slab->arena, shard->in_use);
    for (uint32_t freq = 0; freq < FREQ_LEVELS; freq++)
        search->weights[meta_make(pool, freq, 0) >> META_FREQ_SHIFT] = policy_weight(policy, freq);
}

static void search_bucket(struct victim_search *search, const struct index_place *place) {
    const struct bucket *bucket = place->slot.bucket;
    uint32_t best = 0;
    uint32_t candidates = 0;
    for (uint32_t offset = 0; offset < BUCKET_SLOTS; offset++) {
        uint16_t meta = bucket->metas[offset];
        uint32_t weight = search->weights[meta >> META_FREQ_SHIFT];
        weight &= -(uint32_t)(bucket->refs[offset] != search->in_use_ref);
        uint32_t score = (meta_age(meta, search->tick) + 1) * weight;
        best = MAX_OF(best, score * BUCKET_SLOTS + offset);
        candidates += weight != 0;
    }
    search->candidates += candidates;
    search->buckets++;
    if (best / BUCKET_SLOTS <= search->score) return;
    search->score = best / BUCKET_SLOTS;
    search->best = *place;
    search->best.slot.offset = best % BUCKET_SLOTS;
}

/* With hash tags, a vnode's items may all be young. So a sample whose best score is well below the
 * usual victim's does not count, and the search goes on in the next vnode. */
static void find_victim(struct pools_shard *shard, enum pool pool, struct victim_search *search) {
    struct shard_pool *own = &shard->own[pool];
    uint32_t vnodes = shard->index->vnode_count;
    search->candidates = search->buckets = search->score = 0;
    for (uint32_t moves = 0, samples = 1; moves <= MAX_OF(vnodes, (uint32_t)MAX_SAMPLES); moves++) {
        struct index_place place = {.vnode = shard->index->first_vnode + own->hand_vnode};
        const struct index_vnode *vnode = &shard->index->index->vnodes[place.vnode];
        while (vnode->usage[pool].items > vnode->stubs[pool] &&
               index_advance_hand(shard->index, &place)) {
            if (UNLIKELY(own->stubs) && !bucket_has_live_slot(place.slot.bucket)) continue;
            search_bucket(search, &place);
            if (search->candidates >= count_candidates(own)) return;
            if (search->score && search->buckets >= MAX_BUCKETS) return;
            if (search->candidates < (uint64_t)search->sample * samples) continue;
            if (search->score * 8 >= own->typical_score * 7 || samples++ == MAX_SAMPLES) return;
            break;
        }
        own->hand_vnode = (own->hand_vnode + 1) & (vnodes - 1);
    }
}

uint32_t evict_probe(struct pools_shard *shard, enum pool pool) {
    if (!count_candidates(&shard->own[pool])) return 0;
    struct victim_search search;
    start_search(shard, pool, &search);
    find_victim(shard, pool, &search);
    return search.score;
}

static void note_score(struct shard_pool *own, uint32_t score) {
    own->typical_score = (own->typical_score * 15 + score) / 16;
}

bool evict_choose_for_disk(struct pools_shard *shard, enum pool pool, struct index_place *place) {
    if (!count_candidates(&shard->own[pool])) return false;
    struct victim_search search;
    start_search(shard, pool, &search);
    search.sample = SAMPLE_FOR_DISK;
    find_victim(shard, pool, &search);
    note_score(&shard->own[pool], search.score);
    *place = search.best;
    return search.score != 0;
}

static void count_eviction(struct pools_shard *shard, enum pool pool,
                           const struct victim_search *search) {
    struct shard_pool *own = &shard->own[pool];
    note_score(own, search->score);
    own->feedback.evicted[meta_freq(*slot_meta(search->best.slot))]++;
    relaxed_add(&own->evictions, 1);
    if (own->evictions % EVICTIONS_PER_FEEDBACK == 0)
        policy_adapt(&shard->shared->policies[pool], &own->feedback);
}

COLD static void report_eviction(struct pools_shard *shard, const struct item *item) {
    char buffer[KEY_MAX_BYTES];
    struct key key = item_is_stub(item) ? index_key_of(shard->index->index, item)
                                        : item_key(shard->slab->prefixes, item, buffer);
    if (shard->victims.events && key.size) trail_add(&shard->victims, &key, 0, shard->now_ms);
    pools_report_loss(shard->shared, &key);
}

static void count_victim(struct pools_shard *shard, const struct item *victim) {
    if (UNLIKELY(shard->shared->evicted || shard->victims.events)) report_eviction(shard, victim);
    relaxed_add(&shard->evicted_unfetched, !victim->fetched);
    relaxed_add(&shard->evicted_with_ttl, victim->deadline != DEADLINE_NEVER);
}

void evict_item(struct pools_shard *shard, const struct index_place *place) {
    struct item *victim = arena_at(shard->slab->arena, *slot_ref(place->slot));
    if (item_is_stub(victim)) {
        disk_count(shard->slab->disk, DISK_RECORDS_EVICTED, 1);
        disk_count(shard->slab->disk, DISK_BYTES_EVICTED,
                   disk_size_of_code(stub_size_code(victim)));
    }
    relaxed_add(&shard->own[meta_pool(*slot_meta(place->slot))].evictions, 1);
    count_victim(shard, victim);
    pools_remove_item(shard, victim, place);
}

bool evict_stub(struct pools_shard *shard, enum pool pool) {
    struct shard_pool *own = &shard->own[pool];
    uint32_t vnodes = shard->index->vnode_count;
    for (uint32_t moves = 0; own->stubs && moves <= vnodes; moves++) {
        struct index_place place = {.vnode = shard->index->first_vnode + own->hand_vnode};
        while (shard->index->index->vnodes[place.vnode].stubs[pool] &&
               index_advance_hand(shard->index, &place))
            for (place.slot.offset = 0; place.slot.offset < BUCKET_SLOTS; place.slot.offset++) {
                uint16_t meta = *slot_meta(place.slot);
                if (!meta_is_stub(meta) || meta_pool(meta) != pool ||
                    arena_at(shard->slab->arena, *slot_ref(place.slot)) == shard->in_use)
                    continue;
                evict_item(shard, &place);
                return true;
            }
        own->hand_vnode = (own->hand_vnode + 1) & (vnodes - 1);
    }
    return false;
}

bool evict_some(struct pools_shard *shard, struct victim_filter filter) {
    enum pool pool = filter.pool;
    struct shard_pool *own = &shard->own[pool];
    if (!count_candidates(own)) return false;
    bool overflows = pool == POOL_PERSISTENT && pools_over_share(shard) == POOL_PERSISTENT;
    struct victim_search search;
    start_search(shard, pool, &search);

    struct item *victims[BATCH_VICTIMS];
    uint32_t count = 0;
    bool in_batch = count_candidates(own) >= BATCH_FROM_ITEMS && has_small_items(own);
    do {
        find_victim(shard, pool, &search);
        if (search.score <= filter.above_score) break;
        struct item *victim = arena_at(shard->slab->arena, *slot_ref(search.best.slot));
        item_prefetch(victim); /* all of it, since a new item will take its chunk */
        prefetch(arena_page_of(shard->slab->arena, victim));
        victims[count++] = victim;
        count_eviction(shard, pool, &search);
        index_remove(shard->index, &search.best, true);
    } while (in_batch && count < BATCH_VICTIMS);

    if (count)
        relaxed_store(&shard->last_eviction,
                      (uint64_t)shard->second << 32 | item_idle_at(victims[0], shard->second));
    uint64_t bytes_before = own->usage.bytes;
    for (uint32_t i = 0; i < count; i++) {
        count_victim(shard, victims[i]);
        pools_count_out(shard, victims[i], pool);
        item_free(shard->slab, victims[i]);
    }
    shard->evicted_bytes += bytes_before - own->usage.bytes;
    if (overflows) relaxed_add(&shard->persistent_overflows, count);
    if (filter.for_refill) relaxed_add(&shard->refill_drops, count);
    return count != 0;
}
