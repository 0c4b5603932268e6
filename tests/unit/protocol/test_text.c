#include "tests/unit/protocol/transcript.h"

#define BAD_FORMAT "CLIENT_ERROR bad command line format~"
#define TOO_LARGE "SERVER_ERROR object too large for cache~"
#define TOO_LONG "CLIENT_ERROR line too long~<closed>"

TEST(stores_and_fetches) {
    expect("set a 5 0 2~hi~get a~", "STORED~VALUE a 5 2~hi~END~");
    expect("set a 0 0 0~~gets a b a~", "STORED~VALUE a 0 0 100~~VALUE a 0 0 100~~END~");
    expect(
        "add a 0 0 1~b~add a 0 0 1~x~replace c 0 0 1~x~append a 9 -1 1~c~prepend a 9 -1 1~a~get a~",
        "STORED~NOT_STORED~NOT_STORED~STORED~STORED~VALUE a 0 3~abc~END~");
    expect("cas a 0 0 1 100~x~set a 0 0 1~x~cas a 0 0 1 0~y~cas a 0 0 1 100~z~get a~",
           "NOT_FOUND~STORED~EXISTS~STORED~VALUE a 0 1~z~END~");
    expect("set a 0 0 20000~{20000}~get a a~",
           "STORED~VALUE a 0 20000~{20000}~VALUE a 0 20000~{20000}~END~");
}

TEST(counts) {
    expect("incr a 1~set a 0 0 1~5~incr a 995~decr a 5000~incr a 18446744073709551615~incr a 2~",
           "NOT_FOUND~STORED~1000~0~18446744073709551615~1~");
    expect(
        "set a 0 0 1~x~incr a 1~incr a -1~incr a 18446744073709551616~",
        "STORED~CLIENT_ERROR cannot increment or decrement non-numeric value~"
        "CLIENT_ERROR invalid numeric delta argument~CLIENT_ERROR invalid numeric delta argument~");
}

TEST(spaces_and_bare_line_feeds_are_fine) {
    expect("  set  a  0 0  1 \nx~get   a   b  \n\n~", "STORED~VALUE a 0 1~x~END~ERROR~ERROR~");
    expect("get\ta~GET a~get~get  ~", "ERROR~ERROR~ERROR~ERROR~");
}

TEST(a_store_means_the_same_however_its_numbers_are_written) {
    expect("set a 999999999 0 1~x~set b 4294967297 0 0000000001~y~set c +7 00 01 noreply ~z~"
           "get a b c~",
           "STORED~STORED~VALUE a 999999999 1~x~VALUE b 1 1~y~VALUE c 7 1~z~END~");
    expect("set a 0 0 1 noreplyx~x~set b 0 0 1 noreply\ny~set c 0 0 1x~set d 0x 0 1~get b~",
           "STORED~" BAD_FORMAT BAD_FORMAT "VALUE b 0 1~y~END~");
    expect("set {251} 0 0 0~set a 0 0 ~set 0 0 0~set ~", BAD_FORMAT "ERROR~ERROR~ERROR~");
}

TEST(numbers_of_every_length_are_printed) {
    expect("set a 0 0 1~8~incr a 1~incr a 1~incr a 89~incr a 1~incr a 899~incr a 1~incr a 9005~",
           "STORED~9~10~99~100~999~1000~10005~");
}

TEST(absolute_times_become_relative) {
    expect("set a 0 2592000 0~~mg a t~", "STORED~HD t2592000~");
    expect("set a 0 2592001 0~~mg a t~", "STORED~EN~");
    expect("set a 0 1800000050 0~~mg a t~touch a 1800000000~get a~", "STORED~HD t50~TOUCHED~END~");
    expect("set a 0 4294967295 0~~get a~set a 0 4294967396 0~~mg a t~",
           "STORED~END~STORED~HD t100~");
    expect("set a 0 0 1~x~gat -1 a~get a~gat 10~gat x a~",
           "STORED~VALUE a 0 1~x~END~END~END~CLIENT_ERROR invalid exptime argument~");
}

TEST(noreply_hides_errors_too) {
    expect(
        "set a 0 0 1 noreply~x~incr a 1 noreply~touch a x noreply~set b 0 0 20001 noreply~{20001}~"
        "verbosity noreply~flush_all 5 noreply~delete b noreply~get a~",
        "VALUE a 0 1~x~END~");
}

TEST(a_bad_request_harms_no_other) {
    expect("set a 0 0 1~x~set a 0 0 1~abc~get a~",
           "STORED~CLIENT_ERROR bad data chunk~ERROR~VALUE a 0 1~x~END~");
    expect("set a -1 0 1~x~set a 0 0 -1~set a 0 0 4294967297~set a 0 0~",
           BAD_FORMAT "ERROR~" BAD_FORMAT BAD_FORMAT "ERROR~");
}

