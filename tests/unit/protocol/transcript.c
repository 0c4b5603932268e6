#include "tests/unit/protocol/transcript.h"

static void expect_buffer(struct buffer *actual, struct word expected) {
    size_t size = buffer_size(actual);
    buffer_append(actual, "", 1);
    if (size != expected.size || (size && memcmp(buffer_data(actual), expected.data, size) != 0))
        fail_msg("got %zu bytes:\n%.400s\nwanted %zu:\n%.*s", size, buffer_data(actual),
                 expected.size, (int)MIN_OF(expected.size, 400), expected.data);
    buffer_free(actual);
}

void expect_bytes(struct parser parser, struct word sent, struct word answered) {
    size_t least = 1 + sent.size / 2000 * (sent.size / 50000 + 7);
    size_t steps[] = {sent.size, MIN_OF(least, 300000), least + 1, 3 * least + 4};
    for (size_t i = 0; i < COUNT_OF(steps); i++) {
        struct buffer actual = converse(parser, sent, steps[i]);
        expect_buffer(&actual, answered);
    }
}

static struct word expand(const char *text, struct buffer *out) {
    for (; *text; text++) {
        if (*text == '{') {
            size_t count = strtoul(text + 1, NULL, 10);
            buffer_commit(out, (char *)memset(buffer_reserve(out, count), 'x', count) + count);
            text = strchr(text, '}');
        } else {
            buffer_append(out, *text == '~' ? "\r\n" : text, *text == '~' ? 2 : 1);
        }
    }
    return (struct word){buffer_data(out), buffer_size(out)};
}

void expect_with(struct parser parser, const char *sent, const char *answered) {
    struct buffer request = {0};
    struct buffer reply = {0};
    expect_bytes(parser, expand(sent, &request), expand(answered, &reply));
    buffer_free(&request);
    buffer_free(&reply);
}

void expect_failure(struct word sent, enum status status, struct word answered) {
    char copy[256];
    struct input input = {.at = copy, .end = mempcpy(copy, sent.data, sent.size)};
    struct parser parser = {.max_value_bytes = TEST_VALUE_BYTES};
    struct request request;
    struct reply_format format;
    struct outbox outbox = {0};
    assert_true(protocol_parse(&parser, &input, &request, &format));
    protocol_print(&format, &request, &(struct result){.status = (uint8_t)status}, &outbox);
    expect_buffer(&outbox.bytes, answered);
}
