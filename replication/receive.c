/* Cuts a link's input into frames and messages, and hands each message to its handler. */
#include "replication/backup.h"
#include "replication/batch_internal.h"
#include "replication/forward.h"
#include "replication/primary.h"
#include "replication/relay.h"
#include "replication/serve.h"
#include "replication/stream.h"

enum { HELLO_FRAME_BYTES = 64, INTAKE_MESSAGES = 64, PROGRESS_BYTES = 1 << 20 };

/* Once a batch's requests have begun a frame, nothing cuts it: not they, and not the records of the
 * batch's local writes. Each of those is limited by its kind of credit, which the last batch may
 * overdraw. */
static size_t largest_frame(const struct link *link) {
    if (!link->ready) return HELLO_FRAME_BYTES;
    size_t overdraft = 2 * (size_t)STAGE_FULL_BYTES + link->lane->config->max_value_bytes;
    return (2 * CREDIT_KINDS - 1) * (CREDIT_BYTES + overdraft);
}

static size_t frame_size_at(const char *header) {
    uint32_t size = 0;
    memcpy(&size, header, sizeof size);
    return le32toh(size);
}

size_t link_wants(const struct link *link) {
    size_t have = buffer_size(&link->inbox);
    if (have < FRAME_HEADER_BYTES) return FRAME_HEADER_BYTES - have;
    size_t size = MIN_OF(frame_size_at(buffer_data(&link->inbox)), largest_frame(link));
    return FRAME_HEADER_BYTES + size - MIN_OF(have, FRAME_HEADER_BYTES + size);
}

/* Both take the time in transit off a duration. */
static const struct record *age_record(const struct link *link, struct record *record) {
    if (record->ttl_ms <= 0) return record;
    record->ttl_ms = peer_clock_left_ms(&link->clock, record->ttl_ms, link->lane->now_ms);
    if (record->ttl_ms <= 0) record->ttl_ms = TTL_EXPIRED;
    return record;
}

static struct flush_state age_flush(const struct link *link, struct flush_state flush) {
    if (!flush.due_in_ms) return flush;
    int64_t left_ms =
        peer_clock_left_ms(&link->clock, (int64_t)flush.due_in_ms, link->lane->now_ms);
    return (struct flush_state){(uint64_t)MAX_OF(left_ms, 1), flush.count};
}

/* Only the vnode's own link may change it, or two workers would share its state. */
static bool handle_for_owner(struct link *link, struct message *message) {
    if (link_for_vnode(link->lane, link->member, message->vnode) != link) return false;
    switch (message->kind) {
    case MESSAGE_REQUEST:
        serve_write(link, &message->request, &message->terms);
        break;
    case MESSAGE_RECORD:
        backup_take_record(link, age_record(link, &message->record), message->count);
        break;
    case MESSAGE_OPEN:
        backup_take_open(link, message->vnode, message->opening);
        break;
    case MESSAGE_FLUSH:
        backup_take_flush(link, message->vnode, age_flush(link, message->flush));
        break;
    case MESSAGE_SETTLED:
        backup_take_settled(link, message->vnode);
        break;
    case MESSAGE_RELAY:
        relay_pass_on(link, message->vnode, &message->relay);
        break;
    case MESSAGE_RELAYED:
        relay_take(link->lane, message->vnode, &message->relay);
        break;
    case MESSAGE_WANT:
        primary_take_want(link->lane, &message->key);
        break;
    case MESSAGE_DOUBT:
        primary_take_doubt(link->lane, &message->key);
        break;
    default:
        primary_take_opened(link, message->vnode, age_flush(link, message->flush));
    }
    return true;
}

static bool is_read(const struct message *message) {
    return message->kind == MESSAGE_REQUEST && request_is_read(&message->request) &&
           !message->terms.as_write;
}

static bool handle(struct link *link, struct message *message) {
    if (message->starts_frame) serve_start_frame(link);
    switch (message->kind) {
    case MESSAGE_REQUEST:
        if (!is_read(message)) return handle_for_owner(link, message);
        serve_read(link, &message->request, &message->terms);
        return true;
    case MESSAGE_REPLY:
        return forward_take_reply(link, &message->reply);
    case MESSAGE_TOUCH_NOTICE:
        serve_touch_notice(link->lane, &message->key);
        return true;
    case MESSAGE_ACK:
        return stream_take_acks(link, message->count, true);
    case MESSAGE_REFUSE:
        return stream_take_acks(link, message->count, false);
    case MESSAGE_PING:
        backup_send_acks(link);
        link_send_soon(link);
        return true;
    case MESSAGE_CLOCK:
        peer_clock_hear(&link->clock, message->clock, link->lane->now_ms);
        return true;
    case MESSAGE_HELLO:
        return false;
    default:
        return handle_for_owner(link, message);
    }
}

