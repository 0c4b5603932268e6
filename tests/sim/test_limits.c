/* What counts against the request timeout, and what memory links keep. */
#include "replication/dataplane_state.h"
#include "tests/sim/one_key.h"

/* For a moment that is too short for a verdict, no request can be sent to the node. */
static void take_links_away(struct node *node) {
    fault_pause(node, MS(400));
    fault_reset_links(node, 100);
    world_run(node->world, MS(10));
}

/* The second request has to wait for its node both before the pause and after it. */
TEST(the_time_that_a_client_does_not_read_is_no_part_of_a_timeout) {
    static const struct request requests[] = {{.op = OP_GET}, {.op = OP_SET, .value_size = 10}};
    for (size_t i = 0; i < COUNT_OF(requests); i++) {
        struct world *world = scene_found(1, 3, 1);
        struct node *via = &world->nodes[0];
        struct node *flaky = &world->nodes[2];
        scene_set_all(via);
        struct pipeline *pipeline = pipeline_open(via, 2);
        pipeline->pause_percent = 100;
        pipeline->pause_ns = MS(2 * REQUEST_TIMEOUT_MS);
        pipeline_add(pipeline, scene_key_led_by(&world->nodes[1]), (struct request){.op = OP_GET});
        const struct call *second = pipeline_add(pipeline, scene_key_led_by(flaky), requests[i]);
        take_links_away(flaky);
        pipeline_send(pipeline);
        SCENE_CATCH(world, pipeline->paused, SECONDS(1));
        world_run(world, pipeline->pause_ns - MS(100));
        take_links_away(flaky);
        assert_int_equal(pipeline->answered, 1);
        pipeline_await(pipeline);
        scene_check(world);
        assert_int_equal(second->result.status, STATUS_OK);
    }
}

/* The third request holds up its group for a while, and the second is never served. */
TEST(a_pause_in_reading_does_not_lengthen_the_wait_after_it) {
    struct world_config config = world_defaults(1);
    config.copies = 1;
    struct world *world = scene_create(&config);
    world->nodes[0].worker_count = 4;
    cluster_found(world, 3);
    struct node *via = &world->nodes[0];
    uint32_t keys[3];
    for (uint32_t i = 0; i < 3; i++) keys[i] = scene_key_led_by(&world->nodes[i]);
    world->service = SERVICE_NONE;
    fault_pause(&world->nodes[1], SECONDS(8));
    fault_reset_links(&world->nodes[1], 100);
    world_run(world, MS(10));
    fault_wedge_workers(&world->nodes[2], MS(700));
    fault_wedge(&world->nodes[2].process->control, SECONDS(8));

    struct pipeline *pipeline = pipeline_open(via, 4);
    while (pipeline->worker == &via->process->workers[0]) pipeline = pipeline_open(via, 4);
    pipeline->pause_percent = 100;
    pipeline->pause_ns = MS(1);
    pipeline_add(pipeline, keys[0], small_set);
    const struct call *unserved = pipeline_add(pipeline, keys[1], small_set);
    pipeline_add(pipeline, keys[2], small_set);
    pipeline_add(pipeline, keys[0], small_set);
    pipeline_send(pipeline);
    pipeline_await(pipeline);
    scene_check(world);
    assert_int_equal(unserved->result.status, STATUS_UNAVAILABLE);
    assert_true(unserved->waited_ns < MS(REQUEST_TIMEOUT_MS + 100));
}

/* The size of the largest such buffer of any link in the cluster. */
static size_t largest_buffer(struct world *world, bool inbox) {
    size_t most = 0;
    FOR_EACH_NODE (node, world)
        for (uint32_t i = 0; i < node->process->worker_count; i++)
            for (struct link *link = LIST_FIRST(&node->process->workers[i].data_worker->links.all);
                 link; link = LIST_NEXT(link, entry))
                most = MAX_OF(most, inbox ? link->inbox.capacity : link->out.outbox.bytes.capacity);
    return most;
}

TEST(link_buffers_that_a_large_value_stretched_are_freed) {
    enum { VALUE_BYTES = 4 * KEPT_BUFFER_BYTES };
    struct world_config config = world_defaults(2);
    config.max_value_bytes = VALUE_BYTES;
    struct world *world = scene_create(&config);
    cluster_found(world, 3);
    /* Only values too small to go by reference stretch an outbox. */
    enum { SMALL_BYTES = 2000, SMALL_SETS = VALUE_BYTES / SMALL_BYTES };
    struct pipeline *pipeline = pipeline_open(scene_stranger_to(world, KEY), SMALL_SETS + 1);
    for (uint32_t i = 0; i < SMALL_SETS; i++)
        pipeline_add(pipeline, KEY, (struct request){.op = OP_SET, .value_size = SMALL_BYTES});
    const struct call *call =
        pipeline_add(pipeline, KEY, (struct request){.op = OP_SET, .value_size = VALUE_BYTES});
    pipeline_send(pipeline);
    SCENE_CATCH(world, largest_buffer(world, false) >= VALUE_BYTES, SECONDS(1));
    SCENE_CATCH(world, largest_buffer(world, true) >= VALUE_BYTES, SECONDS(1));
    pipeline_await(pipeline);
    assert_int_equal(call->result.status, STATUS_OK);
    SCENE_AWAIT(world, largest_buffer(world, false) <= KEPT_BUFFER_BYTES, SECONDS(5));
    SCENE_AWAIT(world, largest_buffer(world, true) <= KEPT_BUFFER_BYTES, SECONDS(5));
}

int main(int count, char **arguments) {
    const struct CMUnitTest tests[] = {
        SCENE(the_time_that_a_client_does_not_read_is_no_part_of_a_timeout),
        SCENE(a_pause_in_reading_does_not_lengthen_the_wait_after_it),
        SCENE(link_buffers_that_a_large_value_stretched_are_freed),
    };
    scene_read_arguments(count, arguments);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
