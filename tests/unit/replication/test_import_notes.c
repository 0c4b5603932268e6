#include "replication/copies/import_notes.h"
#include "tests/unit/unit.h"

enum { KEYS = 3000 };

static uint32_t fingerprint_of(uint32_t number) {
    return notes_fingerprint(&(struct key){.data = (const char *)&number, .size = sizeof number});
}

TEST(a_copy_has_the_same_notes_or_knows_that_it_has_none) {
    struct notes_budget ample = {.limit_bytes = 1 << 20};
    struct notes_budget small = {.limit_bytes = 1000};
    struct import_notes notes = {.stage = IMPORT_STAGE_STARTED};
    for (uint32_t i = 0; i < KEYS; i++) assert_true(notes_add(&notes, &ample, fingerprint_of(i)));
    assert_false(notes_add(&notes, &ample, fingerprint_of(0)));

    struct notes_update update = notes_describe(&notes);
    struct import_notes copy = {0};
    notes_apply(&copy, &ample, &update);
    for (uint32_t i = 0; i < 2 * KEYS; i++)
        assert_int_equal(notes_contain(&copy, fingerprint_of(i)), i < KEYS);
    notes_end(&copy, &ample);
    notes_apply(&copy, &small, &update);
    assert_false(notes_are_whole(&copy));
    notes_end(&notes, &ample);
    assert_int_equal(ample.used_bytes + small.used_bytes, 0);
}

TEST(notes_that_outgrow_their_memory_stay_lost) {
    struct notes_budget budget = {.limit_bytes = 1000};
    struct import_notes notes = {.stage = IMPORT_STAGE_ANNOUNCED};
    for (uint32_t i = 0; i < KEYS; i++) {
        notes_add(&notes, &budget, fingerprint_of(i));
        assert_true(budget.used_bytes <= budget.limit_bytes);
    }
    assert_true(notes.is_lost && notes.stage == IMPORT_STAGE_ANNOUNCED && !budget.used_bytes);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_copy_has_the_same_notes_or_knows_that_it_has_none),
        cmocka_unit_test(notes_that_outgrow_their_memory_stay_lost),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
