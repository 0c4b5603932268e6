/* Nodes with a disk tier, and most of their items in it. */
#include "store/disk/disk.h"
#include "tests/sim/gateway.h"
#include "tests/sim/rings.h"
#include "tests/sim/scene.h"
#include "tests/sim/tier.h"
#include "tests/sim/workload.h"

enum { KEYS = 200, VALUE_BYTES = 1000, FILE_BYTES = 2 << 20 };

static const struct request get = {.op = OP_GET, .options = REQUEST_VALUE};

static struct world_config configure(uint64_t seed, uint32_t nodes) {
    struct world_config config = world_defaults(seed);
    config.nodes = nodes;
    config.keys = KEYS;
    config.vnodes = 16;
    config.memory_bytes = 64 << 10;
    config.max_value_bytes = 8000;
    config.rebuild_delay_ms = 120000;
    config.window_bytes = 16 << 10; /* so that a burst of records fits the write buffers */
    return config;
}

static struct store_stats stats_of(const struct node *node) {
    struct store_stats stats;
    store_read_stats(node->process->store, process_now_ms(node->process), &stats);
    return stats;
}

/* Slowly enough for the disk. */
static void fill(struct node *via, uint32_t first, uint32_t count, uint32_t value_bytes) {
    for (uint32_t key = first; key < first + count; key++) {
        scene_set(via, key, value_bytes, TTL_FOREVER);
        world_run(via->world, MS(1));
    }
}

/* The first `running` nodes have a cluster, and a gateway stands by. */
static struct world *found_and_fill(struct world_config config, uint32_t running) {
    config.gateways = 1;
    struct world *world = scene_create(&config);
    FOR_EACH_NODE (node, world) {
        node->worker_count = 2;
        tier_install(node, 1, FILE_BYTES);
    }
    cluster_found(world, running);
    fill(world->nodes, 0, KEYS, VALUE_BYTES);
    for (uint32_t i = 0; i < running; i++)
        assert_true(stats_of(&world->nodes[i]).disk.records > KEYS / 8);
    return world;
}

static void start_alone(struct node *node) {
    process_start(node);
    node->trusted = true;
    node->world->service = SERVICE_FULL;
}

static struct node *create_alone(struct world_config config, uint32_t files, uint64_t file_bytes) {
    config.standalone = true;
    struct node *node = scene_create(&config)->nodes;
    node->saves_items = true;
    tier_install(node, files, file_bytes);
    start_alone(node);
    return node;
}

/* The checker excuses the misses of an evicted key, and of a vnode that has started again. */
static void expect_all_kept(struct world *world) {
    for (uint32_t key = 0; key < KEYS; key++) {
        assert_false(history_may_be_evicted(world->history, key));
        for (uint32_t i = 0; cluster_holder(cluster_any(world), key, i); i++)
            assert_int_equal(cluster_peek(cluster_holder(cluster_any(world), key, i), key).presence,
                             ITEM_PRESENT);
    }
    assert_int_equal(scene_count_hits(cluster_any(world)), KEYS);
}

/* Through every machine that runs. Returns the stats of those reads. */
static struct client_stats read_everywhere(struct world *world) {
    (void)clients_take_stats(world->clients);
    for (uint32_t i = 0; i < world_count_machines(world); i++) {
        if (!world->nodes[i].process) continue;
        struct pipeline *pipeline = pipeline_open(&world->nodes[i], KEYS);
        for (uint32_t key = 0; key < KEYS; key++) pipeline_add(pipeline, key, get);
        pipeline_send(pipeline);
        pipeline_await(pipeline);
    }
    scene_check(world);
    return clients_take_stats(world->clients);
}

static void start_gateway(struct world *world) {
    process_start(gateway_at(world, 0));
    gateway_at(world, 0)->trusted = true;
    world_run(world, SECONDS(1));
}

