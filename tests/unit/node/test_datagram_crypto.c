#include "node/peer/datagram_crypto.h"
#include "tests/unit/node/sandbox.h"

struct datagram {
    int from, to;
    size_t size;
    uint8_t bytes[AGENT_PACKET_BYTES + DATAGRAM_OVERHEAD_BYTES];
};

/* Node n is at port n. */
struct node {
    struct keyring keyring;
    struct sandbox_log lines;
    struct mismatch_log log;
    struct datagram_crypto *crypto;
    struct buffer heard;
    int port;
};

enum { A = 1, B, C, NODES };

/* Every datagram ever sent stays on the wire, to be replayed. */
static struct node nodes[NODES];
static struct datagram wire[512];
static size_t sent, carried;
static uint64_t now_ms;

static void transmit(void *context, const struct address *to, const void *data, size_t size) {
    assert_true(sent < COUNT_OF(wire));
    wire[sent] =
        (struct datagram){.from = ((struct node *)context)->port, .to = to->port, .size = size};
    memcpy(wire[sent++].bytes, data, size);
}

static void deliver(void *context, const void *data, size_t size) {
    buffer_append(&((struct node *)context)->heard, data, size);
}

static void stop(int port) {
    if (nodes[port].crypto) datagram_crypto_destroy(nodes[port].crypto);
    buffer_free(&nodes[port].heard);
    nodes[port] = (struct node){0};
}

static void start(int port, const char *keys) {
    stop(port);
    struct node *node = &nodes[port];
    *node = (struct node){
        .keyring = sandbox_keyring(keys), .log.logger = sandbox_logger(&node->lines), .port = port};
    node->crypto = datagram_crypto_create(&node->keyring, &node->log,
                                          &(struct datagram_host){transmit, deliver, node});
}

static int stop_all(void **state) {
    (void)state;
    for (int port = A; port < NODES; port++) stop(port);
    sent = carried = now_ms = 0;
    return 0;
}

static void inject(const struct datagram *datagram, int to) {
    datagram_receive(nodes[to].crypto, &(struct address){.port = (uint16_t)datagram->from},
                     datagram->bytes, datagram->size, now_ms);
}

static void carry_all(void) {
    for (; carried < sent; carried++) inject(&wire[carried], wire[carried].to);
}

static void post(int from, int to, const char *text) {
    datagram_send(nodes[from].crypto, &(struct address){.port = (uint16_t)to}, text, strlen(text),
                  now_ms);
}

static void expect(int port, const char *text) {
    carry_all();
    buffer_append(&nodes[port].heard, "", 1);
    assert_string_equal(buffer_data(&nodes[port].heard), text);
    buffer_clear(&nodes[port].heard);
}

static void talk(int from, int to) {
    post(from, to, "a secret");
    expect(to, "a secret");
}

TEST(ends_that_share_any_key_hear_each_packet_once) {
    static const char *const pairs[][2] = {
        {NULL, NULL},
        {KEY_A, KEY_A},
        {KEY_A, KEY_B "\n" KEY_A},
        {KEY_A "\n" KEY_B, KEY_A},
        {KEY_A "\n" KEY_B, KEY_B "\n" KEY_A},
        {KEY_A "\n" KEY_B, KEY_C "\n" KEY_B},
    };
    for (size_t i = 0; i < COUNT_OF(pairs); i++) {
        start(A, pairs[i][0]);
        start(B, pairs[i][1]);
        post(A, B, "1");
        post(A, B, "2");
        expect(B, "12");
        talk(B, A);
        assert_int_equal(nodes[A].lines.count + nodes[B].lines.count, 0);
    }
}

TEST(only_first_contact_costs_a_challenge_and_nothing_is_readable) {
    start(A, KEY_A);
    start(B, KEY_A);
    talk(A, B);
    assert_int_equal(sent, 3);
    talk(B, A);
    talk(A, B);
    assert_int_equal(sent, 5);
    for (size_t i = 0; i < sent; i++) assert_null(memmem(wire[i].bytes, wire[i].size, "secret", 6));
}

TEST(the_largest_packet_fits) {
    start(A, KEY_A);
    start(B, KEY_A);
    char text[AGENT_PACKET_BYTES + 1] = {0};
    memset(text, 'x', AGENT_PACKET_BYTES);
    post(A, B, text);
    expect(B, text);
}

TEST(a_replay_is_never_delivered_by_any_node_or_after_any_restart) {
    for (int port = A; port < NODES; port++) start(port, KEY_A);
    talk(A, B);
    talk(B, A);
    talk(A, C);
    size_t recorded = sent;
    for (int restarted = 0; restarted < NODES; restarted++) {
        if (restarted) start(restarted, KEY_A);
        if (restarted) now_ms += 1000; /* until then a sender would repeat itself to a newcomer */
        for (size_t i = 0; i < recorded; i++)
            for (int port = A; port < NODES; port++) inject(&wire[i], port);
        for (int port = A; port < NODES; port++) expect(port, "");
        talk(A, B);
        talk(A, C);
    }
}

TEST(a_live_copy_sent_to_a_third_node_does_not_divert_the_sender) {
    for (int port = A; port < NODES; port++) start(port, KEY_A);
    talk(A, B);
    post(A, B, "1");
    inject(&wire[sent - 1], C);
    expect(B, "1");
    expect(C, "");
    size_t before = sent;
    talk(A, B);
    assert_int_equal(sent, before + 1);
}

