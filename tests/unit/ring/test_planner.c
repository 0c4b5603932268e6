#include "base/random.h"
#include "ring/placement/planner.h"
#include "tests/unit/unit.h"

#include <math.h>
#include <stdlib.h>

struct layout {
    uint32_t count, copies, vnodes;
    struct plan_member members[RING_MAX_MEMBERS];
    struct plan_row rows[RING_VNODES], before[RING_VNODES];
    /* Of the last plan. */
    uint32_t held[RING_MAX_MEMBERS], led[RING_MAX_MEMBERS];
    uint32_t copies_moved, primaries_moved;
};

static struct layout *create(uint32_t count, uint32_t copies, uint32_t vnodes, uint32_t zones) {
    struct layout *cluster = must_calloc(1, sizeof *cluster);
    cluster->count = count;
    cluster->copies = copies;
    cluster->vnodes = vnodes;
    for (uint32_t i = 0; i < RING_MAX_MEMBERS; i++)
        cluster->members[i] = (struct plan_member){64, (uint16_t)(zones ? 1 + i % zones : 0)};
    return cluster;
}

static bool has(const struct plan_row *row, uint32_t member) {
    for (uint32_t i = 0; i < row->count; i++)
        if (row->members[i] == member) return true;
    return false;
}

/* The different zones among these members, counted up to `most`. */
static uint32_t count_zones(const struct layout *cluster, const uint16_t *members, uint32_t count,
                            uint32_t most) {
    uint16_t zones[RING_MAX_COPIES];
    uint32_t found = 0;
    for (uint32_t i = 0; i < count && found < most; i++) {
        uint16_t zone = cluster->members[members[i]].zone;
        bool seen = false;
        for (uint32_t j = 0; j < found; j++) seen |= zone && zones[j] == zone;
        if (!seen) zones[found++] = zone;
    }
    return found;
}

static void check_rows(const struct layout *cluster) {
    uint16_t holders[RING_MAX_MEMBERS];
    uint32_t count = 0;
    for (uint32_t i = 0; i < cluster->count; i++)
        if (cluster->members[i].weight) holders[count++] = (uint16_t)i;
    uint32_t zones = count_zones(cluster, holders, count, cluster->copies);
    for (const struct plan_row *row = cluster->rows; row < cluster->rows + cluster->vnodes; row++) {
        assert_int_equal(row->count, MIN_OF(count, cluster->copies));
        for (uint32_t i = 0; i < row->count; i++) {
            assert_true(row->members[i] < cluster->count &&
                        cluster->members[row->members[i]].weight);
            for (uint32_t j = 0; j < i; j++) assert_true(row->members[i] != row->members[j]);
        }
        assert_int_equal(count_zones(cluster, row->members, row->count, row->count), zones);
    }
}

static void check_shares(const struct layout *cluster, const uint32_t *counts, uint32_t total) {
    double weight = 0;
    for (uint32_t i = 0; i < cluster->count; i++) weight += (double)cluster->members[i].weight;
    for (uint32_t i = 0; i < cluster->count && weight > 0; i++)
        assert_true(fabs(counts[i] - total * (double)cluster->members[i].weight / weight) <= 1);
}

static void run_planner(struct layout *cluster) {
    memcpy(cluster->before, cluster->rows, cluster->vnodes * sizeof *cluster->rows);
    planner_plan(cluster->members, cluster->count, cluster->copies, cluster->rows, cluster->vnodes);
}

/* Plans, and checks what holds for any plan. */
static void plan(struct layout *cluster) {
    run_planner(cluster);
    check_rows(cluster);
    memset(cluster->held, 0, sizeof cluster->held);
    memset(cluster->led, 0, sizeof cluster->led);
    cluster->copies_moved = cluster->primaries_moved = 0;
    for (uint32_t vnode = 0; vnode < cluster->vnodes; vnode++) {
        const struct plan_row *row = &cluster->rows[vnode];
        for (uint32_t i = 0; i < row->count; i++) {
            cluster->held[row->members[i]]++;
            cluster->led[row->members[i]] += i == 0;
            cluster->copies_moved += !has(&cluster->before[vnode], row->members[i]);
        }
        cluster->primaries_moved += row->members[0] != cluster->before[vnode].members[0];
    }
    check_shares(cluster, cluster->led, cluster->vnodes);
}