TEST(reads_go_to_the_other_copy_and_the_node_stays) {
    for (uint32_t trial = 0; trial < 6; trial++) {
        struct world *world = found_and_fill(configure(trial, 3), 3);
        struct node *victim = &world->nodes[trial % 3];
        start_gateway(world);
        uint32_t changes = rings_count_changes(world->rings);
        tier_spoil(victim, trial % 2 ? TIER_HANGS : TIER_FAILS_READS, TIER_ALL_FILES, SECONDS(30));
        for (uint32_t round = 0; round < 2; round++) {
            struct client_stats stats = read_everywhere(world);
            assert_int_equal(stats.hits, 4 * KEYS);
            assert_true(stats.longest_read_ns < MS(round ? 50 : DISK_PATIENCE_MS + 50));
            world_run(world, SECONDS(1));
            assert_int_equal(stats_of(victim).disk.troubled_files, 1);
            world_run(world, SECONDS(11));
        }
        assert_true(stats_of(victim).disk.counters[DISK_UNREADABLE] > KEYS / 4);
        assert_true(scene_logged(world, trial % 2 ? "does not answer" : "Input/output error"));
        SCENE_AWAIT(world, scene_logged(world, "no error for"), SECONDS(20));
        assert_int_equal(rings_count_changes(world->rings), changes);
        expect_all_kept(world);
    }
}

TEST(writes_go_on_from_memory_while_a_disk_takes_none) {
    static const enum tier_fault faults[] = {TIER_HANGS, TIER_FAILS_WRITES, TIER_IS_FULL};
    for (uint32_t trial = 0; trial < COUNT_OF(faults); trial++) {
        struct world *world = found_and_fill(configure(trial, 3), 3);
        uint32_t changes = rings_count_changes(world->rings);
        tier_spoil(world->nodes, faults[trial], TIER_ALL_FILES, SECONDS(15));
        (void)clients_take_stats(world->clients);
        while (!scene_logged(world, "no error for")) {
            fill(world->nodes, world_below(world, KEYS / 2), KEYS / 2, VALUE_BYTES);
            world_run(world, SECONDS(1));
        }
        assert_true(clients_take_stats(world->clients).longest_write_ns < MS(20));
        assert_int_equal(rings_count_changes(world->rings), changes);
        fill(world->nodes, 0, KEYS, VALUE_BYTES);
        fill(world->nodes, 0, KEYS, VALUE_BYTES); /* the first round evicts nothing either */
        expect_all_kept(world);
    }
}

/* Disks that share a fate, such as a file system that is too small on every machine. */
TEST(a_read_that_no_copy_can_serve_misses_without_a_timeout) {
    for (uint32_t trial = 0; trial < 6; trial++) {
        struct world_config config = configure(trial, 2 + (trial % 3));
        config.copies = config.nodes - 1;
        struct world *world = found_and_fill(config, config.nodes);
        start_gateway(world);
        FOR_EACH_NODE (node, world)
            tier_spoil(node, trial % 2 ? TIER_HANGS : TIER_FAILS_READS, TIER_ALL_FILES, SECONDS(8));
        struct client_stats stats = read_everywhere(world);
        assert_true(stats.misses > KEYS / 4 && stats.hits > KEYS / 4);
        assert_true(stats.longest_read_ns <
                    MS(trial % 2 ? (config.copies * DISK_PATIENCE_MS) + 100 : 100));
        world_run(world, SECONDS(9));
        expect_all_kept(world);
    }
}

TEST(a_refill_carries_the_items_on_disk) {
    for (uint32_t trial = 0; trial < 4; trial++) {
        struct world_config config = configure(trial, 3);
        config.copies = 1 + (trial % 2);
        struct world *world = found_and_fill(config, 2);
        uint32_t verdicts = rings_count_verdicts(world->rings);
        if (trial >= 2) tier_spoil(world->nodes, TIER_HANGS, TIER_ALL_FILES, SECONDS(8));
        world->nodes[2].memory_bytes = 1 << 20; /* for a whole window of the refill */
        process_start(&world->nodes[2]);
        world_run(world, SECONDS(1));
        scene_heal(world);
        assert_true(stats_of(&world->nodes[2]).total_items > KEYS / 8);
        assert_int_equal(rings_count_verdicts(world->rings), verdicts);
        FOR_EACH_NODE (node, world) assert_int_equal(node->stalls_reported, 0);
        expect_all_kept(world);
    }
}

