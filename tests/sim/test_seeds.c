/* The seeds that every build runs. `simulate --trace SEED` shows what happened in one. */
#include "tests/sim/swarm.h"
#include "tests/unit/unit.h"

TEST(every_seed_keeps_every_promise) {
    uint32_t failures = 0;
    for (uint32_t seed = 1; seed <= SIM_SEEDS; seed++) {
        struct outcome outcome = swarm_run(seed, NULL);
        if (outcome.failure[0]) print_error("seed %u: %s\n", seed, outcome.failure);
        failures += outcome.failure[0] != 0;
    }
    assert_int_equal(failures, 0);
}

static char *trace_seed(uint64_t seed, struct outcome *outcome) {
    char *text = NULL;
    size_t size = 0;
    FILE *trace = open_memstream(&text, &size);
    *outcome = swarm_run(seed, trace);
    assert_int_equal(fclose(trace), 0);
    return text;
}

TEST(a_seed_replays_exactly_whether_or_not_it_is_traced) {
    uint64_t last_fingerprint = 0;
    for (uint64_t seed = 1; seed <= 6; seed++) {
        struct outcome plain = swarm_run(seed, NULL);
        struct outcome traced[2];
        char *first = trace_seed(seed, &traced[0]);
        char *second = trace_seed(seed, &traced[1]);
        bool same = !strcmp(first, second);
        free(first);
        free(second);
        assert_true(same);
        assert_int_equal(plain.fingerprint, traced[0].fingerprint);
        assert_int_equal(plain.fingerprint, traced[1].fingerprint);
        assert_int_not_equal(plain.fingerprint, last_fingerprint);
        last_fingerprint = plain.fingerprint;
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_seed_keeps_every_promise),
        cmocka_unit_test(a_seed_replays_exactly_whether_or_not_it_is_traced),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
