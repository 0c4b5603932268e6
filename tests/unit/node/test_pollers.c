#include "node/http/pollers.h"
#include "tests/unit/unit.h"

/* Each host has two programs. */
static void poll_at(struct pollers *pollers, uint8_t from, uint64_t now_ms, bool was_ready) {
    uint8_t ip[] = {10, 0, 0, (uint8_t)((from + 1) / 2)};
    struct http_asker asker = {address_from_ipv4(ip, (uint16_t)now_ms), from % 2};
    pollers_note(pollers, &asker, was_ready, now_ms);
}

TEST(nobody_is_waited_for_without_regular_polls) {
    struct pollers pollers = {0};
    assert_false(pollers_count_trusting(&pollers, 1000));
    poll_at(&pollers, 1, 1000, true);
    poll_at(&pollers, 2, 2000, true);
    assert_false(pollers_count_trusting(&pollers, 2000));
    poll_at(&pollers, 1, 100000, true);
    assert_false(pollers_count_trusting(&pollers, 100000));
}

TEST(each_poller_is_waited_for_until_its_third_failure) {
    struct pollers pollers = {0};
    for (uint64_t at_ms = 1000; at_ms <= 40000; at_ms += 1000) {
        bool is_ready = at_ms <= 20000;
        if (at_ms % 2000 == 0) poll_at(&pollers, 1, at_ms, is_ready);
        if (at_ms % 5000 == 0) poll_at(&pollers, 2, at_ms, is_ready);
        assert_int_equal(pollers_count_trusting(&pollers, at_ms),
                         (at_ms >= 4000 && at_ms < 26000) + (at_ms >= 10000 && at_ms < 35000));
    }
}

TEST(one_that_misses_its_poll_has_gone) {
    struct pollers pollers = {0};
    poll_at(&pollers, 1, 2000, true);
    poll_at(&pollers, 1, 4000, true);
    poll_at(&pollers, 1, 4010, true);
    assert_true(pollers_count_trusting(&pollers, 7000));
    assert_false(pollers_count_trusting(&pollers, 7300));
}

TEST(one_that_never_saw_it_ready_sends_no_clients) {
    struct pollers pollers = {0};
    poll_at(&pollers, 1, 2000, false);
    poll_at(&pollers, 1, 4000, false);
    assert_false(pollers_count_trusting(&pollers, 4000));
}

TEST(a_crowd_replaces_the_quietest) {
    struct pollers pollers = {0};
    for (uint8_t each = 2; each < 200; each++) {
        poll_at(&pollers, each, each * UINT64_C(100), true);
        if (each % 20 == 0) poll_at(&pollers, 1, each * UINT64_C(100), true);
    }
    assert_true(pollers_count_trusting(&pollers, 20000));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(nobody_is_waited_for_without_regular_polls),
        cmocka_unit_test(each_poller_is_waited_for_until_its_third_failure),
        cmocka_unit_test(one_that_misses_its_poll_has_gone),
        cmocka_unit_test(one_that_never_saw_it_ready_sends_no_clients),
        cmocka_unit_test(a_crowd_replaces_the_quietest),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
