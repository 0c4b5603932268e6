/* The binary protocol. */
#include "node/protocol/binary.h"

#include <endian.h>

enum { REPLY_MAGIC = 0x81 };

/* Numbers are big-endian. The body is the extras, the key and the value. */
struct binary_header {
    uint8_t magic, opcode;
    uint16_t key_size;
    uint8_t extras_size, data_type;
    uint16_t status;
    uint32_t body_size, opaque;
    uint64_t token;
};
_Static_assert(sizeof(struct binary_header) == 24, "the header has no padding");

enum binary_status {
    BINARY_OK,
    BINARY_NOT_FOUND,
    BINARY_EXISTS,
    BINARY_TOO_LARGE,
    BINARY_INVALID,
    BINARY_NOT_STORED,
    BINARY_NON_NUMERIC,
    BINARY_AUTH_FAILED = 0x20,
    BINARY_UNKNOWN = 0x81,
    BINARY_NO_MEMORY = 0x82,
    BINARY_TEMPORARY_FAILURE = 0x86,
};

enum shape {
    SHAPE_UNKNOWN,
    SHAPE_GET,
    SHAPE_TOUCH,
    SHAPE_STORE,
    SHAPE_EXTEND,
    SHAPE_DELETE,
    SHAPE_ARITHMETIC,
    SHAPE_FLUSH,
    SHAPE_NOOP,
    SHAPE_VERSION,
    SHAPE_STAT,
    SHAPE_MECHANISMS,
    SHAPE_LOGIN,
    SHAPE_CONFIG,
};

static const struct opcode {
    uint8_t shape, op, traits;
} opcodes[256] = {
    [0x00] = {SHAPE_GET, OP_GET, FORMAT_VALUE},
    [0x01] = {SHAPE_STORE, OP_SET, 0},
    [0x02] = {SHAPE_STORE, OP_ADD, 0},
    [0x03] = {SHAPE_STORE, OP_REPLACE, 0},
    [0x04] = {SHAPE_DELETE, OP_DELETE, 0},
    [0x05] = {SHAPE_ARITHMETIC, OP_INCR, 0},
    [0x06] = {SHAPE_ARITHMETIC, OP_DECR, 0},
    [0x07] = {SHAPE_NOOP, OP_NONE, FORMAT_CLOSES},
    [0x08] = {SHAPE_FLUSH, OP_FLUSH, 0},
    [0x09] = {SHAPE_GET, OP_GET, FORMAT_VALUE | FORMAT_QUIET},
    [0x0a] = {SHAPE_NOOP, OP_NONE, 0},
    [0x0b] = {SHAPE_VERSION, OP_NONE, 0},
    [0x0c] = {SHAPE_GET, OP_GET, FORMAT_VALUE | FORMAT_KEY},
    [0x0d] = {SHAPE_GET, OP_GET, FORMAT_VALUE | FORMAT_KEY | FORMAT_QUIET},
    [0x0e] = {SHAPE_EXTEND, OP_APPEND, 0},
    [0x0f] = {SHAPE_EXTEND, OP_PREPEND, 0},
    [0x10] = {SHAPE_STAT, OP_NONE, 0},
    [0x11] = {SHAPE_STORE, OP_SET, FORMAT_QUIET},
    [0x12] = {SHAPE_STORE, OP_ADD, FORMAT_QUIET},
    [0x13] = {SHAPE_STORE, OP_REPLACE, FORMAT_QUIET},
    [0x14] = {SHAPE_DELETE, OP_DELETE, FORMAT_QUIET},
    [0x15] = {SHAPE_ARITHMETIC, OP_INCR, FORMAT_QUIET},
    [0x16] = {SHAPE_ARITHMETIC, OP_DECR, FORMAT_QUIET},
    [0x17] = {SHAPE_NOOP, OP_NONE, FORMAT_CLOSES | FORMAT_QUIET},
    [0x18] = {SHAPE_FLUSH, OP_FLUSH, FORMAT_QUIET},
    [0x19] = {SHAPE_EXTEND, OP_APPEND, FORMAT_QUIET},
    [0x1a] = {SHAPE_EXTEND, OP_PREPEND, FORMAT_QUIET},
    [0x1c] = {SHAPE_TOUCH, OP_GET, 0},
    [0x1d] = {SHAPE_TOUCH, OP_GET, FORMAT_VALUE},
    [0x1e] = {SHAPE_TOUCH, OP_GET, FORMAT_VALUE | FORMAT_QUIET},
    [0x20] = {SHAPE_MECHANISMS, OP_NONE, 0},
    [0x21] = {SHAPE_LOGIN, OP_NONE, 0},
    [0x22] = {SHAPE_LOGIN, OP_NONE, 0},
    [0x23] = {SHAPE_TOUCH, OP_GET, FORMAT_VALUE | FORMAT_KEY},
    [0x24] = {SHAPE_TOUCH, OP_GET, FORMAT_VALUE | FORMAT_KEY | FORMAT_QUIET},
    [0x60] = {SHAPE_CONFIG, OP_NONE, 0}, /* ElastiCache's */
};

