#include "replication/vnode.h"

#include "base/random.h"
#include "replication/primary.h"
#include "replication/refill.h"
#include "replication/stream.h"

struct vnode *vnode_next(const struct dataplane_worker *lane, const struct vnode *vnode) {
    if (lane->index >= lane->owner_count) return NULL;
    uint32_t number = vnode ? vnode_number(lane, vnode) + lane->owner_count : lane->index;
    return number < lane->config->vnodes ? &lane->vnodes[number] : NULL;
}

struct follower *vnode_follower_on(struct vnode *vnode, const struct link *link) {
    for (uint32_t i = 0; i < vnode->follower_count; i++)
        if (vnode->followers[i].link == link) return &vnode->followers[i];
    return NULL;
}

uint64_t vnode_next_token(const struct dataplane_worker *lane, const struct vnode *vnode) {
    uint16_t number = vnode_number(lane, vnode);
    store_lock(lane->store, number);
    uint64_t token = store_next_token(lane->store, number);
    store_unlock(lane->store, number);
    return token;
}

void vnode_raise_token(const struct dataplane_worker *lane, const struct vnode *vnode,
                       uint64_t next_token) {
    uint16_t number = vnode_number(lane, vnode);
    store_lock(lane->store, number);
    store_raise_token(lane->store, number, next_token);
    store_unlock(lane->store, number);
}

struct flush_state vnode_get_flush(const struct dataplane_worker *lane, const struct vnode *vnode) {
    struct flush_state flush = {.count = vnode->flushes};
    if (vnode->flush_ms != STORE_NEVER)
        flush.due_in_ms = vnode->flush_ms > lane->now_ms ? vnode->flush_ms - lane->now_ms : 1;
    return flush;
}

void vnode_set_flush(struct dataplane_worker *lane, struct vnode *vnode, struct flush_state flush) {
    uint16_t number = vnode_number(lane, vnode);
    vnode->flush_ms = flush.due_in_ms ? lane->now_ms + flush.due_in_ms : STORE_NEVER;
    store_lock(lane->store, number);
    if (flush.count != vnode->flushes) store_flush(lane->store, number, lane->now_ms, lane->now_ms);
    store_flush(lane->store, number, vnode->flush_ms, lane->now_ms);
    store_unlock(lane->store, number);
    vnode->flushes = flush.count;
}

/* If every other copy is lost, nobody knows the vnode's last token. The wall clock is usually past
 * it. If our own count is past the clock, those copies may have gone on from that very count, so
 * leave it by an arbitrary distance. */
static void leave_old_tokens(const struct dataplane_worker *lane, const struct vnode *vnode) {
    enum { TOKEN_SCATTER = 1 << 30 };
    uint64_t own = vnode_next_token(lane, vnode);
    uint64_t distance = random_below(&(struct random){lane->wall_us}, TOKEN_SCATTER);
    vnode_raise_token(lane, vnode, own > lane->wall_us ? own + distance : lane->wall_us);
}

void vnode_wipe(struct dataplane_worker *lane, struct vnode *vnode) {
    leave_old_tokens(lane, vnode);
    vnode_set_flush(lane, vnode, (struct flush_state){.count = vnode->flushes + 1});
    doubts_free(&vnode->doubts);
    vnode->source = NULL;
}

void vnode_forget_link(struct link *link) {
    struct dataplane_worker *lane = link->lane;
    if (link->number >= MAX_OWNERS) return;
    refill_stop(link);
    uint32_t step = lane->peers[link->member].stream_count;
    for (uint32_t number = link->number; number < lane->config->vnodes; number += step) {
        struct vnode *vnode = &lane->vnodes[number];
        if (vnode->source == link) vnode->source = NULL;
        struct follower *follower = vnode_follower_on(vnode, link);
        if (follower) stream_break(lane, vnode, follower);
    }
}

/* The copy as the current epoch has it, or NULL if that has dropped it. */
static const struct ring_copy *carried_over(const struct placement *current,
                                            const struct ring_copy *copy) {
    const struct ring_copy *kept = copy ? placement_find(current, copy->member) : NULL;
    return kept && kept->replica_epoch == copy->replica_epoch ? kept : NULL;
}

