#include "replication/copies/reconcile.h"

#include "replication/copies/primary.h"
#include "replication/copies/resync.h"
#include "replication/copies/stream.h"

void reconcile_note_epoch(struct reconciler *reconciler) {
    if (reconciler->is_epoch_unreported) return;
    reconciler->is_epoch_unreported = true;
    reconciler->epoch_applied_ms = reconciler->refill->copies->core->now_ms;
}

/* Reports the epoch as applied once the vnodes that it took away have answered their writes, or
 * have had long enough. The new primaries wait for that, and would refuse those writes after. */
static void report_epoch(struct reconciler *reconciler) {
    const struct copy_set *copies = reconciler->refill->copies;
    struct worker_core *core = copies->core;
    if (copies->draining_count && core->now_ms < reconciler->epoch_applied_ms + DRAIN_MS) {
        core_want_tick(core);
        return;
    }
    reconciler->is_epoch_unreported = false;
    reports_put_epoch(reconciler->board, core->index, core->ring);
}

/* Each report makes epochs, which cost every node some time. So while passes go on, fills are
 * gathered for a while. */
static uint64_t fills_due_ms(const struct reconciler *reconciler) {
    const struct refill *refill = reconciler->refill;
    const struct worker_core *core = refill->copies->core;
    uint64_t wait_ms = reconciler->has_new_fills ? 0 : REPORT_AGAIN_MS;
    if (refill->pass_count)
        wait_ms = refill_is_throttled(refill) && !core->ring->has_leaver ? SLOW_GATHER_MS
                                                                         : QUICK_GATHER_MS;
    return MAX_OF(reconciler->fills_reported_ms + wait_ms, core->now_ms);
}

/* A fill that was refused waits for the next pass. That says nothing against a peer that has taken
 * others since. */
static bool is_stuck(const struct replica *replica, const struct link *link) {
    if (!link) return true;
    const struct copy_link *streams = copy_link_of(link);
    return replica->has_refused &&
           (replica->is_required || streams->sender.is_refusing || !streams->refill.is_running);
}

static bool lacks_a_copy(const struct ring *ring, const struct vnode *vnode) {
    const struct placement *placement = &ring->current[vnode->number];
    uint32_t in_sync = 0;
    for (uint32_t i = 0; i < placement->count; i++) in_sync += placement->copies[i].in_sync;
    return in_sync < ring->copies;
}

static void start_stream(struct reconciler *reconciler, struct link *link, struct vnode *vnode,
                         struct replica *replica) {
    struct refill *refill = reconciler->refill;
    if (replica->is_required) {
        stream_open(link, vnode, replica, (struct opening){.mode = OPEN_RESYNC});
    } else if (vnode->role == ROLE_OPEN) {
        if (!refill->pass_count && !reconciler->has_new_fills)
            reconciler->fills_reported_ms = link->core->now_ms; /* gathering starts here */
        refill_start(refill, link, vnode, replica);
    }
}

/* A copy is reported only when all the others have every write that its fill may have seen.
 * Otherwise it could become primary with a change that is on no list of dirty keys. */
static void reconcile_replica(struct reconciler *reconciler, struct vnode *vnode,
                              struct replica *replica, fill_reports *fills) {
    struct copy_set *copies = reconciler->refill->copies;
    struct worker_core *core = copies->core;
    if (replica->in_sync && replica->phase == REPLICA_LIVE) return;
    if (!replica->is_required && core->now_ms < vnode->fill_retry_ms) {
        copies_reconcile_by(copies, vnode->fill_retry_ms);
        return;
    }
    reconciler->refill->is_urgent |= !replica->is_required && lacks_a_copy(core->ring, vnode);
    struct link *link = links_for_vnode(copies->links, replica->id.member, vnode->number);
    bool stuck = is_stuck(replica, link);
    if (stuck) core_want_tick(core);
    reconciler->members[replica->id.member].is_stuck |= stuck;
    if (link && (replica->phase == REPLICA_IDLE || replica->phase == REPLICA_PROBED))
        start_stream(reconciler, link, vnode, replica);
    bool is_in_hand = !stuck && !replica->is_required && copy_link_of(link)->refill.is_running;
    if (replica->phase == REPLICA_LIVE && seq_reached(vnode->commit_seq, replica->filled_seq))
        array_push(fills, (struct fill_report){vnode->primary_term, replica->id.replica_epoch,
                                               vnode->number, replica->id.member});
    else if (!is_in_hand)
        copies_reconcile_soon(copies);
}

