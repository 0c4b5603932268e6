/* What clients go through, and for how long, in each kind of failure. */
#include "tests/sim/network.h"
#include "tests/sim/rings.h"
#include "tests/sim/scene.h"
#include "tests/sim/workload.h"

#include <math.h>

enum { TRIALS = 6 };

/* Every key is set, and stays so: any miss is the cluster's fault. */
static struct workload *start_traffic(struct world *world) {
    scene_set_all(cluster_any(world));
    struct workload *workload = workload_start(world);
    workload->fancy_percent = workload->ttl_percent = workload->delete_percent = 0;
    workload->hot_keys = world->config.keys;
    workload->most_requests = 1;
    workload->gap_ns = MS(10);
    world_run(world, MS(world_below(world, 1000)));
    clients_take_stats(world->clients);
    return workload;
}

static struct client_stats heal_without_a_miss(struct world *world) {
    scene_heal(world);
    struct client_stats stats = clients_take_stats(world->clients);
    assert_int_equal(stats.misses, 0);
    assert_int_equal(scene_count_hits(cluster_any(world)), world->config.keys);
    return stats;
}

static struct node *pick_victim(struct world *world, bool leads) {
    struct node *leader = cluster_leader(world->nodes);
    return leads ? leader : scene_other_than(leader);
}

TEST(a_kill_costs_no_read_and_only_the_writes_in_flight) {
    for (uint32_t trial = 0; trial < 4 * TRIALS; trial++) {
        struct world *world = scene_found(trial, trial % 8 < 6 ? 3 : 6, 2);
        struct workload *workload = start_traffic(world);
        struct node *victim = pick_victim(world, trial % 2);
        workload_burst(workload, 10);
        world_run(world, MS(1));
        world->service = SERVICE_READS;
        process_end(victim, END_KILLED);
        world_run(world, MS(5));
        world->service = SERVICE_FULL;
        struct client_stats stats = heal_without_a_miss(world);
        assert_in_range(stats.longest_read_ns, 1, MS(250));
        assert_in_range(stats.longest_write_ns, 1, MS(trial % 2 ? 450 : 300));
        process_start(victim);
        heal_without_a_miss(world);
        assert_int_not_equal(scene_status_of(victim, victim).in_sync, 0);
    }
}

TEST(a_silent_node_costs_no_read_and_holds_writes_for_little_over_a_second) {
    for (uint32_t trial = 0; trial < 4 * TRIALS; trial++) {
        struct world *world = scene_found(trial, trial % 8 < 6 ? 3 : 6, 2);
        start_traffic(world);
        struct node *victim = pick_victim(world, trial % 2);
        world->service = SERVICE_READS;
        if (trial % 3 == 0) fault_pause(victim, SECONDS(6));
        if (trial % 3 == 1) fault_isolate(victim, SECONDS(6));
        if (trial % 3 == 2) process_end(victim, END_POWER_CUT);
        assert_in_range(heal_without_a_miss(world).longest_write_ns, 1, MS(1330));
    }
}

TEST(a_pause_under_a_second_throws_nobody_out) {
    struct world *world = scene_found(1, 3, 2);
    start_traffic(world)->gap_ns = MS(40);
    for (uint32_t trial = 0; trial < 3 * TRIALS; trial++) {
        fault_pause(pick_victim(world, trial % 2), MS(990));
        world_run(world, SECONDS(2) + MS(world_below(world, 1000)));
    }
    heal_without_a_miss(world);
    assert_int_equal(rings_count_verdicts(world->rings), 0);
}

/* Leases lapse meanwhile: the paused node's, and the other's too if the only voter is paused. */
TEST(requests_wait_out_a_lapsed_lease) {
    for (uint32_t trial = 0; trial < TRIALS; trial++) {
        struct world *world = scene_found(trial, 2, 2);
        start_traffic(world);
        struct node *victim = pick_victim(world, trial % 2);
        fault_wedge(&victim->process->control, MS(900));
        victim->trusted = true;
        SCENE_AWAIT(world, !scene_has_lease(victim), MS(300));
        assert_true(host_is_ready(victim));
        assert_int_equal(heal_without_a_miss(world).failed_writes, 0);
        assert_int_equal(rings_count_verdicts(world->rings), 0);
    }
}

