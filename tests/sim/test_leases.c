/* The traps of voters that restart or change while a node is behind.
 *
 * The checker objects if a node has a lease while its workers lack an epoch that has settled. */
#include "replication/core/timers.h"
#include "ring/lease/lease.h"
#include "tests/sim/scene.h"

/* Runs until a grant that was given just now is forgotten. */
static void outlast_grants(struct world *world) {
    world_run(world, MS(LEASE_MEMORY_MS(LEASE_LONGEST_MS) + LEASE_ASK_MS));
}

/* The longest leases leave the most time for a trap to spring. */
static struct world *create_with_long_leases(uint64_t seed, uint32_t nodes) {
    struct world_config config = world_defaults(seed);
    config.nodes = nodes;
    struct world *world = scene_create(&config);
    FOR_EACH_NODE (node, world) node->has_fixed_leases = true;
    return world;
}

/* The voter helps to settle an epoch, and dies before it has saved that it applied it. So it starts
 * again in the straggler's epoch, in which the straggler still has its own grant. */
TEST(a_restarted_voter_grants_no_lease_on_what_it_saved) {
    struct world *world = create_with_long_leases(1, 3);
    cluster_found(world, 3);
    struct node *leader = cluster_leader(world->nodes);
    struct node *straggler = scene_other_than(leader);
    struct node *voter = scene_third(leader, straggler);
    uint32_t epoch = scene_epoch(leader);
    world->service = SERVICE_NONE;
    fault_wedge_workers(straggler, SECONDS(5));
    fault_isolate(straggler, SECONDS(5));
    outlast_grants(world);
    assert_null(host_give_command(leader, ADMIN_SET_COPIES, NULL, 3));
    SCENE_CATCH(world, scene_epoch(leader) > epoch, SECONDS(1));
    uint32_t entries = scene_count_log_entries(leader);
    SCENE_CATCH(world, scene_count_log_entries(leader) != entries, SECONDS(1));
    process_end(voter, END_KILLED);
    fault_mend(straggler, leader);
    SCENE_AWAIT(world, scene_has_settled(leader, epoch + 1), SECONDS(2));
    fault_cut(voter, leader, SECONDS(3));
    fault_mend(straggler, voter);
    process_start(voter);
    SCENE_AWAIT(world, scene_status_of(voter, straggler).state != NODE_DOWN,
                MS(LEASE_LONGEST_MS / 2));
    outlast_grants(world);
    scene_check(world);
    assert_int_equal(scene_epoch(voter), epoch);
    scene_heal(world);
}

/* The straggler's lease rests on its own grant and on one that the restart makes the voter forget.
 */
TEST(a_restarted_voter_settles_no_epoch_while_its_old_grants_may_count) {
    struct world *world = create_with_long_leases(2, 3);
    cluster_found(world, 3);
    struct node *leader = cluster_leader(world->nodes);
    struct node *straggler = scene_other_than(leader);
    struct node *voter = scene_third(leader, straggler);
    uint32_t next = scene_epoch(leader) + 1;
    world->service = SERVICE_NONE;
    fault_cut(straggler, leader, SECONDS(5));
    outlast_grants(world);
    assert_null(host_give_command(leader, ADMIN_SET_COPIES, NULL, 3));
    SCENE_AWAIT(world, scene_epoch(voter) == next, SECONDS(1));
    world_run(world, MS(LEASE_ASK_MS)); /* the voter tells the leader that it has moved on */
    fault_isolate(straggler, SECONDS(4));
    process_end(voter, END_KILLED);
    voter->has_fixed_leases = false;
    process_start(voter);
    SCENE_AWAIT(world, scene_epoch(voter) == next, SECONDS(1));
    assert_true(scene_has_lease(straggler));
    SCENE_AWAIT(world, scene_has_settled(leader, next), SECONDS(2));
    assert_false(scene_has_lease(straggler));
    scene_heal(world);
}

/* A witness in a new zone is to take the vote of one of two followers. The straggler's lease rests
 * on those two. If it is the one to lose its vote, the voters shrink to two, and otherwise grow to
 * four. Either way, enough of the new voters have given it no grant. */
TEST(a_change_of_voters_settles_on_the_floors_of_the_old_ones) {
    for (uint32_t follower = 0; follower < 2; follower++) {
        struct world *world = create_with_long_leases(3, 4);
        struct node *witness = &world->nodes[3];
        FOR_EACH_NODE (node, world) node->zone = node == witness ? 2 : 1;
        witness->weight = 0;
        cluster_found(world, 3);
        struct node *leader = cluster_leader(world->nodes);
        struct node *straggler = scene_other_than(leader);
        if (follower) straggler = scene_third(leader, straggler);
        uint32_t admission = scene_epoch(leader) + 1;
        world->service = SERVICE_NONE;
        fault_cut_one_way(straggler, leader, SECONDS(5));
        outlast_grants(world);
        process_start(witness);
        SCENE_CATCH(world, scene_epoch(straggler) == admission, SECONDS(2));
        fault_cut_one_way(leader, straggler, SECONDS(4));
        SCENE_CATCH(world, scene_epoch(leader) > admission, SECONDS(2));
        assert_true(scene_has_lease(straggler));
        SCENE_CATCH(world, scene_has_settled(leader, admission + 1), SECONDS(2));
        assert_false(scene_has_lease(straggler));
        assert_true(scene_status_of(leader, witness).is_voter ||
                    !scene_status_of(leader, straggler).is_voter);
        scene_heal(world);
    }
}