/* A request whose header has arrived. */
struct binary_request {
    enum shape shape;
    const char *extras;
    uint32_t extras_size, value_size;
    struct word key;
    uint64_t token;
};

static uint32_t read_32(const char *at) {
    uint32_t number;
    memcpy(&number, at, sizeof number);
    return be32toh(number);
}

static uint64_t read_64(const char *at) {
    return (uint64_t)read_32(at) << 32 | read_32(at + 4);
}

static const char *explain(enum binary_status status) {
    switch (status) {
    case BINARY_OK:
        return "";
    case BINARY_NOT_FOUND:
        return "Not found";
    case BINARY_EXISTS:
        return "Data exists for key.";
    case BINARY_TOO_LARGE:
        return "Too large.";
    case BINARY_INVALID:
        return "Invalid arguments";
    case BINARY_NOT_STORED:
        return "Not stored.";
    case BINARY_NON_NUMERIC:
        return "Non-numeric server-side value for incr or decr";
    case BINARY_AUTH_FAILED:
        return "Auth failure.";
    case BINARY_UNKNOWN:
        return "Unknown command";
    case BINARY_NO_MEMORY:
        return "Out of memory";
    default:
        return "Cluster unavailable";
    }
}

static enum binary_status status_of(enum op op, enum status status) {
    switch (status) {
    case STATUS_MISS:
        return op == OP_APPEND || op == OP_PREPEND ? BINARY_NOT_STORED : BINARY_NOT_FOUND;
    case STATUS_NOT_STORED:
        return op == OP_ADD       ? BINARY_EXISTS
               : op == OP_REPLACE ? BINARY_NOT_FOUND
                                  : BINARY_NOT_STORED;
    case STATUS_EXISTS:
        return BINARY_EXISTS;
    case STATUS_NON_NUMERIC:
        return BINARY_NON_NUMERIC;
    case STATUS_TOO_LARGE:
        return BINARY_TOO_LARGE;
    case STATUS_NO_MEMORY:
        return BINARY_NO_MEMORY;
    default:
        return BINARY_TEMPORARY_FAILURE;
    }
}

static void set_fixed_reply(struct reply_format *format, enum binary_status status,
                            const char *body) {
    format->kind = FORMAT_BINARY_FIXED;
    format->detail = (uint8_t)status;
    format->text = body;
    format->text_size = (uint16_t)strlen(body);
}

/* Answers from the header alone, and discards the body. */
static bool refuse(struct parse *parse, enum binary_status status, uint32_t body_size,
                   uint8_t traits) {
    parse->request->op = OP_NONE;
    parse->format->traits = traits;
    set_fixed_reply(parse->format, status, explain(status));
    parse->input->at += sizeof(struct binary_header);
    parse->parser->skip_bytes = body_size;
    return true;
}

