#include "base/address.h"
#include "tests/unit/unit.h"

TEST(addresses_travel_and_print) {
    const struct address addresses[] = {{{[10] = 0xff, 0xff, 10, 0, 0, 1}, 11212},
                                        {{0xfd, [15] = 1}, 80}};
    const char *const texts[] = {"10.0.0.1:11212", "[fd00::1]:80"};
    for (size_t i = 0; i < COUNT_OF(addresses); i++) {
        struct buffer buffer = {0};
        struct map_writer map = map_begin(&buffer);
        address_put(&map, 3, &addresses[i]);
        map_end(&map);
        struct document document;
        struct field read = document_open(&document, buffer_data(&buffer), buffer_size(&buffer));
        struct address address = address_get(map_field(read, 3));
        assert_true(document_close(&document) && address_equal(&address, &addresses[i]));
        assert_string_equal(address_format(&address).text, texts[i]);
        buffer_free(&buffer);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(addresses_travel_and_print)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
