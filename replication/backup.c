#include "replication/backup.h"

#include <stdlib.h>

enum { LINGERING_FILL_BYTES = 64 << 10 }; /* well within the refill's window */

void backup_send_acks(struct link *link) {
    message_send_count(link, MESSAGE_ACK, link->acks_owed);
    if (link->acks_owed && !link->acks_awaited && link->fill_bytes < LINGERING_FILL_BYTES) {
        link_send_later(link);
    } else {
        link_send_soon(link);
        link->fill_bytes = 0;
    }
    link->acks_owed = link->acks_awaited = 0;
}

/* Counts one stream message, and returns `accepted`. */
static bool acknowledge(struct link *link, bool accepted) {
    if (LIKELY(accepted)) {
        link->acks_owed++;
        link->acks_awaited++;
        return true;
    }
    if (link->acks_owed) backup_send_acks(link);
    message_send_count(link, MESSAGE_REFUSE, 1);
    link_send_soon(link);
    return false;
}

static void tell_doubts(struct link *link, const struct vnode *vnode) {
    const struct dataplane_worker *lane = link->lane;
    uint16_t number = vnode_number(lane, vnode);
    uint32_t count = 0;
    struct key *keys = doubts_list(&vnode->doubts, lane->store, number, &count);
    for (uint32_t i = 0; i < count; i++) message_send_key(link, MESSAGE_DOUBT, &keys[i]);
    free(keys);
    message_send_flush(link, MESSAGE_OPENED, number, vnode_get_flush(lane, vnode));
}

/* A primary whose ring is ahead of ours is refused too, and tries again. Otherwise we might wipe
 * the copy, on catching up, in the middle of its fill. */
void backup_take_open(struct link *link, uint16_t number, struct opening opening) {
    struct dataplane_worker *lane = link->lane;
    struct vnode *vnode = &lane->vnodes[number];
    const struct placement *current = &lane->ring->current[number];
    bool expected = current->count && current->copies[0].member == link->member &&
                    current->primary_term == opening.primary_term && vnode->replica_epoch &&
                    vnode->replica_epoch == opening.replica_epoch;
    if (!acknowledge(link, expected)) return;
    if (opening.fill) {
        vnode_wipe(lane, vnode);
        if (opening.paced) store_avoid_huge_pages(lane->store, true); /* until all are in sync */
    } else {
        tell_doubts(link, vnode);
    }
    vnode->source = link;
    vnode_raise_token(lane, vnode, opening.next_token);
}

static void count_fill(struct link *link, const struct record *record) {
    size_t bytes = record->key.size + record->value.size;
    lane_count(link->lane, COUNTER_REFILL_BYTES_RECEIVED, bytes);
    link->fill_bytes += bytes;
    link->acks_awaited--;
}

void backup_take_record(struct link *link, const struct record *record, uint32_t keep) {
    struct dataplane_worker *lane = link->lane;
    uint16_t number = record->key.vnode;
    struct vnode *vnode = &lane->vnodes[number];
    if (!acknowledge(link, vnode->source == link)) return;
    bool live = record->kind != RECORD_FILL;
    store_lock(lane->store, number);
    bool applied = store_apply(lane->store, record, lane->now_ms);
    if (live) store_raise_token(lane->store, number, store_next_token(lane->store, number) + 1);
    store_unlock(lane->store, number);
    if (live)
        doubts_add(&vnode->doubts, &record->key, keep);
    else
        count_fill(link, record);
    if (LIKELY(applied)) return;
    message_send_key(link, MESSAGE_WANT, &record->key);
    link_send_soon(link);
}

void backup_take_flush(struct link *link, uint16_t number, struct flush_state flush) {
    struct vnode *vnode = &link->lane->vnodes[number];
    if (acknowledge(link, vnode->source == link)) vnode_set_flush(link->lane, vnode, flush);
}

void backup_take_settled(struct link *link, uint16_t number) {
    struct vnode *vnode = &link->lane->vnodes[number];
    if (vnode->source == link) doubts_forget(&vnode->doubts);
}
