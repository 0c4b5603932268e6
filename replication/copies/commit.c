#include "replication/copies/commit.h"

#include "replication/copies/stream.h"

static void end_draining_if_done(struct copy_set *copies, struct vnode *vnode) {
    if (LIKELY(vnode->role != ROLE_DRAINING) || vnode->waiting.first) return;
    vnode_set_role(vnode, ROLE_BACKUP);
    vnode->replica_count = 0;
    CHECK(copies->draining_count);
    copies->draining_count--;
}

static void mark_for_sweep(struct copy_set *copies, const struct vnode *vnode) {
    copies->to_sweep[vnode->number / 64] |= UINT64_C(1) << vnode->number % 64;
    copies->needs_sweep = true;
}

void commit_advance(struct copy_set *copies, struct vnode *vnode) {
    uint32_t seq = vnode->seq;
    FOR_EACH_REPLICA (replica, vnode)
        if (replica->is_required && !seq_reached(replica->acked_seq, seq)) seq = replica->acked_seq;
    CHECK(seq_reached(seq, vnode->commit_seq));
    vnode->commit_seq = seq;
    mark_for_sweep(copies, vnode);
    core_want_tick(copies->core);
    while (vnode->waiting.first && seq_reached(seq, job_queue_first(&vnode->waiting)->seq))
        job_finish(copies->core, job_queue_pop(&vnode->waiting), JOB_ANSWERED);
    end_draining_if_done(copies, vnode);
}

static void fail_waiting(struct copy_set *copies, struct vnode *vnode, uint64_t due_ms) {
    struct job_queue waiting = job_queue_take(&vnode->waiting);
    for (struct job *job; (job = job_queue_pop(&waiting));) {
        if (job->deadline_ms > due_ms)
            job_queue_push(&vnode->waiting, job);
        else
            job_fail(copies->core, job);
    }
    end_draining_if_done(copies, vnode);
}

void commit_fail_all(struct copy_set *copies, struct vnode *vnode) {
    fail_waiting(copies, vnode, UINT64_MAX);
}

void commit_break_stream(struct copy_set *copies, struct vnode *vnode, struct replica *replica) {
    bool is_unfilled = replica->phase == REPLICA_ENDING && !replica->in_sync;
    replica->link = NULL;
    replica_set_phase(replica, REPLICA_IDLE);
    copies_reconcile_soon(copies);
    if (is_unfilled) {
        replica->is_required = false;
        commit_advance(copies, vnode);
    } else if (replica->is_required && vnode->role == ROLE_OPEN) {
        vnode_set_role(vnode, ROLE_CLOSED);
    } else if (replica->is_required && vnode->role == ROLE_DRAINING) {
        commit_fail_all(copies, vnode);
    }
}

void commit_forget_dirty_keys(struct vnode *vnode) {
    if (vnode->role != ROLE_OPEN || !vnode->dirty_keys.count || stream_count_uncommitted(vnode))
        return;
    key_list_clear(&vnode->dirty_keys);
    stream_send_committed(vnode);
}

static void sweep_vnode(struct copy_set *copies, struct vnode *vnode) {
    if (vnode->waiting.first) fail_waiting(copies, vnode, copies->core->now_ms);
    /* While writes keep coming, each of them trims the lists. */
    if (vnode->swept_seq == vnode->seq) commit_forget_dirty_keys(vnode);
    vnode->swept_seq = vnode->seq;
    if ((vnode->role == ROLE_OPEN && vnode->dirty_keys.count) || vnode->waiting.first)
        mark_for_sweep(copies, vnode);
}

void commit_sweep(struct copy_set *copies) {
    copies->needs_sweep = false;
    for (uint32_t word = 0; word < COUNT_OF(copies->to_sweep); word++) {
        uint64_t bits = copies->to_sweep[word];
        copies->to_sweep[word] = 0;
        for (; bits; bits &= bits - 1)
            sweep_vnode(copies, copies_find(copies, word * 64 + (uint32_t)__builtin_ctzll(bits)));
    }
}
