/* The simulator covers replication's behaviour. This covers the bytes that travel. */
#include "replication/copies/import_notes.h"
#include "replication/link/message.h"
#include "tests/unit/unit.h"

#define BYTES(literal) literal, sizeof(literal) - 1

static const uint32_t group = 1;
static const struct key key = {.data = "key", .size = 3, .vnode = 5};
static struct frame_writer out = {.current_group = &group};

static bool read_whole(const char *bytes, size_t size, struct message *message) {
    struct wire_reader reader = wire_read(bytes, size);
    message_read(&reader, RING_VNODES, message);
    return wire_done(&reader);
}

/* Takes the one message that was written, after checking that no part of it passes for the whole.
 */
static bool take(struct message *message) {
    const char *body = buffer_data(&out.outbox.bytes) + FRAME_HEADER_BYTES;
    size_t size = outbox_size(&out.outbox) - FRAME_HEADER_BYTES;
    assert_int_equal(size, frame_read_header(buffer_data(&out.outbox.bytes)));
    for (size_t part = 0; part < size; part++) assert_false(read_whole(body, part, message));
    outbox_consume(&out.outbox, outbox_size(&out.outbox));
    return read_whole(body, size, message);
}

/* These bytes are what other releases send and expect. They must never change. */
static struct message expect_golden(const char *bytes, size_t size) {
    assert_int_equal(outbox_size(&out.outbox), FRAME_HEADER_BYTES + size);
    assert_memory_equal(buffer_data(&out.outbox.bytes) + FRAME_HEADER_BYTES, bytes, size);
    struct message message;
    assert_true(take(&message));
    assert_int_equal(message.kind, bytes[0] & 0x7f);
    return message;
}

TEST(golden_requests) {
    message_put_request(&out, &(struct request){.key = key, .op = OP_GET, .options = REQUEST_VALUE},
                        &(struct request_terms){.is_frugal = true});
    assert_true(expect_golden(BYTES("\1\x09\0\5\xc4\3key\1\4\1")).terms.is_frugal);

    struct request set = {
        .key = key, .op = OP_SET, .value = "v", .value_size = 1, .flags = 9, .ttl_s = -1};
    struct request_terms terms = {.generation = 2, .left_ms = 3, .waited_ms = 4, .is_large = true};
    message_put_request(&out, &set, &terms);
    struct message message =
        expect_golden(BYTES("\x81\x0e\0\5\xc4\3key\3\2\0\2\3\4\x09\xff\xc4\1v"));
    assert_true(message.request.op == OP_SET && message.request.ttl_s == -1);

    struct request get = {.key = key,
                          .op = OP_GET,
                          .options = REQUEST_VIVIFY,
                          .vivify_ttl_s = 1,
                          .recache_s = 2,
                          .token = 3,
                          .new_token = 4,
                          .delta = 5,
                          .initial = 6};
    message_put_request(&out, &get, &(struct request_terms){.as_write = true, .room_bytes = 7});
    message = expect_golden(BYTES("\x81\x15\0\5\xc4\3key\1\x09\x10\1\2\3\4\5\6\0\0\0\7\0\0\xc4\0"));
    assert_true(message.terms.as_write && message.terms.room_bytes == 7);
}

TEST(golden_value_that_does_not_travel_back) {
    struct request set = {.key = key, .op = OP_SET, .value = "v", .value_size = 1};
    message_put_request(&out, &set, &(struct request_terms){.keeps_value = true});
    assert_true(
        expect_golden(BYTES("\x81\x0e\0\5\xc4\3key\3\x10\0\0\0\0\0\0\xc4\1v")).terms.keeps_value);
    struct record record = {.key = key, .value = {"v", NULL, 1}, .token = 2, .kind = RECORD_PUT};
    message_put_record(&out, &record, (struct record_terms){7, true, true, 9});
    struct record_terms terms =
        expect_golden(BYTES("\2\x0e\0\5\xc4\3key\1\3\7\2\0\0\0\x09")).record_terms;
    assert_true(terms.omits_value && terms.request_id == 9);
}

