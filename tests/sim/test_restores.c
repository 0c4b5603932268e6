/* Nodes that start from older copies of their data directories, as after a snapshot is restored. */
#include "tests/sim/scene.h"

static void restart_each(struct world *world) {
    FOR_EACH_NODE (node, world) {
        if (!node->process) continue;
        process_leave(node);
        SCENE_AWAIT(world, !node->process, SECONDS(10));
        process_start(node);
        scene_heal(world);
    }
}

/* Every directory is backed up, and then the history goes on. */
static struct world *found_with_backups(uint64_t seed, uint32_t nodes, uint32_t copies) {
    struct world *world = scene_found(seed, nodes, copies);
    FOR_EACH_NODE (node, world) fault_back_up_disk(node);
    restart_each(world);
    scene_set_all(world->nodes);
    world->service = SERVICE_NONE;
    return world;
}

/* Returns one of the restored. */
static struct node *restore_all_but(struct node *spared) {
    FOR_EACH_NODE (node, spared->world) {
        if (node == spared || !node->process) continue;
        process_end(node, END_KILLED);
        fault_restore_disk(node);
    }
    FOR_EACH_NODE (node, spared->world)
        if (node->deployed && !node->process) process_start(node);
    return scene_other_than(spared);
}

TEST(one_restored_node_catches_up_and_nothing_is_lost) {
    for (uint32_t victim = 0; victim < 3; victim++) {
        struct world *world = found_with_backups(victim, 3, 2);
        world->service = SERVICE_READS;
        process_end(&world->nodes[victim], END_KILLED);
        fault_restore_disk(&world->nodes[victim]);
        process_start(&world->nodes[victim]);
        scene_heal(world);
        assert_int_equal(scene_count_hits(&world->nodes[victim]), world->config.keys);
    }
}

TEST(a_restored_majority_follows_the_node_that_ran_on) {
    for (uint32_t spared = 0; spared < 3; spared++) {
        struct world *world = found_with_backups(spared, 3, 3);
        struct node *restored = restore_all_but(&world->nodes[spared]);
        scene_heal(world);
        assert_int_equal(scene_count_hits(restored), world->config.keys);
    }
}

TEST(a_node_restored_to_when_it_was_the_only_voter_does_not_lead) {
    struct world_config config = world_defaults(4);
    config.nodes = 4;
    struct world *world = scene_create(&config);
    cluster_found(world, 1);
    fault_back_up_disk(world->nodes);
    for (uint32_t i = 1; i < 4; i++) process_start(&world->nodes[i]);
    scene_heal(world);
    scene_set_all(world->nodes);
    world->service = SERVICE_READS;
    process_end(world->nodes, END_KILLED);
    fault_restore_disk(world->nodes);
    process_start(world->nodes);
    scene_heal(world);
    assert_int_equal(scene_count_hits(world->nodes), world->config.keys);
}

TEST(the_cluster_forms_again_if_every_voter_was_restored) {
    struct world *world = found_with_backups(5, 4, 2);
    struct node *spared = world->nodes;
    while (scene_status_of(spared, spared).is_voter) spared++;
    uint32_t key = scene_key_led_by(spared);
    FOR_EACH_NODE (node, world)
        if (node->process && node != spared) fault_back_up_disk(node);
    assert_null(host_give_command(spared, ADMIN_SET_COPIES, NULL, 3));
    world->ordered_copies = 3;
    scene_heal(world);
    world->service = SERVICE_NONE;
    restore_all_but(spared);
    scene_heal(world);
    assert_true(scene_logged(world, "older copies of their data directories"));
    assert_int_equal(scene_get(spared, key), 0);
}

/* The way from one voter to three leads through two. If the victim ends just as it gets the second
 * vote, the leader can go on only once the victim has helped to elect it. */
TEST(a_node_restored_to_before_it_joined_still_votes) {
    for (uint32_t trial = 0; trial < 12; trial++) {
        struct world_config config = world_defaults(trial);
        config.nodes = 3;
        struct world *world = scene_create(&config);
        struct node *victim = &world->nodes[1];
        cluster_found(world, 1);
        fault_isolate(victim, SECONDS(2));
        process_start(victim);
        world_run(world, SECONDS(1));
        fault_back_up_disk(victim);
        scene_heal(world);
        world->service = SERVICE_NONE;
        process_start(&world->nodes[2]);
        world_run(world, MS(20) * trial);
        process_end(victim, END_POWER_CUT);
        fault_restore_disk(victim);
        world_run(world, SECONDS(3));
        process_start(victim);
        scene_heal(world);
        assert_false(scene_logged(world, "re-forming"));
    }
}

/* The node that knows better is away while the others go on, and then reads what they replaced. */
TEST(no_lease_is_granted_across_two_histories_and_they_end_as_one) {
    for (uint32_t trial = 0; trial < 6; trial++) {
        struct world *world = found_with_backups(trial, 3, 3);
        struct node *spared = &world->nodes[trial % 3];
        world->may_fork = true;
        (trial < 3 ? fault_pause : fault_isolate)(spared, SECONDS(12));
        uint64_t back_ns = world->now_ns + SECONDS(12);
        uint64_t cluster_id = spared->process->ring->cluster_id;
        struct node *restored = restore_all_but(spared);
        SCENE_AWAIT(world, host_is_ready(restored), SECONDS(10));
        scene_set_all(restored);
        world_run(world, back_ns - world->now_ns);
        while (spared->process->ring->cluster_id == cluster_id) {
            assert_false(scene_has_lease(spared));
            assert_true(world_step(world) && world->now_ns < back_ns + SECONDS(10));
        }
        scene_heal(world);
        assert_int_equal(scene_count_hits(spared), 0);
    }
}

TEST(a_directory_of_the_abandoned_history_does_not_empty_the_cluster) {
    struct world *world = found_with_backups(7, 3, 2);
    struct node *late = world->nodes;
    world->may_fork = true;
    process_end(late, END_KILLED);
    late->deployed = false;
    struct node *restored = restore_all_but(late);
    scene_heal(world);
    scene_set_all(restored);
    process_start(late);
    scene_heal(world);
    assert_true(scene_logged(world, "dropping this node's saved history"));
    assert_int_equal(scene_count_hits(late), world->config.keys);
}

int main(int count, char **arguments) {
    const struct CMUnitTest tests[] = {
        SCENE(one_restored_node_catches_up_and_nothing_is_lost),
        SCENE(a_restored_majority_follows_the_node_that_ran_on),
        SCENE(a_node_restored_to_when_it_was_the_only_voter_does_not_lead),
        SCENE(the_cluster_forms_again_if_every_voter_was_restored),
        SCENE(a_node_restored_to_before_it_joined_still_votes),
        SCENE(no_lease_is_granted_across_two_histories_and_they_end_as_one),
        SCENE(a_directory_of_the_abandoned_history_does_not_empty_the_cluster),
    };
    scene_read_arguments(count, arguments);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