/* A CPU quota stops every thread for most of each 100 ms, and now and then for two of them. */
static void throttle_all(struct world *world, uint64_t duration_ns) {
    for (uint64_t end_ns = world->now_ns + duration_ns; world->now_ns < end_ns;) {
        FOR_EACH_NODE (node, world) {
            if (!node->process) continue;
            fault_pause(node, MS(world_chance(world, 10) ? 190 : 90));
            node->trusted = true;
        }
        world_run(world, MS(100));
    }
}

TEST(loss_distance_and_a_cpu_quota_throw_nobody_out_and_fail_nothing) {
    for (uint32_t trial = 0; trial < TRIALS; trial++) {
        struct world *world = scene_found(trial, trial < 3 ? 3 : 5, 2);
        start_traffic(world)->gap_ns = MS(40);
        if (trial % 3 == 0) fault_degrade_network(world, 5, 0, SECONDS(30));
        if (trial % 3 == 1) world->config.latency_ns = MS(20);
        (trial % 3 == 2 ? throttle_all : world_run)(world, SECONDS(30));
        assert_int_equal(heal_without_a_miss(world).failed_writes, 0);
        assert_int_equal(rings_count_verdicts(world->rings), 0);
    }
}

/* Its peers see just what they see of a killed process, but it goes on serving. */
TEST(a_refused_connection_is_no_proof_of_death) {
    for (uint32_t trial = 0; trial < 2 * TRIALS; trial++) {
        struct world *world = scene_found(trial, 3, 2);
        start_traffic(world);
        struct node *victim = pick_victim(world, trial % 2);
        world->service = SERVICE_DATA;
        fault_refuse_links(victim, MS(trial < TRIALS ? 100 : 2000));
        world_run(world, MS(10));
        assert_int_not_equal(scene_status_of(scene_other_than(victim), victim).state, NODE_DOWN);
        scene_heal(world);
        if (trial < TRIALS) assert_int_equal(rings_count_verdicts(world->rings), 0);
    }
}

TEST(a_join_a_rolling_restart_and_a_leave_cost_nothing) {
    for (uint32_t copies = 1; copies <= 2; copies++) {
        struct world *world = scene_found(copies, 3, copies);
        start_traffic(world);
        process_start(&world->nodes[3]);
        heal_without_a_miss(world);
        FOR_EACH_NODE (node, world) {
            process_leave(node);
            SCENE_AWAIT(world, !node->process, SECONDS(10));
            process_start(node);
            SCENE_AWAIT(world, host_is_ready(node), SECONDS(10));
        }
        process_leave(world->nodes);
        heal_without_a_miss(world);
    }
}

TEST(stopping_all_nodes_at_once_ends_promptly) {
    for (uint32_t nodes = 1; nodes <= 6; nodes++) {
        struct world *world = scene_found(nodes, nodes, 2);
        start_traffic(world);
        world->service = SERVICE_NONE;
        for (uint32_t i = 0; i < nodes; i++) process_leave(&world->nodes[i]);
        SCENE_AWAIT(world, !cluster_any(world), SECONDS(5));
    }
}

TEST(losing_a_zone_loses_nothing) {
    for (uint32_t zone = 1; zone <= 3; zone++) {
        struct world_config config = world_defaults(zone);
        config.nodes = 9;
        config.vnodes = 64;
        struct world *world = scene_create(&config);
        FOR_EACH_NODE (node, world) node->zone = 1 + (node->index / 3);
        cluster_found(world, 9);
        start_traffic(world)->gap_ns = MS(40);
        world->service = SERVICE_READS;
        FOR_EACH_NODE (node, world)
            if (node->zone == zone) process_end(node, END_POWER_CUT);
        heal_without_a_miss(world);
    }
}

TEST(all_of_this_also_holds_with_the_real_number_of_vnodes) {
    struct world_config config = world_defaults(1);
    config.nodes = 4;
    config.vnodes = RING_VNODES;
    config.keys = 2000;
    struct world *world = scene_create(&config);
    cluster_found(world, 3);
    start_traffic(world);
    process_start(&world->nodes[3]);
    heal_without_a_miss(world);
    world->service = SERVICE_READS;
    process_end(&world->nodes[1], END_KILLED);
    heal_without_a_miss(world);
    scene_call(world->nodes, 0, (struct request){.op = OP_FLUSH});
    scene_heal(world);
}

