/* What the agent promises its host and its operator. Times are the fleet's, not the machine's. */
#include "tests/unit/ring/fleet.h"
#include "tests/unit/unit.h"

static bool is_settled_after(const struct ship *ship, uint32_t epoch) {
    return ship->ring->epoch > epoch && ship->ring->previous == ship->ring->current;
}

/* Fails if a running member is ever without a lease. */
static void run_leased(struct fleet *fleet, uint64_t duration_ms) {
    while (duration_ms--) {
        fleet_run(fleet, 1);
        for (const struct ship *ship = fleet->ships; ship < fleet->ships + FLEET_MAX; ship++)
            assert_true(!ship->agent || ship->lease_ms > fleet->now_ms);
    }
}

static void wipe(struct ship *ship) {
    ship_kill(ship);
    buffer_clear(&ship->disk);
}

TEST(a_healthy_cluster_settles_an_epoch_in_a_few_round_trips) {
    struct fleet *fleet = fleet_found(5);
    fleet_run(fleet, 1000);
    struct ship *ship = fleet_follower(fleet);
    uint32_t epoch = ship->ring->epoch;
    assert_null(ship_order(ship, ADMIN_DRAIN, ship, 0));
    FLEET_AWAIT(fleet, is_settled_after(ship, epoch), 16);
    fleet_destroy(fleet);
}

TEST(a_killed_node_is_never_shown_ok_and_the_others_keep_their_leases) {
    for (int leads = 0; leads < 2; leads++) {
        struct fleet *fleet = fleet_found(3);
        struct ship *victim = leads ? fleet_leader(fleet) : fleet_follower(fleet);
        ship_kill(victim);
        struct ship *ship = fleet_follower(fleet);
        assert_int_equal(ship_status(ship).state, CLUSTER_HEALING);
        assert_int_equal(ship_status(ship).nodes_up, 2);
        uint32_t epoch = ship->ring->epoch;
        run_leased(fleet, 700); /* the dead node's lease may still run */
        assert_false(is_settled_after(ship, epoch));
        run_leased(fleet, 600);
        assert_true(fleet_is_ok(fleet));
        assert_true(ship_logged(ship, "is down, with copies of"));
        fleet_destroy(fleet);
    }
}

TEST(slow_disks_cost_no_lease_and_still_elect_a_leader) {
    struct fleet *fleet = fleet_found(3);
    for (int i = 0; i < 3; i++) fleet->ships[i].save_delay_ms = 900;
    assert_null(ship_order(fleet->ships, ADMIN_SET_COPIES, NULL, 3));
    run_leased(fleet, 10000);
    assert_true(fleet_is_ok(fleet));
    ship_kill(fleet_leader(fleet));
    FLEET_AWAIT(fleet, fleet_is_ok(fleet), 30000);
    fleet_destroy(fleet);
}

TEST(a_leader_whose_disk_fails_hands_over) {
    struct fleet *fleet = fleet_found(3);
    struct ship *ship = fleet_leader(fleet);
    ship->disk_fails = true;
    assert_null(ship_order(ship, ADMIN_SET_COPIES, NULL, 3));
    FLEET_AWAIT(fleet, fleet_leader(fleet) && fleet_leader(fleet) != ship, 1000);
    ship->disk_fails = false;
    FLEET_AWAIT(fleet, fleet_is_ok(fleet), 3000);
    fleet_destroy(fleet);
}

TEST(faults_that_gossip_cannot_see_bench_a_node_until_it_mends) {
    static const char *const reasons[] = {"has stalled", "cannot get a lease", "cannot reach it"};
    for (size_t fault = 0; fault < COUNT_OF(reasons); fault++) {
        struct fleet *fleet = fleet_found(3);
        struct ship *leader = fleet_leader(fleet);
        struct ship *ship = fleet_follower(fleet);
        if (fault == 0) leader->stalled_boot_id = ship->ring->members[ship->ring->self].boot_id;
        ship->is_wedged = fault == 1;
        ship->is_deaf_to_streams = fault == 2;
        if (fault == 1) assert_null(ship_order(leader, ADMIN_SET_COPIES, NULL, 3));
        FLEET_AWAIT(fleet, ship_view_of(leader, ship).state == NODE_BENCHED, 4000);
        assert_true(ship_logged(leader, reasons[fault]));
        FLEET_AWAIT(fleet, ship_view_of(leader, ship).in_sync == 0, fault == 2 ? 3000 : 0);
        leader->stalled_boot_id = ship->is_wedged = ship->is_deaf_to_streams = false;
        FLEET_AWAIT(fleet, fleet_is_ok(fleet), 8000);
        assert_int_not_equal(ship_view_of(leader, ship).in_sync, 0);
        fleet_destroy(fleet);
    }
}

