/* Requests that the store parks, on a node that is alone and in a cluster. */
#include "tests/sim/one_key.h"
#include "tests/sim/workload.h"

static struct world *start_alone(uint64_t seed) {
    struct world_config config = world_defaults(seed);
    config.nodes = 1;
    config.standalone = true;
    config.parks = seed % 4 != 0;
    config.packs = seed % 2 != 0;
    struct world *world = scene_create(&config);
    process_start(world->nodes);
    world->nodes->trusted = true;
    world->service = SERVICE_FULL;
    return world;
}

TEST(a_standalone_node_keeps_every_promise) {
    for (uint64_t seed = 0; seed < 40; seed++) {
        struct world *world = start_alone(seed);
        struct workload *workload = workload_start(world);
        workload->gap_ns = MS(2);
        workload->hot_keys = 3;
        workload->flush_permille = 5;
        workload->pause_percent = 2;
        world_run(world, SECONDS(2));
        scene_check(world);
        assert_true(clients_take_stats(world->clients).writes > 100);
    }
}

/* Returns once the store has parked one of the requests, which then waits in vain. */
static const struct call *call_until_parked(struct node *via, struct request request) {
    const struct call *call = NULL;
    do {
        call = scene_send(via, KEY, request);
        pipeline_await(call->pipeline);
        scene_check(via->world);
    } while (call->waited_ns < SECONDS(1));
    return call;
}

TEST(a_load_that_hangs_costs_only_its_own_request) {
    for (uint32_t is_alone = 0; is_alone < 2; is_alone++) {
        struct world *world = is_alone ? start_alone(1) : scene_found(1, 2, 1);
        struct node *via = is_alone ? world->nodes : scene_stranger_to(world, KEY);
        scene_set(via, KEY, 10, TTL_FOREVER);
        world->config.parks = true;
        world->load_ns = SECONDS(10);
        world->service = SERVICE_DATA;
        struct request get = {.op = OP_GET, .options = REQUEST_VALUE};
        assert_in_range(call_until_parked(via, get)->waited_ns / MS(1), REQUEST_TIMEOUT_MS - 1,
                        REQUEST_TIMEOUT_MS + 100);
        assert_int_equal(call_until_parked(via, small_set)->result.status, STATUS_UNAVAILABLE);
        world->config.parks = false;
        world_run(world, SECONDS(10));
        uint32_t value = scene_set(via, KEY, 10, TTL_FOREVER);
        assert_int_equal(scene_get(via, KEY), value);
    }
}

int main(int count, char **arguments) {
    const struct CMUnitTest tests[] = {
        SCENE(a_standalone_node_keeps_every_promise),
        SCENE(a_load_that_hangs_costs_only_its_own_request),
    };
    scene_read_arguments(count, arguments);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
