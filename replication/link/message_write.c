#include "replication/link/message_format.h"

/* Room for any message but the bytes of its value. */
enum { ROOM_BYTES = MESSAGE_PREFIX_BYTES + 20 * WIRE_FIELD_BYTES + KEY_MAX_BYTES };

enum { COMMON_OPTIONS = REQUEST_VALUE | REQUEST_CLAIM | REQUEST_NO_BUMP | REQUEST_TOUCH };

static const uint8_t wire_ops[OP_COUNT] = {WIRE_OPS(TO_WIRE)};
static const uint8_t wire_record_kinds[RECORD_KIND_COUNT] = {WIRE_RECORD_KINDS(TO_WIRE)};
static const uint8_t wire_statuses[STATUS_COUNT] = {WIRE_STATUSES(TO_WIRE)};

/* A message that is being written. */
struct pen {
    struct frame_writer *out;
    char *start, *at;
};

static inline struct pen begin(struct frame_writer *out, enum message_kind kind) {
    char *start = frame_writer_reserve(out, ROOM_BYTES);
    *start = (char)kind;
    return (struct pen){out, start, start + MESSAGE_PREFIX_BYTES};
}

static inline void put(struct pen *pen, uint64_t number) {
    pen->at = wire_pack_uint(pen->at, number);
}

static inline void put_seconds(struct pen *pen, int32_t seconds) {
    pen->at = wire_pack_int(pen->at, MAX_OF(seconds, -INT32_MAX));
}

static inline struct pen begin_with_vnode(struct frame_writer *out, enum message_kind kind,
                                          uint16_t vnode) {
    struct pen pen = begin(out, kind);
    put(&pen, vnode);
    return pen;
}

static inline struct pen begin_with_key(struct frame_writer *out, enum message_kind kind,
                                        const struct key *key) {
    struct pen pen = begin_with_vnode(out, kind, key->vnode);
    pen.at = wire_pack_bytes(pen.at, key->data, key->size);
    return pen;
}

static inline void end_head(const struct pen *pen) {
    uint16_t size = htole16((uint16_t)(pen->at - pen->start - MESSAGE_PREFIX_BYTES));
    memcpy(pen->start + 1, &size, sizeof size);
}

static inline size_t end(const struct pen *pen) {
    end_head(pen);
    return frame_writer_commit(pen->out, pen->at, (struct value){0});
}

static inline size_t end_with_value(const struct pen *pen, struct value value) {
    end_head(pen);
    *pen->start = (char)(*pen->start | MESSAGE_HAS_VALUE);
    return frame_writer_commit(pen->out, wire_pack_bytes_header(pen->at, value.size), value);
}

FLATTEN size_t message_put_request(struct frame_writer *out, const struct request *request,
                                   const struct request_terms *terms) {
    unsigned options = request->options & REQUEST_OPTIONS_MASK;
    bool has_rare_fields =
        (options & ~(unsigned)COMMON_OPTIONS) || request->op == OP_INCR || request->op == OP_DECR;
    struct pen pen = begin_with_key(out, MESSAGE_REQUEST, &request->key);
    put(&pen, wire_ops[request->op] & 0x7fU);
    put(&pen, (terms->as_write ? WIRE_AS_WRITE : 0U) | (terms->is_large ? WIRE_IS_LARGE : 0U) |
                  (terms->is_frugal ? WIRE_IS_FRUGAL : 0U) |
                  (has_rare_fields ? WIRE_RARE_FIELDS : 0U) |
                  (terms->keeps_value ? WIRE_KEEPS_VALUE : 0U));
    put(&pen, options);
    if (has_rare_fields) {
        put_seconds(&pen, request->vivify_ttl_s);
        put_seconds(&pen, request->recache_s);
        put(&pen, request->token);
        put(&pen, request->new_token);
        put(&pen, request->delta);
        put(&pen, request->initial);
    }
    if (request_is_read(request) && !terms->as_write) return end(&pen);
    put(&pen, terms->generation);
    put(&pen, terms->left_ms);
    put(&pen, terms->waited_ms);
    if (request->op == OP_GET) put(&pen, terms->room_bytes);
    put(&pen, request->flags);
    put_seconds(&pen, request->ttl_s);
    return end_with_value(&pen, (struct value){request->value, terms->loan, request->value_size});
}

FLATTEN size_t message_put_record(struct frame_writer *out, const struct record *record,
                                  struct record_terms terms) {
    struct pen pen = begin_with_key(out, MESSAGE_RECORD, &record->key);
    put(&pen, wire_record_kinds[record->kind] & 0x7fU);
    put(&pen, (terms.is_live ? WIRE_IS_LIVE : 0U) | (terms.omits_value ? WIRE_OMITS_VALUE : 0U));
    put(&pen, terms.keep);
    if (record->kind == RECORD_DROP) return end(&pen);
    if (record_has_base(record)) put(&pen, record->base_token);
    put(&pen, record->token);
    pen.at = wire_pack_int(pen.at, record->ttl_ms);
    put(&pen, record->flags);
    put(&pen, record->traits);
    if (LIKELY(!terms.omits_value)) return end_with_value(&pen, record->value);
    put(&pen, terms.request_id);
    return end(&pen);
}

void message_put_key(struct frame_writer *out, enum message_kind kind, const struct key *key) {
    struct pen pen = begin_with_key(out, kind, key);
    end(&pen);
}

void message_put_declined(struct frame_writer *out, const struct key *key, bool ends_fill) {
    struct pen pen = begin_with_key(out, MESSAGE_DECLINED, key);
    put(&pen, ends_fill);
    end(&pen);
}

