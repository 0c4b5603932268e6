#include "node/protocol/binary.h"
#include "node/protocol/meta.h"
#include "node/protocol/text.h"

static void discard_refused_bytes(struct parser *parser, struct input *input) {
    size_t size = MIN_OF(input_size(input), parser->skip_bytes);
    input->at += size;
    parser->skip_bytes -= (uint32_t)size;
}

bool protocol_parse(struct parser *parser, struct input *input, struct request *request,
                    struct reply_format *format) {
    input->wanted_bytes = 0;
    if (UNLIKELY(parser->skip_bytes)) discard_refused_bytes(parser, input);
    if (input->at == input->end) return false;

    /* Whole, it would be cleared with a slow string instruction. */
    request->key = (struct key){0};
    memset(&request->value, 0, sizeof *request - sizeof request->key);
    *format = (struct reply_format){0};
    if (parser->keys_bytes) {
        text_take_key(parser, input, request, format);
        return true;
    }
    if (UNLIKELY(parser->dialect == DIALECT_ANY))
        parser->dialect =
            (uint8_t)*input->at == BINARY_REQUEST_MAGIC ? DIALECT_BINARY : DIALECT_TEXT;
    struct parse parse = {.parser = parser, .input = input, .request = request, .format = format};
    return parser->dialect == DIALECT_BINARY ? binary_parse(&parse) : text_parse(&parse);
}

static void print_other(const struct reply_format *format, const struct request *request,
                        const struct result *result, struct outbox *outbox) {
    if (format->kind == FORMAT_BINARY)
        binary_print(format, request, result, outbox);
    else if (format->kind == FORMAT_BINARY_FIXED)
        binary_print_fixed(format, &outbox->bytes);
    else if (format->kind == FORMAT_META_INSPECT)
        meta_print_inspect(format, request, result, &outbox->bytes);
    else
        buffer_append(&outbox->bytes, format->text, format->text_size);
}

void protocol_print(const struct reply_format *format, const struct request *request,
                    const struct result *result, struct outbox *outbox) {
    if (LIKELY(format->kind == FORMAT_TEXT_GET))
        text_print_get(format, request, result, outbox);
    else if (format->kind == FORMAT_TEXT_STATUS)
        text_print_status(format, request, result, &outbox->bytes);
    else if (format->kind == FORMAT_META)
        meta_print(format, request, result, outbox);
    else if (!format->command)
        print_other(format, request, result, outbox);
}

bool protocol_has_lines(const struct reply_format *format) {
    return format->kind == FORMAT_LINE;
}

/* Splits `text` at its first `separator`, and returns what came before. */
static struct word take_until(struct word *text, char separator) {
    const char *found = memchr(text->data, separator, text->size);
    struct word before = {text->data, found ? (size_t)(found - text->data) : text->size};
    size_t taken = before.size + (found != NULL);
    *text = (struct word){text->data + taken, text->size - taken};
    return before;
}

/* Text sends "user password". SASL PLAIN sends the identity to act as, the user and the password,
 * separated by NULs. */
bool protocol_read_login(const struct reply_format *format, struct word *user,
                         struct word *password) {
    *password = (struct word){format->text, format->text_size};
    char separator = protocol_has_lines(format) ? ' ' : '\0';
    if (!separator) take_until(password, separator);
    *user = take_until(password, separator);
    return user->size && password->size;
}

void protocol_print_outcome(const struct reply_format *format, bool ok, const char *line,
                            struct buffer *out) {
    if (!protocol_has_lines(format))
        binary_print_outcome(format, ok, out);
    else if (!(format->traits & FORMAT_QUIET))
        buffer_printf(out, "%s\r\n", line);
}

void protocol_print_stat(const struct reply_format *format, const char *name, struct word value,
                         struct buffer *out) {
    if (protocol_has_lines(format))
        buffer_printf(out, "STAT %s %.*s\r\n", name, (int)value.size, value.data);
    else
        binary_print_stat(format, (struct word){name, strlen(name)}, value, out);
}

void protocol_print_config(const struct reply_format *format, struct word config,
                           struct buffer *out) {
    if (!protocol_has_lines(format)) {
        binary_print_config(format, config, out);
        return;
    }
    buffer_printf(out, "%s 0 %zu%s\r\n%.*s\r\nEND\r\n",
                  format->traits & FORMAT_KEY ? "VALUE " CONFIG_KEY : "CONFIG cluster", config.size,
                  format->traits & FORMAT_TOKEN ? " 0" : "", (int)config.size, config.data);
}

static bool is_unreserved(uint8_t byte) {
    return (byte >= '0' && byte <= '9') || (byte >= 'a' && byte <= 'z') ||
           (byte >= 'A' && byte <= 'Z') || (byte && strchr("-._~", byte));
}

void protocol_print_escaped_key(struct word key, struct buffer *out) {
    static const char hex[] = "0123456789ABCDEF";
    char *at = buffer_reserve(out, 3 * key.size);
    for (size_t i = 0; i < key.size; i++) {
        uint8_t byte = (uint8_t)key.data[i];
        if (is_unreserved(byte)) {
            *at++ = (char)byte;
            continue;
        }
        *at++ = '%';
        *at++ = hex[byte >> 4];
        *at++ = hex[byte & 15];
    }
    buffer_commit(out, at);
}

void protocol_print_plain_key(struct word key, struct buffer *out) {
    if (is_plain(key))
        buffer_append(out, key.data, key.size);
    else
        protocol_print_escaped_key(key, out);
}
