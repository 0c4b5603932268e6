/* What the store keeps when memory is short. */
#include "tests/unit/store/cache.h"

#include <stdlib.h>
#include <string.h>

enum { HOUR_S = 3600, ITEM_BYTES = 168 /* the most for a 20-byte key and a 100-byte value */ };

static uint64_t count_evictions(const struct cache *cache) {
    struct store_stats stats = cache_stats(cache);
    return stats.pools[POOL_EXPIRING].evictions + stats.pools[POOL_PERSISTENT].evictions;
}

/* How many items fit. It leaves the cache empty. */
static uint32_t measure_capacity(struct cache *cache, uint32_t value_size) {
    uint32_t most = (uint32_t)(cache->config.memory_bytes / (value_size + 40));
    cache_fill(cache, (struct key_range){'m', 0, most, value_size, HOUR_S});
    uint32_t capacity = (uint32_t)cache_stats(cache).pools[POOL_EXPIRING].items;
    cache_flush(cache, cache->now_ms);

    return capacity;
}

TEST(churn_cannot_evict_the_persistent_share) {
    struct cache *cache = CACHE_OPEN(.memory_bytes = MIB(2));
    cache->copy = CACHE_OPEN(.memory_bytes = MIB(2), .seed = 1);
    struct key_range persistent = {'p', 0, MIB(1) / ITEM_BYTES, 100, TTL_FOREVER};
    cache_fill(cache, persistent);
    cache_fill(cache, (struct key_range){'c', 0, 20000, 1000, HOUR_S});
    assert_int_equal(cache_count(cache, persistent), persistent.count);
    assert_int_equal(cache_count(cache->copy, persistent), persistent.count);

    static const char large[MIB(1)];
    uint64_t evictions = count_evictions(cache);
    assert_int_equal(
        RUN(cache, "k", .op = OP_SET, .value = large, .value_size = sizeof large, .ttl_s = 1)
            .status,
        STATUS_NO_MEMORY);
    assert_int_equal(count_evictions(cache), evictions);
    assert_int_equal(cache_stats(cache).persistent_overflows, 0);
    cache_close(cache);
}

static void count_line(void *context, enum log_level level, const char *line) {
    assert_int_equal(level, LOG_LEVEL_WARNING);
    assert_non_null(strstr(line, "25% share"));
    ++*(int *)context;
}

TEST(either_pool_borrows_and_gives_back) {
    int lines = 0;
    struct cache *cache =
        CACHE_OPEN(.memory_bytes = MIB(2), .persistent_share = 25, .logger = {count_line, &lines});
    cache_fill(cache, (struct key_range){'p', 0, 4000, 1000, TTL_FOREVER});
    struct store_stats stats = cache_stats(cache);
    assert_true(stats.pools[POOL_PERSISTENT].bytes > MIB(2) * 9 / 10);
    assert_true(stats.persistent_overflows > 2000);
    cache_wait(cache, 0);
    assert_int_equal(lines, 1);

    cache->now_ms += 10000;
    cache_fill(cache, (struct key_range){'e', 0, 4000, 1000, HOUR_S});
    assert_in_range(cache_stats(cache).pools[POOL_PERSISTENT].bytes, KIB(500), KIB(512));
    cache_wait(cache, 0);
    assert_int_equal(lines, 2);

    uint64_t expiring = cache_stats(cache).pools[POOL_EXPIRING].items;
    cache_fill(cache, (struct key_range){'q', 0, 4000, 1000, TTL_FOREVER});
    assert_true(cache_stats(cache).pools[POOL_EXPIRING].items > expiring * 98 / 100);
    cache_close(cache);
}

TEST(evictions_within_the_share_are_no_overflow) {
    int lines = 0;
    struct cache *cache =
        CACHE_OPEN(.memory_bytes = MIB(2), .persistent_share = 100, .logger = {count_line, &lines});
    cache_fill(cache, (struct key_range){'p', 0, 4000, 1000, TTL_FOREVER});
    struct store_stats stats = cache_stats(cache);
    assert_true(stats.pools[POOL_PERSISTENT].evictions > 2000);
    assert_int_equal(stats.persistent_overflows, 0);
    assert_int_equal(lines, 0);

    static const char value[KIB(100)];
    assert_int_equal(
        RUN(cache, "k", .op = OP_SET, .value = value, .value_size = sizeof value, .ttl_s = HOUR_S)
            .status,
        STATUS_NO_MEMORY);
    cache_close(cache);
}

TEST(an_item_costs_about_thirty_bytes) {
    static const uint32_t sizes[][2] = {{32, 84}, {100, 160}, {270, 336}, {4096, 4250}};
    struct cache *cache = CACHE_OPEN(.memory_bytes = MIB(16));
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        assert_in_range(MIB(16) / measure_capacity(cache, sizes[i][0]), sizes[i][0], sizes[i][1]);
    cache_close(cache);
}

