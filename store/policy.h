/* Which item is worth least: the 16 bits of "standing" in each index slot, and what they mean.
 *
 * Each pool has a clock that ticks as bytes enter it. An item's standing is its rank (how often it
 * was hit, up to three) and the tick of its last use. Its score is its age times its rank's weight,
 * and eviction takes the highest score in a sample. Equal weights give roughly LRU. A heavy rank 0
 * gives the short probation of S3-FIFO, which keeps scans and one-off keys from displacing others.
 *
 * No fixed weights suit every load, so they are learned. An evicted item leaves a ghost in its slot
 * until the slot is needed. A rank whose ghosts are asked for more often than the others' was
 * evicted too soon, and gets lighter. */
#pragma once

#include "store/arena.h"
#include "store/store.h"

enum {
    STANDING_TICK_MASK = 0xfff, /* wraps after 16 times the memory has been written */
    STANDING_RANK_SHIFT = 12,
    STANDING_POOL_SHIFT = 14,
    STANDING_LIVE = 1 << 15, /* otherwise the slot is empty or a ghost */
    STANDING_MOURNED = 1,    /* in a ghost: its return has been counted */
    STANDING_KINDS = 1 << 4, /* values of the bits above the tick */
    POLICY_TICKS_PER_FILL = 256,
    RANKS = 4,
};

struct outcomes {
    uint32_t evicted[RANKS], returned[RANKS];
};

/* One pool's, shared by all shards. */
struct policy {
    atomic_uint tick;
    atomic_uint weights[RANKS];
    uint64_t tick_bytes;

    _Alignas(CACHE_LINE_BYTES) _Atomic uint64_t entered_bytes;
    pthread_mutex_t mutex; /* for the rest */
    struct outcomes recent;
    uint32_t learned_tick;
};

void policy_init(struct policy *policy, uint64_t memory_bytes);
void policy_destroy(struct policy *policy);

void policy_count_entered(struct policy *policy, uint64_t bytes);

/* Takes over one shard's counts and zeroes them. */
void policy_learn(struct policy *policy, struct outcomes *outcomes);

static inline uint32_t policy_tick(const struct policy *policy) {
    return atomic_load_explicit(&policy->tick, memory_order_relaxed);
}

static inline enum pool standing_pool(uint16_t standing) {
    return (enum pool)((standing >> STANDING_POOL_SHIFT) & 1);
}

static inline uint32_t standing_rank(uint16_t standing) {
    return (standing >> STANDING_RANK_SHIFT) & (RANKS - 1);
}

static inline uint32_t standing_age(uint16_t standing, uint32_t tick) {
    return (tick - standing) & STANDING_TICK_MASK;
}

static inline uint16_t standing_make(enum pool pool, uint32_t rank, uint32_t tick) {
    return (uint16_t)(STANDING_LIVE | (uint32_t)pool << STANDING_POOL_SHIFT |
                      rank << STANDING_RANK_SHIFT | (tick & STANDING_TICK_MASK));
}

static inline uint16_t standing_of_ghost(uint16_t standing) {
    return standing & (uint16_t)~(STANDING_LIVE | STANDING_TICK_MASK);
}

/* A first hit raises the rank but leaves the age, because the only read of a queue's or a
 * session's item says nothing of its future. The weights decide what that rank is worth. */
static inline uint16_t standing_after_hit(uint16_t standing, uint32_t tick) {
    uint32_t rank = standing_rank(standing);
    uint32_t renewed = rank ? standing ^ ((standing ^ tick) & STANDING_TICK_MASK) : standing;
    return (uint16_t)(renewed + ((uint32_t)(rank < RANKS - 1) << STANDING_RANK_SHIFT));
}
