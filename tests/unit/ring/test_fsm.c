#include "base/random.h"
#include "tests/unit/ring/history.h"
#include "tests/unit/unit.h"

static bool apply(struct fsm *fsm, const struct buffer *command) {
    return fsm_apply(fsm, buffer_data(command), buffer_size(command)) == FSM_APPLIED;
}

static bool accepts(struct fsm *fsm, struct cluster_map *draft) {
    struct buffer command = {0};
    fsm_put_open(&command, fsm, draft);
    bool accepted = apply(fsm, &command);
    buffer_free(&command);
    cluster_map_destroy(draft);
    return accepted;
}

static void assert_same(const struct cluster_map *a, const struct cluster_map *b) {
    assert_int_equal(a->epoch, b->epoch);
    assert_true(cluster_map_same_members(a, b));
    for (uint16_t i = 0; i < a->member_count; i++)
        assert_memory_equal(a->members[i].profile.name, b->members[i].profile.name,
                            NODE_NAME_BYTES);
    for (uint32_t vnode = 0; vnode < HISTORY_VNODES; vnode++)
        assert_true(placement_equal(&a->placements[vnode], &b->placements[vnode]));
    assert_memory_equal(a->plan, b->plan, HISTORY_VNODES * sizeof *a->plan);
}

TEST(only_one_epoch_is_open_at_a_time_and_commands_apply_once) {
    struct fsm fsm = history_found("---", 2);
    struct buffer old_settle = {0};
    struct buffer open = {0};
    fsm_put_settle(&old_settle, &fsm);
    struct cluster_map *draft = history_draft(&fsm);
    fsm_put_open(&open, &fsm, draft);
    cluster_map_destroy(draft);
    assert_false(apply(&fsm, &old_settle));
    assert_true(apply(&fsm, &open));
    assert_false(accepts(&fsm, history_draft(&fsm)));
    assert_false(apply(&fsm, &old_settle));
    history_settle(&fsm);
    assert_false(apply(&fsm, &open));
    assert_true(accepts(&fsm, history_draft(&fsm)));
    buffer_free(&old_settle);
    buffer_free(&open);
    fsm_free(&fsm);
}

TEST(a_snapshot_keeps_both_sides_of_an_open_epoch) {
    struct fsm fsm = history_found("abc", 2);
    struct cluster_map *draft = history_draft(&fsm);
    draft->members[1].up_since = 0;
    history_add_member(draft, 'b');
    history_open(&fsm, draft);
    struct buffer snapshot = {0};
    fsm_put(&snapshot, &fsm);
    struct fsm copy = fsm_decode(buffer_data(&snapshot), buffer_size(&snapshot));
    assert_same(copy.current, fsm.current);
    assert_same(copy.previous, fsm.previous);
    buffer_free(&snapshot);
    fsm_free(&copy);
    fsm_free(&fsm);
}

TEST(a_layout_that_would_mislead_the_workers_is_refused) {
    enum { FLAWS = 9 };
    struct fsm fsm = history_found("---", 2);
    for (int flaw = 0; flaw < FLAWS; flaw++) {
        struct cluster_map *draft = history_draft(&fsm);
        struct ring_copy *copies = draft->placements[5].copies;
        if (flaw == 0) copies[0].in_sync = false;
        if (flaw == 1) copies[1].member = copies[0].member;
        if (flaw == 2) copies[1].member = 3;
        if (flaw == 3) copies[1].replica_epoch = draft->epoch + 1;
        if (flaw == 4) draft->members[0].up_since = 0;
        if (flaw == 5) draft->plan[5].members[1] = draft->plan[5].members[0];
        if (flaw == 6) draft->voters.count = 0;
        if (flaw == 7) draft->epoch++;
        if (flaw == 8) draft->members[0].benched = true; /* yet still in the plan */
        assert_false(accepts(&fsm, draft));
    }
    assert_null(fsm.previous);
    fsm_free(&fsm);
}

TEST(a_member_that_no_leader_could_have_written_is_refused) {
    enum { FLAWS = 5 };
    struct fsm fsm = history_found("---", 2);
    for (int flaw = 0; flaw <= FLAWS; flaw++) {
        struct cluster_map *draft = history_draft(&fsm);
        history_add_member(draft, '-');
        struct member *added = &draft->members[3];
        if (flaw == 0) added->boot_id = 0;
        if (flaw == 1) added->node_id = draft->members[0].node_id;
        if (flaw == 2) added->benched = true, added->up_since = 0;
        if (flaw == 3) draft->members[0].boot_id += 100; /* with the copies of another boot */
        if (flaw == 4) draft->members[0].node_id += 100;
        assert_int_equal(accepts(&fsm, draft), flaw == FLAWS);
    }
    fsm_free(&fsm);
}

TEST(a_command_of_an_unknown_kind_is_told_from_one_that_is_out_of_turn) {
    struct fsm fsm = history_found("---", 2);
    assert_int_equal(fsm_apply(&fsm, "\x81\x00\x63", 3), FSM_UNREADABLE);
    assert_int_equal(fsm_apply(&fsm, "\x82\x00\x02\x02\x01", 5), FSM_OUT_OF_TURN);
    fsm_free(&fsm);
}

TEST(a_mangled_snapshot_is_refused_or_well_formed) {
    struct fsm fsm = history_found("abc", 2);
    struct cluster_map *draft = history_draft(&fsm);
    history_add_member(draft, 'a');
    history_open(&fsm, draft);
    struct random random = {1};
    uint32_t refused = 0;
    for (int round = 0; round < 3000; round++) {
        struct buffer bytes = {0};
        fsm_put(&bytes, &fsm);
        uint32_t size = (uint32_t)buffer_size(&bytes);
        buffer_data(&bytes)[random_below(&random, size)] = (char)random_next(&random);
        struct fsm read = fsm_decode(buffer_data(&bytes), round % 8 ? size : size / 3);
        refused += !read.current;
        for (uint32_t vnode = 0; read.current && vnode < read.current->settings.vnodes; vnode++) {
            const struct placement *placement = &read.current->placements[vnode];
            for (uint32_t i = 0; i < placement->count; i++)
                assert_true(read.current->members[placement->copies[i].member].up_since);
        }
        fsm_free(&read);
        buffer_free(&bytes);
    }
    assert_true(refused > 2000);
    fsm_free(&fsm);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_one_epoch_is_open_at_a_time_and_commands_apply_once),
        cmocka_unit_test(a_snapshot_keeps_both_sides_of_an_open_epoch),
        cmocka_unit_test(a_layout_that_would_mislead_the_workers_is_refused),
        cmocka_unit_test(a_member_that_no_leader_could_have_written_is_refused),
        cmocka_unit_test(a_command_of_an_unknown_kind_is_told_from_one_that_is_out_of_turn),
        cmocka_unit_test(a_mangled_snapshot_is_refused_or_well_formed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
