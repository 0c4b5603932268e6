/* How an item lies in a disk tier's file. Numbers are little-endian.
 *
 *     head checksum (8) | value checksum (8) | value size (4) | flags (4) | idle (4) | key size (1)
 *     | key | value
 *
 * The first checksum covers the rest of the head and the key, so those can be read alone. Its seed
 * is different for every place and every reuse of that place, so an older record never passes.
 *
 * A record has no token or lifetime. Those stay in memory, which alone says that an item exists. */
#pragma once

#include "base/blob.h"

enum { DISK_RECORD_HEAD_BYTES = 29, DISK_SIZE_CODE_BITS = 10 };

struct disk_record {
    const char *key;
    struct value value;
    uint32_t flags;
    uint32_t idle_s; /* since the item's last use, counted from its segment's opening; it wraps */
    uint8_t key_size;
};

static inline uint32_t disk_record_bytes(uint32_t key_size, uint32_t value_size) {
    return DISK_RECORD_HEAD_BYTES + key_size + value_size;
}

void disk_record_put(const struct disk_record *record, uint64_t seed, char *to);

/* False unless the bytes, which may hold anything, begin with a good record. Without `has_value`
 * they may end after the key, and the value is only a size. The record points into them. */
bool disk_record_read(const char *bytes, size_t size, uint64_t seed, bool has_value,
                      struct disk_record *record);

/* A size as a small floating-point number, rounded up by at most a 32nd. */
static inline uint32_t disk_size_code(uint32_t bytes) {
    if (bytes <= 32) return 0;
    uint32_t exponent = 26 - (uint32_t)__builtin_clz(bytes - 1);
    return exponent * 32 + ((bytes - 1) >> exponent) + 1 - 32;
}

static inline uint64_t disk_size_of_code(uint32_t code) {
    return (UINT64_C(32) + code % 32) << (code / 32);
}
