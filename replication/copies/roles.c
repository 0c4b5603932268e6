#include "replication/copies/roles.h"

#include "replication/copies/commit.h"
#include "replication/copies/primary.h"
#include "replication/copies/stream.h"

/* A new primary skips this many tokens, so it never repeats one that its predecessor gave out. */
enum { TOKEN_JUMP = 2 * MAX_UNCOMMITTED };

void roles_forget_link(struct copy_set *copies, struct link *link) {
    CHECK(link->state == LINK_CLOSED);
    primary_take_room(copies, link, 0);
    if (!copies->vnodes || link_is_from_gateway(link) || link->number >= MAX_OWNERS) return;
    for (uint32_t number = link->number; number < copies->core->config->vnodes;
         number += link->stream_count) {
        struct vnode *vnode = copies_find(copies, number);
        if (vnode->source == link) vnode->source = NULL;
        struct replica *replica = vnode_replica_on(vnode, link);
        if (replica) commit_break_stream(copies, vnode, replica);
    }
}

static struct replica known_replica(const struct vnode *vnode, const struct ring_copy *copy) {
    FOR_EACH_REPLICA (replica, vnode)
        if (replica->id.member == copy->member && replica->id.replica_epoch == copy->replica_epoch)
            return *replica;
    return (struct replica){.id = {copy->replica_epoch, copy->member},
                            .acked_seq = vnode->commit_seq};
}

/* A copy that only the current epoch has is left until that settles: by then its node has surely
 * stopped serving whatever it held of this vnode before. */
static void choose_replicas(struct copy_set *copies, struct vnode *vnode) {
    const struct ring *ring = copies->core->ring;
    const struct placement *previous = &ring->previous[vnode->number];
    struct replica replicas[COUNT_OF(vnode->replicas)];
    uint8_t count = 0;
    CHECK(vnode->primary_term == previous->primary_term && previous->count <= RING_COPY_SLOTS);
    for (uint32_t i = 1; i < previous->count; i++) {
        const struct ring_copy *copy = &previous->copies[i];
        const struct ring_copy *kept = placement_keeps(&ring->current[vnode->number], copy);
        if (!copy->in_sync && !kept) continue;
        struct replica *replica = &replicas[count++];
        *replica = known_replica(vnode, copy);
        replica->in_sync = copy->in_sync || kept->in_sync;
        if (replica->in_sync && !replica->is_required) {
            replica->is_required = true;
            replica->acked_seq = vnode->commit_seq;
            commit_break_stream(copies, vnode, replica);
        }
    }
    memcpy(vnode->replicas, replicas, count * sizeof *replicas);
    vnode->replica_count = count;
    struct in_sync_set set = stream_list_in_sync(ring, vnode);
    if (copies_follow_in_sync_set(copies, vnode, &set)) stream_send_in_sync(vnode, &set);
}

static void take_over(struct copy_set *copies, struct vnode *vnode, uint32_t primary_term) {
    const struct worker_core *core = copies->core;
    commit_fail_all(copies, vnode);
    vnode->primary_term = primary_term;
    vnode_set_role(vnode, ROLE_CLOSED);
    vnode->source = NULL;
    vnode->commit_seq = vnode->seq;
    vnode_raise_token(core, vnode, vnode_next_token(core, vnode) + TOKEN_JUMP);
    if (vnode->replica_epoch == primary_term && vnode->is_untouched)
        missed_begin_empty(&vnode->missed, core->ring, vnode->number);
    vnode->is_untouched = false;
    vnode->kept_epoch = 0;
}

