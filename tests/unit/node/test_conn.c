#include "node/net/conn.h"
#include "node/net/socket.h"
#include "node/net/tls_stream.h"
#include "node/peer/link_tls.h"
#include "tests/unit/node/sandbox.h"

#include "base/random.h"

#include <errno.h>
#include <openssl/ssl.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <unistd.h>

/* One end of a connection, which keeps what it reads. */
struct end {
    struct conn conn;
    struct buffer received;
    struct outbox outbox;
    size_t read_bytes, reads;
    enum conn_sent sent;
    bool opened, ended, failed, closed;
};

struct pair {
    uv_loop_t loop;
    struct keyring keyring;
    SSL_CTX *tls;
    struct tls_dialler dialler;
    struct end near, far;
};

static struct end *end_of(struct conn *conn) {
    return CONTAINER_OF(conn, struct end, conn);
}

static void on_opened(struct conn *conn) {
    end_of(conn)->opened = true;
}

static void on_readable(struct conn *conn) {
    struct end *end = end_of(conn);
    char *at = buffer_reserve(&end->received, end->read_bytes);
    ssize_t size = conn_read(conn, at, end->read_bytes);
    end->reads++;
    end->ended = size < 0;
    if (end->ended)
        conn_pause(conn, true);
    else
        buffer_commit(&end->received, at + size);
}

static void on_writable(struct conn *conn) {
    end_of(conn)->sent = conn_send(conn, &end_of(conn)->outbox);
}

static void on_failed(struct conn *conn) {
    end_of(conn)->failed = true;
}

static void on_closed(struct conn *conn) {
    end_of(conn)->closed = true;
}

static const struct conn_handler handler = {on_opened, on_readable, on_writable, on_failed,
                                            on_closed};

static void say(struct end *end, const char *text) {
    buffer_append(&end->outbox.bytes, text, strlen(text));
    on_writable(&end->conn);
}

static int set_up(void **state, bool encrypted) {
    struct pair *pair = *state = must_calloc(1, sizeof *pair);
    uv_loop_init(&pair->loop);
    pair->keyring = sandbox_keyring(KEY_A);
    pair->tls = encrypted ? link_tls_create(&pair->keyring) : NULL;
    pair->near.read_bytes = pair->far.read_bytes = 100000;
    struct address address;
    int listening = sandbox_listen(&address);
    conn_dial(&pair->near.conn, &pair->loop, &handler, &address,
              encrypted ? link_tls_dial(pair->tls, 0) : NULL);
    int fd = -1;
    RUN_UNTIL(&pair->loop, (fd = accept4(listening, NULL, NULL, SOCK_NONBLOCK)) >= 0);
    close(listening);
    conn_open(&pair->far.conn, &pair->loop, &handler, fd,
              encrypted ? link_tls_accept(pair->tls, &pair->dialler) : NULL);
    RUN_UNTIL(&pair->loop, pair->near.opened && pair->far.conn.phase == CONN_OPEN);
    return 0;
}

static int set_up_plain(void **state) {
    return set_up(state, false);
}

static int set_up_tls(void **state) {
    return set_up(state, true);
}

static void free_end(struct end *end) {
    assert_true(end->closed);
    buffer_free(&end->received);
    outbox_free(&end->outbox);
}

static int tear_down(void **state) {
    struct pair *pair = *state;
    conn_close(&pair->near.conn);
    conn_close(&pair->far.conn);
    sandbox_close_loop(&pair->loop);
    free_end(&pair->near);
    free_end(&pair->far);
    SSL_CTX_free(pair->tls);
    free(pair);
    return 0;
}

static void expect(struct pair *pair, struct end *end, const void *data, size_t size) {
    RUN_UNTIL(&pair->loop, buffer_size(&end->received) >= size);
    assert_int_equal(buffer_size(&end->received), size);
    assert_true(memcmp(buffer_data(&end->received), data, size) == 0);
    buffer_clear(&end->received);
}

static void a_request_takes_one_read(void **state) {
    struct pair *pair = *state;
    for (size_t round = 1; round <= 20; round++) {
        say(&pair->near, "ping");
        assert_int_equal(pair->near.sent, CONN_SENT);
        expect(pair, &pair->far, "ping", 4);
        say(&pair->far, "pong");
        expect(pair, &pair->near, "pong", 4);
        assert_int_equal(pair->far.reads, round);
    }
}

