#include "replication/copies/refill.h"

#include "replication/copies/stream.h"

enum {
    FREE_STEP_BYTES = 128 << 10,
    WINDOW_BYTES = 4 * FREE_STEP_BYTES,
    CALL_COST_BYTES = 64, /* what a call to the store counts as, so that empty scans end a step */
};

void refill_init(struct refill *refill, struct copy_set *copies) {
    *refill = (struct refill){.copies = copies};
    throttle_init(&refill->throttle);
}

static const struct sibling *find_kept_copy(const struct refill *refill, const struct vnode *vnode,
                                            const struct replica *replica) {
    if (replica->was_probed) return NULL;
    return missed_find_away(&vnode->missed, refill->copies->core->ring, vnode->number,
                            replica->id.member);
}

static struct opening opening_for(enum open_mode mode, const struct sibling *kept) {
    return (struct opening){
        .mode = mode, .kept_epoch = kept->id.replica_epoch, .began_empty = kept->is_older};
}

/* A probe costs a round trip, so those of all vnodes are sent at once, ahead of the pass. */
void refill_start(struct refill *refill, struct link *link, struct vnode *vnode,
                  struct replica *replica) {
    CHECK(!replica->is_required && vnode->role == ROLE_OPEN);
    const struct sibling *kept = find_kept_copy(refill, vnode, replica);
    if (kept && replica->phase == REPLICA_IDLE) {
        stream_open(link, vnode, replica, opening_for(OPEN_PROBE, kept));
        link_send_soon(link);
        return;
    }
    struct refill_pass *pass = &copy_link_of(link)->refill;
    if (pass->is_running) return;
    pass->is_running = true;
    pass->vnode = link->number;
    if (!refill->pass_count++) throttle_restart(&refill->throttle);
}

static void restart_scan(struct refill_pass *pass) {
    load_drop(pass->scan.load);
    pass->scan = (struct scan){.depth = SCAN_VALUES};
}

static bool waits_for_disk(const struct refill_pass *pass) {
    return pass->scan.load && pass->scan.load->is_pending;
}

void refill_stop(struct refill *refill, struct link *link) {
    struct refill_pass *pass = &copy_link_of(link)->refill;
    if (!pass->is_running) return;
    pass->is_running = false;
    key_list_free(&pass->keys);
    restart_scan(pass);
    CHECK(refill->pass_count);
    refill->pass_count--;
    copies_reconcile_soon(refill->copies); /* which leaves a link's copies to its running pass */
}

/* Starts the replica's fill, unless it must first be probed. */
static void begin_fill(struct refill *refill, struct link *link, struct vnode *vnode,
                       struct replica *replica) {
    struct refill_pass *pass = &copy_link_of(link)->refill;
    if (replica->phase == REPLICA_PROBED) replica->was_probed = !replica->has_kept_copy;
    const struct sibling *kept = find_kept_copy(refill, vnode, replica);
    if (kept && replica->phase == REPLICA_IDLE) return;
    pass->is_catching_up = kept != NULL;
    restart_scan(pass);
    key_list_clear(&pass->keys);
    if (!kept) {
        stream_open(
            link, vnode, replica,
            (struct opening){.mode = OPEN_FILL, .is_throttled = refill_is_throttled(refill)});
        return;
    }
    stream_open(link, vnode, replica, opening_for(OPEN_CATCH_UP, kept));
    key_list_add_all(&pass->keys, &vnode->missed.keys);
    key_list_compact(&pass->keys);
    core_count(link->core, COUNTER_CATCH_UPS, 1);
}

/* The vnode's replica at the far end of the link, if it is being filled or can start now. */
static struct replica *begin_or_go_on(struct refill *refill, struct link *link,
                                      struct vnode *vnode) {
    FOR_EACH_REPLICA (replica, vnode) {
        if (!vnode->primary_term || replica->id.member != link->member || replica->is_required)
            continue;
        bool is_waiting = replica->phase == REPLICA_IDLE || replica->phase == REPLICA_PROBED;
        if (is_waiting && vnode->role == ROLE_OPEN && link->core->now_ms >= vnode->fill_retry_ms)
            begin_fill(refill, link, vnode, replica);
        return replica->phase == REPLICA_FILLING ? replica : NULL;
    }
    return NULL;
}

struct fill_step {
    struct vnode *vnode;
    struct replica *replica;
    size_t bytes;
};

static void send_item(void *context, const struct record *record) {
    struct fill_step *step = context;
    stream_send_fill(step->vnode, step->replica, record);
    step->bytes += record->key.size + record->value.size;
}

