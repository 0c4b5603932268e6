/* The meaning of each command. */
#include "tests/unit/store/cache.h"

#include <stdlib.h>
#include <string.h>

#define STATUS(...) RUN(cache, "k", __VA_ARGS__).status
#define SET(...) RUN(cache, "k", .op = OP_SET, __VA_ARGS__)
#define META_GET(extra, ...)                                                                       \
    RUN(cache, "k", .op = OP_GET, .options = REQUEST_CLAIM | REQUEST_VALUE | (extra), __VA_ARGS__)

enum { LEASE_MARKS = RESULT_WON | RESULT_STALE | RESULT_CLAIMED | RESULT_CREATED };

static struct result inspect(struct cache *cache) {
    return RUN(cache, "k", .op = OP_INSPECT);
}

static int lease_marks(struct cache *cache) {
    return META_GET(0, .ttl_s = 0).marks & LEASE_MARKS;
}

TEST(set_add_and_replace) {
    struct cache *cache = CACHE_OPEN(0);
    assert_int_equal(STATUS(.op = OP_REPLACE, .value = "a"), STATUS_NOT_STORED);
    assert_int_equal(STATUS(.op = OP_ADD, .value = "b", .flags = 3), STATUS_OK);
    assert_int_equal(STATUS(.op = OP_ADD, .value = "c"), STATUS_NOT_STORED);
    assert_string_equal(cache_get(cache, "k"), "b");
    assert_int_equal(STATUS(.op = OP_REPLACE, .value = "d", .flags = 4), STATUS_OK);
    assert_int_equal(inspect(cache).flags, 4);
    assert_int_equal(SET(.value = "").status, STATUS_OK);
    assert_string_equal(cache_get(cache, "k"), "");
    assert_int_equal(inspect(cache).flags, 0);
    assert_int_equal(STATUS(.op = OP_DELETE), STATUS_OK);
    assert_int_equal(STATUS(.op = OP_DELETE), STATUS_MISS);
    cache_close(cache);
}

TEST(tokens_compare) {
    struct cache *cache = CACHE_OPEN(0);
    assert_int_equal(SET(.options = REQUEST_COMPARE, .token = 1).status, STATUS_MISS);
    assert_int_equal(STATUS(.op = OP_APPEND, .options = REQUEST_COMPARE, .token = 1),
                     STATUS_NOT_STORED);
    uint64_t token = SET(.value = "1").token;
    assert_int_not_equal(RUN(cache, "another", .op = OP_SET).token, token);

    static const uint8_t ops[] = {OP_SET,  OP_REPLACE, OP_APPEND, OP_PREPEND,
                                  OP_INCR, OP_DECR,    OP_DELETE};
    for (size_t i = 0; i < COUNT_OF(ops); i++) {
        struct request request = {.op = ops[i], .value = "1", .options = REQUEST_COMPARE};
        struct result result = cache_run(cache, "k", request);
        bool zero_compares = ops[i] == OP_SET || ops[i] == OP_REPLACE || ops[i] == OP_DELETE;
        assert_int_equal(result.status, zero_compares ? STATUS_EXISTS : STATUS_OK);
        request.token = inspect(cache).token - 1;
        assert_int_equal(cache_run(cache, "k", request).status, STATUS_EXISTS);
        request.token++;
        assert_int_equal(cache_run(cache, "k", request).status, STATUS_OK);
        assert_int_not_equal(inspect(cache).token, request.token);
    }
    cache_close(cache);
}

TEST(clients_choose_tokens_but_never_zero) {
    struct cache *cache = CACHE_OPEN(0);
    assert_int_equal(SET(.options = REQUEST_NEW_TOKEN, .new_token = UINT64_MAX).token, UINT64_MAX);
    assert_false(META_GET(REQUEST_COMPARE, .token = UINT64_MAX).marks & RESULT_BYTES);
    assert_true(META_GET(REQUEST_COMPARE, .token = 1).marks & RESULT_BYTES);
    uint64_t first = SET(.options = REQUEST_NEW_TOKEN).token;
    assert_true(first >= cache->config.first_token);

    uint32_t vnode = cache_key(cache, "k").vnode;
    store_raise_token(cache->store, vnode, 5000000);
    store_raise_token(cache->store, vnode, 7);
    assert_int_equal(SET(.value = "v").token - first, 5000000 - cache->config.first_token);
    assert_int_equal(store_next_token(cache->store, vnode), 5000001);
    cache_close(cache);
}

