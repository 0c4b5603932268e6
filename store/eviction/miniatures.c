#include "store/eviction/miniatures.h"

#include "base/relaxed.h"

#include <stdlib.h>

enum {
    KEYS_OF_STORE = 8192,
    LEAST_KEYS_OF_SHARD = 1024,
    MEMORY_BYTES_PER_KEY = 1024, /* a small store has a smaller table */
    FIRST_SAMPLE_GAP = 32,       /* N, at least; a denser sample would cost too much */
    LARGE_ITEM_BYTES = 16 << 10, /* at first, N is such that these would fill the table */
    CANDIDATES = 16,             /* for one victim */
};

struct sampled_key {
    uint64_t hash;
    struct sampled_item item;
    uint16_t places[MINIATURES]; /* one more than its slot in each, or 0 */
    uint16_t next;               /* in its chain, or among the free */
    uint8_t flushes;             /* of its vnode, when it was stored */
    bool awaits_refill;          /* the real shard has missed it, so its next write is no news */
};

struct miniature_slot {
    uint16_t key, meta;
};

void miniatures_init(struct miniatures *set, const struct eviction_policy *policies,
                     uint64_t memory_bytes, uint32_t shards, uint32_t vnodes) {
    uint32_t capacity = MAX_OF(KEYS_OF_STORE / shards, (uint32_t)LEAST_KEYS_OF_SHARD);
    while (capacity > memory_bytes / MEMORY_BYTES_PER_KEY) capacity /= 2;
    uint64_t gap = FIRST_SAMPLE_GAP;
    while (gap * capacity * LARGE_ITEM_BYTES < 4 * memory_bytes / shards) gap *= 2;
    *set = (struct miniatures){.sample_mask = gap - 1,
                               .policies = policies,
                               .keys = must_calloc(capacity + 1, sizeof *set->keys),
                               .chains = must_calloc(capacity, sizeof *set->chains),
                               .flushes = must_calloc(vnodes, sizeof *set->flushes),
                               .capacity = capacity};
    for (int size = 0; size < MINIATURES; size++)
        set->all[size].slots = must_calloc(capacity, sizeof *set->all[size].slots);
}

void miniatures_destroy(struct miniatures *set) {
    for (int size = 0; size < MINIATURES; size++) free(set->all[size].slots);
    free(set->flushes);
    free(set->chains);
    free(set->keys);
}

static uint16_t *chain_of(const struct miniatures *set, uint64_t hash) {
    return &set->chains[(hash >> 32) & (set->capacity - 1)];
}

static bool is_held(const struct sampled_key *key) {
    for (int size = 0; size < MINIATURES; size++)
        if (key->places[size]) return true;
    return false;
}

static bool is_dead(const struct miniatures *set, const struct sampled_key *key) {
    return key->item.deadline <= set->now || key->flushes != set->flushes[key->item.vnode];
}

/* The key must be in that miniature. It is forgotten once it is in none. */
static void take_out(struct miniatures *set, int size, struct sampled_key *key) {
    struct miniature *miniature = &set->all[size];
    struct miniature_slot last = miniature->slots[--miniature->count];
    miniature->slots[key->places[size] - 1] = last;
    set->keys[last.key].places[size] = key->places[size];
    key->places[size] = 0;
    miniature->bytes -= key->item.bytes;
    if (is_held(key)) return;
    uint16_t *link = chain_of(set, key->hash);
    while (&set->keys[*link] != key) link = &set->keys[*link].next;
    uint16_t index = *link;
    *link = key->next;
    key->next = (uint16_t)set->first_free;
    set->first_free = index;
}

static void forget(struct miniatures *set, struct sampled_key *key) {
    for (int size = 0; size < MINIATURES; size++)
        if (key->places[size]) take_out(set, size, key);
}

static inline struct sampled_key *find(struct miniatures *set, uint64_t hash) {
    for (uint16_t at = *chain_of(set, hash); at; at = set->keys[at].next) {
        struct sampled_key *key = &set->keys[at];
        if (key->hash != hash) continue;
        if (!is_dead(set, key)) return key;
        forget(set, key);
        break;
    }
    return NULL;
}

/* Dead keys go first. Only if that frees little are fewer keys sampled. */
static void make_room_in_table(struct miniatures *set) {
    for (;; set->sample_mask = (set->sample_mask * 2) + 1) {
        uint32_t freed = 0;
        for (struct sampled_key *key = set->keys + 1; key <= set->keys + set->used; key++) {
            if (is_held(key) && (is_dead(set, key) || !miniatures_want(set, key->hash)))
                forget(set, key);
            freed += !is_held(key);
        }
        if (freed >= set->capacity / 4) return;
    }
}

