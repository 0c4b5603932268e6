#include "replication/copies/acks.h"

#include "replication/copies/commit.h"
#include "replication/copies/copy_link.h"
#include "replication/copies/resync.h"

enum { PREFETCH_AHEAD = 6 };

/* Of the `count` that are still to be taken: one's vnode, and a nearer one's write. */
static inline void prefetch_ahead(const struct copy_set *copies, const struct stream_sender *sender,
                                  uint32_t count) {
    if (count >= PREFETCH_AHEAD) {
        const struct vnode *later =
            &copies->vnodes[array_at(&sender->unacked, PREFETCH_AHEAD - 1)->vnode];
        prefetch(&later->replica_count);
        prefetch(later->replicas);
    }
    if (count < PREFETCH_AHEAD / 2) return;
    const struct vnode *sooner =
        &copies->vnodes[array_at(&sender->unacked, PREFETCH_AHEAD / 2 - 1)->vnode];
    if (sooner->waiting.first) job_prefetch(job_queue_first(&sooner->waiting));
}

static void take_opened(struct copy_set *copies, struct vnode *vnode, struct replica *replica) {
    replica->has_refused = sender_of(replica->link)->is_refusing = false;
    if (replica->phase == REPLICA_RESYNCING) {
        replica_set_phase(replica, REPLICA_RESYNCED);
        resync_finish_if_ready(copies, vnode);
    } else if (replica->phase == REPLICA_PROBING) {
        replica_set_phase(replica, REPLICA_PROBED);
        copies_reconcile_soon(copies);
    }
}

static void take_ack(struct copy_set *copies, struct vnode *vnode, struct replica *replica,
                     const struct unacked *sent) {
    if (UNLIKELY(sent->action == ACK_OPENS)) {
        take_opened(copies, vnode, replica);
        return;
    }
    if (UNLIKELY(sent->action == ACK_ENDS_FILL)) {
        replica_set_phase(replica, REPLICA_LIVE);
        copies->has_new_fills = true;
    }
    /* A replica that has just become required owes nothing that was committed without it. */
    if (seq_reached(sent->seq, replica->acked_seq)) replica->acked_seq = sent->seq;
    commit_advance(copies, vnode);
}

bool acks_take(struct copy_set *copies, struct link *link, uint32_t count, bool were_applied) {
    struct stream_sender *sender = sender_of(link);
    if (count > array_count(&sender->unacked)) return false;
    sender->moved_ms = copies->core->awake_ms;
    while (count--) {
        struct unacked sent = array_pop_front(&sender->unacked);
        sender->credit.used_bytes[credit_kind_of_write(sent.bytes)] -= sent.bytes;
        prefetch_ahead(copies, sender, count);
        if (were_applied && sent.action == ACK_NOTHING) continue;
        struct vnode *vnode = &copies->vnodes[sent.vnode];
        struct replica *replica = vnode_replica_on(vnode, link);
        if (!replica || replica->stream != sent.stream) continue;
        if (LIKELY(were_applied)) {
            take_ack(copies, vnode, replica, &sent);
        } else {
            replica->has_refused = sender->is_refusing = true;
            commit_break_stream(copies, vnode, replica);
        }
    }
    copies->may_release |= credit_is_awaited(&sender->credit);
    return true;
}
