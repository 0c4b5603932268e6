#include "replication/link/message_format.h"

/* Tokens stay below 2^53 so that clients may hold them in a double. */
#define MAX_NEXT_TOKEN (UINT64_C(1) << 53)
#define MAX_CLOCK_MS (UINT64_C(1) << 53)
#define MAX_WAIT_MS (INT64_C(1000) * UINT32_MAX)

static const uint8_t ops[] = {WIRE_OPS(FROM_WIRE)};
static const uint8_t record_kinds[] = {WIRE_RECORD_KINDS(FROM_WIRE)};
static const uint8_t statuses[] = {WIRE_STATUSES(FROM_WIRE)};

_Static_assert(COUNT_OF(ops) == OP_COUNT && COUNT_OF(record_kinds) == RECORD_KIND_COUNT &&
                   COUNT_OF(statuses) == STATUS_COUNT,
               "each needs a wire number");

static inline uint64_t get_uint64(struct wire_reader *reader) {
    return wire_get_uint(reader, UINT64_MAX);
}

static inline uint32_t get_uint32(struct wire_reader *reader) {
    return (uint32_t)wire_get_uint(reader, UINT32_MAX);
}

static inline int32_t get_seconds(struct wire_reader *reader) {
    return (int32_t)wire_get_int(reader, INT32_MAX);
}

static inline uint16_t get_member(struct wire_reader *reader) {
    return (uint16_t)wire_get_uint(reader, RING_MAX_MEMBERS - 1);
}

static inline bool get_flag(struct wire_reader *reader) {
    return get_uint64(reader) & 1;
}

static void read_request(struct wire_reader *reader, struct key key, struct message *message) {
    struct request *request = &message->request;
    *request = (struct request){.key = key};
    struct request_terms *terms = &message->terms;
    request->op = ops[wire_get_uint(reader, COUNT_OF(ops) - 1)];
    uint64_t flags = get_uint64(reader);
    terms->as_write = flags & WIRE_AS_WRITE;
    terms->is_large = flags & WIRE_IS_LARGE;
    terms->is_frugal = flags & WIRE_IS_FRUGAL;
    terms->keeps_value = flags & WIRE_KEEPS_VALUE;
    request->options = (uint16_t)wire_get_uint(reader, REQUEST_OPTIONS_MASK);
    if (request->op == OP_NONE || (request->op == OP_FLUSH) != !key.size) wire_fail(reader);
    if (flags & WIRE_RARE_FIELDS) {
        request->vivify_ttl_s = get_seconds(reader);
        request->recache_s = get_seconds(reader);
        request->token = get_uint64(reader);
        request->new_token = get_uint64(reader);
        request->delta = get_uint64(reader);
        request->initial = get_uint64(reader);
    }
    if (request_is_read(request) && !terms->as_write) return;
    terms->generation = get_uint32(reader);
    terms->left_ms = get_uint32(reader);
    terms->waited_ms = get_uint32(reader);
    terms->room_bytes = request->op == OP_GET ? get_uint32(reader) : 0;
    request->flags = get_uint32(reader);
    request->ttl_s = get_seconds(reader);
}

static void read_record(struct wire_reader *reader, struct key key, struct message *message) {
    struct record *record = &message->record;
    *record = (struct record){.key = key};
    record->kind = record_kinds[wire_get_uint(reader, COUNT_OF(record_kinds) - 1)];
    struct record_terms *terms = &message->record_terms;
    uint64_t flags = get_uint64(reader);
    terms->is_live = flags & WIRE_IS_LIVE;
    terms->omits_value = record->kind == RECORD_PUT && (flags & WIRE_OMITS_VALUE);
    terms->keep = get_uint32(reader);
    if (record->kind == RECORD_DROP) return;
    if (record_has_base(record)) record->base_token = get_uint64(reader);
    record->token = get_uint64(reader);
    record->ttl_ms = wire_get_int(reader, MAX_WAIT_MS);
    record->flags = get_uint32(reader);
    record->traits = (uint32_t)get_uint64(reader);
    terms->request_id = UNLIKELY(terms->omits_value) ? get_uint64(reader) : 0;
}