static struct sampled_key *add_key(struct miniatures *set, uint64_t hash) {
    if (!set->first_free && set->used == set->capacity) make_room_in_table(set);
    if (!miniatures_want(set, hash)) return NULL;
    uint32_t index = set->first_free ? set->first_free : ++set->used;
    struct sampled_key *key = &set->keys[index];
    if (set->first_free) set->first_free = key->next;
    *key = (struct sampled_key){.hash = hash, .next = *chain_of(set, hash)};
    *chain_of(set, hash) = (uint16_t)index;
    return key;
}

static struct sampled_key *choose_victim(struct miniatures *set,
                                         const struct miniature *miniature) {
    struct sampled_key *victim = NULL;
    uint32_t highest = 0;
    uint64_t bits = random_next(&set->random);
    for (uint32_t i = 0, at = (uint32_t)bits; i < CANDIDATES; i++, at += (uint32_t)(bits >> 32)) {
        struct miniature_slot slot = miniature->slots[((uint64_t)at * miniature->count) >> 32];
        struct sampled_key *key = &set->keys[slot.key];
        if (is_dead(set, key)) return key;
        uint32_t score = policy_score(&set->policies[meta_pool(slot.meta)], meta_freq(slot.meta),
                                      meta_age(slot.meta, miniature->tick));
        if (score <= highest) continue;
        highest = score;
        victim = key;
    }
    return victim;
}

static uint64_t limit_of(const struct miniatures *set, int size) {
    return (set->full_bytes << size) / 2 / (set->sample_mask + 1);
}

static void put_in(struct miniatures *set, int size, struct sampled_key *key) {
    struct miniature *miniature = &set->all[size];
    miniature->slots[miniature->count++] = (struct miniature_slot){
        (uint16_t)(key - set->keys), meta_make(key->item.pool, 0, miniature->tick)};
    key->places[size] = (uint16_t)miniature->count;
    miniature->bytes += key->item.bytes;
    uint64_t tick_bytes = (limit_of(set, size) / POLICY_TICKS_PER_FILL) + 1;
    miniature->entered_bytes += key->item.bytes;
    miniature->tick += (uint32_t)(miniature->entered_bytes / tick_bytes);
    miniature->entered_bytes %= tick_bytes;
}

bool miniatures_use(struct miniatures *set, uint64_t hash, bool is_get, bool is_real_hit) {
    struct sampled_key *key = find(set, hash);
    bool is_in_all = true;
    for (int size = 0; size < MINIATURES; size++) {
        struct miniature *miniature = &set->all[size];
        if (key && key->places[size]) {
            uint16_t *meta = &miniature->slots[key->places[size] - 1].meta;
            *meta = policy_meta_after_hit(*meta, miniature->tick);
        } else {
            is_in_all = false;
            if (is_get) relaxed_add(&miniature->misses, (int64_t)set->sample_mask + 1);
        }
    }
    if (key) key->awaits_refill = !is_real_hit;
    return is_in_all;
}

void miniatures_put(struct miniatures *set, uint64_t hash, const struct sampled_item *item) {
    struct sampled_key *key = find(set, hash);
    if (!key && !(key = add_key(set, hash))) return;
    bool renews = key->item.token != item->token && !key->awaits_refill;
    uint32_t old_bytes = key->item.bytes;
    key->item = *item;
    key->flushes = set->flushes[item->vnode];
    key->awaits_refill = false;
    for (int size = 0; size < MINIATURES; size++) {
        struct miniature *miniature = &set->all[size];
        if (!key->places[size]) {
            put_in(set, size, key);
            continue;
        }
        miniature->bytes = miniature->bytes - old_bytes + item->bytes;
        uint16_t *meta = &miniature->slots[key->places[size] - 1].meta;
        if (renews) *meta = meta_make(item->pool, meta_freq(*meta), miniature->tick);
    }
    for (int size = 0; size < MINIATURES; size++)
        for (uint64_t limit = limit_of(set, size); set->all[size].bytes > limit;)
            take_out(set, size, choose_victim(set, &set->all[size]));
}

void miniatures_delete(struct miniatures *set, uint64_t hash) {
    struct sampled_key *key = find(set, hash);
    if (key) forget(set, key);
}
