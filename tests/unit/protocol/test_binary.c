#include "tests/unit/protocol/transcript.h"

enum opcode {
    GET,
    SET,
    ADD,
    REPLACE,
    DELETE,
    INCR,
    DECR,
    QUIT,
    FLUSH,
    GETQ,
    NOOP,
    VERSION,
    GETK,
    GETKQ,
    APPEND,
    STAT = 0x10,
    SETQ,
    ADDQ,
    QUITQ = 0x17,
    TOUCH = 0x1c,
    GAT,
    MECHANISMS = 0x20,
    LOGIN,
};

#define FLAGS_7 BYTES("\0\0\0\7")
#define FLAGS_7_FOREVER BYTES("\0\0\0\7\0\0\0\0")
#define KEY BYTES("a key\r\n")

struct script {
    struct buffer sent, answered;
};

#define SEND(script, ...) put_packet(&(script)->sent, 0x80, (struct packet){.opcode = __VA_ARGS__})
#define WANT(script, ...)                                                                          \
    put_packet(&(script)->answered, 0x81, (struct packet){.opcode = __VA_ARGS__})

static struct word all_of(const struct buffer *buffer) {
    return (struct word){buffer_data(buffer), buffer_size(buffer)};
}

static void forget(struct script *script) {
    buffer_free(&script->sent);
    buffer_free(&script->answered);
}

static void play(struct script *script, struct parser parser, bool closes) {
    if (closes) buffer_printf(&script->answered, "<closed>");
    expect_bytes(parser, all_of(&script->sent), all_of(&script->answered));
    forget(script);
}

TEST(stores_and_fetches) {
    struct script s = {0};
    SEND(&s, GETK, .key = KEY);
    WANT(&s, GETK, .status = 1, .key = KEY);
    SEND(&s, SET, .extras = FLAGS_7_FOREVER, .key = KEY, .value = BYTES("v"));
    WANT(&s, SET, .token = 100);
    SEND(&s, REPLACE, .token = 99, .extras = FLAGS_7_FOREVER, .key = KEY);
    WANT(&s, REPLACE, .status = 2, .value = BYTES("Data exists for key."));
    SEND(&s, ADD, .token = 100, .extras = FLAGS_7_FOREVER, .key = KEY, .value = BYTES("a"));
    WANT(&s, ADD, .token = 101);
    SEND(&s, APPEND, .key = KEY, .value = BYTES("b"));
    WANT(&s, APPEND, .token = 102);
    SEND(&s, TOUCH, .extras = BYTES("\xff\xff\xff\xff"), .key = KEY);
    WANT(&s, TOUCH, .token = 102, .extras = FLAGS_7);
    SEND(&s, GET, .key = KEY);
    WANT(&s, GET, .token = 102, .extras = FLAGS_7, .value = BYTES("ab"));
    SEND(&s, DELETE, .token = 102, .key = KEY);
    WANT(&s, DELETE);
    SEND(&s, APPEND, .key = KEY);
    WANT(&s, APPEND, .status = 5, .value = BYTES("Not stored."));
    play(&s, (struct parser){0}, false);
}

TEST(quiet_commands_hide_misses_and_successes) {
    struct script s = {0};
    SEND(&s, GETQ, .key = KEY);
    SEND(&s, SETQ, .extras = FLAGS_7_FOREVER, .key = KEY);
    SEND(&s, ADDQ, .extras = FLAGS_7_FOREVER, .key = KEY);
    WANT(&s, ADDQ, .status = 2, .value = BYTES("Data exists for key."));
    SEND(&s, GETKQ, .key = KEY);
    WANT(&s, GETKQ, .token = 100, .extras = FLAGS_7, .key = KEY);
    SEND(&s, NOOP);
    WANT(&s, NOOP);
    SEND(&s, QUITQ);
    SEND(&s, NOOP);
    play(&s, (struct parser){0}, true);
}