/* Takes no more writes. Those that have run are still answered if the old replicas take them. */
static void step_down(struct copy_set *copies, struct vnode *vnode) {
    bool can_finish = true;
    FOR_EACH_REPLICA (replica, vnode)
        can_finish &= !replica->is_required || replica_gets_writes(replica);
    /* The successor would resend them, and as absent if it has them on disk. */
    commit_forget_dirty_keys(vnode);
    vnode->primary_term = 0;
    vnode_set_role(vnode, ROLE_DRAINING);
    copies->draining_count++;
    commit_advance(copies, vnode);
    if (!can_finish) commit_fail_all(copies, vnode);

    /* The epoch waits for these writes, so an acknowledgement must not linger. */
    FOR_EACH_REPLICA (replica, vnode)
        if (vnode->waiting.first && replica->link) link_ping(replica->link);
}

/* The primary term in which both epochs make this node the primary, or 0. */
static uint32_t own_primary_term(const struct ring *ring, uint32_t number) {
    const struct placement *previous = &ring->previous[number];
    const struct placement *current = &ring->current[number];
    bool is_primary =
        previous->count && current->count && previous->primary_term == current->primary_term &&
        previous->copies[0].member == ring->self && current->copies[0].member == ring->self;
    return is_primary ? current->primary_term : 0;
}

/* Keeps the items of a copy that the ring lists as away, for its successor to start from. A dropped
 * copy lasts until the epoch settles, since other workers may be reading it till then. */
static void follow_own_copy(struct copy_set *copies, struct vnode *vnode, bool afresh) {
    const struct ring *ring = copies->core->ring;
    const struct placement *current = &ring->current[vnode->number];
    const struct ring_copy *copy = placement_find(current, ring->self);
    bool starts_vnode = copy == current->copies && copy->replica_epoch == current->primary_term;
    if (!copy) copy = placement_find(&ring->previous[vnode->number], ring->self);
    uint32_t replica_epoch = copy ? copy->replica_epoch : 0;
    const struct away_copy *away = away_copies_find(&ring->away[vnode->number], ring->self);
    if (!afresh && replica_epoch == vnode->replica_epoch && (replica_epoch || !vnode->kept_epoch))
        return;
    if (away && away->replica_epoch == vnode->replica_epoch) {
        vnode->kept_epoch = vnode->replica_epoch;
        vnode->catch_up_term = 0;
    }
    bool keeps_items = !afresh && away && away->replica_epoch == vnode->kept_epoch &&
                       (!starts_vnode || (away->is_last && !away->depth && !vnode->catch_up_term));
    if (!keeps_items) copies_wipe(copies, vnode);
    vnode->source = NULL;
    vnode->replica_epoch = replica_epoch;
}

static void follow_placement(struct copy_set *copies, struct vnode *vnode, bool afresh) {
    const struct ring *ring = copies->core->ring;
    uint32_t primary_term = own_primary_term(ring, vnode->number);
    if (vnode->primary_term && (afresh || vnode->primary_term != primary_term)) {
        /* This worker may have skipped the ring that settled a copy's removal. That copy now
         * refuses the writes in flight, which need not fail for it. */
        if (!afresh && ring->previous[vnode->number].primary_term == vnode->primary_term)
            choose_replicas(copies, vnode);
        step_down(copies, vnode);
    }
    follow_own_copy(copies, vnode, afresh);
    missed_follow_ring(&vnode->missed, &copies->missed_budget, ring, vnode->number);
    if (!primary_term) return;
    if (!vnode->primary_term) take_over(copies, vnode, primary_term);
    choose_replicas(copies, vnode);
    commit_advance(copies, vnode);
}

static bool is_being_filled(const struct ring *ring) {
    for (uint32_t number = 0; number < ring->vnodes; number++) {
        const struct ring_copy *copy = placement_find(&ring->previous[number], ring->self);
        if (copy && !copy->in_sync) return true;
    }
    return false;
}

void roles_follow_ring(struct copy_set *copies, bool afresh) {
    const struct worker_core *core = copies->core;
    if (!is_being_filled(core->ring)) store_avoid_huge_pages(core->store, false);
    for (struct vnode *vnode = NULL; (vnode = copies_next(copies, vnode));)
        follow_placement(copies, vnode, afresh);
    copies_reconcile_by(copies, 0);
    copies->may_release = true;
}