static void plan_evenly(struct layout *cluster) {
    plan(cluster);
    check_shares(cluster, cluster->held, cluster->vnodes * cluster->rows[0].count);
}

static void check_is_stable(struct layout *cluster) {
    run_planner(cluster);
    assert_int_equal(
        memcmp(cluster->rows, cluster->before, cluster->vnodes * sizeof *cluster->rows), 0);
}

/* A primary that moves carries no data. Some move in pairs, to reach a member in another row. */
static void check_few_primaries_moved(const struct layout *cluster, uint32_t share) {
    assert_in_range(cluster->primaries_moved, share, share + MIN_OF(share, cluster->count));
}

TEST(a_join_moves_only_the_newcomers_share_and_a_loss_only_the_lost) {
    static const uint32_t cases[][2] = {{1, 20}, {2, 100}, {3, 30}, {5, 12}};
    for (size_t c = 0; c < COUNT_OF(cases); c++) {
        struct layout *cluster = create(MAX_OF(3, cases[c][0]), cases[c][0], RING_VNODES, 0);
        plan_evenly(cluster);
        while (cluster->count < cases[c][1]) {
            uint32_t newcomer = cluster->count++;
            plan_evenly(cluster);
            assert_int_equal(cluster->copies_moved, cluster->held[newcomer]);
            check_few_primaries_moved(cluster, cluster->led[newcomer]);
        }
        for (uint32_t lost = 0; lost + MAX_OF(2, cluster->copies) < cluster->count; lost++) {
            uint32_t held = cluster->held[lost];
            uint32_t led = cluster->led[lost];
            cluster->members[lost].weight = 0;
            plan_evenly(cluster);
            assert_int_equal(cluster->copies_moved, held);
            check_few_primaries_moved(cluster, led);
        }
        free(cluster);
    }
}

static void check_partners(const struct layout *cluster) {
    double even = 2.0 * cluster->vnodes / (cluster->count * (cluster->count - 1));
    for (uint32_t a = 0; a < cluster->count; a++) {
        uint32_t shared[RING_MAX_MEMBERS] = {0};
        for (const struct plan_row *row = cluster->rows; row < cluster->rows + RING_VNODES; row++)
            if (has(row, a)) shared[row->members[row->members[0] == a]]++;
        for (uint32_t b = 0; b < a; b++)
            assert_true(fabs(shared[b] - even) < even / 3 + 3 * sqrt(even));
    }
}

TEST(partners_are_spread_however_the_cluster_grew) {
    static const uint32_t steps[] = {1, 3, 9};
    for (size_t i = 0; i < COUNT_OF(steps); i++) {
        struct layout *cluster = create(3, 2, RING_VNODES, 0);
        for (; cluster->count <= 12; cluster->count += steps[i]) {
            plan_evenly(cluster);
            check_partners(cluster);
        }
        free(cluster);
    }
}

TEST(shares_follow_weights_up_to_one_copy_of_everything) {
    struct layout *cluster = create(5, 2, RING_VNODES, 0);
    for (uint32_t i = 0; i < 5; i++) cluster->members[i].weight = i;
    plan_evenly(cluster);
    cluster->members[0].weight = UINT64_MAX;
    plan(cluster);
    assert_int_equal(cluster->held[0], RING_VNODES);
    cluster->members[0].weight = 0;
    cluster->held[0] = 0;
    check_shares(cluster, cluster->held, RING_VNODES);
    free(cluster);
}

TEST(zones_come_before_weights) {
    struct layout *cluster = create(5, 2, RING_VNODES, 1);
    cluster->members[4].zone = 2;
    plan(cluster);
    for (uint32_t i = 0; i < 5; i++) assert_int_equal(cluster->held[i], i < 4 ? 1024 : 4096);
    cluster->copies = 3;
    plan(cluster);
    for (uint32_t i = 0; i < 5; i++) assert_int_equal(cluster->held[i], i < 4 ? 2048 : 4096);
    assert_int_equal(cluster->copies_moved, RING_VNODES);
    free(cluster);
}

