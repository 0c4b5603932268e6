#include "replication/copies/backup.h"

#include "replication/copies/copy_link.h"

enum { LINGERING_FILL_BYTES = 64 << 10 }; /* well within the refill's window */

void backup_tell_room(struct link *link) {
    struct worker_core *core = link->core;
    struct stream_receiver *receiver = stream_receiver_of(link);
    if (link_is_from_gateway(link) || core->config->gateway_id) return;
    uint32_t flags = core->config->never_evicts && store_is_full(core->store) ? ROOM_IS_GONE : 0;
    if (UNLIKELY(store_is_behind(core->store))) {
        flags |= ROOM_IS_COMING;
        core->holds_off_fills = true;
    }
    if (LIKELY(flags == receiver->room_flags)) return;
    receiver->room_flags = flags;
    message_put_count(&link->out, MESSAGE_ROOM, flags);
    link_send_soon(link);
}

uint64_t backup_resume_fills(const struct link_set *links) {
    struct worker_core *core = links->core;
    if (LIKELY(!core->holds_off_fills)) return UINT64_MAX;
    if (store_is_behind(core->store)) return core->now_ms + 1;
    core->holds_off_fills = false;
    for (struct link *link = LIST_FIRST(&links->all); link; link = LIST_NEXT(link, entry))
        if (link->state == LINK_READY) backup_tell_room(link);
    return core->holds_off_fills ? core->now_ms + 1 : UINT64_MAX;
}

void backup_send_acks(struct link *link) {
    struct stream_receiver *receiver = stream_receiver_of(link);
    backup_tell_room(link);
    message_put_count(&link->out, MESSAGE_ACK, receiver->acks_owed);
    if (receiver->acks_owed && !receiver->acks_awaited &&
        receiver->fill_bytes < LINGERING_FILL_BYTES) {
        link_send_later(link);
    } else {
        link_send_soon(link);
        receiver->fill_bytes = 0;
    }
    receiver->acks_owed = receiver->acks_awaited = 0;
}

/* Counts one stream message, and returns `is_accepted`. */
static bool acknowledge(struct link *link, bool is_accepted) {
    struct stream_receiver *receiver = stream_receiver_of(link);
    if (LIKELY(is_accepted)) {
        receiver->acks_owed++;
        receiver->acks_awaited++;
        return true;
    }
    if (receiver->acks_owed) backup_send_acks(link);
    message_put_count(&link->out, MESSAGE_REFUSE, 1);
    link_send_soon(link);
    return false;
}

static void tell_opened(struct link *link, const struct vnode *vnode, bool has_kept_copy) {
    struct flush_state flush = vnode_get_flush(link->core, vnode);
    if (flush.due_in_ms) link_date_message(link);
    message_put_opened(&link->out, vnode->number, flush, has_kept_copy);
}

/* Catching up may bring changes that only that primary knows of, so no other can finish it. A flush
 * that either side has missed, or that may have come due here alone, leaves nothing to keep. */
static bool can_catch_up(const struct vnode *vnode, const struct opening *opening) {
    return vnode->kept_epoch && vnode->kept_epoch == opening->kept_epoch &&
           (!vnode->catch_up_term || vnode->catch_up_term == opening->primary_term) &&
           vnode->flush_ms == STORE_NEVER &&
           (opening->began_empty || vnode->flush_count == opening->flush_count);
}

/* A primary that began empty would answer each dirty key by dropping it. They hold no state older
 * than the last acknowledged one, so they can stay. */
static void answer_probe(struct link *link, const struct vnode *vnode,
                         const struct opening *opening) {
    bool has_kept_copy = can_catch_up(vnode, opening);
    if (has_kept_copy && !opening->began_empty)
        copy_link_put_keys(link, MESSAGE_DIRTY_KEY, vnode->number, &vnode->dirty_keys);
    tell_opened(link, vnode, has_kept_copy);
}

static void begin_catching_up(struct copy_set *copies, struct vnode *vnode,
                              const struct opening *opening) {
    vnode->catch_up_term = opening->primary_term;
    vnode->flush_count = opening->flush_count;
    missed_keep_chain(&vnode->missed, &copies->missed_budget, copies->core->ring, vnode->number);
}

/* A primary whose ring is ahead of ours is refused too, and tries again. Otherwise we might wipe
 * the copy, on reaching that ring, in the middle of its fill. */
static bool is_expected(const struct link *link, const struct vnode *vnode,
                        const struct opening *opening) {
    const struct placement *current = &link->core->ring->current[vnode->number];
    return current->count && current->copies[0].member == link->member &&
           current->primary_term == opening->primary_term && vnode->replica_epoch &&
           vnode->replica_epoch == opening->replica_epoch &&
           (opening->mode != OPEN_CATCH_UP || can_catch_up(vnode, opening));
}

