#include "ring/placement/voter_choice.h"
#include "tests/unit/ring/history.h"
#include "tests/unit/unit.h"

/* One letter a member. These vote: v is up, V is down, l is leaving, L has left, R was removed, d
 * cannot save, w has weight 0. These do not: - is up, X is down, 0 has weight 0. */
static void assert_voters(const char *zones, const char *before, const char *after) {
    struct fsm fsm = history_found(zones, 2);
    struct cluster_map *map = fsm.current;
    struct voter_set expected = {0};
    bool cannot_save[RING_MAX_MEMBERS] = {0};
    map->voters = expected;
    for (uint32_t i = 0; zones[i]; i++) {
        struct member *member = &map->members[i];
        if (strchr("vVlLRdw", before[i])) voter_set_toggle(&map->voters, i + 1);
        if (strchr("VXLR", before[i])) member->up_since = 0;
        if (strchr("w0", before[i])) member->profile.weight = 0;
        if (before[i] == 'L') member->fault = FAULT_LEFT;
        member->leaving = strchr("lLR", before[i]) != NULL;
        cannot_save[i] = before[i] == 'd';
        if (after[i] == 'v') voter_set_toggle(&expected, i + 1);
    }
    struct voter_set wanted = voter_choice(map, cannot_save, 1);
    assert_true(voter_set_equal(&wanted, &expected));
    /* Once they are in place, no other leader would change them. */
    map->voters = wanted;
    for (uint32_t leader = 1; zones[leader - 1]; leader++) {
        wanted = voter_choice(map, cannot_save, leader);
        assert_true(voter_set_equal(&wanted, &expected));
    }
    fsm_free(&fsm);
}

TEST(one_three_or_five_vote_and_incumbents_stay) {
    assert_voters("--", "-v", "-v");
    assert_voters("----", "---v", "vv-v");
    assert_voters("-------", "----vvv", "vv--vvv");
}

TEST(voters_are_spread_so_that_a_zone_can_be_lost) {
    assert_voters("aaab", "vvv-", "vv-v");
    assert_voters("aaabbc", "vvv---", "vv-vvv");
    assert_voters("aaabc", "vvv--", "v--vv");
}

TEST(a_failed_voter_is_replaced_or_waited_for) {
    assert_voters("----", "vVv-", "v-vv");
    assert_voters("---", "vVv", "vvv");
    assert_voters("-----", "vVvvv", "v-vv-");
    assert_voters("---", "v-X", "v--");
    assert_voters("----", "vdv-", "v-vv");
    assert_voters("---", "vdv", "vvv");
}

TEST(a_voter_that_leaves_keeps_only_the_third_of_three_votes) {
    assert_voters("---", "vlv", "vvv");
    assert_voters("---", "vLv", "vvv");
    assert_voters("---", "vRv", "v--");
    assert_voters("----", "vlv-", "v-vv");
    assert_voters("---", "lVv", "--v");
    assert_voters("---", "lvl", "-v-");
    assert_voters("-----", "vlllv", "vv--v");
}

TEST(members_of_weight_0_are_never_the_majority) {
    assert_voters("-------", "vv-www0", "vvv----");
    assert_voters("-----", "vvwww", "vvv--");
    assert_voters("---", "vww", "v--");
    assert_voters("----", "vVww", "vvv-");
    assert_voters("aabcd", "vvwww", "vvv--");
    assert_voters("---", "www", "vvv");
}

TEST(a_witness_votes_for_a_zone_that_has_no_other_voter) {
    assert_voters("abc", "v-0", "vvv");
    assert_voters("aabbc", "vvv-0", "vvvvv");
    assert_voters("aabc", "vvv0", "v-vv");
    assert_voters("aabb", "vvv0", "vvv-");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_three_or_five_vote_and_incumbents_stay),
        cmocka_unit_test(voters_are_spread_so_that_a_zone_can_be_lost),
        cmocka_unit_test(a_failed_voter_is_replaced_or_waited_for),
        cmocka_unit_test(a_voter_that_leaves_keeps_only_the_third_of_three_votes),
        cmocka_unit_test(members_of_weight_0_are_never_the_majority),
        cmocka_unit_test(a_witness_votes_for_a_zone_that_has_no_other_voter),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
