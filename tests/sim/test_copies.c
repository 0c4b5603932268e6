/* The traps of keeping copies alike while every node is well. */
#include "tests/sim/one_key.h"

enum { LARGE_BYTES = 60000 };

static void assert_on_every_copy(struct world *world, enum presence presence) {
    for (uint32_t i = 0; holder(world, i); i++) {
        struct item_state item = cluster_peek(holder(world, i), KEY);
        assert_int_equal(item.presence, presence);
        assert_int_equal(item.digest, cluster_peek(holder(world, 0), KEY).digest);
    }
}

TEST(a_write_that_finds_nothing_drops_the_other_copies) {
    static const struct request requests[] = {
        {.op = OP_DELETE},
        {.op = OP_REPLACE, .value_size = 3},
        {.op = OP_SET, .options = REQUEST_COMPARE, .token = 5, .value_size = 3},
        {.op = OP_INCR, .delta = 1},
        {.op = OP_APPEND, .value_size = 3},
        {.op = OP_GET, .options = REQUEST_TOUCH, .ttl_s = 100},
    };
    struct world *world = scene_found(1, 3, 3);
    for (size_t i = 0; i < COUNT_OF(requests); i++) {
        scene_set(holder(world, 1), KEY, 10, TTL_FOREVER);
        scene_evict(holder(world, 0), KEY);
        assert_int_not_equal(scene_call(holder(world, 1), KEY, requests[i])->status, STATUS_OK);
        assert_on_every_copy(world, ITEM_ABSENT);
    }
}

TEST(a_refused_add_gives_the_item_to_a_copy_that_lacks_it) {
    static const uint32_t sizes[] = {10, LARGE_BYTES};
    struct world *world = scene_found(2, 3, 2);
    struct node *backup = holder(world, 1);
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        uint32_t value = scene_set(backup, KEY, sizes[i], TTL_FOREVER);
        scene_evict(backup, KEY);
        struct request add = {.op = OP_ADD, .value_size = 3};
        assert_int_equal(scene_call(backup, KEY, add)->status, STATUS_NOT_STORED);
        SCENE_AWAIT(world, scene_get(backup, KEY) == value, MS(20));
    }
}

static bool was_hit(struct node *node) {
    return scene_call(node, KEY, (struct request){.op = OP_INSPECT})->marks & RESULT_HIT_BEFORE;
}

TEST(when_memory_is_short_a_first_hit_on_any_copy_reaches_the_others) {
    struct world_config config = world_defaults(3);
    config.copies = 3;
    config.memory_bytes = 1 << 20;
    config.evicts = true;
    struct world *world = scene_create(&config);
    cluster_found(world, 3);
    for (uint32_t key = 0; key < config.keys; key++) scene_set(world->nodes, key, 8000, 100);
    for (uint32_t reader = 0; reader < 3; reader++) {
        scene_call(holder(world, 0), KEY, (struct request){.op = OP_DELETE});
        scene_set(holder(world, 0), KEY, 10, 100);
        for (uint32_t i = 0; i < 3; i++) assert_false(was_hit(holder(world, i)));
        scene_get(holder(world, reader), KEY);
        for (uint32_t i = 0; i < 3; i++) SCENE_AWAIT(world, was_hit(holder(world, i)), SECONDS(1));
    }
}

TEST(a_flush_empties_every_copy_before_it_is_answered) {
    struct world *world = scene_found(4, 4, 2);
    scene_set_all(world->nodes);
    assert_int_equal(scene_call(world->nodes, 0, (struct request){.op = OP_FLUSH})->status,
                     STATUS_OK);
    FOR_EACH_NODE (node, world)
        for (uint32_t key = 0; node->process && key < world->config.keys; key++)
            assert_int_equal(cluster_peek(node, key).presence, ITEM_ABSENT);
}

/* A new node takes all that the only node holds. */
static struct node *move_everything(struct world *world) {
    process_start(&world->nodes[1]);
    scene_heal(world);
    world->nodes[0].deployed = false;
    process_leave(&world->nodes[0]);
    scene_heal(world);
    return &world->nodes[1];
}

TEST(a_delayed_flush_follows_its_vnodes_to_a_new_node) {
    struct world *world = scene_found(5, 1, 1);
    scene_set_all(world->nodes);
    uint64_t due_ns = world->now_ns + SECONDS(30);
    scene_call(world->nodes, 0, (struct request){.op = OP_FLUSH, .ttl_s = 30});
    struct node *heir = move_everything(world);
    world_run(world, due_ns - MS(200) - world->now_ns);
    assert_int_equal(scene_count_hits(heir), world->config.keys);
    world_run(world, MS(400));
    assert_int_equal(scene_count_hits(heir), 0);
}