TEST(golden_notes) {
    struct notes_update update = {{.data = "abcd", .size = 4}, true, true, IMPORT_STAGE_ANNOUNCED};
    message_put_notes(&out, 5, &update);
    update = expect_golden(BYTES("\x96\3\0\5\3\2\xc4\4"
                                 "abcd"))
                 .notes;
    assert_true(update.replaces && update.is_lost && update.stage == IMPORT_STAGE_ANNOUNCED);
    assert_int_equal(update.fingerprints.size, 4);
    assert_int_equal(le32toh(notes_fingerprint(&key)), 0x34d25510);
}

TEST(golden_numbers_of_ops_records_and_statuses) {
    const uint8_t ops[] = {OP_GET,     OP_INSPECT, OP_SET,  OP_ADD,  OP_REPLACE, OP_APPEND,
                           OP_PREPEND, OP_DELETE,  OP_INCR, OP_DECR, OP_FLUSH};
    const uint8_t kinds[] = {RECORD_DROP,  RECORD_PUT,    RECORD_FILL,
                             RECORD_AMEND, RECORD_APPEND, RECORD_PREPEND};
    const uint8_t statuses[] = {STATUS_OK,        STATUS_MISS,        STATUS_NOT_STORED,
                                STATUS_EXISTS,    STATUS_NON_NUMERIC, STATUS_TOO_LARGE,
                                STATUS_NO_MEMORY, STATUS_UNAVAILABLE, STATUS_NEEDS_WRITE};
    struct message message;
    for (size_t i = 0; i < COUNT_OF(ops); i++) {
        struct request request = {.key = {.data = "k", .size = ops[i] != OP_FLUSH}, .op = ops[i]};
        message_put_request(&out, &request, &(struct request_terms){0});
        assert_int_equal(buffer_data(&out.outbox.bytes)[10 + request.key.size], i + 1);
        assert_true(take(&message) && message.request.op == ops[i]);
    }
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        message_put_record(&out, &(struct record){.key = key, .kind = kinds[i]},
                           (struct record_terms){0});
        assert_int_equal(buffer_data(&out.outbox.bytes)[13], i);
        assert_true(take(&message) && message.record.kind == kinds[i]);
    }
    for (size_t i = 0; i < COUNT_OF(statuses); i++) {
        message_put_reply(&out, 0, JOB_ANSWERED, &(struct result){.status = statuses[i]});
        assert_int_equal(buffer_data(&out.outbox.bytes)[8], i);
        assert_true(take(&message) && message.reply.result.status == statuses[i]);
    }
}

TEST(golden_stream_messages) {
    struct record record = {.key = key,
                            .value = {"v", NULL, 1},
                            .base_token = 1,
                            .token = 2,
                            .ttl_ms = 3,
                            .flags = 4,
                            .traits = 6,
                            .kind = RECORD_APPEND};
    message_put_record(&out, &record, (struct record_terms){.keep = 7, .is_live = true});
    struct message message = expect_golden(BYTES("\x82\x0e\0\5\xc4\3key\4\1\7\1\2\3\4\6\xc4\1v"));
    assert_true(message.record_terms.is_live && message.record_terms.keep == 7);
    message_put_open(&out, 5, &(struct opening){OPEN_CATCH_UP, 1, 2, 4, 6, 7, false, true});
    message = expect_golden(BYTES("\7\x08\0\5\3\2\1\2\4\6\7"));
    assert_true(message.opening.began_empty && message.opening.kept_epoch == 6);
    message_put_flush(&out, 5, (struct flush_state){2, 3}, true);
    assert_true(expect_golden(BYTES("\x08\4\0\5\2\3\1")).flag);
    message_put_away_copy(&out, 5, &(struct sibling){{1, 2}, 3, true});
    assert_true(expect_golden(BYTES("\x14\5\0\5\2\1\3\1")).away.is_older);
    message_put_key(&out, MESSAGE_MISSED_KEY, &key);
    expect_golden(BYTES("\x15\6\0\5\xc4\3key"));
    message_put_committed(&out, 5);
    expect_golden(BYTES("\x09\1\0\5"));
    message_put_in_sync(&out, 5, &(struct in_sync_set){9, 2, {{1, 2}, {3, 4}}});
    assert_int_equal(expect_golden(BYTES("\x0a\7\0\5\x09\2\2\1\4\3")).in_sync.copies[1].member, 4);
}

