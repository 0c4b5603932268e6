/* Where copies go while members are absent, and when they return. */
#include "tests/unit/ring/history.h"
#include "tests/unit/unit.h"

static void go_silent(struct fsm *fsm, uint32_t members, bool is_awaited) {
    struct cluster_map *draft = history_draft(fsm);
    for (uint16_t i = 0; i < draft->member_count; i++) {
        if (!(members >> i & 1)) continue;
        draft->members[i].up_since = 0;
        draft->members[i].fault = FAULT_SILENT;
        draft->members[i].is_awaited = is_awaited;
    }
    history_open(fsm, draft);
    history_heal(fsm);
}

static void come_back(struct fsm *fsm, uint16_t index, uint64_t boot_id) {
    struct cluster_map *draft = history_draft(fsm);
    draft->members[index].up_since = draft->epoch;
    draft->members[index].is_awaited = false;
    draft->members[index].boot_id = boot_id;
    history_open(fsm, draft);
}

static uint32_t count_away(const struct cluster_map *map, uint16_t member) {
    uint32_t count = 0;
    for (uint32_t vnode = 0; vnode < HISTORY_VNODES; vnode++)
        count += away_copies_find(&map->away[vnode], member) != NULL;
    return count;
}

TEST(a_member_that_returns_gets_its_own_vnodes_and_nothing_moves_while_it_is_awaited) {
    for (uint32_t trial = 0; trial < 24; trial++) {
        bool is_awaited = trial % 2;
        uint32_t copies = 1 + (trial / 2 % 3);
        struct fsm fsm = history_found(&"abcabc-"[trial / 6], copies);
        struct cluster_map *before = cluster_map_copy(fsm.current);
        uint32_t held = fsm.current->counts[1].in_sync;
        go_silent(&fsm, 1U << 1, is_awaited);
        assert_int_equal(count_away(fsm.current, 1), held);
        for (uint32_t vnode = 0; vnode < HISTORY_VNODES; vnode++) {
            const struct plan_row *row = &fsm.current->plan[vnode];
            const struct plan_row *home = &before->plan[vnode];
            uint32_t missing = is_awaited && plan_row_includes(home, 1);
            assert_int_equal(row->count, MAX_OF(copies - missing, 1));
            for (uint16_t i = 0; is_awaited && copies > 1 && i < row->count; i++)
                assert_true(plan_row_includes(home, row->members[i]));
        }
        come_back(&fsm, 1, before->members[1].boot_id);
        assert_int_equal(count_away(fsm.current, 1), held);
        history_heal(&fsm);
        for (uint32_t vnode = 0; vnode < HISTORY_VNODES; vnode++)
            assert_true(plan_row_equal(&fsm.current->plan[vnode], &before->plan[vnode]));
        cluster_map_destroy(before);
        fsm_free(&fsm);
    }
}

TEST(a_new_boot_has_no_copies_that_are_away) {
    struct fsm fsm = history_found("---", 2);
    go_silent(&fsm, 1U << 1, true);
    come_back(&fsm, 1, 12345);
    assert_int_equal(count_away(fsm.current, 1), 0);
    fsm_free(&fsm);
}

TEST(only_the_copies_that_were_last_may_bring_back_an_emptied_vnode) {
    struct fsm fsm = history_found("----", 2);
    go_silent(&fsm, 1U << 0, true);
    uint32_t vnode = 0;
    while (!plan_row_includes(&fsm.current->home[vnode], 0) ||
           !plan_row_includes(&fsm.current->home[vnode], 1))
        vnode++;
    go_silent(&fsm, 1U << 1, false);
    const struct away_copies *away = &fsm.current->away[vnode];
    assert_true(away->count == 1 && away->copies[0].member == 1 && away->copies[0].is_last);

    come_back(&fsm, 1, fsm.current->members[1].boot_id);
    while (fsm.current->placements[vnode].copies[0].member != 1) {
        history_settle(&fsm);
        struct cluster_map *draft = history_draft(&fsm);
        history_fill(draft);
        history_open(&fsm, draft);
    }
    assert_int_equal(fsm.current->placements[vnode].count, 1);
    fsm_free(&fsm);
}

TEST(a_stand_in_that_is_benched_as_the_last_copy_returns_cannot_catch_up) {
    struct fsm fsm = history_found("--", 2);
    go_silent(&fsm, 1U << 0, true);
    struct cluster_map *swap = history_draft(&fsm);
    swap->members[1].up_since = 0;
    swap->members[1].fault = FAULT_SILENT;
    swap->members[0].up_since = swap->epoch;
    swap->members[0].is_awaited = false;
    swap->members[0].boot_id = 12345;
    history_open(&fsm, swap);
    history_settle(&fsm);
    come_back(&fsm, 1, fsm.current->members[1].boot_id);
    while (fsm.current->placements[0].copies[0].member != 1) {
        history_settle(&fsm);
        struct cluster_map *draft = history_draft(&fsm);
        draft->members[0].benched = fsm.current->counts[1].in_sync > 0;
        history_fill(draft);
        history_open(&fsm, draft);
    }
    assert_true(fsm.current->members[0].benched);
    assert_int_equal(count_away(fsm.current, 0), 0);
    fsm_free(&fsm);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(
            a_member_that_returns_gets_its_own_vnodes_and_nothing_moves_while_it_is_awaited),
        cmocka_unit_test(a_new_boot_has_no_copies_that_are_away),
        cmocka_unit_test(only_the_copies_that_were_last_may_bring_back_an_emptied_vnode),
        cmocka_unit_test(a_stand_in_that_is_benched_as_the_last_copy_returns_cannot_catch_up),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
