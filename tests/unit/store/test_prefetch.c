/* A key's guess of its slot: the prefetcher makes a good one, and the store trusts none. */
#include "store/entry.h"
#include "tests/unit/store/cache.h"

enum { KEYS = 500 };

static bool guesses_right(const struct cache *cache, const struct key *key) {
    const union cuckoo_table *table = index_table_for(&cache->store->index, key->vnode, key->hash);
    struct slot slot;
    return index_try_guess(&cache->store->index, table, key, &slot) != NULL;
}

/* Adds every key, then reaches one in `stride`. Returns how many of those were guessed wrongly. */
static uint32_t count_wrong_guesses(struct cache *cache, uint32_t stride) {
    uint32_t first_turn = cache->ahead.added;
    for (uint32_t i = 0; i < KEYS; i++) {
        struct key key = cache_key(cache, cache_name(cache, 'k', i));
        prefetch_add(&cache->ahead, cache->store, &key);
    }
    uint32_t wrong = 0;
    for (uint32_t i = 0; i < KEYS; i += stride) {
        struct key key = cache_key(cache, cache_name(cache, 'k', i));
        prefetch_reach(&cache->ahead, cache->store, first_turn + i, &key);
        wrong += !guesses_right(cache, &key);
    }
    return wrong;
}

TEST(keys_are_guessed_in_order_or_with_gaps_while_turns_wrap) {
    struct cache *cache = CACHE_OPEN(.seed = 1);
    cache_fill(cache, (struct key_range){'k', 0, KEYS, 10, 0});
    cache->ahead.added = cache->ahead.indexed = cache->ahead.fetched = UINT32_MAX - KEYS / 2;
    for (uint32_t stride = 1; stride < 40; stride++)
        assert_int_equal(count_wrong_guesses(cache, stride), 0);
    cache_close(cache);
}

TEST(a_turn_from_long_ago_does_not_stop_later_guesses) {
    struct cache *cache = CACHE_OPEN(.seed = 1);
    cache_fill(cache, (struct key_range){'k', 0, KEYS, 10, 0});
    struct key key = cache_key(cache, "paused");
    prefetch_add(&cache->ahead, cache->store, &key);
    prefetch_reach(&cache->ahead, cache->store, cache->ahead.added - 0x90000000U, &key);
    assert_int_equal(count_wrong_guesses(cache, 1), 0);
    cache_close(cache);
}

/* Reads the key once for every place in memory that a guess can name. */
static void expect_despite_any_guess(struct cache *cache, const char *key, const char *value) {
    const struct arena *arena = &cache->store->arena;
    uint32_t refs = (uint32_t)(arena->mapped_bytes >> arena->ref_shift);
    for (uint32_t i = BUCKET_SLOTS; i < refs * BUCKET_SLOTS; i++) {
        struct result result = RUN(cache, key, .op = OP_GET, .options = REQUEST_VALUE,
                                   .key.guess = {i / BUCKET_SLOTS, i % BUCKET_SLOTS});
        assert_int_equal(result.status, value ? STATUS_OK : STATUS_MISS);
        if (value) assert_string_equal(cache->value, value);
    }
}

/* Growing leaves old tables behind, whose slots still point at the bytes of freed items. */
TEST(no_guess_finds_what_was_replaced_deleted_or_flushed) {
    struct cache *cache = CACHE_OPEN(.memory_bytes = KIB(64), .vnodes = 1);
    const char *keys[] = {"replaced", "deleted", "flushed"};
    for (size_t i = 0; i < COUNT_OF(keys); i++) RUN(cache, keys[i], .op = OP_SET, .value = "old");
    cache_fill(cache, (struct key_range){'k', 0, 60, 10, 0});
    const char *longer = "a value that needs a chunk of another size";
    RUN(cache, "replaced", .op = OP_SET, .value = longer);
    RUN(cache, "deleted", .op = OP_DELETE);

    expect_despite_any_guess(cache, "replaced", longer);
    expect_despite_any_guess(cache, "deleted", NULL);
    cache_flush(cache, cache->now_ms);
    expect_despite_any_guess(cache, "flushed", NULL);
    cache_close(cache);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(keys_are_guessed_in_order_or_with_gaps_while_turns_wrap),
        cmocka_unit_test(a_turn_from_long_ago_does_not_stop_later_guesses),
        cmocka_unit_test(no_guess_finds_what_was_replaced_deleted_or_flushed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
