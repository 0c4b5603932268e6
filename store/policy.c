#include "store/policy.h"

#include "base/check.h"

enum {
    WEIGHT_MIN = 16,

    WEIGHT_MAX = 256,
    LESSON_TICKS = 32, /* shorter lessons chase bursts */
    DECISIVE_RATIO = 8,
};

static const unsigned first_weights[RANKS] = {64, 64, 32, 32};

void policy_init(struct policy *policy, uint64_t memory_bytes) {
    *policy = (struct policy){.tick_bytes = memory_bytes / POLICY_TICKS_PER_FILL,
                              .mutex = PTHREAD_MUTEX_INITIALIZER};

    for (int rank = 0; rank < RANKS; rank++)
        atomic_init(&policy->weights[rank], first_weights[rank]);
}

void policy_destroy(struct policy *policy) {
    pthread_mutex_destroy(&policy->mutex);
}

void policy_count_entered(struct policy *policy, uint64_t bytes) {
    uint64_t before =
        atomic_fetch_add_explicit(&policy->entered_bytes, bytes, memory_order_relaxed);
    uint64_t ticks = (before + bytes) / policy->tick_bytes - before / policy->tick_bytes;
    if (ticks) atomic_fetch_add_explicit(&policy->tick, (unsigned)ticks, memory_order_relaxed);
}

/* Moves each weight a step, if its rank's returns differ from its share by more than chance.
 * Learning is slow, but rates that are far apart mean that the load has changed, and undo it fast.
 */
static void adjust_weights(struct policy *policy) {
    const struct outcomes *recent = &policy->recent;
    double evicted = 0;
    double returned = 0;
    for (int rank = 0; rank < RANKS; rank++) {
        evicted += recent->evicted[rank];
        returned += recent->returned[rank];
    }
    for (int rank = 0; rank < RANKS && evicted > 0; rank++) {
        double share = recent->evicted[rank] / evicted;
        double excess = recent->returned[rank] - share * returned;
        if (excess * excess <= returned * share * (1 - share) + 1) continue;
        unsigned weight = atomic_load_explicit(&policy->weights[rank], memory_order_relaxed);
        double own = recent->returned[rank] * (1 - share);
        double others = (returned - recent->returned[rank]) * share;
        bool decisive = own > DECISIVE_RATIO * others || others > DECISIVE_RATIO * own;
        bool unlearns = excess > 0 ? weight > first_weights[rank] : weight < first_weights[rank];
        unsigned step = weight / (decisive && unlearns ? 4 : 16);
        weight = excess > 0 ? MAX_OF(weight - step, WEIGHT_MIN) : MIN_OF(weight + step, WEIGHT_MAX);
        atomic_store_explicit(&policy->weights[rank], weight, memory_order_relaxed);
    }
}

void policy_learn(struct policy *policy, struct outcomes *outcomes) {
    struct outcomes *recent = &policy->recent;
    pthread_mutex_lock(&policy->mutex);
    for (int rank = 0; rank < RANKS; rank++) {
        recent->evicted[rank] += outcomes->evicted[rank];
        recent->returned[rank] += outcomes->returned[rank];
    }
    if (policy_tick(policy) - policy->learned_tick >= LESSON_TICKS) {
        policy->learned_tick = policy_tick(policy);
        adjust_weights(policy);
        for (int rank = 0; rank < RANKS; rank++) {
            recent->evicted[rank] -= (recent->evicted[rank] + 3) / 4;
            recent->returned[rank] -= (recent->returned[rank] + 3) / 4;
        }
    }
    pthread_mutex_unlock(&policy->mutex);
    *outcomes = (struct outcomes){0};
}
