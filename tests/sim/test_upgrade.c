/* Clusters in which some nodes run a made-up later release. */
#include "ring/control/timers.h"
#include "tests/sim/scene.h"
#include "tests/sim/workload.h"

static void restart_as(struct node *node, uint32_t features_level) {
    process_leave(node);
    SCENE_AWAIT(node->world, !node->process, SECONDS(10));
    node->features_level = features_level;
    process_start(node);
    scene_heal(node->world);
}

static void roll_to(struct world *world, uint32_t features_level) {
    FOR_EACH_NODE (node, world)
        if (node->process) restart_as(node, features_level);
}

static void finish_upgrade(struct world *world) {
    assert_null(host_give_command(world->nodes, ADMIN_FINISH_UPGRADE, NULL, 0));
    SCENE_AWAIT(world, host_read_summary(world->nodes).upgrade == UPGRADE_NONE, SECONDS(2));
    scene_heal(world);
}

TEST(a_rolling_upgrade_and_its_rollback_lose_no_item_and_fail_no_request) {
    struct world *world = scene_found(1, 3, 2);
    scene_set_all(world->nodes);
    struct workload *workload = workload_start(world);
    workload->fancy_percent = workload->ttl_percent = workload->delete_percent = 0;
    restart_as(world->nodes, 1);
    assert_int_equal(host_read_summary(&world->nodes[1]).upgrade, UPGRADE_MIXED);
    assert_non_null(host_give_command(world->nodes, ADMIN_FINISH_UPGRADE, NULL, 0));
    roll_to(world, 1);
    assert_int_equal(host_read_summary(world->nodes).upgrade, UPGRADE_REVERSIBLE);
    roll_to(world, 0);
    assert_int_equal(host_read_summary(world->nodes).upgrade, UPGRADE_NONE);
    roll_to(world, 1);
    finish_upgrade(world);
    assert_int_equal(world->nodes[2].process->ring->feature_level, 1);
    assert_int_equal(scene_count_hits(world->nodes), world->config.keys);
}

TEST(an_upgrade_finishes_by_itself_an_hour_after_the_last_node_has_it) {
    struct world_config config = world_defaults(2);
    config.agents_only = true;
    struct world *world = scene_create(&config);
    cluster_found(world, 3);
    restart_as(world->nodes, 1);
    world_run(world, SECONDS(100));
    roll_to(world, 1);
    world_run(world, MS(UPGRADE_WAIT_MS) - SECONDS(20));
    assert_int_equal(host_read_summary(world->nodes).features.level, 0);
    assert_in_range(host_read_summary(world->nodes).upgrade_left_ms, 10000, 20000);
    SCENE_AWAIT(world, host_read_summary(world->nodes).features.level == 1, SECONDS(21));
}

/* With its own directory from before or after the upgrade, or with none. */
TEST(an_old_node_is_refused_after_the_upgrade_and_harms_nothing) {
    for (uint32_t trial = 0; trial < 3; trial++) {
        struct world *world = scene_found(trial, 4, 2);
        struct node *old = &world->nodes[3];
        fault_back_up_disk(old);
        roll_to(world, 1);
        finish_upgrade(world);
        scene_set_all(world->nodes);
        process_leave(old);
        SCENE_AWAIT(world, !old->process, SECONDS(10));
        scene_heal(world);
        uint32_t epoch = scene_epoch(world->nodes);
        if (trial) (trial == 1 ? fault_restore_disk : fault_lose_disk)(old);
        old->features_level = 0;
        old->may_be_refused = true;
        process_start(old);
        SCENE_AWAIT(world, !old->process, SECONDS(5));
        assert_true(scene_logged(world, "uses \"made-up-1\", which release 1.0 does not know"));
        scene_heal(world);
        assert_int_equal(scene_epoch(world->nodes), epoch);
        old->features_level = 1;
        process_start(old);
        scene_heal(world);
        assert_int_equal(scene_count_hits(old), world->config.keys);
    }
}

TEST(a_new_cluster_starts_with_the_features_that_all_its_founders_know) {
    for (uint32_t oldest = 1; oldest <= 2; oldest++) {
        struct world_config config = world_defaults(oldest);
        struct world *world = scene_create(&config);
        FOR_EACH_NODE (node, world) node->features_level = node->index == 1 ? oldest : 2;
        cluster_found(world, 3);
        assert_int_equal(host_read_summary(world->nodes).features.level, oldest);
    }
}

TEST(the_item_size_limit_can_be_changed_and_then_overrides_the_option) {
    struct world *world = scene_found(3, 3, 2);
    uint32_t limit = 2 * world->config.max_value_bytes;
    assert_non_null(host_give_command(world->nodes, ADMIN_SET_VALUE_LIMIT, NULL, 1000));
    assert_null(host_give_command(world->nodes, ADMIN_SET_VALUE_LIMIT, NULL, limit));
    SCENE_AWAIT(world, world->nodes[2].process->ring->max_value_bytes == limit, SECONDS(2));
    restart_as(world->nodes, 0);
    assert_true(scene_logged(world, "is ignored: an operator has set"));
}

int main(int count, char **arguments) {
    const struct CMUnitTest tests[] = {
        SCENE(a_rolling_upgrade_and_its_rollback_lose_no_item_and_fail_no_request),
        SCENE(an_upgrade_finishes_by_itself_an_hour_after_the_last_node_has_it),
        SCENE(an_old_node_is_refused_after_the_upgrade_and_harms_nothing),
        SCENE(a_new_cluster_starts_with_the_features_that_all_its_founders_know),
        SCENE(the_item_size_limit_can_be_changed_and_then_overrides_the_option),
    };
    scene_read_arguments(count, arguments);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