TEST(append_keeps_flags_and_lifetime) {
    struct cache *cache = CACHE_OPEN(.max_value_bytes = 5);
    SET(.value = "b", .flags = 7, .ttl_s = 100);
    RUN(cache, "k", .op = OP_APPEND, .value = "cd", .flags = 1, .ttl_s = 1);
    struct result result = RUN(cache, "k", .op = OP_PREPEND, .value = "a");
    assert_int_equal(result.value.size, 4);
    assert_int_equal(result.flags, 7);
    assert_int_equal(result.ttl_s, 100);
    assert_int_equal(STATUS(.op = OP_APPEND, .value = "ef"), STATUS_NOT_STORED);
    assert_string_equal(cache_get(cache, "k"), "abcd");

    result = RUN(cache, "new", .op = OP_APPEND, .options = REQUEST_VIVIFY, .value = "x", .flags = 2,
                 .vivify_ttl_s = 9);
    assert_int_equal(result.ttl_s, 9);
    assert_int_equal(result.flags, 2);
    assert_string_equal(cache_get(cache, "new"), "x");
    cache_close(cache);
}

TEST(only_an_oversized_set_drops_the_old_value) {
    struct cache *cache = CACHE_OPEN(.max_value_bytes = 3);
    SET(.value = "abc");
    assert_int_equal(STATUS(.op = OP_REPLACE, .value_size = 4), STATUS_TOO_LARGE);
    assert_string_equal(cache_get(cache, "k"), "abc");
    assert_int_equal(SET(.value_size = 4).status, STATUS_TOO_LARGE);
    assert_string_equal(cache_get(cache, "k"), "(miss)");
    cache_close(cache);
}

TEST(counters) {
    static const struct {
        const char *before;
        uint8_t op;
        uint64_t delta;
        const char *after; /* NULL: not a number */
    } cases[] = {
        {"5", OP_INCR, 1, "6"},          {"9", OP_INCR, 1, "10"},
        {"10", OP_DECR, 1, "9 "},        {"3", OP_DECR, 9, "0"},
        {" 5", OP_INCR, 1, "6 "},        {"+5", OP_INCR, 1, "6 "},
        {"007", OP_INCR, 1, "8  "},      {"-0", OP_INCR, 1, "1 "},
        {"5 x", OP_INCR, 1, "6  "},      {"1", OP_INCR, UINT64_MAX - 1, "18446744073709551615"},
        {"2", OP_INCR, UINT64_MAX, "1"}, {"", OP_INCR, 1, NULL},
        {"5x", OP_INCR, 1, NULL},        {"-5", OP_INCR, 1, NULL},
        {"1.5", OP_DECR, 1, NULL},       {"18446744073709551616", OP_INCR, 1, NULL},
        {" ", OP_INCR, 1, NULL},
    };
    struct cache *cache = CACHE_OPEN(0);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        SET(.value = cases[i].before, .flags = 9, .ttl_s = 50);
        struct result result = RUN(cache, "k", .op = cases[i].op, .delta = cases[i].delta);
        assert_int_equal(result.status, cases[i].after ? STATUS_OK : STATUS_NON_NUMERIC);
        assert_string_equal(cache_get(cache, "k"),
                            cases[i].after ? cases[i].after : cases[i].before);
        if (cases[i].after) assert_int_equal(result.number, strtoull(cases[i].after, NULL, 10));
        assert_int_equal(inspect(cache).flags, 9);
        assert_int_equal(inspect(cache).ttl_s, 50);
    }
    cache_close(cache);
}