TEST(a_leader_that_leaves_hands_over_and_its_exit_holds_up_no_epoch) {
    struct fleet *fleet = fleet_found(4);
    struct ship *ship = fleet_leader(fleet);
    agent_leave(ship->agent, fleet->now_ms);
    for (int waited_ms = 0; !agent_has_left(ship->agent); waited_ms++) {
        assert_true(waited_ms < 1000);
        run_leased(fleet, 1);
    }
    assert_true(ship_logged(ship, "the hand-over is complete"));
    ship_kill(ship);
    FLEET_AWAIT(fleet, fleet_is_ok(fleet) && !ship_view_of(fleet_leader(fleet), ship).node_id, 600);
    fleet_destroy(fleet);
}

TEST(a_voter_that_is_stopped_as_it_starts_still_hands_over_its_vote) {
    struct fleet *fleet = fleet_found(2);
    struct ship *ship = fleet_leader(fleet);
    ship_kill(ship);
    assert_null(ship_start(ship));
    fleet_run(fleet, 20);
    agent_leave(ship->agent, fleet->now_ms);
    FLEET_AWAIT(fleet, agent_has_left(ship->agent), 3000);
    ship_kill(ship);
    FLEET_AWAIT(fleet, fleet_is_ok(fleet), 3000);
    fleet_destroy(fleet);
}

TEST(nodes_that_all_leave_at_once_do_not_wait_for_each_other) {
    struct fleet *fleet = fleet_found(5);
    for (int i = 0; i < 5; i++) agent_leave(fleet->ships[i].agent, fleet->now_ms);
    for (int i = 0; i < 5; i++) FLEET_AWAIT(fleet, agent_has_left(fleet->ships[i].agent), 500);
    fleet_destroy(fleet);
}

TEST(a_hand_over_that_is_given_up_is_a_warning) {
    struct fleet *fleet = fleet_found(3);
    struct ship *ship = fleet->ships;
    for (int i = 0; i < 3; i++) fleet->ships[i].is_deaf_to_streams = true;
    agent_leave(ship->agent, fleet->now_ms);
    FLEET_AWAIT(fleet, agent_has_left(ship->agent), 4100);
    assert_true(ship_logged(ship, "warning: leaving the cluster: there is no quorum"));
    fleet_destroy(fleet);

    fleet = fleet_found(3);
    ship = fleet->ships;
    ship->never_fills = true;
    agent_leave(ship->agent, fleet->now_ms);
    FLEET_AWAIT(fleet, agent_has_left(ship->agent), 21000);
    assert_true(ship_logged(ship, "warning: leaving the cluster: the hand-over makes no progress"));
    fleet_destroy(fleet);
}

TEST(lost_quorum_gives_advice_and_only_then_is_recovery_allowed) {
    struct fleet *fleet = fleet_found(3);
    struct ship *ship = fleet->ships;
    uint64_t old_id = ship->ring->cluster_id;
    assert_non_null(ship_order(ship, ADMIN_RECOVER, NULL, 0));
    ship_kill(ship + 1);
    ship_kill(ship + 2);
    FLEET_AWAIT(fleet, ship_logged(ship, "`warmring recover`"), 3000);
    assert_int_equal(ship_status(ship).state, CLUSTER_NO_QUORUM);
    assert_non_null(ship_order(ship, ADMIN_REMOVE, ship + 1, 0));
    assert_null(ship_order(ship, ADMIN_RECOVER, NULL, 0));
    FLEET_AWAIT(fleet, fleet_is_ok(fleet), 3000);
    assert_int_not_equal(ship->ring->cluster_id, old_id);
    /* The old majority comes back, and follows. */
    assert_null(ship_start(ship + 1));
    assert_null(ship_start(ship + 2));
    FLEET_AWAIT(fleet, fleet_is_ok(fleet), 5000);
    assert_int_equal(ship[2].ring->cluster_id, ship->ring->cluster_id);
    fleet_destroy(fleet);
}

static void expect_recovery_refused(struct ship *ship, const char *reason) {
    const char *refusal = ship_order(ship, ADMIN_RECOVER, NULL, 0);
    assert_non_null(refusal);
    assert_non_null(strstr(refusal, reason));
}

