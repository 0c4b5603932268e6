#include "node/options/table.h"
#include "node/protocol/protocol.h"
#include "tests/unit/node/sandbox.h"

#include <stdio.h>

struct parsed {
    struct options options;
    enum options_outcome outcome;
    struct sandbox_log log;
};

/* Both are lists with '|' between their items. */
static struct parsed parse_with(const char *arguments, const char *variables) {
    char texts[2][512];
    char *lists[2][32] = {{0}};
    int counts[2] = {0};
    (void)snprintf(texts[0], sizeof texts[0], "warmring%s%s", *arguments ? "|" : "", arguments);
    (void)snprintf(texts[1], sizeof texts[1], "%s", variables);
    for (int i = 0; i < 2; i++)
        for (char *rest = texts[i]; rest;) lists[i][counts[i]++] = strsep(&rest, "|");
    struct parsed parsed = {0};
    struct logger logger = sandbox_logger(&parsed.log);
    parsed.outcome = options_parse(&parsed.options, counts[0], lists[0], lists[1], &logger);
    return parsed;
}

static struct parsed parse(const char *arguments) {
    struct parsed parsed = parse_with(arguments, "");
    if (parsed.outcome != OPTIONS_RUN) fail_msg("%s: %s", arguments, parsed.log.last);
    return parsed;
}

#define EXPECT_FIELD(arguments, field, value)                                                      \
    do {                                                                                           \
        struct parsed parsed = parse(arguments);                                                   \
        assert_int_equal(parsed.options.field, value);                                             \
        options_free(&parsed.options);                                                             \
    } while (0)

static void expect_error(const char *arguments, const char *variables, const char *part) {
    struct parsed parsed = parse_with(arguments, variables);
    assert_int_equal(parsed.outcome, OPTIONS_INVALID);
    assert_int_equal(parsed.log.count, 1);
    ASSERT_CONTAINS(parsed.log.last, part);
    options_free(&parsed.options);
}

TEST(defaults_are_safe_and_standalone) {
    struct parsed parsed = parse("");
    const struct options *options = &parsed.options;
    assert_int_equal(parsed.log.count, 0);
    assert_int_equal(options->listen.count, 1);
    assert_string_equal(options->listen.items[0], "127.0.0.1");
    assert_int_equal(options->port, 11211);
    assert_int_equal(options->peer_port, DEFAULT_PEER_PORT);
    assert_int_equal(options->memory_bytes, 64 << 20);
    assert_int_equal(options->max_value_bytes, 1 << 20);
    assert_int_equal(options->weight, 64);
    assert_int_equal(options->persistent_ttl_s, 7 * 86400);
    assert_int_equal(options->request_timeout_ms, 3000);
    assert_int_equal(options->http_port, 0);
    assert_in_range(options->threads, 1, 8);
    assert_false(options_is_clustered(options));
    options_free(&parsed.options);
}

TEST(values_are_read_as_people_type_them) {
    EXPECT_FIELD("-m 128", memory_bytes, 128 << 20);
    EXPECT_FIELD("-m|1G", memory_bytes, 1 << 30);
    EXPECT_FIELD("--memory-limit=1.5gb", memory_bytes, 3 << 29);
    EXPECT_FIELD("-m|512Mi\r\n", weight, 512);
    EXPECT_FIELD("-m|65536k", memory_bytes, 64 << 20);
    EXPECT_FIELD("--buffer-memory|4096KiB", buffer_bytes, 4 << 20);
    EXPECT_FIELD("-m|1g|-I|0.125g", max_value_bytes, 128 << 20);
    EXPECT_FIELD("-I 5m", max_value_bytes, 5 << 20);
    EXPECT_FIELD("-I|2048", max_value_bytes, 2048);
    EXPECT_FIELD("-a|0770", socket_mode, 0770);
    EXPECT_FIELD("--request-timeout|250ms", request_timeout_ms, 250);
    EXPECT_FIELD("--request-timeout|0.5", request_timeout_ms, 500);
    EXPECT_FIELD("--request-timeout|60", request_timeout_ms, 60000);
    EXPECT_FIELD("--request-timeout|500s", request_timeout_ms, 500000);
    EXPECT_FIELD("--persistent-ttl|2h", persistent_ttl_s, 7200);
    EXPECT_FIELD("--ttl-jitter|10%", ttl_jitter, 10);
    EXPECT_FIELD("--weight|0", weight, 0);
    EXPECT_FIELD("--hash-tag|{}", hash_tag.close, '}');
    EXPECT_FIELD("--hash-tag|-", hash_tag.open, '-');
    EXPECT_FIELD("-vv|-v", verbosity, 3);
    EXPECT_FIELD("-B|binary", dialect, DIALECT_BINARY);
    EXPECT_FIELD("-o| idle_timeout=30, ssl_session_cache", idle_timeout_s, 30);
    EXPECT_FIELD("--join|a, b:1,|--join|[::1]", join.count, 3);
    EXPECT_FIELD("-l|a,notls:b", listen_modes[1].security, LISTEN_PLAIN);
}

