#include "replication/copies/primary.h"

#include "replication/copies/commit.h"
#include "replication/copies/import.h"
#include "replication/copies/lifetime.h"
#include "replication/copies/stream.h"

/* A batch with large values may have small ones too, so it needs both kinds of credit. */
static inline bool has_credit(const struct worker_core *core, const struct vnode *vnode,
                              enum credit_kind kind) {
    FOR_EACH_REPLICA (replica, vnode) {
        if (!replica_gets_writes(replica)) continue;
        const struct credit *credit = &sender_of(replica->link)->credit;
        if (!credit_is_free(credit, CREDIT_SMALL, core->credit_bytes) ||
            (kind == CREDIT_LARGE && !credit_is_free(credit, kind, core->credit_bytes)))
            return false;
    }
    return stream_count_uncommitted(vnode) < MAX_UNCOMMITTED;
}

/* A write needs credit on all its links at once, so later writes must leave it that of each. But
 * they need not wait with it for a stream that is stuck. */
static void await_credit(const struct worker_core *core, const struct vnode *vnode,
                         enum credit_kind kind) {
    bool is_short = false;
    FOR_EACH_REPLICA (replica, vnode) {
        if (!replica_gets_writes(replica)) continue;
        struct stream_sender *sender = sender_of(replica->link);
        if (sender->credit.used_bytes[kind] < core->credit_bytes) continue;
        is_short |= core->awake_ms < sender->moved_ms + STREAM_STUCK_MS;
        sender->credit.awaited[kind] = true;
    }
    FOR_EACH_REPLICA (replica, vnode)
        if (is_short && replica_gets_writes(replica))
            sender_of(replica->link)->credit.awaited[kind] = true;
}

static void flush(struct copy_set *copies, struct vnode *vnode, int32_t delay_s, uint64_t late_ms) {
    struct flush_state state = {.count = vnode->flush_count + (delay_s <= 0)};
    if (delay_s > 0) state.due_in_ms = (uint64_t)MAX_OF(delay_s * 1000LL - (int64_t)late_ms, 1);
    copies_set_flush(copies, vnode, state);
    copies_reconcile_by(copies, vnode->flush_ms);
    stream_send_flush(vnode, ACK_ADVANCES);
}

/* Each copy's store also keeps the deadline, in case the primary is gone by then. But only a flush
 * in the stream draws the line between the same two writes on every copy. */
void primary_flush_if_due(struct copy_set *copies, struct vnode *vnode) {
    if (LIKELY(vnode->flush_ms > copies->core->now_ms) || vnode->role != ROLE_OPEN) return;
    flush(copies, vnode, 0, 0);
    commit_advance(copies, vnode);
}

COLD static bool has_full_replica(const struct vnode *vnode) {
    FOR_EACH_REPLICA (replica, vnode)
        if (replica->is_required && sender_of(replica->link)->is_full) return true;
    return false;
}

/* Returns false if the store parked the write instead. */
static bool decide(struct copy_set *copies, struct vnode *vnode, struct job *job) {
    struct worker_core *core = copies->core;
    struct request *request = &job->request;
    uint64_t late_ms = core->now_ms - job->born_ms;
    bool is_late = late_ms > LIFETIME_SLACK_MS;
    bool needs_record = vnode->replica_count || is_late || core->config->never_evicts;
    if (UNLIKELY(copies->full_count) && has_full_replica(vnode))
        request->options |= REQUEST_NO_GROWTH;
    struct record record;
    store_lock(core->store, vnode->number);
    store_write(core->store, request, core->now_ms, &job->result, needs_record ? &record : NULL);
    request->options &= REQUEST_OPTIONS_MASK;
    bool is_decided = job->result.status != STATUS_PARKED;
    if (LIKELY(is_decided)) {
        job_keep_result(job);
        if (UNLIKELY(is_late))
            lifetime_backdate(core->store, request, &job->result, late_ms, core->now_ms, &record);
        if (vnode->replica_count)
            stream_send_write(copies, vnode, &record, job);
        else
            copies_note_missed(copies, vnode, &request->key);
    }
    store_unlock(core->store, vnode->number);
    return is_decided;
}

