#include "replication/message.h"

#include "replication/link.h"

/* Room for any message but its value, which always comes last. */
enum { HEAD_BYTES = 20 * WIRE_FIELD_BYTES + KEY_MAX_BYTES };

/* Tokens stay below 2^53 so that clients may hold them in a double. */
#define MAX_NEXT_TOKEN (UINT64_C(1) << 53)
#define MAX_CLOCK_MS (UINT64_C(1) << 53)
#define MAX_WAIT_MS (INT64_C(1000) * UINT32_MAX)

enum { COMMON_OPTIONS = REQUEST_VALUE | REQUEST_CLAIM | REQUEST_NO_BUMP | REQUEST_TOUCH };

/* A request's op shares a field with these, and a reply's status with its outcome. */
enum { OP_MASK = 15, AS_WRITE = 1 << 4, IS_LARGE = 1 << 5, IS_FRUGAL = 1 << 6, OUTCOME_SHIFT = 4 };

/* So does this, which says that a result has a number or an idle time. Most have neither. */
enum { HAS_EXTRAS = 1 << 6 };
_Static_assert(JOB_OUTCOME_COUNT << OUTCOME_SHIFT <= HAS_EXTRAS, "fields overlap");
_Static_assert(OP_COUNT <= OP_MASK + 1 && STATUS_COUNT <= 1 << OUTCOME_SHIFT, "fields overlap");

static bool has_rare_fields(const struct request *request) {
    return (request->options & ~COMMON_OPTIONS) || request->op == OP_INCR || request->op == OP_DECR;
}

static bool has_base(const struct record *record) {
    return record->kind >= RECORD_AMEND;
}

static inline char *begin(struct link *link, enum message_kind kind) {
    return wire_pack_uint(link_begin_message(link, HEAD_BYTES), kind);
}

static inline char *begin_with_key(struct link *link, enum message_kind kind,
                                   const struct key *key) {
    return wire_pack_bytes(wire_pack_uint(begin(link, kind), key->vnode), key->data, key->size);
}

static inline size_t end(struct link *link, const char *at) {
    return link_end_message(link, at, (struct value){0});
}

static inline size_t end_with_value(struct link *link, char *at, struct value value) {
    return link_end_message(link, wire_pack_bytes_header(at, value.size), value);
}

static inline void read_value(struct wire_reader *reader, struct message_limits limits,
                              struct value *value) {
    size_t size = 0;
    value->data = wire_get_bytes(reader, limits.max_value_bytes, &size);
    value->size = (uint32_t)size;
}

static inline uint32_t read_uint32(struct wire_reader *reader) {
    return (uint32_t)wire_get_uint(reader, UINT32_MAX);
}

static inline int32_t read_seconds(struct wire_reader *reader) {
    return (int32_t)wire_get_int(reader, INT32_MAX);
}

static inline char *pack_seconds(char *at, int32_t seconds) {
    return wire_pack_int(at, MAX_OF(seconds, -INT32_MAX));
}

NOINLINE void message_send_clock(struct link *link) {
    struct clock_reading reading = peer_clock_tell(&link->clock, link->lane->now_ms);
    char *at = wire_pack_uint(begin(link, MESSAGE_CLOCK), reading.own_ms);
    end(link, wire_pack_uint(at, reading.other_ms));
}

/* Before a message with a duration that counts from now. */
static inline void date(struct link *link) {
    if (UNLIKELY(link->lane->now_ms >= link->clock.told_ms + PEER_CLOCK_FRESH_MS))
        message_send_clock(link);
}

