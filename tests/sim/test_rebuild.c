/* When a lost copy is rebuilt, and when the cluster waits for its node instead. */
#include "tests/sim/scene.h"

enum { DELAY_MS = 20000, VALUE_BYTES = 500 };

/* With `keys` of 3,000 the stores are full, and with 300 they have room for everything. */
static struct world *found_and_fill(uint64_t seed, uint32_t nodes, uint32_t keys) {
    struct world_config config = world_defaults(seed);
    config.nodes = nodes + 1;
    config.keys = keys;
    config.memory_bytes = 512 << 10;
    config.max_value_bytes = 20000;
    config.evicts = true;
    config.rebuild_delay_ms = DELAY_MS;
    struct world *world = scene_create(&config);
    cluster_found(world, nodes);
    for (uint32_t key = 0; key < keys; key++) scene_set(world->nodes, key, VALUE_BYTES, 3600);
    world_run(world, MS(300));
    return world;
}

static uint64_t count_evictions(const struct node *node) {
    struct store_stats stats;
    store_read_stats(node->process->store, process_now_ms(node->process), &stats);
    return stats.pools[0].evictions + stats.pools[1].evictions;
}

static uint32_t count_held(const struct node *node) {
    struct node_status status = scene_status_of(node, node);
    return status.in_sync + status.filling;
}

TEST(a_full_cache_waits_for_a_node_that_restarts_and_the_others_evict_nothing) {
    for (uint32_t trial = 0; trial < 6; trial++) {
        struct world *world = found_and_fill(trial, 3 + (trial / 3), 3000);
        struct node *absent = &world->nodes[1 + (trial / 3)];
        struct node *other = world->nodes;
        uint64_t evictions = count_evictions(other);
        uint32_t held = count_held(other);
        world->service = SERVICE_READS;
        if (trial % 3 == 0) process_leave(absent);
        if (trial % 3) process_end(absent, END_KILLED);
        if (trial % 3 == 2) fault_lose_disk(absent);
        world_run(world, SECONDS(10));
        assert_null(absent->process);
        struct node_status seen = scene_status_of(other, absent);
        assert_true(seen.is_awaited && scene_state(other) == CLUSTER_HEALING);
        assert_in_range(seen.wait_left_ms, DELAY_MS - 10000, DELAY_MS - 9000);
        process_start(absent);
        while (!cluster_is_ok(world)) {
            assert_in_range(count_held(other), 1, held);
            world_run(world, MS(5));
            scene_check(world);
        }
        assert_int_equal(count_evictions(other), evictions);
    }
}

TEST(a_full_cache_rebuilds_after_the_delay_or_once_the_node_is_removed) {
    for (uint32_t is_removed = 0; is_removed < 2; is_removed++) {
        struct world *world = found_and_fill(is_removed, 3, 3000);
        world->service = SERVICE_READS;
        process_end(cluster_leader(world->nodes), END_KILLED);
        struct node *other = cluster_any(world);
        uint32_t held = count_held(other);
        world_run(world, is_removed ? SECONDS(3) : MS(DELAY_MS));
        assert_int_equal(count_held(other), held);
        FOR_EACH_NODE (node, world)
            if (is_removed && node->deployed && !node->process)
                assert_null(host_give_command(other, ADMIN_REMOVE, node, 0));
        SCENE_AWAIT(world, cluster_is_ok(world), SECONDS(5));
        assert_int_equal(count_held(other), world->config.vnodes);
        assert_true(scene_logged(world, "no longer waiting for node"));
    }
}

TEST(copies_that_fit_into_free_memory_are_rebuilt_at_once) {
    struct world *world = found_and_fill(1, 3, 300);
    world->service = SERVICE_READS;
    process_end(&world->nodes[2], END_KILLED);
    SCENE_AWAIT(world, cluster_is_ok(world), SECONDS(3));
    assert_int_equal(scene_count_hits(world->nodes), world->config.keys);
}

TEST(the_wait_ends_when_a_flush_makes_room) {
    struct world *world = found_and_fill(2, 3, 3000);
    world->service = SERVICE_READS;
    process_end(&world->nodes[2], END_KILLED);
    world_run(world, SECONDS(3));
    assert_true(scene_status_of(world->nodes, &world->nodes[2]).is_awaited);
    scene_call(world->nodes, 0, (struct request){.op = OP_FLUSH});
    SCENE_AWAIT(world, cluster_is_ok(world), SECONDS(6));
}

int main(int count, char **arguments) {
    const struct CMUnitTest tests[] = {
        SCENE(a_full_cache_waits_for_a_node_that_restarts_and_the_others_evict_nothing),
        SCENE(a_full_cache_rebuilds_after_the_delay_or_once_the_node_is_removed),
        SCENE(copies_that_fit_into_free_memory_are_rebuilt_at_once),
        SCENE(the_wait_ends_when_a_flush_makes_room),
    };
    scene_read_arguments(count, arguments);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
