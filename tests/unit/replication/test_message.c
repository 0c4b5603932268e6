/* The simulator covers replication's behaviour. This covers the edges of what travels. */
#include "replication/forward.h"
#include "tests/unit/unit.h"

#include <stdlib.h>

static const struct message_limits limits = {.vnodes = RING_VNODES, .max_value_bytes = 8};
static const struct key key = {.data = "key", .size = 3, .vnode = RING_VNODES - 1};

static int set_up(void **state) {
    struct link *link = must_calloc(1, sizeof *link);
    link->lane = must_calloc(1, sizeof *link->lane);
    *state = link;
    return 0;
}

static int tear_down(void **state) {
    struct link *link = *state;
    outbox_free(&link->outbox);
    free(link->lane);
    free(link);
    return 0;
}

/* Takes the one message that was sent, after checking that no part of it passes for the whole. */
static bool take(struct link *link, struct message *message) {
    const char *body = buffer_data(&link->outbox.bytes) + FRAME_HEADER_BYTES;
    size_t size = outbox_size(&link->outbox) - FRAME_HEADER_BYTES;
    assert_int_equal(size, link->frame_size);
    struct wire_reader reader;
    for (size_t part = 0; part <= size; part++) {
        reader = wire_read(body, part);
        message_read(&reader, limits, message);
        assert_true(reader.failed || part == size);
    }
    outbox_consume(&link->outbox, outbox_size(&link->outbox));
    return wire_done(&reader);
}

static void a_request_keeps_its_extremes(void **state) {
    struct request request = {.key = key,
                              .value = "12345678",
                              .value_size = 8,
                              .flags = UINT32_MAX,
                              .op = OP_INCR,
                              .ttl_s = INT32_MIN,
                              .vivify_ttl_s = INT32_MAX,
                              .token = UINT64_MAX,
                              .new_token = 1,
                              .delta = UINT64_MAX - 1,
                              .initial = 7};
    struct message message;
    message_send_request(
        *state, &request,
        &(struct terms){
            .ticket = UINT32_MAX, .left_ms = 7, .waited_ms = UINT32_MAX, .is_large = true});
    assert_true(take(*state, &message));
    const struct request *got = &message.request;
    assert_int_equal(got->key.vnode, key.vnode);
    assert_memory_equal(got->key.data, "key", 3);
    assert_memory_equal(got->value, "12345678", 8);
    assert_true(got->ttl_s < 0 && got->vivify_ttl_s == INT32_MAX && got->flags == UINT32_MAX);
    assert_true(got->token == UINT64_MAX && got->new_token == 1);
    assert_true(got->delta == UINT64_MAX - 1 && got->initial == 7 &&
                message.terms.ticket == UINT32_MAX);
    assert_true(message.terms.left_ms == 7 && message.terms.waited_ms == UINT32_MAX);
    assert_true(message.terms.is_large && !message.terms.is_frugal && !message.terms.as_write);
}

static void requests_that_no_client_could_make_are_refused(void **state) {
    const struct request requests[] = {
        {.key = key, .op = OP_NONE},
        {.key = key, .op = OP_COUNT},
        {.key = key, .op = OP_FLUSH},
        {.key = {.data = ""}, .op = OP_GET},
        {.key = {.data = "k", .size = 1, .vnode = RING_VNODES}, .op = OP_GET},
        {.key = key, .op = OP_SET, .value = "123456789", .value_size = 9},
    };
    for (size_t i = 0; i < COUNT_OF(requests); i++) {
        struct message message;
        message_send_request(*state, &requests[i], &(struct terms){0});
        assert_false(take(*state, &message));
    }
}

