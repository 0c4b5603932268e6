#include "store/index/cuckoo.h"

static uint64_t mask_empty(const struct cuckoo_matches *pair) {
    return cuckoo_mask_equal(cuckoo_load_vector(pair->buckets[0]->tags),
                             cuckoo_load_vector(pair->buckets[1]->tags), 0);
}

static uint64_t mask_vacant(const struct cuckoo_matches *pair) {
    return cuckoo_mask_equal(cuckoo_load_vector(pair->buckets[0]->metas) & (META_LIVE | META_STUB),
                             cuckoo_load_vector(pair->buckets[1]->metas) & (META_LIVE | META_STUB),
                             0);
}

/* Buckets fill from offset 0, so the lowest empty offset tends to be in the emptier bucket. Among
 * ghosts the tag picks, so that none stays for ever. */
static struct slot find_vacancy(struct bucket *buckets, uint32_t count, uint16_t tag) {
    struct cuckoo_matches pair = cuckoo_buckets_for(buckets, count, tag);
    pair.mask = mask_empty(&pair);
    if (!pair.mask) {
        uint64_t ghosts = mask_vacant(&pair);
        uint64_t later = ghosts & (UINT64_MAX << (tag % BUCKET_SLOTS * 8));
        pair.mask = later ? later : ghosts;
    }
    return pair.mask ? cuckoo_next_match(&pair) : (struct slot){0};
}

struct slot cuckoo_claim_slot(struct bucket *buckets, uint32_t count, uint16_t tag) {
    struct slot slot = find_vacancy(buckets, count, tag);
    if (slot.bucket) return slot;

    struct cuckoo_matches pair = cuckoo_buckets_for(buckets, count, tag);
    for (uint32_t i = 0; i < 2 * BUCKET_SLOTS; i++) {
        slot = (struct slot){pair.buckets[i % 2], i / 2};
        uint16_t moved_tag = slot.bucket->tags[slot.offset];
        struct slot other = find_vacancy(buckets, count, moved_tag);
        if (!other.bucket) continue;
        slot_set(other, moved_tag, *slot_meta(slot), *slot_ref(slot));
        return slot;
    }
    return (struct slot){0};
}

bool cuckoo_absorb(struct bucket *buckets, uint32_t count, const struct bucket *from,
                   uint32_t from_count) {
    for (const struct bucket *bucket = from; bucket < from + from_count; bucket++) {
        for (uint32_t offset = 0; offset < BUCKET_SLOTS; offset++) {
            uint16_t tag = bucket->tags[offset];
            uint32_t ref = bucket->refs[offset];
            if (!tag) continue;
            struct slot slot =
                ref ? cuckoo_claim_slot(buckets, count, tag) : find_vacancy(buckets, count, tag);
            if (slot.bucket)
                slot_set(slot, tag, bucket->metas[offset], ref);
            else if (ref)
                return false;
        }
    }
    return true;
}