TEST(a_counter_is_vivified_and_touched) {
    struct cache *cache = CACHE_OPEN(0);
    assert_int_equal(STATUS(.op = OP_INCR, .delta = 1), STATUS_MISS);
    struct request request = {.op = OP_INCR,
                              .options = REQUEST_VIVIFY | REQUEST_TOUCH,
                              .ttl_s = 90,
                              .vivify_ttl_s = 30,
                              .delta = 2,
                              .initial = 40};
    struct result result = cache_run(cache, "k", request);
    assert_int_equal(result.number, 40);
    assert_int_equal(result.marks, RESULT_CREATED);

    result = cache_run(cache, "k", request);
    assert_int_equal(result.number, 42);
    assert_int_equal(result.prior_ttl_s, 30);
    assert_int_equal(result.ttl_s, 90);
    cache_close(cache);
}

TEST(an_expiry_is_never_late_and_at_most_a_tick_early) {
    struct cache *cache = CACHE_OPEN(0);
    for (int phase = 0; phase < 64; phase++) {
        assert_int_equal(SET(.value = "v", .ttl_s = 2).ttl_s, 2);
        cache->now_ms += 2000 - 64;
        assert_int_equal(inspect(cache).ttl_s, 1);
        cache->now_ms += 64;
        assert_int_equal(inspect(cache).status, STATUS_MISS);
        cache->now_ms++;
    }
    assert_int_equal(SET(.ttl_s = INT32_MAX).ttl_s, INT32_MAX);
    assert_int_equal(SET(.ttl_s = TTL_FOREVER).ttl_s, -1);
    assert_int_equal(SET(.ttl_s = TTL_EXPIRED).status, STATUS_OK);
    assert_int_equal(inspect(cache).status, STATUS_MISS);
    cache_close(cache);
}

TEST(touch_keeps_the_token_and_may_change_the_pool) {
    struct cache *cache = CACHE_OPEN(.persistent_ttl_s = 1000);
    uint64_t token = SET(.value = "v", .ttl_s = 999).token;
    assert_int_equal(cache_stats(cache).pools[POOL_EXPIRING].items, 1);
    struct result result = META_GET(REQUEST_TOUCH, .ttl_s = 1000);
    assert_int_equal(result.token, token);
    assert_int_equal(result.prior_ttl_s, 999);
    assert_int_equal(result.ttl_s, 1000);
    assert_int_equal(cache_stats(cache).pools[POOL_PERSISTENT].items, 1);
    assert_int_equal(cache_stats(cache).pools[POOL_EXPIRING].bytes, 0);

    assert_int_equal(META_GET(REQUEST_TOUCH, .ttl_s = TTL_EXPIRED).status, STATUS_OK);
    assert_string_equal(cache->value, "v");
    assert_string_equal(cache_get(cache, "k"), "(miss)");
    cache_close(cache);
}

TEST(uses_are_remembered) {
    struct cache *cache = CACHE_OPEN(0);
    SET(.value = "v");
    cache->now_ms += 5000;
    assert_false(META_GET(REQUEST_NO_BUMP, .ttl_s = 0).marks & RESULT_HIT_BEFORE);
    assert_int_equal(inspect(cache).idle_s, 5);
    struct result result = META_GET(0, .ttl_s = 0);
    assert_false(result.marks & RESULT_HIT_BEFORE);
    assert_int_equal(result.idle_s, 5);
    cache->now_ms -= 1000;
    assert_int_equal(inspect(cache).idle_s, 0);
    assert_true(inspect(cache).marks & RESULT_HIT_BEFORE);
    SET(.value = "w");
    assert_false(inspect(cache).marks & RESULT_HIT_BEFORE);

    assert_int_equal(cache_stats(cache).pools[POOL_PERSISTENT].hits, 2);

    assert_int_equal(cache_stats(cache).pools[POOL_PERSISTENT].items, 1);
    cache_close(cache);
}

