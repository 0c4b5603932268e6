/* What the agent promises its host and its operator. Times are the fleet's, not the machine's. */
#include "tests/unit/ring/fleet.h"
#include "tests/unit/unit.h"

static bool is_settled_after(const struct fleet_node *node, uint32_t epoch) {
    return node->ring->epoch > epoch && node->ring->previous == node->ring->current;
}

/* Fails if a running member is ever without a lease. */
static void run_leased(struct fleet *fleet, uint64_t duration_ms) {
    while (duration_ms--) {
        fleet_run(fleet, 1);
        for (const struct fleet_node *node = fleet->nodes; node < fleet->nodes + FLEET_MAX; node++)
            assert_true(!node->agent || node->lease_ms > fleet->now_ms);
    }
}

static void wipe(struct fleet_node *node) {
    fleet_node_kill(node);
    buffer_clear(&node->disk);
}

TEST(a_healthy_cluster_settles_an_epoch_in_a_few_round_trips) {
    struct fleet *fleet = fleet_found(5);
    fleet_run(fleet, 1000);
    struct fleet_node *node = fleet_follower(fleet);
    uint32_t epoch = node->ring->epoch;
    assert_null(fleet_node_command(node, ADMIN_DRAIN, node, 0));
    FLEET_AWAIT(fleet, is_settled_after(node, epoch), 16);
    fleet_destroy(fleet);
}

TEST(a_killed_node_is_never_shown_ok_and_the_others_keep_their_leases) {
    for (int leads = 0; leads < 2; leads++) {
        struct fleet *fleet = fleet_found(3);
        struct fleet_node *victim = leads ? fleet_leader(fleet) : fleet_follower(fleet);
        fleet_node_kill(victim);
        struct fleet_node *node = fleet_follower(fleet);
        assert_int_equal(fleet_node_status(node).state, CLUSTER_HEALING);
        assert_int_equal(fleet_node_status(node).nodes_up, 2);
        uint32_t epoch = node->ring->epoch;
        run_leased(fleet, 150); /* the dead node's lease may still run */
        assert_false(is_settled_after(node, epoch));
        run_leased(fleet, 600);
        assert_true(fleet_is_ok(fleet));
        assert_true(fleet_node_logged(node, "is down, with copies of"));
        fleet_destroy(fleet);
    }
}

TEST(slow_disks_cost_no_lease_and_still_elect_a_leader) {
    struct fleet *fleet = fleet_found(3);
    for (int i = 0; i < 3; i++) fleet->nodes[i].save_delay_ms = 900;
    assert_null(fleet_node_command(fleet->nodes, ADMIN_SET_COPIES, NULL, 3));
    run_leased(fleet, 10000);
    assert_true(fleet_is_ok(fleet));
    fleet_node_kill(fleet_leader(fleet));
    FLEET_AWAIT(fleet, fleet_is_ok(fleet), 30000);
    fleet_destroy(fleet);
}

TEST(a_leader_whose_disk_fails_hands_over) {
    struct fleet *fleet = fleet_found(3);
    struct fleet_node *node = fleet_leader(fleet);
    node->disk_fails = true;
    assert_null(fleet_node_command(node, ADMIN_SET_COPIES, NULL, 3));
    FLEET_AWAIT(fleet, fleet_leader(fleet) && fleet_leader(fleet) != node, 1000);
    node->disk_fails = false;
    FLEET_AWAIT(fleet, fleet_is_ok(fleet), 3000);
    fleet_destroy(fleet);
}

