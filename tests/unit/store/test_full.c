/* A full store among other copies: what a refill displaces, and the reserve under -M. */
#include "tests/unit/store/cache.h"

#include <string.h>

static const uint32_t value_sizes[] = {20, 300, 5000, 70000};

static uint32_t items_in(uint32_t bytes, uint32_t value_size) {
    return bytes / (value_size + 50);
}

struct losses {
    uint64_t items, log_lines;
};

static void count_loss(void *context, const struct key *key) {
    assert_true(key->vnode < 64 && key->size == 20 && key->data[1] == '0');
    ((struct losses *)context)->items++;
}

static void count_log_line(void *context, enum log_level level, const char *line) {
    if (level == LOG_LEVEL_WARNING && strstr(line, "copying from other nodes"))
        ((struct losses *)context)->log_lines++;
}

/* Twice as much arrives as fits, into a store that is empty or full of old pages. */
static void refill_locks(struct store_config config, uint32_t size, int32_t page_ttl_s,
                         int32_t lock_ttl_s, bool starts_full) {
    uint32_t bytes = (uint32_t)config.memory_bytes;
    struct cache *to = cache_open(config);
    if (starts_full)
        cache_fill(to, (struct key_range){'o', 0, items_in(bytes, size), size, page_ttl_s});
    struct key_range locks[2];
    for (uint32_t i = 0; i < 2; i++) {
        struct cache *from = cache_open(config);
        uint32_t pages = items_in(bytes, size);
        cache_fill(from, (struct key_range){'p', i * pages, pages, size, page_ttl_s});
        locks[i] = (struct key_range){'l', i * pages, pages / 50, size, lock_ttl_s};
        cache_fill(from, locks[i]);
        cache_refill(from, to);
        cache_close(from);
    }
    assert_true(cache_stats(to).refill_drops > items_in(bytes, size) * 3 / 4);
    for (uint32_t i = 0; i < 2; i++) assert_int_equal(cache_count(to, locks[i]), locks[i].count);
    cache_close(to);
}

TEST(a_new_lock_that_arrives_by_refill_outlives_old_pages) {
    static const int32_t ttls_s[][2] = {
        {600, 600}, {TTL_FOREVER, 600}, {600, TTL_FOREVER}, {TTL_FOREVER, TTL_FOREVER}};
    for (size_t i = 0; i < COUNT_OF(value_sizes) * COUNT_OF(ttls_s) * 2; i++) {
        uint32_t size = value_sizes[i / 8];
        const int32_t *ttl_s = ttls_s[i / 2 % 4];
        refill_locks((struct store_config){.memory_bytes = MIB(size < 1000 ? 1 : 8)}, size,
                     ttl_s[0], ttl_s[1], i % 2);
    }
    refill_locks((struct store_config){.memory_bytes = MIB(64), .threads = 2}, 1500, 600, 600,
                 false);
}

TEST(cold_items_that_arrive_by_refill_displace_no_warmer_ones) {
    for (size_t i = 0; i < COUNT_OF(value_sizes) * 2; i++) {
        uint32_t size = value_sizes[i / 2];
        int32_t ttl_s = i % 2 ? TTL_FOREVER : 600;
        struct losses losses = {0};
        struct cache *from = CACHE_OPEN(.memory_bytes = MIB(4));
        struct cache *to =
            CACHE_OPEN(.memory_bytes = MIB(4), .evicted = count_loss, .evicted_context = &losses,
                       .logger = {count_log_line, &losses});
        struct key_range cold = {'c', 0, items_in(MIB(2), size), size, ttl_s};
        struct key_range warm = {'w', 0, items_in(MIB(3), size), size, ttl_s};
        cache_fill(from, cold);
        for (int round = 0; round < 100; round++) { /* the pool's clock moves on */
            cache_fill(from, (struct key_range){'x', 0, 1, KIB(100), ttl_s});
            RUN(from, cache_name(from, 'x', 0), .op = OP_DELETE);
        }
        cache_fill(to, warm);
        cache_refill(from, to);

        assert_int_equal(cache_count(to, warm), warm.count);
        uint32_t dropped = cold.count - cache_count(to, cold);
        assert_in_range(dropped, cold.count / 3, cold.count - 1);
        assert_int_equal(cache_stats(to).refill_drops, dropped);
        assert_int_equal(losses.items, dropped);
        cache_wait(to, 30000);
        assert_int_equal(losses.log_lines, 1);
        cache_close(from);
        cache_close(to);
    }
}

/* Keys whose popularity falls as 1 / rank, set when they miss. */
static uint32_t count_zipf_hits(struct cache *cache, uint32_t reads, uint64_t seed) {
    struct random random = {seed};
    uint32_t hits = 0;
    while (reads--) {
        uint32_t octave = 1U << (8 + random_below(&random, 11));
        hits += cache_read_through(
            cache, (struct key_range){'z', octave + random_below(&random, octave), 1, 200, 600});
    }
    return hits;
}

