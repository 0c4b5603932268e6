#include "base/hash.h"
#include "node/import/repeats.h"
#include "tests/unit/unit.h"

enum { KEYS = 100000, REPEAT_EVERY = 100 };

/* Returns how many keys that came once are taken for repeats. */
static uint32_t count_mistakes(uint64_t announced_keys) {
    struct repeats repeats;
    repeats_init(&repeats, announced_keys);
    for (uint32_t key = 0; key < KEYS; key++)
        repeats_add(&repeats, hash_bytes(&key, sizeof key, 0));
    for (uint32_t key = 0; key < KEYS; key += REPEAT_EVERY)
        repeats_add(&repeats, hash_bytes(&key, sizeof key, 0));
    uint32_t mistakes = 0;
    for (uint32_t key = 0; key < KEYS; key++) {
        bool may_have = repeats_may_have(&repeats, hash_bytes(&key, sizeof key, 0));
        if (key % REPEAT_EVERY)
            mistakes += may_have;
        else
            assert_true(may_have);
    }
    repeats_free(&repeats);
    return mistakes;
}

TEST(every_repeat_is_found_and_few_other_keys) {
    assert_true(count_mistakes(KEYS) < KEYS / 500);
}

TEST(an_overfull_filter_still_misses_no_repeat) {
    assert_true(count_mistakes(0) > KEYS / 2);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_repeat_is_found_and_few_other_keys),
        cmocka_unit_test(an_overfull_filter_still_misses_no_repeat),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
