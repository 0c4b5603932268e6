/* The short cut that a forwarded write's result takes through the backup. */
#include "tests/sim/one_key.h"

struct cast {
    struct world *world;
    struct node *primary, *backup, *stranger;
};

static struct cast found(uint64_t seed) {
    struct world *world = scene_found(seed, 3, 2);
    world->service = SERVICE_DATA;
    return (struct cast){world, holder(world, 0), holder(world, 1), scene_stranger_to(world, KEY)};
}

static void expect_success(struct world *world, const struct call *call, uint64_t within_ns) {
    SCENE_AWAIT(world, call->answered_ns != NEVER, within_ns);
    assert_int_equal(call->result.status, STATUS_OK);
}

TEST(a_write_is_answered_without_hearing_from_the_primary) {
    struct cast cast = found(1);
    fault_cut_one_way(cast.primary, cast.stranger, MS(300));
    expect_success(cast.world, scene_send(cast.stranger, KEY, small_set), MS(15));
}

TEST(a_write_through_the_backup_takes_one_round_trip) {
    struct cast cast = found(2);
    uint32_t old = scene_set(cast.backup, KEY, 10, TTL_FOREVER);
    const struct call *call = scene_send(cast.backup, KEY, small_set);
    SCENE_CATCH(cast.world, cluster_peek(cast.primary, KEY).flags != old, SECONDS(1));
    fault_cut_one_way(cast.backup, cast.primary, MS(300));
    expect_success(cast.world, call, MS(15));
}

TEST(the_primary_answers_if_the_tail_reply_is_held_up) {
    struct cast cast = found(3);
    fault_cut_one_way(cast.backup, cast.stranger, MS(300));
    expect_success(cast.world, scene_send(cast.stranger, KEY, small_set), MS(60));
}

/* Each link numbers its requests from 0, so both writes have the same number. */
TEST(a_tail_reply_for_an_earlier_link_answers_nothing) {
    struct cast cast = found(4);
    fault_cut_one_way(cast.backup, cast.stranger, MS(300));
    expect_success(cast.world, scene_send(cast.stranger, KEY, small_set), MS(60));
    fault_reset_links(cast.primary, 100);
    world_run(cast.world, MS(150));
    fault_cut_one_way(cast.primary, cast.backup, MS(600));
    const struct call *unreplicated = scene_send(cast.stranger, KEY, small_set);
    world_run(cast.world, MS(550));
    assert_int_equal(cluster_peek(cast.primary, KEY).flags, unreplicated->request.flags);
    assert_int_equal(unreplicated->answered_ns, NEVER);
    scene_heal(cast.world);
}

static bool has_copy_in_sync(const struct node *node, uint32_t key) {
    const struct ring *ring = node->process->ring;
    uint16_t vnode = history_key(node->world->history, key).vnode;
    const struct ring_copy *copy = ring ? placement_find(&ring->current[vnode], ring->self) : NULL;
    return copy && copy->in_sync;
}

/* A node that has restarted is made the primary again just after it is in sync. A record that the
 * old primary sent in between is held up until then. The third node only votes, and leads. */
TEST(a_backup_that_refuses_a_record_does_not_answer_for_it) {
    uint32_t refusals = 0;
    for (uint64_t seed = 0; seed < 12; seed++) {
        struct world_config config = world_defaults(seed);
        struct world *world = scene_create(&config);
        FOR_EACH_NODE (node, world) node->worker_count = 1;
        world->nodes[seed % 3].weight = 0;
        cluster_found(world, 3);
        struct node *heir = holder(world, 0);
        struct node *stand_in = holder(world, 1);
        if (cluster_leader(heir) != &world->nodes[seed % 3]) continue;
        world->service = SERVICE_DATA;
        process_end(heir, END_KILLED);
        process_start(heir);
        SCENE_CATCH(world, has_copy_in_sync(heir, KEY), SECONDS(10));
        SCENE_CATCH(world, heir->process->workers[0].epoch == scene_epoch(heir), MS(10));
        fault_cut_one_way(stand_in, heir, MS(700));
        bool is_stored = scene_call(heir, KEY, small_set)->status == STATUS_OK;
        refusals += !is_stored;
        assert_true(!is_stored || scene_get(heir, KEY));
        scene_heal(world);
    }
    assert_true(refusals > 0);
}

int main(int count, char **arguments) {
    const struct CMUnitTest tests[] = {
        SCENE(a_write_is_answered_without_hearing_from_the_primary),
        SCENE(a_write_through_the_backup_takes_one_round_trip),
        SCENE(the_primary_answers_if_the_tail_reply_is_held_up),
        SCENE(a_tail_reply_for_an_earlier_link_answers_nothing),
        SCENE(a_backup_that_refuses_a_record_does_not_answer_for_it),
    };
    scene_read_arguments(count, arguments);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
