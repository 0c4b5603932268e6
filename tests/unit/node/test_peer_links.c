/* Handshakes, control_conns, the port and queries together, over loopback. */
#include "node/cluster/queries.h"
#include "node/net/listener.h"
#include "node/net/socket.h"
#include "node/peer/link_tls.h"
#include "node/peer/port.h"
#include "tests/unit/node/sandbox.h"

#include <errno.h>
#include <openssl/ssl.h>
#include <unistd.h>

/* A node without its agent. Each has a loop of its own, so that a test can leave one unturned. */
struct side {
    uv_loop_t loop;
    struct keyring keyring;
    struct sandbox_log log;
    struct handshaker handshaker;
    struct address address;
    int fd;
    struct listener *listener;
    struct port *port;
    struct queries queries;
    struct buffer heard;
    size_t questions, losses[CONTROL_CONN_FAILED + 1];
    struct link_purpose data_purpose;
    bool mute;
    size_t mismatches;
    struct address mismatched;
};

static struct side near, far;

static void on_message(void *context, const void *data, size_t size) {
    buffer_append(&((struct side *)context)->heard, data, size);
}

static void on_question(void *context, struct asker asker, const void *data, size_t size) {
    struct side *side = context;
    side->questions++;
    if (!side->mute) port_answer(side->port, asker, data, size);
}

static void on_data_link(void *context, struct conn_socket socket,
                         const struct link_purpose *purpose) {
    ((struct side *)context)->data_purpose = *purpose;
    conn_discard(socket);
}

static void on_answer(void *context, const struct address *from,
                      const struct control_frame *frame) {
    queries_receive(&((struct side *)context)->queries, from, frame);
}

static void on_lost(void *context, const struct address *to, enum control_conn_loss loss) {
    struct side *side = context;
    side->losses[loss]++;
    queries_lose(&side->queries, to);
}

static void on_mismatch(void *context, const struct address *peer, enum mismatch mismatch) {
    (void)mismatch;
    struct side *side = context;
    side->mismatches++;
    side->mismatched = *peer;
}

static void on_accepted_hello(void *context, const struct handshake_result *result) {
    port_admit(((struct side *)context)->port, result->socket, &result->purpose);
}

static void on_accepted(void *context, int fd) {
    handshake_accept(&((struct side *)context)->handshaker, fd, on_accepted_hello, context);
}

static void start(struct side *side, const char *keys) {
    *side = (struct side){.keyring = sandbox_keyring(keys)};
    uv_loop_init(&side->loop);
    side->handshaker = (struct handshaker){
        .loop = &side->loop,
        .keyring = &side->keyring,
        .tls = keys ? link_tls_create(&side->keyring) : NULL,
        .log = {.logger = sandbox_logger(&side->log), .seen = on_mismatch, .context = side}};
    side->fd = sandbox_listen(&side->address);
    side->port =
        port_open(&side->loop, &(struct port_host){on_message, on_question, on_data_link, side});
    side->listener = listener_open(
        &side->loop,
        &(struct listener_config){.fd = side->fd, .accepted = on_accepted, .context = side});
    side->queries = (struct queries){
        .loop = &side->loop,
        .control_conns = control_conns_create(
            &side->handshaker, &(struct control_conns_host){on_answer, on_lost, side})};
}

static void close_port(struct side *side) {
    listener_close(side->listener);
    handshaker_drop_strangers(&side->handshaker);
    port_close(side->port);
    side->port = NULL;
}

static void stop_listening(struct side *side) {
    if (!side->port) return;
    close_port(side);
    close(side->fd);
}

static void stop(struct side *side) {
    stop_listening(side);
    queries_end_all(&side->queries);
    control_conns_destroy(side->queries.control_conns);
    sandbox_close_loop(&side->loop);
    SSL_CTX_free(side->handshaker.tls);
    buffer_free(&side->heard);
}

static int start_both(void **state) {
    (void)state;
    start(&near, KEY_A);
    start(&far, KEY_A);
    return 0;
}

static int stop_both(void **state) {
    (void)state;
    stop(&near);
    stop(&far);
    return 0;
}

#define RUN_BOTH_UNTIL(condition)                                                                  \
    RUN_UNTIL(&near.loop, (uv_run(&far.loop, UV_RUN_NOWAIT), (condition)))

