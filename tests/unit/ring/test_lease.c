#include "ring/lease/lease.h"
#include "tests/unit/unit.h"

enum { LENGTH_MS = 600, MEMORY_MS = 660 };

static const struct voter_set three = {3, {1, 2, 3}};

static void reach(struct lease *lease, uint32_t epoch, const struct voter_set *voters) {
    lease_note_published(lease, epoch, voters);
    lease_note_applied(lease, epoch);
}

TEST(a_lease_needs_a_majority_and_runs_from_the_asking) {
    struct lease lease = {0};
    reach(&lease, 1, &three);
    lease_note_grant(&lease, 1, 1, 1200, LENGTH_MS, 1500);
    lease_note_grant(&lease, 1, 1, 1300, LENGTH_MS, 1500);
    lease_note_grant(&lease, 9, 1, 1300, LENGTH_MS, 1500); /* no voter */
    lease_note_grant(&lease, 3, 1, 9000, LENGTH_MS, 1500); /* never asked for */
    assert_int_equal(lease_update(&lease, 1500), 0);
    lease_note_grant(&lease, 2, 1, 1100, LENGTH_MS, 1500);
    lease_note_grant(&lease, 2, 1, 1000, LENGTH_MS, 1500); /* overtaken */
    assert_int_equal(lease_update(&lease, 1500), 1100 + LENGTH_MS);
    lease_free(&lease);
}

TEST(a_grant_counts_only_once_the_workers_have_applied_its_epoch) {
    struct lease lease = {0};
    reach(&lease, 1, &three);
    lease_note_published(&lease, 2, &three);
    for (uint64_t voter = 1; voter <= 2; voter++) {
        lease_note_grant(&lease, voter, 1, 1000, LENGTH_MS, 1100);
        lease_note_grant(&lease, voter, 2, 1100, LENGTH_MS, 1100);
    }
    lease_note_applied(&lease, 3); /* never published */
    assert_int_equal(lease_update(&lease, 1100), 1000 + LENGTH_MS);
    lease_note_applied(&lease, 2);
    assert_int_equal(lease_update(&lease, 1100), 1100 + LENGTH_MS);
    assert_int_equal(lease.active.epoch, 2);
    lease_free(&lease);
}

TEST(a_change_of_voters_neither_drops_the_lease_nor_reports_the_epoch_early) {
    struct lease lease = {0};
    reach(&lease, 1, &(struct voter_set){1, {1}});
    lease_note_grant(&lease, 1, 1, 1000, LENGTH_MS, 1000);
    lease_update(&lease, 1000);
    reach(&lease, 2, &(struct voter_set){2, {1, 2}});
    assert_int_equal(lease_update(&lease, 1010), 1000 + LENGTH_MS);
    assert_int_equal(lease.active.epoch, 1);
    lease_note_grant(&lease, 2, 2, 1010, LENGTH_MS, 1020);
    assert_int_equal(lease_update(&lease, 1020), 1000 + LENGTH_MS);
    assert_int_equal(lease.active.epoch, 2);
    lease_free(&lease);
}

TEST(the_floor_waits_for_each_holder_to_catch_up_or_for_its_grant_to_end) {
    struct grants given = {0};
    grants_give(&given, 7, 1, LENGTH_MS, 900);
    grants_give(&given, 8, 1, LENGTH_MS, 1000);
    grants_give(&given, 8, 1, 1, 1050);         /* a shorter grant does not end the earlier one */
    grants_give(&given, 8, 2, LENGTH_MS, 1100); /* nor does one of a later epoch */
    assert_int_equal(grants_reach_epoch_ms(&given, 1), 0);
    grants_raise(&given, 7, 2);
    assert_int_equal(grants_reach_epoch_ms(&given, 2), 1001 + MEMORY_MS);
    grants_raise(&given, 8, LEASE_RELEASED);
    assert_int_equal(grants_reach_epoch_ms(&given, 2), 0);
    assert_int_equal(grants_reach_epoch_ms(&given, 3), 901 + MEMORY_MS);
    grants_free(&given);
}

TEST(a_voter_with_a_fast_clock_forgets_no_grant_of_any_length_early) {
    for (uint32_t length_ms = 1; length_ms <= LEASE_LONGEST_MS; length_ms++) {
        struct grants given = {0};
        grants_give(&given, 7, 1, length_ms, 0);
        assert_true(10 * (grants_reach_epoch_ms(&given, 2) - 1) >= 11UL * length_ms);
        grants_free(&given);
    }
}

TEST(a_voter_that_cannot_remember_a_grant_refuses_it) {
    struct grants given = {0};
    uint64_t boot_id = 1;
    while (grants_give(&given, boot_id, 1, LENGTH_MS, 1000)) assert_true(++boot_id < 10000);
    assert_true(grants_give(&given, 1, 1, LENGTH_MS, 1000));
    assert_true(grants_give(&given, boot_id, 1, LENGTH_MS, 1001 + MEMORY_MS));
    grants_free(&given);
}

/* Asks a sole voter, which answers at once. */
static void renew(struct lease *lease, uint64_t now_ms) {
    lease_note_grant(lease, 1, 1, now_ms, lease_wanted_ms(lease), now_ms);
    lease_update(lease, now_ms);
}

TEST(a_lease_grows_by_what_a_renewal_was_short_of_and_shrinks_again) {
    struct lease lease = {0};
    reach(&lease, 1, &(struct voter_set){1, {1}});
    renew(&lease, 1000);
    renew(&lease, 1100);
    assert_int_equal(lease_wanted_ms(&lease), LEASE_SHORTEST_MS);
    renew(&lease, 1100 + LEASE_SHORTEST_MS + 10);
    assert_int_equal(lease_wanted_ms(&lease), LEASE_SHORTEST_MS + 10 + LEASE_SPARE_MS);
    renew(&lease, 2200);
    assert_int_equal(lease_wanted_ms(&lease), LEASE_LONGEST_MS);
    for (uint64_t now_ms = 2250; now_ms < 9000; now_ms += LEASE_ASK_MS) renew(&lease, now_ms);
    assert_int_equal(lease_wanted_ms(&lease), LEASE_SHORTEST_MS);
    renew(&lease, 20000); /* an outage */
    assert_int_equal(lease_wanted_ms(&lease), LEASE_SHORTEST_MS);
    lease_free(&lease);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_lease_needs_a_majority_and_runs_from_the_asking),
        cmocka_unit_test(a_grant_counts_only_once_the_workers_have_applied_its_epoch),
        cmocka_unit_test(a_change_of_voters_neither_drops_the_lease_nor_reports_the_epoch_early),
        cmocka_unit_test(the_floor_waits_for_each_holder_to_catch_up_or_for_its_grant_to_end),
        cmocka_unit_test(a_voter_with_a_fast_clock_forgets_no_grant_of_any_length_early),
        cmocka_unit_test(a_lease_grows_by_what_a_renewal_was_short_of_and_shrinks_again),
        cmocka_unit_test(a_voter_that_cannot_remember_a_grant_refuses_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
