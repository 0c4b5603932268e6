/* What copies tell each other: records, touch notices and scans. */
#include "tests/unit/store/cache.h"

#include <stdlib.h>
#include <string.h>

static struct cache *open_pair(struct store_config config) {
    struct cache *cache = cache_open(config);
    config.seed++;
    cache->copy = cache_open(config);
    return cache;
}

static struct record export_key(struct cache *cache, const char *text) {
    struct key key = cache_key(cache, text);
    struct record record;
    store_export(cache->store, &key, cache->now_ms, &record);
    return record;
}

static void assert_copies_agree(struct cache *cache, const char *key) {
    enum { COMPARED_TRAITS = 0x1f }; /* all but the freq and the age */
    cache->copy->now_ms = cache->now_ms;
    struct record ours = export_key(cache, key);
    struct record theirs = export_key(cache->copy, key);
    assert_int_equal(ours.kind, theirs.kind);
    assert_int_equal(ours.token, theirs.token);
    assert_int_equal(ours.flags, theirs.flags);
    assert_int_equal(ours.ttl_ms, theirs.ttl_ms);
    assert_int_equal(ours.traits & COMPARED_TRAITS, theirs.traits & COMPARED_TRAITS);
    assert_int_equal(ours.value.size, theirs.value.size);
    char *bytes = must_calloc(ours.value.size + 1, 2);
    char *second = value_copy(ours.value, bytes);
    value_copy(theirs.value, second);
    assert_int_equal(memcmp(bytes, second, ours.value.size), 0);
    free(bytes);
}

/* Any op with any options, while either copy loses the item now and then. */
TEST(every_write_makes_the_copies_agree) {
    static const uint32_t sizes[] = {0, 1, 2, 300, 3000, 20000};
    static const uint8_t ops[] = {OP_GET,     OP_SET,    OP_ADD,  OP_REPLACE, OP_APPEND,
                                  OP_PREPEND, OP_DELETE, OP_INCR, OP_DECR};
    struct cache *cache =
        open_pair((struct store_config){.max_value_bytes = 50000, .ttl_jitter = 20});
    struct random random = {1};
    static char value[20001] = "12";
    fill_with_pattern(value + 2, sizeof value - 2, 1);
    for (int step = 0; step < 30000; step++) {
        uint64_t bits = random_next(&random);
        struct request request = {.op = ops[random_below(&random, COUNT_OF(ops))],
                                  .options = (uint16_t)(bits & bits >> 32 & REQUEST_OPTIONS_MASK),
                                  .value_size = sizes[random_below(&random, COUNT_OF(sizes))],
                                  .flags = random_below(&random, 2),
                                  .ttl_s = (int32_t)random_below(&random, 5) * 30 - 30,
                                  .vivify_ttl_s = 20,
                                  .recache_s = 45,
                                  .token = export_key(cache, "k").token - random_below(&random, 2),
                                  .new_token = random_next(&random),
                                  .delta = 7};
        request.value = request.value_size ? value : NULL;
        if (request.op == OP_GET) request.options |= REQUEST_TOUCH;
        if (!random_below(&random, 10))
            cache_flush(random_below(&random, 2) ? cache : cache->copy, cache->now_ms);
        cache_run(cache, "k", request);
        assert_copies_agree(cache, "k");
        cache->now_ms += random_below(&random, 4000);
        cache->copy->now_ms = cache->now_ms;
    }
    assert_true(cache->resends > 10);
    cache_close(cache);
}

TEST(a_change_to_a_large_item_does_not_resend_it) {
    struct cache *cache = open_pair((struct store_config){0});
    cache_fill(cache, (struct key_range){'k', 0, 1, KIB(100), 0});
    const char *key = cache_name(cache, 'k', 0);
    RUN(cache, key, .op = OP_GET, .options = REQUEST_TOUCH, .ttl_s = 5);
    assert_int_equal(cache->last_record_kind, RECORD_AMEND);
    RUN(cache, key, .op = OP_PREPEND, .value = "x");
    assert_int_equal(cache->last_record_kind, RECORD_PREPEND);
    RUN(cache, key, .op = OP_ADD);
    assert_int_equal(cache->last_record_kind, RECORD_AMEND);
    assert_int_equal(cache->resends, 0);
    assert_copies_agree(cache, key);
    cache_close(cache);
}

TEST(a_touch_in_the_last_seconds_reaches_a_copy_whose_item_has_expired) {
    for (int reads_value = 0; reads_value <= 1; reads_value++) {
        uint16_t options = reads_value ? REQUEST_TOUCH | REQUEST_VALUE : REQUEST_TOUCH;
        struct cache *cache = open_pair((struct store_config){0});
        cache_fill(cache, (struct key_range){'k', 0, 1, 100000, 2});
        const char *key = cache_name(cache, 'k', 0);
        cache->now_ms += 1900;
        cache_apply(cache->copy, (struct record){.key = cache_key(cache->copy, key)});
        RUN(cache, key, .op = OP_GET, .options = options, .ttl_s = 5);
        assert_int_equal(cache->last_record_kind, RECORD_PUT);
        assert_int_equal(cache->resends, 0);
        assert_copies_agree(cache, key);
        cache_close(cache);
    }
}

