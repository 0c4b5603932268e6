#include "tests/unit/membership/network.h"
#include "tests/unit/unit.h"

#include <stdlib.h>

enum { OTHER_CLUSTER = 8 };

TEST(nodes_meet_within_a_few_round_trips) {
    struct gossip_network *network = network_create(5, 1);
    for (uint32_t i = 0; i < 5; i++) network_start(network, i, 0);
    network_settle(network, 300);
    network_destroy(network);
}

TEST(silence_is_a_verdict_within_about_a_second_and_a_half) {
    for (uint32_t seed = 0; seed < 60; seed++) {
        uint32_t count = seed < 40 ? 3 : 2 + seed % 11;
        struct gossip_network *network = network_form(count, seed);
        network_stop(network, seed % count);
        assert_in_range(network_settle(network, 3000), 1100, count <= 3 ? 1600 : 1700);
        assert_int_equal(network_count_deaths(network), count - 1);
        network_destroy(network);
    }
}

TEST(a_pause_under_a_second_throws_nobody_out) {
    struct gossip_network *network = network_form(5, 2);
    network->loss_percent = 5;
    for (uint32_t round = 0; round < 100; round++) {
        network_pause(network, random_below(&network->random, 5), 999);
        network_run(network, 1100 + random_below(&network->random, 500));
    }
    assert_true(network->peers[0].suspicions_seen > 0);
    assert_int_equal(network_count_deaths(network), 0);
    network_destroy(network);
}

TEST(a_node_that_wakes_accuses_nobody_and_is_taken_back) {
    struct gossip_network *network = network_form(3, 3);
    for (uint32_t round = 0; round < 100; round++) {
        network_run(network, 1 + random_below(&network->random, 400));
        network_pause(network, 0, 5000);
        network_run(network, 4999);
        assert_int_equal(network_view(network, 1, 0), SWIM_DEAD);
        network_settle(network, 100);
    }
    assert_int_equal(network->peers[0].deaths_seen + network->peers[0].suspicions_seen, 0);
    network_destroy(network);
}

TEST(a_reset_and_a_refusal_are_a_verdict_at_once) {
    struct gossip_network *network = network_form(5, 4);
    struct address address = network_address(4);
    struct swim *swim = network->peers[0].swim;
    network_stop(network, 4);
    swim_stream_reset(swim, &address, network->now_ms);
    assert_int_equal(network_view(network, 0, 4), SWIM_ALIVE);
    swim_stream_refused(swim, &address, network->now_ms);
    assert_int_equal(network_view(network, 0, 4), SWIM_DEAD);
    network->peers[0].due_ms = 0;
    network_settle(network, 10);
    network_destroy(network);
}

TEST(a_refusal_with_no_recent_reset_is_no_verdict) {
    struct gossip_network *network = network_form(3, 5);
    struct address address = network_address(2);
    swim_stream_refused(network->peers[0].swim, &address, network->now_ms);
    swim_stream_reset(network->peers[1].swim, &address, network->now_ms);
    network_run(network, 1500);
    swim_stream_refused(network->peers[1].swim, &address, network->now_ms);
    network_run(network, 3000);
    assert_int_equal(network_count_deaths(network), 0);
    network_destroy(network);
}

TEST(relays_keep_two_nodes_that_cannot_talk_alive) {
    struct gossip_network *network = network_form(3, 6);
    network->cut[0][1] = network->cut[1][0] = true;
    network_run(network, 30000);
    for (uint32_t i = 0; i < 3; i++) assert_int_equal(network->peers[i].suspicions_seen, 0);
    network_destroy(network);
}

TEST(a_node_that_is_cut_off_takes_nobody_with_it) {
    for (uint32_t seed = 0; seed < 60; seed++) {
        struct gossip_network *network = network_form(5, seed);
        for (uint32_t i = 1; i < 5; i++) {
            network->cut[i][0] = seed % 3 != 0;
            network->cut[0][i] = seed % 3 != 1;
        }
        network_run(network, 1500 + 40 * seed);
        network_mend(network);
        for (uint32_t step = 0; step < 3000; step++) {
            network_run(network, 1);
            for (uint32_t i = 1; i < 5; i++)
                assert_int_not_equal(network_view(network, i, i % 4 + 1), SWIM_DEAD);
        }
        assert_true(network_agrees(network));
        network_destroy(network);
    }
}

