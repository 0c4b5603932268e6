/* Gateways serve clients through a node's loss, and the cluster takes no notice of them. */
#include "tests/sim/gateway.h"
#include "tests/sim/one_key.h"
#include "tests/sim/rings.h"

static struct world *found_with_gateways(uint64_t seed, uint32_t gateways, uint32_t copies) {
    struct world_config config = world_defaults(seed);
    config.gateways = gateways;
    config.copies = copies;
    struct world *world = scene_create(&config);
    FOR_EACH_NODE (node, world) node->zone = 1 + node->index;
    cluster_found(world, config.nodes);
    return world;
}

static struct node *start_gateway(struct world *world, uint32_t index, uint32_t zone) {
    struct node *gateway = gateway_at(world, index);
    gateway->zone = zone;
    process_start(gateway);
    gateway->trusted = true;
    return gateway;
}

static struct dataplane_stats stats_of(const struct node *node) {
    struct dataplane_stats stats;
    dataplane_read_stats(node->process->dataplane, &stats);
    return stats;
}

TEST(a_gateway_serves_at_once_and_loses_no_hit_with_any_node) {
    for (uint32_t victim = 0; victim < 3; victim++) {
        struct world *world = found_with_gateways(victim, 1, 2);
        struct node *gateway = start_gateway(world, 0, 0);
        scene_set_all(gateway);
        world->service = SERVICE_READS;
        process_end(&world->nodes[victim], victim ? END_KILLED : END_POWER_CUT);
        assert_int_equal(scene_count_hits(gateway), world->config.keys);
        process_start(&world->nodes[victim]);
        scene_heal(world);
        world_run(world, SECONDS(1));
        scene_set_all(gateway);
    }
}

TEST(a_thousand_gateways_that_come_hang_and_die_change_nothing) {
    enum { GATEWAYS = 1000 };
    struct world *world = found_with_gateways(4, GATEWAYS, 2);
    uint32_t changes = rings_count_changes(world->rings);
    for (uint32_t i = 0; i < GATEWAYS; i++) {
        gateway_at(world, i)->worker_count = 1;
        scene_send(start_gateway(world, i, 0), KEY, small_set);
        gateway_at(world, i)->trusted = false;
    }
    world_run(world, MS(200));
    (void)clients_take_stats(world->clients);
    for (uint32_t i = 0; i < GATEWAYS; i++) {
        struct node *gateway = gateway_at(world, i);
        scene_send(gateway, KEY, small_set);
        world_run(world, US(world_below(world, 400)));
        if (i % 3) process_end(gateway, i % 3 == 1 ? END_KILLED : END_POWER_CUT);
        if (i % 3 == 0) fault_pause(gateway, SECONDS(20));
        scene_set(world->nodes, KEY, 10, TTL_FOREVER);
    }
    world_run(world, SECONDS(7));
    scene_set(world->nodes, KEY, 10, TTL_FOREVER);
    assert_true(clients_take_stats(world->clients).longest_write_ns < MS(3));
    assert_int_equal(rings_count_changes(world->rings), changes);
}

TEST(the_backup_answers_a_gateways_write) {
    struct world *world = found_with_gateways(7, 1, 2);
    struct node *gateway = start_gateway(world, 0, 0);
    world_run(world, MS(200));
    fault_cut_one_way(holder(world, 0), gateway, MS(500));
    const struct call *call = scene_send(gateway, KEY, small_set);
    pipeline_await(call->pipeline);
    assert_true(call->result.status == STATUS_OK && call->waited_ns < MS(2));
}

TEST(reads_stay_in_a_zone_that_has_a_copy) {
    enum { VALUE_BYTES = 10000, READS = 50 };
    struct world *world = found_with_gateways(5, 1, 2);
    scene_set(world->nodes, KEY, VALUE_BYTES, TTL_FOREVER);
    for (uint32_t copy = 0; copy <= 2; copy++) {
        const struct node *near = copy < 2 ? holder(world, copy) : scene_stranger_to(world, KEY);
        struct node *gateway = start_gateway(world, 0, near->zone);
        world_run(world, MS(200));
        for (int i = 0; i < READS; i++) assert_true(scene_get(gateway, KEY));
        assert_int_equal(stats_of(gateway).cross_zone_bytes / VALUE_BYTES, copy < 2 ? 0 : READS);
        process_end(gateway, END_KILLED);
    }
}

TEST(reads_of_a_hot_key_are_spread_over_equal_copies) {
    enum { VALUE_BYTES = 10000, READS = 150 };
    struct world *world = found_with_gateways(6, 1, 3);
    scene_set(world->nodes, KEY, VALUE_BYTES, TTL_FOREVER);
    struct node *gateway = start_gateway(world, 0, 0);
    world_run(world, MS(200));
    FOR_EACH_NODE (node, world) node->data_bytes = 0;
    for (int i = 0; i < READS; i++) assert_true(scene_get(gateway, KEY));
    FOR_EACH_NODE (node, world)
        assert_in_range(node->data_bytes / VALUE_BYTES, READS / 4, READS / 2);
}

int main(int count, char **arguments) {
    const struct CMUnitTest tests[] = {
        SCENE(a_gateway_serves_at_once_and_loses_no_hit_with_any_node),
        SCENE(a_thousand_gateways_that_come_hang_and_die_change_nothing),
        SCENE(the_backup_answers_a_gateways_write),
        SCENE(reads_stay_in_a_zone_that_has_a_copy),
        SCENE(reads_of_a_hot_key_are_spread_over_equal_copies),
    };
    scene_read_arguments(count, arguments);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