TEST(a_lifetime_is_the_same_on_a_node_with_other_clocks) {
    struct world *world = scene_found(6, 1, 1);
    world->config.drifts = true;
    uint64_t start_ns = world->now_ns;
    scene_set(world->nodes, KEY, 10, 20);
    struct node *heir = move_everything(world);
    world_run(world, start_ns + SECONDS(19) - world->now_ns);
    assert_int_not_equal(scene_get(heir, KEY), 0);
    world_run(world, SECONDS(2));
    assert_int_equal(scene_get(heir, KEY), 0);
}

static uint32_t count_winners(struct world *world, struct request request) {
    const struct call *calls[8];
    for (size_t i = 0; i < COUNT_OF(calls); i++)
        calls[i] = scene_send(&world->nodes[i % 4], KEY, request);
    uint32_t winners = 0;
    for (size_t i = 0; i < COUNT_OF(calls); i++) {
        pipeline_await(calls[i]->pipeline);
        assert_int_equal(calls[i]->result.status, STATUS_OK);
        winners += (calls[i]->result.marks & RESULT_WON) != 0;
    }
    return winners;
}

TEST(reads_that_change_an_item_are_decided_in_one_place) {
    struct world *world = scene_found(7, 4, 3);
    struct request get = {.op = OP_GET, .options = REQUEST_CLAIM};
    struct request vivify = {
        .op = OP_GET, .options = REQUEST_CLAIM | REQUEST_VIVIFY, .vivify_ttl_s = 30};
    struct request recache = {
        .op = OP_GET, .options = REQUEST_CLAIM | REQUEST_RECACHE, .recache_s = 60};
    assert_int_equal(count_winners(world, vivify), 1);
    scene_set(world->nodes, KEY, 10, 30);
    assert_int_equal(count_winners(world, recache), 1);
    scene_set(world->nodes, KEY, 10, 30);
    scene_call(world->nodes, KEY, (struct request){.op = OP_DELETE, .options = REQUEST_INVALIDATE});
    assert_int_equal(count_winners(world, get), 1);
    scene_call(holder(world, 2), KEY, (struct request){.op = OP_GET, .options = REQUEST_TOUCH});
    for (uint32_t i = 0; i < 3; i++)
        assert_int_equal(cluster_peek(holder(world, i), KEY).ttl_ms, TTL_FOREVER);
}

TEST(a_change_to_a_large_item_travels_alone_unless_the_copy_lacks_the_item) {
    static const struct request changes[] = {
        {.op = OP_APPEND, .value_size = 5},
        {.op = OP_PREPEND, .value_size = 5},
        {.op = OP_GET, .options = REQUEST_TOUCH, .ttl_s = 100},
    };
    struct world *world = scene_found(8, 3, 2);
    struct node *primary = holder(world, 0);
    scene_set(primary, KEY, LARGE_BYTES, TTL_FOREVER);
    for (size_t i = 0; i < COUNT_OF(changes); i++) {
        primary->data_bytes = 0;
        assert_int_equal(scene_call(primary, KEY, changes[i])->status, STATUS_OK);
        assert_in_range(primary->data_bytes, 1, 500);
        assert_on_every_copy(world, ITEM_PRESENT);
        scene_evict(holder(world, 1), KEY);
        assert_int_equal(scene_call(primary, KEY, changes[i])->status, STATUS_OK);
        SCENE_AWAIT(world, cluster_peek(holder(world, 1), KEY).presence == ITEM_PRESENT, MS(100));
        assert_on_every_copy(world, ITEM_PRESENT);
    }
}

TEST(a_copy_with_no_room_for_a_value_drops_the_old_one) {
    struct world_config config = world_defaults(9);
    config.nodes = 2;
    config.max_value_bytes = 4 << 20;
    config.evicts = true;
    struct world *world = scene_create(&config);
    struct node *small = &world->nodes[1];
    small->memory_bytes = 2 << 20;
    cluster_found(world, 2);
    uint32_t key = scene_key_led_by(world->nodes);
    scene_set(small, key, 10, TTL_FOREVER);
    scene_set(small, key, 3 << 20, TTL_FOREVER);
    assert_int_equal(cluster_peek(world->nodes, key).size, 3 << 20);
    assert_int_equal(cluster_peek(small, key).presence, ITEM_ABSENT);
}