TEST(start_up_files_for_memcached_work) {
    EXPECT_FIELD("-p|1||\r|-c|7|", max_connections, 7);
    EXPECT_FIELD("-M\r", refuse_when_full, true);
    EXPECT_FIELD("--verbose=1", verbosity, 1);
    EXPECT_FIELD("--verbose|--verbose", verbosity, 2);
    EXPECT_FIELD("-l|10.0.0.1, ::1", listen.count, 2);
    EXPECT_FIELD("-l|10.0.0.1,|::1,|a|-p|1", listen.count, 3);
    EXPECT_FIELD("-l|a;b", listen.count, 2);
    EXPECT_FIELD("-B|binary|-l|proto[ascii]:a,b", listen_modes[0].dialect, DIALECT_TEXT);
    EXPECT_FIELD("-B|binary|-l|proto[ascii]:a,b", listen_modes[1].dialect, DIALECT_BINARY);
    struct parsed parsed = parse("-l|notls:proto[negotiating]:tag[x]:[::1]:5,tag_y_:*:6,tagus");
    assert_string_equal(parsed.options.listen.items[0], "[::1]:5");
    assert_string_equal(parsed.options.listen.items[1], "0.0.0.0:6");
    assert_string_equal(parsed.options.listen.items[2], "tagus");
    options_free(&parsed.options);
    expect_error("-l|a|b", "", "unexpected 'b'");
    expect_error("-l|a,|-v|b", "", "unexpected 'b'");
    expect_error("-l|proto[proxy]:a", "", "not 'proto[proxy]:a'");
    expect_error("-l||-v", "", "-l needs an address");
}

TEST(tuning_with_no_effect_gets_one_notice) {
    struct parsed parsed =
        parse("-f|1.08|-n|72|-U|0|--extended=modern,track_sizes|-o|hashpower=20");
    assert_int_equal(parsed.log.count, 1);
    ASSERT_CONTAINS(parsed.log.last, ": -f, -n, -o modern, -o track_sizes, -o hashpower");
    options_free(&parsed.options);
}

TEST(the_command_line_wins_over_variables) {
    struct parsed parsed = parse_with(
        "--join|c|-p|2", "WARMRING_JOIN=a,b|WARMRING_PORT=1|WARMRING_COPIES=3|WARMRING_ZONE=|"
                         "WARMRING_DISABLE_EVICTIONS=True|WARMRING_DAEMON=0|"
                         "WARMRING_PEER_PORT=tcp://10.0.0.1:11212|WARMRING_VERSION=1");
    const struct options *options = &parsed.options;
    assert_int_equal(parsed.outcome, OPTIONS_RUN);
    assert_int_equal(options->join.count, 1);
    assert_string_equal(options->join.items[0], "c");
    assert_int_equal(options->port, 2);
    assert_int_equal(options->copies, 3);
    assert_null(options->zone);
    assert_true(options->refuse_when_full);
    assert_false(options->daemonize);
    assert_int_equal(options->peer_port, DEFAULT_PEER_PORT);
    options_free(&parsed.options);
}