/* Puts off a write whose client's node has not set aside enough memory for the value. */
NOINLINE static bool defer_if_too_large(struct worker_core *core, struct job *job) {
    uint32_t size = job_fetches(job) ? core_peek_size(core, &job->request.key) : 0;
    if (size <= job->room_bytes) return false;
    job->result = (struct result){.value.size = size};
    job_finish(core, job, JOB_DEFERRED);
    return true;
}

/* A replica that is not required is yet to be filled, so it gets the write before it is in sync. */
static const struct replica *only_required(const struct vnode *vnode) {
    const struct replica *found = NULL;
    FOR_EACH_REPLICA (replica, vnode) {
        if (!replica->is_required) continue;
        if (found) return NULL;
        found = replica;
    }
    return found;
}

/* Asks the only backup to answer a peer's write, as the tail does in chain replication. Clears the
 * job's `generation` if the result cannot go that way. */
static void request_tail_reply(const struct copy_set *copies, const struct vnode *vnode,
                               struct job *job) {
    const struct replica *backup = only_required(vnode);
    const struct link *origin = job->link;
    if (!backup || backup->phase != REPLICA_LIVE || origin->state == LINK_CLOSED ||
        copies->core->config->never_evicts ||
        sender_unacked_bytes(sender_of(backup->link)) >= CREDIT_LINGERING_BYTES ||
        (job->result.marks & RESULT_BYTES)) {
        job->peer.generation = 0;
        return;
    }
    struct tail_route route = {origin->boot_id, job->peer.generation, origin->member};
    message_put_tail(&backup->link->out, MESSAGE_TAIL_REQUEST, vnode->number, route, job->peer.id,
                     &job->result);
}

/* Returns false if the write is parked. */
static bool run(struct copy_set *copies, struct vnode *vnode, struct job *job) {
    struct worker_core *core = copies->core;
    if (UNLIKELY(job->request.op == OP_GET) && defer_if_too_large(core, job)) return true;
    primary_flush_if_due(copies, vnode);
    if (UNLIKELY(import_concerns(vnode, job)) && import_decide(copies, vnode, job)) {
        if (job->link) job->peer.generation = 0; /* there is no record for a tail reply to follow */
    } else if (UNLIKELY(job->request.op == OP_FLUSH)) {
        flush(copies, vnode, job->request.ttl_s, core->now_ms - job->born_ms);
        job->result = (struct result){.status = STATUS_OK};
    } else {
        while (UNLIKELY(!decide(copies, vnode, job)))
            if (!job_load(core, job, job->result.load)) return false;
    }
    if (job->link && job->peer.generation) request_tail_reply(copies, vnode, job);
    job->seq = vnode->seq;
    job_queue_push(&vnode->waiting, job);
    commit_advance(copies, vnode);
    return true;
}

COLD static void hold(struct primary *primary, struct vnode *vnode, struct job *job) {
    struct worker_core *core = primary->copies->core;
    enum budget_level level = job->credit == CREDIT_LARGE ? BUDGET_RESULT : BUDGET_SMALL;
    if (!core->leased || !core_is_named_primary(core, vnode->number) ||
        (job->link && !job_keep_request(core, job, level))) {
        job_finish(core, job, JOB_RETRY);
        return;
    }
    if (vnode->role == ROLE_OPEN) await_credit(core, vnode, job->credit);
    job_queue_push(&primary->held, job);
    vnode->holds[job->credit] = true;
    core_want_tick(core);
}

NOINLINE void primary_submit(struct primary *primary, struct job *job) {
    struct copy_set *copies = primary->copies;
    struct worker_core *core = copies->core;
    struct vnode *vnode = copies_find(copies, job->request.key.vnode);
    if (UNLIKELY(job->start_by_ms <= core->now_ms)) {
        job_fail(core, job);
        return;
    }
    bool may_run = core->leased && vnode->role == ROLE_OPEN && !vnode->holds[job->credit] &&
                   !job->is_parked && has_credit(core, vnode, job->credit);
    if (UNLIKELY(!may_run || !run(copies, vnode, job))) hold(primary, vnode, job);
}