static void report_fills(struct reconciler *reconciler, fill_reports *fills) {
    struct copy_set *copies = reconciler->refill->copies;
    if (copies->core->now_ms >= fills_due_ms(reconciler) && !reconciler->is_epoch_unreported) {
        reconciler->fills_reported_ms = copies->core->now_ms;
        reconciler->has_new_fills = false;
        reports_put_fills(reconciler->board, copies->core->index, fills);
    }
    copies_reconcile_by(copies, fills_due_ms(reconciler) + TICK_MS);
}

static void reconcile_vnodes(struct reconciler *reconciler) {
    struct copy_set *copies = reconciler->refill->copies;
    uint32_t member_count = copies->links->peer_count;
    copies->reconcile_ms = UINT64_MAX;
    reconciler->refill->is_urgent = false;
    for (uint32_t i = 0; i < member_count; i++) reconciler->members[i].is_stuck = false;
    fill_reports fills = {0};
    for (struct vnode *vnode = NULL; (vnode = copies_next(copies, vnode));) {
        if (!vnode->primary_term) continue;
        resync_finish_if_ready(copies, vnode);
        primary_flush_if_due(copies, vnode);
        if (vnode->role == ROLE_OPEN) copies_reconcile_by(copies, vnode->flush_ms);
        FOR_EACH_REPLICA (replica, vnode) reconcile_replica(reconciler, vnode, replica, &fills);
    }
    for (uint32_t i = 0; i < member_count; i++)
        if (!reconciler->members[i].is_stuck) reconciler->members[i].ticks = 0;
    if (!array_is_empty(&fills)) report_fills(reconciler, &fills);
    array_free(&fills);
}

void reconcile_turn(struct reconciler *reconciler) {
    struct copy_set *copies = reconciler->refill->copies;
    if (UNLIKELY(reconciler->is_epoch_unreported)) report_epoch(reconciler);
    if (UNLIKELY(copies->has_new_fills)) {
        copies->has_new_fills = false;
        reconciler->has_new_fills = true;
        copies_reconcile_by(copies, fills_due_ms(reconciler) + TICK_MS);
    }
    if (UNLIKELY(copies->core->now_ms >= copies->reconcile_ms)) reconcile_vnodes(reconciler);
}

static bool has_stalled_link(const struct worker_core *core, const struct link_peer *peer) {
    for (uint32_t number = 0; number < peer->link_count; number++) {
        const struct link *link = peer->links[number];
        if (!link) continue;
        const struct stream_sender *sender = sender_of(link);
        if (sender_unacked_bytes(sender) && core->awake_ms >= sender->moved_ms + STALL_MS)
            return true;
        if (link->pinged_ms && core->awake_ms >= link->pinged_ms + STALL_MS) return true;
    }
    return false;
}

void reconcile_tick(struct reconciler *reconciler) {
    enum { STALL_TICKS = STALL_MS / TICK_MS };
    const struct link_set *links = reconciler->refill->copies->links;
    struct worker_core *core = links->core;
    bool is_due = core->now_ms >= reconciler->stalls_reported_ms + REPORT_AGAIN_MS;
    boot_ids stalled = {0};
    for (uint32_t member = 0; member < links->peer_count; member++) {
        const struct link_peer *peer = &links->peers[member];
        uint16_t *ticks = &reconciler->members[member].ticks;
        if (reconciler->members[member].is_stuck) {
            *ticks = peer->boot_id ? (uint16_t)MIN_OF(*ticks + 1, STALL_TICKS) : 0;
            core_want_tick(core);
        }
        if (is_due && peer->boot_id && (*ticks >= STALL_TICKS || has_stalled_link(core, peer)))
            array_push(&stalled, peer->boot_id);
    }
    if (!array_is_empty(&stalled)) {
        reconciler->stalls_reported_ms = core->now_ms;
        reports_put_stalled(reconciler->board, core->index, &stalled);
    }
    array_free(&stalled);
}