TEST(a_record_that_makes_no_sense_drops_the_key) {
    struct cache *cache = CACHE_OPEN(0);
    const struct record records[] = {
        {.kind = RECORD_PUT, .token = 0},
        {.kind = RECORD_PUT, .token = 1, .ttl_ms = INT64_MIN},
        {.kind = RECORD_FILL, .token = 1, .value = {.size = STORE_MAX_VALUE_BYTES + 1}},
        {.kind = RECORD_APPEND,
         .token = 1,
         .base_token = 9,
         .value = {.size = STORE_MAX_VALUE_BYTES - 1}},
        {.kind = UINT8_MAX, .token = 1},
    };
    for (size_t i = 0; i < COUNT_OF(records); i++) {
        RUN(cache, "k", .op = OP_SET, .options = REQUEST_NEW_TOKEN, .new_token = 9, .value = "lo");
        struct record record = records[i];
        record.key = cache_key(cache, "k");
        assert_int_equal(cache_apply(cache, record), APPLY_DONE);
        assert_int_equal(export_key(cache, "k").kind, RECORD_DROP);
    }
    cache_close(cache);
}

TEST(hints_keep_alive_what_the_other_copy_serves) {
    struct cache *cache = open_pair((struct store_config){.memory_bytes = MIB(2)});
    struct key_range hot = {'h', 0, 500, 100, 3600};
    cache_fill(cache, hot);
    cache_read_through(cache, hot);
    assert_int_equal(cache->touch_notices, 0);

    enum { ROUNDS = 100 };
    for (uint32_t round = 0; round < ROUNDS; round++) {
        cache_fill(cache, (struct key_range){'c', round * 500, 500, 100, 3600});
        assert_int_equal(cache_read_through(cache, hot), hot.count);
    }
    assert_int_equal(cache_count(cache->copy, hot), hot.count);
    assert_true(cache->touch_notices < ROUNDS * hot.count / 5);

    RUN(cache, "new", .op = OP_SET, .ttl_s = 3600);
    assert_true(RUN(cache, "new", .op = OP_GET).marks & RESULT_TOUCH_NOTICE);
    assert_true(RUN(cache->copy, "new", .op = OP_INSPECT).marks & RESULT_HIT_BEFORE);
    cache_close(cache);
}

enum { LASTING_KEYS = 1500 };

struct scan_counts {
    uint32_t visits[LASTING_KEYS];
    uint32_t in_step;
};

static void count_visit(void *context, const struct record *record) {
    struct scan_counts *counts = context;
    counts->in_step++;
    char key[21] = {0};
    memcpy(key, record->key.data, sizeof key - 1);
    if (key[0] == 'l') counts->visits[strtoul(key + 1, NULL, 10)]++;
}

/* Between steps the vnode grows to many times its size and shrinks again. */
TEST(a_scan_sees_every_item_that_stays) {
    for (uint64_t seed = 0; seed < 6; seed++) {
        struct cache *cache =
            CACHE_OPEN(.memory_bytes = MIB(seed % 2 ? 1 : 8), .vnodes = 1, .seed = seed);
        struct random random = {seed};
        struct scan_counts counts = {0};
        cache_fill(cache, (struct key_range){'l', 0, LASTING_KEYS, 1, TTL_FOREVER});
        struct scan scan = {.each = count_visit, .context = &counts};
        do {
            counts.in_step = 0;
            store_scan(cache->store, 0, &scan, cache->now_ms);
            assert_true(counts.in_step <= 48);
            if (seed && !random_below(&random, 40))
                cache_fill(cache, (struct key_range){'p', 0, random_below(&random, 8000), 1, 1});
            else if (!random_below(&random, 10))
                cache_wait(cache, 2000);
        } while (scan.cursor);
        for (int i = 0; i < LASTING_KEYS; i++) assert_in_range(counts.visits[i], 1, seed ? 99 : 1);
        cache_close(cache);
    }
}

static void keep_record(void *context, const struct record *record) {
    *(struct record *)context = *record;
}

TEST(a_scan_tells_of_uses_and_holds) {
    struct cache *cache = CACHE_OPEN(.vnodes = 1);
    struct record record = {0};
    RUN(cache, "k", .op = OP_SET, .ttl_s = 100);
    cache_get(cache, "k");
    cache->now_ms += 7000;
    store_scan(cache->store, 0, &(struct scan){.each = keep_record, .context = &record},
               cache->now_ms);
    assert_int_equal(record.idle_s, 7);
    assert_in_range(record.ttl_ms, 93000 - 64, 93000);
    assert_true(store_record_was_fetched(&record) && store_record_is_visible(&record));

    RUN(cache, "k", .op = OP_DELETE, .options = REQUEST_TOMBSTONE, .ttl_s = 5);
    store_scan(cache->store, 0, &(struct scan){.each = keep_record, .context = &record},
               cache->now_ms);
    assert_false(store_record_is_visible(&record));
    cache_close(cache);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_write_makes_the_copies_agree),
        cmocka_unit_test(a_change_to_a_large_item_does_not_resend_it),
        cmocka_unit_test(a_touch_in_the_last_seconds_reaches_a_copy_whose_item_has_expired),
        cmocka_unit_test(a_record_that_makes_no_sense_drops_the_key),
        cmocka_unit_test(hints_keep_alive_what_the_other_copy_serves),
        cmocka_unit_test(a_scan_sees_every_item_that_stays),
        cmocka_unit_test(a_scan_tells_of_uses_and_holds),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
