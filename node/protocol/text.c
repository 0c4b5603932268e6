#include "node/protocol/text.h"

#include "node/protocol/meta.h"
#include "node/protocol/text_commands.h"

/* Takes the rest of the line as `least` to `most` words, the last of which may be "noreply".
 * `words` has room for `most`. Returns how many, or -1 after replying that the count is wrong. */
static inline int take_arguments(struct parse *parse, struct word *words, size_t least,
                                 size_t most) {
    size_t count = take_words(&parse->rest, words, most);
    if (UNLIKELY(count < least || count > most)) {
        parse_reply(parse, UNKNOWN_COMMAND);
        return -1;
    }
    parse->format->kind = FORMAT_TEXT_STATUS;
    if (count && word_is(words[count - 1], "noreply")) parse->format->traits |= FORMAT_QUIET;
    return (int)count;
}

/* The same after a key. False after replying with an error. */
static inline bool take_key_and_arguments(struct parse *parse, struct word *words, size_t count) {
    struct word key = take_key(&parse->rest);
    if (take_arguments(parse, words, count, count + 1) < 0) return false;
    if (UNLIKELY(key.size > KEY_MAX_BYTES)) return !parse_reply(parse, BAD_FORMAT);
    set_key(parse->request, key);
    return true;
}

/* Looks at about one byte in 250: each step jumps to the last space that a legal key could reach.
 */
static bool has_long_key(struct word keys) {
    const char *end = keys.data + keys.size;
    for (const char *at = keys.data; end - at > KEY_MAX_BYTES; at++) {
        at = memrchr(at, ' ', KEY_MAX_BYTES + 1);
        if (!at) return true;
    }
    return false;
}

/* Makes the request a get of the first of `keys`. Returns whether more follow. */
static inline bool take_get(struct word *keys, struct get_style style, struct request *request,
                            struct reply_format *format) {
    struct word key = take_key(keys);
    set_key(request, key);
    request->op = OP_GET;
    request->options = style.options;
    request->ttl_s = style.ttl_s;
    format->kind = FORMAT_TEXT_GET;
    format->traits = keys->size ? style.traits : style.traits | FORMAT_LAST_KEY;
    return keys->size;
}

void text_take_key(struct parser *parser, struct input *input, struct request *request,
                   struct reply_format *format) {
    char *end = input->at + parser->keys_bytes;
    struct word keys = {input->at, parser->keys_bytes};
    bool has_more = take_get(&keys, parser->get_style, request, format);
    parser->keys_bytes = (uint32_t)keys.size;
    input->at = has_more ? end - keys.size : end + parser->tail_bytes;
}

/* Checks the whole line, and leaves all keys but the first in the input for text_take_key. */
static inline bool parse_get(struct parse *parse, uint8_t traits, bool touches) {
    struct word keys = parse->rest;
    while (keys.size && keys.data[keys.size - 1] == ' ') keys.size--;
    if (UNLIKELY(!keys.size)) return parse_reply(parse, UNKNOWN_COMMAND);
    if (UNLIKELY(word_is(keys, CONFIG_KEY))) {
        parse->format->traits = traits | FORMAT_KEY;
        return parse_hand_over(parse, COMMAND_CONFIG, keys);
    }
    struct get_style style = {.options = REQUEST_VALUE, .traits = traits};
    if (touches) {
        style.options |= REQUEST_TOUCH;
        if (!read_lifetime(take_word(&keys), parse->input, &style.ttl_s))
            return parse_reply(parse, BAD_EXPIRY);
        if (!keys.size) return parse_reply(parse, "END\r\n");
    }
    if (UNLIKELY(has_long_key(keys))) return parse_reply(parse, BAD_FORMAT);
    if (!take_get(&keys, style, parse->request, parse->format)) return true;
    struct parser *parser = parse->parser;
    parser->get_style = style;
    parser->keys_bytes = (uint32_t)keys.size;
    parser->tail_bytes = (uint32_t)(parse->input->at - (keys.data + keys.size));
    parse->input->at -= parser->keys_bytes + parser->tail_bytes;
    return true;
}

/* KEY FLAGS EXPIRY SIZE [TOKEN] [noreply]. False after replying with an error. */
NOINLINE static bool take_store_arguments(struct parse *parse, bool compares) {
    struct request *request = parse->request;
    struct word words[5];
    if (!take_key_and_arguments(parse, words, compares ? 4 : 3)) return false;
    return (read_flags(words[0], &request->flags) &&
            read_lifetime(words[1], parse->input, &request->ttl_s) &&
            read_value_size(words[2], &request->value_size) &&
            (!compares || read_uint64(words[3], &request->token))) ||
           !parse_reply(parse, BAD_FORMAT);
}

/* One space and one to nine digits. The line's end stops it. */
static inline bool take_short_number(const char **at, uint32_t *number) {
    if (**at != ' ') return false;
    const char *first = ++*at;
    *number = 0;
    for (uint32_t digit; (digit = (uint8_t)**at - (uint32_t)'0') < 10; ++*at)
        *number = *number * 10 + digit;
    return *at > first && *at - first <= 9;
}