/* A touch makes a key dirty, and leaves its item on disk. */
TEST(a_primary_that_moves_costs_no_copy_its_items_on_disk) {
    for (uint32_t trial = 0; trial < 4; trial++) {
        struct world *world = found_and_fill(configure(trial, 3), 2);
        process_start(&world->nodes[2]);
        for (uint64_t until_ns = world->now_ns + SECONDS(3); world->now_ns < until_ns;) {
            scene_call(world->nodes, world_below(world, KEYS),
                       (struct request){.op = OP_GET, .options = REQUEST_TOUCH});
            world_run(world, MS(5));
        }
        scene_heal(world);
        expect_all_kept(world);
    }
}

TEST(a_refill_does_not_wait_for_ever_for_a_disk_that_hangs) {
    struct world *world = found_and_fill(configure(1, 3), 2);
    tier_spoil(world->nodes, TIER_HANGS, TIER_ALL_FILES, SECONDS(1000));
    process_start(&world->nodes[2]);
    world_run(world, SECONDS(1));
    assert_true(cluster_await_ok(world, MS(DISK_GIVE_UP_MS) + SECONDS(5)));
    FOR_EACH_NODE (node, world) assert_int_equal(node->stalls_reported, 0);
    scene_heal(world);
}

TEST(catching_up_carries_the_items_on_disk) {
    struct world *world = found_and_fill(configure(1, 3), 3);
    struct node *away = &world->nodes[2];
    enum { MISSED_KEYS = 15 };
    bool was_on_away[KEYS];
    for (uint32_t key = 0; key < KEYS; key++)
        was_on_away[key] = cluster_peek(away, key).presence == ITEM_PRESENT;
    world->service = SERVICE_READS;
    fault_isolate(away, SECONDS(6));
    world_run(world, SECONDS(3));
    for (uint32_t key = 0; key < MISSED_KEYS; key++)
        scene_set(world->nodes, key, VALUE_BYTES, TTL_FOREVER);
    for (uint32_t key = MISSED_KEYS; key < KEYS; key++)
        if (!was_on_away[key]) fill(world->nodes, key, 1, 2 * VALUE_BYTES);
    uint32_t on_disk = 0;
    for (uint32_t key = 0; key < MISSED_KEYS; key++)
        on_disk += was_on_away[key] && tier_holds(cluster_holder(world->nodes, key, 0), key);
    assert_true(on_disk > 2);
    scene_heal(world);
    struct dataplane_stats stats;
    dataplane_read_stats(world->nodes->process->dataplane, &stats);
    assert_true(stats.catch_ups > 0);
    expect_all_kept(world);
}

/* The lowest key from `first` on whose primary and backup have it where they should. */
static uint32_t find_key(struct world *world, uint32_t first, bool on_primary, bool on_backup) {
    for (uint32_t key = first; key < KEYS; key++)
        if (tier_holds(cluster_holder(world->nodes, key, 0), key) == on_primary &&
            tier_holds(cluster_holder(world->nodes, key, 1), key) == on_backup)
            return key;
    fail_msg("no key lies so");
    return 0;
}

TEST(changes_reach_a_backup_wherever_the_two_copies_have_the_item) {
    static const struct request changes[] = {
        {.op = OP_GET, .options = REQUEST_TOUCH, .ttl_s = 1000},
        {.op = OP_APPEND, .value_size = 10},
        {.op = OP_PREPEND, .value_size = 10},
        {.op = OP_APPEND},
        {.op = OP_DELETE, .options = REQUEST_INVALIDATE},
        {.op = OP_ADD, .value_size = 10},
        {.op = OP_INCR, .delta = 1},
        {.op = OP_SET, .options = REQUEST_COMPARE, .token = 1}};
    for (uint32_t places = 1; places < 4; places++) {
        for (size_t i = 0; i < COUNT_OF(changes); i++) {
            struct world *world = found_and_fill(configure(places, 3), 3);
            uint32_t key = find_key(world, 0, places & 1, places & 2);
            scene_call(world->nodes, key, changes[i]);
            world_run(world, MS(20));
            struct item_state primary = cluster_peek(cluster_holder(world->nodes, key, 0), key);
            struct item_state backup = cluster_peek(cluster_holder(world->nodes, key, 1), key);
            assert_true(backup.presence == ITEM_PRESENT && backup.token == primary.token &&
                        backup.digest == primary.digest && backup.flags == primary.flags);
            assert_int_equal(backup.ttl_ms == TTL_FOREVER, changes[i].op != OP_GET);
            assert_int_equal(primary.size,
                             VALUE_BYTES + (changes[i].op == OP_ADD ? 0 : changes[i].value_size));
        }
    }
}

