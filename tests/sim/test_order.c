/* Which requests of a pipeline overlap, and which wait. */
#include "tests/sim/one_key.h"

enum { LARGE_BYTES = 90000 };

static const struct request gat = {
    .op = OP_GET, .options = REQUEST_VALUE | REQUEST_TOUCH, .ttl_s = 100};

static void run(struct pipeline *pipeline) {
    pipeline_send(pipeline);
    pipeline_await(pipeline);
    scene_check(pipeline->worker->thread.process->world);
}

static uint64_t count_peer_requests(const struct node *node) {
    struct dataplane_stats stats;
    dataplane_read_stats(node->process->dataplane, &stats);
    return stats.peer_requests;
}

TEST(a_delete_in_the_middle_of_a_pipeline_waits_for_the_store_before_it) {
    struct world *world = scene_found(1, 3, 1);
    struct node *via = &world->nodes[0];
    uint32_t data = scene_key_led_by(&world->nodes[1]);
    uint32_t lock = scene_key_led_by(via);
    scene_set(via, lock, 10, TTL_FOREVER);
    fault_wedge_workers(&world->nodes[1], MS(100));
    struct pipeline *pipeline = pipeline_open(via, 3);
    pipeline_add(pipeline, data, small_set);
    pipeline_add(pipeline, lock, (struct request){.op = OP_DELETE});
    pipeline_add(pipeline, scene_key_led_by(&world->nodes[2]), small_set);
    pipeline_send(pipeline);
    SCENE_CATCH(world, cluster_peek(via, lock).presence == ITEM_ABSENT, SECONDS(1));
    assert_int_equal(cluster_peek(&world->nodes[1], data).presence, ITEM_PRESENT);
    pipeline_await(pipeline);
}

/* Each peer is asked once, and one of them again for the last write. */
TEST(gats_and_deletes_of_many_keys_overlap) {
    struct request meta = gat;
    meta.options |= REQUEST_CLAIM;
    const struct request requests[] = {gat, meta, {.op = OP_DELETE}};
    struct world_config config = world_defaults(2);
    struct world *world = scene_create(&config);
    FOR_EACH_NODE (node, world) node->worker_count = 1;
    cluster_found(world, 3);
    scene_set_all(world->nodes);
    for (size_t i = 0; i < COUNT_OF(requests); i++) {
        struct pipeline *pipeline = pipeline_open(world->nodes, config.keys);
        for (uint32_t key = 0; key < config.keys; key++) pipeline_add(pipeline, key, requests[i]);
        uint64_t before = count_peer_requests(world->nodes);
        run(pipeline);
        assert_in_range(count_peer_requests(world->nodes) - before, 2, 3);
        for (uint32_t key = 0; key < config.keys; key++)
            assert_int_equal(pipeline->calls[key].result.status, STATUS_OK);
    }
}

TEST(a_gat_of_a_value_larger_than_expected_keeps_its_place) {
    struct world *world = scene_found(4, 3, 2);
    FOR_EACH_NODE (via, world) {
        if (!via->process) continue;
        uint32_t old = scene_set(via, KEY, LARGE_BYTES, TTL_FOREVER);
        struct pipeline *pipeline = pipeline_open(via, 3);
        const struct call *fetch = pipeline_add(pipeline, KEY, gat);
        pipeline_add(pipeline, KEY, small_set);
        pipeline_add(pipeline, KEY + 1, small_set);
        run(pipeline);
        assert_int_equal(fetch->result.flags, old);
        assert_int_equal(fetch->result.value.size, LARGE_BYTES);
    }
}

/* The timeout is short, so that the write's link outlasts it. */
TEST(a_write_that_timed_out_is_not_applied_later) {
    struct world_config config = world_defaults(5);
    config.copies = 1;
    config.request_timeout_ms = 200;
    struct world *world = scene_create(&config);
    cluster_found(world, 3);
    struct node *primary = holder(world, 0);
    uint32_t old = scene_set(primary, KEY, 10, TTL_FOREVER);
    world->service = SERVICE_DATA;
    fault_wedge_workers(primary, MS(config.request_timeout_ms + 300));
    assert_int_equal(scene_call(scene_other_than(primary), KEY, small_set)->status,
                     STATUS_UNAVAILABLE);
    scene_heal(world);
    world_run(world, MS(100)); /* the primary has only just woken */
    assert_int_equal(scene_get(primary, KEY), old);
}

int main(int count, char **arguments) {
    const struct CMUnitTest tests[] = {
        SCENE(a_delete_in_the_middle_of_a_pipeline_waits_for_the_store_before_it),
        SCENE(gats_and_deletes_of_many_keys_overlap),
        SCENE(a_gat_of_a_value_larger_than_expected_keeps_its_place),
        SCENE(a_write_that_timed_out_is_not_applied_later),
    };
    scene_read_arguments(count, arguments);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