TEST(memory_follows_a_change_of_size) {
    struct cache *cache = CACHE_OPEN(.memory_bytes = MIB(4));
    struct key_range small = {'s', 0, 45000, 32, HOUR_S};
    for (int pass = 0; pass < 3; pass++) cache_read_through(cache, small);
    struct key_range large = {'l', 0, MIB(3) / KIB(5), KIB(5), HOUR_S};
    for (int pass = 0; pass < 2; pass++) cache_read_through(cache, large);
    assert_true(cache_read_through(cache, large) >= large.count * 99 / 100);
    assert_true(cache_stats(cache).index_bytes < KIB(256));
    cache_close(cache);
}

TEST(expired_items_go_unasked) {
    struct cache *cache = CACHE_OPEN(.threads = 3);
    for (uint32_t i = 0; i < 20000; i++)
        cache_fill(cache, (struct key_range){'k', i, 1, i % 500, i % 2 ? 5 : HOUR_S});
    cache_wait(cache, 4900);
    assert_int_equal(cache_stats(cache).pools[POOL_EXPIRING].items, 20000);
    cache_wait(cache, 400);
    assert_int_equal(cache_stats(cache).pools[POOL_EXPIRING].items, 10000);
    assert_int_equal(cache_stats(cache).pools[POOL_EXPIRING].expiries, 10000);
    cache_close(cache);
}

/* The writes go to one shard, while most of the memory to reclaim is in the other. */
TEST(nothing_is_evicted_while_memory_can_be_reclaimed) {
    enum { EXPIRE, FLUSH, DELETE, WAYS };
    for (int way = 0; way < WAYS; way++) {
        struct cache *cache = CACHE_OPEN(.memory_bytes = MIB(32), .threads = 2);
        for (uint32_t i = 0; i < 28000; i++)
            cache_fill(cache,
                       (struct key_range){'k', i, 1, 1000, i % 2 && way == EXPIRE ? 1 : HOUR_S});
        for (uint32_t i = 1; way == DELETE && i < 28000; i += 2)
            RUN(cache, cache_name(cache, 'k', i), .op = OP_DELETE);
        if (way == FLUSH) cache_flush(cache, cache->now_ms);
        cache->now_ms += 1000;
        cache->one_vnode = true;
        cache_fill(cache, (struct key_range){'n', 0, 3000, 5000, HOUR_S});
        assert_int_equal(count_evictions(cache), 0);
        cache_close(cache);
    }
}

TEST(one_hot_vnode_takes_over_all_memory) {
    struct cache *cache = CACHE_OPEN(.memory_bytes = MIB(64), .threads = 8);
    cache_fill(cache, (struct key_range){'o', 0, 20000, 4000, HOUR_S});
    cache->one_vnode = true;
    struct key_range hot = {'h', 0, 12000, 4000, HOUR_S};
    cache_fill(cache, hot);
    assert_true(cache_count(cache, hot) > hot.count * 97 / 100);
    cache_close(cache);
}

TEST(a_vnode_of_young_items_is_spared) {
    struct cache *cache = CACHE_OPEN(.memory_bytes = MIB(2));
    cache_fill(cache, (struct key_range){'o', 0, 30000, 100, HOUR_S});
    cache->one_vnode = true;
    struct key_range young = {'y', 0, 4000, 100, HOUR_S};
    cache_fill(cache, young);
    assert_int_equal(cache_count(cache, young), young.count);
    cache_close(cache);
}

static void store_and_check(struct cache *cache, const char *key, uint32_t size) {
    char *value = must_calloc(size, 1);
    fill_with_pattern(value, MIN_OF(size, MIB(2)), size);
    value[size - 1] = 1;
    assert_int_equal(RUN(cache, key, .op = OP_SET, .value = value, .value_size = size).status,
                     STATUS_OK);
    assert_int_equal(memcmp(cache_get(cache, key), value, size), 0);
    free(value);
}

TEST(the_largest_values_fit_the_smallest_stores) {
    struct cache *cache = CACHE_OPEN(.memory_bytes = MIB(2), .vnodes = 4096, .threads = 8);
    cache_fill(cache, (struct key_range){'k', 0, 30000, 50, HOUR_S});
    store_and_check(cache, "a", MIB(1));
    store_and_check(cache, "a", MIB(1) - 1);
    store_and_check(cache, "b", MIB(1));
    cache_close(cache);

    cache = CACHE_OPEN(.memory_bytes = MIB(160), .max_value_bytes = MIB(128), .threads = 8);
    cache_fill(cache, (struct key_range){'k', 0, 1000, KIB(100), TTL_FOREVER});
    store_and_check(cache, "a", MIB(128));
    cache_close(cache);
}

TEST(any_amount_of_memory_within_the_limits_works) {
    static const uint64_t sizes[] = {STORE_MIN_BYTES, UINT64_C(16) << 30, UINT64_C(40) << 30,
                                     STORE_MAX_BYTES};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        struct cache *cache = CACHE_OPEN(.memory_bytes = sizes[i], .threads = 2);
        for (uint32_t size = 1; size < 20000; size += size / 8 + 1)
            store_and_check(cache, "k", size);
        cache_close(cache);
    }
    struct store_config config = {.memory_bytes = STORE_MAX_BYTES + 1, .vnodes = 1, .threads = 1};
    assert_null(store_create(&config, 0));
}

