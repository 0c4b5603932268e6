#include "node/gateway/ring_order.h"

#include "ring/state/state_file.h"

static struct generation generation_of(const struct ring *ring) {
    return (struct generation){ring->cluster_uuid, ring->generation, ring->cluster_id};
}

static bool share_a_boot(const struct ring *a, const struct ring *b) {
    for (int i = 0; i < MIN_OF(a->member_count, b->member_count); i++)
        if (a->members[i].boot_id && a->members[i].boot_id == b->members[i].boot_id) return true;
    return false;
}

enum ring_order ring_order_of(const struct ring *offered, const struct ring *held) {
    if (offered->cluster_uuid != held->cluster_uuid) return RING_IS_UNRELATED;
    if (offered->cluster_id != held->cluster_id) {
        struct generation generations[] = {generation_of(offered), generation_of(held)};
        return generation_succeeds(&generations[0], &generations[1]) ? RING_IS_NO_OLDER
                                                                     : RING_IS_OLDER;
    }
    if (offered->epoch >= held->epoch) return RING_IS_NO_OLDER;

    /* If every data directory is restored from one moment, epochs are counted again from there. */
    return share_a_boot(offered, held) ? RING_IS_OLDER : RING_IS_UNRELATED;
}