TEST(a_new_boot_wins_whatever_its_count_and_address) {
    struct gossip_network *network = network_form(4, 7);
    static const uint32_t boot_counts[] = {0, 0, 5, 6, 2, 0, UINT32_MAX, 1};
    for (uint32_t round = 0; round < COUNT_OF(boot_counts); round++) {
        network_stop(network, 3);
        network_run(network, round % 3 * 1500);
        network->peers[3].config.boot_count = boot_counts[round];
        network->peers[3].config.address = network_address(10 + round / 2);
        network_start(network, 3, NETWORK_CLUSTER);
        network_settle(network, 300);
        assert_null(swim_twin(network->peers[3].swim));
    }
    network_destroy(network);
}

TEST(a_node_at_a_reused_address_is_not_its_predecessor) {
    struct gossip_network *network = network_form(3, 8);
    network_stop(network, 2);
    network->peers[3] = (struct gossiper){network, .config = {99, .address = network_address(2)}};
    network->count = 4;
    network_start(network, 3, NETWORK_CLUSTER);
    network_settle(network, 2200);
    assert_int_equal(network_view(network, 0, 2), SWIM_DEAD);
    assert_int_equal(swim_seed_at(network->peers[0].swim, 2).node_id, 99);
    network_destroy(network);
}

TEST(the_younger_of_two_processes_with_one_id_is_told) {
    for (uint32_t seed = 0; seed < 10; seed++) {
        struct gossip_network *network = network_form(4, seed);
        network->peers[4] = (struct gossiper){network, .config = network->peers[3].config};
        network->peers[4].config.address = network_address(4);
        network->peers[4].config.boot_count = seed % 2;
        network->count = 5;
        network_start(network, 4, NETWORK_CLUSTER);
        network_run(network, 2000);
        assert_null(swim_twin(network->peers[3].swim));
        assert_non_null(swim_twin(network->peers[4].swim));
        assert_true(
            address_equal(swim_twin(network->peers[4].swim), &network->peers[3].config.address));
        network_stop(network, 4);
        network->count = 4;
        network_settle(network, 1000);
        network_destroy(network);
    }
}

TEST(the_largest_payloads_spread_and_the_same_again_is_no_news) {
    struct gossip_network *network = network_form(10, 9);
    uint8_t payload[SWIM_PAYLOAD_BYTES];
    for (uint32_t round = 0; round < 2; round++) {
        network->peers[0].changes_seen = 0;
        for (uint32_t i = 0; i < 10; i++) {
            memset(payload, (int)i, sizeof payload);
            network_set_self(network, i, NETWORK_CLUSTER, payload, sizeof payload);
        }
        network_run(network, 1500);
        assert_true(network_agrees(network));
        assert_int_equal(network->peers[0].changes_seen, round ? 0 : 9);
    }
    network_destroy(network);
}

TEST(two_clusters_never_merge_even_through_a_newcomer) {
    struct gossip_network *network = network_create(5, 10);
    for (uint32_t i = 0; i < 4; i++) network_start(network, i, NETWORK_CLUSTER + i % 2);
    network_start(network, 4, 0);
    network_run(network, 5000);
    assert_int_equal(network->peers[4].sighting_count, 5);
    for (uint32_t i = 0; i < 4; i++) assert_int_equal(network->peers[i].sighting_count, 3);
    struct swim_seed seed = swim_seed_at(network->peers[0].swim, 1);
    assert_int_equal(seed.cluster_uuid, OTHER_CLUSTER);
    assert_int_equal(seed.node_id, network->peers[1].config.node_id);

    network_set_self(network, 4, OTHER_CLUSTER, "", 0);
    assert_int_equal(network_view(network, 4, 0), SWIM_GONE);
    network_run(network, 1000);
    for (uint32_t i = 0; i < 5; i++)
        assert_int_equal(network->peers[i].sighting_count, i == 0 || i == 2 ? 2 : 3);
    assert_int_equal(network_count_deaths(network), 0);
    network_destroy(network);
}

TEST(members_that_move_to_another_cluster_are_strangers_until_all_have) {
    struct gossip_network *network = network_form(5, 11);
    for (uint32_t i = 5; i-- > 0;) {
        network_set_self(network, i, OTHER_CLUSTER, "", 0);
        network_run(network, 2000);
        assert_int_equal(network_agrees(network), i == 0);
        network->peers[4].strangers_seen = 0;
        network_run(network, 2000);
        assert_int_equal(network->peers[4].strangers_seen == 0, i == 0);
    }
    network_destroy(network);
}