static bool is_well_formed(const struct binary_request *packet) {
    bool has_key = packet->key.size > 0;
    uint32_t extras = packet->extras_size;
    switch (packet->shape) {
    case SHAPE_GET:
    case SHAPE_DELETE:
    case SHAPE_CONFIG:
        return has_key && !extras && !packet->value_size;
    case SHAPE_TOUCH:
        return has_key && extras == 4 && !packet->value_size;
    case SHAPE_STORE:
        return has_key && extras == 8;
    case SHAPE_EXTEND:
        return has_key && !extras;
    case SHAPE_ARITHMETIC:
        return has_key && extras == 20 && !packet->value_size;
    case SHAPE_FLUSH:
        return !has_key && (!extras || extras == 4) && !packet->value_size;
    case SHAPE_STAT:
        return !extras && !packet->value_size;
    case SHAPE_LOGIN:
        return has_key && !extras && packet->value_size <= LOGIN_MAX_BYTES;
    default:
        return !has_key && !extras && !packet->value_size;
    }
}

static void read_arithmetic(struct request *request, const char *extras,
                            const struct input *input) {
    request->delta = read_64(extras);
    uint32_t expiry = read_32(extras + 16);
    if (expiry == UINT32_MAX) return;
    request->options |= REQUEST_VIVIFY;
    request->initial = read_64(extras + 8);
    request->vivify_ttl_s = lifetime_of(expiry, input);
}

static void read_keyed_request(struct parse *parse, const struct binary_request *packet) {
    struct request *request = parse->request;
    set_key(request, packet->key);
    if (request->op == OP_GET) {
        request->options = parse->format->traits & FORMAT_VALUE ? REQUEST_VALUE : 0;
        if (packet->shape == SHAPE_GET) return;
        request->options |= REQUEST_TOUCH;
        request->ttl_s = lifetime_of(read_32(packet->extras), parse->input);
        return;
    }
    request->token = packet->token;
    request->options = packet->token ? REQUEST_COMPARE : 0;
    if (packet->shape == SHAPE_ARITHMETIC) read_arithmetic(request, packet->extras, parse->input);
    if (packet->shape != SHAPE_STORE && packet->shape != SHAPE_EXTEND) return;
    request->value = packet->key.data + packet->key.size;
    request->value_size = packet->value_size;
    if (packet->shape == SHAPE_EXTEND) return;
    if (packet->token) request->op = OP_SET;
    request->flags = read_32(packet->extras);
    request->ttl_s = lifetime_of(read_32(packet->extras + 4), parse->input);
}

static void read_request(struct parse *parse, const struct binary_request *packet) {
    struct reply_format *format = parse->format;
    switch (packet->shape) {
    case SHAPE_FLUSH:
        if (packet->extras_size)
            parse->request->ttl_s = lifetime_of(read_32(packet->extras), parse->input);
        break;
    case SHAPE_NOOP:
        set_fixed_reply(format, BINARY_OK, "");
        break;
    case SHAPE_VERSION:
        set_fixed_reply(format, BINARY_OK, PROTOCOL_VERSION);
        break;
    case SHAPE_MECHANISMS:
        set_fixed_reply(format, BINARY_OK, "PLAIN");
        break;
    case SHAPE_STAT:
        parse_hand_over(parse, COMMAND_STATS, packet->key);
        break;
    case SHAPE_LOGIN:
        parse_hand_over(parse, COMMAND_LOGIN,
                        (struct word){packet->key.data + packet->key.size,
                                      word_is(packet->key, "PLAIN") ? packet->value_size : 0});
        break;
    case SHAPE_CONFIG:
        if (word_is(packet->key, "cluster"))
            parse_hand_over(parse, COMMAND_CONFIG, packet->key);
        else
            set_fixed_reply(format, BINARY_NOT_FOUND, explain(BINARY_NOT_FOUND));
        break;
    default:
        if (UNLIKELY(word_is(packet->key, CONFIG_KEY)) && packet->shape == SHAPE_GET) {
            parse->request->op = OP_NONE;
            parse_hand_over(parse, COMMAND_CONFIG, packet->key);
        } else {
            read_keyed_request(parse, packet);
        }
    }
}

