/* Nodes that save their items as they stop, and load them as they start. */
#include "tests/sim/network.h"
#include "tests/sim/scene.h"
#include "tests/sim/workload.h"

enum { KEYS = 3000, VALUE_BYTES = 500, CHANGED = 10 };
enum { SNUG_KEYS = 900 }; /* one copy of each fits on three nodes, but not on two */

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

/* Those that are picked are told to stop at one moment. */
static void stop_some(struct world *world, uint32_t percent) {
    FOR_EACH_NODE (node, world)
        if (node->process && world_chance(world, percent)) process_leave(node);
    FOR_EACH_NODE (node, world)
        SCENE_AWAIT(world, !node->process || !node->process->leaving, SECONDS(30));
}

/* Rewrites some keys, and deletes the ones before them. */
static void change_some(struct node *via, uint32_t first) {
    for (uint32_t key = first; key < first + (2 * CHANGED); key++)
        if (key < first + CHANGED)
            scene_call(via, key, (struct request){.op = OP_DELETE});
        else
            scene_set(via, key, VALUE_BYTES, 3600);
}

/* Two nodes have no room for all keys, so the first leaves with its last copies. */
static struct world *stop_one_and_then_the_rest(uint64_t seed) {
    struct world *world = found_and_fill(seed, 3, 1, SNUG_KEYS);
    stop(world->nodes);
    change_some(&world->nodes[1], 0);
    stop_some(world, 100);
    return world;
}

static void start_all_but(struct node *late) {
    struct world *world = late->world;
    FOR_EACH_NODE (node, world)
        if (node != late) process_start(node);
    world_run(world, SECONDS(10));
}

TEST(a_last_copy_waits_for_the_stand_in_that_knows_what_it_missed) {
    for (uint32_t late = 1; late <= 2; late++) {
        struct world *world = stop_one_and_then_the_rest(late);
        start_all_but(&world->nodes[late]);
        change_some(world->nodes, 2 * CHANGED);
        process_start(&world->nodes[late]);
        scene_heal(world);
        assert_int_equal(scene_count_hits(world->nodes), SNUG_KEYS - (2 * CHANGED));
    }
}

TEST(a_stand_in_that_never_returns_is_given_up_with_the_copies_behind_it) {
    struct world *world = stop_one_and_then_the_rest(3);
    start_all_but(&world->nodes[2]);
    world_run(world, MS(world->config.rebuild_delay_ms));
    scene_heal(world);
    assert_in_range(scene_count_hits(world->nodes), SNUG_KEYS / 3, SNUG_KEYS * 2 / 3);
}

/* The checker objects if the first node's file brings back what was changed at the stand-in. */
TEST(a_last_copy_brings_nothing_back_if_its_stand_in_has_lost_its_file) {
    struct world *world = stop_one_and_then_the_rest(4);
    start_all_but(&world->nodes[2]);
    world->nodes[2].memory_file = NULL;
    process_start(&world->nodes[2]);
    scene_heal(world);
    assert_in_range(scene_count_hits(world->nodes), SNUG_KEYS / 3, SNUG_KEYS * 2 / 3);
}

/* With room to spare nobody is awaited, until a stand-in falls silent too. */
TEST(last_copies_come_back_through_a_chain_of_pauses) {
    struct world *world = found_and_fill(5, 7, 1, 100);
    for (uint32_t i = 0; i < 3; i++) {
        struct node *via = world->nodes;
        while (via->process->control.frozen_until_ns > world->now_ns) via++;
        fault_pause(cluster_holder(via, 0, 0), SECONDS(20));
        world_run(world, SECONDS(4));
    }
    scene_heal(world);
    assert_int_equal(scene_count_hits(world->nodes), 100);
}

static void return_from_stop(void *subject) {
    struct node *node = subject;
    if (!node->process)
        process_start(node);
    else if (node->process->leaving)
        world_post(node->world, node->world->now_ns + MS(100), return_from_stop, node);
}

static void take_away(struct node *node) {
    struct world *world = node->world;
    uint64_t duration_ns = world_between(world, SECONDS(1), SECONDS(8));
    uint32_t how = world_below(world, 10);
    if (how < 4) fault_pause(node, duration_ns);
    if (how >= 4 && how < 8) fault_isolate(node, duration_ns);
    if (how == 8) process_leave(node);
    if (how == 9) process_end(node, END_KILLED);
    world_post(world, world->now_ns + duration_ns, return_from_stop, node);
    world_note_delay(world, duration_ns);
}

/* Whoever holds one key is taken away, again and again, under the checker's eyes. */
TEST(no_chain_of_last_copies_brings_back_what_has_changed) {
    for (uint32_t trial = 0; trial < 8; trial++) {
        struct world *world = found_and_fill(trial, 5 + (trial % 3), 1 + (trial / 3 % 2), 100);
        struct workload *workload = workload_start(world);
        workload->hot_keys = 30;
        workload->flush_permille = trial % 4 ? 0 : 3;
        for (uint32_t blow = 0; blow < 8; blow++) {
            const struct node *via = &world->nodes[world_below(world, world->config.nodes)];
            for (uint32_t i = 0; i < world->config.copies; i++) {
                struct node *holder =
                    via->process && via->process->ring ? cluster_holder(via, 0, i) : NULL;
                if (holder && holder->process && !holder->process->leaving) take_away(holder);
            }
            workload_move_on(workload);
            world_run(world, world_between(world, SECONDS(1), SECONDS(2)));
        }
        scene_heal(world);
    }
}

TEST(any_order_of_stops_and_starts_keeps_every_item) {
    for (uint32_t trial = 0; trial < 32; trial++) {
        uint32_t nodes = 3 + (trial % 4);
        uint32_t copies = 1 + (trial / 4 % 2);
        uint32_t keys = SNUG_KEYS / 3 * nodes / copies * (trial / 8 % 2 ? 3 : 4) / 5;
        struct world *world = found_and_fill(trial, nodes, copies, keys);
        for (uint32_t round = 0; round < 2; round++) {
            while (cluster_any(world)) stop_some(world, world_chance(world, 30) ? 100 : 30);
            start_in_any_order(world);
            assert_int_equal(scene_count_hits(world->nodes), keys);
            world->service = SERVICE_NONE;
        }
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
        SCENE(a_last_copy_waits_for_the_stand_in_that_knows_what_it_missed),
        SCENE(a_stand_in_that_never_returns_is_given_up_with_the_copies_behind_it),
        SCENE(a_last_copy_brings_nothing_back_if_its_stand_in_has_lost_its_file),
        SCENE(last_copies_come_back_through_a_chain_of_pauses),
        SCENE(no_chain_of_last_copies_brings_back_what_has_changed),
        SCENE(any_order_of_stops_and_starts_keeps_every_item),
        SCENE(a_file_of_an_earlier_boot_brings_nothing_back),
    };
    scene_read_arguments(count, arguments);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
