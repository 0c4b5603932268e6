/* The bytes that nodes and the command-line tool exchange. Released programs send and expect these,
 * so a case may be added but never changed. */
#include "node/peer/admin_request.h"
#include "node/peer/control_frame.h"
#include "node/peer/hello.h"
#include "node/stats/stats.h"
#include "tests/unit/unit.h"

#define BYTES(literal) literal, sizeof(literal) - 1

static void expect_bytes(struct buffer *out, const char *bytes, size_t size) {
    assert_int_equal(buffer_size(out), size);
    assert_memory_equal(buffer_data(out), bytes, size);
    buffer_free(out);
}

TEST(a_hello) {
    static const char golden[] =
        "WRNG\x19\0\0\0\x88\0\2\1\7\2\xcf\1\2\3\4\5\6\7\x08\3\x0a\4\x0b\6\x0c\7\1\x08\2";
    struct peer_hello hello = {
        .purpose = {LINK_DATA, {0x0102030405060708, 10, 11, 7, 12, true, 2}}};
    struct buffer out = {0};
    hello_put(&out, &hello);
    expect_bytes(&out, BYTES(golden));
    hello_put(&out, &(struct peer_hello){.refusal = HELLO_NEEDS_KEY});
    expect_bytes(&out, BYTES("WRNG\3\0\0\0\x81\5\1"));

    struct peer_hello read;
    for (size_t size = 0; size < sizeof golden - 1; size++) {
        assert_int_equal(hello_read(golden, size, &read), HELLO_PARTIAL);
        assert_in_range(hello_wants(golden, size), 1, sizeof golden - 1 - size);
    }
    assert_int_equal(hello_read(BYTES(golden), &read), HELLO_WHOLE);
    hello_put(&out, &read);
    expect_bytes(&out, BYTES(golden));
}

TEST(hellos_of_other_releases) {
    struct peer_hello read;
    assert_int_equal(hello_read(BYTES("WRNG\7\0\0\0\x82\x63\x91\xa1z\0\3"), &read), HELLO_WHOLE);
    assert_int_equal(read.purpose.kind, LINK_ADMIN);
    assert_int_equal(hello_read(BYTES("W\3\1\0\0\0\0\0"), &read), HELLO_OTHER_VERSION);
    assert_int_equal(hello_read(BYTES("WRNG\1\x10\0\0"), &read), HELLO_INVALID);
    assert_int_equal(hello_read(BYTES("WRNG\1\0\0\0\7"), &read), HELLO_INVALID);
    assert_int_equal(hello_read(BYTES("GET / HT"), &read), HELLO_INVALID);
}

TEST(control_frames) {
    struct buffer out = {0};
    control_frame_put(&out, &(struct control_frame){FRAME_MESSAGE, 0, "m", 1});
    control_frame_put(&out, &(struct control_frame){FRAME_QUESTION, 258, "q", 1});
    control_frame_put(&out, &(struct control_frame){FRAME_ANSWER, 1, NULL, 0});
    control_frame_put(&out, &(struct control_frame){FRAME_DECLINED, 1, NULL, 0});
    expect_bytes(
        &out, BYTES("\6\0\0\0\0\0\0\0\0m\6\0\0\0\1\2\1\0\0q\5\0\0\0\2\1\0\0\0\5\0\0\0\3\1\0\0\0"));

    struct control_frame frame;
    buffer_append(&out, BYTES("\6\0\0\0\x63\0\0\0\0?\6\0\0\0\1\2\1\0\0q\6\0"));
    assert_int_equal(control_frame_take(&out, &frame), CONTROL_FRAME_TAKEN);
    assert_true(frame.type == FRAME_QUESTION && frame.id == 258 && frame.size == 1);
    assert_memory_equal(frame.body, "q", 1);
    assert_int_equal(control_frame_take(&out, &frame), CONTROL_FRAME_PARTIAL);
    expect_bytes(&out, BYTES("\6\0"));
}

TEST(admin_requests) {
    static const char golden[] = "\x85\0\3\1\xc4\1k\2\5\3\xc4\1n\4\xcd\4\0";
    struct buffer out = {0};
    admin_request_put(&out,
                      &(struct admin_request){
                          ADMIN_COMMAND, "k", 1, {ADMIN_SET_VALUE_LIMIT, "n", 1024}, NULL, 0});
    expect_bytes(&out, BYTES(golden));
    admin_request_put(&out, &(struct admin_request){.kind = ADMIN_NODE_STATS});
    expect_bytes(&out, BYTES("\x81\0\4"));

    struct admin_request read;
    assert_true(admin_request_decode(BYTES(golden), &read));
    assert_true(read.kind == ADMIN_COMMAND && read.key_size == 1 && read.key[0] == 'k');
    assert_true(read.command.kind == ADMIN_SET_VALUE_LIMIT && read.command.number == 1024);
    assert_string_equal(read.command.node, "n");
    assert_true(admin_request_decode(BYTES("\x82\x63\x80\0\1"), &read));
    assert_true(read.kind == ADMIN_VIEW && !read.key_size && !read.command.node[0]);
    assert_false(admin_request_decode(BYTES("\x81\0\x63"), &read));
    assert_false(admin_request_decode(BYTES("\x82\0\3\2\x63"), &read));
}

TEST(stats) {
    struct stats stats = {.values[STAT_UPTIME] = 300};
    struct buffer out = {0};
    stats_put(&out, &stats);
    expect_bytes(&out, BYTES("\x81\0\x91\x82\0\xc4\6uptime\1\xcd\1\x2c"));

    assert_true(
        stats_get(BYTES("\x82\x63\1\0\x92\x82\0\xc4\3new\1\xc3\x82\0\xc4\7threads\1\4"), &stats));
    assert_memory_equal(&stats, &(struct stats){.values[STAT_THREADS] = 4}, sizeof stats);
    assert_false(stats_get(BYTES("{\"error\":\"no\"}"), &stats));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_hello),        cmocka_unit_test(hellos_of_other_releases),
        cmocka_unit_test(control_frames), cmocka_unit_test(admin_requests),
        cmocka_unit_test(stats),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
