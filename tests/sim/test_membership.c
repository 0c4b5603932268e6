/* Founding, identity and votes. */
#include "tests/sim/network.h"
#include "tests/sim/scale.h"
#include "tests/sim/scene.h"

static uint64_t cluster_id_of(const struct node *node) {
    return node->process->ring ? node->process->ring->cluster_id : 0;
}

static uint32_t count_running_voters(struct world *world) {
    uint32_t count = 0;
    FOR_EACH_NODE (node, world)
        count += node->process && scene_status_of(cluster_any(world), node).is_voter;
    return count;
}

static struct node *pick_voter(struct world *world) {
    struct node *node = world->nodes;
    while (!node->process || !scene_status_of(node, node).is_voter) node++;
    return node;
}

static struct world *create_world(uint64_t seed, uint32_t nodes) {
    struct world_config config = world_defaults(seed);
    config.nodes = nodes;
    return scene_create(&config);
}

TEST(a_node_that_restarts_at_once_is_not_taken_for_a_good_copy) {
    struct world *world = scene_found(1, 3, 2);
    scene_set_all(world->nodes);
    for (uint32_t i = 0; i < 3; i++) {
        struct node *node = &world->nodes[i];
        world->service = SERVICE_READS;
        process_end(node, END_KILLED);
        process_start(node);
        assert_int_equal(scene_count_hits(scene_other_than(node)), world->config.keys);
        scene_heal(world);
    }
}

/* The two sides of a split share one node, and each side with it is enough to found. */
TEST(a_founder_pledges_to_one_cluster_even_across_a_restart) {
    for (uint64_t seed = 0; seed < 20; seed++) {
        struct world *world = create_world(seed, 3);
        fault_cut(&world->nodes[0], &world->nodes[2], SECONDS(6));
        FOR_EACH_NODE (node, world) {
            node->expect = 2;
            process_start(node);
        }
        world_run(world, MS(world_below(world, 1500)));
        process_end(&world->nodes[1], END_KILLED);
        process_start(&world->nodes[1]);
        scene_heal(world);
    }
}

TEST(new_nodes_that_could_found_a_cluster_join_the_one_that_answers) {
    struct world *world = create_world(2, 5);
    cluster_found(world, 2);
    scene_set_all(world->nodes);
    for (uint32_t i = 2; i < 5; i++) {
        world->nodes[i].expect = 3;
        process_start(&world->nodes[i]);
    }
    scene_heal(world);
    assert_int_equal(scene_count_hits(&world->nodes[4]), world->config.keys);
}

TEST(another_clusters_node_on_a_members_address_merges_nothing) {
    struct world *world = create_world(3, 4);
    struct node *foreign = &world->nodes[3];
    foreign->expect = 1;
    process_start(foreign);
    scene_heal(world);
    process_end(foreign, END_KILLED);
    foreign->deployed = false;
    world->service = SERVICE_NONE;
    cluster_found(world, 3);
    scene_set_all(world->nodes);
    world->service = SERVICE_NONE;
    process_end(&world->nodes[2], END_POWER_CUT);
    network_swap(foreign, &world->nodes[2]);
    process_start(foreign);
    world_run(world, SECONDS(20));
    assert_int_not_equal(cluster_id_of(foreign), cluster_id_of(world->nodes));
    assert_int_equal(scene_status_of(world->nodes, foreign).node_id, 0);
    assert_int_equal(scene_status_of(foreign, world->nodes).node_id, 0);
    assert_int_equal(scene_count_hits(world->nodes), world->config.keys);
}

TEST(an_odd_number_of_nodes_vote_and_every_zone_has_one) {
    static const uint32_t voters[] = {0, 1, 1, 3, 3, 5, 5, 5};
    for (uint32_t nodes = 1; nodes < COUNT_OF(voters); nodes++) {
        struct world *world = create_world(nodes, nodes);
        FOR_EACH_NODE (node, world) node->zone = 1 + ((nodes - 1 - node->index) / 2);
        cluster_found(world, nodes);
        SCENE_AWAIT(world, count_running_voters(world) == voters[nodes], SECONDS(10));
        uint32_t zones = 0;
        FOR_EACH_NODE (node, world)
            if (scene_status_of(node, node).is_voter) zones |= 1U << node->zone;
        assert_int_equal(__builtin_popcount(zones), MIN_OF(voters[nodes], world->nodes[0].zone));
    }
}

TEST(a_lost_voter_is_replaced) {
    struct world *world = scene_found(4, 4, 2);
    scene_set_all(world->nodes);
    for (int lost = 0; lost < 2; lost++) {
        SCENE_AWAIT(world, count_running_voters(world) == 3, SECONDS(120));
        scene_heal(world);
        world->service = SERVICE_READS;
        process_end(pick_voter(world), END_POWER_CUT);
    }
    scene_heal(world);
    assert_int_equal(scene_count_hits(cluster_any(world)), world->config.keys);
}

TEST(voters_that_leave_hand_over_down_to_the_last_node) {
    struct world *world = scene_found(5, 5, 2);
    scene_set_all(world->nodes);
    while (cluster_count_running(world) > 1) {
        struct node *voter = pick_voter(world);
        voter->deployed = false;
        process_leave(voter);
        scene_heal(world);
    }
    assert_int_equal(scene_count_hits(cluster_any(world)), world->config.keys);
}