TEST(seeds_settle_and_are_tried_for_ever) {
    struct gossip_network *network = network_create(3, 12);
    network_start(network, 0, 0);
    const struct swim *swim = network->peers[0].swim;
    assert_int_equal(swim_seed_count(swim), 3);
    assert_int_equal(swim_seed_at(swim, 0).node_id, network->peers[0].config.node_id);
    network_run(network, 700);
    assert_false(swim_seed_at(swim, 1).is_tried);
    network_run(network, 400);
    assert_true(swim_seed_at(swim, 1).is_tried);
    assert_int_equal(swim_seed_at(swim, 1).node_id, 0);

    network_run(network, 60000);
    network->seed_count = 0;
    network_start(network, 1, NETWORK_CLUSTER);
    network_settle(network, 250);
    assert_int_equal(swim_seed_at(swim, 1).cluster_uuid, NETWORK_CLUSTER);
    network_destroy(network);
}

TEST(a_partition_heals_after_the_dead_are_forgotten) {
    struct gossip_network *network = network_form(4, 13);
    network_split(network, 2);
    network_run(network, 5000);
    assert_int_equal(network_view(network, 0, 3), SWIM_DEAD);
    for (uint32_t i = 0; i < 4; i++) network_pause(network, i, SWIM_FORGET_MS);
    network->now_ms += SWIM_FORGET_MS;
    network_run(network, 5000);
    for (uint32_t i = 0; i < 4; i++) assert_int_equal(network->peers[i].sighting_count, 2);
    network_mend(network);
    network_settle(network, 3000);
    network_destroy(network);
}

TEST(a_partition_heals_with_no_seeds_and_no_further_death) {
    struct gossip_network *network = network_form(30, 14);
    for (uint32_t i = 0; i < 30; i++) swim_set_seeds(network->peers[i].swim, NULL, 0);
    network_split(network, 12);
    network_run(network, 10000);
    assert_int_equal(network_count_deaths(network), 2 * 12 * 18);
    network_mend(network);
    network_settle(network, 3000);
    assert_int_equal(network_count_deaths(network), 2 * 12 * 18);
    network_destroy(network);
}

static uint64_t measure_bytes_per_second(struct gossip_network *network) {
    for (uint32_t i = 0; i < network->count; i++)
        network->peers[i].bytes_sent = network->peers[i].messages_sent = 0;
    network_run(network, 4000);
    uint64_t most = 0;
    for (uint32_t i = 0; i < network->count; i++) {
        assert_int_equal(network->peers[i].messages_sent, 0);
        most = MAX_OF(most, network->peers[i].bytes_sent / 4);
    }
    return most;
}

TEST(traffic_and_detection_do_not_grow_with_the_cluster) {
    static const uint32_t sizes[] = {10, 100, 500};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        struct gossip_network *network = network_form(sizes[i], 15);
        uint64_t bytes = measure_bytes_per_second(network);
        network_pause(network, 5, 999);
        network_run(network, 2500);
        assert_int_equal(network_count_deaths(network), 0);
        network_stop(network, sizes[i] - 1);
        uint32_t detection_ms = network_settle(network, 1900);
        print_message("%u nodes: at most %lu B/s each; all know of a silent one after %u ms\n",
                      sizes[i], (unsigned long)bytes, detection_ms);
        assert_in_range(bytes, 500, 1500);
        network_destroy(network);
    }
}

TEST(heavy_loss_kills_nobody) {
    struct gossip_network *network = network_form(10, 16);
    network->loss_percent = 25;
    network->most_delay_ms = 60;
    network_run(network, 120000);
    assert_int_equal(network_count_deaths(network), 0);
    network_destroy(network);
}

static void inflict_fault(struct gossip_network *network, uint32_t round) {
    struct random *random = &network->random;
    uint32_t node = random_below(random, network->count);
    uint32_t fault = random_below(random, 7);
    if (fault <= 2) network_stop(network, node);
    if (fault == 1 && node) network->peers[node].config.address = network_address(20 + round);
    if (fault == 1 || fault == 2) {
        network->peers[node].config.boot_count = random_below(random, 3);
        network_start(network, node, random_below(random, 2) ? NETWORK_CLUSTER : 0);
    }
    if (fault == 3) network_pause(network, node, random_below(random, 4000));
    if (fault == 4) network_split(network, node);
    if (fault == 5) network->cut[node][random_below(random, network->count)] = true;
    if (fault == 6) network_mend(network);
}

