#include "ring/state/state_file.h"
#include "tests/unit/ring/history.h"
#include "tests/unit/unit.h"

static struct buffer make_state(void) {
    struct fsm fsm = history_found("abc", 2);
    struct buffer bytes = {0};
    fsm_put(&bytes, &fsm);
    fsm_free(&fsm);
    struct consensus_log log = consensus_log_found(1, &bytes);
    log.term = 4;
    log.voted_for = 3;
    consensus_log_write(&log, 3, &(struct log_entry){2, ENTRY_BARRIER, NULL, 0});
    consensus_log_write(&log, 4, &(struct log_entry){4, ENTRY_COMMAND, "abc", 3});
    log.applied = 3;
    struct identity identity = {11, 12, {13, 14, 15}, 16, {17, 18, "founder"}};
    state_file_encode(&bytes, &identity, &log);
    consensus_log_free(&log);
    return bytes;
}

static const char *try_decoding(const struct buffer *bytes, size_t size) {
    struct identity identity;
    struct consensus_log log;
    const char *error = state_file_decode(buffer_data(bytes), size, &identity, &log);
    consensus_log_free(&log);
    return error;
}

TEST(what_is_saved_comes_back) {
    struct buffer bytes = make_state();
    struct identity identity;
    struct consensus_log log;
    assert_null(state_file_decode(buffer_data(&bytes), buffer_size(&bytes), &identity, &log));
    assert_int_equal(log.voted_for, 3);
    assert_int_equal(log.applied, 3);
    assert_int_equal(consensus_log_term_of(&log, 4), 4);
    assert_string_equal(identity.promise.founder_name, "founder");
    struct buffer again = {0};
    state_file_encode(&again, &identity, &log);
    assert_int_equal(buffer_size(&again), buffer_size(&bytes));
    assert_memory_equal(buffer_data(&again), buffer_data(&bytes), buffer_size(&bytes));
    consensus_log_free(&log);
    buffer_free(&again);
    buffer_free(&bytes);
}

TEST(every_torn_file_and_every_flipped_bit_is_refused_with_advice) {
    struct buffer bytes = make_state();
    size_t size = buffer_size(&bytes);
    for (size_t at = 0; at < size; at++) {
        assert_non_null(strstr(try_decoding(&bytes, at), "damaged: empty the data directory"));
        for (int bit = 0; bit < 8; bit++) {
            uint8_t *byte = (uint8_t *)buffer_data(&bytes) + at;
            *byte ^= (uint8_t)(1 << bit);
            assert_non_null(try_decoding(&bytes, size));
            *byte ^= (uint8_t)(1 << bit);
        }
    }
    buffer_free(&bytes);
}

TEST(another_format_is_told_from_damage) {
    struct buffer bytes = {0};
    wire_put_uint(&bytes, STATE_FILE_VERSION + 1);
    state_file_put_checksum(&bytes);
    assert_non_null(strstr(try_decoding(&bytes, buffer_size(&bytes)), "another release"));
    buffer_free(&bytes);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(what_is_saved_comes_back),
        cmocka_unit_test(every_torn_file_and_every_flipped_bit_is_refused_with_advice),
        cmocka_unit_test(another_format_is_told_from_damage),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
