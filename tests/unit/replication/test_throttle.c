#include "base/random.h"
#include "replication/copies/throttle.h"
#include "tests/unit/unit.h"

enum { USUAL_NS = 200000, SLOW_NS = 3 * USUAL_NS, BATCHES = 20000 };

/* Clients whose batches take up to USUAL_NS, except that every `harmless_bytes_per_ms` of refill
 * makes one in a hundred slow. Returns the share that were. */
static double serve(struct throttle *throttle, bool is_refilling, double harmless_bytes_per_ms) {
    struct random random = {1};
    uint32_t slow = 0;
    for (uint32_t i = 0; i < BATCHES; i++) {
        double chance =
            is_refilling ? (double)throttle->bytes_per_ms / harmless_bytes_per_ms / 100 : 0;
        bool is_slow = (double)random_below(&random, 1000000) < chance * 1000000;
        slow += is_slow;
        throttle_note_batch(throttle, is_slow ? SLOW_NS : random_below(&random, USUAL_NS),
                            is_refilling);
    }
    return (double)slow / BATCHES;
}

static struct throttle after_calm(void) {
    struct throttle throttle;
    throttle_init(&throttle);
    serve(&throttle, false, 0);
    return throttle;
}

TEST(it_learns_the_usual_tail) {
    struct throttle throttle = after_calm();
    assert_in_range(throttle.usual_tail_ns, USUAL_NS * 9 / 10, USUAL_NS * 11 / 10);
}

TEST(a_refill_that_clients_do_not_feel_speeds_up) {
    struct throttle throttle = after_calm();
    serve(&throttle, true, 1e12);
    assert_int_equal(throttle.bytes_per_ms, THROTTLE_MOST_BYTES_PER_MS);
}

TEST(a_refill_that_they_feel_leaves_about_one_in_a_hundred_slow) {
    for (uint32_t harmless = 8 << 10; harmless < 64 << 10; harmless *= 2) {
        struct throttle throttle = after_calm();
        assert_in_range((uint64_t)(serve(&throttle, true, harmless) * 1000), 7, 13);
    }
}

TEST(a_refill_goes_on_when_clients_are_slow_whatever_it_does) {
    struct throttle throttle = after_calm();
    for (uint32_t i = 0; i < BATCHES; i++) {
        throttle_note_batch(&throttle, SLOW_NS, true);
        assert_true(throttle.bytes_per_ms >= THROTTLE_LEAST_BYTES_PER_MS);
    }
    assert_int_equal(throttle.bytes_per_ms, THROTTLE_MOST_BYTES_PER_MS);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_learns_the_usual_tail),
        cmocka_unit_test(a_refill_that_clients_do_not_feel_speeds_up),
        cmocka_unit_test(a_refill_that_they_feel_leaves_about_one_in_a_hundred_slow),
        cmocka_unit_test(a_refill_goes_on_when_clients_are_slow_whatever_it_does),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