TEST(packets_may_be_reordered_within_the_window) {
    start(A, KEY_A);
    start(B, KEY_A);
    talk(A, B);
    post(A, B, "too old");
    post(A, B, "late");
    for (int i = 0; i < 63; i++) post(A, B, "");
    inject(&wire[sent - 1], B);
    expect(B, "late");
}

TEST(no_changed_or_cut_packet_is_delivered) {
    start(A, KEY_A);
    start(B, KEY_A);
    talk(A, B);
    post(A, B, "whole");
    struct datagram whole = wire[--sent];
    for (size_t bit = 0; bit < 8 * whole.size; bit++) {
        struct datagram bad = whole;
        bad.bytes[bit / 8] ^= (uint8_t)(1 << bit % 8);
        inject(&bad, B);
        bad = whole;
        bad.size = bit / 8;
        inject(&bad, B);
    }
    expect(B, "");
    inject(&whole, B);
    expect(B, "whole");
}

TEST(a_receiver_with_no_room_for_a_window_takes_a_new_session) {
    start(A, KEY_A);
    start(B, KEY_A);
    talk(A, B);
    struct datagram old = wire[sent - 1];
    start(C, KEY_A);
    for (int boot = 0; boot < DATAGRAM_SESSIONS; boot++) {
        struct datagram_host host = {transmit, deliver, &nodes[C]};
        datagram_crypto_destroy(nodes[C].crypto);
        nodes[C].crypto = datagram_crypto_create(&nodes[C].keyring, &nodes[C].log, &host);
        sent = carried = 0;
        post(C, B, "");
        carry_all();
    }
    inject(&old, B);
    expect(B, "");
    talk(A, B);
    talk(C, B);
}

TEST(a_mismatch_gives_one_line_at_each_end) {
    static const char *const cases[][4] = {
        {KEY_A, KEY_B, "different cluster key", "different cluster key"},
        {NULL, KEY_B, "needs a cluster key", "has no cluster key"},
        {KEY_A, NULL, "has no cluster key", "needs a cluster key"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        start(A, cases[i][0]);
        start(B, cases[i][1]);
        for (int packet = 0; packet < 20; packet++, now_ms += 100) {
            post(A, B, "hello");
            expect(B, "");
        }
        for (int port = A; port <= B; port++) {
            assert_int_equal(nodes[port].lines.count, 1);
            ASSERT_CONTAINS(nodes[port].lines.last, cases[i][1 + port]);
        }
    }
}

TEST(a_gateway_key_neither_speaks_nor_hears) {
    start(A, KEY_A);
    start(B, nodes[A].keyring.gateway_lines[0]);
    for (int packet = 0; packet < 20; packet++, now_ms += 100) {
        post(B, A, "hello");
        post(A, B, "hello");
        expect(A, "");
        expect(B, "");
    }
}

TEST(another_version_is_named_and_refusals_are_few_and_small) {
    start(A, NULL);
    start(B, NULL);
    post(A, B, "x");
    wire[0].bytes[1]++;
    for (int i = 0; i < 100; i++) inject(&wire[0], B);
    assert_int_equal(sent, 2);
    assert_true(wire[1].size <= wire[0].size);
    ASSERT_CONTAINS(nodes[B].lines.last, "another version");
    memcpy(wire[1].bytes, "W\3\xff", wire[1].size = 4); /* the refusal of release 0.1.0 */
    expect(B, "");
    ASSERT_CONTAINS(nodes[A].lines.last, "another version");
    assert_int_equal(sent, 2);
}

TEST(the_header_keeps_its_bytes_and_a_later_type_is_ignored) {
    start(A, NULL);
    start(B, NULL);
    post(A, B, "x");
    assert_int_equal(wire[0].size, 6);
    assert_memory_equal(wire[0].bytes, "WRNG\0x", 6);
    wire[0].bytes[4] = 99;
    expect(B, "");
    assert_int_equal(sent + nodes[B].lines.count, 1);
}

TEST(sealed_datagrams_and_refusals_keep_their_bytes) {
    start(A, KEY_A);
    start(B, KEY_B);
    post(A, B, "x");
    expect(B, "");
    static const uint8_t to_and_count[24] = {[23] = 1};
    assert_int_equal(wire[0].size, 70);
    assert_memory_equal(wire[0].bytes, "WRNG\1", 5);
    assert_memory_equal(wire[0].bytes + 29, to_and_count, sizeof to_and_count);
    assert_int_equal(wire[1].size, 6);
    assert_memory_equal(wire[1].bytes, "WRNG\3\1", 6);
}

#define CASE(name) cmocka_unit_test_teardown(name, stop_all)

int main(void) {
    const struct CMUnitTest tests[] = {
        CASE(ends_that_share_any_key_hear_each_packet_once),
        CASE(only_first_contact_costs_a_challenge_and_nothing_is_readable),
        CASE(the_largest_packet_fits),
        CASE(a_replay_is_never_delivered_by_any_node_or_after_any_restart),
        CASE(a_live_copy_sent_to_a_third_node_does_not_divert_the_sender),
        CASE(packets_may_be_reordered_within_the_window),
        CASE(no_changed_or_cut_packet_is_delivered),
        CASE(a_receiver_with_no_room_for_a_window_takes_a_new_session),
        CASE(the_header_keeps_its_bytes_and_a_later_type_is_ignored),
        CASE(sealed_datagrams_and_refusals_keep_their_bytes),
        CASE(a_mismatch_gives_one_line_at_each_end),
        CASE(a_gateway_key_neither_speaks_nor_hears),
        CASE(another_version_is_named_and_refusals_are_few_and_small),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
