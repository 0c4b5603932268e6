#include "base/random.h"
#include "ring/placement/policy.h"
#include "tests/unit/ring/history.h"
#include "tests/unit/unit.h"

static uint32_t count_in_sync(const struct placement *placement) {
    uint32_t count = 0;
    for (uint32_t i = 0; i < placement->count; i++) count += placement->copies[i].in_sync;
    return count;
}

/* What ring.h promises the workers about one vnode, and that no data is given up needlessly. */
static void check_step(const struct cluster_map *before, const struct cluster_map *after,
                       uint32_t vnode) {
    const struct placement *old = &before->placements[vnode];
    const struct placement *next = &after->placements[vnode];
    uint32_t alive = 0;
    uint32_t healthy = 0;
    for (uint32_t i = 0; i < old->count; i++) {
        const struct member *member = &after->members[old->copies[i].member];
        alive += old->copies[i].in_sync && member->up_since;
        healthy += old->copies[i].in_sync && member->up_since && !member->benched;
    }
    if (!alive) {
        assert_int_equal(next->count > 0, after->plan[vnode].count > 0);
        assert_true(!next->count || (next->copies[0].replica_epoch == after->epoch &&
                                     next->primary_term == after->epoch));
        return;
    }
    assert_true(count_in_sync(next) >= MAX_OF(1, MIN_OF(healthy, after->plan[vnode].count)));
    bool same_primary = next->copies[0].member == old->copies[0].member;
    assert_int_equal(next->primary_term, same_primary ? old->primary_term : after->epoch);
    for (uint32_t i = 0; i < next->count; i++) {
        const struct ring_copy *copy = &next->copies[i];
        const struct ring_copy *was = placement_find(old, copy->member);
        assert_int_equal(copy->replica_epoch, was ? was->replica_epoch : after->epoch);
        if (!was || !same_primary) assert_int_equal(copy->in_sync, was && was->in_sync);
        if (was && (was->in_sync || i == 0)) assert_true(copy->in_sync && was->in_sync);
    }
}

static void meddle(struct cluster_map *draft, struct random *random) {
    struct member *member = &draft->members[random_below(random, draft->member_count)];
    uint32_t choice = random_below(random, 10);
    if (choice == 0) member->up_since = 0;
    if (choice <= 1) member->benched = member->up_since != 0;
    if (choice == 2) member->drained = true;
    if (choice == 3) draft->settings.copies = 1 + random_below(random, RING_MAX_COPIES);
    if (choice < 4) return;
    member->benched = member->drained = false;
    if (!member->up_since) member->up_since = draft->epoch;
}

TEST(every_step_keeps_the_workers_rules_and_the_plan_is_reached) {
    for (uint64_t seed = 0; seed < 40; seed++) {
        struct random random = {seed};
        struct fsm fsm =
            history_found(&"abcabc-----"[seed % 10], 1 + (uint32_t)seed % RING_MAX_COPIES);
        for (int epoch = 0; epoch < 60; epoch++) {
            struct cluster_map *draft = history_draft(&fsm);
            meddle(draft, &random);
            if (random_below(&random, 3) == 0) history_fill(draft);
            history_open(&fsm, draft);
            for (uint32_t vnode = 0; vnode < HISTORY_VNODES; vnode++)
                check_step(fsm.previous, fsm.current, vnode);
            history_settle(&fsm);
        }
        struct cluster_map *draft = history_draft(&fsm);
        history_add_member(draft, '-');
        history_open(&fsm, draft);
        history_heal(&fsm);
        fsm_free(&fsm);
    }
}

TEST(a_fill_counts_only_from_the_same_primary_reign_and_copy) {
    struct fsm fsm = history_found("-", 2);
    struct cluster_map *draft = history_draft(&fsm);
    history_add_member(draft, '-');
    history_open(&fsm, draft);
    history_settle(&fsm);
    draft = history_draft(&fsm);
    const struct placement *placement = &draft->placements[0];
    uint32_t primary_term = placement->primary_term;
    uint32_t replica_epoch = placement->copies[1].replica_epoch;
    policy_accept_fill(draft, &(struct fill_report){primary_term + 1, replica_epoch, 0, 1}, 0);
    policy_accept_fill(draft, &(struct fill_report){primary_term, replica_epoch - 1, 0, 1}, 0);
    policy_accept_fill(draft, &(struct fill_report){primary_term, replica_epoch, 0, 1}, 1);
    policy_accept_fill(draft, &(struct fill_report){primary_term, replica_epoch, HISTORY_VNODES, 1},
                       0);
    assert_false(placement->copies[1].in_sync);
    policy_accept_fill(draft, &(struct fill_report){primary_term, replica_epoch, 0, 1}, 0);
    assert_true(placement->copies[1].in_sync);
    cluster_map_destroy(draft);
    fsm_free(&fsm);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_step_keeps_the_workers_rules_and_the_plan_is_reached),
        cmocka_unit_test(a_fill_counts_only_from_the_same_primary_reign_and_copy),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