TEST(a_copy_that_lacks_an_item_on_disk_does_not_take_it_from_a_third) {
    struct world_config config = configure(1, 3);
    config.copies = 3;
    struct world *world = found_and_fill(config, 3);
    uint32_t key = find_key(world, 0, true, true);
    scene_evict(cluster_holder(world->nodes, key, 1), key);
    scene_call(world->nodes, key, (struct request){.op = OP_GET, .options = REQUEST_TOUCH});
    world_run(world, MS(20));
    assert_int_equal(cluster_peek(cluster_holder(world->nodes, key, 2), key).presence,
                     ITEM_PRESENT);
}

TEST(a_hold_on_disk_lasts_on_every_copy) {
    struct world *world = found_and_fill(configure(1, 2), 2);
    for (uint32_t key = 0; key < 20; key++)
        scene_call(world->nodes, key,
                   (struct request){.op = OP_DELETE, .options = REQUEST_TOMBSTONE, .ttl_s = 100});
    for (uint32_t key = 20; key < KEYS; key++) scene_set(world->nodes, key, VALUE_BYTES, 1000);
    uint32_t key = find_key(world, 0, true, true);
    assert_true(key < 20);
    uint64_t reads = stats_of(world->nodes).disk.counters[DISK_RECORDS_READ];
    assert_int_equal(scene_get(world->nodes, key), 0);
    assert_int_equal(stats_of(world->nodes).disk.counters[DISK_RECORDS_READ], reads);
    assert_int_equal(scene_call(world->nodes, key, (struct request){.op = OP_ADD})->status,
                     STATUS_NOT_STORED);
    world_run(world, MS(20));
    FOR_EACH_NODE (node, world) assert_int_equal(cluster_peek(node, key).presence, ITEM_HELD);
}

static void stop(struct node *node) {
    node->world->service = SERVICE_NONE;
    process_leave(node);
    SCENE_AWAIT(node->world, !node->process, SECONDS(10));
}

TEST(a_write_sits_out_a_stall_of_the_disk_and_never_fails) {
    for (uint32_t is_brief = 0; is_brief < 2; is_brief++) {
        struct world *world = found_and_fill(configure(is_brief, 3), 3);
        FOR_EACH_NODE (node, world)
            tier_spoil(node, TIER_HANGS, TIER_ALL_FILES, is_brief ? MS(1400) : SECONDS(10));
        const struct call *calls[KEYS / 4];
        for (uint32_t key = 0; key < COUNT_OF(calls); key++)
            calls[key] =
                scene_send(world->nodes, key, (struct request){.op = OP_ADD, .value_size = 1});
        world_run(world, SECONDS(4));
        uint32_t refused = 0;
        for (uint32_t key = 0; key < COUNT_OF(calls); key++) {
            refused += calls[key]->result.status == STATUS_NOT_STORED;
            assert_int_not_equal(calls[key]->result.status, STATUS_UNAVAILABLE);
        }
        assert_int_equal(refused == COUNT_OF(calls), is_brief);
        scene_check(world);
    }
}

TEST(a_warm_restart_keeps_the_items_on_disk_and_writes_none_again) {
    for (uint32_t copies = 1; copies <= 2; copies++) {
        struct world_config config = configure(copies, 3);
        config.copies = copies;
        struct world *world = scene_create(&config);
        FOR_EACH_NODE (node, world) {
            tier_install(node, 1 + (node->index % 2), FILE_BYTES);
            node->saves_items = true;
        }
        cluster_found(world, 3);
        fill(world->nodes, 0, KEYS, 2 * VALUE_BYTES);
        FOR_EACH_NODE (node, world) {
            stop(node);
            process_start(node);
            struct disk_stats disk = stats_of(node).disk;
            assert_in_range(disk.records, KEYS / 8, KEYS);
            assert_in_range(disk.counters[DISK_RECORDS_WRITTEN], 0, 5);
            scene_heal(world);
        }
        expect_all_kept(world);
    }
}

