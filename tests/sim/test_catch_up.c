/* Copies that have been away, and keep their items. The checker watches for what must not return.
 */
#include "tests/sim/one_key.h"

enum { KEYS = 1000, VALUE_BYTES = 200, CHANGED = 20, LONG_S = 600 };

static struct world *found_and_fill(uint64_t seed, uint32_t nodes, uint32_t copies) {
    struct world_config config = world_defaults(seed);
    config.nodes = nodes;
    config.copies = copies;
    config.keys = KEYS;
    struct world *world = scene_create(&config);
    cluster_found(world, nodes);
    for (uint32_t key = 0; key < KEYS; key++)
        scene_set(world->nodes, key, VALUE_BYTES, TTL_FOREVER);
    world_run(world, MS(300));
    world->service = SERVICE_DATA;
    return world;
}

static uint64_t count_received_items(const struct node *node) {
    struct dataplane_stats stats;
    dataplane_read_stats(node->process->dataplane, &stats);
    return stats.refill_bytes_received / VALUE_BYTES;
}

static void cut_off(struct node *node) {
    fault_isolate(node, SECONDS(LONG_S));
    node->world->faults_end_ns = 0;
}

static void await_out(struct node *viewer, const struct node *away) {
    SCENE_AWAIT(viewer->world,
                !scene_status_of(viewer, away).in_sync &&
                    scene_has_settled(viewer, scene_epoch(viewer)),
                SECONDS(10));
}

static void take_back(struct node *node) {
    FOR_EACH_NODE (other, node->world) fault_mend(node, other);
}

static void change_some(struct node *via, uint32_t first) {
    for (uint32_t key = first; key < first + CHANGED; key++) {
        if (key % 2)
            scene_set(via, key, VALUE_BYTES, TTL_FOREVER);
        else
            scene_call(via, key, (struct request){.op = OP_DELETE});
    }
}

TEST(a_node_that_returns_is_sent_only_what_has_changed) {
    for (uint32_t trial = 0; trial < 9; trial++) {
        struct world *world = found_and_fill(trial, 3 + (trial / 3), 2 + (trial / 6));
        struct node *away = &world->nodes[1];
        uint64_t received = count_received_items(away);
        if (trial % 3 == 0) fault_pause(away, SECONDS(4));
        if (trial % 3 == 1) fault_isolate(away, SECONDS(4));
        if (trial % 3 == 2) fault_wedge_workers(away, SECONDS(8));
        away->trusted = false;
        FOR_EACH_NODE (node, world)
            if (node != away)
                scene_send(node, scene_key_led_by(away), (struct request){.op = OP_ADD});
        await_out(world->nodes, away);
        change_some(world->nodes, 0);
        scene_heal(world);
        assert_in_range(count_received_items(away) - received, 1, CHANGED + 1);
        assert_int_equal(scene_count_hits(away), KEYS - (CHANGED / 2));
    }
}

TEST(a_backup_that_is_promoted_meanwhile_knows_what_was_missed) {
    struct world *world = found_and_fill(1, 5, 3);
    struct node *primary = holder(world, 0);
    struct node *backup = holder(world, 1);
    struct node *away = holder(world, 2);
    uint64_t received = count_received_items(away);
    cut_off(away);
    await_out(backup, away);
    change_some(backup, 0);
    world_run(world, MS(300));
    process_end(primary, END_KILLED);
    primary->deployed = false;
    await_out(backup, primary);
    uint32_t kept = scene_status_of(backup, backup).in_sync;
    assert_true(kept > 0);
    take_back(away);
    SCENE_AWAIT(world, scene_status_of(backup, away).state == NODE_UP, SECONDS(10));
    scene_heal(world);
    struct dataplane_stats stats;
    dataplane_read_stats(backup->process->dataplane, &stats);
    assert_true(stats.catch_ups > 0 && count_received_items(away) - received < KEYS / 2);
}

TEST(a_write_that_only_the_absent_primary_has_does_not_return) {
    struct world *world = found_and_fill(2, 3, 2);
    struct node *primary = holder(world, 0);
    struct node *backup = holder(world, 1);
    uint32_t old = scene_get(backup, KEY);
    cut_off(primary);
    assert_int_equal(scene_call(primary, KEY, small_set)->status, STATUS_UNAVAILABLE);
    assert_int_not_equal(cluster_peek(primary, KEY).flags, old);
    await_out(backup, primary);
    take_back(primary);
    scene_heal(world);
    assert_int_equal(cluster_peek(primary, KEY).flags, old);
}