TEST(faults_that_gossip_cannot_see_bench_a_node_until_it_mends) {
    static const char *const reasons[] = {"has stalled", "cannot get a lease", "cannot reach it"};
    for (size_t fault = 0; fault < COUNT_OF(reasons); fault++) {
        struct fleet *fleet = fleet_found(3);
        struct fleet_node *leader = fleet_leader(fleet);
        struct fleet_node *node = fleet_follower(fleet);
        if (fault == 0) leader->stalled_boot_id = node->ring->members[node->ring->self].boot_id;
        node->is_wedged = fault == 1;
        node->is_deaf_to_streams = fault == 2;
        if (fault == 1) assert_null(fleet_node_command(leader, ADMIN_SET_COPIES, NULL, 3));
        FLEET_AWAIT(fleet, fleet_node_view_of(leader, node).state == NODE_BENCHED, 4000);
        assert_true(fleet_node_logged(leader, reasons[fault]));
        FLEET_AWAIT(fleet, fleet_node_view_of(leader, node).in_sync == 0, fault == 2 ? 3000 : 0);
        leader->stalled_boot_id = node->is_wedged = node->is_deaf_to_streams = false;
        FLEET_AWAIT(fleet, fleet_is_ok(fleet), 8000);
        assert_int_not_equal(fleet_node_view_of(leader, node).in_sync, 0);
        fleet_destroy(fleet);
    }
}

TEST(a_leader_that_leaves_hands_over_and_its_exit_holds_up_no_epoch) {
    struct fleet *fleet = fleet_found(4);
    struct fleet_node *node = fleet_leader(fleet);
    agent_leave(node->agent, fleet->now_ms);
    for (int waited_ms = 0; !agent_has_left(node->agent); waited_ms++) {
        assert_true(waited_ms < 1000);
        run_leased(fleet, 1);
    }
    assert_true(fleet_node_logged(node, "the hand-over is complete"));
    fleet_node_kill(node);
    FLEET_AWAIT(fleet, fleet_is_ok(fleet) && !fleet_node_view_of(fleet_leader(fleet), node).node_id,
                600);
    fleet_destroy(fleet);
}

TEST(a_voter_that_is_stopped_as_it_starts_still_hands_over_its_vote) {
    struct fleet *fleet = fleet_found(2);
    struct fleet_node *node = fleet_leader(fleet);
    fleet_node_kill(node);
    assert_null(fleet_node_start(node));
    fleet_run(fleet, 20);
    agent_leave(node->agent, fleet->now_ms);
    FLEET_AWAIT(fleet, agent_has_left(node->agent), 3000);
    fleet_node_kill(node);
    FLEET_AWAIT(fleet, fleet_is_ok(fleet), 3000);
    fleet_destroy(fleet);
}

TEST(nodes_that_all_leave_at_once_do_not_wait_for_each_other) {
    struct fleet *fleet = fleet_found(5);
    for (int i = 0; i < 5; i++) agent_leave(fleet->nodes[i].agent, fleet->now_ms);
    for (int i = 0; i < 5; i++) FLEET_AWAIT(fleet, agent_has_left(fleet->nodes[i].agent), 500);
    fleet_destroy(fleet);
}

TEST(a_hand_over_that_is_given_up_is_a_warning) {
    struct fleet *fleet = fleet_found(3);
    struct fleet_node *node = fleet->nodes;
    for (int i = 0; i < 3; i++) fleet->nodes[i].is_deaf_to_streams = true;
    agent_leave(node->agent, fleet->now_ms);
    FLEET_AWAIT(fleet, agent_has_left(node->agent), 4100);
    assert_true(fleet_node_logged(node, "warning: leaving the cluster: there is no quorum"));
    fleet_destroy(fleet);

    fleet = fleet_found(3);
    node = fleet->nodes;
    node->never_fills = true;
    agent_leave(node->agent, fleet->now_ms);
    FLEET_AWAIT(fleet, agent_has_left(node->agent), 21000);
    assert_true(
        fleet_node_logged(node, "warning: leaving the cluster: the hand-over makes no progress"));
    fleet_destroy(fleet);
}

TEST(lost_quorum_gives_advice_and_only_then_is_recovery_allowed) {
    struct fleet *fleet = fleet_found(3);
    struct fleet_node *node = fleet->nodes;
    uint64_t old_id = node->ring->cluster_id;
    assert_non_null(fleet_node_command(node, ADMIN_RECOVER, NULL, 0));
    fleet_node_kill(node + 1);
    fleet_node_kill(node + 2);
    FLEET_AWAIT(fleet, fleet_node_logged(node, "`warmring recover`"), 3000);
    assert_int_equal(fleet_node_status(node).state, CLUSTER_NO_QUORUM);
    assert_non_null(fleet_node_command(node, ADMIN_REMOVE, node + 1, 0));
    assert_null(fleet_node_command(node, ADMIN_RECOVER, NULL, 0));
    FLEET_AWAIT(fleet, fleet_is_ok(fleet), 3000);
    assert_int_not_equal(node->ring->cluster_id, old_id);
    /* The old majority comes back, and follows. */
    assert_null(fleet_node_start(node + 1));
    assert_null(fleet_node_start(node + 2));
    FLEET_AWAIT(fleet, fleet_is_ok(fleet), 5000);
    assert_int_equal(node[2].ring->cluster_id, node->ring->cluster_id);
    fleet_destroy(fleet);
}

