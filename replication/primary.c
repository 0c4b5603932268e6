#include "replication/primary.h"

#include "replication/lifetime.h"
#include "replication/relay.h"
#include "replication/serve.h"
#include "replication/stream.h"

#include <stdlib.h>

/* No copy is ever further behind than this, and a change issues at most one token. A new primary
 * skips twice as many, so it never repeats one that its predecessor gave out. */
enum { MAX_UNSETTLED = 1 << 16, TOKEN_JUMP = 2 * MAX_UNSETTLED };

static bool gets_writes(const struct follower *follower) {
    return follower->phase >= FOLLOWER_SCANNING;
}

/* A stream that has stood still for this long may never give credit again. */
enum { STUCK_MS = 100 };

/* A batch with large values may have small ones too, so it needs both kinds of credit. */
static inline bool has_room(const struct dataplane_worker *lane, const struct vnode *vnode,
                            enum credit_kind kind) {
    for (uint32_t i = 0; i < vnode->follower_count; i++) {
        if (!gets_writes(&vnode->followers[i])) continue;
        const struct credit *credit = &vnode->followers[i].link->stream_credit;
        if (!credit_is_free(credit, CREDIT_SMALL, lane->credit_bytes) ||
            (kind == CREDIT_LARGE && !credit_is_free(credit, kind, lane->credit_bytes)))
            return false;
    }
    return vnode->position - vnode->settled < MAX_UNSETTLED;
}

/* A write needs credit on all its links at once, so later writes must leave it that of each. But
 * they need not wait with it for a stream that is stuck. */
static void await_credit(const struct dataplane_worker *lane, const struct vnode *vnode,
                         enum credit_kind kind) {
    bool is_short = false;
    for (uint32_t i = 0; i < vnode->follower_count; i++) {
        const struct link *link = vnode->followers[i].link;
        if (!gets_writes(&vnode->followers[i]) ||
            link->stream_credit.used_bytes[kind] < lane->credit_bytes)
            continue;
        is_short |= lane->awake_ms < link->moved_ms + STUCK_MS;
        vnode->followers[i].link->stream_credit.awaited[kind] = true;
    }
    for (uint32_t i = 0; is_short && i < vnode->follower_count; i++)
        if (gets_writes(&vnode->followers[i]))
            vnode->followers[i].link->stream_credit.awaited[kind] = true;
}

static void send_record(struct vnode *vnode, const struct record *record, uint32_t keep,
                        enum milestone milestone) {
    doubts_add(&vnode->doubts, &record->key, keep);
    vnode->position++;
    for (uint32_t i = 0; i < vnode->follower_count; i++)
        if (gets_writes(&vnode->followers[i]))
            stream_send_record(vnode, &vnode->followers[i], record, keep, milestone);
}

static void send_change(struct vnode *vnode, const struct record *record) {
    send_record(vnode, record, vnode->position - vnode->settled, MILESTONE_POSITION);
}

static void send_flush(struct vnode *vnode, enum milestone milestone) {
    vnode->position++;
    for (uint32_t i = 0; i < vnode->follower_count; i++)
        if (gets_writes(&vnode->followers[i]))
            stream_send_flush(vnode, &vnode->followers[i], milestone);
}

static void send_key_state(struct dataplane_worker *lane, struct vnode *vnode,
                           const struct key *key, uint32_t keep, enum milestone milestone) {
    struct record record;
    store_lock(lane->store, key->vnode);
    store_export(lane->store, key, lane->now_ms, &record);
    send_record(vnode, &record, keep, milestone);
    store_unlock(lane->store, key->vnode);
}

static void flush(struct dataplane_worker *lane, struct vnode *vnode, int32_t delay_s,
                  uint64_t late_ms) {
    struct flush_state state = {.count = vnode->flushes + (delay_s <= 0)};
    if (delay_s > 0) state.due_in_ms = (uint64_t)MAX_OF(delay_s * 1000LL - (int64_t)late_ms, 1);
    vnode_set_flush(lane, vnode, state);
    lane_review_by(lane, vnode->flush_ms);
    send_flush(vnode, MILESTONE_POSITION);
}

/* Each copy's store also keeps the deadline, in case the primary is gone by then. But only a flush
 * in the stream draws the line between the same two writes on every copy. */
void primary_flush_if_due(struct dataplane_worker *lane, struct vnode *vnode) {
    if (LIKELY(vnode->flush_ms > lane->now_ms) || !vnode->open) return;
    flush(lane, vnode, 0, 0);
    primary_settle(lane, vnode);
}

