/* How fast new copies are filled, and which setbacks count against the node that gets them. */
#include "replication/dataplane_state.h"
#include "tests/sim/scene.h"

/* Longer than a stream may stand still before that is reported. */
#define STALL_NS SECONDS(3)

enum { VALUE_BYTES = 10000, RATE_OVER_MS = 200 };

static struct dataplane_worker *worker_of(const struct node *node) {
    return node->process->workers[0].data_worker;
}

/* Each node has one worker, and each key is set and has one copy. */
static struct world *found_full(struct world_config config, uint32_t value_bytes) {
    config.copies = 1;
    struct world *world = scene_create(&config);
    FOR_EACH_NODE (node, world) node->worker_count = 1;
    cluster_found(world, config.nodes);
    for (uint32_t key = 0; key < config.keys; key++)
        scene_set(cluster_holder(world->nodes, key, 0), key, value_bytes, TTL_FOREVER);
    return world;
}

static void order_second_copies(struct world *world) {
    assert_null(host_give_command(cluster_leader(world->nodes), ADMIN_SET_COPIES, NULL, 2));
}

static uint64_t count_sent_bytes(const struct node *source) {
    struct dataplane_stats stats;
    dataplane_read_stats(source->process->dataplane, &stats);
    return stats.refill_bytes_sent;
}

/* Keeps `source` busy for a millisecond with a client of `via`, which finds its node slow. */
static void serve(struct node *source, struct node *via) {
    scene_send(via, scene_key_led_by(source), (struct request){.op = OP_GET});
    dataplane_worker_note_batch(worker_of(via), SECONDS(1));
    world_run(source->world, MS(1));
}

/* Draining a node moves its copies, and none is missing meanwhile. */
static void begin_busy_refill(struct node *source) {
    assert_null(host_give_command(cluster_leader(source), ADMIN_DRAIN, source, 0));
    SCENE_REPEAT_UNTIL(source->world, count_sent_bytes(source), SECONDS(1), serve(source, source));
}

/* Serves for a while, and expects refill at this pace. A step may overshoot, but never double. */
static void expect_pace(struct node *source, struct node *via, uint64_t bytes_per_ms) {
    uint64_t before = count_sent_bytes(source);
    for (int i = 0; i < RATE_OVER_MS; i++) serve(source, via);
    assert_in_range((count_sent_bytes(source) - before) / RATE_OVER_MS, bytes_per_ms,
                    2 * bytes_per_ms);
}

/* One of two nodes, whose clients have slowed its refill as far as they can. */
static struct node *slow_a_refill(uint64_t seed) {
    struct world_config config = world_defaults(seed);
    config.nodes = 2;
    config.keys = 4000;
    struct node *source = found_full(config, VALUE_BYTES)->nodes;
    begin_busy_refill(source);
    for (int i = 0; i < 2000; i++) dataplane_worker_note_batch(worker_of(source), SECONDS(1));
    expect_pace(source, source, THROTTLE_LEAST_BYTES_PER_MS);
    return source;
}

TEST(a_worker_that_comes_to_serve_only_peers_is_not_left_at_a_slow_pace) {
    struct node *source = slow_a_refill(1);
    struct node *peer = scene_other_than(source);
    for (int i = 0; i < 1000; i++) serve(source, peer);
    expect_pace(source, peer, THROTTLE_FIRST_BYTES_PER_MS);
}

TEST(clients_do_not_slow_the_making_of_a_missing_copy) {
    struct node *source = slow_a_refill(6);
    order_second_copies(source->world);
    SCENE_REPEAT_UNTIL(source->world, worker_of(source)->refill.is_urgent, SECONDS(1),
                       serve(source, source));
    uint64_t before = count_sent_bytes(source);
    for (int i = 0; i < 20; i++) serve(source, source);
    assert_true((count_sent_bytes(source) - before) / 20 > THROTTLE_MOST_BYTES_PER_MS);
}

TEST(clients_do_not_slow_a_hand_over) {
    struct node *source = slow_a_refill(2);
    process_leave(source);
    SCENE_REPEAT_UNTIL(source->world, worker_of(source)->core.ring->has_leaver, SECONDS(1),
                       serve(source, source));
    expect_pace(source, source, THROTTLE_FIRST_BYTES_PER_MS);
}

