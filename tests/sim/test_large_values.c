/* Large values, which a node forwards by reference, and is not sent back if it is their backup. */
#include "tests/sim/one_key.h"

enum { LARGE_BYTES = 90000 };

static const struct request large_set = {.op = OP_SET, .value_size = LARGE_BYTES};

static uint64_t peek_digest(struct node *node) {
    return cluster_peek(node, KEY).digest;
}

TEST(a_value_does_not_travel_back_to_its_origin) {
    struct world *world = scene_found(1, 3, 2);
    struct node *primary = holder(world, 0);
    struct node *backup = holder(world, 1);
    uint64_t before = primary->data_bytes;
    assert_int_equal(scene_call(backup, KEY, large_set)->status, STATUS_OK);
    assert_true(primary->data_bytes - before < LARGE_BYTES / 10);
    assert_int_equal(peek_digest(backup), peek_digest(primary));
}

/* Its client gives up on the write, and frees the value, while the link is held up. */
static void give_up_midway(uint64_t seed, bool has_left) {
    struct world_config config = world_defaults(seed);
    config.request_timeout_ms = 200;
    config.window_bytes = LARGE_BYTES / 4;
    struct world *world = scene_create(&config);
    cluster_found(world, 3);
    struct node *primary = holder(world, 0);
    struct node *backup = holder(world, 1);
    struct node *via = has_left ? backup : scene_stranger_to(world, KEY);
    world->service = SERVICE_NONE;
    if (!has_left) fault_cut_one_way(via, primary, MS(300));
    const struct call *call = scene_send(via, KEY, large_set);
    if (has_left) {
        SCENE_CATCH(world, cluster_peek(primary, KEY).flags == call->request.flags, SECONDS(1));
        fault_cut_one_way(primary, backup, MS(300));
    }
    pipeline_await(call->pipeline);
    assert_int_equal(call->result.status, STATUS_UNAVAILABLE);
    world_run(world, MS(600));
    assert_int_equal(peek_digest(backup), peek_digest(primary));
    scene_heal(world);
}

TEST(a_record_finds_the_value_of_a_write_that_was_given_up) {
    give_up_midway(2, true);
}

/* The write comes too late to run, so only a sanitizer would see a value that is gone. */
TEST(a_link_goes_on_sending_a_write_that_was_given_up) {
    give_up_midway(3, false);
}

int main(int count, char **arguments) {
    const struct CMUnitTest tests[] = {
        SCENE(a_value_does_not_travel_back_to_its_origin),
        SCENE(a_record_finds_the_value_of_a_write_that_was_given_up),
        SCENE(a_link_goes_on_sending_a_write_that_was_given_up),
    };
    scene_read_arguments(count, arguments);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