static void assert_empty_and_usable(struct world *world) {
    scene_heal(world);
    assert_int_equal(scene_count_hits(cluster_any(world)), 0);
    scene_set_all(cluster_any(world));
}

TEST(the_cluster_returns_when_every_node_restarts_on_a_new_address) {
    struct world *world = scene_found(2, 3, 2);
    scene_set_all(world->nodes);
    world->service = SERVICE_NONE;
    for (uint32_t i = 0; i < 3; i++) process_end(&world->nodes[i], END_KILLED);
    for (uint32_t i = 0; i < 3; i++) network_move(&world->nodes[i]);
    for (uint32_t i = 0; i < 3; i++) process_start(&world->nodes[i]);
    assert_empty_and_usable(world);
}

TEST(the_cluster_returns_when_two_of_three_lose_their_directories) {
    for (uint32_t spared = 0; spared < 3; spared++) {
        struct world *world = scene_found(spared, 3, 2);
        scene_set_all(world->nodes);
        world->service = SERVICE_NONE;
        for (uint32_t i = 0; i < 3; i++) {
            if (i == spared) continue;
            process_end(&world->nodes[i], END_KILLED);
            fault_lose_disk(&world->nodes[i]);
            process_start(&world->nodes[i]);
        }
        assert_empty_and_usable(world);
    }
}

TEST(without_quorum_a_node_misses_fails_says_what_to_do_and_recovers) {
    struct world *world = scene_found(3, 3, 3);
    struct node *survivor = world->nodes;
    scene_set_all(survivor);
    assert_non_null(host_give_command(survivor, ADMIN_RECOVER, NULL, 0));
    world->service = SERVICE_NONE;
    process_end(&world->nodes[1], END_POWER_CUT);
    process_end(&world->nodes[2], END_POWER_CUT);
    SCENE_AWAIT(world, scene_state(survivor) == CLUSTER_NO_QUORUM, SECONDS(5));
    assert_int_equal(scene_get(survivor, 0), 0);
    assert_int_equal(scene_call(survivor, 0, (struct request){.op = OP_DELETE})->status,
                     STATUS_UNAVAILABLE);
    SCENE_AWAIT(world, scene_logged(world, "warmring recover"), SECONDS(60));
    assert_null(host_give_command(survivor, ADMIN_RECOVER, NULL, 0));
    assert_empty_and_usable(world);
    process_start(&world->nodes[1]);
    scene_heal(world);
    assert_int_equal(scene_count_hits(&world->nodes[1]), world->config.keys);
}

TEST(the_saved_state_stays_small_however_many_changes_there_are) {
    struct world *world = scene_found(4, 3, 2);
    size_t most_bytes[2] = {0};
    for (uint32_t restart = 0; restart < 160; restart++) {
        struct node *node = &world->nodes[restart % 3];
        world->service = SERVICE_READS;
        process_end(node, END_KILLED);
        process_start(node);
        scene_heal(world);
        most_bytes[restart / 80] = MAX_OF(most_bytes[restart / 80], buffer_size(&node->disk));
        assert_in_range(scene_count_log_entries(node), 0, 200);
    }
    assert_in_range(most_bytes[1], 1, most_bytes[0] * 5 / 4);
}

TEST(a_node_that_is_down_for_an_hour_is_forgotten_and_found_again) {
    struct world_config config = world_defaults(5);
    config.agents_only = true;
    config.nodes = 4;
    struct world *world = scene_create(&config);
    cluster_found(world, 4);
    struct node *lonely = &world->nodes[3];
    fault_isolate(lonely, SECONDS(3700));
    world_run(world, SECONDS(3500));
    assert_int_equal(scene_status_of(world->nodes, lonely).state, NODE_DOWN);
    world_run(world, SECONDS(190));
    assert_int_equal(scene_status_of(world->nodes, lonely).node_id, 0);
    scene_heal(world);
}

enum { ZIPF_KEYS = 12000, ZIPF_VALUE_BYTES = 200, ZIPF_BATCH = 50 };

/* Reads keys of Zipf popularity through one node, sets those that miss, and returns the hits as a
 * percentage. A hundred batches take a second. */