/* Messages that are decoded, so that their memory arrives while earlier ones are handled. */
struct intake {
    struct message messages[INTAKE_MESSAGES];
    uint32_t count;
    uint32_t first_turn; /* in the worker's prefetcher */
    bool has_news;       /* more than the time, which a peer tells even if it hears nothing */
};

static void take_in(struct dataplane_worker *lane, struct intake *intake, struct message *message) {
    if (!intake->count++) intake->first_turn = lane->prefetcher.added;
    if (!message_has_key(message)) return;
    message->key.hash = store_hash(lane->store, message->key.data, message->key.size);
    prefetch_add(&lane->prefetcher, lane->store, &message->key);
    if (!is_read(message)) vnode_prefetch(lane, message->vnode);
}

static void prefetch_doubts(const struct dataplane_worker *lane, const struct message *message) {
    if (message_has_key(message) && !is_read(message) &&
        lane_owner_of(lane, message->vnode) == lane->index)
        prefetch(lane->vnodes[message->vnode].doubts.keys.memory);
}

static bool handle_intake(struct link *link, struct intake *intake) {
    uint32_t count = intake->count;
    intake->count = 0;
    for (uint32_t i = 0, turn = intake->first_turn; i < count; i++) {
        struct message *message = &intake->messages[i];
        if (i + 2 < count) prefetch_doubts(link->lane, message + 2);
        if (message_has_key(message)) lane_reach(link->lane, turn++, &message->key);
        if (!handle(link, message)) return false;
    }
    return true;
}

static bool read_frame(struct link *link, struct wire_reader reader, struct intake *intake) {
    struct dataplane_worker *lane = link->lane;
    struct message_limits limits = {lane->config->vnodes, lane->config->max_value_bytes};
    for (bool first = true; wire_left(&reader); first = false) {
        struct message *message = &intake->messages[intake->count];
        message_read(&reader, limits, message);
        if (reader.failed) return false;
        if (UNLIKELY(!link->ready)) {
            if (!link_greet(link, message)) return false;
            continue;
        }
        message->starts_frame = first;
        intake->has_news |= message->kind != MESSAGE_CLOCK;
        take_in(lane, intake, message);
        if (intake->count == INTAKE_MESSAGES && !handle_intake(link, intake)) return false;
    }
    return true;
}

static void note_life(struct link *link) {
    if (link->slow) batch_wake_parked(link->lane);
    link->slow = false;
    link->pinged_ms = 0;
    link->quiet_ticks = 0;
}

static bool read_frames(struct link *link) {
    struct intake intake;
    intake.count = intake.first_turn = 0;
    intake.has_news = false;
    const char *data = buffer_data(&link->inbox);
    size_t have = buffer_size(&link->inbox);
    size_t used = 0;
    while (have - used >= FRAME_HEADER_BYTES) {
        size_t size = frame_size_at(data + used);
        if (size > largest_frame(link)) return false;
        if (have - used - FRAME_HEADER_BYTES < size) break;
        if (!read_frame(link, wire_read(data + used + FRAME_HEADER_BYTES, size), &intake))
            return false;
        used += FRAME_HEADER_BYTES + size;
        link->partial_bytes = 0;
    }
    if (intake.has_news || have - used > HELLO_FRAME_BYTES) note_life(link);
    if (!handle_intake(link, &intake)) return false;
    buffer_consume(&link->inbox, used);
    return true;
}

void link_receive(struct link *link, uint64_t now_ms) {
    struct dataplane_worker *lane = link->lane;
    lane_observe(lane, now_ms);
    if (!read_frames(link)) {
        if (link->ready)
            log_line(&lane->config->logger, LOG_LEVEL_WARNING,
                     "closing a data link to %s: it sent a message that is not valid",
                     address_format(&lane->ring->members[link->member].address).text);
        link_hang_up(link);
        return;
    }
    /* A very large value must not look like a stalled stream while it is arriving. */
    bool arriving = buffer_size(&link->inbox) >= link->partial_bytes + PROGRESS_BYTES;
    if (arriving) link->partial_bytes = buffer_size(&link->inbox);
    if (link->acks_owed || arriving) backup_send_acks(link);
    if (UNLIKELY(link->queued.first)) forward_release(link);
    if (UNLIKELY(link->held_bytes || link->inbox.capacity > KEPT_BUFFER_BYTES ||
                 link->outbox.bytes.capacity > KEPT_BUFFER_BYTES))
        link_count_memory(link);
}