/* Takes a request whose header is acceptable. */
static bool take_body(struct parse *parse, const struct binary_request *packet) {
    struct input *input = parse->input;
    size_t head_size = sizeof(struct binary_header) + packet->extras_size + packet->key.size;
    if (input_size(input) < head_size) return false;
    enum status admission = parse_admit_value(parse->parser, packet->value_size);
    if (UNLIKELY(admission != STATUS_OK)) {
        enum op op = parse->request->op;
        set_key(parse->request, packet->key);
        parse_refuse_value(parse, admission, packet->value_size, op == OP_SET);
        set_fixed_reply(parse->format, status_of(op, admission), explain(status_of(op, admission)));
        input->at += head_size;
        return true;
    }
    if (input_size(input) - head_size < packet->value_size) {
        input->wanted_bytes = head_size + packet->value_size;
        return false;
    }
    input->at += head_size + packet->value_size;
    read_request(parse, packet);
    return true;
}

NOINLINE FLATTEN bool binary_parse(struct parse *parse) {
    const struct parser *parser = parse->parser;
    struct reply_format *format = parse->format;
    if (UNLIKELY((uint8_t)*parse->input->at != BINARY_REQUEST_MAGIC)) {
        format->traits = FORMAT_CLOSES;
        return parse_reply(parse, "");
    }
    struct binary_header header;
    if (input_size(parse->input) < sizeof header) return false;
    memcpy(&header, parse->input->at, sizeof header);
    const struct opcode *opcode = &opcodes[header.opcode];
    *format = (struct reply_format){
        .kind = FORMAT_BINARY, .opcode = header.opcode, .traits = opcode->traits};
    format->opaque = header.opaque;
    parse->request->op = opcode->op;

    uint32_t body_size = be32toh(header.body_size);
    uint32_t key_size = be16toh(header.key_size);
    enum shape shape = opcode->shape;
    bool is_sasl = shape == SHAPE_MECHANISMS || shape == SHAPE_LOGIN;
    if (UNLIKELY(key_size + header.extras_size > body_size))
        return refuse(parse, BINARY_UNKNOWN, 0, FORMAT_CLOSES);
    if (UNLIKELY(parser->locked) && !is_sasl && shape != SHAPE_VERSION)
        return refuse(parse, BINARY_AUTH_FAILED, 0, FORMAT_CLOSES);
    if (UNLIKELY(key_size > KEY_MAX_BYTES)) return refuse(parse, BINARY_INVALID, 0, FORMAT_CLOSES);
    if (UNLIKELY(shape == SHAPE_UNKNOWN || (is_sasl && !parser->has_login)))
        return refuse(parse, BINARY_UNKNOWN, body_size, 0);

    struct binary_request packet = {.shape = shape,
                                    .extras = parse->input->at + sizeof header,
                                    .extras_size = header.extras_size,
                                    .value_size = body_size - key_size - header.extras_size,
                                    .token = be64toh(header.token)};
    packet.key = (struct word){packet.extras + packet.extras_size, key_size};
    if (UNLIKELY(!is_well_formed(&packet))) return refuse(parse, BINARY_INVALID, 0, FORMAT_CLOSES);
    if (UNLIKELY(shape == SHAPE_FLUSH && parser->flush_disabled))
        return refuse(parse, BINARY_AUTH_FAILED, body_size, 0);
    return take_body(parse, &packet);
}

static inline char *put_header(char *at, const struct reply_format *format,
                               struct binary_header header) {
    header = (struct binary_header){.magic = REPLY_MAGIC,
                                    .opcode = format->opcode,
                                    .key_size = htobe16(header.key_size),
                                    .extras_size = header.extras_size,
                                    .status = htobe16(header.status),
                                    .body_size = htobe32(header.body_size),
                                    .opaque = format->opaque,
                                    .token = htobe64(header.token)};
    return mempcpy(at, &header, sizeof header);
}

static void print_reply(const struct reply_format *format, enum binary_status status,
                        struct word key, struct word value, struct buffer *out) {
    struct binary_header header = {.status = (uint16_t)status,
                                   .key_size = (uint16_t)key.size,
                                   .body_size = (uint32_t)(key.size + value.size)};
    buffer_commit(out, put_header(buffer_reserve(out, sizeof header), format, header));
    buffer_append(out, key.data, key.size);
    buffer_append(out, value.data, value.size);
}

