#include "base/random.h"
#include "base/wire.h"
#include "tests/unit/unit.h"

#include <stdlib.h>

/* Numbers of every width, and those next to each boundary between widths. */
static uint64_t pick_number(struct random *random) {
    uint32_t bits = random_below(random, 64);
    if (random_below(random, 2)) return random_next(random) >> bits;
    return (UINT64_C(1) << bits) - random_below(random, 3);
}

/* A copy of exactly this size, so that ASan sees any read past the end. */
static char *exact_copy(const void *data, size_t size) {
    char *copy = must_calloc(size, 1);
    memcpy(copy, data, size);
    return copy;
}

TEST(numbers_come_back) {
    struct random random = {1};
    for (int i = 0; i < 20000; i++) {
        uint64_t number = pick_number(&random);
        int64_t negative = -(int64_t)(number >> 1);
        char packed[2 * WIRE_FIELD_BYTES];
        size_t size = (size_t)(wire_pack_int(wire_pack_uint(packed, number), negative) - packed);
        char *bytes = exact_copy(packed, size);
        struct wire_reader reader = wire_read(bytes, size);
        assert_true(wire_get_uint(&reader, UINT64_MAX) == number);
        assert_true(wire_get_int(&reader, INT64_MAX) == negative);
        assert_true(wire_done(&reader));
        free(bytes);
    }
    char known[WIRE_FIELD_BYTES];
    assert_int_equal(wire_pack_int(known, -200) - known, 3);
    assert_memory_equal(known, "\xd1\xff\x38", 3);
}

TEST(every_truncation_fails_and_stays_failed) {
    struct buffer buffer = {0};
    wire_put_uint(&buffer, UINT64_MAX);
    wire_put_bytes(&buffer, "zone-a", 6);
    wire_put_uint(&buffer, 70000);
    for (size_t size = 0; size <= buffer_size(&buffer); size++) {
        char *bytes = exact_copy(buffer_data(&buffer), size);
        struct wire_reader reader = wire_read(bytes, size);
        char text[8];
        wire_get_uint(&reader, UINT64_MAX);
        wire_get_text(&reader, text, sizeof text);
        bool whole = size == buffer_size(&buffer);
        assert_int_equal(wire_get_uint(&reader, UINT64_MAX), whole ? 70000 : 0);
        assert_int_equal(wire_done(&reader), whole);
        free(bytes);
    }
    buffer_free(&buffer);
}

TEST(limits_and_wrong_types_are_errors) {
    size_t size = 0;
    char text[4];
    struct wire_reader reader = wire_read("\x05", 1);
    wire_get_uint(&reader, 4);
    assert_true(reader.failed);
    reader = wire_read("\xfb", 1); /* -5 */
    wire_get_int(&reader, 4);
    assert_true(reader.failed);
    reader = wire_read("\xff", 1);
    wire_get_uint(&reader, UINT64_MAX);
    assert_true(reader.failed);
    reader = wire_read("\xdc\0\0", 3); /* an array */
    wire_get_int(&reader, INT64_MAX);
    assert_true(reader.failed);
    reader = wire_read("\xc6\x7f\xff\xff\xff", 5); /* declares 2 GiB */
    wire_get_bytes(&reader, SIZE_MAX, &size);
    assert_true(reader.failed && size == 0);
    reader = wire_read("\xc4\x04long", 6);
    wire_get_text(&reader, text, sizeof text);
    assert_true(reader.failed);
    reader = wire_read("\xc4\x02x\n", 4);
    wire_get_text(&reader, text, sizeof text);
    assert_true(reader.failed);
    assert_string_equal(text, "");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(numbers_come_back),
        cmocka_unit_test(every_truncation_fails_and_stays_failed),
        cmocka_unit_test(limits_and_wrong_types_are_errors),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