TEST(a_counter_starts_from_its_seed) {
    struct script s = {0};
    SEND(&s, INCR,
         .extras = BYTES("\0\0\0\0\0\0\0\2"
                         "\0\0\0\0\0\0\0\5"
                         "\xff\xff\xff\xff"),
         .key = KEY);
    WANT(&s, INCR, .status = 1, .value = BYTES("Not found"));
    SEND(&s, INCR,
         .extras = BYTES("\0\0\0\0\0\0\0\2"
                         "\0\0\0\0\0\0\0\5"
                         "\0\0\0\0"),
         .key = KEY);
    WANT(&s, INCR, .token = 100, .value = BYTES("\0\0\0\0\0\0\0\5"));
    SEND(&s, DECR,
         .extras = BYTES("\0\0\0\0\0\0\0\2"
                         "\0\0\0\0\0\0\0\5"
                         "\0\0\0\0"),
         .key = KEY);
    WANT(&s, DECR, .token = 101, .value = BYTES("\0\0\0\0\0\0\0\3"));
    play(&s, (struct parser){0}, false);
}

TEST(a_refused_body_is_skipped) {
    static const char large[TEST_VALUE_BYTES + 1];
    struct script s = {0};
    SEND(&s, SETQ, .extras = FLAGS_7_FOREVER, .key = KEY, .value = {large, TEST_VALUE_BYTES});
    SEND(&s, SETQ, .extras = FLAGS_7_FOREVER, .key = KEY, .value = {large, sizeof large});
    WANT(&s, SETQ, .status = 3, .value = BYTES("Too large."));
    SEND(&s, LOGIN, .key = BYTES("PLAIN"), .value = BYTES("body"));
    WANT(&s, LOGIN, .status = 0x81, .value = BYTES("Unknown command"));
    SEND(&s, FLUSH, .extras = BYTES("\0\0\0\0"));
    WANT(&s, FLUSH, .status = 0x20, .value = BYTES("Auth failure."));
    SEND(&s, GET, .key = KEY);
    WANT(&s, GET, .status = 1, .value = BYTES("Not found"));
    play(&s, (struct parser){.flush_disabled = true}, false);
}

TEST(a_malformed_request_ends_the_connection) {
    static const char long_key[KEY_MAX_BYTES + 1];
    struct packet bad[] = {{.opcode = GET},
                           {.opcode = GET, .key = {long_key, sizeof long_key}},
                           {.opcode = GAT, .key = KEY},
                           {.opcode = SETQ, .extras = FLAGS_7, .key = KEY},
                           {.opcode = NOOP, .value = KEY}};
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        struct script s = {0};
        put_packet(&s.sent, 0x80, bad[i]);
        WANT(&s, bad[i].opcode, .status = 4, .value = BYTES("Invalid arguments"));
        play(&s, (struct parser){0}, true);
    }
}

TEST(a_locked_connection_only_logs_in) {
    struct parser locked = {.has_login = true, .locked = true};
    struct script s = {0};
    SEND(&s, VERSION);
    WANT(&s, VERSION, .value = BYTES(PROTOCOL_VERSION));
    SEND(&s, MECHANISMS);
    WANT(&s, MECHANISMS, .value = BYTES("PLAIN"));
    SEND(&s, LOGIN, .key = BYTES("PLAIN"), .value = BYTES("\0me\0pass word"));
    WANT(&s, LOGIN, .value = BYTES("Authenticated"));
    SEND(&s, STAT, .key = BYTES("items"));
    WANT(&s, STAT, .key = BYTES("arguments"), .value = BYTES("items"));
    WANT(&s, STAT);
    play(&s, locked, false);

    SEND(&s, LOGIN, .key = BYTES("OTHER"), .value = BYTES("\0me\0pass word"));
    WANT(&s, LOGIN, .status = 0x20, .value = BYTES("Auth failure."));
    SEND(&s, GET, .key = KEY);
    WANT(&s, GET, .status = 0x20, .value = BYTES("Auth failure."));
    play(&s, locked, true);
}

TEST(an_unavailable_cluster_is_a_temporary_failure) {
    struct script s = {0};
    SEND(&s, SETQ, .extras = FLAGS_7_FOREVER, .key = KEY);
    WANT(&s, SETQ, .status = 0x86, .value = BYTES("Cluster unavailable"));
    expect_failure(all_of(&s.sent), STATUS_UNAVAILABLE, all_of(&s.answered));
    forget(&s);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(stores_and_fetches),
        cmocka_unit_test(quiet_commands_hide_misses_and_successes),
        cmocka_unit_test(a_counter_starts_from_its_seed),
        cmocka_unit_test(a_refused_body_is_skipped),
        cmocka_unit_test(a_malformed_request_ends_the_connection),
        cmocka_unit_test(a_locked_connection_only_logs_in),
        cmocka_unit_test(an_unavailable_cluster_is_a_temporary_failure),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