static void expect_recovery_refused(struct fleet_node *node, const char *reason) {
    const char *refusal = fleet_node_command(node, ADMIN_RECOVER, NULL, 0);
    assert_non_null(refusal);
    assert_non_null(strstr(refusal, reason));
}

TEST(a_node_that_gets_only_datagrams_cannot_empty_a_healthy_cluster) {
    struct fleet *fleet = fleet_found(3);
    struct fleet_node *node = fleet_follower(fleet);
    node->is_deaf_to_streams = true;
    FLEET_AWAIT(
        fleet, fleet_node_status(node).state == CLUSTER_NO_QUORUM && node->lease_ms < fleet->now_ms,
        6000);
    expect_recovery_refused(node, "still has a quorum");
    fleet_destroy(fleet);
}

TEST(recovery_is_refused_while_the_voters_grant_a_lease) {
    struct fleet *fleet = fleet_found(3);
    for (int i = 0; i < 3; i++) fleet->nodes[i].is_deaf_to_streams = true;
    run_leased(fleet, 5000);
    assert_int_equal(fleet_node_status(fleet->nodes).state, CLUSTER_NO_QUORUM);
    expect_recovery_refused(fleet->nodes, "has a lease");
    fleet_destroy(fleet);
}

/* Raft's voters change before those of leases, so the founder can go on granting its own. */
TEST(a_lease_does_not_bar_recovery_from_a_loss_in_the_middle_of_a_change_of_voters) {
    bool was_leased = false;
    for (uint64_t delay_ms = 0; !was_leased; delay_ms++) {
        assert_true(delay_ms < 50);
        struct fleet *fleet = fleet_found(2);
        struct fleet_node *node = fleet_leader(fleet);
        struct fleet_node *other = fleet_follower(fleet);
        struct fleet_node *third = &fleet->nodes[2];
        assert_null(fleet_node_start(third));
        FLEET_AWAIT(fleet, fleet_node_view_of(node, third).state == NODE_UP, 3000);
        fleet_run(fleet, delay_ms);
        fleet_node_kill(other);
        fleet_node_kill(third);
        fleet_run(fleet, 3000);
        if (fleet_node_status(node).state == CLUSTER_NO_QUORUM) {
            was_leased = node->lease_ms > fleet->now_ms;
            assert_null(fleet_node_command(node, ADMIN_RECOVER, NULL, 0));
        }
        FLEET_AWAIT(fleet, fleet_is_ok(fleet), 3000);
        fleet_destroy(fleet);
    }
}

TEST(a_joiner_recovers_only_once_no_member_is_left) {
    struct fleet *fleet = fleet_found(3);
    struct fleet_node *joiner = &fleet->nodes[3];
    fleet_node_kill(&fleet->nodes[0]);
    fleet_node_kill(&fleet->nodes[1]);
    assert_null(fleet_node_start(joiner));
    fleet_run(fleet, 5000);
    assert_int_equal(fleet_node_status(joiner).state, CLUSTER_FORMING);
    expect_recovery_refused(joiner, "against n2");
    fleet_node_kill(&fleet->nodes[2]);
    assert_null(fleet_node_command(joiner, ADMIN_RECOVER, NULL, 0));
    FLEET_AWAIT(fleet, fleet_is_ok(fleet), 3000);
    fleet_destroy(fleet);
}

