/* A small bucketised cuckoo hash table of 8-byte slots, in one slab chunk.
 *
 * A slot holds 16 bits of the key's hash (its tag), the item's eviction metadata and the item's ref
 * in the arena. As in partial-key cuckoo hashing, the tag alone gives the slot's two buckets, so a
 * table is resized without touching any item. A slot with ref 0 is empty, with tag 0, or the
 * ghost of an evicted item. A bucket's slots are compared at once, as a vector.
 */
#pragma once

#include "base/check.h"
#include "store/index/evict_meta.h"

#include <stdbool.h>
#include <string.h>

enum { BUCKET_SLOTS = 8, CUCKOO_MAX_BUCKETS = 63 };

struct bucket {
    uint16_t tags[BUCKET_SLOTS];
    uint16_t metas[BUCKET_SLOTS];
    uint32_t refs[BUCKET_SLOTS];
};

_Static_assert(sizeof(struct bucket) == CACHE_LINE_BYTES, "a bucket is a cache line");
_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "offset 0 is a mask's lowest byte");

_Static_assert(CUCKOO_MAX_BUCKETS *BUCKET_SLOTS < 1 << 10, "a table can count its items");

/* A table that has no items has no chunk either. */
union cuckoo_table {
    struct {
        uint32_t ref;        /* of its buckets, in the arena */
        uint16_t generation; /* if it is not the vnode's, all its items have been flushed */
        uint16_t buckets : 6, items : 10;
    };
    uint64_t word;
};

struct slot {
    struct bucket *bucket;
    uint32_t offset; /* within the bucket */
};

/* The slots of a tag's two buckets that have some property, to be taken one by one. */
struct cuckoo_matches {
    struct bucket *buckets[2];
    uint64_t mask; /* bit 8 * offset + bucket */
};

typedef uint16_t vector16 __attribute__((vector_size(2 * BUCKET_SLOTS)));
typedef uint8_t vector8 __attribute__((vector_size(BUCKET_SLOTS)));

static inline uint32_t cuckoo_count_slots(const union cuckoo_table *table) {
    return table->buckets * (uint32_t)BUCKET_SLOTS;
}

/* Middle bits, because the low ones choose the table, and outside a cluster the high ones choose
 * the vnode. */
static inline uint16_t cuckoo_tag(uint64_t hash) {
    uint16_t tag = (uint16_t)(hash >> 32);
    return tag ? tag : 1;
}

static inline struct cuckoo_matches cuckoo_buckets_for(struct bucket *buckets, uint32_t count,
                                                       uint16_t tag) {
    uint32_t scrambled = (uint16_t)(tag * 0x9e37U);
    return (struct cuckoo_matches){{&buckets[tag * count >> 16], &buckets[scrambled * count >> 16]},
                                   0};
}

static inline uint64_t cuckoo_mask_equal(vector16 first, vector16 second, uint16_t value) {
    vector16 both = ((vector16)(first == value) & 1) | ((vector16)(second == value) & 2);
    return (uint64_t)__builtin_convertvector(both, vector8);
}

static inline vector16 cuckoo_load_vector(const uint16_t values[BUCKET_SLOTS]) {
    vector16 vector;
    memcpy(&vector, values, sizeof vector);
    return vector;
}

/* The slots of one bucket whose tags, counted round from `low`, are below `width`. */
static inline struct cuckoo_matches cuckoo_match_range(struct bucket *bucket, uint16_t low,
                                                       uint16_t width) {
    vector16 inside = (vector16)(cuckoo_load_vector(bucket->tags) - low < width) & 1;
    return (struct cuckoo_matches){{bucket, bucket},
                                   (uint64_t)__builtin_convertvector(inside, vector8)};
}

static inline struct cuckoo_matches cuckoo_match(struct bucket *buckets, uint32_t count,
                                                 uint16_t tag) {
    struct cuckoo_matches matches = cuckoo_buckets_for(buckets, count, tag);
    matches.mask = cuckoo_mask_equal(cuckoo_load_vector(matches.buckets[0]->tags),
                                     cuckoo_load_vector(matches.buckets[1]->tags), tag);
    return matches;
}

static inline bool bucket_has_live_slot(const struct bucket *bucket) {
    return (uint64_t)__builtin_convertvector(cuckoo_load_vector(bucket->metas) >> 15, vector8);
}

/* Takes one of the matches. There must be one left. */
static inline struct slot cuckoo_next_match(struct cuckoo_matches *matches) {
    uint32_t bit = (uint32_t)__builtin_ctzll(matches->mask);
    matches->mask &= matches->mask - 1;
    return (struct slot){bit & 1 ? matches->buckets[1] : matches->buckets[0], bit / 8};
}

static inline uint16_t *slot_meta(struct slot slot) {
    return &slot.bucket->metas[slot.offset];
}

static inline uint32_t *slot_ref(struct slot slot) {
    return &slot.bucket->refs[slot.offset];
}

static inline void slot_set(struct slot slot, uint16_t tag, uint16_t meta, uint32_t ref) {
    slot.bucket->tags[slot.offset] = tag;
    *slot_meta(slot) = meta;
    *slot_ref(slot) = ref;
}

/* Finds an empty or ghost slot for a tag, perhaps by moving one live slot to its other bucket. The
 * result has no bucket if the table is full. */
struct slot cuckoo_claim_slot(struct bucket *buckets, uint32_t count, uint16_t tag);

/* Adds all live slots of `from`, and those ghosts that fit. False if the table is full. */
bool cuckoo_absorb(struct bucket *buckets, uint32_t count, const struct bucket *from,
                   uint32_t from_count);