void backup_take_open(struct copy_set *copies, struct link *link, uint16_t number,
                      const struct opening *opening) {
    struct vnode *vnode = copies_find(copies, number);
    if (!acknowledge(link, is_expected(link, vnode, opening))) return;
    CHECK(!vnode->primary_term);
    switch (opening->mode) {
    case OPEN_PROBE:
        answer_probe(link, vnode, opening);
        return;
    case OPEN_RESYNC:
        copy_link_put_keys(link, MESSAGE_DIRTY_KEY, vnode->number, &vnode->dirty_keys);
        tell_opened(link, vnode, false);
        break;
    case OPEN_FILL:
        copies_wipe(copies, vnode);
        /* The first touch of a huge page would hold up the primary's clients. */
        if (opening->is_throttled) store_avoid_huge_pages(copies->core->store, true);
        break;
    case OPEN_CATCH_UP:
        begin_catching_up(copies, vnode, opening);
        break;
    }
    vnode->is_filling = opening->mode != OPEN_RESYNC;
    vnode->is_untouched = false;
    vnode->source = link;
    notes_end(&vnode->notes, &copies->notes_budget);
    vnode_raise_token(copies->core, vnode, opening->next_token);
}

static void count_fill(struct link *link, const struct record *record) {
    size_t bytes = record->key.size + record->value.size;
    core_count(link->core, COUNTER_REFILL_BYTES_RECEIVED, bytes);
    stream_receiver_of(link)->fill_bytes += bytes;
    stream_receiver_of(link)->acks_awaited--;
}

/* A copy that lacks an item for want of room must not come to be in sync, so a fill ends here. What
 * it brought is dropped, but not the items of a kept copy, which may be the last. */
COLD static void report_failure(struct copy_set *copies, struct link *link, struct vnode *vnode,
                                const struct key *key, enum apply_result result) {
    if (result == APPLY_LACKS_BASE) {
        message_put_key(&link->out, MESSAGE_RESEND_REQUEST, key);
    } else if (copies->core->config->never_evicts) {
        message_put_declined(&link->out, key, vnode->is_filling);
        if (vnode->is_filling) vnode->source = NULL;
        if (vnode->is_filling && !vnode->kept_epoch) copies_wipe(copies, vnode);
    } else {
        return;
    }
    link_send_soon(link);
}

/* Locked. A resync or a refused write resends an item that is already here. Storing it again may
 * need more memory than it takes now, packed, so a store that never evicts could lose it. */
COLD static void keep_same_value(const struct worker_core *core, struct record *record) {
    struct record own;
    store_export(core->store, &record->key, core->now_ms, &own);
    if (own.kind != RECORD_PUT || own.token != record->token ||
        !value_equals(own.value, record->value.data, record->value.size))
        return;
    record->kind = RECORD_AMEND;
    record->base_token = own.token;
    record->value = (struct value){0};
}

void backup_take_record(struct copy_set *copies, struct link *link, struct record *record,
                        struct record_terms terms) {
    const struct worker_core *core = copies->core;
    uint16_t number = record->key.vnode;
    struct vnode *vnode = copies_find(copies, number);
    if (!acknowledge(link, vnode->source == link)) return;
    /* A delayed flush that is due here follows in the stream, so this record is from before it. */
    if (UNLIKELY(vnode->flush_ms <= core->now_ms)) record->kind = RECORD_DROP;
    store_lock(core->store, number);
    if (UNLIKELY(core->config->never_evicts) && record->kind == RECORD_PUT)
        keep_same_value(core, record);
    enum apply_result result = store_apply(core->store, record, core->now_ms);
    if (terms.is_live)
        store_raise_token(core->store, number, store_next_token(core->store, number) + 1);
    store_unlock(core->store, number);
    if (terms.is_live) {
        copies_note_change(copies, vnode, &record->key, terms.keep);
    } else {
        copies_note_missed(copies, vnode, &record->key);
        count_fill(link, record);
    }
    if (UNLIKELY(result != APPLY_DONE)) report_failure(copies, link, vnode, &record->key, result);
}

void backup_take_flush(struct copy_set *copies, struct link *link, uint16_t number,
                       struct flush_state flush, bool ends_fill) {
    struct vnode *vnode = copies_find(copies, number);
    if (!acknowledge(link, vnode->source == link)) return;
    copies_set_flush(copies, vnode, flush);
    vnode->is_filling &= !ends_fill;
}

void backup_take_committed(struct copy_set *copies, const struct link *link, uint16_t number) {
    struct vnode *vnode = copies_find(copies, number);
    if (vnode->source == link) key_list_clear(&vnode->dirty_keys);
}

void backup_take_notes(struct copy_set *copies, const struct link *link, uint16_t number,
                       const struct notes_update *update) {
    struct vnode *vnode = copies_find(copies, number);
    if (vnode->source == link) notes_apply(&vnode->notes, &copies->notes_budget, update);
}

void backup_take_in_sync(struct copy_set *copies, const struct link *link, uint16_t number,
                         const struct in_sync_set *set) {
    struct vnode *vnode = copies_find(copies, number);
    if (vnode->source == link) copies_follow_in_sync_set(copies, vnode, set);
}

void backup_take_away_copy(struct copy_set *copies, const struct link *link, uint16_t number,
                           struct sibling away) {
    struct vnode *vnode = copies_find(copies, number);
    if (vnode->source != link) return;
    missed_adopt(&vnode->missed, away);
    vnode->is_logging = vnode->missed.is_logging;
}

void backup_take_missed_key(struct copy_set *copies, const struct link *link,
                            const struct key *key) {
    struct vnode *vnode = copies_find(copies, key->vnode);
    if (vnode->source == link) copies_note_missed(copies, vnode, key);
}
