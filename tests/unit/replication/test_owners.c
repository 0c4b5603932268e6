#include "replication/core/owners.h"
#include "tests/unit/unit.h"

/* Peers of every release lay out their links by this. */
TEST(the_rule_for_owners_never_changes) {
    const uint32_t stated[] = {1, 4, 5, 8, 9, 16, 17, 32, 33, 64, UINT16_MAX};
    const uint32_t owners[] = {1, 1, 2, 2, 4, 4, 8, 8, 16, 16, 16};
    for (size_t i = 0; i < COUNT_OF(stated); i++)
        assert_int_equal(owners_count(stated[i]), owners[i]);
}

TEST(from_four_workers_on_more_than_half_own_vnodes) {
    for (uint32_t workers = 1; workers <= DATAPLANE_MAX_WORKERS; workers++) {
        uint32_t stated = owners_state_workers(workers);
        uint32_t owners = owners_count(stated);
        assert_in_range(stated, workers, DATAPLANE_MAX_WORKERS);
        assert_true(owners <= workers);
        assert_true(workers < 4 ? owners == 1 : 2 * owners > workers || owners == MAX_OWNERS);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_rule_for_owners_never_changes),
        cmocka_unit_test(from_four_workers_on_more_than_half_own_vnodes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