/* Once the kernel has `size` bytes for the end, gives the loop the chance to report them. */
static void let_arrive(struct pair *pair, const struct end *end, int size) {
    int queued = 0;
    RUN_UNTIL(&pair->loop,
              ioctl(end->conn.socket.fd, FIONREAD, &queued) || queued == size || end->reads);
    uv_run(&pair->loop, UV_RUN_NOWAIT);
}

static void expected_bytes_are_reported_when_all_are_there_or_none_is_expected(void **state) {
    enum { HALF = 40000 };
    static char value[2 * HALF + 1];
    memset(value, 'v', sizeof value - 1);
    struct pair *pair = *state;
    for (int gives_up = 0; gives_up <= 1; gives_up++) {
        pair->far.reads = 0;
        conn_expect(&pair->far.conn, sizeof value - 1);
        say(&pair->near, value + HALF);
        let_arrive(pair, &pair->far, HALF);
        assert_int_equal(pair->far.reads, 0);
        if (gives_up)
            conn_expect(&pair->far.conn, 0);
        else
            say(&pair->near, value + HALF);
        expect(pair, &pair->far, value, gives_up ? HALF : 2 * HALF);
    }
}

static void mixed_pieces_survive_a_reader_that_stops(void **state) {
    struct pair *pair = *state;
    struct random random = {1};
    struct buffer all = {0};
    conn_pause(&pair->far.conn, true);
    while (pair->near.sent == CONN_SENT) {
        for (int piece = 0; piece < 40; piece++) {
            uint32_t size = 1 + random_below(&random, piece % 2 ? 50000 : 300);
            char *bytes = buffer_reserve(&all, size);
            for (uint32_t i = 0; i < size; i++) bytes[i] = (char)random_next(&random);
            buffer_commit(&all, bytes + size);
            struct value value = value_keep((struct value){.data = bytes, .size = size});
            outbox_add_value(&pair->near.outbox, value);
            blob_drop(value.blob);
        }
        on_writable(&pair->near.conn);
        uv_run(&pair->loop, UV_RUN_NOWAIT);
    }
    assert_int_equal(pair->near.sent, CONN_BLOCKED);
    assert_int_equal(pair->far.reads, 0);
    conn_pause(&pair->far.conn, false);
    expect(pair, &pair->far, buffer_data(&all), buffer_size(&all));
    assert_int_equal(pair->near.sent, CONN_SENT);
    buffer_free(&all);
}

static void small_reads_get_everything_and_then_stop(void **state) {
    struct pair *pair = *state;
    pair->far.read_bytes = 3;
    say(&pair->near, "one record, ");
    say(&pair->near, "and another");
    expect(pair, &pair->far, "one record, and another", 23);
    RUN_UNTIL(&pair->loop, uv_backend_timeout(&pair->loop) == -1);
}

static void bytes_read_ahead_wait_through_a_pause(void **state) {
    struct pair *pair = *state;
    pair->far.read_bytes = 2;
    say(&pair->near, "abcd");
    expect(pair, &pair->far, "ab", 2);
    conn_pause(&pair->far.conn, true);
    for (int i = 0; i < 3; i++) uv_run(&pair->loop, UV_RUN_NOWAIT);
    assert_int_equal(pair->far.reads, 1);
    conn_pause(&pair->far.conn, false);
    expect(pair, &pair->far, "cd", 2);
}

static void bytes_read_ahead_move_to_another_loop(void **state) {
    struct pair *pair = *state;
    pair->far.read_bytes = 2;
    say(&pair->near, "abcd");
    expect(pair, &pair->far, "ab", 2);
    struct conn_socket socket = conn_detach(&pair->far.conn);
    uv_loop_t other;
    uv_loop_init(&other);
    struct end moved = {.read_bytes = 100};
    conn_adopt(&moved.conn, &other, &handler, socket);
    RUN_UNTIL(&other, buffer_size(&moved.received) == 2);
    assert_memory_equal(buffer_data(&moved.received), "cd", 2);
    say(&moved, "moved");
    expect(pair, &pair->near, "moved", 5);
    conn_close(&moved.conn);
    sandbox_close_loop(&other);
    free_end(&moved);
}

