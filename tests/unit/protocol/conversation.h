/* One client talking to a small store through the protocols, with no sockets or batches. The unit
 * tests and the fuzzers share it. */
#pragma once

#include "node/protocol/protocol.h"
#include "store/store.h"

#include <stdlib.h>

enum {
    TEST_VALUE_BYTES = 20000, /* large enough for the store to use blobs */
    TEST_WALL_S = 1800000000,
    TEST_FIRST_TOKEN = 100,
};

struct conversation {
    struct parser parser;
    struct store *store;
    struct outbox output;
    bool closed;
};

/* Answers a login, and shows any other command as a stat. */
static inline void conversation_command(struct conversation *talk,
                                        const struct reply_format *format) {
    struct word user;
    struct word password;
    bool ok = true;
    if (format->command == COMMAND_LOGIN) {
        ok = protocol_read_login(format, &user, &password) && word_is(user, "me") &&
             word_is(password, "pass word");
        talk->parser.locked = !ok;
    } else if (format->text_size) {
        protocol_print_stat(format, "arguments", (struct word){format->text, format->text_size},
                            &talk->output.bytes);
    }
    protocol_print_outcome(format, ok, ok ? "DONE" : "REFUSED", &talk->output.bytes);
}

static inline void conversation_run(struct conversation *talk, struct request *request,
                                    const struct reply_format *format) {
    struct result result = {.status = STATUS_OK};
    store_lock(talk->store, 0);
    if (request->op == OP_FLUSH) {
        store_flush(talk->store, 0, 1 + 1000 * (uint64_t)MAX_OF(request->ttl_s, 0), 1);
    } else if (request->op != OP_NONE) {
        CHECK(request->key.size >= 1 && request->key.size <= KEY_MAX_BYTES);
        CHECK(request->value_size <= TEST_VALUE_BYTES);
        request->key.hash = store_hash(talk->store, request->key.data, request->key.size);
        result.status = STATUS_NEEDS_WRITE;
        if (request_is_read(request)) store_read(talk->store, request, 1, &result);
        if (result.status == STATUS_NEEDS_WRITE)
            store_write(talk->store, request, 1, &result, NULL);
    }
    protocol_print(format, request, &result, &talk->output);
    store_unlock(talk->store, 0);
    if (format->command) conversation_command(talk, format);
    talk->closed = format->traits & FORMAT_CLOSES;
}

/* The parser sees a heap copy of exactly the unread bytes, so a sanitizer catches any overrun. */
static inline void conversation_parse(struct conversation *talk, struct buffer *unread) {
    size_t size = buffer_size(unread);
    char *copy = memcpy(must_realloc(NULL, size, 1), buffer_data(unread), size);
    struct input input = {.at = copy, .end = copy + size, .wall_s = TEST_WALL_S};
    struct request request;
    struct reply_format format;
    while (!talk->closed && protocol_parse(&talk->parser, &input, &request, &format))
        conversation_run(talk, &request, &format);
    CHECK(!input.wanted_bytes || input.wanted_bytes > (size_t)(input.end - input.at));
    buffer_clear(unread);
    buffer_append(unread, input.at, (size_t)(input.end - input.at));
    free(copy);
}

/* Sends `sent` to a new store, `step` bytes at a time. Returns all that is answered, followed by
 * "<closed>" if the connection ends. */
static inline struct buffer converse(struct parser parser, struct word sent, size_t step) {
    struct store_config config = {.memory_bytes = 1 << 20,
                                  .max_value_bytes = TEST_VALUE_BYTES,
                                  .vnodes = 1,
                                  .threads = 1,
                                  .persistent_ttl_s = INT32_MAX,
                                  .first_token = TEST_FIRST_TOKEN};
    struct conversation talk = {.parser = parser, .store = store_create(&config, 1)};
    talk.parser.max_value_bytes = TEST_VALUE_BYTES;
    struct buffer unread = {0};
    struct buffer answered = {0};
    for (size_t at = 0; at < sent.size && !talk.closed; at += MIN_OF(step, sent.size - at)) {
        buffer_append(&unread, sent.data + at, MIN_OF(step, sent.size - at));
        conversation_parse(&talk, &unread);
    }
    for (struct iovec piece; outbox_peek(&talk.output, &piece, 1);) {
        buffer_append(&answered, piece.iov_base, piece.iov_len);
        outbox_consume(&talk.output, piece.iov_len);
    }
    if (talk.closed) buffer_printf(&answered, "<closed>");
    buffer_free(&unread);
    outbox_free(&talk.output);
    store_destroy(talk.store);
    return answered;
}

/* A binary request, or with `magic` 0x81 a reply. Text is counted without its terminator. */
struct packet {
    uint8_t opcode;
    uint16_t status;
    uint64_t token;
    struct word extras, key, value;
};

#define BYTES(literal) ((struct word){literal, sizeof(literal) - 1})

static inline void put_big_endian(struct buffer *out, uint64_t number, int size) {
    while (size--) buffer_append(out, &(uint8_t){(uint8_t)(number >> 8 * size)}, 1);
}

static inline void put_packet(struct buffer *out, uint8_t magic, struct packet packet) {
    put_big_endian(out, magic, 1);
    put_big_endian(out, packet.opcode, 1);
    put_big_endian(out, packet.key.size, 2);
    put_big_endian(out, packet.extras.size << 8, 2);
    put_big_endian(out, packet.status, 2);
    put_big_endian(out, packet.extras.size + packet.key.size + packet.value.size, 4);
    put_big_endian(out, 0x01020304, 4);
    put_big_endian(out, packet.token, 8);
    buffer_append(out, packet.extras.data, packet.extras.size);
    buffer_append(out, packet.key.data, packet.key.size);
    buffer_append(out, packet.value.data, packet.value.size);
}
