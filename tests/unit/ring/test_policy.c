#include "base/random.h"
#include "ring/policy.h"
#include "tests/unit/ring/history.h"
#include "tests/unit/unit.h"

static uint32_t count_in_sync(const struct placement *placement) {
    uint32_t count = 0;
    for (uint32_t i = 0; i < placement->count; i++) count += placement->copies[i].in_sync;
    return count;
}

/* What ring.h promises the workers about one vnode, and that no data is given up needlessly. */
static void check_step(const struct layout *before, const struct layout *after, uint32_t vnode) {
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
        assert_true(!next->count ||
                    (next->copies[0].since == after->epoch && next->reign == after->epoch));
        return;
    }
    assert_true(count_in_sync(next) >= MAX_OF(1, MIN_OF(healthy, after->plan[vnode].count)));
    bool same_primary = next->copies[0].member == old->copies[0].member;
    assert_int_equal(next->reign, same_primary ? old->reign : after->epoch);
    for (uint32_t i = 0; i < next->count; i++) {
        const struct ring_copy *copy = &next->copies[i];
        const struct ring_copy *was = placement_find(old, copy->member);
        assert_int_equal(copy->since, was ? was->since : after->epoch);
        if (!was || !same_primary) assert_int_equal(copy->in_sync, was && was->in_sync);
        if (was && (was->in_sync || i == 0)) assert_true(copy->in_sync && was->in_sync);
    }
}

static void meddle(struct layout *draft, struct random *random) {
    struct member *member = &draft->members[random_below(random, draft->member_count)];
    uint32_t choice = random_below(random, 10);
    if (choice == 0) member->up_since = 0;
    if (choice == 1) member->benched = true;
    if (choice == 2) member->drained = true;
    if (choice == 3) draft->settings.copies = 1 + random_below(random, RING_MAX_COPIES);
    if (choice < 4) return;
    member->benched = member->drained = false;
    if (!member->up_since) member->up_since = draft->epoch;
}

TEST(every_step_keeps_the_workers_rules_and_the_plan_is_reached) {
    for (uint64_t seed = 0; seed < 40; seed++) {
        struct random random = {seed};
        struct ledger ledger =
            history_found(&"abcabc-----"[seed % 10], 1 + (uint32_t)seed % RING_MAX_COPIES);
        for (int epoch = 0; epoch < 60; epoch++) {
            struct layout *draft = history_draft(&ledger);
            meddle(draft, &random);
            if (random_below(&random, 3) == 0) history_fill(draft);
            history_open(&ledger, draft);
            for (uint32_t vnode = 0; vnode < HISTORY_VNODES; vnode++)
                check_step(ledger.previous, ledger.current, vnode);
            history_settle(&ledger);
        }
        struct layout *draft = history_draft(&ledger);
        history_add_member(draft, '-');
        history_open(&ledger, draft);
        history_heal(&ledger);
        ledger_free(&ledger);
    }
}

TEST(a_fill_counts_only_from_the_same_primary_reign_and_copy) {
    struct ledger ledger = history_found("-", 2);
    struct layout *draft = history_draft(&ledger);
    history_add_member(draft, '-');
    history_open(&ledger, draft);
    history_settle(&ledger);
    draft = history_draft(&ledger);
    const struct placement *placement = &draft->placements[0];
    uint32_t reign = placement->reign;
    uint32_t since = placement->copies[1].since;
    policy_accept_fill(draft, &(struct fill_report){reign + 1, since, 0, 1}, 0);
    policy_accept_fill(draft, &(struct fill_report){reign, since - 1, 0, 1}, 0);
    policy_accept_fill(draft, &(struct fill_report){reign, since, 0, 1}, 1);
    policy_accept_fill(draft, &(struct fill_report){reign, since, HISTORY_VNODES, 1}, 0);
    assert_false(placement->copies[1].in_sync);
    policy_accept_fill(draft, &(struct fill_report){reign, since, 0, 1}, 0);
    assert_true(placement->copies[1].in_sync);
    layout_destroy(draft);
    ledger_free(&ledger);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_step_keeps_the_workers_rules_and_the_plan_is_reached),
        cmocka_unit_test(a_fill_counts_only_from_the_same_primary_reign_and_copy),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