FLATTEN size_t message_send_request(struct link *link, const struct request *request,
                                    const struct terms *terms) {
    bool is_write = !request_is_read(request) || terms->as_write;
    if (is_write) date(link);
    char *at = begin_with_key(link, MESSAGE_REQUEST, &request->key);
    at = wire_pack_uint(at, request->op | (terms->as_write ? AS_WRITE : 0U) |
                                (terms->is_large ? IS_LARGE : 0U) |
                                (terms->is_frugal ? IS_FRUGAL : 0U));
    at = wire_pack_uint(at, request->options & REQUEST_OPTIONS_MASK);
    if (has_rare_fields(request)) {
        at = pack_seconds(at, request->vivify_ttl_s);
        at = pack_seconds(at, request->recache_s);
        at = wire_pack_uint(at, request->token);
        at = wire_pack_uint(at, request->new_token);
        at = wire_pack_uint(at, request->delta);
        at = wire_pack_uint(at, request->initial);
    }
    if (!is_write) return end(link, at);
    at = wire_pack_uint(at, terms->ticket);
    at = wire_pack_uint(at, terms->left_ms);
    at = wire_pack_uint(at, terms->waited_ms);
    if (request->op == OP_GET) at = wire_pack_uint(at, terms->room_bytes);
    at = wire_pack_uint(at, request->flags);
    at = pack_seconds(at, request->ttl_s);
    return end_with_value(link, at, (struct value){request->value, NULL, request->value_size});
}

static void read_request(struct wire_reader *reader, struct message_limits limits, struct key key,
                         struct message *message) {
    struct request *request = &message->request;
    *request = (struct request){.key = key};
    struct terms *terms = &message->terms;
    uint64_t head = wire_get_uint(reader, 2 * IS_FRUGAL - 1);
    request->op = head & OP_MASK;
    terms->as_write = head & AS_WRITE;
    terms->is_large = head & IS_LARGE;
    terms->is_frugal = head & IS_FRUGAL;
    request->options = (uint16_t)wire_get_uint(reader, REQUEST_OPTIONS_MASK);
    if (request->op == OP_NONE || request->op >= OP_COUNT || (request->op == OP_FLUSH) != !key.size)
        wire_fail(reader);
    if (has_rare_fields(request)) {
        request->vivify_ttl_s = read_seconds(reader);
        request->recache_s = read_seconds(reader);
        request->token = wire_get_uint(reader, UINT64_MAX);
        request->new_token = wire_get_uint(reader, UINT64_MAX);
        request->delta = wire_get_uint(reader, UINT64_MAX);
        request->initial = wire_get_uint(reader, UINT64_MAX);
    }
    if (request_is_read(request) && !terms->as_write) return;
    terms->ticket = read_uint32(reader);
    terms->left_ms = read_uint32(reader);
    terms->waited_ms = read_uint32(reader);
    terms->room_bytes = request->op == OP_GET ? read_uint32(reader) : 0;
    request->flags = read_uint32(reader);
    request->ttl_s = read_seconds(reader);
    struct value value;
    read_value(reader, limits, &value);
    request->value = value.data;
    request->value_size = value.size;
}

FLATTEN size_t message_send_record(struct link *link, const struct record *record, uint32_t keep) {
    if (record->ttl_ms != TTL_FOREVER) date(link);
    char *at = begin_with_key(link, MESSAGE_RECORD, &record->key);
    at = wire_pack_uint(at, keep);
    at = wire_pack_uint(at, record->kind);
    if (record->kind == RECORD_DROP) return end(link, at);
    if (has_base(record)) at = wire_pack_uint(at, record->base_token);
    at = wire_pack_uint(at, record->token);
    at = wire_pack_int(at, record->ttl_ms);
    at = wire_pack_uint(at, record->flags);
    at = wire_pack_uint(at, record->traits);
    return end_with_value(link, at, record->value);
}

static void read_record(struct wire_reader *reader, struct message_limits limits, struct key key,
                        struct record *record) {
    *record = (struct record){.key = key};
    record->kind = (uint8_t)wire_get_uint(reader, RECORD_KIND_COUNT - 1);
    if (record->kind == RECORD_DROP) return;
    if (has_base(record)) record->base_token = wire_get_uint(reader, UINT64_MAX);
    record->token = wire_get_uint(reader, UINT64_MAX);
    record->ttl_ms = wire_get_int(reader, MAX_WAIT_MS);
    record->flags = read_uint32(reader);
    record->traits = (uint16_t)wire_get_uint(reader, UINT16_MAX);
    read_value(reader, limits, &record->value);
}

void message_send_key(struct link *link, enum message_kind kind, const struct key *key) {
    end(link, begin_with_key(link, kind, key));
}

