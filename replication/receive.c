#include "replication/receive.h"

#include "replication/copies/acks.h"
#include "replication/copies/backup.h"
#include "replication/copies/resync.h"
#include "replication/dispatch/forward.h"
#include "replication/dispatch/tail_reply.h"

enum { FIRST_FRAME_BYTES = 1 << 10, INTAKE_MESSAGES = 64 /* a bit each */ };

/* Once a group's requests have begun a frame, nothing cuts it: not they, and not the records of the
 * group's local writes. Each of those is limited by its kind of credit, which the last group may
 * overdraw. A peer may know of a higher limit on values before we do. */
static size_t largest_frame(const struct link *link) {
    if (link->state != LINK_READY) return FIRST_FRAME_BYTES;
    size_t overdraft = 2 * (size_t)STAGE_FULL_BYTES + link->core->share.budget->largest_bytes;
    return (2 * CREDIT_KINDS - 1) * (CREDIT_BYTES + overdraft) + STORE_MAX_VALUE_BYTES;
}

/* Both take the time in transit off a duration. */
static struct record *age_record(const struct link *link, struct record *record) {
    if (record->ttl_ms <= 0) return record;
    record->ttl_ms = peer_clock_left_ms(&link->clock, record->ttl_ms, link->core->now_ms);
    if (record->ttl_ms <= 0) record->ttl_ms = TTL_EXPIRED;
    return record;
}

static struct flush_state age_flush(const struct link *link, struct flush_state flush) {
    if (!flush.due_in_ms) return flush;
    int64_t left_ms =
        peer_clock_left_ms(&link->clock, (int64_t)flush.due_in_ms, link->core->now_ms);
    return (struct flush_state){(uint64_t)MAX_OF(left_ms, 1), flush.count};
}

/* Only the vnode's own link may change it, or two workers would share its state. */
static bool may_change(const struct link *link, uint32_t vnode) {
    if (link_is_from_gateway(link)) return core_owner_of(link->core, vnode) == link->core->index;
    return link_carries(link, vnode);
}

static bool handle_for_owner(struct dataplane_worker *worker, struct link *link,
                             struct message *message) {
    struct copy_set *copies = &worker->copies;
    uint16_t vnode = message->vnode;
    if (!may_change(link, vnode)) return false;
    switch (message->kind) {
    case MESSAGE_REQUEST:
        serve_write(&worker->server, link, &message->request, &message->terms);
        break;
    case MESSAGE_RECORD:
        if (UNLIKELY(message->record_terms.omits_value) &&
            !forward_recall_value(link, message->record_terms.request_id, &message->record.value))
            return false;
        backup_take_record(copies, link, age_record(link, &message->record), message->record_terms);
        break;
    case MESSAGE_OPEN:
        backup_take_open(copies, link, vnode, &message->opening);
        break;
    case MESSAGE_FLUSH:
        backup_take_flush(copies, link, vnode, age_flush(link, message->flush), message->flag);
        break;
    case MESSAGE_COMMITTED:
        backup_take_committed(copies, link, vnode);
        break;
    case MESSAGE_IN_SYNC:
        backup_take_in_sync(copies, link, vnode, &message->in_sync);
        break;
    case MESSAGE_AWAY_COPY:
        backup_take_away_copy(copies, link, vnode, message->away);
        break;
    case MESSAGE_MISSED_KEY:
        backup_take_missed_key(copies, link, &message->key);
        break;
    case MESSAGE_NOTES:
        backup_take_notes(copies, link, vnode, &message->notes);
        break;
    case MESSAGE_TAIL_REQUEST:
        tail_reply_pass_on(copies, link, vnode, &message->tail);
        break;
    case MESSAGE_TAIL_REPLY:
        tail_reply_take(&worker->links, vnode, &message->tail);
        break;
    case MESSAGE_RESEND_REQUEST:
        primary_take_resend_request(copies, &message->key);
        break;
    case MESSAGE_DECLINED:
        primary_take_declined(copies, link, &message->key, message->flag);
        break;
    case MESSAGE_DIRTY_KEY:
        resync_take_dirty_key(copies, link, &message->key);
        break;
    default:
        CHECK(message->kind == MESSAGE_OPENED);
        resync_take_opened(copies, link, vnode, age_flush(link, message->flush), message->flag);
    }
    return true;
}

static bool is_read(const struct message *message) {
    return message->kind == MESSAGE_REQUEST && request_is_read(&message->request) &&
           !message->terms.as_write;
}

static bool handle(struct dataplane_worker *worker, struct link *link, struct message *message) {
    switch (message->kind) {
    case MESSAGE_REQUEST:
        if (!is_read(message)) return handle_for_owner(worker, link, message);
        serve_read(&worker->server, link, &message->request, &message->terms);
        return true;
    case MESSAGE_REPLY:
        return forward_take_reply(link, &message->reply);
    case MESSAGE_TOUCH_NOTICE:
        serve_touch_notice(&worker->core, &message->key);
        return true;
    case MESSAGE_ACK:
    case MESSAGE_REFUSE:
        return acks_take(&worker->copies, link, message->count, message->kind == MESSAGE_ACK);
    case MESSAGE_PING:
        backup_send_acks(link);
        return true;
    case MESSAGE_CLOCK:
        peer_clock_hear(&link->clock, message->clock, worker->core.now_ms);
        return true;
    case MESSAGE_ROOM:
        primary_take_room(&worker->copies, link, message->count);
        return true;
    case MESSAGE_UNKNOWN:
        return true;
    default:
        return handle_for_owner(worker, link, message);
    }
}

