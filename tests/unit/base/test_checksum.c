#include "base/checksum.h"
#include "base/hash.h"
#include "tests/unit/unit.h"

enum { MOST_BYTES = 3000 };

/* A file that one processor wrote must open on any other. */
TEST(a_checksum_is_the_portable_hash_at_any_size_and_alignment) {
    static char bytes[MOST_BYTES + 64];
    for (size_t i = 0; i < sizeof bytes; i++) bytes[i] = (char)(i * i % 113);
    for (size_t size = 0; size <= MOST_BYTES; size++)
        for (uint64_t seed = 0; seed < 2; seed++)
            assert_int_equal(checksum_bytes(bytes + size % 64, size, seed),
                             hash_bytes(bytes + size % 64, size, seed));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_checksum_is_the_portable_hash_at_any_size_and_alignment)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
