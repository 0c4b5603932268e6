#include "base/outbox.h"
#include "base/random.h"
#include "tests/unit/unit.h"

enum { SOURCE_BYTES = 20000, PIECES = 4, PIECE_BYTES = SOURCE_BYTES / PIECES };

static void never_released(struct blob *blob) {
    (void)blob;
    fail();
}

/* Sends some of the outbox, as a socket would, and checks it against the model. */
static void send_some(struct outbox *outbox, struct buffer *model, struct random *random) {
    struct iovec pieces[5];
    size_t count = outbox_peek(outbox, pieces, 1 + random_below(random, COUNT_OF(pieces)));
    assert_int_equal(count == 0, buffer_size(model) == 0);
    size_t offered = 0;
    for (size_t i = 0; i < count; i++) {
        assert_int_equal(
            memcmp(pieces[i].iov_base, buffer_data(model) + offered, pieces[i].iov_len), 0);
        offered += pieces[i].iov_len;
    }
    size_t taken = random_below(random, 2) ? offered : random_below(random, (uint32_t)offered);
    outbox_consume(outbox, taken);
    buffer_consume(model, taken);
}

TEST(bytes_and_blobs_leave_in_order) {
    static char source[SOURCE_BYTES];
    struct random random = {7};
    for (size_t i = 0; i < sizeof source; i++) source[i] = (char)random_next(&random);
    struct iovec pieces[PIECES];
    for (size_t i = 0; i < PIECES; i++)
        pieces[i] = (struct iovec){source + (i * PIECE_BYTES), PIECE_BYTES};
    struct blob chain = {1, PIECES, pieces, never_released};

    struct outbox outbox = {0};
    struct buffer model = {0};
    for (int step = 0; step < 5000; step++) {
        struct value value = {source, NULL, random_below(&random, 9000)};
        uint32_t choice = random_below(&random, 8);
        if (choice > 2) {
            send_some(&outbox, &model, &random);
            continue;
        }
        if (choice == 1) value = (struct value){NULL, &chain, SOURCE_BYTES};
        if (choice) value = value_keep(value);
        outbox_add_value(&outbox, value);
        blob_drop(value.blob);
        buffer_append(&model, source, value.size);
        assert_int_equal(outbox_size(&outbox), buffer_size(&model));
    }
    outbox_add_value(&outbox, (struct value){NULL, &chain, SOURCE_BYTES});
    outbox_free(&outbox);
    buffer_free(&model);
    assert_int_equal(atomic_load(&chain.holders), 1);
}

TEST(a_buffer_used_as_a_queue_stays_small) {
    struct buffer buffer = {0};
    buffer_printf(&buffer, "%1000s", "");
    for (int i = 0; i < 100000; i++) {
        buffer_printf(&buffer, "%010d", i);
        buffer_consume(&buffer, 10);
    }
    assert_memory_equal(buffer_data(&buffer) + 990, "0000099999", 10);
    assert_in_range(buffer.capacity, 1000, 4000);
    buffer_free(&buffer);
}

TEST(a_partly_sent_blob_counts_in_full) {
    static char source[SOURCE_BYTES];
    struct blob blob = {1, 1, &(struct iovec){source, sizeof source}, never_released};
    struct outbox outbox = {0};
    outbox_add_blob(&outbox, (struct value){.blob = &blob, .size = sizeof source});
    outbox_consume(&outbox, sizeof source - 1);
    assert_int_equal(outbox_count_memory(&outbox), sizeof source);
    outbox_consume(&outbox, 1);
    assert_int_equal(outbox_count_memory(&outbox), 0);
    outbox_free(&outbox);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(bytes_and_blobs_leave_in_order),
        cmocka_unit_test(a_partly_sent_blob_counts_in_full),
        cmocka_unit_test(a_buffer_used_as_a_queue_stays_small),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