static void decide(struct dataplane_worker *lane, struct vnode *vnode, struct job *job) {
    uint16_t number = job->request.key.vnode;
    struct record record;
    store_lock(lane->store, number);
    uint64_t late_ms = lane->now_ms - job->born_ms;
    bool is_late = late_ms > LIFETIME_SLACK_MS;
    store_write(lane->store, &job->request, lane->now_ms, &job->result,
                vnode->follower_count || is_late ? &record : NULL);
    job_keep_result(job);
    if (UNLIKELY(is_late))
        lifetime_backdate(lane->store, &job->request, &job->result, late_ms, lane->now_ms, &record);
    if (vnode->follower_count) send_change(vnode, &record);
    store_unlock(lane->store, number);
}

/* Puts off a write whose client's node has not set aside enough memory for the value. */
NOINLINE static bool defer_if_too_large(struct dataplane_worker *lane, struct job *job) {
    uint32_t size = job_fetches(job) ? lane_peek_size(lane, &job->request.key) : 0;
    if (size <= job->room_bytes) return false;
    job->result = (struct result){.value.size = size};
    job_finish(lane, job, JOB_DEFERRED);
    return true;
}

static void run(struct dataplane_worker *lane, struct vnode *vnode, struct job *job) {
    if (UNLIKELY(job->request.op == OP_GET) && defer_if_too_large(lane, job)) return;
    primary_flush_if_due(lane, vnode);
    if (UNLIKELY(job->request.op == OP_FLUSH)) {
        flush(lane, vnode, job->request.ttl_s, lane->now_ms - job->born_ms);
        job->result = (struct result){.status = STATUS_OK};
    } else {
        decide(lane, vnode, job);
    }
    if (!job->batch && job->ticket) relay_offer(vnode, job);
    job->position = vnode->position;
    job_queue_push(&vnode->waiting, job);
    primary_settle(lane, vnode);
}

COLD static void hold(struct dataplane_worker *lane, struct vnode *vnode, struct job *job) {
    if (!lane->leased || !lane_is_named_primary(lane, job->request.key.vnode) ||
        (!job->batch && !serve_keep_request(job))) {
        job_finish(lane, job, JOB_BOUNCED);
        return;
    }
    if (vnode->open) await_credit(lane, vnode, job->credit);
    job_queue_push(&lane->held, job);
    vnode->holds[job->credit] = true;
    lane->ticking = true;
}

void primary_submit(struct dataplane_worker *lane, struct job *job) {
    struct vnode *vnode = &lane->vnodes[job->request.key.vnode];
    if (UNLIKELY(job->start_by_ms <= lane->now_ms))
        job_fail(lane, job);
    else if (LIKELY(lane->leased && vnode->open && !vnode->holds[job->credit] &&
                    has_room(lane, vnode, job->credit)))
        run(lane, vnode, job);
    else
        hold(lane, vnode, job);
}

/* The sender of a write whose link has closed has told its client that the write failed. */
void primary_release_held(struct dataplane_worker *lane) {
    struct job_queue held = job_queue_take(&lane->held);
    for (const struct job *job = held.first; job; job = job->next)
        lane->vnodes[job->request.key.vnode].holds[job->credit] = false;
    for (struct link *link = lane->links; link; link = link->next)
        credit_clear_waits(&link->stream_credit);
    for (struct job *job; (job = job_queue_pop(&held));) {
        if (!job->batch && job->link->closed)
            job_fail(lane, job);
        else
            primary_submit(lane, job);
    }
}

static void end_draining_if_done(struct dataplane_worker *lane, struct vnode *vnode) {
    if (!vnode->draining || vnode->waiting.first) return;
    vnode->draining = false;
    vnode->follower_count = 0;
    lane->draining--;
}

static void fail_waiting(struct dataplane_worker *lane, struct vnode *vnode, uint64_t due_ms) {
    struct job_queue waiting = job_queue_take(&vnode->waiting);
    for (struct job *job; (job = job_queue_pop(&waiting));) {
        if (job->deadline_ms > due_ms) {
            job_queue_push(&vnode->waiting, job);
        } else {
            job_fail(lane, job);
        }
    }
    end_draining_if_done(lane, vnode);
}

static void forget_doubts(struct vnode *vnode, uint16_t number) {
    doubts_forget(&vnode->doubts);
    for (uint32_t i = 0; i < vnode->follower_count; i++) {
        if (!gets_writes(&vnode->followers[i])) continue;
        message_send_settled(vnode->followers[i].link, number);
        link_send_soon(vnode->followers[i].link);
    }
}

void primary_sweep(struct dataplane_worker *lane) {
    lane->needs_sweep = false;
    for (struct vnode *vnode = NULL; (vnode = vnode_next(lane, vnode));) {
        if (vnode->waiting.first) fail_waiting(lane, vnode, lane->now_ms);
        bool has_doubts = vnode->open && vnode->doubts.count;
        if (has_doubts && vnode->settled == vnode->position)
            forget_doubts(vnode, vnode_number(lane, vnode));
        else
            lane->needs_sweep |= has_doubts || vnode->waiting.first;
    }
}