TEST(two_nodes_are_told_to_add_a_witness_and_with_one_survive_either_loss) {
    struct world *world = scene_found(6, 2, 2);
    SCENE_AWAIT(world, scene_logged(world, "--weight 0"), SECONDS(60));
    struct node *witness = &world->nodes[2];
    witness->weight = 0;
    process_start(witness);
    scene_set_all(world->nodes);
    for (uint32_t i = 0; i < 2; i++) {
        SCENE_AWAIT(world, count_running_voters(world) == 3, SECONDS(10));
        scene_heal(world);
        assert_int_equal(scene_status_of(witness, witness).in_sync, 0);
        world->service = SERVICE_READS;
        process_end(&world->nodes[i], END_KILLED);
        scene_heal(world);
        assert_int_equal(scene_count_hits(witness), world->config.keys);
        process_start(&world->nodes[i]);
    }
}

TEST(a_known_name_with_an_empty_directory_replaces_its_predecessor) {
    struct world *world = scene_found(7, 3, 2);
    struct node *node = &world->nodes[1];
    scene_set_all(node);
    world->service = SERVICE_READS;
    process_end(node, END_KILLED);
    fault_lose_disk(node);
    process_start(node);
    scene_heal(world);
    struct cluster_status *status = host_read_status(world->nodes);
    uint32_t known = status->node_count;
    free(status);
    assert_int_equal(known, 3);
    SCENE_AWAIT(world, count_running_voters(world) == 3, SECONDS(10));
    assert_int_equal(scene_count_hits(node), world->config.keys);
}

TEST(a_namesake_does_not_replace_a_node_that_still_answers) {
    struct world *world = scene_found(8, 3, 2);
    struct node *namesake = &world->nodes[3];
    scene_set_all(world->nodes);
    uint32_t epoch = scene_epoch(world->nodes);
    namesake->name = 1;
    namesake->may_be_refused = true;
    process_start(namesake);
    world_run(world, SECONDS(20));
    assert_int_equal(scene_epoch(world->nodes), epoch);
    assert_int_equal(scene_count_hits(&world->nodes[1]), world->config.keys);
}

TEST(a_node_with_other_settings_says_which_and_does_not_join) {
    struct world *world = scene_found(9, 3, 2);
    struct node *odd = &world->nodes[3];
    world->config.max_value_bytes++;
    odd->may_be_refused = true;
    process_start(odd);
    SCENE_AWAIT(world, !odd->process, SECONDS(10));
    assert_true(scene_logged(world, "-I"));
    scene_heal(world);
}

TEST(a_non_voter_sends_no_more_in_a_larger_cluster) {
    struct scale_report small = scale_measure(10, 64, false);
    struct scale_report large = scale_measure(40, 64, false);
    assert_string_equal(small.failure, "");
    assert_string_equal(large.failure, "");
    assert_true(small.non_voter.bytes > 0);
    assert_true(large.non_voter.bytes < 1.2 * small.non_voter.bytes);
    assert_true(large.non_voter.sends < 1.2 * small.non_voter.sends);
}

TEST(a_leader_that_loses_sight_of_both_copies_drops_neither) {
    struct world *world = scene_found(21, 5, 2);
    struct node *leader = cluster_leader(cluster_any(world));
    uint32_t key = scene_key_apart_from(leader);
    struct node *primary = cluster_holder(leader, key, 0);
    struct node *backup = cluster_holder(leader, key, 1);
    uint32_t value = scene_set(leader, key, 10, TTL_FOREVER);
    world->service = SERVICE_DATA;
    fault_cut(leader, primary, SECONDS(6));
    fault_cut(leader, backup, SECONDS(6));
    SCENE_AWAIT(world, scene_status_of(leader, backup).state == NODE_BENCHED, SECONDS(5));
    world_run(world, MS(500));
    assert_ptr_equal(cluster_holder(leader, key, 1), backup);
    process_end(primary, END_POWER_CUT);
    scene_heal(world);
    assert_int_equal(scene_get(leader, key), value);
}

int main(int count, char **arguments) {
    const struct CMUnitTest tests[] = {
        SCENE(a_leader_that_loses_sight_of_both_copies_drops_neither),
        SCENE(a_node_that_restarts_at_once_is_not_taken_for_a_good_copy),
        SCENE(a_founder_pledges_to_one_cluster_even_across_a_restart),
        SCENE(new_nodes_that_could_found_a_cluster_join_the_one_that_answers),
        SCENE(another_clusters_node_on_a_members_address_merges_nothing),
        SCENE(an_odd_number_of_nodes_vote_and_every_zone_has_one),
        SCENE(a_lost_voter_is_replaced),
        SCENE(voters_that_leave_hand_over_down_to_the_last_node),
        SCENE(two_nodes_are_told_to_add_a_witness_and_with_one_survive_either_loss),
        SCENE(a_known_name_with_an_empty_directory_replaces_its_predecessor),
        SCENE(a_namesake_does_not_replace_a_node_that_still_answers),
        SCENE(a_node_with_other_settings_says_which_and_does_not_join),
        SCENE(a_non_voter_sends_no_more_in_a_larger_cluster),
    };
    scene_read_arguments(count, arguments);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