/* The same in one pass, if they are written as clients write them. If not, it takes nothing. */
static inline bool take_usual_store_arguments(const struct parse *parse) {
    struct word rest = parse->rest;
    struct word key = take_key(&rest);
    const char *at = rest.data;
    uint32_t flags, expiry, size;
    if (key.size > KEY_MAX_BYTES || !take_short_number(&at, &flags) ||
        !take_short_number(&at, &expiry) || !take_short_number(&at, &size))
        return false;
    rest = (struct word){at, (size_t)(rest.data + rest.size - at)};
    if (rest.size && !word_is(rest, " noreply")) return false;
    struct request *request = parse->request;
    struct reply_format *format = parse->format;
    request->flags = flags;
    request->ttl_s = lifetime_of(expiry, parse->input);
    request->value_size = size;
    set_key(request, key);
    format->kind = FORMAT_TEXT_STATUS;
    format->traits = rest.size ? FORMAT_QUIET : 0;
    return true;
}

static inline bool parse_store(struct parse *parse, enum op op, bool compares) {
    struct request *request = parse->request;
    if (UNLIKELY(compares || !take_usual_store_arguments(parse)) &&
        !take_store_arguments(parse, compares))
        return true;
    uint32_t size = request->value_size;
    enum status admission = parse_admit_value(parse->parser, size);
    if (UNLIKELY(admission != STATUS_OK)) {
        parse_refuse_value(parse, admission, size + 2, op == OP_SET && !compares);
        return true;
    }
    if (!parse_has_value(parse, size)) return false;
    if (UNLIKELY(!parse_take_value(parse, size)))
        return parse_reply(parse, "CLIENT_ERROR bad data chunk\r\n");
    request->op = (uint8_t)op;
    request->options = compares ? REQUEST_COMPARE | REQUEST_LOW_TOKEN : 0;
    if (op == OP_APPEND || op == OP_PREPEND) {
        request->flags = 0;
        request->ttl_s = 0;
    }
    return true;
}

static bool parse_arithmetic(struct parse *parse, enum op op) {
    struct word words[2];
    if (!take_key_and_arguments(parse, words, 1)) return true;
    if (!read_uint64(words[0], &parse->request->delta))
        return parse_reply(parse, "CLIENT_ERROR invalid numeric delta argument\r\n");
    parse->request->op = (uint8_t)op;
    return true;
}

static bool parse_touch(struct parse *parse) {
    struct word words[2];
    if (!take_key_and_arguments(parse, words, 1)) return true;
    if (!read_lifetime(words[0], parse->input, &parse->request->ttl_s))
        return parse_reply(parse, BAD_EXPIRY);
    parse->request->op = OP_GET;
    parse->request->options = REQUEST_TOUCH;
    return true;
}

/* delete KEY [SECONDS] [noreply] */
static bool parse_delete(struct parse *parse) {
    struct word key = take_key(&parse->rest);
    if (!key.size) return parse_reply(parse, UNKNOWN_COMMAND);
    struct word words[2];
    int count = take_arguments(parse, words, 0, 2);
    if (count < 0) return true;
    count -= (parse->format->traits & FORMAT_QUIET) != 0;
    uint64_t hold = 0;
    if (count == 2 || (count == 1 && (!read_uint64(words[0], &hold) || hold > UINT32_MAX)))
        return parse_reply(
            parse, "CLIENT_ERROR bad command line format.  Usage: delete <key> [noreply]\r\n");
    if (key.size > KEY_MAX_BYTES) return parse_reply(parse, BAD_FORMAT);
    set_key(parse->request, key);
    parse->request->op = OP_DELETE;
    int32_t hold_s = lifetime_of((int64_t)hold, parse->input);
    if (hold_s <= 0) return true;
    parse->request->options = REQUEST_TOMBSTONE;
    parse->request->ttl_s = hold_s;
    return true;
}

/* flush_all [DELAY] [noreply] */
static bool parse_flush(struct parse *parse) {
    struct word words[2];
    int count = take_arguments(parse, words, 0, 2);
    if (count < 0) return true;
    if (parse->parser->flush_disabled)
        return parse_reply(parse, "CLIENT_ERROR flush_all not allowed\r\n");
    count -= (parse->format->traits & FORMAT_QUIET) != 0;
    if (count && !read_lifetime(words[0], parse->input, &parse->request->ttl_s))
        return parse_reply(parse, BAD_EXPIRY);
    parse->request->op = OP_FLUSH;
    return true;
}

/* Whether a line that starts so may be as long as a multiget. */
COLD static bool starts_multiget(const struct parse *parse) {
    struct word name = take_word(&(struct word){parse->input->at, LINE_MAX_BYTES});
    return !parse->parser->locked && (word_is(name, "get") || word_is(name, "gets") ||
                                      word_is(name, "gat") || word_is(name, "gats"));
}