TEST(a_lease_has_one_winner) {
    struct cache *cache = CACHE_OPEN(0);
    struct result result = META_GET(REQUEST_VIVIFY, .vivify_ttl_s = 30);
    assert_int_equal(result.marks & LEASE_MARKS, RESULT_WON | RESULT_CREATED);
    assert_int_equal(result.ttl_s, 30);
    assert_int_equal(META_GET(REQUEST_VIVIFY, .ttl_s = 0).marks & LEASE_MARKS, RESULT_CLAIMED);
    assert_int_equal(STATUS(.op = OP_ADD), STATUS_NOT_STORED);

    SET(.value = "v", .ttl_s = 30);
    assert_int_equal(META_GET(REQUEST_RECACHE, .recache_s = 30).marks & LEASE_MARKS, 0);
    assert_int_equal(META_GET(REQUEST_RECACHE, .recache_s = 31).marks & LEASE_MARKS, RESULT_WON);
    assert_int_equal(lease_marks(cache), RESULT_CLAIMED);
    SET(.value = "v");
    assert_int_equal(META_GET(REQUEST_RECACHE, .recache_s = 31).marks & LEASE_MARKS, 0);
    cache_close(cache);
}

TEST(a_stale_item_is_served_while_one_client_recomputes) {
    struct cache *cache = CACHE_OPEN(0);
    uint64_t token = SET(.value = "old").token;
    RUN(cache, "k", .op = OP_DELETE, .options = REQUEST_INVALIDATE | REQUEST_TOUCH, .ttl_s = 30);
    assert_string_equal(cache_get(cache, "k"), "old");
    assert_int_equal(lease_marks(cache), RESULT_STALE | RESULT_WON);
    assert_int_equal(lease_marks(cache), RESULT_STALE | RESULT_CLAIMED);

    struct request late = {
        .op = OP_SET, .options = REQUEST_COMPARE | REQUEST_INVALIDATE, .value = "late"};
    late.token = token + 100;
    assert_int_equal(cache_run(cache, "k", late).status, STATUS_EXISTS);
    late.token = token;
    assert_int_equal(cache_run(cache, "k", late).ttl_s, 30);
    assert_int_equal(lease_marks(cache), RESULT_STALE | RESULT_CLAIMED);
    assert_string_equal(cache->value, "late");
    late.token = inspect(cache).token;
    assert_int_equal(cache_run(cache, "k", late).ttl_s, -1);
    assert_int_equal(lease_marks(cache), 0);
    cache_close(cache);
}

TEST(a_delete_may_only_empty_the_value) {
    struct cache *cache = CACHE_OPEN(0);
    uint64_t token = SET(.value = "old", .flags = 1).token;
    RUN(cache, "k", .op = OP_DELETE, .options = REQUEST_EMPTY | REQUEST_INVALIDATE, .ttl_s = 5);
    assert_string_equal(cache_get(cache, "k"), "");
    assert_int_not_equal(inspect(cache).token, token);
    assert_int_equal(inspect(cache).ttl_s, 5);
    assert_int_equal(lease_marks(cache), RESULT_STALE | RESULT_WON);
    cache_close(cache);
}

TEST(a_hold_stops_all_but_set_until_it_ends) {
    struct cache *cache = CACHE_OPEN(0);
    struct request hold = {.op = OP_DELETE, .options = REQUEST_TOMBSTONE, .ttl_s = 10};
    SET(.value = "1");
    assert_int_equal(cache_run(cache, "k", hold).status, STATUS_OK);
    assert_int_equal(META_GET(REQUEST_VIVIFY, .ttl_s = 0).status, STATUS_MISS);
    assert_int_equal(STATUS(.op = OP_DELETE), STATUS_MISS);
    assert_int_equal(STATUS(.op = OP_INCR, .options = REQUEST_VIVIFY), STATUS_NOT_STORED);
    assert_int_equal(STATUS(.op = OP_REPLACE), STATUS_NOT_STORED);
    cache->now_ms += 9900;
    assert_int_equal(STATUS(.op = OP_ADD), STATUS_NOT_STORED);
    cache->now_ms += 100;
    assert_int_equal(STATUS(.op = OP_ADD), STATUS_OK);

    RUN(cache, "k", .op = OP_DELETE);
    assert_int_equal(cache_run(cache, "k", hold).status, STATUS_MISS);
    assert_int_equal(STATUS(.op = OP_ADD), STATUS_NOT_STORED);
    SET(.value = "2");
    assert_string_equal(cache_get(cache, "k"), "2");
    cache_close(cache);
}

