#include "base/copy.h"
#include "tests/unit/unit.h"

#include <string.h>

enum { ROOM = 160, ALIGNMENTS = 16 };

TEST(a_copy_is_exact_at_any_alignment_and_size) {
    char from[ROOM];
    for (size_t i = 0; i < ROOM; i++) from[i] = (char)(i % 100 + 1);
    for (size_t offset = 0; offset < ALIGNMENTS; offset++) {
        for (size_t size = 0; size <= ROOM - ALIGNMENTS; size++) {
            char to[ROOM] = {0}, expected[ROOM] = {0};
            memcpy(expected + offset, from + 3, size);
            assert_ptr_equal(copy_past_cache(to + offset, from + 3, size), to + offset + size);
            assert_memory_equal(to, expected, ROOM);
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_copy_is_exact_at_any_alignment_and_size)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