TEST(golden_messages_to_a_primary) {
    message_put_key(&out, MESSAGE_RESEND_REQUEST, &key);
    expect_golden(BYTES("\4\6\0\5\xc4\3key"));
    message_put_key(&out, MESSAGE_DIRTY_KEY, &key);
    expect_golden(BYTES("\5\6\0\5\xc4\3key"));
    message_put_declined(&out, &key, true);
    assert_true(expect_golden(BYTES("\6\7\0\5\xc4\3key\1")).flag);
    message_put_opened(&out, 5, (struct flush_state){2, 3}, false);
    assert_false(expect_golden(BYTES("\x0d\4\0\5\2\3\0")).flag);
    message_put_count(&out, MESSAGE_ACK, 2);
    expect_golden(BYTES("\x0e\1\0\2"));
    message_put_count(&out, MESSAGE_REFUSE, 1);
    expect_golden(BYTES("\x0f\1\0\1"));
    message_put_count(&out, MESSAGE_ROOM, ROOM_IS_COMING);
    expect_golden(BYTES("\x13\1\0\2"));
}

TEST(golden_replies_and_the_rest) {
    struct result result = {.value = {"v", NULL, 1},
                            .token = 2,
                            .flags = 3,
                            .ttl_s = -1,
                            .prior_ttl_s = 4,
                            .marks = RESULT_BYTES};
    message_put_reply(&out, 1, JOB_ANSWERED, &result);
    expect_golden(BYTES("\x90\7\0\1\0\x20\2\3\xff\4\xc4\1v"));
    message_put_reply(&out, 1, JOB_RETRY, NULL);
    assert_int_equal(expect_golden(BYTES("\x10\2\0\1\x10")).reply.outcome, JOB_RETRY);
    message_put_unreadable(&out, 1);
    struct peer_reply unreadable = expect_golden(BYTES("\x10\3\0\1\x10\1")).reply;
    assert_true(unreadable.outcome == JOB_RETRY && unreadable.is_unreadable);
    message_put_reply(&out, 1, JOB_DEFERRED, &result);
    assert_int_equal(expect_golden(BYTES("\x10\3\0\1\x11\1")).reply.result.value.size, 1);
    result = (struct result){.number = 8, .idle_s = 9, .value.size = 2};
    message_put_tail(&out, MESSAGE_TAIL_REQUEST, 5, (struct tail_route){1, 2, 3}, 4, &result);
    struct message message = expect_golden(BYTES("\x0b\x0e\0\5\1\2\3\4\x12\x08\x09\0\0\0\0\0\2"));
    assert_true(message.tail.route.member == 3 && message.tail.reply.result.number == 8);
    message_put_tail(&out, MESSAGE_TAIL_REPLY, 5, (struct tail_route){0, 2, 3}, 4,
                     &(struct result){.status = STATUS_MISS});
    expect_golden(BYTES("\x0c\6\0\5\0\2\3\4\1"));
    message_put_key(&out, MESSAGE_TOUCH_NOTICE, &key);
    expect_golden(BYTES("\3\6\0\5\xc4\3key"));
    message_put_ping(&out);
    expect_golden(BYTES("\x11\0\0"));
    message_put_clock(&out, (struct clock_reading){1, 2});
    expect_golden(BYTES("\x12\2\0\1\2"));
}

