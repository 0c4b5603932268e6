/* Nodes that answer at an address, and are not to be joined or cannot be talked to. */
#include "tests/sim/network.h"
#include "tests/sim/scene.h"

/* Machines 0 to 3 are one cluster. The new one has its own --join. */
TEST(a_new_cluster_is_not_absorbed_by_one_that_once_had_its_address) {
    for (uint32_t trial = 0; trial < 8; trial++) {
        struct world_config config = world_defaults(trial);
        config.nodes = 7;
        config.agents_only = true;
        struct world *world = scene_create(&config);
        cluster_found(world, 4);
        struct node *gone = &world->nodes[3];
        struct node *fresh = &world->nodes[4];
        uint32_t founders = trial % 2 ? 3 : 1;
        world->service = SERVICE_NONE;
        process_end(gone, END_POWER_CUT);
        gone->deployed = false;
        world_run(world, trial < 4 ? MS(1) : SECONDS(5));
        network_swap(gone, fresh);
        world->may_fork = true;
        for (uint32_t i = 0; i < founders; i++) {
            fresh[i].join_list = 1;
            fresh[i].expect = founders;
            fresh[i].deployed = true;
        }
        for (uint32_t i = 0; i < founders; i++) {
            process_start(&fresh[i]);
            world_run(world, MS(trial % 4 < 2 ? 50 : 1000));
        }
        SCENE_AWAIT(world, host_read_summary(fresh).state == CLUSTER_OK, SECONDS(10));
        world_run(world, SECONDS(10));
        assert_int_equal(host_read_summary(fresh).nodes_up, founders);
        assert_int_equal(host_read_summary(world->nodes).nodes_up, 3);
    }
}

TEST(a_node_without_quorum_does_not_move_to_a_cluster_that_only_has_its_voters_names) {
    struct world_config config = world_defaults(1);
    config.nodes = 5;
    config.agents_only = true;
    struct world *world = scene_create(&config);
    cluster_found(world, 3);
    uint64_t cluster_id = host_read_summary(world->nodes).cluster_id;
    world->service = SERVICE_NONE;
    world->may_fork = true;
    for (uint32_t i = 1; i < 3; i++) {
        struct node *namesake = &world->nodes[i + 2];
        process_end(&world->nodes[i], END_POWER_CUT);
        world->nodes[i].deployed = false;
        network_swap(&world->nodes[i], namesake);
        namesake->name = i;
        namesake->join_list = 1;
        namesake->expect = 2;
        namesake->deployed = true;
    }
    for (uint32_t i = 3; i < 5; i++) process_start(&world->nodes[i]);
    world_run(world, SECONDS(30));
    assert_int_equal(host_read_summary(&world->nodes[3]).state, CLUSTER_OK);
    assert_int_equal(host_read_summary(&world->nodes[3]).nodes_up, 2);
    assert_int_equal(host_read_summary(world->nodes).cluster_id, cluster_id);
}

/* --join lists only the first nine. */
TEST(founders_that_no_join_address_names_still_make_one_cluster) {
    for (uint32_t trial = 0; trial < 10; trial++) {
        struct world_config config = world_defaults(trial);
        config.nodes = 24;
        config.agents_only = true;
        struct world *world = scene_create(&config);
        FOR_EACH_NODE (node, world) node->deployed = true;
        FOR_EACH_NODE (node, world) {
            node->expect = 13;
            process_start(node);
        }
        scene_heal(world);
    }
}

static void assert_recovery_refused(struct node *node, enum obstacle obstacle, const char *cause) {
    struct world *world = node->world;
    SCENE_AWAIT(world, scene_state(node) == CLUSTER_NO_QUORUM, SECONDS(15));
    for (int second = 0; second < 15; second++) {
        const char *refusal = host_give_command(node, ADMIN_RECOVER, NULL, 0);
        assert_true(refusal && strstr(refusal, cause));
        world_run(world, SECONDS(1));
    }
    assert_int_equal(host_read_summary(node).obstacle, obstacle);
}

TEST(another_version_is_named_on_both_sides_and_bars_recovery_until_it_stops) {
    struct world *world = scene_found(2, 3, 2);
    struct node *odd = world->nodes;
    world->service = SERVICE_READS;
    process_end(odd, END_KILLED);
    odd->dialect = 1;
    process_start(odd);
    assert_recovery_refused(odd, OBSTACLE_VERSION, "another version");
    assert_int_equal(scene_status_of(&world->nodes[1], odd).obstacle, OBSTACLE_VERSION);
    world->service = SERVICE_NONE;
    process_end(&world->nodes[1], END_KILLED);
    process_end(&world->nodes[2], END_POWER_CUT);
    SCENE_AWAIT(world, !host_give_command(odd, ADMIN_RECOVER, NULL, 0), SECONDS(10));
    scene_heal(world);
}

TEST(blocked_udp_is_named_and_bars_recovery) {
    for (uint32_t blocked = 0; blocked < 3; blocked++) {
        struct world *world = scene_found(blocked, 3, 2);
        world->service = SERVICE_NONE;
        FOR_EACH_NODE (node, world) fault_block_udp(node, SECONDS(40));
        process_end(&world->nodes[blocked], END_KILLED);
        world->nodes[blocked].join_list = blocked == 2; /* it lists only itself, and is called */
        process_start(&world->nodes[blocked]);
        assert_recovery_refused(&world->nodes[blocked], OBSTACLE_UDP, "UDP");
        scene_heal(world);
        assert_int_equal(host_read_summary(&world->nodes[blocked]).obstacle, OBSTACLE_NONE);
    }
}

TEST(new_nodes_found_no_cluster_beside_one_that_they_cannot_talk_to) {
    for (uint32_t trial = 0; trial < 2; trial++) {
        struct world *world = scene_found(trial, 3, 2);
        struct node *fresh = &world->nodes[3];
        fresh->expect = 1;
        fresh->dialect = trial;
        if (!trial) fault_block_udp(fresh, SECONDS(30));
        process_start(fresh);
        world_run(world, SECONDS(20));
        assert_int_equal(scene_state(fresh), CLUSTER_FORMING);
        assert_int_equal(host_read_summary(fresh).obstacle,
                         trial ? OBSTACLE_VERSION : OBSTACLE_UDP);
    }
}

TEST(a_node_that_moves_while_it_runs_stays_in_the_cluster) {
    struct world *world = scene_found(3, 3, 2);
    scene_set_all(world->nodes);
    for (uint32_t i = 0; i < 3; i++) {
        world->service = SERVICE_DATA;
        fault_move(&world->nodes[i]);
        scene_heal(world);
    }
    assert_int_equal(scene_count_hits(world->nodes), world->config.keys);
}

int main(int count, char **arguments) {
    const struct CMUnitTest tests[] = {
        SCENE(a_new_cluster_is_not_absorbed_by_one_that_once_had_its_address),
        SCENE(a_node_without_quorum_does_not_move_to_a_cluster_that_only_has_its_voters_names),
        SCENE(founders_that_no_join_address_names_still_make_one_cluster),
        SCENE(another_version_is_named_on_both_sides_and_bars_recovery_until_it_stops),
        SCENE(blocked_udp_is_named_and_bars_recovery),
        SCENE(new_nodes_found_no_cluster_beside_one_that_they_cannot_talk_to),
        SCENE(a_node_that_moves_while_it_runs_stays_in_the_cluster),
    };
    scene_read_arguments(count, arguments);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
