#include "base/array.h"
#include "tests/unit/unit.h"

/* Its size is no power of two, so that a slip between bytes and elements shows. */
struct triple {
    uint64_t number, square, cube;
};

typedef ARRAY_OF(struct triple) triple_array;

static void push_number(triple_array *triples, uint64_t number) {
    array_push(triples, (struct triple){number, number * number, number * number * number});
}

TEST(a_zeroed_cleared_or_freed_array_is_empty) {
    triple_array triples = {0};
    for (int round = 0; round < 3; round++) {
        assert_true(array_is_empty(&triples));
        assert_int_equal(array_count(&triples), 0);
        ARRAY_FOR_EACH (triple, &triples) fail();
        array_drop_front(&triples, 0);
        push_number(&triples, 7);
        assert_false(array_is_empty(&triples));
        if (round)
            array_free(&triples);
        else
            array_clear(&triples);
    }
}

TEST(a_queue_keeps_its_order_as_it_grows_and_slides) {
    triple_array triples = {0};
    uint64_t pushed = 0;
    uint64_t popped = 0;
    while (pushed < 3000) {
        for (int i = 0; i < 5; i++) push_number(&triples, pushed++);
        assert_int_equal(array_pop_front(&triples).number, popped++);
        array_drop_front(&triples, 2);
        popped += 2;
        assert_int_equal(array_count(&triples), pushed - popped);
        assert_int_equal(array_at(&triples, 1)->square, (popped + 1) * (popped + 1));
    }
    assert_int_equal(array_data(&triples)->number, popped);
    ARRAY_FOR_EACH (triple, &triples) assert_int_equal(triple->number, popped++);
    assert_int_equal(popped, pushed);
    array_free(&triples);
}

TEST(an_element_can_be_pushed_on_its_own_array) {
    ARRAY_OF(const char *) words = {0};
    array_push(&words, "again");
    for (size_t i = 0; i < 1000; i++) array_push(&words, *array_at(&words, i));
    for (size_t i = 0; i <= 1000; i++) assert_string_equal(array_pop_front(&words), "again");
    assert_true(array_is_empty(&words));
    array_free(&words);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_zeroed_cleared_or_freed_array_is_empty),
        cmocka_unit_test(a_queue_keeps_its_order_as_it_grows_and_slides),
        cmocka_unit_test(an_element_can_be_pushed_on_its_own_array),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