TEST(a_survivor_follows_replacements_that_founded_without_it) {
    struct fleet *fleet = fleet_found(3);
    fleet_node_kill(fleet->nodes);
    for (struct fleet_node *node = fleet->nodes + 1; node < fleet->nodes + 3; node++) wipe(node);
    for (struct fleet_node *node = fleet->nodes + 1; node < fleet->nodes + 3; node++) {
        node->config.expect = 2;
        assert_null(fleet_node_start(node));
    }
    FLEET_AWAIT(fleet, fleet_is_ok(fleet), 5000);
    assert_null(fleet_node_start(fleet->nodes));
    FLEET_AWAIT(fleet, fleet_is_ok(fleet), 10000);
    fleet_destroy(fleet);
}

TEST(a_survivor_does_not_follow_a_cluster_in_which_its_name_is_taken) {
    struct fleet *fleet = fleet_found(3);
    struct fleet_node *survivor = &fleet->nodes[3];
    uint64_t old_id = fleet->nodes->ring->cluster_id;
    survivor->config.profile = fleet->nodes->config.profile;
    buffer_append(&survivor->disk, buffer_data(&fleet->nodes->disk),
                  buffer_size(&fleet->nodes->disk));
    for (int i = 0; i < 3; i++) wipe(&fleet->nodes[i]);
    for (int i = 0; i < 3; i++) assert_null(fleet_node_start(&fleet->nodes[i]));
    FLEET_AWAIT(fleet, fleet_is_ok(fleet), 5000);
    /* Its namesake is heard last, once it has had no quorum for a while. */
    fleet_node_kill(fleet->nodes);
    assert_null(fleet_node_start(survivor));
    fleet_run(fleet, 3000);
    assert_int_equal(fleet_node_status(survivor).cluster_id, old_id);
    assert_null(fleet_node_start(fleet->nodes));
    fleet_run(fleet, 30000);
    assert_int_equal(fleet_node_status(survivor).cluster_id, old_id);
    fleet_destroy(fleet);
}

TEST(orders_are_checked_and_carried_out) {
    struct fleet *fleet = fleet_found(3);
    struct fleet_node *via = fleet_follower(fleet);
    struct fleet_node *leader = fleet_leader(fleet);
    assert_non_null(fleet_node_command(via, ADMIN_DRAIN, &fleet->nodes[4], 0));
    assert_non_null(fleet_node_command(via, ADMIN_REMOVE, leader, 0));
    assert_non_null(fleet_node_command(via, ADMIN_SET_COPIES, NULL, 0));
    assert_non_null(fleet_node_command(via, ADMIN_SET_COPIES, NULL, RING_MAX_COPIES + 1));
    assert_null(fleet_node_command(via, ADMIN_SET_COPIES, NULL, 3));
    fleet_run(fleet, 1);
    assert_null(
        fleet_node_command(via, ADMIN_SET_COPIES, NULL, 2)); /* seems done: 3 has yet to land */
    fleet_run(fleet, 500);
    assert_int_equal(fleet_node_status(via).settings.copies, 2);
    assert_null(fleet_node_command(via, ADMIN_DRAIN, leader, 0));
    FLEET_AWAIT(fleet, !fleet_node_view_of(via, leader).in_sync, 1000);
    assert_int_equal(fleet_node_view_of(via, leader).state, NODE_DRAINED);
    fleet_node_kill(leader);
    assert_null(fleet_node_command(via, ADMIN_SET_COPIES, NULL, 1)); /* outlives the election */
    FLEET_AWAIT(fleet, fleet_node_status(via).settings.copies == 1 && fleet_is_ok(fleet), 3000);
    assert_null(fleet_node_command(via, ADMIN_REMOVE, leader, 0));
    FLEET_AWAIT(fleet, !fleet_node_view_of(via, leader).node_id, 1000);
    /* It is taken back, undrained, although it still has the old --copies. */
    assert_null(fleet_node_start(leader));
    FLEET_AWAIT(fleet, fleet_is_ok(fleet) && fleet_node_view_of(via, leader).in_sync, 3000);
    assert_true(fleet_node_logged(leader, "--copies 2 is ignored"));
    fleet_destroy(fleet);
}

