#include "base/fields.h"
#include "tests/unit/unit.h"

static bool is_readable(const void *data, size_t size) {
    struct document document;
    document_open(&document, data, size);
    return document_close(&document);
}

#define IS_READABLE(literal) is_readable(literal, sizeof(literal) - 1)

TEST(what_is_written_comes_back_and_what_is_missing_is_zero) {
    for (uint32_t keys = 1; keys < 40; keys++) {
        struct buffer bytes = {0};
        struct map_writer map = map_begin(&bytes);
        for (uint32_t key = 0; key < keys; key++) map_put_uint(&map, key, (uint64_t)key << 50);
        map_put_text(&map, 100, "text");
        wire_put_uint(map_put_array(&map, 101, 1), 7);
        map_end(&map);

        struct document document;
        struct field read = document_open(&document, buffer_data(&bytes), buffer_size(&bytes));
        for (uint32_t key = 0; key < keys; key++)
            assert_int_equal(map_u64(read, key), (uint64_t)key << 50);
        char text[5];
        field_string(map_field(read, 100), text, sizeof text);
        assert_string_equal(text, "text");
        assert_int_equal(field_count(map_field(read, 101), 1), 1);
        assert_int_equal(field_uint(field_at(map_field(read, 101), 0), 7), 7);
        assert_int_equal(map_u64(map_field(read, 102), 0), 0);
        assert_int_equal(field_count(map_field(read, 102), 1), 0);
        assert_true(document_close(&document));
        for (size_t size = 0; size < buffer_size(&bytes); size++)
            assert_false(is_readable(buffer_data(&bytes), size));
        buffer_free(&bytes);
    }
}

TEST(unknown_keys_of_every_type_are_skipped) {
    static const char bytes[] = "\x88\xa1k\xc0\x09\xcb\0\0\0\0\0\0\0\0\x0a\xd9\x01s\x0b\xd4\x01\x02"
                                "\x0c\xc7\x01\x05x\x0d\xdc\0\x01\xde\0\0\x0e\xd1\xff\xff\x01\x2a";
    struct document document;
    assert_int_equal(map_u32(document_open(&document, bytes, sizeof bytes - 1), 1), 42);
    assert_true(document_close(&document));
}

TEST(sizes_that_the_bytes_do_not_have_and_deep_nesting_are_refused) {
    assert_true(IS_READABLE("\x80"));
    assert_false(IS_READABLE("\x80\x01"));
    assert_false(IS_READABLE("\x90"));
    assert_false(IS_READABLE("\x81\x01\xc1"));
    assert_false(IS_READABLE("\xdf\x7f\xff\xff\xff"));
    assert_false(IS_READABLE("\x81\x01\xdd\x00\x0f\xff\xff\x01"));
    assert_false(IS_READABLE("\x81\x01\xc6\x7f\xff\xff\xff"));
    uint8_t nested[DOCUMENT_MAX_DEPTH + 3] = {0x81, 1};
    memset(nested + 2, 0x91, DOCUMENT_MAX_DEPTH);
    assert_false(is_readable(nested, sizeof nested));
    nested[sizeof nested - 2] = 0;
    assert_true(is_readable(nested, sizeof nested - 1));
}

TEST(a_wrong_type_or_a_value_beyond_its_limit_is_an_error_that_sticks) {
    static const char bytes[] = "\x83\x00\x05\x01\xc4\x02x\n\x02\xff";
    for (int flaw = 0; flaw < 5; flaw++) {
        struct document document;
        struct field map = document_open(&document, bytes, sizeof bytes - 1);
        char text[8];
        assert_int_equal(map_uint(map, 0, 5), 5);
        if (flaw == 0) map_uint(map, 0, 4);
        if (flaw == 1) map_u64(map, 1);
        if (flaw == 2) map_u64(map, 2);
        if (flaw == 3) field_string(map_field(map, 1), text, sizeof text);
        if (flaw == 4) field_count(map_field(map, 0), 9);
        assert_int_equal(map_uint(map, 0, 5), 0);
        assert_false(document_close(&document));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(what_is_written_comes_back_and_what_is_missing_is_zero),
        cmocka_unit_test(unknown_keys_of_every_type_are_skipped),
        cmocka_unit_test(sizes_that_the_bytes_do_not_have_and_deep_nesting_are_refused),
        cmocka_unit_test(a_wrong_type_or_a_value_beyond_its_limit_is_an_error_that_sticks),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