static void read_opening(struct wire_reader *reader, struct opening *opening) {
    opening->mode = (enum open_mode)wire_get_uint(reader, OPEN_LAST);
    uint64_t flags = get_uint64(reader);
    opening->is_throttled = flags & WIRE_IS_THROTTLED;
    opening->began_empty = flags & WIRE_BEGAN_EMPTY;
    opening->next_token = wire_get_uint(reader, MAX_NEXT_TOKEN);
    opening->primary_term = get_uint32(reader);
    opening->replica_epoch = get_uint32(reader);
    opening->kept_epoch = get_uint32(reader);
    opening->flush_count = get_uint32(reader);
}

static void read_in_sync_set(struct wire_reader *reader, struct in_sync_set *set) {
    set->epoch = get_uint32(reader);
    set->count = (uint32_t)wire_get_uint(reader, COUNT_OF(set->copies));
    for (uint32_t i = 0; i < set->count; i++) {
        set->copies[i].member = get_member(reader);
        set->copies[i].replica_epoch = get_uint32(reader);
    }
}

static void read_away_copy(struct wire_reader *reader, struct sibling *away) {
    away->id.member = get_member(reader);
    away->id.replica_epoch = get_uint32(reader);
    away->left_in = get_uint32(reader);
    away->is_older = get_flag(reader);
    if (!away->left_in) wire_fail(reader);
}

static void read_notes(struct wire_reader *reader, struct notes_update *update) {
    uint64_t flags = get_uint64(reader);
    update->replaces = flags & WIRE_REPLACES;
    update->is_lost = flags & WIRE_IS_LOST;
    update->stage = (uint8_t)wire_get_uint(reader, IMPORT_STAGE_ANNOUNCED);
}

static void read_reply(struct wire_reader *reader, struct peer_reply *reply) {
    struct result *result = &reply->result;
    *result = (struct result){0};
    reply->id = get_uint64(reader);
    reply->outcome = JOB_ANSWERED;
    reply->is_unreadable = false;
    uint64_t status = get_uint64(reader);
    if (status < COUNT_OF(statuses)) {
        result->status = statuses[status];
        if (result->status != STATUS_OK) return;
    } else if (status == WIRE_OK_WITH_EXTRAS) {
        result->number = get_uint64(reader);
        result->idle_s = get_uint32(reader);
    } else {
        reply->outcome = status == WIRE_RETRY ? JOB_RETRY : JOB_DEFERRED;
        if (status == WIRE_DEFERRED)
            result->value.size = (uint32_t)wire_get_uint(reader, STORE_MAX_VALUE_BYTES);
        else if (status != WIRE_RETRY)
            wire_fail(reader);
        return;
    }
    result->marks = (uint8_t)(get_uint64(reader) & WIRE_MARKS);
    result->token = get_uint64(reader);
    result->flags = get_uint32(reader);
    result->ttl_s = get_seconds(reader);
    result->prior_ttl_s = get_seconds(reader);
    if (!(result->marks & RESULT_BYTES)) result->value.size = get_uint32(reader);
}

static void read_tail(struct wire_reader *reader, struct tail_reply *tail) {
    tail->route.boot_id = get_uint64(reader);
    tail->route.generation = get_uint32(reader);
    tail->route.member = (uint16_t)wire_get_uint(reader, RING_NOBODY);
    read_reply(reader, &tail->reply);
    if (tail->reply.outcome != JOB_ANSWERED || (tail->reply.result.marks & RESULT_BYTES))
        wire_fail(reader);
}

static inline struct key read_key(struct wire_reader *reader, const struct message *message) {
    size_t size = 0;
    const char *data = wire_get_bytes(reader, KEY_MAX_BYTES, &size);
    if (!size && message->kind != MESSAGE_REQUEST) wire_fail(reader);
    return (struct key){.data = data, .vnode = message->vnode, .size = (uint8_t)size};
}

