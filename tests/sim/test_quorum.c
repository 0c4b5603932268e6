/* The votes are where the cluster will need them, before it does. */
#include "ring/control/timers.h"
#include "tests/sim/scene.h"

static bool votes(const struct node *node) {
    return scene_status_of(cluster_any(node->world), node).is_voter;
}

static void stop(struct node *node) {
    process_leave(node);
    SCENE_AWAIT(node->world, !node->process, SECONDS(10));
}

static void assert_whole(struct world *world) {
    scene_heal(world);
    assert_int_equal(scene_count_hits(cluster_any(world)), world->config.keys);
}

TEST(the_data_nodes_outlive_all_nodes_of_weight_0_at_any_step_of_a_rolling_restart) {
    for (uint32_t step = 0; step <= 6; step++) {
        struct world_config config = world_defaults(step);
        config.nodes = 7;
        struct world *world = scene_create(&config);
        for (uint32_t i = 3; i < 7; i++) world->nodes[i].weight = 0;
        cluster_found(world, 7);
        scene_set_all(world->nodes);
        for (uint32_t i = 0; i < step; i++) {
            (i % 2 ? process_start : stop)(&world->nodes[i / 2]);
            scene_heal(world);
        }
        for (uint32_t i = 3; i < 7; i++) process_end(&world->nodes[i], END_POWER_CUT);
        assert_whole(world);
    }
}

TEST(any_two_of_three_serve_though_one_of_them_was_stopped_when_the_third_died) {
    for (uint32_t trial = 0; trial < 6; trial++) {
        struct world *world = scene_found(trial, 3, 2);
        struct node *stopped = &world->nodes[trial % 3];
        struct node *dead = &world->nodes[(trial + 1 + trial / 3) % 3];
        scene_set_all(world->nodes);
        stop(stopped);
        scene_heal(world);
        world->service = SERVICE_DATA;
        process_end(dead, END_KILLED);
        process_start(stopped);
        assert_whole(world);
    }
}

/* With four voters, of which one is dead, the other three would all be needed. */
TEST(two_voters_outlive_the_third_and_its_successor_whenever_that_dies) {
    for (uint32_t delay_ms = 0; delay_ms <= 400; delay_ms += 20) {
        struct world *world = scene_found(delay_ms, 4, 3);
        struct node *leader = cluster_leader(world->nodes);
        struct node *voter = world->nodes;
        struct node *successor = world->nodes;
        while (voter == leader || !votes(voter)) voter++;
        while (votes(successor)) successor++;
        scene_set_all(world->nodes);
        world->service = SERVICE_DATA;
        process_end(voter, END_KILLED);
        world_run(world, MS(delay_ms));
        process_end(successor, END_KILLED);
        assert_whole(world);
    }
}

TEST(a_stopped_voter_that_is_removed_loses_its_vote) {
    struct world *world = scene_found(1, 3, 2);
    struct node *gone = &world->nodes[2];
    stop(gone);
    scene_heal(world);
    assert_true(votes(gone));
    assert_null(host_give_command(world->nodes, ADMIN_REMOVE, gone, 0));
    SCENE_AWAIT(world, !scene_status_of(world->nodes, gone).node_id, SECONDS(5));
    scene_heal(world);
}

/* The links are narrow, so that the hand-over of the copies takes longer than that. */
TEST(the_rest_keep_a_quorum_if_nodes_that_leave_are_killed_a_second_later) {
    for (uint32_t nodes = 2; nodes <= 6; nodes++) {
        for (uint32_t staying = 1; 2 * staying <= nodes; staying++) {
            struct world_config config = world_defaults(nodes);
            config.nodes = nodes;
            config.keys = 400;
            config.vnodes = 2;
            config.latency_ns = MS(2);
            config.window_bytes = 4 << 10;
            struct world *world = scene_create(&config);
            cluster_found(world, nodes);
            for (uint32_t key = 0; key < config.keys; key++)
                scene_set(world->nodes, key, 5000, TTL_FOREVER);
            world->service = SERVICE_NONE;
            for (uint32_t i = staying; i < nodes; i++) process_leave(&world->nodes[i]);
            world_run(world, SECONDS(1));
            for (uint32_t i = staying; i < nodes; i++) process_end(&world->nodes[i], END_KILLED);
            scene_heal(world);
        }
    }
}