static struct follower known_follower(const struct vnode *vnode, const struct ring_copy *copy) {
    for (uint32_t i = 0; i < vnode->follower_count; i++)
        if (vnode->followers[i].member == copy->member &&
            vnode->followers[i].replica_epoch == copy->replica_epoch)
            return vnode->followers[i];
    return (struct follower){
        .member = copy->member, .replica_epoch = copy->replica_epoch, .acked = vnode->settled};
}

/* A copy that only the current epoch has is left until that settles: by then its node has surely
 * stopped serving whatever it held of this vnode before. */
static void choose_followers(struct dataplane_worker *lane, struct vnode *vnode) {
    const struct placement *previous = &lane->ring->previous[vnode_number(lane, vnode)];
    const struct placement *current = &lane->ring->current[vnode_number(lane, vnode)];
    struct follower followers[COUNT_OF(vnode->followers)];
    uint8_t count = 0;
    for (uint32_t i = 1; i < previous->count; i++) {
        const struct ring_copy *copy = &previous->copies[i];
        const struct ring_copy *kept = carried_over(current, copy);
        if (!copy->in_sync && !kept) continue;
        struct follower *follower = &followers[count++];
        *follower = known_follower(vnode, copy);
        follower->in_sync = copy->in_sync || kept->in_sync;
        if (follower->in_sync && !follower->waited) {
            follower->waited = true;
            follower->acked = vnode->settled;
            stream_break(lane, vnode, follower);
        }
    }
    memcpy(vnode->followers, followers, count * sizeof *followers);
    vnode->follower_count = count;
}

/* The primary term in which both epochs make this node the primary, or 0. */
static uint32_t own_reign(const struct ring *ring, uint32_t number) {
    const struct placement *previous = &ring->previous[number];
    const struct placement *current = &ring->current[number];
    bool reigns =
        previous->count && current->count && previous->primary_term == current->primary_term &&
        previous->copies[0].member == ring->self && current->copies[0].member == ring->self;
    return reigns ? current->primary_term : 0;
}

/* A dropped copy is kept until the epoch settles, since other workers may be reading it till then.
 */
static void follow_placement(struct dataplane_worker *lane, struct vnode *vnode, bool afresh) {
    const struct ring *ring = lane->ring;
    uint16_t number = vnode_number(lane, vnode);
    uint32_t primary_term = own_reign(ring, number);
    if (vnode->primary_term && (afresh || vnode->primary_term != primary_term)) {
        /* This worker may have skipped the ring that settled a copy's removal. That copy now
         * refuses the writes in flight, which need not fail for it. */
        if (!afresh && ring->previous[number].primary_term == vnode->primary_term)
            choose_followers(lane, vnode);
        primary_step_down(lane, vnode);
    }

    const struct ring_copy *copy = placement_find(&ring->current[number], ring->self);
    if (!copy) copy = placement_find(&ring->previous[number], ring->self);
    uint32_t replica_epoch = copy ? copy->replica_epoch : 0;
    if (afresh || replica_epoch != vnode->replica_epoch) vnode_wipe(lane, vnode);
    vnode->replica_epoch = replica_epoch;

    if (!primary_term) return;
    if (!vnode->primary_term) primary_take_over(lane, vnode, primary_term);
    choose_followers(lane, vnode);
    primary_settle(lane, vnode);
}

void vnode_follow_ring(struct dataplane_worker *lane, bool afresh) {
    const struct ring *ring = lane->ring;
    bool is_filling = false;
    for (uint32_t number = 0; number < ring->vnodes; number++) {
        const struct ring_copy *copy = placement_find(&ring->previous[number], ring->self);
        lane->readable[number] =
            copy && copy->in_sync && carried_over(&ring->current[number], copy);
        is_filling |= copy && !copy->in_sync;
    }
    if (!is_filling) store_avoid_huge_pages(lane->store, false);
    for (struct vnode *vnode = NULL; (vnode = vnode_next(lane, vnode));)
        follow_placement(lane, vnode, afresh);
}