static void read_head(struct wire_reader *reader, struct message *message) {
    switch (message->kind) {
    case MESSAGE_REQUEST:
        read_request(reader, read_key(reader, message), message);
        break;
    case MESSAGE_RECORD:
        read_record(reader, read_key(reader, message), message);
        break;
    case MESSAGE_REPLY:
        read_reply(reader, &message->reply);
        break;
    case MESSAGE_TAIL_REQUEST:
    case MESSAGE_TAIL_REPLY:
        read_tail(reader, &message->tail);
        break;
    case MESSAGE_OPEN:
        read_opening(reader, &message->opening);
        break;
    case MESSAGE_FLUSH:
    case MESSAGE_OPENED:
        message->flush.due_in_ms = wire_get_uint(reader, MAX_WAIT_MS);
        message->flush.count = get_uint32(reader);
        message->flag = get_flag(reader);
        break;
    case MESSAGE_IN_SYNC:
        read_in_sync_set(reader, &message->in_sync);
        break;
    case MESSAGE_AWAY_COPY:
        read_away_copy(reader, &message->away);
        break;
    case MESSAGE_NOTES:
        read_notes(reader, &message->notes);
        break;
    case MESSAGE_ACK:
    case MESSAGE_REFUSE:
    case MESSAGE_ROOM:
        message->count = get_uint32(reader);
        break;
    case MESSAGE_CLOCK:
        message->clock.own_ms = wire_get_uint(reader, MAX_CLOCK_MS);
        message->clock.other_ms = wire_get_uint(reader, MAX_CLOCK_MS);
        break;
    default:
        if (message_has_key(message)) message->key = read_key(reader, message);
        if (message->kind == MESSAGE_DECLINED) message->flag = get_flag(reader);
    }
}

/* A message that needs a value and brings none has an empty one. */
static inline void place_value(struct message *message, struct value value) {
    if (message->kind == MESSAGE_REQUEST) {
        message->request.value = value.data;
        message->request.value_size = value.size;
    } else if (message->kind == MESSAGE_RECORD) {
        message->record.value = value;
    } else if (message->kind == MESSAGE_REPLY && (message->reply.result.marks & RESULT_BYTES)) {
        message->reply.result.value = value;
    } else if (message->kind == MESSAGE_NOTES) {
        message->notes.fingerprints = value;
    }
}

static inline void read_message(struct wire_reader *reader, uint32_t vnodes,
                                struct message *message) {
    message->kind = MESSAGE_UNKNOWN;
    if (UNLIKELY(wire_left(reader) < MESSAGE_PREFIX_BYTES)) {
        wire_fail(reader);
        return;
    }
    const uint8_t *prefix = reader->at;
    reader->at += MESSAGE_PREFIX_BYTES;
    size_t head_size = prefix[1] | (size_t)prefix[2] << 8;
    uint8_t kind = *prefix & (MESSAGE_HAS_VALUE - 1);
    if (LIKELY(kind <= MESSAGE_LAST)) message->kind = kind;
    const uint8_t *head_end = reader->at + MIN_OF(head_size, wire_left(reader));
    if (UNLIKELY(head_size > wire_left(reader))) wire_fail(reader);

    if (message_has_vnode(message)) message->vnode = (uint16_t)wire_get_uint(reader, vnodes - 1);
    read_head(reader, message);
    if (message->kind == MESSAGE_REPLY && UNLIKELY(message->reply.outcome == JOB_RETRY) &&
        reader->at < head_end)
        message->reply.is_unreadable = get_flag(reader);
    if (UNLIKELY(reader->failed || reader->at > head_end)) {
        wire_fail(reader);
        return;
    }
    reader->at = head_end;
    struct value value = {.data = ""};
    if (*prefix & MESSAGE_HAS_VALUE) {
        size_t size = 0;
        value.data = wire_get_bytes(reader, STORE_MAX_VALUE_BYTES, &size);
        value.size = (uint32_t)size;
    }
    place_value(message, value);
}

/* A copy of the reader, which nothing else can point to, stays in registers. */
FLATTEN void message_read(struct wire_reader *reader, uint32_t vnodes, struct message *message) {
    struct wire_reader own = *reader;
    read_message(&own, vnodes, message);
    *reader = own;
}