static double read_through(struct node *via, uint32_t pipelines, uint64_t seed) {
    struct random random = {seed};
    struct world *world = via->world;
    uint32_t hits = 0;
    for (uint32_t left = pipelines; left; left--) {
        struct pipeline *gets = pipeline_open(via, ZIPF_BATCH);
        for (uint32_t i = 0; i < ZIPF_BATCH; i++) {
            double rank = pow(ZIPF_KEYS, random_below(&random, 1 << 20) / (double)(1 << 20));
            pipeline_add(gets, (uint32_t)rank, (struct request){.op = OP_GET});
        }
        pipeline_send(gets);
        pipeline_await(gets);
        struct pipeline *sets = pipeline_open(via, ZIPF_BATCH);
        for (const struct call *get = gets->calls; get < gets->calls + ZIPF_BATCH; get++)
            if (get->result.status != STATUS_OK)
                pipeline_add(
                    sets, get->key,
                    (struct request){.op = OP_SET, .value_size = ZIPF_VALUE_BYTES, .ttl_s = 3600});
        hits += ZIPF_BATCH - sets->count;
        if (sets->count) pipeline_send(sets);
        world_run(world, MS(10));
    }
    scene_check(world);
    return 100.0 * hits / (pipelines * ZIPF_BATCH);
}

enum { ZIPF_SECONDS = 3, ZIPF_TRIALS = 3 };

/* Adds the hit ratio of each second after the warm-up. Any third node is killed first. */
static void add_hit_ratios(uint32_t nodes, uint64_t seed, double ratios[ZIPF_SECONDS]) {
    struct world_config config = world_defaults(seed);
    config.keys = ZIPF_KEYS;
    config.memory_bytes = 512 << 10;
    config.evicts = true;
    struct world *world = scene_create(&config);
    cluster_found(world, nodes);
    read_through(&world->nodes[nodes - 1], 500, 0);
    world->service = SERVICE_READS;
    process_end(&world->nodes[2], END_KILLED);
    for (uint32_t second = 0; second < ZIPF_SECONDS; second++)
        ratios[second] += read_through(&world->nodes[1], 100, 1 + second) / ZIPF_TRIALS;
}

/* The node that dies is the one whose copies served the reads, so the others know only touch
 * notices. */
TEST(with_memory_full_a_kill_leaves_the_hit_ratio_of_a_smaller_cluster) {
    double always_two[ZIPF_SECONDS] = {0};
    double after_kill[ZIPF_SECONDS] = {0};
    for (uint64_t seed = 0; seed < ZIPF_TRIALS; seed++) {
        add_hit_ratios(2, seed, always_two);
        add_hit_ratios(3, seed, after_kill);
    }
    for (uint32_t second = 0; second < ZIPF_SECONDS; second++) {
        assert_in_range((int)always_two[second], 50, 90);
        if (after_kill[second] < always_two[second] - 2)
            fail_msg("%.1f%% in second %u, against %.1f%%", after_kill[second], second,
                     always_two[second]);
    }
}

int main(int count, char **arguments) {
    const struct CMUnitTest tests[] = {
        SCENE(a_kill_costs_no_read_and_only_the_writes_in_flight),
        SCENE(a_silent_node_costs_no_read_and_holds_writes_for_little_over_a_second),
        SCENE(a_pause_under_a_second_throws_nobody_out),
        SCENE(requests_wait_out_a_lapsed_lease),
        SCENE(loss_distance_and_a_cpu_quota_throw_nobody_out_and_fail_nothing),
        SCENE(a_refused_connection_is_no_proof_of_death),
        SCENE(a_join_a_rolling_restart_and_a_leave_cost_nothing),
        SCENE(stopping_all_nodes_at_once_ends_promptly),
        SCENE(losing_a_zone_loses_nothing),
        SCENE(all_of_this_also_holds_with_the_real_number_of_vnodes),
        SCENE(the_cluster_returns_when_every_node_restarts_on_a_new_address),
        SCENE(the_cluster_returns_when_two_of_three_lose_their_directories),
        SCENE(without_quorum_a_node_misses_fails_says_what_to_do_and_recovers),
        SCENE(the_saved_state_stays_small_however_many_changes_there_are),
        SCENE(a_node_that_is_down_for_an_hour_is_forgotten_and_found_again),
        SCENE(with_memory_full_a_kill_leaves_the_hit_ratio_of_a_smaller_cluster),
    };
    scene_read_arguments(count, arguments);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
