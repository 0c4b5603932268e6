#include "ring/placement/ring.h"
#include "tests/unit/unit.h"

#include <stdio.h>

static uint16_t vnode_of(const char *key, const char *tag) {
    struct hash_tag parsed = {.open = tag[0]};
    if (parsed.open) parsed.close = tag[1];
    return ring_vnode_of(key, strlen(key), parsed, RING_VNODES);
}

/* Nodes of different releases must agree on this. XXH3-64 of "abc" is 0x78af5f94892f3950. */
TEST(placement_is_the_top_of_xxh3) {
    assert_int_equal(vnode_of("abc", ""), 0x78a);
}

TEST(a_tag_places_by_part_of_the_key) {
    static const struct {
        const char *key, *tag, *part;
    } cases[] = {
        {"user-133-age", "-", "user-133"},
        {"user-133-name", "-", "user-133"},
        {"plain", "-", "plain"},
        {"-first", "-", "-first"},
        {"a{user}b{c}", "{}", "user"},
        {"a{}b", "{}", "a{}b"},
        {"a{open", "{}", "a{open"},
        {"}a{", "{}", "}a{"},
        {"x$id$y", "$$", "id"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_int_equal(vnode_of(cases[i].key, cases[i].tag), vnode_of(cases[i].part, ""));
}

TEST(similar_keys_spread_evenly) {
    static uint32_t counts[RING_VNODES];
    for (int i = 0; i < 100 * RING_VNODES; i++) {
        char key[32];
        (void)snprintf(key, sizeof key, "key:%d", i);
        counts[vnode_of(key, "")]++;
    }
    for (size_t i = 0; i < RING_VNODES; i++) assert_in_range(counts[i], 50, 150);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(placement_is_the_top_of_xxh3),
        cmocka_unit_test(a_tag_places_by_part_of_the_key),
        cmocka_unit_test(similar_keys_spread_evenly),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
