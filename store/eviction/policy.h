/* The eviction policy of one pool: which item is worth least.
 *
 * A pool has a logical clock that ticks as bytes enter it. Each item's index slot holds the tick of
 * its last use and its freq, a saturating count of hits. Its score is its age times the weight of
 * its freq, and eviction takes the highest score in a sample. Equal weights give roughly LRU. A
 * heavy weight for freq 0 gives the short probation of S3-FIFO, which keeps scans and one-off keys
 * from displacing others.
 *
 * No fixed weights suit every load, so they adapt to ghost hits, as ARC's target does. An evicted
 * item leaves a ghost in its slot until the slot is needed. A freq whose ghosts are asked for more
 * often than the others' was evicted too soon, and its weight falls. */
#pragma once

#include "base/check.h"
#include "store/index/evict_meta.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

/* Durations on the logical clock. */
enum {
    POLICY_TICKS_PER_FILL = 256, /* while as many bytes enter as the store can hold */
    ADAPT_TICKS = 32,            /* between changes of the weights; fewer would chase bursts */

    /* Other copies hear of an item in steady use this often, and so keep it too. */
    TOUCH_NOTICE_TICKS = POLICY_TICKS_PER_FILL / 4,

    RECALL_TICKS = POLICY_TICKS_PER_FILL / 16,
};

_Static_assert(ADAPT_TICKS < POLICY_TICKS_PER_FILL, "weights change within an item's stay");
_Static_assert(2 * TOUCH_NOTICE_TICKS <= POLICY_TICKS_PER_FILL, "one lost notice loses no item");
_Static_assert(16 * POLICY_TICKS_PER_FILL <= META_TICK_MASK + 1,
               "an age wraps only after 16 fills");

/* By the item's freq when it was evicted. */
struct policy_feedback {
    uint32_t evicted[FREQ_LEVELS], ghost_hits[FREQ_LEVELS];
};

/* Shared by all shards. Any thread may call these functions. */
struct eviction_policy {
    atomic_uint tick;
    atomic_uint weights[FREQ_LEVELS];
    uint64_t tick_bytes;

    _Alignas(CACHE_LINE_BYTES) _Atomic uint64_t entered_bytes;
    pthread_mutex_t mutex; /* for the rest */
    struct policy_feedback recent;
    uint32_t adapted_tick;
};

void policy_init(struct eviction_policy *policy, uint64_t memory_bytes);
void policy_destroy(struct eviction_policy *policy);

/* Advances the clock. */
void policy_count_entered(struct eviction_policy *policy, uint64_t bytes);

/* Takes over one shard's counts, zeroes them, and adjusts the weights if that is due. */
void policy_adapt(struct eviction_policy *policy, struct policy_feedback *feedback);

/* Takes a weight that another copy has learned, unless this one has seen a fill of its own.
 * Learning anew after each restart would cost about two points of hit ratio, for two fills. */
void policy_inherit_weight(struct eviction_policy *policy, uint32_t freq, uint32_t weight);

static inline uint32_t policy_tick(const struct eviction_policy *policy) {
    return atomic_load_explicit(&policy->tick, memory_order_relaxed);
}

static inline uint32_t policy_weight(const struct eviction_policy *policy, uint32_t freq) {
    return atomic_load_explicit(&policy->weights[freq], memory_order_relaxed);
}

static inline uint32_t policy_score(const struct eviction_policy *policy, uint32_t freq,
                                    uint32_t age) {
    return (age + 1) * policy_weight(policy, freq);
}

/* A first hit raises the freq but leaves the age, because the only read of a queue's or a
 * session's item says nothing of its future. The weights decide what that freq is worth. */
static inline uint16_t policy_meta_after_hit(uint16_t meta, uint32_t tick) {
    uint32_t freq = meta_freq(meta);
    uint32_t renewed = freq ? meta ^ ((meta ^ tick) & META_TICK_MASK) : meta;
    return (uint16_t)(renewed + ((uint32_t)(freq < FREQ_LEVELS - 1) << META_FREQ_SHIFT));
}

/* A stub's hits count only while each comes within RECALL_TICKS of the last. */
static inline uint32_t policy_count_stub_hits(uint16_t meta, uint32_t tick) {
    return (meta_age(meta, tick) & (META_STUB - 1)) <= RECALL_TICKS ? meta_freq(meta) : 0;
}

static inline uint16_t policy_stub_meta_after_hit(uint16_t meta, uint32_t tick) {
    uint32_t hits = policy_count_stub_hits(meta, tick);
    return meta_of_stub(meta_pool(meta), MIN_OF(hits + 1, FREQ_LEVELS - 1), tick);
}

/* Whether one more hit makes the item hot enough to return to memory. It will have to be written
 * again, so reads that are spread over the whole disk must seldom cause that. */
static inline bool policy_recalls(uint16_t meta, uint32_t tick) {
    return policy_count_stub_hits(meta, tick) == FREQ_LEVELS - 1;
}
