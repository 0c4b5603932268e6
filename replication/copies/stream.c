#include "replication/copies/stream.h"

static void remember(const struct vnode *vnode, const struct replica *replica, size_t bytes,
                     enum ack_action action) {
    struct link *link = replica->link;
    struct stream_sender *sender = sender_of(link);
    if (array_is_empty(&sender->unacked)) {
        sender->moved_ms = link->core->awake_ms;
        core_want_tick(link->core);
    }
    array_push(&sender->unacked, (struct unacked){replica->stream, vnode->seq, (uint32_t)bytes,
                                                  vnode->number, (uint8_t)action});
    sender->credit.used_bytes[credit_kind_of_write(bytes)] += bytes;
    if (replica->is_required)
        link_send_soon(link);
    else
        link_send_later(link);
}

static void send_record(const struct vnode *vnode, const struct replica *replica,
                        const struct record *record, struct record_terms terms,
                        enum ack_action action) {
    if (record->ttl_ms != TTL_FOREVER) link_date_message(replica->link);
    remember(vnode, replica, message_put_record(&replica->link->out, record, terms), action);
}

static void send_flush(const struct vnode *vnode, const struct replica *replica,
                       enum ack_action action) {
    struct link *link = replica->link;
    struct flush_state flush = vnode_get_flush(link->core, vnode);
    if (flush.due_in_ms) link_date_message(link);
    size_t bytes = message_put_flush(&link->out, vnode->number, flush, action == ACK_ENDS_FILL);
    remember(vnode, replica, bytes, action);
}

void stream_open(struct link *link, struct vnode *vnode, struct replica *replica,
                 struct opening opening) {
    static const enum replica_phase phases[] = {[OPEN_RESYNC] = REPLICA_RESYNCING,
                                                [OPEN_FILL] = REPLICA_FILLING,
                                                [OPEN_PROBE] = REPLICA_PROBING,
                                                [OPEN_CATCH_UP] = REPLICA_FILLING};
    CHECK(vnode->primary_term && link->state == LINK_READY && link->member == replica->id.member);
    CHECK(replica->is_required == (opening.mode == OPEN_RESYNC));
    replica->link = link;
    replica->stream = ++sender_of(link)->stream_count;
    replica_set_phase(replica, phases[opening.mode]);
    opening.next_token = vnode_next_token(link->core, vnode);
    opening.primary_term = vnode->primary_term;
    opening.replica_epoch = replica->id.replica_epoch;
    opening.flush_count = vnode->flush_count;
    remember(vnode, replica, message_put_open(&link->out, vnode->number, &opening), ACK_OPENS);
    if (replica_gets_writes(replica)) send_flush(vnode, replica, ACK_NOTHING);
    if (vnode->notes.stage == IMPORT_STAGE_NONE || opening.mode == OPEN_PROBE) return;
    struct notes_update notes = notes_describe(&vnode->notes);
    message_put_notes(&link->out, vnode->number, &notes);
}

void stream_send_fill(const struct vnode *vnode, const struct replica *replica,
                      const struct record *record) {
    CHECK(replica->phase == REPLICA_FILLING);
    send_record(vnode, replica, record, (struct record_terms){0}, ACK_NOTHING);
}

static void pass_on_missed_keys(const struct vnode *vnode, const struct replica *replica) {
    const struct missed_keys *missed = &vnode->missed;
    bool has_others = false;
    for (uint32_t i = 0; i < missed->sibling_count; i++) {
        const struct sibling *away = &missed->siblings[i];
        if (!away->left_in || away->id.member == replica->id.member) continue;
        message_put_away_copy(&replica->link->out, vnode->number, away);
        has_others = true;
    }
    if (has_others)
        copy_link_put_keys(replica->link, MESSAGE_MISSED_KEY, vnode->number, &missed->keys);
}

void stream_end_fill(const struct vnode *vnode, const struct replica *replica) {
    CHECK(replica->phase == REPLICA_ENDING && replica->is_required);
    pass_on_missed_keys(vnode, replica);
    send_flush(vnode, replica, ACK_ENDS_FILL);
}

static void advance(struct copy_set *copies, struct vnode *vnode, const struct key *key,
                    uint32_t keep) {
    copies_note_change(copies, vnode, key, keep);
    vnode->seq++;
}

/* Whether the node that forwarded the write still has the record's value. */
static bool origin_has_value(const struct job *job, const struct record *record) {
    uint8_t op = job->request.op;
    return job->peer.keeps_value && job->result.status == STATUS_OK && record->kind == RECORD_PUT &&
           (op == OP_SET || op == OP_ADD || op == OP_REPLACE);
}

void stream_send_write(struct copy_set *copies, struct vnode *vnode, const struct record *record,
                       const struct job *job) {
    uint32_t keep = stream_count_uncommitted(vnode);
    advance(copies, vnode, &record->key, keep);
    FOR_EACH_REPLICA (replica, vnode) {
        if (!replica_gets_writes(replica)) continue;
        struct record_terms terms = {.keep = keep, .is_live = true};
        if (job->link && UNLIKELY(origin_has_value(job, record)) && replica->link == job->link) {
            terms.omits_value = true;
            terms.request_id = job->peer.id;
        }
        send_record(vnode, replica, record, terms, ACK_ADVANCES);
    }
}

void stream_send_key(struct copy_set *copies, struct vnode *vnode, const struct key *key,
                     uint32_t keep, enum ack_action action) {
    const struct worker_core *core = copies->core;
    CHECK(vnode->primary_term && key->vnode == vnode->number);
    struct record record;
    store_lock(core->store, key->vnode);
    store_export(core->store, key, core->now_ms, &record);
    advance(copies, vnode, &record.key, keep);
    FOR_EACH_REPLICA (replica, vnode)
        if (replica_gets_writes(replica))
            send_record(vnode, replica, &record,
                        (struct record_terms){.keep = keep, .is_live = true}, action);
    store_unlock(core->store, key->vnode);
}

void stream_send_flush(struct vnode *vnode, enum ack_action action) {
    CHECK(vnode->primary_term && action != ACK_ENDS_FILL);
    vnode->seq++;
    FOR_EACH_REPLICA (replica, vnode)
        if (replica_gets_writes(replica)) send_flush(vnode, replica, action);
}

void stream_send_notes(const struct vnode *vnode, struct notes_update update) {
    FOR_EACH_REPLICA (replica, vnode)
        if (replica_gets_writes(replica))
            message_put_notes(&replica->link->out, vnode->number, &update);
}

void stream_send_committed(const struct vnode *vnode) {
    CHECK(vnode->role == ROLE_OPEN && !stream_count_uncommitted(vnode));
    FOR_EACH_REPLICA (replica, vnode) {
        if (!replica_gets_writes(replica)) continue;
        message_put_committed(&replica->link->out, vnode->number);
        link_send_soon(replica->link);
    }
}

struct in_sync_set stream_list_in_sync(const struct ring *ring, const struct vnode *vnode) {
    struct in_sync_set set = {ring->epoch, 1, {{vnode->replica_epoch, ring->self}}};
    FOR_EACH_REPLICA (replica, vnode)
        if (replica->in_sync) set.copies[set.count++] = replica->id;
    return set;
}

/* A replica that is not in sync may hold changes that are on no list, so it can vouch for nobody.
 */
void stream_send_in_sync(const struct vnode *vnode, const struct in_sync_set *set) {
    FOR_EACH_REPLICA (replica, vnode) {
        if (!replica->in_sync || !replica_gets_writes(replica)) continue;
        message_put_in_sync(&replica->link->out, vnode->number, set);
        link_send_later(replica->link);
    }
}