static void print_text(const struct reply_format *format, enum binary_status status,
                       const char *text, struct buffer *out) {
    print_reply(format, status, (struct word){0}, (struct word){text, strlen(text)}, out);
}

NOINLINE void binary_print_fixed(const struct reply_format *format, struct buffer *out) {
    if (format->detail != BINARY_OK || !(format->traits & FORMAT_QUIET))
        print_text(format, format->detail, format->text, out);
}

void binary_print_outcome(const struct reply_format *format, bool ok, struct buffer *out) {
    bool is_login = format->command == COMMAND_LOGIN;
    enum binary_status status = ok ? BINARY_OK : is_login ? BINARY_AUTH_FAILED : BINARY_NOT_FOUND;
    print_text(format, status, ok && is_login ? "Authenticated" : explain(status), out);
}

void binary_print_stat(const struct reply_format *format, struct word name, struct word value,
                       struct buffer *out) {
    print_reply(format, BINARY_OK, name, value, out);
}

/* As a hit with no flags. */
void binary_print_config(const struct reply_format *format, struct word config,
                         struct buffer *out) {
    uint32_t flags = 0;
    uint16_t key_size = format->traits & FORMAT_KEY ? format->text_size : 0;
    struct binary_header header = {.key_size = key_size,
                                   .extras_size = sizeof flags,
                                   .body_size = (uint32_t)(sizeof flags + key_size + config.size)};
    buffer_commit(out, put_header(buffer_reserve(out, sizeof header), format, header));
    buffer_append(out, &flags, sizeof flags);
    buffer_append(out, format->text, key_size);
    buffer_append(out, config.data, config.size);
}

static void print_hit(const struct reply_format *format, const struct request *request,
                      const struct result *result, struct outbox *outbox) {
    struct value value = format->traits & FORMAT_VALUE ? result->value : (struct value){0};
    uint16_t key_size = format->traits & FORMAT_KEY ? request->key.size : 0;
    uint32_t flags = htobe32(result->flags);
    char *at = put_header(
        reserve_reply(outbox, value), format,
        (struct binary_header){.key_size = key_size,
                               .extras_size = sizeof flags,
                               .body_size = (uint32_t)sizeof flags + key_size + value.size,
                               .token = result->token});
    at = mempcpy(at, &flags, sizeof flags);
    if (key_size) at = put_key(at, request);
    buffer_commit(&outbox->bytes, put_value(outbox, at, value));
}

static void print_miss(const struct reply_format *format, const struct request *request,
                       struct buffer *out) {
    if (format->traits & FORMAT_QUIET) return;
    if (format->traits & FORMAT_KEY)
        print_reply(format, BINARY_NOT_FOUND, (struct word){request->key.data, request->key.size},
                    (struct word){0}, out);
    else
        print_text(format, BINARY_NOT_FOUND, explain(BINARY_NOT_FOUND), out);
}

static void print_success(const struct reply_format *format, const struct request *request,
                          const struct result *result, struct buffer *out) {
    bool counts = request->op == OP_INCR || request->op == OP_DECR;
    uint64_t number = htobe64(result->number);
    char *at =
        put_header(buffer_reserve(out, HEADER_ROOM_BYTES), format,
                   (struct binary_header){.body_size = counts ? sizeof number : 0,
                                          .token = request->op == OP_DELETE ? 0 : result->token});
    buffer_commit(out, counts ? mempcpy(at, &number, sizeof number) : at);
}

NOINLINE void binary_print(const struct reply_format *format, const struct request *request,
                           const struct result *result, struct outbox *outbox) {
    if (result->status == STATUS_OK) {
        if (request->op == OP_GET)
            print_hit(format, request, result, outbox);
        else if (!(format->traits & FORMAT_QUIET))
            print_success(format, request, result, &outbox->bytes);
    } else if (request->op == OP_GET &&
               (result->status == STATUS_MISS || (format->traits & FORMAT_VALUE))) {
        print_miss(format, request, &outbox->bytes);
    } else {
        enum binary_status status = status_of(request->op, result->status);
        print_text(format, status, explain(status), &outbox->bytes);
    }
}
