/* A shard's most requested keys: the Space-Saving algorithm, over a sample of its requests. */
#pragma once

#include "base/random.h"
#include "store/store.h"

enum { HOT_KEYS_TRACKED = 64, MEAN_SAMPLE_GAP = 64 };

/* A zeroed one is empty and valid. */
struct hot_keys {
    uint64_t halved_ms;
    uint64_t hashes[HOT_KEYS_TRACKED];
    uint32_t counts[HOT_KEYS_TRACKED];
    uint32_t inherited[HOT_KEYS_TRACKED]; /* the part of a count that came from displaced keys */
    struct hot_key keys[HOT_KEYS_TRACKED];
};

/* Counts one sampled request, and returns how many requests later the next should be taken. */
uint32_t hot_keys_sample(struct hot_keys *hot, const struct key *key, struct random *random);

/* Halves the counts once for each half-life that has passed. */
void hot_keys_decay(struct hot_keys *hot, uint64_t now_ms);

/* Merges the keys into a sorted list of `count` keys, and returns its new length. */
size_t hot_keys_merge(const struct hot_keys *hot, struct hot_key *list, size_t count,
                      size_t capacity);