static void a_record_carries_the_longest_lifetime(void **state) {
    struct record record = {.key = key,
                            .value = {"tail", NULL, 4},
                            .token = UINT64_MAX,
                            .base_token = 5,
                            .ttl_ms = INT32_MAX * INT64_C(1000),
                            .traits = UINT16_MAX,
                            .kind = RECORD_APPEND};
    struct message message;
    message_send_record(*state, &record, 9);
    assert_true(take(*state, &message));
    const struct record *got = &message.record;
    assert_true(got->ttl_ms == record.ttl_ms && got->token == UINT64_MAX && got->base_token == 5);
    assert_true(got->traits == UINT16_MAX && got->kind == RECORD_APPEND && message.count == 9);
    assert_memory_equal(got->value.data, "tail", 4);
}

static void a_reply_without_bytes_still_has_their_size(void **state) {
    struct result result = {.value.size = 1 << 20, .ttl_s = -1, .marks = RESULT_WON};
    struct message message;
    message_send_reply(*state, UINT64_C(1) << 40, JOB_ANSWERED, &result);
    assert_true(take(*state, &message));
    assert_true(message.reply.id == UINT64_C(1) << 40);
    assert_int_equal(message.reply.result.value.size, 1 << 20);
    assert_int_equal(message.reply.result.ttl_s, -1);
    assert_int_equal(message.reply.result.marks, RESULT_WON);
}

static void a_request_that_is_put_off_learns_the_size_of_its_value(void **state) {
    struct message message;
    message_send_reply(*state, 1, JOB_DEFERRED, &(struct result){.value.size = 8});
    assert_true(take(*state, &message));
    assert_true(message.reply.outcome == JOB_DEFERRED && message.reply.result.value.size == 8);
    message_send_reply(*state, 1, JOB_DEFERRED, &(struct result){.value.size = 9});
    assert_false(take(*state, &message));
}

static void a_relay_carries_its_route_and_no_bytes(void **state) {
    struct relay_route route = {UINT64_MAX, UINT32_MAX, RING_MAX_MEMBERS - 1};
    struct result result = {.number = 41, .token = 42};
    struct message message;
    message_send_relay(*state, MESSAGE_RELAY, key.vnode, route, 7, &result);
    assert_true(take(*state, &message));
    const struct relay *got = &message.relay;
    assert_true(got->route.boot_id == route.boot_id && got->route.ticket == route.ticket);
    assert_true(got->route.member == route.member && message.vnode == key.vnode);
    assert_true(got->reply.id == 7 && got->reply.result.number == 41);

    result = (struct result){.value = {"v", NULL, 1}, .marks = RESULT_BYTES};
    message_send_relay(*state, MESSAGE_RELAYED, key.vnode, route, 7, &result);
    assert_false(take(*state, &message));
}

static void a_reply_that_does_not_fit_its_request_is_refused(void **state) {
    struct link *link = *state;
    link->lane->ring = ring_create(RING_VNODES, 1, true);
    link->lane->wave = 1;
    struct job job = {
        .request = {.key = key, .op = OP_GET, .options = REQUEST_VALUE | REQUEST_TOUCH},
        .origin = 1};
    link->lane->credit_bytes = CREDIT_BYTES;
    forward_write(link, &job);
    const struct result unfit[] = {{.value.size = 5}, {.status = STATUS_NEEDS_WRITE}};
    for (size_t i = 0; i < COUNT_OF(unfit); i++) {
        forward_take_relayed(link, &(struct reply){.result = unfit[i]});
        assert_false(forward_take_reply(link, &(struct reply){.result = unfit[i]}));
        assert_false(job.returning);
    }
    assert_true(forward_take_reply(link, &(struct reply){.result.status = STATUS_MISS}));
    assert_true(job.returning);
    buffer_free(&link->forwards);
    ring_drop(link->lane->ring);
}

#define LINK_TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        LINK_TEST(a_request_keeps_its_extremes),
        LINK_TEST(requests_that_no_client_could_make_are_refused),
        LINK_TEST(a_record_carries_the_longest_lifetime),
        LINK_TEST(a_reply_without_bytes_still_has_their_size),
        LINK_TEST(a_request_that_is_put_off_learns_the_size_of_its_value),
        LINK_TEST(a_relay_carries_its_route_and_no_bytes),
        LINK_TEST(a_reply_that_does_not_fit_its_request_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