TEST(a_delayed_flush_takes_later_writes_and_the_last_plan_counts) {
    struct cache *cache = CACHE_OPEN(0);
    cache_flush(cache, cache->now_ms + 1000);
    cache_flush(cache, cache->now_ms + 3000);
    SET(.value = "v");
    cache->now_ms += 2999;
    assert_string_equal(cache_get(cache, "k"), "v");
    cache->now_ms++;
    assert_string_equal(cache_get(cache, "k"), "(miss)");

    SET(.value = "w");
    cache_flush(cache, cache->now_ms + 1000);
    cache_flush(cache, STORE_NEVER);
    cache_wait(cache, 5000);
    assert_string_equal(cache_get(cache, "k"), "w");
    cache_close(cache);
}

TEST(no_number_of_flushes_revives_an_item) {
    struct cache *cache = CACHE_OPEN(.vnodes = 1);
    struct key_range flushed = {'f', 0, 2000, 1, 0};
    cache_fill(cache, flushed);
    for (uint32_t i = 0; i < UINT16_MAX + 3; i++) {
        cache_flush(cache, cache->now_ms);
        if (i > UINT16_MAX - 3) assert_int_equal(cache_count(cache, flushed), 0);
        SET(.value = "v");
    }
    cache_close(cache);
}

TEST(hot_keys_are_listed_and_cool_off) {
    struct cache *cache = CACHE_OPEN(.threads = 2);
    for (uint32_t i = 0; i < 60000; i++) {
        cache_get(cache, cache_name(cache, 'c', i));
        if (i % 3 == 0) cache_get(cache, "hottest");
        if (i % 10 == 0) RUN(cache, "second", .op = OP_SET);
    }
    struct hot_key keys[2];
    assert_int_equal(store_read_hot_keys(cache->store, keys, 2), 2);
    assert_int_equal(keys[0].size, 7);
    assert_memory_equal(keys[0].data, "hottest", 7);
    assert_in_range(keys[0].requests, 16000, 24000);
    assert_memory_equal(keys[1].data, "second", 6);
    cache_wait(cache, 120000);
    assert_int_equal(store_read_hot_keys(cache->store, keys, 2), 0);
    cache_close(cache);
}

TEST(only_a_get_that_meets_an_expired_item_counts_it) {
    struct cache *cache = CACHE_OPEN(0);
    RUN(cache, "read", .op = OP_SET, .value = "v", .ttl_s = 1);
    RUN(cache, "deleted", .op = OP_SET, .value = "v", .ttl_s = 1);
    assert_string_equal(cache_get(cache, "read"), "v");
    cache->now_ms += 2000;
    assert_int_equal(RUN(cache, "deleted", .op = OP_DELETE).status, STATUS_MISS);
    for (int i = 0; i < 2; i++) assert_string_equal(cache_get(cache, "read"), "(miss)");
    assert_int_equal(cache_stats(cache).expired_gets, 1);
    cache_close(cache);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(set_add_and_replace),
        cmocka_unit_test(tokens_compare),
        cmocka_unit_test(clients_choose_tokens_but_never_zero),
        cmocka_unit_test(append_keeps_flags_and_lifetime),
        cmocka_unit_test(only_an_oversized_set_drops_the_old_value),
        cmocka_unit_test(counters),
        cmocka_unit_test(a_counter_is_vivified_and_touched),
        cmocka_unit_test(an_expiry_is_never_late_and_at_most_a_tick_early),
        cmocka_unit_test(touch_keeps_the_token_and_may_change_the_pool),
        cmocka_unit_test(uses_are_remembered),
        cmocka_unit_test(a_lease_has_one_winner),
        cmocka_unit_test(a_stale_item_is_served_while_one_client_recomputes),
        cmocka_unit_test(a_delete_may_only_empty_the_value),
        cmocka_unit_test(a_hold_stops_all_but_set_until_it_ends),
        cmocka_unit_test(a_delayed_flush_takes_later_writes_and_the_last_plan_counts),
        cmocka_unit_test(no_number_of_flushes_revives_an_item),
        cmocka_unit_test(only_a_get_that_meets_an_expired_item_counts_it),
        cmocka_unit_test(hot_keys_are_listed_and_cool_off),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