/* Sends a few items, and returns whether more remain. */
static bool send_some(struct worker_core *core, struct refill_pass *pass, struct fill_step *step) {
    uint16_t number = step->vnode->number;
    struct scan *scan = &pass->scan;
    scan->each = send_item;
    scan->context = step;
    bool has_more = false;
    store_lock(core->store, number);
    if (!pass->is_catching_up) {
        has_more = store_scan(core->store, number, scan, core->now_ms);
    } else if (pass->keys.count) {
        struct key key = key_list_first(&pass->keys, core->store, number);
        if (!store_scan_key(core->store, &key, scan, core->now_ms))
            key_list_trim(&pass->keys, pass->keys.count - 1);
        has_more = pass->keys.count;
    }
    store_unlock(core->store, number);
    if (scan->load) core->host.load(core->host.context, scan->load);
    core_count(core, COUNTER_REFILL_BYTES_SENT, step->bytes);
    return has_more;
}

/* Writes wait for the copy from here on. So once it has all that came before, it cannot fall behind
 * again, however long its report takes to be agreed. */
static void end_fill(struct vnode *vnode, struct replica *replica) {
    replica_set_phase(replica, REPLICA_ENDING);
    replica->is_required = true;
    replica->acked_seq = vnode->commit_seq;
    replica->filled_seq = vnode->seq;
    stream_end_fill(vnode, replica);
}

/* Sends a little of the link's present vnode, or moves to the next. Returns what that cost. */
static size_t advance(struct refill *refill, struct link *link) {
    struct refill_pass *pass = &copy_link_of(link)->refill;
    if (pass->vnode >= link->core->config->vnodes) {
        refill_stop(refill, link);
        return 1;
    }
    struct fill_step step = {.vnode = copies_find(refill->copies, pass->vnode)};
    step.replica = begin_or_go_on(refill, link, step.vnode);
    if (step.replica) {
        if (send_some(link->core, pass, &step)) return step.bytes + CALL_COST_BYTES;
        end_fill(step.vnode, step.replica);
    }
    pass->vnode += link->stream_count;
    return step.replica ? step.bytes + CALL_COST_BYTES : 1;
}

void refill_note_batch(struct refill *refill, uint64_t took_ns) {
    refill->noted_ms = refill->copies->core->now_ms;
    if (LIKELY(!refill->pass_count || !refill->is_urgent))
        throttle_note_batch(&refill->throttle, took_ns, refill->pass_count);
}

/* The throttle does not slow a hand-over, since a node that is leaving will soon be killed. Nor
 * does it say anything while the worker works only for the clients of others. */
static size_t choose_throttled_step(const struct refill *refill) {
    const struct worker_core *core = refill->copies->core;
    bool may_slow = !core->ring->has_leaver && core->now_ms < refill->noted_ms + THROTTLE_LASTS_MS;
    return MAX_OF(refill->throttle.bytes_per_ms, may_slow ? 0U : THROTTLE_FIRST_BYTES_PER_MS);
}

uint64_t refill_step(struct refill *refill) {
    const struct worker_core *core = refill->copies->core;
    if (LIKELY(!refill->pass_count)) return UINT64_MAX;
    if (core->now_ms < refill->next_ms) return refill->next_ms;
    bool is_throttled = refill_is_throttled(refill);
    size_t step_bytes = is_throttled ? choose_throttled_step(refill) : FREE_STEP_BYTES;
    size_t share_bytes = step_bytes / refill->pass_count + 1;
    size_t sent_bytes = 0;
    for (struct link *link = LIST_FIRST(&refill->copies->links->all); link;
         link = LIST_NEXT(link, entry)) {
        const struct refill_pass *pass = &copy_link_of(link)->refill;
        const struct stream_sender *sender = sender_of(link);
        if (!pass->is_running || sender->holds_off_fills || waits_for_disk(pass) ||
            sender_unacked_bytes(sender) >= WINDOW_BYTES)
            continue;
        size_t bytes = 0;
        while (pass->is_running && !waits_for_disk(pass) && bytes < share_bytes)
            bytes += advance(refill, link);
        sent_bytes += bytes;
        link_send_soon(link);
    }
    if (!sent_bytes) return UINT64_MAX;
    size_t rest_ms = MIN_OF(sent_bytes / step_bytes, (size_t)THROTTLE_LASTS_MS);
    refill->next_ms = core->now_ms + (is_throttled ? MAX_OF(rest_ms, 1) : 0);
    return refill->next_ms;
}