TEST(what_a_later_release_adds_is_skipped) {
    struct message message;
    assert_true(read_whole(BYTES("\xe3\2\0\xc1\xc1\xc4\2hi"), &message));
    assert_int_equal(message.kind, MESSAGE_UNKNOWN);
    assert_true(read_whole(BYTES("\x8e\3\0\2\xc1\xc1\xc4\1x"), &message));
    assert_true(message.kind == MESSAGE_ACK && message.count == 2);
    assert_true(read_whole(BYTES("\1\x0a\0\5\xc4\3key\1\x74\1\x63"), &message));
    assert_true(message.request.op == OP_GET && message.terms.is_frugal && !message.terms.as_write);
}

TEST(a_field_cannot_reach_past_its_head) {
    struct message message;
    struct wire_reader reader = wire_read(BYTES("\x12\1\0\1\x11\0\0"));
    message_read(&reader, RING_VNODES, &message);
    assert_true(reader.failed);
}

TEST(a_request_keeps_its_extremes) {
    struct request request = {.key = {.data = "k", .size = 1, .vnode = RING_VNODES - 1},
                              .value = "12345678",
                              .value_size = 8,
                              .flags = UINT32_MAX,
                              .op = OP_INCR,
                              .ttl_s = INT32_MIN,
                              .vivify_ttl_s = INT32_MAX,
                              .token = UINT64_MAX,
                              .delta = UINT64_MAX - 1};
    struct message message;
    message_put_request(&out, &request,
                        &(struct request_terms){.generation = UINT32_MAX, .waited_ms = UINT32_MAX});
    assert_true(take(&message));
    const struct request *got = &message.request;
    assert_int_equal(got->key.vnode, RING_VNODES - 1);
    assert_memory_equal(got->value, "12345678", 8);
    assert_true(got->ttl_s < 0 && got->vivify_ttl_s == INT32_MAX && got->flags == UINT32_MAX);
    assert_true(got->token == UINT64_MAX && got->delta == UINT64_MAX - 1);
    assert_true(message.terms.generation == UINT32_MAX && message.terms.waited_ms == UINT32_MAX);
}

TEST(a_record_carries_the_longest_lifetime) {
    struct record record = {.key = key, .ttl_ms = INT32_MAX * INT64_C(1000), .kind = RECORD_PUT};
    struct message message;
    message_put_record(&out, &record, (struct record_terms){0});
    assert_true(take(&message) && message.record.ttl_ms == record.ttl_ms);
}

TEST(what_no_node_would_send_is_refused) {
    const struct request requests[] = {
        {.key = key, .op = OP_NONE},
        {.key = key, .op = OP_FLUSH},
        {.key = {.data = ""}, .op = OP_GET},
        {.key = {.data = "k", .size = 1, .vnode = RING_VNODES}, .op = OP_GET},
    };
    struct message message;
    for (size_t i = 0; i < COUNT_OF(requests); i++) {
        message_put_request(&out, &requests[i], &(struct request_terms){0});
        assert_false(take(&message));
    }
    message_put_reply(&out, 1, JOB_DEFERRED,
                      &(struct result){.value.size = STORE_MAX_VALUE_BYTES + 1});
    assert_false(take(&message));
    message_put_tail(&out, MESSAGE_TAIL_REPLY, 5, (struct tail_route){0}, 7,
                     &(struct result){.value = {"v", NULL, 1}, .marks = RESULT_BYTES});
    assert_false(take(&message));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(golden_requests),
        cmocka_unit_test(golden_numbers_of_ops_records_and_statuses),
        cmocka_unit_test(golden_stream_messages),
        cmocka_unit_test(golden_messages_to_a_primary),
        cmocka_unit_test(golden_replies_and_the_rest),
        cmocka_unit_test(golden_value_that_does_not_travel_back),
        cmocka_unit_test(golden_notes),
        cmocka_unit_test(what_a_later_release_adds_is_skipped),
        cmocka_unit_test(a_field_cannot_reach_past_its_head),
        cmocka_unit_test(a_request_keeps_its_extremes),
        cmocka_unit_test(a_record_carries_the_longest_lifetime),
        cmocka_unit_test(what_no_node_would_send_is_refused),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    outbox_free(&out.outbox);
    return failures;
}
