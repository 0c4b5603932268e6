/* How a gateway chooses nodes and rings, and what it says to a node. */
#include "node/gateway/ring_order.h"
#include "node/gateway/search.h"
#include "node/peer/ring_messages.h"
#include "tests/unit/unit.h"

struct sketch {
    uint64_t uuid, generation, cluster_id, boot_id;
    uint32_t epoch;
};

static struct ring *ring_from(struct sketch sketch) {
    struct ring *ring = ring_create(1, 1, true);
    ring->cluster_uuid = sketch.uuid;
    ring->generation = sketch.generation;
    ring->cluster_id = sketch.cluster_id;
    ring->epoch = sketch.epoch;
    ring->members[0].boot_id = sketch.boot_id;
    return ring;
}

TEST(rings_are_ordered_by_cluster_generation_and_epoch) {
    static const struct {
        struct sketch offered;
        enum ring_order order;
    } cases[] = {
        {{1, 2, 30, 7, 10}, RING_IS_NO_OLDER}, {{1, 2, 30, 8, 11}, RING_IS_NO_OLDER},
        {{1, 2, 30, 7, 9}, RING_IS_OLDER},     {{1, 3, 20, 7, 1}, RING_IS_NO_OLDER},
        {{1, 1, 40, 8, 99}, RING_IS_OLDER},    {{2, 9, 40, 7, 99}, RING_IS_UNRELATED},
        {{1, 2, 30, 8, 9}, RING_IS_UNRELATED},
    };
    struct ring *held = ring_from((struct sketch){1, 2, 30, 7, 10});
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct ring *offered = ring_from(cases[i].offered);
        assert_int_equal(ring_order_of(offered, held), cases[i].order);
        ring_drop(offered);
    }
    ring_drop(held);
}

static struct address at_port(uint16_t port) {
    return address_from_ipv4((uint8_t[]){10, 0, 0, 1}, port);
}

/* Ports 1 and 2 are seeds, 2 to 9 members that are up, and 10 one that is down. */
TEST(a_round_tries_each_once_with_seeds_early_and_the_lost_last) {
    struct ring *ring = ring_create(1, 9, true);
    for (uint16_t i = 0; i < 9; i++)
        ring->members[i] = (struct ring_member){.address = at_port(i + 2), .up_since = i < 8};
    address_array seeds = {0};
    array_push(&seeds, at_port(1));
    array_push(&seeds, at_port(2));
    struct search search = {0};
    struct address lost = at_port(5);
    unsigned firsts = 0;
    for (int round = 0; round < 200; round++) {
        search_begin_round(&search, &seeds, ring, &lost);
        unsigned tried = 0;
        size_t count = 0;
        for (struct candidate next; search_next(&search, &next); count++) {
            assert_int_equal(next.is_seed, next.address.port <= 2);
            assert_true(!next.is_seed || count < 4);
            assert_int_equal(next.address.port == 5, count == 8);
            tried |= 1U << next.address.port;
            if (!count) firsts |= tried;
        }
        assert_true(count == 9 && tried == 0x3fe);
    }
    assert_int_equal(firsts, 0x3fe & ~(1U << 5));
    search_free(&search);
    array_free(&seeds);
    ring_drop(ring);
}

TEST(the_messages_have_golden_bytes) {
    struct buffer out = {0};
    struct gateway_traffic traffic = {0};
    ring_question_put(&out, &(struct gateway_traffic){7, 8, 9});
    assert_memory_equal(buffer_data(&out), "\x83\x00\x07\x01\x08\x02\x09", buffer_size(&out));
    assert_true(ring_question_decode(buffer_data(&out), buffer_size(&out), &traffic));
    assert_true(traffic.get_hits == 7 && traffic.get_misses == 8 && traffic.cmd_set == 9);

    buffer_clear(&out);
    struct ring_answer answer = {0};
    ring_answer_put(&out, &(struct ring_answer){true, true, "n", "r", 1});
    assert_memory_equal(buffer_data(&out), "\x84\x00\x01\x01\x01\x02\xc4\x01n\x03\xc4\x01r",
                        buffer_size(&out));
    assert_true(ring_answer_decode(buffer_data(&out), buffer_size(&out), &answer));
    assert_true(answer.has_lease && answer.is_whole && answer.ring_size == 1);
    assert_string_equal(answer.leader, "n");
    buffer_free(&out);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rings_are_ordered_by_cluster_generation_and_epoch),
        cmocka_unit_test(a_round_tries_each_once_with_seeds_early_and_the_lost_last),
        cmocka_unit_test(the_messages_have_golden_bytes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