TEST(with_zones_too_only_the_changed_share_moves) {
    for (uint32_t copies = 2; copies <= 4; copies++) {
        struct layout *cluster = create(6, copies, RING_VNODES, 3);
        plan_evenly(cluster);
        while (cluster->count < 15) {
            uint32_t newcomer = cluster->count++;
            plan(cluster);
            assert_int_equal(cluster->copies_moved, cluster->held[newcomer]);
        }
        uint32_t lost = 0;
        for (uint32_t i = 0; i < cluster->count; i += 3) {
            lost += cluster->held[i];
            cluster->members[i].weight = 0;
        }
        plan_evenly(cluster);
        assert_int_equal(cluster->copies_moved, lost);
        free(cluster);
    }
}

TEST(changing_the_number_of_copies_moves_no_other) {
    struct layout *cluster = create(7, 2, RING_VNODES, 0);
    plan_evenly(cluster);
    cluster->copies = 4;
    plan_evenly(cluster);
    assert_int_equal(cluster->copies_moved, 2 * RING_VNODES);
    cluster->copies = 1;
    plan_evenly(cluster);
    assert_int_equal(cluster->copies_moved, 0);
    free(cluster);
}

TEST(there_may_be_fewer_nodes_than_copies_or_none) {
    struct layout *cluster = create(2, 5, 16, 0);
    for (uint32_t count = 3; count-- > 0;) {
        cluster->count = count;
        plan_evenly(cluster);
        assert_int_equal(cluster->rows[15].count, count);
    }
    free(cluster);
}

static struct plan_member draw_member(struct random *random, uint32_t zones, uint32_t weight_bits) {
    uint64_t weight = 1 + (random_next(random) >> (63 - random_below(random, weight_bits)));
    return (struct plan_member){random_below(random, 8) ? weight : 0,
                                (uint16_t)(zones ? 1 + random_below(random, zones) : 0)};
}

static void change_at_random(uint64_t seed, uint32_t most_members, uint32_t vnodes) {
    struct random random = {seed};
    struct layout *cluster = create(1 + random_below(&random, most_members), 1, vnodes, 0);
    uint32_t zones = random_below(&random, 7);
    uint32_t weight_bits = 1U << random_below(&random, 6);
    for (uint32_t round = 0; round < 6; round++) {
        uint32_t changes = round % 3 ? 1 : 2 * cluster->count;
        if (round % 3 == 0) cluster->copies = 1 + random_below(&random, RING_MAX_COPIES);
        while (changes--)
            cluster->members[random_below(&random, cluster->count)] =
                draw_member(&random, zones, weight_bits);
        plan(cluster);
        check_is_stable(cluster);
    }
    free(cluster);
}

TEST(any_change_gives_a_right_plan_that_then_stays) {
    for (uint64_t seed = 0; seed < 600; seed++)
        change_at_random(seed, seed % 2 ? 8 : 60, 16U << seed % 5);
}

TEST(so_it_does_at_the_largest_sizes) {
    for (uint64_t seed = 0; seed < 6; seed++) change_at_random(seed, RING_MAX_MEMBERS, RING_VNODES);
    struct layout *cluster = create(RING_MAX_MEMBERS - 1, RING_MAX_COPIES, RING_VNODES, 0);
    plan_evenly(cluster);
    cluster->count++;
    plan_evenly(cluster);
    assert_int_equal(cluster->copies_moved, cluster->held[RING_MAX_MEMBERS - 1]);
    free(cluster);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_join_moves_only_the_newcomers_share_and_a_loss_only_the_lost),
        cmocka_unit_test(partners_are_spread_however_the_cluster_grew),
        cmocka_unit_test(shares_follow_weights_up_to_one_copy_of_everything),
        cmocka_unit_test(zones_come_before_weights),
        cmocka_unit_test(with_zones_too_only_the_changed_share_moves),
        cmocka_unit_test(changing_the_number_of_copies_moves_no_other),
        cmocka_unit_test(there_may_be_fewer_nodes_than_copies_or_none),
        cmocka_unit_test(any_change_gives_a_right_plan_that_then_stays),
        cmocka_unit_test(so_it_does_at_the_largest_sizes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