TEST(a_node_that_gets_only_datagrams_cannot_empty_a_healthy_cluster) {
    struct fleet *fleet = fleet_found(3);
    struct ship *ship = fleet_follower(fleet);
    ship->is_deaf_to_streams = true;
    FLEET_AWAIT(fleet,
                ship_status(ship).state == CLUSTER_NO_QUORUM && ship->lease_ms < fleet->now_ms,
                6000);
    expect_recovery_refused(ship, "still has a quorum");
    fleet_destroy(fleet);
}

TEST(recovery_is_refused_while_the_voters_grant_a_lease) {
    struct fleet *fleet = fleet_found(3);
    for (int i = 0; i < 3; i++) fleet->ships[i].is_deaf_to_streams = true;
    run_leased(fleet, 5000);
    assert_int_equal(ship_status(fleet->ships).state, CLUSTER_NO_QUORUM);
    expect_recovery_refused(fleet->ships, "has a lease");
    fleet_destroy(fleet);
}

/* Raft's voters change before those of leases, so the founder can go on granting its own. */
TEST(a_lease_does_not_bar_recovery_from_a_loss_in_the_middle_of_a_change_of_voters) {
    bool was_leased = false;
    for (uint64_t delay_ms = 0; !was_leased; delay_ms++) {
        assert_true(delay_ms < 50);
        struct fleet *fleet = fleet_found(2);
        struct ship *ship = fleet_leader(fleet);
        struct ship *other = fleet_follower(fleet);
        struct ship *third = &fleet->ships[2];
        assert_null(ship_start(third));
        FLEET_AWAIT(fleet, ship_view_of(ship, third).state == NODE_UP, 3000);
        fleet_run(fleet, delay_ms);
        ship_kill(other);
        ship_kill(third);
        fleet_run(fleet, 3000);
        if (ship_status(ship).state == CLUSTER_NO_QUORUM) {
            was_leased = ship->lease_ms > fleet->now_ms;
            assert_null(ship_order(ship, ADMIN_RECOVER, NULL, 0));
        }
        FLEET_AWAIT(fleet, fleet_is_ok(fleet), 3000);
        fleet_destroy(fleet);
    }
}

TEST(a_joiner_recovers_only_once_no_member_is_left) {
    struct fleet *fleet = fleet_found(3);
    struct ship *joiner = &fleet->ships[3];
    ship_kill(&fleet->ships[0]);
    ship_kill(&fleet->ships[1]);
    assert_null(ship_start(joiner));
    fleet_run(fleet, 5000);
    assert_int_equal(ship_status(joiner).state, CLUSTER_FORMING);
    expect_recovery_refused(joiner, "against n2");
    ship_kill(&fleet->ships[2]);
    assert_null(ship_order(joiner, ADMIN_RECOVER, NULL, 0));
    FLEET_AWAIT(fleet, fleet_is_ok(fleet), 3000);
    fleet_destroy(fleet);
}

TEST(a_survivor_follows_replacements_that_founded_without_it) {
    struct fleet *fleet = fleet_found(3);
    ship_kill(fleet->ships);
    for (struct ship *ship = fleet->ships + 1; ship < fleet->ships + 3; ship++) wipe(ship);
    for (struct ship *ship = fleet->ships + 1; ship < fleet->ships + 3; ship++) {
        ship->config.expect = 2;
        assert_null(ship_start(ship));
    }
    FLEET_AWAIT(fleet, fleet_is_ok(fleet), 5000);
    assert_null(ship_start(fleet->ships));
    FLEET_AWAIT(fleet, fleet_is_ok(fleet), 10000);
    fleet_destroy(fleet);
}

TEST(a_survivor_does_not_follow_a_cluster_in_which_its_name_is_taken) {
    struct fleet *fleet = fleet_found(3);
    struct ship *survivor = &fleet->ships[3];
    uint64_t old_id = fleet->ships->ring->cluster_id;
    survivor->config.profile = fleet->ships->config.profile;
    buffer_append(&survivor->disk, buffer_data(&fleet->ships->disk),
                  buffer_size(&fleet->ships->disk));
    for (int i = 0; i < 3; i++) wipe(&fleet->ships[i]);
    for (int i = 0; i < 3; i++) assert_null(ship_start(&fleet->ships[i]));
    FLEET_AWAIT(fleet, fleet_is_ok(fleet), 5000);
    /* Its namesake is heard last, once it has had no quorum for a while. */
    ship_kill(fleet->ships);
    assert_null(ship_start(survivor));
    fleet_run(fleet, 3000);
    assert_int_equal(ship_status(survivor).cluster_id, old_id);
    assert_null(ship_start(fleet->ships));
    fleet_run(fleet, 30000);
    assert_int_equal(ship_status(survivor).cluster_id, old_id);
    fleet_destroy(fleet);
}