size_t message_send_open(struct link *link, uint16_t vnode, struct opening opening) {
    char *at = wire_pack_uint(begin(link, MESSAGE_OPEN), vnode);
    at = wire_pack_uint(at, opening.next_token);
    at = wire_pack_uint(at, opening.primary_term);
    at = wire_pack_uint(at, opening.replica_epoch);
    at = wire_pack_uint(at, opening.fill);
    return end(link, wire_pack_uint(at, opening.paced));
}

static void read_opening(struct wire_reader *reader, struct opening *opening) {
    opening->next_token = wire_get_uint(reader, MAX_NEXT_TOKEN);
    opening->primary_term = read_uint32(reader);
    opening->replica_epoch = read_uint32(reader);
    opening->fill = wire_get_uint(reader, 1);
    opening->paced = wire_get_uint(reader, 1);
}

size_t message_send_flush(struct link *link, enum message_kind kind, uint16_t vnode,
                          struct flush_state flush) {
    if (flush.due_in_ms) date(link);
    char *at = wire_pack_uint(begin(link, kind), vnode);
    return end(link, wire_pack_uint(wire_pack_uint(at, flush.due_in_ms), flush.count));
}

static void read_flush(struct wire_reader *reader, struct flush_state *flush) {
    flush->due_in_ms = wire_get_uint(reader, MAX_WAIT_MS);
    flush->count = read_uint32(reader);
}

static inline void end_with_reply(struct link *link, char *at, uint64_t id,
                                  enum job_outcome outcome, const struct result *result) {
    uint8_t status = outcome == JOB_ANSWERED ? result->status : STATUS_OK;
    at = wire_pack_uint(at, id);
    if (outcome != JOB_ANSWERED || status != STATUS_OK) {
        at = wire_pack_uint(at, (uint8_t)(outcome << OUTCOME_SHIFT | status));
        if (outcome == JOB_DEFERRED) at = wire_pack_uint(at, result ? result->value.size : 0);
        end(link, at);
        return;
    }
    if (UNLIKELY(result->number || result->idle_s)) {
        at = wire_pack_uint(wire_pack_uint(at, HAS_EXTRAS), result->number);
        at = wire_pack_uint(at, result->idle_s);
    } else {
        at = wire_pack_uint(at, 0);
    }
    at = wire_pack_uint(at, result->marks);
    at = wire_pack_uint(at, result->token);
    at = wire_pack_uint(at, result->flags);
    at = pack_seconds(at, result->ttl_s);
    at = pack_seconds(at, result->prior_ttl_s);
    if (result->marks & RESULT_BYTES)
        end_with_value(link, at, result->value);
    else
        end(link, wire_pack_uint(at, result->value.size));
}

FLATTEN void message_send_reply(struct link *link, uint64_t id, enum job_outcome outcome,
                                const struct result *result) {
    end_with_reply(link, begin(link, MESSAGE_REPLY), id, outcome, result);
}

static void read_reply(struct wire_reader *reader, struct message_limits limits,
                       struct reply *reply) {
    struct result *result = &reply->result;
    *result = (struct result){0};
    reply->id = wire_get_uint(reader, UINT64_MAX);
    uint64_t head = wire_get_uint(reader, HAS_EXTRAS);
    reply->outcome = JOB_ANSWERED;
    if (UNLIKELY(head == HAS_EXTRAS)) {
        result->number = wire_get_uint(reader, UINT64_MAX);
        result->idle_s = read_uint32(reader);
    } else if (head) {
        reply->outcome = (uint8_t)(head >> OUTCOME_SHIFT);
        result->status = head % (1 << OUTCOME_SHIFT);
        if (reply->outcome >= JOB_OUTCOME_COUNT || result->status >= STATUS_COUNT)
            wire_fail(reader);
        if (reply->outcome == JOB_DEFERRED)
            result->value.size = (uint32_t)wire_get_uint(reader, limits.max_value_bytes);
        return;
    }
    result->marks = (uint8_t)wire_get_uint(reader, UINT8_MAX);
    result->token = wire_get_uint(reader, UINT64_MAX);
    result->flags = read_uint32(reader);
    result->ttl_s = read_seconds(reader);
    result->prior_ttl_s = read_seconds(reader);
    if (result->marks & RESULT_BYTES)
        read_value(reader, limits, &result->value);
    else
        result->value.size = read_uint32(reader);
}