TEST(a_mistake_gets_one_line_that_names_it) {
    expect_error("--bogus", "", "unknown option '--bogus'");
    expect_error("-vq", "", "unknown option '-q'");
    expect_error("-p", "", "-p needs a value");
    expect_error("--daemon=1", "", "--daemon takes no value");
    expect_error("-p|1|2", "", "unexpected '2'");
    expect_error("-p|65536", "", "-p takes a number from 0 to 65535, not '65536'");
    expect_error("-p|0", "", "-p 0");
    expect_error("-m|-5", "", "-m takes a size from 1m to 256g");
    expect_error("-m|99999999999999999999", "", "-m takes a size");
    expect_error("-I|129m", "", "-I takes a size from 1k to 128m");
    expect_error("-I|33m", "", "half of -m");
    expect_error("--request-timeout|61", "", "61ms or 61s");
    expect_error("", "WARMRING_REQUEST_TIMEOUT=5000", "5000ms or 5000s");
    expect_error("--rebuild-delay|2h", "", "--rebuild-delay takes a time from 0 to 1h");
    expect_error("--copies|6", "", "--copies takes a number from 1 to 5");
    expect_error("--ttl-jitter|0.1", "", "whole percentage");
    expect_error("--hash-tag|abc", "", "one or two");
    expect_error("--name|a\033b", "", "control character");
    expect_error("--join|a:b:c]", "", "--join");
    expect_error("--published-host|a:1", "", "with no port");
    expect_error("--expect|3", "", "--expect needs --join");
    expect_error("-o|bogus", "", "unknown option '-o bogus'");
    expect_error("", "WARMRING_THREADS=many", "WARMRING_THREADS takes a number");
}

TEST(what_would_change_behaviour_is_refused_with_the_reason) {
    expect_error("-U|11211", "", "UDP");
    expect_error("-o|modern,ext_path=/data/file", "", "takes FILE:SIZE");
    expect_error("-o|ext_path=/data/file:500", "", "with its unit, not '500'");
    expect_error("-o|ext_path=/data/file:1p", "", "from 1m to 16t");
    expect_error("-o|ext_path=/a:1t,ext_path=/b:64m", "", "/b is too small beside");
    expect_error("-M|-o|ext_path=/data/file:5G", "", "-M cannot be used with");
    expect_error("-S", "", "user:password");
    expect_error("--name|a\xc2\x9b", "", "control character");
    expect_error("-Z", "", "ssl_chain_cert");
    expect_error("-o|ssl_chain_cert=chain.pem", "", "needs -Z");
    expect_error("-o|ssl_verify_mode=2,ssl_ca_cert=ca.pem", "", "ssl_verify_mode needs -Z");
    expect_error("-l|mtls:a", "", "need -Z");
    expect_error("-Z|-o|ssl_chain_cert=c|-l|a,mtls:b", "", "mtls: in -l needs -o ssl_ca_cert");
    expect_error("-Z|-o|ssl_chain_cert=c,ssl_verify_mode=2", "", "needs -o ssl_ca_cert");
}

TEST(no_two_rows_share_a_name_or_letter) {
    for (const struct option_row *a = option_rows; a < option_rows + option_row_count; a++)
        for (const struct option_row *b = option_rows; a->name && b < a; b++) {
            if (b->name) assert_string_not_equal(a->name, b->name);
            if (a->letter) assert_int_not_equal(a->letter, b->letter);
        }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(defaults_are_safe_and_standalone),
        cmocka_unit_test(values_are_read_as_people_type_them),
        cmocka_unit_test(start_up_files_for_memcached_work),
        cmocka_unit_test(tuning_with_no_effect_gets_one_notice),
        cmocka_unit_test(the_command_line_wins_over_variables),
        cmocka_unit_test(a_mistake_gets_one_line_that_names_it),
        cmocka_unit_test(what_would_change_behaviour_is_refused_with_the_reason),
        cmocka_unit_test(no_two_rows_share_a_name_or_letter),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
