/* Nodes that save their items as they stop, and load them as they start. */
#include "tests/sim/network.h"
#include "tests/sim/scene.h"

enum { KEYS = 3000, VALUE_BYTES = 500, CHANGED = 10 };

/* With `keys` of KEYS the stores are full. */
static struct world *found_and_fill(uint64_t seed, uint32_t nodes, uint32_t copies, uint32_t keys) {
    struct world_config config = world_defaults(seed);
    config.nodes = nodes;
    config.copies = copies;
    config.keys = keys;
    config.memory_bytes = 256 << 10;
    config.max_value_bytes = 20000;
    config.rebuild_delay_ms = 120000;
    struct world *world = scene_create(&config);
    FOR_EACH_NODE (node, world) node->saves_items = true;
    cluster_found(world, nodes);
    for (uint32_t key = 0; key < keys; key++) scene_set(world->nodes, key, VALUE_BYTES, 3600);
    world_run(world, MS(300));
    world->service = SERVICE_NONE;
    return world;
}

static void stop(struct node *node) {
    process_leave(node);
    SCENE_AWAIT(node->world, !node->process, SECONDS(10));
}

static uint32_t count_primary_items(struct world *world) {
    uint64_t items = 0;
    FOR_EACH_NODE (node, world)
        items += dataplane_worker_count_primary_items(node->process->workers[0].data_worker);
    return (uint32_t)items;
}

/* A new store lays its items out afresh, so a full one may fit a few less. */
static void expect_nearly(struct world *world, uint32_t items) {
    assert_in_range(count_primary_items(world), items * 97 / 100, items * 105 / 100);
    assert_true(scene_count_hits(world->nodes) >= items * 95 / 100);
}

static void delete_some(struct node *via, uint32_t first) {
    for (uint32_t key = first; key < first + CHANGED; key++)
        scene_call(via, via->world->config.keys - 1 - key, (struct request){.op = OP_DELETE});
}

TEST(a_rolling_restart_of_a_full_cache_loses_nothing_even_with_one_copy) {
    for (uint32_t copies = 1; copies <= 2; copies++) {
        struct world *world = found_and_fill(copies, 3, copies, KEYS);
        uint32_t items = count_primary_items(world);
        FOR_EACH_NODE (node, world) {
            stop(node);
            delete_some(scene_other_than(node), node->index * CHANGED);
            node->worker_count = 1 + node->index;
            process_start(node);
            scene_heal(world);
            world->service = SERVICE_NONE;
        }
        expect_nearly(world, items - (3 * CHANGED));
    }
}

static void start_in_any_order(struct world *world) {
    while (cluster_count_running(world) < world->config.nodes) {
        struct node *node = &world->nodes[world_below(world, world->config.nodes)];
        if (node->process) continue;
        network_move(node);
        process_start(node);
        world_run(world, MS(world_below(world, 2) * world_below(world, 6000)));
    }
    scene_heal(world);
}

TEST(a_whole_cluster_stops_and_starts_with_its_items) {
    static const uint32_t key_counts[] = {100, 500, KEYS};
    for (uint32_t trial = 0; trial < 48; trial++) {
        uint32_t keys = key_counts[trial % 3];
        bool together = trial / 3 % 2;
        struct world *world =
            found_and_fill(trial, 3 + (2 * (trial / 6 % 2)), 1 + (trial / 12 % 2), keys);
        uint32_t items = count_primary_items(world);
        FOR_EACH_NODE (node, world) {
            if (together) process_leave(node);
            if (!together) stop(node);
            if (!together && cluster_any(world) && keys == KEYS)
                delete_some(cluster_any(world), node->index * CHANGED);
            if (together) world_run(world, MS(world_below(world, 2) * world_below(world, 200)));
        }
        SCENE_AWAIT(world, !cluster_any(world), SECONDS(20));
        world_run(world, SECONDS(30));
        start_in_any_order(world);
        if (items == keys)
            assert_int_equal(scene_count_hits(world->nodes), keys);
        else
            expect_nearly(
                world, items - (keys == KEYS && !together ? world->config.nodes * CHANGED / 2 : 0));
    }
}

/* The second boot leaves the ring as the first did, with the same copies. */
TEST(a_file_of_an_earlier_boot_brings_nothing_back) {
    struct world *world = found_and_fill(1, 1, 1, 100);
    struct node *node = world->nodes;
    stop(node);
    process_start(node);
    scene_heal(world);
    assert_int_equal(scene_count_hits(node), 100);
    delete_some(node, 0);
    world->service = SERVICE_NONE;
    process_end(node, END_KILLED);
    node->memory_file = node->used_memory_file;
    process_start(node);
    scene_heal(world);
    assert_int_equal(scene_count_hits(node), 0);
}

int main(int count, char **arguments) {
    const struct CMUnitTest tests[] = {
        SCENE(a_rolling_restart_of_a_full_cache_loses_nothing_even_with_one_copy),
        SCENE(a_whole_cluster_stops_and_starts_with_its_items),
        SCENE(a_file_of_an_earlier_boot_brings_nothing_back),
    };
    scene_read_arguments(count, arguments);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