static bool tell(const void *data, size_t size) {
    return control_conns_send(near.queries.control_conns, &far.address,
                              &(struct control_frame){FRAME_MESSAGE, 0, data, size});
}

static void expect_delivery(void) {
    buffer_clear(&far.heard);
    assert_true(tell("one", 3) && tell("", 0) && tell("two", 3));
    RUN_BOTH_UNTIL(buffer_size(&far.heard) == 6);
    assert_memory_equal(buffer_data(&far.heard), "onetwo", 6);
}

TEST(ends_that_share_any_key_connect_quietly) {
    static const char *const pairs[][2] = {
        {NULL, NULL},
        {KEY_A, KEY_B "\n" KEY_A},
        {KEY_B "\n" KEY_A, KEY_A},
        {KEY_A "\n" KEY_B, KEY_C "\n" KEY_B},
    };
    for (size_t i = 0; i < COUNT_OF(pairs); i++) {
        start(&near, pairs[i][0]);
        start(&far, pairs[i][1]);
        expect_delivery();
        assert_int_equal(near.log.count + far.log.count + near.mismatches + far.mismatches, 0);
        stop_both(NULL);
    }
}

TEST(a_mismatch_delivers_nothing_and_gives_one_line_at_each_end) {
    static const char *const cases[][4] = {
        {KEY_A, KEY_B, "different cluster key", "different cluster key"},
        {KEY_A "\n" KEY_C, KEY_B, "different cluster key", "different cluster key"},
        {NULL, KEY_B, "needs a cluster key", "has no cluster key"},
        {KEY_A, NULL, "has no cluster key", "needs a cluster key"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        start(&near, cases[i][0]);
        start(&far, cases[i][1]);
        for (size_t attempt = 1; attempt <= 2; attempt++) {
            tell("x", 1);
            RUN_BOTH_UNTIL(near.losses[CONTROL_CONN_FAILED] == attempt);
        }
        assert_int_equal(buffer_size(&far.heard), 0);
        assert_true(near.mismatches == 2 && far.mismatches >= 2);
        assert_true(address_equal(&near.mismatched, &far.address));
        assert_true(address_is_loopback(&far.mismatched) && !far.mismatched.port);
        assert_true(near.log.count == 1 && far.log.count == 1);
        ASSERT_CONTAINS(near.log.last, cases[i][2]);
        ASSERT_CONTAINS(far.log.last, cases[i][3]);
        stop_both(NULL);
    }
}

TEST(knowing_only_the_public_id_of_the_key_is_not_enough) {
    near.keyring.keys[0].link[0] ^= 1;
    tell("x", 1);
    RUN_BOTH_UNTIL(near.losses[CONTROL_CONN_FAILED]);
    assert_int_equal(buffer_size(&far.heard), 0);
}

TEST(a_dead_peer_is_a_reset_and_then_a_refusal) {
    expect_delivery();
    stop_listening(&far);
    RUN_BOTH_UNTIL(near.losses[CONTROL_CONN_REFUSED]);
    assert_int_equal(near.losses[CONTROL_CONN_RESET], 1);
}

TEST(a_peer_that_closes_its_listener_last_is_still_refused) {
    expect_delivery();
    close_port(&far);
    RUN_BOTH_UNTIL(near.losses[CONTROL_CONN_RESET]);
    close(far.fd);
    RUN_BOTH_UNTIL(near.losses[CONTROL_CONN_REFUSED]);
}

TEST(a_peer_that_stops_reading_costs_a_bounded_queue) {
    expect_delivery();
    buffer_clear(&far.heard);
    char *message = must_calloc(1, FRAME_BYTES);
    size_t taken = 0;
    while (tell(message, FRAME_BYTES)) assert_true(++taken < 16);
    RUN_BOTH_UNTIL(buffer_size(&far.heard) == taken * FRAME_BYTES);
    expect_delivery();
    free(message);
}

static bool is_closed(int fd) {
    char byte = 0;
    ssize_t size = read(fd, &byte, 1);
    return !size || (size < 0 && errno != EAGAIN);
}

TEST(strangers_are_bounded_and_do_not_keep_a_peer_out) {
    int strangers[HANDSHAKE_MOST_STRANGERS + 1];
    for (size_t i = 0; i < COUNT_OF(strangers); i++) strangers[i] = socket_dial(&far.address);
    RUN_BOTH_UNTIL(is_closed(strangers[0]));
    assert_int_equal(far.handshaker.stranger_count, HANDSHAKE_MOST_STRANGERS);
    expect_delivery();
    for (size_t i = 0; i < COUNT_OF(strangers); i++) close(strangers[i]);
    RUN_BOTH_UNTIL(far.handshaker.stranger_count == 0);
    assert_int_equal(far.log.count, 0);
}

static void keep_result(void *context, const struct handshake_result *result) {
    *(struct handshake_result *)context = *result;
}

static struct handshake_result shake_hands(struct link_purpose purpose) {
    struct handshake_result result = {.outcome = HANDSHAKE_FAILED};
    handshake_dial(&near.handshaker, &far.address, purpose, 10000, keep_result, &result);
    RUN_BOTH_UNTIL(result.outcome == HANDSHAKE_DONE || result.reason);
    return result;
}

static struct conn_socket open_link(enum link_kind kind) {
    struct handshake_result result = shake_hands((struct link_purpose){.kind = kind});
    assert_int_equal(result.outcome, HANDSHAKE_DONE);
    return result.socket;
}

TEST(a_data_link_arrives_with_its_purpose) {
    struct link_purpose purpose = {LINK_DATA, {UINT64_MAX, 2, 3, 70000, 4, true, 2}};
    conn_discard(shake_hands(purpose).socket);
    assert_memory_equal(&far.data_purpose.identity, &purpose.identity,
                        offsetof(struct link_identity, is_gateway) + 1);
}

TEST(a_gateway_key_opens_only_a_gateway_s_links) {
    keyring_keep_gateway_keys(&near.keyring);
    conn_discard(open_link(LINK_RING));
    conn_discard(open_link(LINK_DATA)); /* its hello claims to be from a member */
    assert_true(far.data_purpose.kind == LINK_DATA && far.data_purpose.identity.is_gateway);
    ASSERT_CONTAINS(shake_hands((struct link_purpose){.kind = LINK_ADMIN}).reason, "gateway key");
    tell("x", 1);
    RUN_BOTH_UNTIL(near.losses[CONTROL_CONN_FAILED]);
    assert_int_equal(buffer_size(&far.heard), 0);
}

TEST(a_gateway_key_does_not_pass_under_the_cluster_key_s_id) {
    struct key_label label = near.keyring.keys[0].label;
    keyring_keep_gateway_keys(&near.keyring);
    near.keyring.keys[0].label = label;
    assert_int_equal(shake_hands((struct link_purpose){.kind = LINK_DATA}).outcome,
                     HANDSHAKE_MISMATCH);
}

TEST(a_later_kind_of_link_is_refused_and_is_no_mismatch) {
    ASSERT_CONTAINS(shake_hands((struct link_purpose){.kind = 99}).reason, "this kind of link");
    assert_int_equal(near.mismatches + far.mismatches, 0);
    expect_delivery();
}

TEST(a_bad_frame_closes_only_its_link) {
    static const struct {
        enum link_kind kind;
        char frame[9];
    } cases[] = {
        {LINK_ADMIN, {5, 0, 0, 0, FRAME_MESSAGE}},
        {LINK_CONTROL, {5, 0, 0, 0, FRAME_ANSWER}},
        {LINK_CONTROL, {4}},
        {LINK_CONTROL, {6, 0, FRAME_BYTES >> 16}},
    };
    start(&near, NULL);
    start(&far, NULL);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct conn_socket socket = open_link(cases[i].kind);
        assert_int_equal(write(socket.fd, cases[i].frame, 9), 9);
        RUN_BOTH_UNTIL(is_closed(socket.fd));
        conn_discard(socket);
        expect_delivery();
    }
}

