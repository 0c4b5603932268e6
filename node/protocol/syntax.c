#include "node/protocol/syntax.h"

struct word word_take(struct word *text) {
    return take_word(text);
}

bool word_to_uint64(struct word word, uint64_t *number) {
    return read_uint64(word, number);
}

static bool is_blank(char byte) {
    return byte >= '\t' && byte <= '\r';
}

/* Blanks around the number are allowed: a client that ends lines with CR CR LF is understood. */
NOINLINE bool read_long_number(struct word word, bool *negative, uint64_t *magnitude) {
    const char *at = word.data;
    const char *end = at + word.size;
    while (at < end && is_blank(*at)) at++;
    *negative = at < end && *at == '-';
    if (at < end && (*at == '-' || *at == '+')) at++;
    const char *digits = at;
    for (*magnitude = 0; at < end && *at >= '0' && *at <= '9'; at++)
        if (__builtin_mul_overflow(*magnitude, 10U, magnitude) ||
            __builtin_add_overflow(*magnitude, (unsigned)(*at - '0'), magnitude))
            return false;
    return at > digits && (at == end || is_blank(*at));
}

NOINLINE char *put_long_number(char *at, uint64_t number) {
    enum { MOST_DIGITS = 20 };
    char digits[2 * MOST_DIGITS] = {0};
    char *first = digits + MOST_DIGITS;
    for (; number; number /= 100) put_pair(first -= 2, number % 100);
    first += *first == '0';
    memcpy(at, first, MOST_DIGITS); /* a fixed size is faster, and every reply has the room */
    return at + (digits + MOST_DIGITS - first);
}

struct word text_error_line(enum status status) {
    static const struct word lines[STATUS_COUNT] = {
        [STATUS_NON_NUMERIC] =
            WORD("CLIENT_ERROR cannot increment or decrement non-numeric value\r\n"),
        [STATUS_TOO_LARGE] = WORD("SERVER_ERROR object too large for cache\r\n"),
        [STATUS_NO_MEMORY] = WORD("SERVER_ERROR out of memory storing object\r\n"),
        [STATUS_UNAVAILABLE] = WORD("SERVER_ERROR cluster unavailable\r\n"),
    };
    return lines[status];
}

COLD bool parse_reply(struct parse *parse, const char *line) {
    struct reply_format *format = parse->format;
    *parse->request = (struct request){.op = OP_NONE};
    format->kind = FORMAT_LINE;
    format->text = line;
    format->text_size = (uint16_t)(format->traits & FORMAT_QUIET ? 0 : strlen(line));
    return true;
}

COLD void parse_refuse_value(struct parse *parse, enum status why, uint32_t skip_bytes,
                             bool evicts) {
    struct key key = parse->request->key;
    parse_reply(parse, text_error_line(why).data);
    if (evicts) *parse->request = (struct request){.op = OP_DELETE, .key = key};
    parse->format->refusal = (uint8_t)why;
    parse->parser->skip_bytes = skip_bytes;
    parse->parser->no_room = false;
}