size_t message_put_open(struct frame_writer *out, uint16_t vnode, const struct opening *opening) {
    struct pen pen = begin_with_vnode(out, MESSAGE_OPEN, vnode);
    put(&pen, opening->mode);
    put(&pen, (opening->is_throttled ? WIRE_IS_THROTTLED : 0U) |
                  (opening->began_empty ? WIRE_BEGAN_EMPTY : 0U));
    put(&pen, opening->next_token);
    put(&pen, opening->primary_term);
    put(&pen, opening->replica_epoch);
    put(&pen, opening->kept_epoch);
    put(&pen, opening->flush_count);
    return end(&pen);
}

static size_t put_flush_state(struct pen pen, struct flush_state flush, bool flag) {
    put(&pen, flush.due_in_ms);
    put(&pen, flush.count);
    put(&pen, flag);
    return end(&pen);
}

size_t message_put_flush(struct frame_writer *out, uint16_t vnode, struct flush_state flush,
                         bool ends_fill) {
    return put_flush_state(begin_with_vnode(out, MESSAGE_FLUSH, vnode), flush, ends_fill);
}

void message_put_opened(struct frame_writer *out, uint16_t vnode, struct flush_state flush,
                        bool has_kept_copy) {
    put_flush_state(begin_with_vnode(out, MESSAGE_OPENED, vnode), flush, has_kept_copy);
}

void message_put_committed(struct frame_writer *out, uint16_t vnode) {
    struct pen pen = begin_with_vnode(out, MESSAGE_COMMITTED, vnode);
    end(&pen);
}

void message_put_in_sync(struct frame_writer *out, uint16_t vnode, const struct in_sync_set *set) {
    CHECK(set->count <= COUNT_OF(set->copies));
    struct pen pen = begin_with_vnode(out, MESSAGE_IN_SYNC, vnode);
    put(&pen, set->epoch);
    put(&pen, set->count);
    for (uint32_t i = 0; i < set->count; i++) {
        put(&pen, set->copies[i].member);
        put(&pen, set->copies[i].replica_epoch);
    }
    end(&pen);
}

void message_put_away_copy(struct frame_writer *out, uint16_t vnode, const struct sibling *away) {
    struct pen pen = begin_with_vnode(out, MESSAGE_AWAY_COPY, vnode);
    put(&pen, away->id.member);
    put(&pen, away->id.replica_epoch);
    put(&pen, away->left_in);
    put(&pen, away->is_older);
    end(&pen);
}

void message_put_notes(struct frame_writer *out, uint16_t vnode,
                       const struct notes_update *update) {
    struct pen pen = begin_with_vnode(out, MESSAGE_NOTES, vnode);
    put(&pen, (update->replaces ? WIRE_REPLACES : 0U) | (update->is_lost ? WIRE_IS_LOST : 0U));
    put(&pen, update->stage);
    end_with_value(&pen, update->fingerprints);
}

static inline void end_with_answer(struct pen *pen, const struct result *result) {
    if (result->status != STATUS_OK) {
        CHECK(result->status < STATUS_COUNT);
        put(pen, wire_statuses[result->status]);
        end(pen);
        return;
    }
    if (UNLIKELY(result->number || result->idle_s)) {
        put(pen, WIRE_OK_WITH_EXTRAS);
        put(pen, result->number);
        put(pen, result->idle_s);
    } else {
        put(pen, wire_statuses[STATUS_OK]);
    }
    put(pen, result->marks & WIRE_MARKS);
    put(pen, result->token);
    put(pen, result->flags);
    put_seconds(pen, result->ttl_s);
    put_seconds(pen, result->prior_ttl_s);
    if (result->marks & RESULT_BYTES) {
        end_with_value(pen, result->value);
        return;
    }
    put(pen, result->value.size);
    end(pen);
}

FLATTEN void message_put_reply(struct frame_writer *out, uint64_t id, enum job_outcome outcome,
                               const struct result *result) {
    struct pen pen = begin(out, MESSAGE_REPLY);
    put(&pen, id);
    if (LIKELY(outcome == JOB_ANSWERED)) {
        end_with_answer(&pen, result);
        return;
    }
    CHECK(outcome == JOB_RETRY || outcome == JOB_DEFERRED);
    put(&pen, outcome == JOB_RETRY ? WIRE_RETRY : WIRE_DEFERRED);
    if (outcome == JOB_DEFERRED) put(&pen, result ? result->value.size : 0);
    end(&pen);
}

void message_put_unreadable(struct frame_writer *out, uint64_t id) {
    struct pen pen = begin(out, MESSAGE_REPLY);
    put(&pen, id);
    put(&pen, WIRE_RETRY);
    put(&pen, true);
    end(&pen);
}

FLATTEN void message_put_tail(struct frame_writer *out, enum message_kind kind, uint16_t vnode,
                              struct tail_route route, uint64_t id, const struct result *result) {
    struct pen pen = begin_with_vnode(out, kind, vnode);
    put(&pen, route.boot_id);
    put(&pen, route.generation);
    put(&pen, route.member);
    put(&pen, id);
    end_with_answer(&pen, result);
}

void message_put_count(struct frame_writer *out, enum message_kind kind, uint32_t count) {
    struct pen pen = begin(out, kind);
    put(&pen, count);
    end(&pen);
}

NOINLINE void message_put_clock(struct frame_writer *out, struct clock_reading reading) {
    struct pen pen = begin(out, MESSAGE_CLOCK);
    put(&pen, reading.own_ms);
    put(&pen, reading.other_ms);
    end(&pen);
}

void message_put_ping(struct frame_writer *out) {
    struct pen pen = begin(out, MESSAGE_PING);
    end(&pen);
}