TEST(jitter_only_shortens_and_spares_locks) {
    struct cache *cache = CACHE_OPEN(.ttl_jitter = 10);
    uint32_t tenths[10] = {0};
    for (uint32_t i = 0; i < 1000; i++) {
        int32_t ttl_s = RUN(cache, "k", .op = OP_SET, .ttl_s = 1000).ttl_s;
        assert_in_range(ttl_s, 900, 1000);
        tenths[MIN_OF((1000 - ttl_s) / 10, 9)]++;
        assert_int_equal(RUN(cache, "k", .op = OP_SET, .ttl_s = 59).ttl_s, 59);
        assert_int_equal(RUN(cache, cache_name(cache, 'l', i), .op = OP_ADD, .ttl_s = 1000).ttl_s,
                         1000);
    }
    for (int i = 0; i < 10; i++) assert_in_range(tenths[i], 60, 140);
    cache_close(cache);
}

TEST(a_queue_that_fits_is_never_missed) {
    struct cache *cache = CACHE_OPEN(.memory_bytes = MIB(2));
    uint32_t delay = measure_capacity(cache, 100) * 7 / 10;
    for (uint32_t i = 0; i < 6 * delay; i++) {
        cache_fill(cache, (struct key_range){'q', i, 1, 100, HOUR_S});
        if (i >= delay)
            assert_int_equal(RUN(cache, cache_name(cache, 'q', i - delay), .op = OP_GET).status,
                             STATUS_OK);
    }
    cache_close(cache);
}

/* LRU would lose the working set on every round. */
TEST(one_off_keys_do_not_displace_a_working_set) {
    struct cache *cache = CACHE_OPEN(.memory_bytes = MIB(1));
    uint32_t capacity = measure_capacity(cache, 100);
    struct random random = {1};
    uint32_t hits = 0;
    for (uint32_t i = 0; i < 12 * capacity; i++) {
        cache_read_through(cache, (struct key_range){'o', i, 1, 100, HOUR_S});
        uint32_t hit = cache_read_through(
            cache,
            (struct key_range){'w', random_below(&random, capacity * 6 / 10), 1, 100, HOUR_S});
        if (i >= 11 * capacity) hits += hit;
    }
    assert_in_range(hits, capacity * 95 / 100, capacity);
    cache_close(cache);
}

static struct value keep_value(struct cache *cache, const char *key) {
    struct request get = {.key = cache_key(cache, key), .op = OP_GET, .options = REQUEST_VALUE};
    struct result result;
    store_lock(cache->store, get.key.vnode);
    store_read(cache->store, &get, cache->now_ms, &result);
    struct value kept = value_keep(result.value);
    store_unlock(cache->store, get.key.vnode);
    return kept;
}

/* The sizes are of a value in its item's chunk, one in parts, and one with an extent. */
TEST(a_kept_value_outlives_its_item_and_pins_only_its_whole_pages) {
    static const uint32_t sizes[] = {100, KIB(10), KIB(100)};
    static char stored[KIB(100)];
    static char seen[KIB(100)];
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        struct cache *cache = CACHE_OPEN(.memory_bytes = MIB(8));
        fill_with_pattern(stored, sizes[i], i);
        RUN(cache, "k", .op = OP_SET, .value = stored, .value_size = sizes[i]);
        struct value kept = keep_value(cache, "k");

        cache_flush(cache, cache->now_ms);
        cache_wait(cache, 0);
        assert_int_equal(cache_stats(cache).allocated_bytes, sizes[i] / KIB(16) * KIB(16));
        cache_fill(cache, (struct key_range){'c', 0, 400, KIB(40), HOUR_S});
        assert_int_equal(value_copy(kept, seen) - seen, sizes[i]);
        assert_memory_equal(seen, stored, sizes[i]);
        blob_drop(kept.blob);
        cache_close(cache);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(churn_cannot_evict_the_persistent_share),
        cmocka_unit_test(either_pool_borrows_and_gives_back),
        cmocka_unit_test(evictions_within_the_share_are_no_overflow),
        cmocka_unit_test(an_item_costs_about_thirty_bytes),
        cmocka_unit_test(memory_follows_a_change_of_size),
        cmocka_unit_test(expired_items_go_unasked),
        cmocka_unit_test(nothing_is_evicted_while_memory_can_be_reclaimed),
        cmocka_unit_test(one_hot_vnode_takes_over_all_memory),
        cmocka_unit_test(a_vnode_of_young_items_is_spared),
        cmocka_unit_test(the_largest_values_fit_the_smallest_stores),
        cmocka_unit_test(any_amount_of_memory_within_the_limits_works),
        cmocka_unit_test(jitter_only_shortens_and_spares_locks),
        cmocka_unit_test(a_queue_that_fits_is_never_missed),
        cmocka_unit_test(one_off_keys_do_not_displace_a_working_set),
        cmocka_unit_test(a_kept_value_outlives_its_item_and_pins_only_its_whole_pages),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
