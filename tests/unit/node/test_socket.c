#include "node/net/listener.h"
#include "node/net/socket.h"
#include "tests/unit/node/sandbox.h"

#include <errno.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

static struct address resolve(const char *text) {
    struct endpoint endpoint;
    struct address address;
    struct failure failure;
    assert_true(endpoint_parse(text, strlen(text), 7, &endpoint, &failure));
    assert_int_equal(endpoint_resolve(&endpoint, &address, 1, &failure), 1);
    return address;
}

TEST(endpoints_are_parsed_as_people_type_them) {
    static const struct {
        const char *text, *host;
        uint16_t port;
    } cases[] = {
        {"cache-0.cache", "cache-0.cache", 7},
        {" my_host:11212\r\n", "my_host", 11212},
        {"10.0.0.1:65535", "10.0.0.1", 65535},
        {"fd00::1", "fd00::1", 7},
        {"::", "::", 7},
        {"[fd00::1]", "fd00::1", 7},
        {"[::1]:80", "::1", 80},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct endpoint endpoint;
        struct failure failure;
        assert_true(endpoint_parse(cases[i].text, strlen(cases[i].text), 7, &endpoint, &failure));
        assert_string_equal(endpoint.host, cases[i].host);
        assert_int_equal(endpoint.port, cases[i].port);
    }
}

TEST(bad_endpoints_are_quoted_in_the_error) {
    char long_name[257] = {0};
    memset(long_name, 'a', sizeof long_name - 1);
    const char *cases[] = {"",     ":80",    "a:",   "a:0",    "a:65536", "a:99999999999",
                           "a:8x", "a b",    "[::1", "[::1]x", "[::1]:",  "http://a:80/",
                           "[]",   long_name};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct endpoint endpoint;
        struct failure failure;
        assert_false(endpoint_parse(cases[i], strlen(cases[i]), 7, &endpoint, &failure));
        ASSERT_CONTAINS(failure.text, cases[i]);
    }
}

TEST(addresses_are_converted_and_classified) {
    static const struct {
        const char *text;
        bool loopback, wildcard;
    } cases[] = {
        {"127.0.0.1:1", true, false},    {"127.9.9.9:2", true, false},
        {"[::1]:3", true, false},        {"0.0.0.0:4", false, true},
        {"[::]:5", false, true},         {"192.0.2.127:6", false, false},
        {"[fd00::1]:258", false, false}, {"[::7f00:1]:8", false, false},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct address address = resolve(cases[i].text);
        assert_int_equal(address_is_loopback(&address), cases[i].loopback);
        assert_int_equal(address_is_wildcard(&address), cases[i].wildcard);
        union socket_address converted;
        socket_address_from(&address, &converted);
        struct address back = socket_address_to(&converted.any);
        assert_true(address_equal(&address, &back));
    }
}

TEST(a_port_in_use_is_named) {
    struct address address;
    struct failure failure;
    int fd = sandbox_listen(&address);
    assert_int_equal(socket_listen_tcp(&address, 1, false, &failure), -1);
    assert_int_equal(errno, EADDRINUSE);
    ASSERT_CONTAINS(failure.text, address_format(&address).text);
    close(fd);
}

TEST(only_an_abandoned_unix_socket_is_replaced) {
    struct failure failure;
    struct sandbox_path path = sandbox_path("socket");
    int fd = socket_listen_unix(path.text, 0660, 8, &failure);
    struct stat status;
    assert_int_equal(stat(path.text, &status), 0);
    assert_int_equal(status.st_mode & 0777, 0660);
    assert_int_equal(socket_listen_unix(path.text, 0660, 8, &failure), -1);
    close(fd);
    fd = socket_listen_unix(path.text, 0660, 8, &failure);
    assert_true(fd >= 0);
    close(fd);

    path = sandbox_file("precious", "data");
    assert_int_equal(socket_listen_unix(path.text, 0660, 8, &failure), -1);
    assert_true(stat(path.text, &status) == 0 && S_ISREG(status.st_mode));
}

static void count_and_close(void *context, int fd) {
    ++*(int *)context;
    close(fd);
}

TEST(a_listener_without_descriptors_refuses_and_recovers) {
    uv_loop_t loop;
    uv_loop_init(&loop);
    struct address address;
    struct sandbox_log log = {0};
    int accepted = 0;
    int fd = sandbox_listen(&address);
    struct listener *listener =
        listener_open(&loop, &(struct listener_config){fd, count_and_close, &accepted, "full",
                                                       sandbox_logger(&log)});
    int clients[3];
    for (size_t i = 0; i < COUNT_OF(clients); i++) clients[i] = socket_dial(&address);
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){(rlim_t)clients[2] + 1, limit.rlim_max});
    for (size_t i = 0; i < COUNT_OF(clients); i++) {
        char heard[8] = {0};
        RUN_UNTIL(&loop, read(clients[i], heard, sizeof heard) > 0);
        assert_string_equal(heard, "full");
    }
    setrlimit(RLIMIT_NOFILE, &limit);
    assert_int_equal(accepted, 0);
    assert_int_equal(log.count, 1);
    ASSERT_CONTAINS(log.last, "ulimit -n");

    for (size_t i = 0; i < COUNT_OF(clients); i++) close(clients[i]);
    for (int i = 0; i < 100; i++) close(socket_dial(&address));
    RUN_UNTIL(&loop, accepted == 100);
    listener_close(listener);
    close(fd);
    sandbox_close_loop(&loop);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(endpoints_are_parsed_as_people_type_them),
        cmocka_unit_test(bad_endpoints_are_quoted_in_the_error),
        cmocka_unit_test(addresses_are_converted_and_classified),
        cmocka_unit_test(a_port_in_use_is_named),
        cmocka_unit_test(only_an_abandoned_unix_socket_is_replaced),
        cmocka_unit_test(a_listener_without_descriptors_refuses_and_recovers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