static void forget_everything(struct world *world) {
    world->running = &world->nodes->process->workers[0].thread;
    for (uint32_t key = 0; key < world->config.keys; key++)
        history_note_eviction(world->history, key);
}

TEST(nothing_comes_back_from_the_file_after_a_crash) {
    for (uint32_t trial = 0; trial < 4; trial++) {
        struct node *node = create_alone(configure(trial, 1), 1, FILE_BYTES);
        fill(node, 0, KEYS, VALUE_BYTES);
        process_end(node, END_EXITED);
        start_alone(node);
        assert_int_equal(scene_count_hits(node), KEYS);
        if (trial % 2) scene_call(node, 0, (struct request){.op = OP_FLUSH});
        for (uint32_t key = 0; key < KEYS; key += 2)
            scene_call(node, key, (struct request){.op = OP_DELETE});
        forget_everything(node->world);
        process_end(node, trial / 2 ? END_KILLED : END_POWER_CUT);
        start_alone(node);
        assert_int_equal(scene_count_hits(node), 0);
    }
}

TEST(an_old_memory_file_brings_nothing_back_from_a_members_disk) {
    struct world_config config = configure(1, 1);
    struct world *world = scene_create(&config);
    struct node *node = world->nodes;
    node->saves_items = true;
    tier_install(node, 1, FILE_BYTES);
    cluster_found(world, 1);
    fill(node, 0, KEYS, VALUE_BYTES);
    stop(node);
    process_start(node);
    scene_heal(world);
    for (uint32_t key = 0; key < KEYS; key += 2)
        scene_call(node, key, (struct request){.op = OP_DELETE});
    world->service = SERVICE_NONE;
    process_end(node, END_POWER_CUT);
    node->memory_file = node->used_memory_file;
    process_start(node);
    assert_true(stats_of(node).disk.records > 0);
    scene_heal(world);
    assert_int_equal(scene_count_hits(node), 0);
}

/* Each record has a segment to itself, so a key often comes to lie where it lay before. */
enum { FEW_KEYS = 14, SEGMENT_VALUE_BYTES = 6000 };

static struct node *create_with_few_places(uint64_t seed) {
    struct world_config config = configure(seed, 1);
    config.keys = FEW_KEYS;
    return create_alone(config, 1, 128 << 10);
}

static void overwrite_all(struct node *node) {
    for (uint32_t key = 0; key < FEW_KEYS; key++) {
        struct pipeline *pipeline = pipeline_open(node, 1);
        pipeline->worker = node->process->workers;
        pipeline_add(pipeline, key,
                     (struct request){.op = OP_SET, .value_size = SEGMENT_VALUE_BYTES});
        pipeline_send(pipeline);
        world_run(node->world, MS(10));
    }
}

TEST(a_write_that_was_lost_or_torn_never_shows_the_record_before_it) {
    struct node *node = create_with_few_places(1);
    for (uint32_t round = 0; round < 60; round++) {
        overwrite_all(node);
        tier_spoil(node, round % 3 ? TIER_LOSES_WRITES : TIER_TEARS_WRITES, TIER_ALL_FILES,
                   MS(140));
        overwrite_all(node);
        scene_count_hits(node);
    }
    assert_true(stats_of(node).disk.counters[DISK_BAD_RECORDS] > 100);
}

TEST(a_read_that_was_overtaken_by_a_write_is_made_again) {
    struct node *node = create_with_few_places(1);
    struct worker *reader = &node->process->workers[1];
    for (uint32_t round = 0; round < 60; round++) {
        overwrite_all(node);
        tier_spoil(node, TIER_SLOW, TIER_ALL_FILES, MS(1));
        for (uint32_t key = 0; key < FEW_KEYS; key++) {
            struct pipeline *pipeline = pipeline_open(node, 1);
            pipeline->worker = reader;
            pipeline_add(pipeline, key, get);
            pipeline_send(pipeline);
        }
        world_run(node->world, MS(1));
        fault_wedge(&reader->thread, MS(340));
        world_run(node->world, MS(50));
        overwrite_all(node);
        overwrite_all(node);
        world_run(node->world, MS(20));
        scene_check(node->world);
    }
    assert_true(stats_of(node).disk.counters[DISK_RECORDS_READ] > 200);
}

