/* Whatever holds an item or its request up, it ends when it should. */
#include "replication/core/timers.h"
#include "tests/sim/one_key.h"

enum { LATE_MS = 100, DELAY_MS = 700, STORE_TICK_MS = 64 };

/* Two stores round down, and the primary does so again when it backdates a late write. Each of two
 * links loses a tenth of the age of its last clock reading. */
enum { EARLY_MS = 3 * STORE_TICK_MS + (2 * CLOCK_EVERY_MS + DELAY_MS) / 10 };

static const struct request lock = {.op = OP_ADD, .value_size = 4, .ttl_s = 2};

static uint32_t count_copies(struct world *world) {
    uint32_t count = 0;
    for (uint32_t i = 0; holder(world, i); i++)
        count += cluster_peek(holder(world, i), KEY).presence == ITEM_PRESENT;
    return count;
}

static void expect_end_at(struct world *world, uint64_t at_ns) {
    world_run(world, at_ns - MS(EARLY_MS) - world->now_ns);
    assert_int_equal(count_copies(world), world->config.copies);
    world_run(world, MS(EARLY_MS + LATE_MS));
    assert_int_equal(count_copies(world), 0);
}

/* The links have long been idle, too. */
TEST(a_paused_copy_or_primary_does_not_lengthen_a_lock) {
    for (uint32_t paused = 0; paused < 2; paused++) {
        struct world *world = scene_found(1, 3, 2);
        world_run(world, SECONDS(30));
        fault_pause(holder(world, paused), MS(DELAY_MS));
        uint64_t sent_ns = world->now_ns;
        assert_int_equal(scene_call(scene_stranger_to(world, KEY), KEY, lock)->status, STATUS_OK);
        expect_end_at(world, sent_ns + SECONDS(2));
    }
}

TEST(a_held_up_touch_of_a_large_item_counts_from_its_arrival) {
    struct world *world = scene_found(2, 3, 2);
    scene_set(world->nodes, KEY, 60000, TTL_FOREVER);
    fault_wedge_workers(holder(world, 0), MS(DELAY_MS));
    uint64_t sent_ns = world->now_ns;
    struct request touch = {.op = OP_GET, .options = REQUEST_TOUCH, .ttl_s = 2};
    assert_int_equal(scene_call(scene_stranger_to(world, KEY), KEY, touch)->status, STATUS_OK);
    expect_end_at(world, sent_ns + SECONDS(2));
}

TEST(a_held_up_write_that_gives_no_lifetime_leaves_it_alone) {
    static const struct request requests[] = {{.op = OP_ADD, .value_size = 1, .ttl_s = 1},
                                              {.op = OP_APPEND, .value_size = 1}};
    for (size_t i = 0; i < COUNT_OF(requests); i++) {
        struct world *world = scene_found(4, 3, 2);
        uint64_t sent_ns = world->now_ns;
        scene_call(world->nodes, KEY, lock);
        fault_wedge_workers(holder(world, 0), MS(DELAY_MS));
        scene_call(scene_stranger_to(world, KEY), KEY, requests[i]);
        expect_end_at(world, sent_ns + SECONDS(2));
    }
}

TEST(a_delayed_flush_is_on_time_on_a_node_that_was_paused) {
    for (uint32_t paused = 0; paused < 2; paused++) {
        struct world *world = scene_found(5, 3, 2);
        scene_set(world->nodes, KEY, 10, TTL_FOREVER);
        fault_pause(holder(world, paused), MS(DELAY_MS));
        uint64_t sent_ns = world->now_ns;
        struct request flush = {.op = OP_FLUSH, .ttl_s = 2};
        assert_int_equal(scene_call(scene_stranger_to(world, KEY), 0, flush)->status, STATUS_OK);
        expect_end_at(world, sent_ns + SECONDS(2));
    }
}

TEST(a_record_that_arrives_after_a_delayed_flush_does_not_outlive_it) {
    struct world *world = scene_found(6, 3, 2);
    struct node *backup = holder(world, 1);
    scene_set(world->nodes, KEY, 10, TTL_FOREVER);
    scene_call(world->nodes, 0, (struct request){.op = OP_FLUSH, .ttl_s = 1});
    world->service = SERVICE_DATA;
    world_run(world, MS(700));
    fault_wedge_workers(backup, MS(500));
    scene_send(holder(world, 0), KEY, (struct request){.op = OP_APPEND, .value_size = 1});
    world_run(world, MS(100));
    fault_wedge_workers(holder(world, 0), MS(600)); /* so no flush follows in the stream */
    world_run(world, MS(410));
    assert_int_equal(cluster_peek(backup, KEY).presence, ITEM_ABSENT);
}

int main(int count, char **arguments) {
    const struct CMUnitTest tests[] = {
        SCENE(a_paused_copy_or_primary_does_not_lengthen_a_lock),
        SCENE(a_held_up_touch_of_a_large_item_counts_from_its_arrival),
        SCENE(a_held_up_write_that_gives_no_lifetime_leaves_it_alone),
        SCENE(a_delayed_flush_is_on_time_on_a_node_that_was_paused),
        SCENE(a_record_that_arrives_after_a_delayed_flush_does_not_outlive_it),
    };
    scene_read_arguments(count, arguments);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