static uint64_t run_faults(uint64_t seed) {
    struct gossip_network *network = network_form(2 + (uint32_t)(seed % 8), seed);
    network->loss_percent = network->repeat_percent = 10;
    network->most_delay_ms = 60;
    for (uint32_t round = 0; round < 20; round++) {
        inflict_fault(network, round);
        network_run(network, random_below(&network->random, 1500));
    }
    if (!network->peers[0].swim) network_start(network, 0, NETWORK_CLUSTER);
    network_mend(network);
    network->loss_percent = 0;
    network_run(network, 4000);
    network_settle(network, 5000);
    uint32_t deaths = network_count_deaths(network);
    network_run(network, 3000);
    assert_true(network_agrees(network));
    assert_int_equal(network_count_deaths(network), deaths);
    uint64_t trace = network->trace;
    network_destroy(network);
    return trace;
}

TEST(all_agree_once_faults_stop_and_a_seed_replays) {
    for (uint64_t seed = 0; seed < 100; seed++) run_faults(seed);
    assert_int_equal(run_faults(5), run_faults(5));
}

/* Everything that a cluster sends as it forms, loses a node and heals a partition. */
static struct gossip_network *record_traffic(struct buffer *tap) {
    struct gossip_network *network = network_create(5, 17);
    network->tap = tap;
    for (uint32_t i = 0; i < 5; i++) network_start(network, i, NETWORK_CLUSTER);
    network_run(network, 500);
    network_stop(network, 4);
    network_split(network, 2);
    network_run(network, 3000);
    network_mend(network);
    network_run(network, 3000);
    network->tap = NULL;
    return network;
}

static void feed(struct gossip_network *network, const void *data, size_t size) {
    swim_receive_packet(network->peers[0].swim, data, size, network->now_ms);
    swim_receive_message(network->peers[0].swim, data, size, network->now_ms);
}

TEST(replayed_traffic_changes_nothing_and_damaged_traffic_is_survived) {
    struct buffer tap = {0};
    struct gossip_network *network = record_traffic(&tap);
    for (uint32_t damage = 0; damage < 5; damage++) {
        uint32_t changes = network->peers[0].changes_seen;
        struct wire_reader reader = wire_read(buffer_data(&tap), buffer_size(&tap));
        while (wire_left(&reader)) {
            size_t size = 0;
            const char *data = wire_get_bytes(&reader, SWIM_MESSAGE_BYTES, &size);
            if (damage == 1) size = 1 + random_below(&network->random, (uint32_t)size);
            uint8_t *copy = memcpy(must_calloc(size, 1), data, size);
            if (damage > 1)
                copy[random_below(&network->random, (uint32_t)size)] =
                    (uint8_t)random_next(&network->random);
            feed(network, copy, size);
            free(copy);
            network_run(network, 1);
        }
        if (damage <= 1) assert_int_equal(network->peers[0].changes_seen, changes);
    }
    buffer_free(&tap);
    network_destroy(network);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(nodes_meet_within_a_few_round_trips),
        cmocka_unit_test(silence_is_a_verdict_within_about_a_second_and_a_half),
        cmocka_unit_test(a_pause_under_a_second_throws_nobody_out),
        cmocka_unit_test(a_node_that_wakes_accuses_nobody_and_is_taken_back),
        cmocka_unit_test(a_reset_and_a_refusal_are_a_verdict_at_once),
        cmocka_unit_test(a_refusal_with_no_recent_reset_is_no_verdict),
        cmocka_unit_test(relays_keep_two_nodes_that_cannot_talk_alive),
        cmocka_unit_test(a_node_that_is_cut_off_takes_nobody_with_it),
        cmocka_unit_test(a_new_boot_wins_whatever_its_count_and_address),
        cmocka_unit_test(a_node_at_a_reused_address_is_not_its_predecessor),
        cmocka_unit_test(the_younger_of_two_processes_with_one_id_is_told),
        cmocka_unit_test(the_largest_payloads_spread_and_the_same_again_is_no_news),
        cmocka_unit_test(two_clusters_never_merge_even_through_a_newcomer),
        cmocka_unit_test(members_that_move_to_another_cluster_are_strangers_until_all_have),
        cmocka_unit_test(seeds_settle_and_are_tried_for_ever),
        cmocka_unit_test(a_partition_heals_after_the_dead_are_forgotten),
        cmocka_unit_test(a_partition_heals_with_no_seeds_and_no_further_death),
        cmocka_unit_test(traffic_and_detection_do_not_grow_with_the_cluster),
        cmocka_unit_test(heavy_loss_kills_nobody),
        cmocka_unit_test(all_agree_once_faults_stop_and_a_seed_replays),
        cmocka_unit_test(replayed_traffic_changes_nothing_and_damaged_traffic_is_survived),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