/* No two of these keys share 58 bits of their hashes, so the request lies about its own. */
TEST(a_key_with_the_hash_of_another_does_not_get_its_value) {
    struct node *node = create_alone(configure(1, 1), 1, FILE_BYTES);
    struct store *store = node->process->store;
    fill(node, 0, KEYS, VALUE_BYTES);
    uint32_t number = 0;
    while (!tier_holds(node, number)) number++;
    struct request request = get;
    request.key = history_key(node->world->history, number);
    request.key.hash = store_hash(store, request.key.data, request.key.size);
    request.key.data = "other";
    struct result result;
    for (;;) {
        store_lock(store, request.key.vnode);
        store_read(store, &request, process_now_ms(node->process), &result);
        store_unlock(store, request.key.vnode);
        load_drop(request.load);
        if (result.status != STATUS_PARKED) break;
        request.load = result.load;
        load_start(request.load, store, 0);
        world_run(node->world, MS(1));
        load_finish(request.load);
    }
    assert_int_equal(result.status, STATUS_MISS);
}

/* A crash must leave nothing, and the checker holds a restart with a save to every item. */
TEST(a_standalone_node_keeps_every_promise) {
    uint64_t reads = 0;
    for (uint64_t seed = 0; seed < 24; seed++) {
        struct world_config config = configure(seed, 1);
        config.packs = seed % 3 == 0;
        config.parks = seed % 5 == 0;
        config.spares_some_io = true;
        config.memory_bytes <<= seed / 12;
        struct node *node = create_alone(config, 1 + (seed % 2), (64 << 10) << (seed / 2 % 3 * 2));
        struct world *world = node->world;
        struct workload *workload = workload_start(world);
        workload->gap_ns = MS(10);
        workload->hot_keys = KEYS / 2;
        workload->large_percent = workload->fancy_percent = 60;
        workload->flush_permille = 1;
        workload->pause_percent = 1;
        if (seed % 4) tier_churn(node);
        for (uint32_t restart = 0; restart < 4; restart++) {
            world_run(world, SECONDS(3));
            reads += stats_of(node).disk.counters[DISK_RECORDS_READ];
            enum process_end end = world_chance(world, 75) ? END_EXITED : END_POWER_CUT;
            if (end != END_EXITED) forget_everything(world);
            process_end(node, end);
            start_alone(node);
            scene_check(world);
        }
    }
    assert_true(reads > 2000);
}

int main(int count, char **arguments) {
    const struct CMUnitTest tests[] = {
        SCENE(reads_go_to_the_other_copy_and_the_node_stays),
        SCENE(writes_go_on_from_memory_while_a_disk_takes_none),
        SCENE(a_read_that_no_copy_can_serve_misses_without_a_timeout),
        SCENE(a_refill_carries_the_items_on_disk),
        SCENE(a_primary_that_moves_costs_no_copy_its_items_on_disk),
        SCENE(a_refill_does_not_wait_for_ever_for_a_disk_that_hangs),
        SCENE(catching_up_carries_the_items_on_disk),
        SCENE(changes_reach_a_backup_wherever_the_two_copies_have_the_item),
        SCENE(a_copy_that_lacks_an_item_on_disk_does_not_take_it_from_a_third),
        SCENE(a_hold_on_disk_lasts_on_every_copy),
        SCENE(a_write_sits_out_a_stall_of_the_disk_and_never_fails),
        SCENE(a_warm_restart_keeps_the_items_on_disk_and_writes_none_again),
        SCENE(nothing_comes_back_from_the_file_after_a_crash),
        SCENE(an_old_memory_file_brings_nothing_back_from_a_members_disk),
        SCENE(a_write_that_was_lost_or_torn_never_shows_the_record_before_it),
        SCENE(a_read_that_was_overtaken_by_a_write_is_made_again),
        SCENE(a_key_with_the_hash_of_another_does_not_get_its_value),
        SCENE(a_standalone_node_keeps_every_promise),
    };
    scene_read_arguments(count, arguments);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