TEST(two_nodes_that_flood_each_other_with_writes_do_not_deadlock) {
    struct world_config config = world_defaults(10);
    config.nodes = 2;
    config.window_bytes = 16 << 10;
    struct world *world = scene_create(&config);
    cluster_found(world, 2);
    struct pipeline *pipelines[6];
    for (size_t i = 0; i < COUNT_OF(pipelines); i++) {
        pipelines[i] = pipeline_open(&world->nodes[i % 2], config.keys);
        for (uint32_t key = 0; key < config.keys; key++)
            pipeline_add(pipelines[i], key,
                         (struct request){.op = OP_SET, .value_size = LARGE_BYTES});
        pipeline_send(pipelines[i]);
    }
    for (size_t i = 0; i < COUNT_OF(pipelines); i++) pipeline_await(pipelines[i]);
    struct client_stats stats = clients_take_stats(world->clients);
    assert_int_equal(stats.writes, COUNT_OF(pipelines) * config.keys);
    assert_int_equal(stats.failed_writes, 0);
}

TEST(a_multiget_makes_at_most_one_request_of_each_peer) {
    struct world *world = scene_found(11, 6, 2);
    struct node *node = world->nodes;
    scene_set_all(&world->nodes[1]);
    struct pipeline *pipeline = pipeline_open(node, world->config.keys);
    for (uint32_t key = 0; key < world->config.keys; key++)
        pipeline_add(pipeline, key, (struct request){.op = OP_GET, .options = REQUEST_VALUE});
    pipeline_send(pipeline);
    pipeline_await(pipeline);
    struct dataplane_stats stats;
    dataplane_read_stats(node->process->dataplane, &stats);
    assert_in_range(stats.peer_requests, 1, 5);
    assert_int_equal(clients_take_stats(world->clients).hits, world->config.keys);
}

TEST(a_promotion_resends_nothing_that_had_long_reached_every_copy) {
    enum { VALUE_BYTES = 8000 };
    struct world *world = scene_found(12, 3, 3);
    for (uint32_t key = 0; key < 16; key++) scene_set(world->nodes, key, VALUE_BYTES, 0);
    world_run(world, SECONDS(1));
    uint64_t before = world->nodes[1].data_bytes + world->nodes[2].data_bytes;
    process_end(world->nodes, END_KILLED);
    SCENE_AWAIT(world, !scene_status_of(&world->nodes[1], world->nodes).primaries, SECONDS(3));
    world_run(world, SECONDS(2));
    assert_in_range(world->nodes[1].data_bytes + world->nodes[2].data_bytes - before, 1,
                    VALUE_BYTES - 1);
}

TEST(a_delayed_flush_that_reached_one_backup_happens_on_all) {
    struct world *world = scene_found(13, 3, 3);
    scene_set_all(world->nodes);
    fault_cut(&world->nodes[0], &world->nodes[1], SECONDS(1));
    scene_send(world->nodes, 0, (struct request){.op = OP_FLUSH, .ttl_s = 1});
    world_run(world, MS(50));
    fault_isolate(world->nodes, SECONDS(10)); /* the deadline comes before the promotion */
    world_run(world, SECONDS(6));
    assert_true(scene_count_hits(&world->nodes[2]) < world->config.keys);
    for (uint32_t key = 0; key < world->config.keys; key++)
        assert_int_equal(scene_get(&world->nodes[1], key), scene_get(&world->nodes[2], key));
}

int main(int count, char **arguments) {
    const struct CMUnitTest tests[] = {
        SCENE(a_write_that_finds_nothing_drops_the_other_copies),
        SCENE(a_refused_add_gives_the_item_to_a_copy_that_lacks_it),
        SCENE(when_memory_is_short_a_first_hit_on_any_copy_reaches_the_others),
        SCENE(a_flush_empties_every_copy_before_it_is_answered),
        SCENE(a_delayed_flush_follows_its_vnodes_to_a_new_node),
        SCENE(a_lifetime_is_the_same_on_a_node_with_other_clocks),
        SCENE(reads_that_change_an_item_are_decided_in_one_place),
        SCENE(a_change_to_a_large_item_travels_alone_unless_the_copy_lacks_the_item),
        SCENE(a_copy_with_no_room_for_a_value_drops_the_old_one),
        SCENE(two_nodes_that_flood_each_other_with_writes_do_not_deadlock),
        SCENE(a_multiget_makes_at_most_one_request_of_each_peer),
        SCENE(a_delayed_flush_that_reached_one_backup_happens_on_all),
        SCENE(a_promotion_resends_nothing_that_had_long_reached_every_copy),
    };
    scene_read_arguments(count, arguments);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
