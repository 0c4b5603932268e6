/* Many clients with large values: who waits, and how much memory they take. */
#include "replication/link/credit.h"
#include "tests/sim/one_key.h"

enum { LARGE_BYTES = 100000, WRITERS = 400, READERS = 100, MEMORY_BYTES = 8 << 20 };
enum { LINK_BYTES_PER_MS = 30000 };

static const struct request large_set = {.op = OP_SET, .value_size = LARGE_BYTES};
static const struct request get = {.op = OP_GET, .options = REQUEST_VALUE};

/* Keeps every writer busy for a while, over links that carry about LINK_BYTES_PER_MS. */
static void write_steadily(uint32_t copies) {
    struct world_config config = world_defaults(1);
    config.nodes = 4;
    config.copies = copies;
    config.latency_ns = MS(2);
    config.window_bytes = 64 << 10;
    struct world *world = scene_create(&config);
    FOR_EACH_NODE (node, world) node->worker_count = 1; /* so that writers outnumber credit */
    cluster_found(world, 4);
    const struct call *calls[WRITERS] = {0};
    const struct call *small = NULL;
    uint64_t longest_small_ns = 0;
    for (uint32_t step = 0, sent = 0; step < 400; step++, world_run(world, MS(10))) {
        for (uint32_t i = 0; i < WRITERS; i++)
            if (!calls[i] || calls[i]->pipeline->done)
                calls[i] =
                    scene_send(&world->nodes[i % 8 ? 0 : 1], sent++ % config.keys, large_set);
        if (small && !small->pipeline->done) continue;
        if (small) longest_small_ns = MAX_OF(longest_small_ns, small->waited_ns);
        small = scene_send(world->nodes, step % config.keys, small_set);
    }
    scene_heal(world);
    struct client_stats stats = clients_take_stats(world->clients);
    assert_int_equal(stats.failed_writes, 0);
    /* On each of its four hops, a small write is behind one credit's worth at most. */
    assert_in_range(longest_small_ns, 1, 4 * MS((CREDIT_BYTES + LARGE_BYTES) / LINK_BYTES_PER_MS));
    assert_true(stats.longest_write_ns > longest_small_ns);
}

TEST(large_writes_take_turns_and_small_ones_pass_them) {
    write_steadily(2);
    write_steadily(3);
}

static size_t used_bytes(const struct node *node) {
    return budget_used(dataplane_budget(node->process->dataplane));
}

TEST(slow_readers_stay_within_the_limit_and_keep_nobody_waiting) {
    static const uint32_t sizes[] = {15000, LARGE_BYTES};
    for (size_t i = 0; i < 2 * COUNT_OF(sizes); i++) {
        struct world *world = scene_found(2, 3, 1);
        struct node *via = world->nodes;
        struct request request = get;
        if (i % 2) request.options |= REQUEST_TOUCH;
        for (uint32_t key = 0; key < 30; key++) scene_set(via, key, sizes[i / 2], TTL_FOREVER);
        dataplane_limit_memory(via->process->dataplane, MEMORY_BYTES);
        size_t most_bytes = 0;
        for (uint32_t reader = 0; reader < READERS; reader++) {
            struct pipeline *pipeline = pipeline_open(via, 30);
            pipeline->pause_percent = 100;
            pipeline->pause_ns = MS(100);
            for (uint32_t key = 0; key < 30; key++) pipeline_add(pipeline, key, request);
            pipeline_send(pipeline);
        }
        const struct call *prompt = NULL;
        while (clients_count_waiting(world->clients, via) && world_step(world)) {
            most_bytes = MAX_OF(most_bytes, used_bytes(via));
            if (!prompt && most_bytes > MEMORY_BYTES / 2) prompt = scene_send(via, KEY, get);
        }
        scene_check(world);
        assert_in_range(most_bytes, MEMORY_BYTES / 2, MEMORY_BYTES);
        assert_true(prompt && prompt->waited_ns < MS(300));
        assert_int_equal(clients_take_stats(world->clients).misses, 0);
        SCENE_AWAIT(world, !used_bytes(via), SECONDS(5));
    }
}

int main(int count, char **arguments) {
    const struct CMUnitTest tests[] = {
        SCENE(large_writes_take_turns_and_small_ones_pass_them),
        SCENE(slow_readers_stay_within_the_limit_and_keep_nobody_waiting),
    };
    scene_read_arguments(count, arguments);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
