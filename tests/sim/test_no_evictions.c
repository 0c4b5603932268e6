/* With -M, what was acknowledged is on every copy, and stays. */
#include "tests/sim/one_key.h"

enum { KEYS = 1500, VALUE_BYTES = 1000, SMALL_MEMORY_BYTES = 512 << 10 };

static struct world *create(uint64_t seed, uint32_t nodes) {
    struct world_config config = world_defaults(seed);
    config.nodes = nodes;
    config.keys = KEYS;
    config.memory_bytes = SMALL_MEMORY_BYTES;
    config.max_value_bytes = 20000;
    config.never_evicts = true;
    return scene_create(&config);
}

/* Sets every key, so many at a time, and returns how many were stored. */
static uint32_t overfill(struct node *via, uint32_t depth) {
    uint32_t stored = 0;
    for (uint32_t first = 0; first < KEYS; first += depth) {
        struct pipeline *pipeline = pipeline_open(via, depth);
        for (uint32_t key = first; key < first + depth; key++)
            pipeline_add(pipeline, key, (struct request){.op = OP_SET, .value_size = VALUE_BYTES});
        pipeline_send(pipeline);
        pipeline_await(pipeline);
        for (uint32_t i = 0; i < depth; i++)
            stored += pipeline->calls[i].result.status == STATUS_OK;
    }
    assert_in_range(stored, 100, KEYS - 100);
    return stored;
}

/* One at a time, the backup's word that it is full comes soon enough. A deep pipeline outruns it.
 */
TEST(a_write_fails_if_only_its_backup_is_full) {
    for (uint32_t depth = 1; depth <= 500; depth += 499) {
        struct world *world = create(depth, 2);
        world->nodes[0].memory_bytes *= 8;
        cluster_found(world, 2);
        uint32_t stored = overfill(world->nodes, depth);
        world_run(world, MS(100));
        FOR_EACH_NODE (node, world) assert_int_equal(scene_count_hits(node), stored);
    }
}

TEST(a_failed_write_leaves_the_old_item) {
    struct world *world = create(2, 2);
    world->nodes[0].memory_bytes *= 8;
    cluster_found(world, 2);
    overfill(world->nodes, 1);
    uint32_t key = scene_key_led_by(world->nodes);
    uint32_t old = scene_get(world->nodes, key);
    struct request larger = {.op = OP_SET, .value_size = 15 * VALUE_BYTES};
    assert_int_equal(scene_call(world->nodes, key, larger)->status, STATUS_NO_MEMORY);
    FOR_EACH_NODE (node, world) assert_true(old && scene_get(node, key) == old);
}

TEST(a_node_that_is_too_small_for_its_copies_takes_no_item_away) {
    struct world *world = create(3, 3);
    world->config.copies = 1;
    world->nodes[2].memory_bytes /= 4;
    cluster_found(world, 2);
    uint32_t stored = overfill(world->nodes, 1);
    process_start(&world->nodes[2]);
    world_run(world, SECONDS(12));
    assert_true(scene_status_of(world->nodes, &world->nodes[2]).filling > 0);
    assert_int_equal(scene_count_hits(world->nodes), stored);
}

TEST(copies_that_fit_nowhere_are_not_rebuilt_even_after_an_hour) {
    struct world *world = create(6, 3);
    cluster_found(world, 3);
    uint32_t stored = overfill(world->nodes, 1);
    world->service = SERVICE_NONE;
    process_end(&world->nodes[2], END_KILLED);
    world_run(world, SECONDS(3700));
    assert_true(scene_status_of(world->nodes, &world->nodes[2]).is_awaited);
    process_start(&world->nodes[2]);
    scene_heal(world);
    assert_int_equal(scene_count_hits(&world->nodes[2]), stored);
}

/* Its stand-in takes more than it has room for. Deleting that lets its own items come back. */
TEST(a_last_copy_that_has_no_room_to_catch_up_keeps_its_items) {
    struct world *world = create(4, 3);
    world->config.copies = 1;
    struct node *away = &world->nodes[2];
    FOR_EACH_NODE (node, world) node->memory_bytes *= node == away ? 1 : 8;
    cluster_found(world, 3);
    struct request large = {.op = OP_SET, .value_size = 15 * VALUE_BYTES};
    for (uint32_t key = 0; key < 300; key++) scene_set(world->nodes, key, VALUE_BYTES, TTL_FOREVER);
    world->service = SERVICE_NONE;
    fault_isolate(away, SECONDS(6));
    world_run(world, SECONDS(4));
    for (uint32_t key = 300; key < 500; key++) scene_call(world->nodes, key, large);
    world_run(world, SECONDS(4));
    assert_true(scene_status_of(world->nodes, away).filling > 0);
    for (uint32_t key = 300; key < 500; key++)
        scene_call(world->nodes, key, (struct request){.op = OP_DELETE});
    scene_heal(world);
    assert_int_equal(scene_count_hits(world->nodes), 300);
}

/* A refused add makes the key dirty, so a resync sends the whole item. The backup has it packed. */
TEST(an_item_that_is_sent_again_stays_on_a_full_backup) {
    struct world *world = create(5, 2);
    world->config.packs = true;
    world->config.memory_bytes = 128 << 10;
    FOR_EACH_NODE (node, world) node->memory_bytes = world->config.memory_bytes;
    cluster_found(world, 2);
    static const char digits[15 * VALUE_BYTES] = "123";
    scene_call(world->nodes, KEY,
               (struct request){.op = OP_SET, .value = digits, .value_size = sizeof digits});
    FOR_EACH_NODE (node, world) assert_true(scene_get(node, KEY));
    for (uint32_t key = KEY + 1; key < KEYS; key++)
        scene_call(world->nodes, key, (struct request){.op = OP_SET, .value_size = VALUE_BYTES});
    assert_int_equal(scene_call(world->nodes, KEY, (struct request){.op = OP_ADD})->status,
                     STATUS_NOT_STORED);
    world->service = SERVICE_DATA;
    fault_reset_links(world->nodes, 100);
    world_run(world, SECONDS(1));
    FOR_EACH_NODE (node, world) assert_int_equal(cluster_peek(node, KEY).size, sizeof digits);
}

int main(int count, char **arguments) {
    const struct CMUnitTest tests[] = {
        SCENE(a_write_fails_if_only_its_backup_is_full),
        SCENE(a_failed_write_leaves_the_old_item),
        SCENE(a_node_that_is_too_small_for_its_copies_takes_no_item_away),
        SCENE(copies_that_fit_nowhere_are_not_rebuilt_even_after_an_hour),
        SCENE(a_last_copy_that_has_no_room_to_catch_up_keeps_its_items),
        SCENE(an_item_that_is_sent_again_stays_on_a_full_backup),
    };
    scene_read_arguments(count, arguments);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
