#include "store/hot_keys.h"

#include "base/check.h"
#include "store/timers.h"

#include <string.h>

enum { MIN_REPORTED_SAMPLES = 2 };

NOINLINE uint32_t hot_keys_sample(struct hot_keys *hot, const struct key *key,
                                  struct random *random) {
    size_t at = 0;
    while (at < HOT_KEYS_TRACKED && hot->hashes[at] != key->hash) at++;
    if (at == HOT_KEYS_TRACKED) {
        uint32_t least = UINT32_MAX;
        for (size_t i = 0; i < HOT_KEYS_TRACKED; i++) least = MIN_OF(least, hot->counts[i]);
        for (at = 0; hot->counts[at] != least;) at++;
        hot->hashes[at] = key->hash;
        hot->inherited[at] = least;
        hot->keys[at].size = key->size;
        memcpy(hot->keys[at].data, key->data, key->size);
    }
    hot->counts[at]++;

    /* A random gap, so that no cycle of requests hides from the sample. */
    return 1 + random_below(random, 2 * MEAN_SAMPLE_GAP - 1);
}

void hot_keys_decay(struct hot_keys *hot, uint64_t now_ms) {
    if (now_ms < hot->halved_ms + HOT_KEY_HALF_LIFE_MS) return;
    uint64_t halvings = MIN_OF((now_ms - hot->halved_ms) / HOT_KEY_HALF_LIFE_MS, 31);
    hot->halved_ms = now_ms;
    for (size_t i = 0; i < HOT_KEYS_TRACKED; i++) {
        hot->counts[i] >>= halvings;
        hot->inherited[i] >>= halvings;
    }
}

size_t hot_keys_merge(const struct hot_keys *hot, struct hot_key *list, size_t count,
                      size_t capacity) {
    for (size_t i = 0; i < HOT_KEYS_TRACKED; i++) {
        uint64_t samples = hot->counts[i] - hot->inherited[i];
        uint64_t requests = samples * MEAN_SAMPLE_GAP;
        size_t at = count;
        while (at && list[at - 1].requests < requests) at--;
        if (samples < MIN_REPORTED_SAMPLES || at == capacity) continue;
        count = MIN_OF(count + 1, capacity);
        memmove(&list[at + 1], &list[at], (count - 1 - at) * sizeof *list);
        list[at] = hot->keys[i];
        list[at].requests = requests;
    }
    return count;
}