static void a_half_closed_peer_still_gets_its_reply(void **state) {
    struct pair *pair = *state;
    say(&pair->near, "last");
    shutdown(pair->near.conn.socket.fd, SHUT_WR);
    RUN_UNTIL(&pair->loop, pair->far.ended);
    assert_int_equal(pair->far.conn.error, 0);
    expect(pair, &pair->far, "last", 4);
    say(&pair->far, "reply");
    expect(pair, &pair->near, "reply", 5);
}

static void reset(struct end *end) {
    struct linger at_once = {.l_onoff = 1};
    setsockopt(end->conn.socket.fd, SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
    conn_close(&end->conn);
}

static void bytes_before_a_reset_are_read(void **state) {
    struct pair *pair = *state;
    pair->far.read_bytes = 2;
    say(&pair->near, "sent");
    reset(&pair->near);
    RUN_UNTIL(&pair->loop, pair->far.ended);
    expect(pair, &pair->far, "sent", 4);
    say(&pair->far, "too late");
    assert_int_equal(pair->far.sent, CONN_BROKEN);
}

static void a_reset_fails_a_paused_conn(void **state) {
    struct pair *pair = *state;
    conn_pause(&pair->far.conn, true);
    reset(&pair->near);
    RUN_UNTIL(&pair->loop, pair->far.failed);
    assert_string_equal(conn_error_text(&pair->far.conn), strerror(ECONNRESET));
}

static void a_forged_record_ends_the_stream(void **state) {
    struct pair *pair = *state;
    char record[5 + 32] = {SSL3_RT_APPLICATION_DATA, 3, 3, 0, 32};
    assert_int_equal(write(pair->near.conn.socket.fd, record, sizeof record), sizeof record);
    RUN_UNTIL(&pair->loop, pair->far.ended);
    assert_int_equal(pair->far.conn.error, EPROTO);
    assert_int_equal(buffer_size(&pair->far.received), 0);
}

static void a_stream_changes_its_keys_without_a_break(void **state) {
    struct pair *pair = *state;
    pair->near.conn.socket.tls->records_since_rekey = TLS_REKEY_RECORDS - 2;
    for (int i = 0; i < 4; i++) {
        say(&pair->near, "ping");
        expect(pair, &pair->far, "ping", 4);
    }
    assert_int_equal(pair->near.conn.socket.tls->records_since_rekey, 2);
}

TEST(a_failed_dial_is_told_from_the_loop) {
    uv_loop_t loop;
    uv_loop_init(&loop);
    struct address address;
    close(sandbox_listen(&address));
    struct end refused = {0};
    conn_dial(&refused.conn, &loop, &handler, &address, NULL);

    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, limit.rlim_max});
    struct end stillborn = {0};
    conn_dial(&stillborn.conn, &loop, &handler, &address, NULL);
    setrlimit(RLIMIT_NOFILE, &limit);

    assert_false(refused.failed || stillborn.failed);
    RUN_UNTIL(&loop, refused.failed && stillborn.failed);
    assert_int_equal(refused.conn.error, ECONNREFUSED);
    assert_int_equal(stillborn.conn.error, EMFILE);
    conn_close(&refused.conn);
    conn_close(&stillborn.conn);
    sandbox_close_loop(&loop);
    assert_true(refused.closed && stillborn.closed);
}

#define OVER_TLS(test) {#test " over TLS", test, set_up_tls, tear_down, NULL}
#define BOTH_WAYS(test) {#test, test, set_up_plain, tear_down, NULL}, OVER_TLS(test)

int main(void) {
    const struct CMUnitTest tests[] = {
        BOTH_WAYS(a_request_takes_one_read),
        BOTH_WAYS(mixed_pieces_survive_a_reader_that_stops),
        BOTH_WAYS(small_reads_get_everything_and_then_stop),
        BOTH_WAYS(bytes_read_ahead_wait_through_a_pause),
        BOTH_WAYS(bytes_read_ahead_move_to_another_loop),
        BOTH_WAYS(a_half_closed_peer_still_gets_its_reply),
        BOTH_WAYS(bytes_before_a_reset_are_read),
        BOTH_WAYS(a_reset_fails_a_paused_conn),
        OVER_TLS(a_forged_record_ends_the_stream),
        OVER_TLS(a_stream_changes_its_keys_without_a_break),
        cmocka_unit_test_setup_teardown(
            expected_bytes_are_reported_when_all_are_there_or_none_is_expected, set_up_plain,
            tear_down),
        cmocka_unit_test(a_failed_dial_is_told_from_the_loop),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
