#include "ring/lease/lease.h"
#include "tests/unit/unit.h"

static const struct voter_set three = {3, {1, 2, 3}};

static void reach(struct lease *lease, uint32_t epoch, const struct voter_set *voters) {
    lease_note_published(lease, epoch, voters);
    lease_note_applied(lease, epoch);
}

TEST(a_lease_needs_a_majority_and_runs_from_the_asking) {
    struct lease lease = {0};
    reach(&lease, 1, &three);
    lease_note_grant(&lease, 1, 1, 1200, 1500);
    lease_note_grant(&lease, 1, 1, 1300, 1500);
    lease_note_grant(&lease, 9, 1, 1300, 1500); /* no voter */
    lease_note_grant(&lease, 3, 1, 9000, 1500); /* never asked for */
    assert_int_equal(lease_update(&lease, 1500), 0);
    lease_note_grant(&lease, 2, 1, 1100, 1500);
    lease_note_grant(&lease, 2, 1, 1000, 1500); /* overtaken */
    assert_int_equal(lease_update(&lease, 1500), 1100 + LEASE_MS);
    lease_free(&lease);
}

TEST(a_grant_counts_only_once_the_workers_have_applied_its_epoch) {
    struct lease lease = {0};
    reach(&lease, 1, &three);
    lease_note_published(&lease, 2, &three);
    for (uint64_t voter = 1; voter <= 2; voter++) {
        lease_note_grant(&lease, voter, 1, 1000, 1100);
        lease_note_grant(&lease, voter, 2, 1100, 1100);
    }
    lease_note_applied(&lease, 3); /* never published */
    assert_int_equal(lease_update(&lease, 1100), 1000 + LEASE_MS);
    lease_note_applied(&lease, 2);
    assert_int_equal(lease_update(&lease, 1100), 1100 + LEASE_MS);
    assert_int_equal(lease.active.epoch, 2);
    lease_free(&lease);
}

TEST(a_change_of_voters_neither_drops_the_lease_nor_reports_the_epoch_early) {
    struct lease lease = {0};
    reach(&lease, 1, &(struct voter_set){1, {1}});
    lease_note_grant(&lease, 1, 1, 1000, 1000);
    lease_update(&lease, 1000);
    reach(&lease, 2, &(struct voter_set){2, {1, 2}});
    assert_int_equal(lease_update(&lease, 1010), 1000 + LEASE_MS);
    assert_int_equal(lease.active.epoch, 1);
    lease_note_grant(&lease, 2, 2, 1010, 1020);
    assert_int_equal(lease_update(&lease, 1020), 1000 + LEASE_MS);
    assert_int_equal(lease.active.epoch, 2);
    lease_free(&lease);
}

TEST(the_floor_waits_for_each_holder_to_catch_up_or_for_its_grant_to_end) {
    struct grants given = {0};
    grants_give(&given, 7, 1, 1000);
    grants_give(&given, 8, 1, 1000);
    grants_give(&given, 8, 2, 1100); /* a later grant does not end the earlier one */
    grants_raise(&given, 7, 2);
    assert_int_equal(grants_min_leased_epoch(&given, 2, 1000 + LEASE_MEMORY_MS), 1);
    assert_int_equal(grants_min_leased_epoch(&given, 2, 1001 + LEASE_MEMORY_MS), 2);
    grants_raise(&given, 8, LEASE_RELEASED);
    assert_int_equal(grants_min_leased_epoch(&given, 3, 1200), 2);
    grants_free(&given);
}

TEST(a_voter_that_cannot_remember_a_grant_refuses_it) {
    struct grants given = {0};
    uint64_t boot_id = 1;
    while (grants_give(&given, boot_id, 1, 1000)) assert_true(++boot_id < 10000);
    assert_true(grants_give(&given, 1, 1, 1000));
    assert_true(grants_give(&given, boot_id, 1, 1001 + LEASE_MEMORY_MS));
    grants_free(&given);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_lease_needs_a_majority_and_runs_from_the_asking),
        cmocka_unit_test(a_grant_counts_only_once_the_workers_have_applied_its_epoch),
        cmocka_unit_test(a_change_of_voters_neither_drops_the_lease_nor_reports_the_epoch_early),
        cmocka_unit_test(the_floor_waits_for_each_holder_to_catch_up_or_for_its_grant_to_end),
        cmocka_unit_test(a_voter_that_cannot_remember_a_grant_refuses_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
