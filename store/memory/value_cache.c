#include "store/memory/value_cache.h"

#include "base/check.h"

#include <stdlib.h>

enum {
    BYTES_PER_SLOT = 256,
    BLOB_OVERHEAD_BYTES = 64, /* its header and the heap's */
    WAYS = CACHE_LINE_BYTES / sizeof(struct cached_value),
    MAX_CREDIT = 3,
};

void value_cache_open(struct value_cache *cache, uint64_t bytes) {
    uint32_t count = (uint32_t)(bytes / BYTES_PER_SLOT / WAYS * WAYS);
    CHECK(count && !cache->slots);
    *cache = (struct value_cache){.slots = must_calloc_aligned(count, sizeof *cache->slots),
                                  .slot_count = count,
                                  .free_bytes = bytes - count * sizeof *cache->slots};
}

void value_cache_close(struct value_cache *cache) {
    for (uint32_t i = 0; i < cache->slot_count; i++) blob_drop(cache->slots[i].blob);
    free(cache->slots);
    *cache = (struct value_cache){0};
}

static struct cached_value *set_for(const struct value_cache *cache, uint32_t ref) {
    uint32_t scrambled = ref * 0x9e3779b1U;
    return &cache->slots[((uint64_t)scrambled * cache->slot_count >> 32) / WAYS * WAYS];
}

static struct cached_value *find_slot(const struct value_cache *cache, uint32_t ref) {
    struct cached_value *set = set_for(cache, ref);
    for (struct cached_value *slot = set; slot < set + WAYS; slot++)
        if (slot->ref == ref) return slot;
    return NULL;
}

/* An empty one, or else the one with the least credit. */
static struct cached_value *choose_slot(const struct value_cache *cache, uint32_t ref) {
    struct cached_value *set = set_for(cache, ref);
    struct cached_value *best = set;
    for (struct cached_value *slot = set; slot < set + WAYS && best->blob; slot++)
        if (!slot->blob || slot->credit < best->credit) best = slot;
    return best;
}

static uint64_t cost_of(const struct blob *blob) {
    return blob->pieces[0].iov_len + BLOB_OVERHEAD_BYTES;
}

static void empty_slot(struct value_cache *cache, struct cached_value *slot) {
    cache->free_bytes += cost_of(slot->blob);
    blob_drop(slot->blob);
    *slot = (struct cached_value){0};
}

static void challenge(struct value_cache *cache, struct cached_value *slot) {
    if (slot->credit)
        slot->credit--;
    else if (slot->blob)
        empty_slot(cache, slot);
}

struct blob *value_cache_find(struct value_cache *cache, uint32_t ref) {
    struct cached_value *slot = find_slot(cache, ref);
    if (!slot) return NULL;
    if (slot->credit < MAX_CREDIT) slot->credit++;
    return slot->blob;
}

/* The hand passes at most the slots that stand for four times the newcomer's bytes. */
void value_cache_offer(struct value_cache *cache, uint32_t ref, struct blob *blob) {
    struct cached_value *slot = choose_slot(cache, ref);
    uint64_t cost = cost_of(blob);
    challenge(cache, slot);
    if (slot->blob) return;
    for (uint64_t steps = 4 * (cost / BYTES_PER_SLOT + 1); cache->free_bytes < cost; steps--) {
        if (!steps) return;
        challenge(cache, &cache->slots[cache->hand]);
        if (++cache->hand == cache->slot_count) cache->hand = 0;
    }
    cache->free_bytes -= cost;
    *slot = (struct cached_value){.ref = ref, .blob = blob_hold(blob)};
}

void value_cache_forget(struct value_cache *cache, uint32_t ref) {
    struct cached_value *slot = find_slot(cache, ref);
    if (slot) empty_slot(cache, slot);
}
