#include "tests/bench/load/codec.h"

#include <endian.h>

enum { MAGIC_REQUEST = 0x80, OPCODE_NOOP = 0x0a, OPCODE_GETKQ = 0x0d };
enum { STATUS_OK = 0, STATUS_MISSING = 1, STATUS_EXISTS = 2, STATUS_NOT_STORED = 5 };

/* Numbers are big-endian. */
struct header {
    uint8_t magic, opcode;
    uint16_t key_bytes;
    uint8_t extras_bytes, data_type;
    uint16_t status;
    uint32_t body_bytes, opaque;
    uint64_t token;
};

/* The extras are all zeros, but for the TTL at their end and the delta of an incr. */
static const struct {
    uint8_t opcode, extras_bytes;
} forms[VERB_COUNT] = {
    [VERB_GET] = {0x0c, 0},   [VERB_GETS] = {0x0c, 0},  [VERB_SET] = {0x01, 8},
    [VERB_ADD] = {0x02, 8},   [VERB_CAS] = {0x01, 8},   [VERB_APPEND] = {0x0e, 0},
    [VERB_INCR] = {0x05, 20}, [VERB_TOUCH] = {0x1c, 4}, [VERB_DELETE] = {0x04, 0}};

static char *put_request(char *out, const struct call *call, struct load_key key, uint8_t opcode) {
    uint8_t extras_bytes = forms[call->verb].extras_bytes;
    struct header header = {.magic = MAGIC_REQUEST,
                            .opcode = opcode,
                            .key_bytes = htobe16((uint16_t)key.bytes),
                            .extras_bytes = extras_bytes,
                            .body_bytes = htobe32(extras_bytes + key.bytes + call->value_bytes),
                            .token = htobe64(call->token)};
    out = mempcpy(out, &header, sizeof header);
    if (extras_bytes) {
        uint32_t ttl = htobe32(call->ttl);
        memset(out, 0, extras_bytes);
        if (call->verb == VERB_INCR) out[sizeof(uint64_t) - 1] = 1;
        out = mempcpy(out + extras_bytes - sizeof ttl, &ttl, sizeof ttl);
    }
    out = codec_put_key(out, key);
    return call->value ? mempcpy(out, call->value, call->value_bytes) : out;
}

static char *binary_encode(char *out, const struct call *call) {
    if (call->key_count == 1)
        return put_request(out, call, call->keys[0], forms[call->verb].opcode);
    for (size_t i = 0; i < call->key_count; i++)
        out = put_request(out, call, call->keys[i], OPCODE_GETKQ);
    struct header noop = {.magic = MAGIC_REQUEST, .opcode = OPCODE_NOOP};
    return mempcpy(out, &noop, sizeof noop);
}

static size_t binary_decode(const char *in, size_t size, const struct call *call,
                            struct reply *reply) {
    struct header header;
    if (size < sizeof header) return 0;
    memcpy(&header, in, sizeof header);
    size_t frame = sizeof header + be32toh(header.body_bytes);
    if (size < frame) return 0;

    uint16_t status = be16toh(header.status);
    reply->ends_call = header.opcode != OPCODE_GETKQ;
    reply->is_error = status != STATUS_OK && status != STATUS_MISSING && status != STATUS_EXISTS &&
                      status != STATUS_NOT_STORED;
    if (status == STATUS_OK && header.key_bytes && call->verb <= VERB_GETS) {
        reply->key_end = in + sizeof header + header.extras_bytes + be16toh(header.key_bytes);
        reply->value = reply->key_end;
        reply->value_bytes = (size_t)(in + frame - reply->value);
        reply->token = be64toh(header.token);
    }
    return frame;
}

const struct codec codec_binary = {"binary", binary_encode, binary_decode};