TEST(a_later_type_of_frame_is_skipped) {
    assert_true(control_conns_send(near.queries.control_conns, &far.address,
                                   &(struct control_frame){99, 1, "new", 3}));
    expect_delivery();
    assert_int_equal(near.losses[CONTROL_CONN_RESET], 0);
}

TEST(one_admin_link_too_many_closes_the_oldest) {
    start(&near, NULL);
    start(&far, NULL);
    struct conn_socket admins[PORT_ADMIN_LINKS + 1];
    for (size_t i = 0; i < COUNT_OF(admins); i++) admins[i] = open_link(LINK_ADMIN);
    RUN_BOTH_UNTIL(is_closed(admins[0].fd));
    assert_false(is_closed(admins[1].fd));
    for (size_t i = 0; i < COUNT_OF(admins); i++) conn_discard(admins[i]);
}

enum { FAR_ID = 7 };

struct tally {
    size_t done, replies, answers;
};

static void count_replies(void *context, const struct cluster_reply *replies, size_t count) {
    struct tally *tally = context;
    tally->done++;
    tally->replies += count;
    for (size_t i = 0; i < count; i++) {
        if (!replies[i].answered) continue;
        tally->answers++;
        assert_int_equal(replies[i].node_id, FAR_ID);
        assert_memory_equal(buffer_data(&replies[i].body), "echo", 4);
    }
}

