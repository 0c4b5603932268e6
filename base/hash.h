/* Hashing. Placement depends on the result being the same on every machine and in every release. */
#pragma once

#define XXH_INLINE_ALL
#include <stdint.h>
#include <xxhash.h>

static inline uint64_t hash_bytes(const void *data, size_t size, uint64_t seed) {
    return XXH3_64bits_withSeed(data, size, seed);
}