FLATTEN void message_send_relay(struct link *link, enum message_kind kind, uint16_t vnode,
                                struct relay_route route, uint64_t id,
                                const struct result *result) {
    char *at = wire_pack_uint(begin(link, kind), vnode);
    at = wire_pack_uint(at, route.boot_id);
    at = wire_pack_uint(at, route.ticket);
    end_with_reply(link, wire_pack_uint(at, route.member), id, JOB_ANSWERED, result);
}

static void read_relay(struct wire_reader *reader, struct message_limits limits,
                       struct relay *relay) {
    relay->route.boot_id = wire_get_uint(reader, UINT64_MAX);
    relay->route.ticket = read_uint32(reader);
    relay->route.member = (uint16_t)wire_get_uint(reader, RING_MAX_MEMBERS - 1);
    read_reply(reader, limits, &relay->reply);
    if (relay->reply.outcome != JOB_ANSWERED || (relay->reply.result.marks & RESULT_BYTES))
        wire_fail(reader);
}

void message_send_count(struct link *link, enum message_kind kind, uint32_t count) {
    end(link, wire_pack_uint(begin(link, kind), count));
}

void message_send_ping(struct link *link) {
    end(link, begin(link, MESSAGE_PING));
    link_send_soon(link);
}

void message_send_settled(struct link *link, uint16_t vnode) {
    end(link, wire_pack_uint(begin(link, MESSAGE_SETTLED), vnode));
}

void message_send_hello(struct link *link, struct hello hello) {
    char *at = wire_pack_uint(begin(link, MESSAGE_HELLO), MESSAGE_VERSION);
    at = wire_pack_uint(at, hello.cluster_id);
    at = wire_pack_uint(at, hello.from_boot_id);
    at = wire_pack_uint(at, hello.to_boot_id);
    end(link, wire_pack_uint(at, hello.number));
}

static void read_hello(struct wire_reader *reader, struct hello *hello) {
    if (wire_get_uint(reader, UINT64_MAX) != MESSAGE_VERSION) wire_fail(reader);
    hello->cluster_id = wire_get_uint(reader, UINT64_MAX);
    hello->from_boot_id = wire_get_uint(reader, UINT64_MAX);
    hello->to_boot_id = wire_get_uint(reader, UINT64_MAX);
    hello->number = read_uint32(reader);
}

FLATTEN void message_read(struct wire_reader *reader, struct message_limits limits,
                          struct message *message) {
    message->kind = (uint8_t)wire_get_uint(reader, MESSAGE_KIND_COUNT - 1);
    if (message_has_vnode(message))
        message->vnode = (uint16_t)wire_get_uint(reader, limits.vnodes - 1);
    struct key key = {0};
    if (message_has_key(message)) {
        size_t size = 0;
        key.data = wire_get_bytes(reader, KEY_MAX_BYTES, &size);
        key.size = (uint8_t)size;
        key.vnode = message->vnode;
        if (!size && message->kind != MESSAGE_REQUEST) wire_fail(reader);
    }
    switch (message->kind) {
    case MESSAGE_REQUEST:
        read_request(reader, limits, key, message);
        break;
    case MESSAGE_RECORD:
        message->count = read_uint32(reader);
        read_record(reader, limits, key, &message->record);
        break;
    case MESSAGE_OPEN:
        read_opening(reader, &message->opening);
        break;
    case MESSAGE_FLUSH:
    case MESSAGE_OPENED:
        read_flush(reader, &message->flush);
        break;
    case MESSAGE_ACK:
    case MESSAGE_REFUSE:
        message->count = read_uint32(reader);
        break;
    case MESSAGE_REPLY:
        read_reply(reader, limits, &message->reply);
        break;
    case MESSAGE_RELAY:
    case MESSAGE_RELAYED:
        read_relay(reader, limits, &message->relay);
        break;
    case MESSAGE_CLOCK:
        message->clock.own_ms = wire_get_uint(reader, MAX_CLOCK_MS);
        message->clock.other_ms = wire_get_uint(reader, MAX_CLOCK_MS);
        break;
    case MESSAGE_HELLO:
        read_hello(reader, &message->hello);
        break;
    default:
        message->key = key;
    }
}
