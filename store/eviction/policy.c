#include "store/eviction/policy.h"

#include "base/check.h"

enum {
    WEIGHT_MIN = 16,
    WEIGHT_MAX = 256,
    DECISIVE_RATIO = 8,
};

static const unsigned initial_weights[FREQ_LEVELS] = {64, 64, 32, 32};

void policy_init(struct eviction_policy *policy, uint64_t memory_bytes) {
    *policy = (struct eviction_policy){.tick_bytes = memory_bytes / POLICY_TICKS_PER_FILL,
                                       .mutex = PTHREAD_MUTEX_INITIALIZER};

    CHECK(policy->tick_bytes);
    for (int freq = 0; freq < FREQ_LEVELS; freq++)
        atomic_init(&policy->weights[freq], initial_weights[freq]);
}

void policy_destroy(struct eviction_policy *policy) {
    pthread_mutex_destroy(&policy->mutex);
}

void policy_count_entered(struct eviction_policy *policy, uint64_t bytes) {
    uint64_t before =
        atomic_fetch_add_explicit(&policy->entered_bytes, bytes, memory_order_relaxed);
    uint64_t ticks = (before + bytes) / policy->tick_bytes - before / policy->tick_bytes;
    if (ticks) atomic_fetch_add_explicit(&policy->tick, (unsigned)ticks, memory_order_relaxed);
}

/* Moves each weight a step, if its freq's share of the ghost hits differs from its share of the
 * evictions by more than one standard deviation. Steps are small. But rates that are far apart mean
 * that the load has changed, and a weight then goes back towards its initial value in large steps.
 */
static void adjust_weights(struct eviction_policy *policy) {
    const struct policy_feedback *recent = &policy->recent;
    double evicted = 0;
    double ghost_hits = 0;
    for (int freq = 0; freq < FREQ_LEVELS; freq++) {
        evicted += recent->evicted[freq];
        ghost_hits += recent->ghost_hits[freq];
    }
    for (int freq = 0; freq < FREQ_LEVELS && evicted > 0; freq++) {
        double share = recent->evicted[freq] / evicted;
        double excess = recent->ghost_hits[freq] - share * ghost_hits;
        if (excess * excess <= ghost_hits * share * (1 - share) + 1) continue;
        unsigned weight = atomic_load_explicit(&policy->weights[freq], memory_order_relaxed);
        double own = recent->ghost_hits[freq] * (1 - share);
        double others = (ghost_hits - recent->ghost_hits[freq]) * share;
        bool decisive = own > DECISIVE_RATIO * others || others > DECISIVE_RATIO * own;
        bool reverts = excess > 0 ? weight > initial_weights[freq] : weight < initial_weights[freq];
        unsigned step = weight / (decisive && reverts ? 4 : 16);
        weight = excess > 0 ? MAX_OF(weight - step, WEIGHT_MIN) : MIN_OF(weight + step, WEIGHT_MAX);
        atomic_store_explicit(&policy->weights[freq], weight, memory_order_relaxed);
    }
}

void policy_adapt(struct eviction_policy *policy, struct policy_feedback *feedback) {
    struct policy_feedback *recent = &policy->recent;
    pthread_mutex_lock(&policy->mutex);
    for (int freq = 0; freq < FREQ_LEVELS; freq++) {
        recent->evicted[freq] += feedback->evicted[freq];
        recent->ghost_hits[freq] += feedback->ghost_hits[freq];
    }
    if (policy_tick(policy) - policy->adapted_tick >= ADAPT_TICKS) {
        policy->adapted_tick = policy_tick(policy);
        adjust_weights(policy);
        for (int freq = 0; freq < FREQ_LEVELS; freq++) {
            recent->evicted[freq] -= (recent->evicted[freq] + 3) / 4;
            recent->ghost_hits[freq] -= (recent->ghost_hits[freq] + 3) / 4;
        }
    }
    pthread_mutex_unlock(&policy->mutex);
    *feedback = (struct policy_feedback){0};
}

void policy_inherit_weight(struct eviction_policy *policy, uint32_t freq, uint32_t weight) {
    if (policy_tick(policy) < POLICY_TICKS_PER_FILL && weight >= WEIGHT_MIN &&
        weight <= WEIGHT_MAX && weight != policy_weight(policy, freq))
        atomic_store_explicit(&policy->weights[freq], weight, memory_order_relaxed);
}