/* The sender of a write whose link has closed has told its client that the write failed. */
void primary_release_held(struct primary *primary) {
    struct copy_set *copies = primary->copies;
    struct job_queue held = job_queue_take(&primary->held);
    for (const struct job *job = job_queue_first(&held); job; job = job_next(job))
        copies_find(copies, job->request.key.vnode)->holds[job->credit] = false;
    for (struct link *link = LIST_FIRST(&copies->links->all); link; link = LIST_NEXT(link, entry))
        credit_clear_waits(&sender_of(link)->credit);
    for (struct job *job; (job = job_queue_pop(&held));) {
        if (job->link && job->link->state == LINK_CLOSED)
            job_fail(copies->core, job);
        else
            primary_submit(primary, job);
    }
}

/* An item on disk would be sent as absent, and every other copy would lose it too. */
void primary_take_resend_request(struct copy_set *copies, const struct key *key) {
    struct vnode *vnode = copies_find(copies, key->vnode);
    if (vnode->role != ROLE_OPEN || !has_credit(copies->core, vnode, CREDIT_LARGE)) return;
    const struct worker_core *core = copies->core;
    store_lock(core->store, key->vnode);
    bool is_on_disk = store_is_on_disk(core->store, key, core->now_ms);
    store_unlock(core->store, key->vnode);
    if (is_on_disk) return;
    stream_send_key(copies, vnode, key, stream_count_uncommitted(vnode), ACK_ADVANCES);
    commit_advance(copies, vnode);
}

/* Returns whether there were any. A peer's job has lost its key's bytes by now, but not the hash.
 */
static bool fail_stores_of(struct vnode *vnode, const struct key *key) {
    bool has_failed = false;
    for (struct job *job = job_queue_first(&vnode->waiting); job; job = job_next(job)) {
        uint8_t op = job->request.op;
        if (job->request.key.hash != key->hash || job->result.status != STATUS_OK || op == OP_GET ||
            op == OP_DELETE || op == OP_FLUSH)
            continue;
        blob_drop(job->result.value.blob);
        job->result = (struct result){.status = STATUS_NO_MEMORY};
        has_failed = true;
    }
    return has_failed;
}

/* This is the last resort, since a backup says that it is full while it still has a reserve. The
 * write fails, and like a failed set in memcached it leaves no item. */
void primary_take_declined(struct copy_set *copies, struct link *link, const struct key *key,
                           bool ends_fill) {
    const struct worker_core *core = copies->core;
    struct vnode *vnode = copies_find(copies, key->vnode);
    struct replica *replica = vnode_replica_on(vnode, link);
    if (!replica) return;
    if (ends_fill) {
        vnode->fill_retry_ms = core->now_ms + FILL_RETRY_MS;
        commit_break_stream(copies, vnode, replica);
        return;
    }
    if (!fail_stores_of(vnode, key) || !vnode->primary_term) return;
    store_lock(core->store, key->vnode);
    store_apply(core->store, &(struct record){.key = *key, .kind = RECORD_DROP}, core->now_ms);
    store_unlock(core->store, key->vnode);
    if (vnode->role != ROLE_OPEN) return; /* the key is dirty, so the resync sends it */
    stream_send_key(copies, vnode, key, stream_count_uncommitted(vnode), ACK_ADVANCES);
}

void primary_take_room(struct copy_set *copies, struct link *link, uint32_t room_flags) {
    bool is_full = room_flags & ROOM_IS_GONE;
    struct stream_sender *sender = sender_of(link);
    CHECK(copies->full_count >= sender->is_full);
    copies->full_count += (uint32_t)is_full - sender->is_full;
    sender->is_full = is_full;
    sender->holds_off_fills = room_flags & ROOM_IS_COMING;
}