TEST(a_large_value_at_a_slow_pace_does_not_hold_up_a_hand_over) {
    struct world_config config = world_defaults(5);
    config.nodes = 2;
    config.keys = 12;
    config.max_value_bytes = 6 << 20;
    config.memory_bytes = 128 << 20;
    struct world *world = found_full(config, config.max_value_bytes);
    struct node *source = world->nodes;
    begin_busy_refill(source);
    for (int i = 0; i < 2000; i++) dataplane_worker_note_batch(worker_of(source), SECONDS(1));
    uint64_t sent = count_sent_bytes(source);
    SCENE_REPEAT_UNTIL(world, count_sent_bytes(source) > sent, SECONDS(1), serve(source, source));
    sent = count_sent_bytes(source);
    process_leave(source);
    SCENE_AWAIT(world, count_sent_bytes(source) > sent, MS(1200));
}

/* The vnode's second copy, as `source` sees it if it is the primary. */
static const struct replica *replica_of(const struct node *source, uint32_t vnode) {
    return worker_of(source)->copies.vnodes[vnode].replicas;
}

/* The one large value puts off the refill's next step, so the second link ends with no stream on it
 * whose breaking would call for reconciling. */
TEST(a_link_that_ends_before_its_first_fill_and_stays_down_is_a_stall) {
    struct world_config config = world_defaults(3);
    config.keys = config.vnodes = 1;
    config.max_value_bytes = 16 << 20;
    struct world *world = found_full(config, config.max_value_bytes);
    struct node *source = cluster_holder(world->nodes, 0, 0);
    const struct dataplane_worker *data_worker = worker_of(source);
    begin_busy_refill(source);
    struct node *target = cluster_holder(source, 0, 1);
    fault_reset_links(target, 100);
    SCENE_CATCH(world, replica_of(source, 0)->phase == REPLICA_IDLE, MS(100));
    SCENE_REPEAT_UNTIL(
        world, data_worker->refill.pass_count && data_worker->copies.reconcile_ms == UINT64_MAX,
        MS(200), serve(source, source));
    assert_int_equal(replica_of(source, 0)->phase, REPLICA_IDLE);

    fault_wedge_workers(target, SECONDS(10));
    fault_reset_links(target, 100);
    SCENE_AWAIT(world, source->stalls_reported, STALL_NS);
    scene_heal(world);
}

/* The first copy that has refused its fill, or NULL. */
static const struct replica *find_refused(const struct node *source) {
    for (uint32_t vnode = 0; vnode < source->world->config.vnodes; vnode++)
        if (replica_of(source, vnode)->has_refused) return replica_of(source, vnode);
    return NULL;
}

/* The target hears of the epoch only after its lease has run out and the first fills have come.
 * Those are small, so the scan has left them behind by the time that they are refused. The narrow
 * window makes the rest of its pass last longer than a stall. */
TEST(one_refused_fill_is_no_stall_while_the_peer_takes_others) {
    struct world_config config = world_defaults(4);
    config.nodes = 2;
    config.keys = 2000;
    config.vnodes = 256;
    config.window_bytes = 2 << 10;
    config.latency_ns = MS(1);
    struct world *world = found_full(config, VALUE_BYTES);
    struct node *source = cluster_leader(world->nodes);
    struct node *target = scene_other_than(source);
    world->service = SERVICE_DATA;
    order_second_copies(world);
    SCENE_REPEAT_UNTIL(world, find_refused(source), SECONDS(2),
                       (fault_wedge(&target->process->control, MS(10)), world_run(world, MS(5))));
    const struct replica *refused = find_refused(source);
    world_run(world, STALL_NS);
    assert_true(refused->has_refused);
    scene_heal(world);
    assert_int_equal(source->stalls_reported, 0);
}

int main(int count, char **arguments) {
    const struct CMUnitTest tests[] = {
        SCENE(a_worker_that_comes_to_serve_only_peers_is_not_left_at_a_slow_pace),
        SCENE(clients_do_not_slow_the_making_of_a_missing_copy),
        SCENE(clients_do_not_slow_a_hand_over),
        SCENE(a_large_value_at_a_slow_pace_does_not_hold_up_a_hand_over),
        SCENE(a_link_that_ends_before_its_first_fill_and_stays_down_is_a_stall),
        SCENE(one_refused_fill_is_no_stall_while_the_peer_takes_others),
    };
    scene_read_arguments(count, arguments);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