TEST(a_write_that_waited_for_the_absent_backup_reaches_it) {
    struct world *world = found_and_fill(3, 3, 2);
    struct node *primary = holder(world, 0);
    struct node *backup = holder(world, 1);
    cut_off(backup);
    uint32_t value = scene_set(primary, KEY, 10, TTL_FOREVER);
    world_run(world, SECONDS(7));
    take_back(backup);
    scene_heal(world);
    assert_int_equal(cluster_peek(backup, KEY).flags, value);
}

/* Its link outlasts its benching, so nothing is resent that would note the key by the way. */
TEST(a_write_that_waited_for_a_benched_backup_reaches_it) {
    struct world *world = found_and_fill(3, 3, 2);
    struct node *primary = holder(world, 0);
    struct node *backup = holder(world, 1);
    fault_wedge_workers(backup, SECONDS(8));
    backup->trusted = false;
    scene_call(primary, KEY, small_set);
    await_out(primary, backup);
    fault_reset_links(backup, 100);
    scene_heal(world);
    assert_int_equal(cluster_peek(backup, KEY).size, small_set.value_size);
}

/* Cuts off every copy of the key, and returns a node that is left. */
static struct node *cut_off_all_copies(struct world *world, struct node **away, uint32_t copies) {
    struct node *left = scene_stranger_to(world, KEY);
    world->service = SERVICE_NONE;
    for (uint32_t i = 0; i < copies; i++) away[i] = holder(world, i);
    for (uint32_t i = 0; i < copies; i++) cut_off(away[i]);
    for (uint32_t i = 0; i < copies; i++) await_out(left, away[i]);
    return left;
}

TEST(what_has_not_changed_comes_back_when_every_copy_was_away) {
    for (uint32_t trial = 0; trial < 8; trial++) {
        uint32_t copies = 1 + (trial % 2);
        struct world *world = found_and_fill(trial, 5 + (trial / 4), copies);
        struct node *away[2];
        struct node *left = cut_off_all_copies(world, away, copies);
        assert_int_equal(scene_get(left, KEY), 0);
        change_some(left, KEY + 1);
        for (uint32_t i = 0; i < copies; i++) {
            take_back(away[i]);
            if (trial & 2) world_run(world, SECONDS(5));
        }
        scene_heal(world);
        FOR_EACH_NODE (node, world) assert_int_equal(scene_count_hits(node), KEYS - (CHANGED / 2));
    }
}

TEST(nothing_that_was_flushed_meanwhile_comes_back) {
    for (uint32_t trial = 0; trial < 4; trial++) {
        struct world *world = found_and_fill(trial, 5, 2);
        struct node *away[2];
        struct request flush = {.op = OP_FLUSH, .ttl_s = trial < 2 ? 0 : 1};
        struct node *left = cut_off_all_copies(world, away, 2);
        assert_int_equal(scene_call(left, 0, flush)->status, STATUS_OK);
        if (trial % 2) world_run(world, SECONDS(2));
        take_back(away[0]);
        take_back(away[1]);
        scene_heal(world);
        world_run(world, SECONDS(2));
        FOR_EACH_NODE (node, world) assert_int_equal(scene_count_hits(node), 0);
    }
}

TEST(a_node_that_has_missed_too_much_is_filled_afresh) {
    struct world_config config = world_defaults(4);
    config.keys = 4000;
    config.vnodes = 4;
    config.memory_bytes = 256 << 10;
    config.max_value_bytes = 20000;
    struct world *world = scene_create(&config);
    cluster_found(world, 3);
    struct node *away = &world->nodes[1];
    for (uint32_t key = 0; key < 100; key++) scene_set(world->nodes, key, VALUE_BYTES, TTL_FOREVER);
    world->service = SERVICE_DATA;
    cut_off(away);
    await_out(world->nodes, away);
    for (uint32_t key = 50; key < config.keys; key++)
        scene_call(world->nodes, key, (struct request){.op = OP_DELETE});
    take_back(away);
    scene_heal(world);
    assert_true(count_received_items(away) > 10);
    assert_int_equal(scene_count_hits(away), 50);
}

int main(int count, char **arguments) {
    const struct CMUnitTest tests[] = {
        SCENE(a_node_that_returns_is_sent_only_what_has_changed),
        SCENE(a_backup_that_is_promoted_meanwhile_knows_what_was_missed),
        SCENE(a_write_that_only_the_absent_primary_has_does_not_return),
        SCENE(a_write_that_waited_for_the_absent_backup_reaches_it),
        SCENE(a_write_that_waited_for_a_benched_backup_reaches_it),
        SCENE(what_has_not_changed_comes_back_when_every_copy_was_away),
        SCENE(nothing_that_was_flushed_meanwhile_comes_back),
        SCENE(a_node_that_has_missed_too_much_is_filled_afresh),
    };
    scene_read_arguments(count, arguments);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
