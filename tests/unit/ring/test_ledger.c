#include "base/random.h"
#include "tests/unit/ring/history.h"
#include "tests/unit/unit.h"

static bool apply(struct ledger *ledger, const struct buffer *command) {
    return ledger_apply(ledger, buffer_data(command), buffer_size(command));
}

static bool accepts(struct ledger *ledger, struct layout *draft) {
    struct buffer command = {0};
    ledger_put_open(&command, ledger, draft);
    bool accepted = apply(ledger, &command);
    buffer_free(&command);
    layout_destroy(draft);
    return accepted;
}

static void assert_same(const struct layout *a, const struct layout *b) {
    assert_int_equal(a->epoch, b->epoch);
    assert_true(layout_same_members(a, b));
    for (uint16_t i = 0; i < a->member_count; i++)
        assert_memory_equal(a->members[i].profile.name, b->members[i].profile.name,
                            NODE_NAME_BYTES);
    for (uint32_t vnode = 0; vnode < HISTORY_VNODES; vnode++)
        assert_true(placement_equal(&a->placements[vnode], &b->placements[vnode]));
    assert_memory_equal(a->plan, b->plan, HISTORY_VNODES * sizeof *a->plan);
}

TEST(only_one_epoch_is_open_at_a_time_and_commands_apply_once) {
    struct ledger ledger = history_found("---", 2);
    struct buffer old_settle = {0};
    struct buffer open = {0};
    ledger_put_settle(&old_settle, &ledger);
    struct layout *draft = history_draft(&ledger);
    ledger_put_open(&open, &ledger, draft);
    layout_destroy(draft);
    assert_false(apply(&ledger, &old_settle));
    assert_true(apply(&ledger, &open));
    assert_false(accepts(&ledger, history_draft(&ledger)));
    assert_false(apply(&ledger, &old_settle));
    history_settle(&ledger);
    assert_false(apply(&ledger, &open));
    assert_true(accepts(&ledger, history_draft(&ledger)));
    buffer_free(&old_settle);
    buffer_free(&open);
    ledger_free(&ledger);
}

TEST(a_snapshot_keeps_both_sides_of_an_open_epoch) {
    struct ledger ledger = history_found("abc", 2);
    struct layout *draft = history_draft(&ledger);
    draft->members[1].up_since = 0;
    history_add_member(draft, 'b');
    history_open(&ledger, draft);
    struct buffer snapshot = {0};
    ledger_put(&snapshot, &ledger);
    struct ledger copy = ledger_decode(buffer_data(&snapshot), buffer_size(&snapshot));
    assert_same(copy.current, ledger.current);
    assert_same(copy.previous, ledger.previous);
    buffer_free(&snapshot);
    ledger_free(&copy);
    ledger_free(&ledger);
}

TEST(a_layout_that_would_mislead_the_workers_is_refused) {
    enum { FLAWS = 9 };
    struct ledger ledger = history_found("---", 2);
    for (int flaw = 0; flaw < FLAWS; flaw++) {
        struct layout *draft = history_draft(&ledger);
        struct ring_copy *copies = draft->placements[5].copies;
        if (flaw == 0) copies[0].in_sync = false;
        if (flaw == 1) copies[1].member = copies[0].member;
        if (flaw == 2) copies[1].member = 3;
        if (flaw == 3) copies[1].since = draft->epoch + 1;
        if (flaw == 4) draft->members[0].up_since = 0;
        if (flaw == 5) draft->plan[5].members[1] = draft->plan[5].members[0];
        if (flaw == 6) draft->voters.count = 0;
        if (flaw == 7) draft->epoch++;
        if (flaw == 8) draft->members[0].benched = true; /* yet still in the plan */
        assert_false(accepts(&ledger, draft));
    }
    assert_null(ledger.previous);
    ledger_free(&ledger);
}

TEST(a_mangled_snapshot_is_refused_or_well_formed) {
    struct ledger ledger = history_found("abc", 2);
    struct layout *draft = history_draft(&ledger);
    history_add_member(draft, 'a');
    history_open(&ledger, draft);
    struct random random = {1};
    uint32_t refused = 0;
    for (int round = 0; round < 3000; round++) {
        struct buffer bytes = {0};
        ledger_put(&bytes, &ledger);
        uint32_t size = (uint32_t)buffer_size(&bytes);
        buffer_data(&bytes)[random_below(&random, size)] = (char)random_next(&random);
        struct ledger read = ledger_decode(buffer_data(&bytes), round % 8 ? size : size / 3);
        refused += !read.current;
        for (uint32_t vnode = 0; read.current && vnode < read.current->settings.vnodes; vnode++) {
            const struct placement *placement = &read.current->placements[vnode];
            for (uint32_t i = 0; i < placement->count; i++)
                assert_true(read.current->members[placement->copies[i].member].up_since);
        }
        ledger_free(&read);
        buffer_free(&bytes);
    }
    assert_true(refused > 2000);
    ledger_free(&ledger);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_one_epoch_is_open_at_a_time_and_commands_apply_once),
        cmocka_unit_test(a_snapshot_keeps_both_sides_of_an_open_epoch),
        cmocka_unit_test(a_layout_that_would_mislead_the_workers_is_refused),
        cmocka_unit_test(a_mangled_snapshot_is_refused_or_well_formed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
