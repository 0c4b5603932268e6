/* Two ends of a link, with clocks that differ in setting and rate. */
#include "replication/core/timers.h"
#include "replication/link/peer_clock.h"
#include "tests/unit/unit.h"

enum { SENDER_START_MS = 5000, RECEIVER_START_MS = 900000000, TTL_MS = 100000 };

/* The receiver tells its time at 0. The sender hears it, and later writes a duration, which
 * arrives later still. Returns how much the receiver takes off. All times are the sender's. */
static int64_t deduction_ms(uint64_t receiver_permille, uint64_t heard_ms, uint64_t written_ms,
                            uint64_t read_ms) {
    struct peer_clock sender = {0};
    struct peer_clock receiver = {0};
    uint64_t now_ms = RECEIVER_START_MS + read_ms * receiver_permille / 1000;
    peer_clock_hear(&sender, peer_clock_tell(&receiver, RECEIVER_START_MS),
                    SENDER_START_MS + heard_ms);
    peer_clock_hear(&receiver, peer_clock_tell(&sender, SENDER_START_MS + written_ms), now_ms);
    return TTL_MS - peer_clock_left_ms(&receiver, TTL_MS, now_ms);
}

TEST(the_whole_time_in_transit_is_taken_off_at_any_allowed_rate) {
    static const uint64_t rates[] = {910, 1000, 1100};
    for (size_t i = 0; i < COUNT_OF(rates); i++)
        for (uint64_t age_ms = 0; age_ms <= 60000; age_ms += 6000)
            assert_true(deduction_ms(rates[i], 0, age_ms, age_ms + 1000) >= (int64_t)rates[i]);
}

TEST(little_more_is_taken_off_on_a_healthy_link) {
    assert_in_range(deduction_ms(1000, 1, CLOCK_EVERY_MS, CLOCK_EVERY_MS + 1), 1, 25);
}

TEST(a_reading_that_was_held_up_does_not_displace_a_better_one) {
    struct peer_clock clock = {0};
    peer_clock_hear(&clock, (struct clock_reading){.own_ms = 1000}, 50);
    peer_clock_hear(&clock, (struct clock_reading){.own_ms = 1250}, 1150);
    assert_int_equal(peer_clock_tell(&clock, 1150).other_ms, 2000);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_whole_time_in_transit_is_taken_off_at_any_allowed_rate),
        cmocka_unit_test(little_more_is_taken_off_on_a_healthy_link),
        cmocka_unit_test(a_reading_that_was_held_up_does_not_displace_a_better_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
