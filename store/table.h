/* The index's unit: a small cuckoo hash table of 8-byte slots, in one chunk.
 *
 * A slot holds 16 bits of the key's hash (its tag), the item's standing and its ref. The tag alone
 * gives the slot's two buckets, so a table is resized without touching any item. A slot that is not
 * live is empty, with tag 0, or the ghost of an evicted item; either has ref 0. */
#pragma once

#include "store/policy.h"

#include <string.h>

enum { BUCKET_SLOTS = 8, TABLE_MAX_BUCKETS = 63 };

struct bucket {
    uint16_t tags[BUCKET_SLOTS];
    uint16_t standings[BUCKET_SLOTS];
    uint32_t refs[BUCKET_SLOTS];
};

_Static_assert(sizeof(struct bucket) == CACHE_LINE_BYTES, "a bucket is a cache line");
_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "lane 0 is a mask's lowest byte");

/* A table that has no items has no chunk either. */
union table {
    struct {
        uint32_t ref;
        uint16_t generation; /* if it is not the vnode's, all its items have been flushed */
        uint16_t buckets : 6, items : 10;
    };
    uint64_t word;
};

struct slot {
    struct bucket *bucket;
    uint32_t lane;
};

/* The slots of a tag's two buckets that have some property, to be taken one by one. */
struct matches {
    struct bucket *buckets[2];
    uint64_t mask; /* bit 8 * lane + bucket */
};

typedef uint16_t lanes16 __attribute__((vector_size(2 * BUCKET_SLOTS)));
typedef uint8_t lanes8 __attribute__((vector_size(BUCKET_SLOTS)));

/* A key's table comes from the hash's low bits, and outside a cluster its vnode from the highest.
 */
static inline uint16_t table_tag(uint64_t hash) {
    uint16_t tag = (uint16_t)(hash >> 32);
    return tag ? tag : 1;
}

static inline struct matches table_buckets_for(struct bucket *buckets, uint32_t count,
                                               uint16_t tag) {
    uint32_t scrambled = (uint16_t)(tag * 0x9e37U);
    return (struct matches){{&buckets[tag * count >> 16], &buckets[scrambled * count >> 16]}, 0};
}

static inline uint64_t table_mask_equal(lanes16 first, lanes16 second, uint16_t value) {
    lanes16 both = ((lanes16)(first == value) & 1) | ((lanes16)(second == value) & 2);
    return (uint64_t)__builtin_convertvector(both, lanes8);
}

static inline lanes16 table_load_lanes(const uint16_t values[BUCKET_SLOTS]) {
    lanes16 lanes;
    memcpy(&lanes, values, sizeof lanes);
    return lanes;
}

static inline struct matches table_match(struct bucket *buckets, uint32_t count, uint16_t tag) {
    struct matches matches = table_buckets_for(buckets, count, tag);
    matches.mask = table_mask_equal(table_load_lanes(matches.buckets[0]->tags),
                                    table_load_lanes(matches.buckets[1]->tags), tag);
    return matches;
}

/* There must be one left. */
static inline struct slot table_next_match(struct matches *matches) {
    uint32_t bit = (uint32_t)__builtin_ctzll(matches->mask);
    matches->mask &= matches->mask - 1;
    return (struct slot){bit & 1 ? matches->buckets[1] : matches->buckets[0], bit / 8};
}

static inline uint16_t *slot_standing(struct slot slot) {
    return &slot.bucket->standings[slot.lane];
}

static inline uint32_t *slot_ref(struct slot slot) {
    return &slot.bucket->refs[slot.lane];
}

static inline void slot_set(struct slot slot, uint16_t tag, uint16_t standing, uint32_t ref) {
    slot.bucket->tags[slot.lane] = tag;
    *slot_standing(slot) = standing;
    *slot_ref(slot) = ref;
}

/* Finds a slot for a tag that is not live, perhaps by moving another. No bucket if it is full. */
struct slot table_make_room(struct bucket *buckets, uint32_t count, uint16_t tag);

/* Adds all live slots of `from`, and those ghosts that fit. False if it is full. */
bool table_absorb(struct bucket *buckets, uint32_t count, const struct bucket *from,
                  uint32_t from_count);