TEST(orders_are_checked_and_carried_out) {
    struct fleet *fleet = fleet_found(3);
    struct ship *via = fleet_follower(fleet);
    struct ship *leader = fleet_leader(fleet);
    assert_non_null(ship_order(via, ADMIN_DRAIN, &fleet->ships[4], 0));
    assert_non_null(ship_order(via, ADMIN_REMOVE, leader, 0));
    assert_non_null(ship_order(via, ADMIN_SET_COPIES, NULL, 0));
    assert_non_null(ship_order(via, ADMIN_SET_COPIES, NULL, RING_MAX_COPIES + 1));
    assert_null(ship_order(via, ADMIN_SET_COPIES, NULL, 3));
    fleet_run(fleet, 1);
    assert_null(ship_order(via, ADMIN_SET_COPIES, NULL, 2)); /* seems done: 3 has yet to land */
    fleet_run(fleet, 500);
    assert_int_equal(ship_status(via).settings.copies, 2);
    assert_null(ship_order(via, ADMIN_DRAIN, leader, 0));
    FLEET_AWAIT(fleet, !ship_view_of(via, leader).in_sync, 1000);
    assert_int_equal(ship_view_of(via, leader).state, NODE_DRAINED);
    ship_kill(leader);
    assert_null(ship_order(via, ADMIN_SET_COPIES, NULL, 1)); /* outlives the election */
    FLEET_AWAIT(fleet, ship_status(via).settings.copies == 1 && fleet_is_ok(fleet), 3000);
    assert_null(ship_order(via, ADMIN_REMOVE, leader, 0));
    FLEET_AWAIT(fleet, !ship_view_of(via, leader).node_id, 1000);
    /* It is taken back, undrained, although it still has the old --copies. */
    assert_null(ship_start(leader));
    FLEET_AWAIT(fleet, fleet_is_ok(fleet) && ship_view_of(via, leader).in_sync, 3000);
    assert_true(ship_logged(leader, "--copies 2 is ignored"));
    fleet_destroy(fleet);
}

TEST(two_drains_at_once_leave_a_holder) {
    struct fleet *fleet = fleet_found(2);
    struct ship *ships = fleet->ships;
    for (int i = 0; i < 2; i++) assert_null(ship_order(&ships[i], ADMIN_DRAIN, &ships[i], 0));
    fleet_run(fleet, 3000);
    int drained = 0;
    for (int i = 0; i < 2; i++) drained += ship_view_of(ships, &ships[i]).state == NODE_DRAINED;
    assert_int_equal(drained, 1);
    fleet_destroy(fleet);
}

TEST(ordering_the_present_number_of_copies_overrides_the_option_too) {
    struct fleet *fleet = fleet_found(3);
    struct ship *odd = &fleet->ships[3];
    assert_null(ship_order(fleet_follower(fleet), ADMIN_SET_COPIES, NULL, 2));
    odd->config.settings.copies = 3;
    assert_null(ship_start(odd));
    FLEET_AWAIT(fleet, ship_logged(odd, "--copies 3 is ignored"), 3000);
    fleet_destroy(fleet);
}

TEST(an_order_that_seems_done_waits_for_a_leader) {
    struct fleet *fleet = fleet_found(3);
    struct ship *via = fleet_follower(fleet);
    struct ship *leader = fleet_leader(fleet);
    via->is_deaf_to_streams = true;
    assert_null(ship_order(via, ADMIN_DRAIN, leader, 0));
    FLEET_AWAIT(fleet, !ship_view_of(via, leader).is_leader, 1000);
    assert_int_equal(ship_view_of(leader, leader).state, NODE_DRAINED);
    assert_null(ship_order(via, ADMIN_UNDRAIN, leader, 0));
    fleet_run(fleet, 300);
    via->is_deaf_to_streams = false;
    FLEET_AWAIT(fleet, ship_view_of(leader, leader).state == NODE_UP, 3000);
    fleet_destroy(fleet);
}