/* Any one node, or any two, are of the release that has only the longest leases. */
TEST(an_epoch_waits_for_a_lease_between_releases) {
    for (uint32_t fixed = 1; fixed < 7; fixed++) {
        struct world *world = create_with_long_leases(fixed, 3);
        FOR_EACH_NODE (node, world) node->has_fixed_leases = fixed >> node->index & 1;
        cluster_found(world, 3);
        struct node *leader = cluster_leader(world->nodes);
        struct node *straggler = scene_other_than(leader);
        uint32_t next = scene_epoch(leader) + 1;
        world->service = SERVICE_NONE;
        fault_isolate(straggler, SECONDS(2));
        assert_null(host_give_command(leader, ADMIN_SET_COPIES, NULL, 3));
        SCENE_CATCH(world, scene_has_settled(leader, next), SECONDS(1));
        assert_false(scene_has_lease(straggler));
        scene_heal(world);
    }
}

static void expect_unbroken_leases(struct world *world, uint64_t duration_ns) {
    for (uint64_t end_ns = world->now_ns + duration_ns; world->now_ns < end_ns;) {
        world_run(world, MS(2));
        FOR_EACH_NODE (node, world) assert_true(!node->process || scene_has_lease(node));
    }
}

TEST(a_lease_grows_with_the_round_trip_and_shrinks_again) {
    struct world *world = scene_found(4, 3, 2);
    struct node *node = scene_other_than(cluster_leader(world->nodes));
    uint64_t usual_ns = world->config.latency_ns;
    world->config.latency_ns = MS(100);
    world_run(world, SECONDS(2));
    uint32_t leased = 0;
    for (int i = 0; i < 1000; i++, world_run(world, MS(7))) leased += scene_has_lease(node);
    assert_in_range(leased, 970, 1000);
    world->config.latency_ns = usual_ns;
    expect_unbroken_leases(world, SECONDS(7));
    assert_true(node->process->lease_until_ms <= process_now_ms(node->process) + LEASE_SHORTEST_MS);
}

_Static_assert((int)DRAIN_MS + TICK_MS < LEASE_CATCH_UP_MS, "an epoch outwaits a drain");

TEST(a_primary_that_moves_finishes_a_write_that_outlasts_its_lease) {
    for (uint32_t trial = 0; trial < 4; trial++) {
        struct world_config config = world_defaults(trial);
        config.nodes = 2;
        config.latency_ns = MS(4);
        config.window_bytes = 16 << 10;
        config.max_value_bytes = 1 << 20;
        struct world *world = scene_create(&config);
        cluster_found(world, 2);
        struct node *primary = &world->nodes[trial % 2];
        uint32_t key = scene_key_led_by(primary);
        world_run(world, SECONDS(8)); /* for the shortest leases */
        uint64_t sent_ns = world->now_ns;
        const struct call *call =
            scene_send(primary, key, (struct request){.op = OP_SET, .value_size = 1000 << 10});
        host_give_command(primary, ADMIN_DRAIN, primary, 0);
        SCENE_AWAIT(world, call->answered_ns != NEVER, SECONDS(1));
        assert_int_equal(call->result.status, STATUS_OK);
        assert_true(call->answered_ns > sent_ns + MS(LEASE_MEMORY_MS(LEASE_SHORTEST_MS)));
    }
}

static bool was_benched(const struct node *node) {
    char line[32];
    snprintf(line, sizeof line, "node n%u is benched", node->index);
    return scene_logged(node->world, line);
}

/* Leases travel by UDP and Raft by TCP, so there is a leader to hear everyone's complaints. */
TEST(an_outage_of_all_leases_benches_one_node_at_most) {
    for (uint32_t trial = 0; trial < 24; trial++) {
        struct world *world = scene_found(trial, 3, 2);
        uint64_t outage_ns = SECONDS(3) + (trial * MS(170));
        world->service = SERVICE_NONE;
        FOR_EACH_NODE (node, world) fault_block_udp(node, outage_ns);
        world_run(world, outage_ns + SECONDS(5));
        uint32_t benched = 0;
        FOR_EACH_NODE (node, world) benched += was_benched(node);
        assert_in_range(benched, 0, 1);
        scene_heal(world);
    }
}

TEST(a_long_outage_of_all_leases_is_a_loss_of_quorum) {
    struct world *world = scene_found(6, 3, 2);
    world->service = SERVICE_NONE;
    FOR_EACH_NODE (node, world) fault_block_udp(node, SECONDS(12));
    world_run(world, SECONDS(10));
    FOR_EACH_NODE (node, world)
        if (node->process) assert_int_equal(scene_state(node), CLUSTER_NO_QUORUM);
    scene_heal(world);
}

TEST(a_node_that_alone_has_no_lease_is_benched) {
    for (uint32_t blocked = 0; blocked < 3; blocked++) {
        struct world *world = scene_found(5, 3, 2);
        world->service = SERVICE_DATA;
        fault_block_udp(&world->nodes[blocked], SECONDS(8));
        SCENE_AWAIT(world, was_benched(&world->nodes[blocked]), SECONDS(4));
        scene_heal(world);
    }
}

int main(int count, char **arguments) {
    const struct CMUnitTest tests[] = {
        SCENE(a_restarted_voter_grants_no_lease_on_what_it_saved),
        SCENE(a_restarted_voter_settles_no_epoch_while_its_old_grants_may_count),
        SCENE(a_change_of_voters_settles_on_the_floors_of_the_old_ones),
        SCENE(an_epoch_waits_for_a_lease_between_releases),
        SCENE(a_lease_grows_with_the_round_trip_and_shrinks_again),
        SCENE(a_primary_that_moves_finishes_a_write_that_outlasts_its_lease),
        SCENE(an_outage_of_all_leases_benches_one_node_at_most),
        SCENE(a_long_outage_of_all_leases_is_a_loss_of_quorum),
        SCENE(a_node_that_alone_has_no_lease_is_benched),
    };
    scene_read_arguments(count, arguments);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