TEST(two_drains_at_once_leave_a_holder) {
    struct fleet *fleet = fleet_found(2);
    struct fleet_node *nodes = fleet->nodes;
    for (int i = 0; i < 2; i++)
        assert_null(fleet_node_command(&nodes[i], ADMIN_DRAIN, &nodes[i], 0));
    fleet_run(fleet, 3000);
    int drained = 0;
    for (int i = 0; i < 2; i++)
        drained += fleet_node_view_of(nodes, &nodes[i]).state == NODE_DRAINED;
    assert_int_equal(drained, 1);
    fleet_destroy(fleet);
}

TEST(ordering_the_present_number_of_copies_overrides_the_option_too) {
    struct fleet *fleet = fleet_found(3);
    struct fleet_node *odd = &fleet->nodes[3];
    assert_null(fleet_node_command(fleet_follower(fleet), ADMIN_SET_COPIES, NULL, 2));
    odd->config.settings.copies = 3;
    assert_null(fleet_node_start(odd));
    FLEET_AWAIT(fleet, fleet_node_logged(odd, "--copies 3 is ignored"), 3000);
    fleet_destroy(fleet);
}

TEST(an_order_that_seems_done_waits_for_a_leader) {
    struct fleet *fleet = fleet_found(3);
    struct fleet_node *via = fleet_follower(fleet);
    struct fleet_node *leader = fleet_leader(fleet);
    via->is_deaf_to_streams = true;
    assert_null(fleet_node_command(via, ADMIN_DRAIN, leader, 0));
    FLEET_AWAIT(fleet, !fleet_node_view_of(via, leader).is_leader, 1000);
    assert_int_equal(fleet_node_view_of(leader, leader).state, NODE_DRAINED);
    assert_null(fleet_node_command(via, ADMIN_UNDRAIN, leader, 0));
    fleet_run(fleet, 300);
    via->is_deaf_to_streams = false;
    FLEET_AWAIT(fleet, fleet_node_view_of(leader, leader).state == NODE_UP, 3000);
    fleet_destroy(fleet);
}

TEST(a_misfit_is_told_why_and_changes_no_epoch) {
    struct fleet *fleet = fleet_found(3);
    uint32_t epoch = fleet->nodes[0].ring->epoch;
    struct fleet_node *odd = &fleet->nodes[3];
    odd[0].config.settings.copies = 3;
    odd[1].config.settings.hash_tag = (struct hash_tag){'{', '}'};
    odd[2].config.profile = fleet->nodes[1].config.profile;
    static const char *const reasons[] = {"has --copies 3, but its cluster has --copies 2",
                                          "has --hash-tag {}, but its cluster has no --hash-tag",
                                          "is named n1: give each its own --name"};
    for (int i = 0; i < 3; i++) assert_null(fleet_node_start(odd + i));
    for (int i = 0; i < 3; i++) {
        FLEET_AWAIT(fleet, agent_fatal_error(odd[i].agent), 12000);
        assert_non_null(strstr(agent_fatal_error(odd[i].agent), reasons[i]));
    }
    assert_null(odd[1].ring); /* it would have sent keys to the wrong nodes */
    assert_int_equal(fleet->nodes[0].ring->epoch, epoch);
    fleet_destroy(fleet);
}

TEST(a_damaged_state_is_refused) {
    struct fleet *fleet = fleet_found(1);
    fleet_node_kill(fleet->nodes);
    fleet->nodes[0].disk.end--;
    assert_non_null(strstr(fleet_node_start(fleet->nodes), "damaged"));
    fleet_destroy(fleet);
}

/* Such a peer can ruin the cluster, but no node may stop, leak, or save what it cannot load. */
TEST(wrong_bytes_in_control_messages_crash_nobody) {
    for (uint64_t seed = 0; seed < 12; seed++) {
        struct fleet *fleet = fleet_found(4);
        fleet->random.state = seed + 1;
        fleet->mangled_per_thousand = 100;
        for (uint32_t round = 0; round < 12; round++) {
            struct fleet_node *node = &fleet->nodes[round % 4];
            fleet_node_command(node, ADMIN_SET_COPIES, NULL, 1 + round % 3);
            fleet_run(fleet, 600);
            (round % 5 == 4 ? wipe : fleet_node_kill)(node);
            assert_null(fleet_node_start(node));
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
        cmocka_unit_test(wrong_bytes_in_control_messages_crash_nobody),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