TEST(a_misfit_is_told_why_and_changes_no_epoch) {
    struct fleet *fleet = fleet_found(3);
    uint32_t epoch = fleet->ships[0].ring->epoch;
    struct ship *odd = &fleet->ships[3];
    odd[0].config.settings.copies = 3;
    odd[1].config.settings.hash_tag = (struct hash_tag){'{', '}'};
    odd[2].config.profile = fleet->ships[1].config.profile;
    static const char *const reasons[] = {"has --copies 3, but its cluster has --copies 2",
                                          "has --hash-tag {}, but its cluster has no --hash-tag",
                                          "is named n1: give each its own --name"};
    for (int i = 0; i < 3; i++) assert_null(ship_start(odd + i));
    for (int i = 0; i < 3; i++) {
        FLEET_AWAIT(fleet, agent_fatal_error(odd[i].agent), 12000);
        assert_non_null(strstr(agent_fatal_error(odd[i].agent), reasons[i]));
    }
    assert_null(odd[1].ring); /* it would have sent keys to the wrong nodes */
    assert_int_equal(fleet->ships[0].ring->epoch, epoch);
    fleet_destroy(fleet);
}

TEST(a_damaged_state_is_refused) {
    struct fleet *fleet = fleet_found(1);
    ship_kill(fleet->ships);
    fleet->ships[0].disk.end--;
    assert_non_null(strstr(ship_start(fleet->ships), "damaged"));
    fleet_destroy(fleet);
}

/* Such a peer can ruin the cluster, but no node may stop, leak, or save what it cannot load. */
TEST(wrong_bytes_under_a_right_checksum_crash_nobody) {
    for (uint64_t seed = 0; seed < 12; seed++) {
        struct fleet *fleet = fleet_found(4);
        fleet->random.state = seed + 1;
        fleet->mangled_per_thousand = 100;
        for (uint32_t round = 0; round < 12; round++) {
            struct ship *ship = &fleet->ships[round % 4];
            ship_order(ship, ADMIN_SET_COPIES, NULL, 1 + round % 3);
            fleet_run(fleet, 600);
            (round % 5 == 4 ? wipe : ship_kill)(ship);
            assert_null(ship_start(ship));
        }
        fleet_destroy(fleet);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_healthy_cluster_settles_an_epoch_in_a_few_round_trips),
        cmocka_unit_test(a_killed_node_is_never_shown_ok_and_the_others_keep_their_leases),
        cmocka_unit_test(slow_disks_cost_no_lease_and_still_elect_a_leader),
        cmocka_unit_test(a_leader_whose_disk_fails_hands_over),
        cmocka_unit_test(faults_that_gossip_cannot_see_bench_a_node_until_it_mends),
        cmocka_unit_test(a_leader_that_leaves_hands_over_and_its_exit_holds_up_no_epoch),
        cmocka_unit_test(a_voter_that_is_stopped_as_it_starts_still_hands_over_its_vote),
        cmocka_unit_test(nodes_that_all_leave_at_once_do_not_wait_for_each_other),
        cmocka_unit_test(a_hand_over_that_is_given_up_is_a_warning),
        cmocka_unit_test(lost_quorum_gives_advice_and_only_then_is_recovery_allowed),
        cmocka_unit_test(a_node_that_gets_only_datagrams_cannot_empty_a_healthy_cluster),
        cmocka_unit_test(recovery_is_refused_while_the_voters_grant_a_lease),
        cmocka_unit_test(
            a_lease_does_not_bar_recovery_from_a_loss_in_the_middle_of_a_change_of_voters),
        cmocka_unit_test(a_joiner_recovers_only_once_no_member_is_left),
        cmocka_unit_test(a_survivor_follows_replacements_that_founded_without_it),
        cmocka_unit_test(a_survivor_does_not_follow_a_cluster_in_which_its_name_is_taken),
        cmocka_unit_test(orders_are_checked_and_carried_out),
        cmocka_unit_test(two_drains_at_once_leave_a_holder),
        cmocka_unit_test(ordering_the_present_number_of_copies_overrides_the_option_too),
        cmocka_unit_test(an_order_that_seems_done_waits_for_a_leader),
        cmocka_unit_test(a_misfit_is_told_why_and_changes_no_epoch),
        cmocka_unit_test(a_damaged_state_is_refused),
        cmocka_unit_test(wrong_bytes_under_a_right_checksum_crash_nobody),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
