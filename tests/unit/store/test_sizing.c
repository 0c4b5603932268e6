/* The forecast of misses with other amounts of memory, against stores that have them. */
#include "tests/unit/store/cache.h"

#include <math.h>

enum { SIZES = 4, SAME = 1, KEYS = 100000, REQUESTS = 150000, VALUE_BYTES = 200 };

struct outcome {
    double miss_percent, forecast_percents[SIZES];
};

/* A key's popularity falls as its rank's inverse, and clients set what they miss. */
static struct outcome replay(uint32_t memory_bytes) {
    struct cache *cache = CACHE_OPEN(.memory_bytes = memory_bytes, .max_value_bytes = KIB(1));
    struct random random = {1};
    uint32_t hits = 0;
    for (uint32_t i = 0; i < REQUESTS; i++) {
        uint32_t rank = (uint32_t)pow(KEYS, random_below(&random, 1 << 30) / (double)(1 << 30));
        hits += cache_read_through(cache, (struct key_range){'z', rank, 1, VALUE_BYTES, 3600});
    }
    struct outcome outcome = {.miss_percent = 100.0 * (REQUESTS - hits) / REQUESTS};
    struct store_stats stats = cache_stats(cache);
    for (int size = 0; size < SIZES; size++)
        outcome.forecast_percents[size] = 100.0 * (double)stats.forecast_misses[size] / REQUESTS;
    cache_close(cache);
    return outcome;
}

TEST(it_is_within_three_points_of_real_stores) {
    struct outcome real[SIZES];
    for (int size = 0; size < SIZES; size++) real[size] = replay(KIB(512) << size);
    assert_true(real[0].miss_percent - real[SAME].miss_percent > 4);
    const double *forecast = real[SAME].forecast_percents;
    for (int size = 0; size < SIZES; size++) {
        double expected = real[SAME].miss_percent + forecast[size] - forecast[SAME];
        if (fabs(expected - real[size].miss_percent) > 3)
            fail_msg("size %d: forecast %.1f, real %.1f", size, expected, real[size].miss_percent);
    }
}

static void expect_no_gain(struct cache *cache, struct key_range keys) {
    struct store_stats before = cache_stats(cache);
    assert_int_equal(cache_read_through(cache, keys), 0);
    struct store_stats after = cache_stats(cache);
    uint64_t misses = after.forecast_misses[SAME] - before.forecast_misses[SAME];
    assert_in_range(misses, keys.count / 2, keys.count * 2);
    assert_int_equal(after.forecast_misses[3] - before.forecast_misses[3], misses);
}

TEST(memory_would_not_have_kept_what_expired_or_was_removed) {
    struct cache *cache = CACHE_OPEN(.memory_bytes = MIB(1), .max_value_bytes = KIB(1));
    struct key_range keys = {'k', 0, 8000, VALUE_BYTES, 60};
    cache_fill(cache, keys);
    cache_wait(cache, 61000);
    expect_no_gain(cache, keys);
    cache_flush(cache, cache->now_ms);
    expect_no_gain(cache, keys);
    for (uint32_t i = 0; i < keys.count; i++)
        RUN(cache, cache_name(cache, 'k', i), .op = OP_DELETE);
    expect_no_gain(cache, keys);
    cache_close(cache);
}

TEST(a_backup_learns_from_records_and_samples_fewer_keys_as_they_multiply) {
    struct cache *cache = CACHE_OPEN(.memory_bytes = MIB(1), .max_value_bytes = KIB(1));
    cache->copy = CACHE_OPEN(.memory_bytes = MIB(1), .max_value_bytes = KIB(1));
    struct key_range keys = {'k', 0, 45000, 8, 0};
    cache_fill(cache, keys);
    for (uint32_t i = 0; i < keys.count; i++) cache_get(cache->copy, cache_name(cache, 'k', i));
    struct store_stats stats = cache_stats(cache->copy);
    assert_in_range(stats.forecast_misses[SAME], keys.count / 2, keys.count);
    assert_int_equal(stats.forecast_misses[SAME] % 64, 0);
    assert_int_equal(stats.forecast_misses[3], 0);
    cache_close(cache);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_is_within_three_points_of_real_stores),
        cmocka_unit_test(memory_would_not_have_kept_what_expired_or_was_removed),
        cmocka_unit_test(a_backup_learns_from_records_and_samples_fewer_keys_as_they_multiply),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
