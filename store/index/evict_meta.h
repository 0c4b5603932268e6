/* The 16 bits of eviction metadata in each index slot, which let eviction choose a victim without
 * touching any item:
 *
 *     live (1) | pool (1) | freq (2) | tick (12)
 *
 * `freq` is how often the item was hit, up to three. `tick` is the time of its last use, on its
 * pool's logical clock (store/eviction/policy.h). A ghost, which is the slot of an evicted item,
 * is not live and keeps only its pool and freq. Nor is a stub, whose item is on disk. It has the
 * tick's top bit set, and its freq counts the hits that came in quick succession. */
#pragma once

#include "store/pool.h"

#include <stdbool.h>
#include <stdint.h>

enum {
    META_TICK_MASK = 0xfff,
    META_FREQ_SHIFT = 12,
    META_POOL_SHIFT = 14,
    META_LIVE = 1 << 15, /* otherwise the slot is empty or a ghost */
    META_STUB = 1 << 11, /* in a slot that is not live: it holds a stub after all */
    META_GHOST_HIT = 1,  /* in a ghost: a request for its key has been counted */
    META_KINDS = 1 << 4, /* values of the bits above the tick */
    FREQ_LEVELS = 4,
};

_Static_assert(FREQ_LEVELS == 1 << (META_POOL_SHIFT - META_FREQ_SHIFT), "a freq fills its bits");
_Static_assert(POOL_COUNT == 2, "a pool is one bit");

static inline enum pool meta_pool(uint16_t meta) {
    return (enum pool)((meta >> META_POOL_SHIFT) & 1);
}

static inline uint32_t meta_freq(uint16_t meta) {
    return (meta >> META_FREQ_SHIFT) & (FREQ_LEVELS - 1);
}

static inline uint32_t meta_age(uint16_t meta, uint32_t tick) {
    return (tick - meta) & META_TICK_MASK;
}

static inline uint16_t meta_make(enum pool pool, uint32_t freq, uint32_t tick) {
    return (uint16_t)(META_LIVE | (uint32_t)pool << META_POOL_SHIFT | freq << META_FREQ_SHIFT |
                      (tick & META_TICK_MASK));
}

static inline uint16_t meta_of_ghost(uint16_t meta) {
    return meta & (uint16_t)~(META_LIVE | META_TICK_MASK);
}

static inline bool meta_is_stub(uint16_t meta) {
    return (meta & (META_LIVE | META_STUB)) == META_STUB;
}

static inline uint16_t meta_of_stub(enum pool pool, uint32_t freq, uint32_t tick) {
    return (uint16_t)((meta_make(pool, freq, tick) & ~META_LIVE) | META_STUB);
}
