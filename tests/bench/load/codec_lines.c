/* The two protocols made of lines: text and meta. */
#include "tests/bench/load/codec.h"

static char *put_number(char *out, const char *prefix, uint64_t number) {
    char digits[20], *end = digits + sizeof digits, *first = end;
    do *--first = (char)('0' + number % 10);
    while (number /= 10);
    return mempcpy(stpcpy(out, prefix), first, (size_t)(end - first));
}

static char *put_value(char *out, const struct call *call) {
    if (call->value) out = mempcpy(mempcpy(out, "\r\n", 2), call->value, call->value_bytes);
    return mempcpy(out, "\r\n", 2);
}

static bool is_error(const char *line, const char *end) {
    return end - line >= 5 &&
           (!memcmp(line, "ERROR", 5) || !memcmp(line, "CLIEN", 5) || !memcmp(line, "SERVE", 5));
}

static const char *word_end(const char *word, const char *line_end) {
    const char *space = memchr(word, ' ', (size_t)(line_end - word));
    return space ? space : line_end - 1;
}

/* The size of a frame whose line ends at `line_end`, or 0 if its value is not all there. */
static size_t frame_size(const char *in, size_t size, const char *line_end,
                         const struct reply *reply) {
    size_t frame = (size_t)(line_end + 1 - in) + (reply->value ? reply->value_bytes + 2 : 0);
    return frame <= size ? frame : 0;
}

static char *text_encode(char *out, const struct call *call) {
    static const char *const names[VERB_COUNT] = {"get",    "gets", "set",   "add",   "cas",
                                                  "append", "incr", "touch", "delete"};
    out = stpcpy(out, names[call->verb]);
    for (size_t i = 0; i < call->key_count; i++) {
        *out++ = ' ';
        out = codec_put_key(out, call->keys[i]);
    }
    if (call->value) out = put_number(put_number(out, " 0 ", call->ttl), " ", call->value_bytes);
    if (call->verb == VERB_CAS) out = put_number(out, " ", call->token);
    if (call->verb == VERB_INCR) out = put_number(out, " ", 1);
    if (call->verb == VERB_TOUCH) out = put_number(out, " ", call->ttl);
    return put_value(out, call);
}

static size_t text_decode(const char *in, size_t size, const struct call *call,
                          struct reply *reply) {
    const char *end = memchr(in, '\n', size);
    if (!end) return 0;
    if (*in == 'V') { /* VALUE key flags bytes [token] */
        reply->key_end = word_end(in + strlen("VALUE "), end);
        const char *bytes = word_end(reply->key_end + 1, end) + 1;
        reply->value = end + 1;
        reply->value_bytes = codec_read_number(bytes);
        if (call->verb == VERB_GETS) reply->token = codec_read_number(word_end(bytes, end) + 1);
    } else {
        reply->ends_call = true;
        reply->is_error = is_error(in, end);
    }
    return frame_size(in, size, end, reply);
}

static char *meta_encode(char *out, const struct call *call) {
    static const char *const words[VERB_COUNT][2] = {
        [VERB_GET] = {"mg ", " v k"}, [VERB_GETS] = {"mg ", " v k c"}, [VERB_SET] = {"ms ", ""},
        [VERB_ADD] = {"ms ", " ME"},  [VERB_APPEND] = {"ms ", " MA"},  [VERB_CAS] = {"ms ", ""},
        [VERB_INCR] = {"ma ", ""},    [VERB_TOUCH] = {"mg ", ""},      [VERB_DELETE] = {"md ", ""}};
    bool is_quiet = call->key_count > 1;
    for (size_t i = 0; i < call->key_count; i++) {
        out = codec_put_key(stpcpy(out, words[call->verb][0]), call->keys[i]);
        if (call->value) out = put_number(out, " ", call->value_bytes);
        out = stpcpy(out, words[call->verb][1]);
        if (call->value || call->verb == VERB_TOUCH) out = put_number(out, " T", call->ttl);
        if (call->verb == VERB_CAS) out = put_number(out, " C", call->token);
        out = put_value(is_quiet ? stpcpy(out, " q") : out, call);
    }
    return is_quiet ? stpcpy(out, "mn\r\n") : out;
}

static size_t meta_decode(const char *in, size_t size, const struct call *call,
                          struct reply *reply) {
    const char *end = memchr(in, '\n', size);
    if (!end) return 0;
    if (*in == 'V') { /* VA bytes kKEY [cTOKEN] */
        reply->value = end + 1;
        reply->value_bytes = codec_read_number(in + strlen("VA "));
        reply->key_end = word_end(word_end(in + strlen("VA "), end) + 1, end);
        if (call->verb == VERB_GETS) reply->token = codec_read_number(reply->key_end + 2);
    }
    reply->ends_call = call->key_count == 1 || *in == 'M';
    reply->is_error = is_error(in, end);
    return frame_size(in, size, end, reply);
}

const struct codec codec_text = {"text", text_encode, text_decode};
const struct codec codec_meta = {"meta", meta_encode, meta_decode};