TEST(a_refilled_store_hits_as_often_as_its_source) {
    enum { READS = 60000 };
    struct cache *from = CACHE_OPEN(.memory_bytes = MIB(2));
    struct cache *to = CACHE_OPEN(.memory_bytes = MIB(2), .seed = 1);
    count_zipf_hits(from, 300000, 1);
    cache_refill(from, to);
    assert_in_range(count_zipf_hits(to, READS, 2), count_zipf_hits(from, READS, 2) - READS / 100,
                    READS);
    cache_close(from);
    cache_close(to);
}

static char zeros[KIB(200)];

static enum status set(struct cache *cache, uint32_t number, uint32_t size, uint16_t options) {
    return RUN(cache, cache_name(cache, 'k', number), .op = OP_SET, .value = zeros,
               .value_size = size, .options = options)
        .status;
}

/* Applies records until one is declined, and returns how many were not. */
static uint32_t apply_until_full(struct cache *cache, enum record_kind kind, uint32_t size) {
    for (uint32_t count = 0;; count++) {
        const char *name = cache_name(cache, (char)('a' + kind), count);
        struct record record = {.key = cache_key(cache, name),
                                .value = {.data = zeros, .size = size},
                                .token = 1,
                                .kind = (uint8_t)kind};
        enum apply_result result = cache_apply(cache, record);
        if (result == APPLY_DONE) continue;
        assert_int_equal(result, APPLY_NO_ROOM);
        assert_string_equal(cache_get(cache, name), "(miss)");
        return count;
    }
}

TEST(a_store_that_never_evicts_keeps_a_reserve_for_records) {
    for (size_t i = 0; i < COUNT_OF(value_sizes); i++) {
        uint32_t size = value_sizes[i];
        struct cache *cache = CACHE_OPEN(.memory_bytes = MIB(8), .refuse_when_full = true);
        cache->copy = CACHE_OPEN(0);
        struct key_range stored = {.family = 'k'};
        while (set(cache, stored.count, size, 0) == STATUS_OK) stored.count++;
        assert_true(store_is_full(cache->store) || size > KIB(16));
        assert_false(store_is_full(cache->copy->store));

        assert_int_equal(set(cache, 0, sizeof zeros, 0), STATUS_NO_MEMORY);
        assert_int_equal(RUN(cache, cache_name(cache, 'k', 0), .op = OP_GET).value.size, size);
        assert_int_equal(set(cache, 1, size, 0), STATUS_OK);
        assert_int_equal(set(cache, 2, size / 2, 0), STATUS_OK);

        assert_in_range(apply_until_full(cache, RECORD_FILL, size), stored.count / 100,
                        stored.count / 25);
        assert_in_range(apply_until_full(cache, RECORD_PUT, size), stored.count / 100,
                        stored.count / 25);
        assert_true(store_is_full(cache->store));
        assert_int_equal(cache_count(cache, stored), stored.count);
        assert_int_equal(cache_count(cache->copy, stored), stored.count);

        for (uint32_t number = 0; number < stored.count / 8; number++)
            RUN(cache, cache_name(cache, 'k', number), .op = OP_DELETE);
        assert_int_equal(set(cache, 0, size, 0), STATUS_OK);
        assert_false(store_is_full(cache->store));
        cache_close(cache);
    }
}

TEST(a_request_can_forbid_growth) {
    struct cache *cache = CACHE_OPEN(.refuse_when_full = true);
    assert_int_equal(set(cache, 0, 10, REQUEST_NO_GROWTH), STATUS_NO_MEMORY);
    assert_int_equal(set(cache, 0, 5000, 0), STATUS_OK);
    assert_int_equal(set(cache, 0, 6000, REQUEST_NO_GROWTH), STATUS_NO_MEMORY);
    assert_int_equal(RUN(cache, cache_name(cache, 'k', 0), .op = OP_GET).value.size, 5000);
    assert_int_equal(set(cache, 0, 5000, REQUEST_NO_GROWTH), STATUS_OK);
    assert_int_equal(set(cache, 0, 10, REQUEST_NO_GROWTH), STATUS_OK);
    cache_close(cache);
}

TEST(the_limit_on_values_can_change_and_binds_no_record) {
    struct cache *cache = CACHE_OPEN(.max_value_bytes = 100);
    cache->copy = CACHE_OPEN(.max_value_bytes = 100);
    assert_int_equal(set(cache, 0, 101, 0), STATUS_TOO_LARGE);
    store_set_max_value_bytes(cache->store, 101);
    assert_int_equal(set(cache, 0, 101, 0), STATUS_OK);
    assert_int_equal(RUN(cache->copy, cache_name(cache, 'k', 0), .op = OP_GET).value.size, 101);
    cache_close(cache);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_new_lock_that_arrives_by_refill_outlives_old_pages),
        cmocka_unit_test(cold_items_that_arrive_by_refill_displace_no_warmer_ones),
        cmocka_unit_test(a_refilled_store_hits_as_often_as_its_source),
        cmocka_unit_test(a_store_that_never_evicts_keeps_a_reserve_for_records),
        cmocka_unit_test(a_request_can_forbid_growth),
        cmocka_unit_test(the_limit_on_values_can_change_and_binds_no_record),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