TEST(nodes_that_are_all_stopped_within_a_moment_start_again_with_any_two) {
    for (uint32_t last = 0; last < 3; last++) {
        struct world *world = scene_found(last, 3, 2);
        world->service = SERVICE_NONE;
        for (uint32_t i = 1; i <= 3; i++) {
            process_leave(&world->nodes[(last + i) % 3]);
            world_run(world, MS(40));
        }
        SCENE_AWAIT(world, !cluster_any(world), SECONDS(10));
        for (uint32_t i = 1; i <= 2; i++) process_start(&world->nodes[(last + i) % 3]);
        scene_heal(world);
    }
}

TEST(a_bad_disk_in_a_quiet_cluster_is_reported_and_loses_its_vote_but_no_copy) {
    for (uint32_t trial = 0; trial < 4; trial++) {
        struct world *world = scene_found(trial, 4, 2);
        struct node *leader = cluster_leader(world->nodes);
        struct node *bad = trial % 2 ? leader : world->nodes;
        while (trial % 2 == 0 && (bad == leader || !votes(bad))) bad++;
        scene_set_all(world->nodes);
        (trial < 2 ? fault_fail_disk : fault_hang_disk)(bad, SECONDS(60));
        SCENE_AWAIT(world, !votes(bad) && cluster_is_ok(world),
                    MS(DISK_PROBE_MS + DISK_HUNG_MS + 3000));
        assert_true(scene_status_of(scene_other_than(bad), bad).disk_failing);
        assert_true(scene_logged(world, "mend its disk"));
        world->service = SERVICE_READS;
        process_end(scene_other_than(bad), END_KILLED);
        SCENE_AWAIT(world, cluster_is_ok(world), SECONDS(10));
        assert_false(scene_logged(world, "benched"));
        assert_whole(world);
        SCENE_AWAIT(world, !scene_status_of(bad, bad).disk_failing, MS(2 * DISK_DISTRUST_MS));
    }
}

/* Its disk fails after it has saved its identity, and before it has saved any of the log. */
TEST(a_newcomer_that_has_saved_no_log_is_not_admitted) {
    struct world *world = scene_found(9, 2, 2);
    struct node *newcomer = &world->nodes[2];
    process_start(newcomer);
    size_t blank_bytes = 0;
    SCENE_CATCH(world, (blank_bytes = buffer_size(&newcomer->disk)), SECONDS(1));
    SCENE_CATCH(world, buffer_size(&newcomer->disk) > blank_bytes, SECONDS(5));
    fault_fail_disk(newcomer, SECONDS(3));
    world_run(world, SECONDS(2));
    assert_int_equal(scene_status_of(world->nodes, newcomer).member, RING_NOBODY);
    scene_heal(world);
}

int main(int count, char **arguments) {
    const struct CMUnitTest tests[] = {
        SCENE(the_data_nodes_outlive_all_nodes_of_weight_0_at_any_step_of_a_rolling_restart),
        SCENE(any_two_of_three_serve_though_one_of_them_was_stopped_when_the_third_died),
        SCENE(two_voters_outlive_the_third_and_its_successor_whenever_that_dies),
        SCENE(a_stopped_voter_that_is_removed_loses_its_vote),
        SCENE(the_rest_keep_a_quorum_if_nodes_that_leave_are_killed_a_second_later),
        SCENE(nodes_that_are_all_stopped_within_a_moment_start_again_with_any_two),
        SCENE(a_bad_disk_in_a_quiet_cluster_is_reported_and_loses_its_vote_but_no_copy),
        SCENE(a_newcomer_that_has_saved_no_log_is_not_admitted),
    };
    scene_read_arguments(count, arguments);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
