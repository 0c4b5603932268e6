#include "ring/placement/ring.h"

#include "base/hash.h"

#include <stdlib.h>

struct ring *ring_create(uint32_t vnodes, uint16_t member_count, bool settled) {
    struct ring *ring = must_calloc(1, sizeof *ring);
    atomic_init(&ring->holders, 1);
    ring->vnodes = vnodes;
    ring->self = RING_NOBODY;
    ring->member_count = member_count;
    ring->members = must_calloc(member_count, sizeof *ring->members);
    ring->current = must_calloc(settled ? vnodes : 2 * vnodes, sizeof *ring->current);
    ring->previous = settled ? ring->current : ring->current + vnodes;
    ring->away = must_calloc(vnodes, sizeof *ring->away);
    return ring;
}

struct ring *ring_hold(struct ring *ring) {
    atomic_fetch_add_explicit(&ring->holders, 1, memory_order_relaxed);
    return ring;
}

void ring_drop(struct ring *ring) {
    if (!ring || atomic_fetch_sub_explicit(&ring->holders, 1, memory_order_acq_rel) != 1) return;
    free(ring->members);
    free(ring->current);
    free(ring->away);
    free(ring);
}

const struct ring_copy *placement_find(const struct placement *placement, uint32_t member) {
    for (uint32_t i = 0; i < placement->count; i++)
        if (placement->copies[i].member == member) return &placement->copies[i];
    return NULL;
}

const struct ring_copy *placement_keeps(const struct placement *placement,
                                        const struct ring_copy *copy) {
    const struct ring_copy *kept = placement_find(placement, copy->member);
    return kept && kept->replica_epoch == copy->replica_epoch ? kept : NULL;
}

uint32_t ring_zone_id(const char *zone) {
    return *zone ? (uint32_t)hash_bytes(zone, strlen(zone), 0) | 1 : 0;
}

bool away_copies_have_last(const struct away_copies *away) {
    for (uint32_t i = 0; i < away->count; i++)
        if (away->copies[i].is_last) return true;
    return false;
}

const struct away_copy *away_copies_find(const struct away_copies *away, uint32_t member) {
    for (uint32_t i = 0; i < away->count; i++)
        if (away->copies[i].member == member) return &away->copies[i];
    return NULL;
}

static void narrow_to_tag(const char **key, size_t *size, struct hash_tag tag) {
    const char *from = *key;
    const char *to = NULL;
    if (tag.close) {
        const char *open = memchr(from, tag.open, *size);
        if (!open) return;
        from = open + 1;
        to = memchr(from, tag.close, *size - (size_t)(from - *key));
    } else {
        to = memrchr(from, tag.open, *size);
    }
    if (!to || to == from) return;
    *key = from;
    *size = (size_t)(to - from);
}

NOINLINE uint16_t ring_vnode_of(const char *key, size_t size, struct hash_tag tag,
                                uint32_t vnodes) {
    if (tag.open) narrow_to_tag(&key, &size, tag);
    return (uint16_t)(((hash_bytes(key, size, 0) >> 32) * vnodes) >> 32);
}