void primary_settle(struct dataplane_worker *lane, struct vnode *vnode) {
    uint32_t settled = vnode->position;
    for (uint32_t i = 0; i < vnode->follower_count; i++) {
        const struct follower *follower = &vnode->followers[i];
        if (follower->waited && !position_reached(follower->acked, settled))
            settled = follower->acked;
    }
    vnode->settled = settled;
    lane->needs_sweep = lane->ticking = true;
    while (vnode->waiting.first && position_reached(settled, vnode->waiting.first->position)) {
        job_finish(lane, job_queue_pop(&vnode->waiting), JOB_ANSWERED);
    }
    end_draining_if_done(lane, vnode);
}

void primary_take_over(struct dataplane_worker *lane, struct vnode *vnode, uint32_t primary_term) {
    fail_waiting(lane, vnode, UINT64_MAX);
    vnode->primary_term = primary_term;
    vnode->source = NULL;
    vnode->settled = vnode->position;
    vnode_raise_token(lane, vnode, vnode_next_token(lane, vnode) + TOKEN_JUMP);
}

void primary_step_down(struct dataplane_worker *lane, struct vnode *vnode) {
    bool can_finish = true;
    for (uint32_t i = 0; i < vnode->follower_count; i++)
        can_finish &= !vnode->followers[i].waited || gets_writes(&vnode->followers[i]);
    vnode->primary_term = 0;
    vnode->open = false;
    vnode->draining = true;
    lane->draining++;
    primary_settle(lane, vnode);
    if (!can_finish) fail_waiting(lane, vnode, UINT64_MAX);

    /* The epoch waits for these writes, so an acknowledgement must not linger. */
    for (uint32_t i = 0; vnode->waiting.first && i < vnode->follower_count; i++)
        if (vnode->followers[i].link) message_send_ping(vnode->followers[i].link);
}

void primary_close(struct dataplane_worker *lane, struct vnode *vnode) {
    vnode->open = false;
    if (vnode->draining) fail_waiting(lane, vnode, UINT64_MAX);
}

/* Until the last key has been sent, copies keep their old doubts and acknowledge no position. */
static void resend_doubts(struct dataplane_worker *lane, struct vnode *vnode) {
    struct doubts doubts = vnode->doubts;
    vnode->doubts = (struct doubts){0};
    uint32_t count = 0;
    struct key *keys = doubts_list(&doubts, lane->store, vnode_number(lane, vnode), &count);
    send_flush(vnode, count ? MILESTONE_NONE : MILESTONE_POSITION);
    for (uint32_t i = 0; i + 1 < count; i++)
        send_key_state(lane, vnode, &keys[i], DOUBTS_KEEP_ALL, MILESTONE_NONE);
    if (count) send_key_state(lane, vnode, &keys[count - 1], count - 1, MILESTONE_POSITION);
    free(keys);
    doubts_free(&doubts);
}

void primary_reopen(struct dataplane_worker *lane, struct vnode *vnode) {
    if (!vnode->primary_term || vnode->open) return;
    for (uint32_t i = 0; i < vnode->follower_count; i++)
        if (vnode->followers[i].waited && vnode->followers[i].phase < FOLLOWER_OPENED) return;
    for (uint32_t i = 0; i < vnode->follower_count; i++)
        if (vnode->followers[i].phase == FOLLOWER_OPENED) vnode->followers[i].phase = FOLLOWER_LIVE;
    resend_doubts(lane, vnode);
    vnode->open = true;
    lane->room_freed = true;
    lane_review_soon(lane);
    primary_settle(lane, vnode);
}

void primary_take_want(struct dataplane_worker *lane, const struct key *key) {
    struct vnode *vnode = &lane->vnodes[key->vnode];
    if (!vnode->open || !has_room(lane, vnode, CREDIT_LARGE)) return;
    send_key_state(lane, vnode, key, vnode->position - vnode->settled, MILESTONE_POSITION);
    primary_settle(lane, vnode);
}

void primary_take_doubt(struct dataplane_worker *lane, const struct key *key) {
    struct vnode *vnode = &lane->vnodes[key->vnode];
    if (vnode->primary_term && !vnode->open) doubts_add(&vnode->doubts, key, DOUBTS_KEEP_ALL);
}

/* A flush, or a plan for one, that reached only some copies may have emptied them, so it is
 * completed here. */
void primary_take_opened(struct link *link, uint16_t number, struct flush_state flush_state) {
    struct vnode *vnode = &link->lane->vnodes[number];
    const struct follower *follower = vnode_follower_on(vnode, link);
    if (!vnode->primary_term || !follower || follower->phase != FOLLOWER_OPENING) return;
    bool missed_plan = flush_state.count == vnode->flushes && flush_state.due_in_ms &&
                       vnode->flush_ms == STORE_NEVER;
    if (missed_plan || !position_reached(vnode->flushes, flush_state.count))
        vnode_set_flush(link->lane, vnode, flush_state);
}