/* Messages that are decoded, so that their memory arrives while earlier ones are handled. */
struct intake {
    struct message messages[INTAKE_MESSAGES];
    uint32_t count;
    uint64_t frame_starts, keyed, changing; /* which of them, as bits */
    uint32_t first_turn;                    /* in the worker's prefetcher */
    uint32_t allowed;                       /* kinds, as bits */
    uint32_t seen;
};

/* A gateway only asks, and is only answered. */
static uint32_t allowed_kinds(const struct link *link) {
    uint32_t always = MESSAGE_BIT(UNKNOWN) | MESSAGE_BIT(CLOCK);
    if (link_is_from_gateway(link)) return always | MESSAGE_BIT(REQUEST) | MESSAGE_BIT(PING);
    if (link->core->config->gateway_id)
        return always | MESSAGE_BIT(REPLY) | MESSAGE_BIT(TAIL_REPLY) | MESSAGE_BIT(ACK);
    return UINT32_MAX;
}

static void take_in(struct dataplane_worker *worker, struct intake *intake,
                    struct message *message) {
    struct worker_core *core = &worker->core;
    uint64_t bit = UINT64_C(1) << intake->count++;
    if (!message_has_key(message)) return;
    intake->keyed |= bit;
    message->key.hash = store_hash(core->store, message->key.data, message->key.size);
    prefetch_add(&core->prefetcher, core->store, &message->key);
    if (is_read(message) || core_owner_of(core, message->vnode) != core->index) return;
    intake->changing |= bit;
    copies_prefetch(&worker->copies, message->vnode, message->kind == MESSAGE_REQUEST);
}

static void empty_intake(const struct dataplane_worker *worker, struct intake *intake) {
    intake->count = 0;
    intake->frame_starts = intake->keyed = intake->changing = 0;
    intake->first_turn = worker->core.prefetcher.added;
}

NOINLINE static bool handle_intake(struct dataplane_worker *worker, struct link *link,
                                   struct intake *intake) {
    uint32_t turn = intake->first_turn;
    uint64_t bit = 1;
    for (struct message *message = intake->messages, *end = message + intake->count; message < end;
         message++, bit <<= 1) {
        if (intake->changing & bit << 2)
            prefetch(worker->copies.vnodes[message[2].vnode].dirty_keys.bytes.memory);
        if (intake->keyed & bit) core_reach(&worker->core, turn++, &message->key);
        if (UNLIKELY(intake->frame_starts & bit)) serve_start_frame(link);
        if (!handle(worker, link, message)) return false;
    }
    empty_intake(worker, intake);
    return true;
}

COLD static bool take_first_message(struct dataplane_worker *worker, struct link *link,
                                    const struct message *message) {
    if (message->kind != MESSAGE_CLOCK) return message->kind == MESSAGE_UNKNOWN;
    link_take_first_clock(link, message->clock);
    backup_tell_room(link);
    worker->clocks_ms = MIN_OF(worker->clocks_ms, worker->core.now_ms + CLOCK_EVERY_MS);
    if (!link_is_from_gateway(link)) copies_reconcile_by(&worker->copies, 0);
    return true;
}

static bool read_frame(struct dataplane_worker *worker, struct link *link, struct frame frame,
                       struct intake *intake) {
    struct wire_reader reader = wire_read(frame.body, frame.size);
    uint32_t vnodes = worker->core.config->vnodes;
    intake->frame_starts |= UINT64_C(1) << intake->count;
    while (wire_left(&reader)) {
        struct message *message = &intake->messages[intake->count];
        message_read(&reader, vnodes, message);
        uint32_t bit = UINT32_C(1) << message->kind;
        if (UNLIKELY(reader.failed || !(bit & intake->allowed))) return false;
        if (UNLIKELY(link->state != LINK_READY)) {
            if (!take_first_message(worker, link, message)) return false;
            continue;
        }
        intake->seen |= bit;
        take_in(worker, intake, message);
        if (intake->count == INTAKE_MESSAGES && !handle_intake(worker, link, intake)) return false;
    }
    return true;
}

/* A peer tells its time even if it hears nothing, so that is no sign of life. */
static bool shows_life(const struct intake *intake, size_t partial_bytes) {
    uint32_t unasked = MESSAGE_BIT(CLOCK) | MESSAGE_BIT(ROOM) | MESSAGE_BIT(UNKNOWN);
    return (intake->seen & ~unasked) || partial_bytes > FIRST_FRAME_BYTES;
}

FLATTEN bool receive_frames(struct dataplane_worker *worker, struct link *link) {
    struct intake intake;
    empty_intake(worker, &intake);
    intake.seen = 0;
    intake.allowed = allowed_kinds(link);
    const char *data = buffer_data(&link->inbox);
    size_t size = buffer_size(&link->inbox);
    size_t used = 0;
    while (used < size) {
        struct frame frame;
        enum frame_status status =
            frame_find(data + used, size - used, largest_frame(link), &frame);
        if (status == FRAME_PARTIAL) break;
        if (status == FRAME_TOO_LARGE || !read_frame(worker, link, frame, &intake)) return false;
        used += FRAME_HEADER_BYTES + frame.size;
        stream_receiver_of(link)->partial_bytes = 0;
    }
    if (shows_life(&intake, size - used)) link_note_life(link);
    if (!handle_intake(worker, link, &intake)) return false;
    buffer_consume(&link->inbox, used);
    if (link->is_cross_zone) link_count_cross_zone(link, used);
    return true;
}