NOINLINE static bool dispatch(struct parse *parse) {
    struct word name = take_word(&parse->rest);
    if (UNLIKELY(parse->parser->locked)) return text_parse_login(parse, name);
    if (word_is(name, "get")) return parse_get(parse, 0, false);
    if (name.size == 2 && name.data[0] == 'm') return meta_parse(parse, name.data[1]);
    if (word_is(name, "set")) return parse_store(parse, OP_SET, false);
    if (word_is(name, "gets")) return parse_get(parse, FORMAT_TOKEN, false);
    if (word_is(name, "add")) return parse_store(parse, OP_ADD, false);
    if (word_is(name, "cas")) return parse_store(parse, OP_SET, true);
    if (word_is(name, "delete")) return parse_delete(parse);
    if (word_is(name, "incr")) return parse_arithmetic(parse, OP_INCR);
    if (word_is(name, "decr")) return parse_arithmetic(parse, OP_DECR);
    if (word_is(name, "touch")) return parse_touch(parse);
    if (word_is(name, "gat")) return parse_get(parse, 0, true);
    if (word_is(name, "gats")) return parse_get(parse, FORMAT_TOKEN, true);
    if (word_is(name, "append")) return parse_store(parse, OP_APPEND, false);
    if (word_is(name, "prepend")) return parse_store(parse, OP_PREPEND, false);
    if (word_is(name, "replace")) return parse_store(parse, OP_REPLACE, false);
    if (word_is(name, "flush_all")) return parse_flush(parse);
    return text_parse_command(parse, name);
}

bool text_parse(struct parse *parse) {
    struct parser *parser = parse->parser;
    struct input *input = parse->input;
    char *line = input->at;
    size_t available = input_size(input);
    char *feed = memchr(line + parser->scanned_bytes, '\n', available - parser->scanned_bytes);
    size_t size = feed ? (size_t)(feed - line) : available;
    if (UNLIKELY(size >= LINE_MAX_BYTES) &&
        (size >= MULTIGET_MAX_BYTES || parser->no_room || !starts_multiget(parse))) {
        parse->format->traits = FORMAT_CLOSES;
        return parse_reply(parse, parser->no_room ? "SERVER_ERROR out of memory reading request\r\n"
                                                  : "CLIENT_ERROR line too long\r\n");
    }
    parser->scanned_bytes = feed ? 0 : (uint32_t)size;
    if (!feed) return false;
    input->at = feed + 1;
    parse->line = line;
    parse->rest = (struct word){line, size - (size && feed[-1] == '\r')};
    if (LIKELY(!parser->locked)) { /* a short cut to the commonest commands */
        if (take_prefix(&parse->rest, "get ")) return parse_get(parse, 0, false);
        if (take_prefix(&parse->rest, "set ")) return parse_store(parse, OP_SET, false);
    }
    return dispatch(parse);
}

/* A key that the cluster could not serve is a miss: some clients wait for END and nothing else. */
void text_print_get(const struct reply_format *format, const struct request *request,
                    const struct result *result, struct outbox *outbox) {
    char *at = reserve_reply(outbox, result->value);
    if (result->status == STATUS_OK) {
        at = put_key(PUT(at, "VALUE "), request);
        at = put_number(PUT(at, " "), result->flags);
        at = put_number(PUT(at, " "), result->value.size);
        if (format->traits & FORMAT_TOKEN) at = put_number(PUT(at, " "), result->token);
        at = put_value(outbox, PUT(at, "\r\n"), result->value);
        at = PUT(at, "\r\n");
    }
    if (format->traits & FORMAT_LAST_KEY) at = PUT(at, "END\r\n");
    buffer_commit(&outbox->bytes, at);
}

static char *put_success(char *at, const struct request *request, const struct result *result) {
    switch (request->op) {
    case OP_GET:
        return PUT(at, "TOUCHED\r\n");
    case OP_DELETE:
        return PUT(at, "DELETED\r\n");
    case OP_FLUSH:
        return PUT(at, "OK\r\n");
    case OP_INCR:
    case OP_DECR:
        return PUT(put_number(at, result->number), "\r\n");
    default:
        return PUT(at, "STORED\r\n");
    }
}

void text_print_status(const struct reply_format *format, const struct request *request,
                       const struct result *result, struct buffer *out) {
    if (format->traits & FORMAT_QUIET) return;
    char *at = buffer_reserve(out, HEADER_ROOM_BYTES);
    switch (result->status) {
    case STATUS_OK:
        at = put_success(at, request, result);
        break;
    case STATUS_MISS:
        at = PUT(at, "NOT_FOUND\r\n");
        break;
    case STATUS_NOT_STORED:
        at = PUT(at, "NOT_STORED\r\n");
        break;
    case STATUS_EXISTS:
        at = PUT(at, "EXISTS\r\n");
        break;
    default: {
        struct word line = text_error_line(result->status);
        at = mempcpy(at, line.data, line.size);
    }
    }
    buffer_commit(out, at);
}