/* Of four nodes, one is this one, one is down, one refuses, and `far` may answer. */
static void query(uint32_t timeout_ms, struct tally *tally) {
    struct cluster_status *status = must_calloc(1, sizeof *status + 4 * sizeof *status->nodes);
    status->node_count = 4;
    status->nodes[0] = (struct node_status){.address = near.address, .is_self = true};
    status->nodes[1] = (struct node_status){.address = near.address, .state = NODE_DOWN};
    status->nodes[2] = (struct node_status){.address = near.address};
    status->nodes[3] = (struct node_status){.address = far.address, .node_id = FAR_ID};
    stop_listening(&near);
    struct buffer request = {0};
    buffer_append(&request, "echo", 4);
    queries_begin(&near.queries, status, &request, timeout_ms, count_replies, tally);
    buffer_free(&request);
    free(status);
}

TEST(a_query_ends_when_all_have_answered_or_failed) {
    struct tally tally = {0};
    query(3600000, &tally);
    query(3600000, &tally);
    RUN_BOTH_UNTIL(tally.done == 2);
    assert_true(tally.replies == 4 && tally.answers == 2);
}

TEST(queries_of_a_silent_node_are_bounded_in_time_and_number) {
    far.mute = true;
    static struct tally patient;
    for (size_t i = 0; i < QUERIES_OPEN + 1; i++) query(3600000, &patient);
    assert_int_equal(patient.done, 1);
    RUN_BOTH_UNTIL(near.queries.count == PORT_OPEN_QUESTIONS);
    assert_int_equal(far.questions, PORT_OPEN_QUESTIONS);
    struct tally hasty = {0};
    query(10, &hasty);
    RUN_UNTIL(&near.loop, hasty.done);
    assert_true(hasty.replies == 2 && hasty.answers + patient.answers == 0);
}

#define WITH_BOTH(test) cmocka_unit_test_setup_teardown(test, start_both, stop_both)

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ends_that_share_any_key_connect_quietly),
        cmocka_unit_test(a_mismatch_delivers_nothing_and_gives_one_line_at_each_end),
        WITH_BOTH(knowing_only_the_public_id_of_the_key_is_not_enough),
        WITH_BOTH(a_dead_peer_is_a_reset_and_then_a_refusal),
        WITH_BOTH(a_peer_that_closes_its_listener_last_is_still_refused),
        WITH_BOTH(a_peer_that_stops_reading_costs_a_bounded_queue),
        WITH_BOTH(strangers_are_bounded_and_do_not_keep_a_peer_out),
        WITH_BOTH(a_data_link_arrives_with_its_purpose),
        WITH_BOTH(a_gateway_key_opens_only_a_gateway_s_links),
        WITH_BOTH(a_gateway_key_does_not_pass_under_the_cluster_key_s_id),
        WITH_BOTH(a_later_kind_of_link_is_refused_and_is_no_mismatch),
        WITH_BOTH(a_later_type_of_frame_is_skipped),
        cmocka_unit_test_teardown(a_bad_frame_closes_only_its_link, stop_both),
        cmocka_unit_test_teardown(one_admin_link_too_many_closes_the_oldest, stop_both),
        WITH_BOTH(a_query_ends_when_all_have_answered_or_failed),
        WITH_BOTH(queries_of_a_silent_node_are_bounded_in_time_and_number),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
