#include "replication/copies/resync.h"

#include "replication/copies/commit.h"
#include "replication/copies/stream.h"

void resync_take_dirty_key(struct copy_set *copies, const struct link *link,
                           const struct key *key) {
    struct vnode *vnode = copies_find(copies, key->vnode);
    const struct replica *replica = vnode_replica_on(vnode, link);
    if (replica && replica->phase == REPLICA_PROBING)
        copies_note_missed(copies, vnode, key);
    else if (vnode->role == ROLE_CLOSED)
        key_list_add(&vnode->dirty_keys, key);
}

/* A flush, or a plan for one, that reached only some copies may have emptied them, so it is
 * completed here. */
static void adopt_flush(struct copy_set *copies, struct vnode *vnode, struct flush_state flush) {
    bool missed_plan =
        flush.count == vnode->flush_count && flush.due_in_ms && vnode->flush_ms == STORE_NEVER;
    if (missed_plan || !seq_reached(vnode->flush_count, flush.count))
        copies_set_flush(copies, vnode, flush);
}

void resync_take_opened(struct copy_set *copies, const struct link *link, uint16_t number,
                        struct flush_state flush, bool has_kept_copy) {
    struct vnode *vnode = copies_find(copies, number);
    struct replica *replica = vnode_replica_on(vnode, link);
    if (!vnode->primary_term || !replica) return;
    if (replica->phase == REPLICA_RESYNCING) adopt_flush(copies, vnode, flush);
    if (replica->phase == REPLICA_PROBING) replica->has_kept_copy = has_kept_copy;
}

/* Until the last key has been sent, copies keep their old dirty keys and nothing commits. */
static void resend_dirty_keys(struct copy_set *copies, struct vnode *vnode) {
    struct key_list keys = vnode->dirty_keys;
    vnode->dirty_keys = (struct key_list){0};
    key_list_compact(&keys);
    uint32_t count = keys.count;
    stream_send_flush(vnode, count ? ACK_NOTHING : ACK_ADVANCES);
    while (keys.count) {
        struct key key = key_list_take(&keys, copies->core->store, vnode->number);
        stream_send_key(copies, vnode, &key, keys.count ? KEEP_ALL_DIRTY : count - 1,
                        keys.count ? ACK_NOTHING : ACK_ADVANCES);
    }
    key_list_free(&keys);
}

void resync_finish_if_ready(struct copy_set *copies, struct vnode *vnode) {
    if (vnode->role != ROLE_CLOSED) return;
    FOR_EACH_REPLICA (replica, vnode)
        if (replica->is_required && replica->phase != REPLICA_RESYNCED &&
            !replica_gets_writes(replica))
            return;
    FOR_EACH_REPLICA (replica, vnode)
        if (replica->phase == REPLICA_RESYNCED) replica_set_phase(replica, REPLICA_LIVE);
    struct in_sync_set set = stream_list_in_sync(copies->core->ring, vnode);
    stream_send_in_sync(vnode, &set);
    resend_dirty_keys(copies, vnode);
    vnode_set_role(vnode, ROLE_OPEN);
    copies->may_release = true;
    copies_reconcile_soon(copies);
    commit_advance(copies, vnode);
}