TEST(keys_have_up_to_250_bytes) {
    expect("set {250} 0 0 0~~get a {250} b~", "STORED~VALUE {250} 0 0~~END~");
    expect("set a 0 0 0~~get a {251}~get {251} a~get a {200} {251} a~delete {251}~get b~",
           "STORED~" BAD_FORMAT BAD_FORMAT BAD_FORMAT BAD_FORMAT "END~");
}

TEST(only_an_oversized_set_removes_the_old_value) {
    expect("set a 0 0 1~x~append a 0 0 20001~{20001}~cas a 0 0 20001 100~{20001}~get a~"
           "set a 0 0 20001~{20001}~get a~",
           "STORED~" TOO_LARGE TOO_LARGE "VALUE a 0 1~x~END~" TOO_LARGE "END~");
}

TEST(one_value_is_refused_when_there_is_no_room) {
    struct buffer actual = converse((struct parser){.no_room = true},
                                    BYTES("set a 0 0 1\r\nx\r\nset a 0 0 1\r\ny\r\n"), SIZE_MAX);
    buffer_append(&actual, "", 1);
    assert_string_equal(buffer_data(&actual),
                        "SERVER_ERROR out of memory storing object\r\nSTORED\r\n");
    buffer_free(&actual);
}

TEST(lines_have_a_limit) {
    expect("{8190}~version~", "ERROR~VERSION " PROTOCOL_VERSION "~");
    expect("{8191}~version~", TOO_LONG);
    expect("get {4194298}~mn~", BAD_FORMAT "MN~");
    expect("get {4194299}~mn~", TOO_LONG);
}

TEST(delete_with_a_time_holds_the_key) {
    expect("set a 0 0 0~~delete a 10~add a 0 0 0~~replace a 0 0 0~~get a~set a 0 0 0~~",
           "STORED~DELETED~NOT_STORED~NOT_STORED~END~STORED~");
    expect("delete a 0~delete a 0 noreply~delete a 1799999999~add a 0 0 0~~",
           "NOT_FOUND~NOT_FOUND~STORED~");
    expect("delete a x~", "CLIENT_ERROR bad command line format.  Usage: delete <key> [noreply]~");
}

TEST(flushes) {
    expect("set a 0 0 0~~flush_all 10~mg a~flush_all ~mg a~", "STORED~OK~HD~OK~EN~");
    expect_with((struct parser){.flush_disabled = true}, "set a 0 0 0~~flush_all~mg a~",
                "STORED~CLIENT_ERROR flush_all not allowed~HD~");
}

TEST(ends_the_connection) {
    expect("mn~quit~mn~", "MN~<closed>");
    expect("POST / HTTP/1.1~set a 0 0 0~~", "<closed>");
    expect_with((struct parser){.dialect = DIALECT_BINARY}, "version~", "<closed>");
}

TEST(hands_commands_over) {
    expect("stats~lru_crawler metadump all~config get cluster~config get x~slabs automove 1~",
           "DONE~STAT arguments all~DONE~DONE~ERROR~CLIENT_ERROR not supported by warmring~");
}

TEST(a_locked_connection_only_logs_in) {
    expect_with(
        (struct parser){.has_login = true, .locked = true},
        "get a~set k 0 0 5~me no~set k 0 0 1025~{1025}~get a~set k 0 0 12~me pass word~get a~",
        "CLIENT_ERROR unauthenticated~REFUSED~CLIENT_ERROR unauthenticated~"
        "CLIENT_ERROR unauthenticated~DONE~END~");
}

TEST(an_unavailable_cluster_gives_an_error_or_a_miss) {
    expect_failure(BYTES("delete a\r\n"), STATUS_UNAVAILABLE,
                   BYTES("SERVER_ERROR cluster unavailable\r\n"));
    expect_failure(BYTES("gat 1 a\r\n"), STATUS_UNAVAILABLE, BYTES("END\r\n"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(stores_and_fetches),
        cmocka_unit_test(counts),
        cmocka_unit_test(spaces_and_bare_line_feeds_are_fine),
        cmocka_unit_test(a_store_means_the_same_however_its_numbers_are_written),
        cmocka_unit_test(numbers_of_every_length_are_printed),
        cmocka_unit_test(absolute_times_become_relative),
        cmocka_unit_test(noreply_hides_errors_too),
        cmocka_unit_test(a_bad_request_harms_no_other),
        cmocka_unit_test(keys_have_up_to_250_bytes),
        cmocka_unit_test(only_an_oversized_set_removes_the_old_value),
        cmocka_unit_test(one_value_is_refused_when_there_is_no_room),
        cmocka_unit_test(lines_have_a_limit),
        cmocka_unit_test(delete_with_a_time_holds_the_key),
        cmocka_unit_test(flushes),
        cmocka_unit_test(ends_the_connection),
        cmocka_unit_test(hands_commands_over),
        cmocka_unit_test(a_locked_connection_only_logs_in),
        cmocka_unit_test(an_unavailable_cluster_gives_an_error_or_a_miss),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
