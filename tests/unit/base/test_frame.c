#include "base/frame.h"
#include "tests/unit/unit.h"

TEST(a_frame_is_a_little_endian_size_and_a_body) {
    struct buffer out = {0};
    buffer_append(&out, "sent|", 5);
    buffer_consume(&out, 4);
    size_t start = frame_begin(&out);
    buffer_printf(&out, "%258s", "");
    frame_end(&out, start);
    assert_int_equal(buffer_size(&out), 1 + 4 + 258);
    assert_memory_equal(buffer_data(&out), "|\2\1\0\0 ", 6);
    buffer_free(&out);
}

TEST(a_frame_is_found_only_once_it_is_whole) {
    static const char bytes[] = "\3\0\0\0abc\1\0";
    static const size_t wanted[] = {4, 3, 2, 1, 3, 2, 1, 0, 0, 0};
    struct frame frame = {0};
    for (size_t size = 0; size < sizeof bytes; size++) {
        assert_int_equal(frame_wants(bytes, size), wanted[size]);
        assert_int_equal(frame_find(bytes, size, 3, &frame),
                         size < 7 ? FRAME_PARTIAL : FRAME_WHOLE);
    }
    assert_ptr_equal(frame.body, bytes + 4);
    assert_int_equal(frame.size, 3);
    assert_int_equal(frame_find(bytes, 4, 2, &frame), FRAME_TOO_LARGE);
    assert_int_equal(frame_find("\xff\xff\xff\xff", 4, 1 << 30, &frame), FRAME_TOO_LARGE);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_frame_is_a_little_endian_size_and_a_body),
        cmocka_unit_test(a_frame_is_found_only_once_it_is_whole),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
