#include "store/table.h"

static uint64_t mask_empty(const struct matches *pair) {
    return table_mask_equal(table_load_lanes(pair->buckets[0]->tags),
                            table_load_lanes(pair->buckets[1]->tags), 0);
}

static uint64_t mask_not_live(const struct matches *pair) {
    return table_mask_equal(table_load_lanes(pair->buckets[0]->standings) & STANDING_LIVE,
                            table_load_lanes(pair->buckets[1]->standings) & STANDING_LIVE, 0);
}

/* Buckets fill from lane 0, so the lowest empty lane tends to be in the emptier bucket. Among
 * ghosts the tag picks, so that none stays for ever. */
static struct slot find_vacancy(struct bucket *buckets, uint32_t count, uint16_t tag) {
    struct matches pair = table_buckets_for(buckets, count, tag);
    pair.mask = mask_empty(&pair);
    if (!pair.mask) {
        uint64_t ghosts = mask_not_live(&pair);
        uint64_t later = ghosts & (UINT64_MAX << (tag % BUCKET_SLOTS * 8));
        pair.mask = later ? later : ghosts;
    }
    return pair.mask ? table_next_match(&pair) : (struct slot){0};
}

struct slot table_make_room(struct bucket *buckets, uint32_t count, uint16_t tag) {
    struct slot slot = find_vacancy(buckets, count, tag);
    if (slot.bucket) return slot;

    struct matches pair = table_buckets_for(buckets, count, tag);
    for (uint32_t i = 0; i < 2 * BUCKET_SLOTS; i++) {
        slot = (struct slot){pair.buckets[i % 2], i / 2};
        uint16_t moved_tag = slot.bucket->tags[slot.lane];
        struct slot other = find_vacancy(buckets, count, moved_tag);
        if (!other.bucket) continue;
        slot_set(other, moved_tag, *slot_standing(slot), *slot_ref(slot));
        return slot;
    }
    return (struct slot){0};
}

bool table_absorb(struct bucket *buckets, uint32_t count, const struct bucket *from,
                  uint32_t from_count) {
    for (const struct bucket *bucket = from; bucket < from + from_count; bucket++) {
        for (uint32_t lane = 0; lane < BUCKET_SLOTS; lane++) {
            uint16_t tag = bucket->tags[lane];
            uint32_t ref = bucket->refs[lane];
            if (!tag) continue;
            struct slot slot =
                ref ? table_make_room(buckets, count, tag) : find_vacancy(buckets, count, tag);
            if (slot.bucket)
                slot_set(slot, tag, bucket->standings[lane], ref);
            else if (ref)
                return false;
        }
    }
    return true;
}
