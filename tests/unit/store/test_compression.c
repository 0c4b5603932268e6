/* Packing: what it gains, when it happens, and what dictionaries hold. */
#include "store/compression/training.h"
#include "store/shard.h"
#include "tests/unit/store/cache.h"
#include "tests/unit/store/values.h"

#include <stdio.h>
#include <string.h>

enum { MEMORY_BYTES = MIB(8) };

#define KIND(kind) (1U << (kind))

static struct cache *open_packing(struct store_config config) {
    config.memory_bytes = MEMORY_BYTES;
    config.compression = COMPRESSION_ON;
    return cache_open(config);
}

static char value[VALUE_MAX_BYTES];

/* A key's family is the kind of its value. */
static const char *name(struct cache *cache, enum value_kind kind, uint32_t number) {
    return cache_name(cache, (char)('a' + kind), number);
}

static enum status set(struct cache *cache, enum value_kind kind, uint32_t number, int32_t ttl_s) {
    return RUN(cache, name(cache, kind, number), .op = OP_SET, .value = value,
               .value_size = values_make(kind, number, value), .ttl_s = ttl_s, .flags = number % 2)
        .status;
}

static bool has(struct cache *cache, enum value_kind kind, uint32_t number) {
    struct result result =
        RUN(cache, name(cache, kind, number), .op = OP_GET, .options = REQUEST_VALUE);
    if (result.status == STATUS_MISS) return false;
    assert_int_equal(result.value.size, values_make(kind, number, value));
    assert_int_equal(memcmp(cache->value, value, result.value.size), 0);
    assert_int_equal(result.flags, number % 2);
    return true;
}

/* Writes about equal bytes of each of the kinds, with upkeep between. `next` numbers each kind's
 * keys. */
static void write_kinds(struct cache *cache, uint32_t kinds, uint64_t bytes, uint32_t next[]) {
    uint64_t written[VALUE_RANDOM + 1] = {0};
    for (uint64_t goal = 0; goal * (uint32_t)__builtin_popcount(kinds) < bytes;) {
        goal += KIB(8);
        for (enum value_kind kind = 0; kind <= VALUE_RANDOM; kind++) {
            while (kinds & KIND(kind) && written[kind] < goal) {
                assert_int_equal(set(cache, kind, next[kind]++, 3600), STATUS_OK);
                written[kind] += kind == VALUE_RANDOM ? 700
                                 : kind == VALUE_ROW  ? 350
                                                      : strlen(value);
            }
        }
        cache_wait(cache, 1);
    }
}

static void write_memories(struct cache *cache, uint32_t kinds, uint32_t memories) {
    write_kinds(cache, kinds, (uint64_t)memories * MEMORY_BYTES, (uint32_t[VALUE_RANDOM + 1]){0});
}

static uint64_t evictions(const struct cache *cache) {
    struct store_stats stats = cache_stats(cache);
    return stats.pools[POOL_EXPIRING].evictions + stats.pools[POOL_PERSISTENT].evictions;
}

static uint64_t items(const struct cache *cache) {
    struct store_stats stats = cache_stats(cache);
    return stats.pools[POOL_EXPIRING].items + stats.pools[POOL_PERSISTENT].items;
}

static uint32_t count_dictionaries(const struct cache *cache) {
    uint32_t count = 0;
    for (uint32_t number = 0; number < DICTIONARY_SLOTS; number++)
        count += cache->store->catalog.dictionaries[number] != NULL;
    return count;
}

/* A quarter of a secret would be too much. */
static void assert_keeps_secrets(const struct dictionary *dictionary, uint32_t count) {
    for (uint32_t number = 0; dictionary && number < count; number++) {
        char secret[SECRET_BYTES + 1];
        values_make_secret(number, secret);
        for (size_t at = 0; at < SECRET_BYTES; at += SHARED_RUN_BYTES)
            assert_null(memmem(dictionary->content, dictionary->content_size, secret + at,
                               SHARED_RUN_BYTES));
    }
}

TEST(more_than_the_memory_is_held_and_no_dictionary_has_a_secret) {
    static const struct {
        uint32_t kinds, percent;
    } loads[] = {{KIND(VALUE_SESSION), 130},
                 {KIND(VALUE_ROW), 180},
                 {KIND(VALUE_ORDER), 400},
                 {KIND(VALUE_PAGE), 400},
                 {KIND(VALUE_SESSION) | KIND(VALUE_ROW) | KIND(VALUE_ORDER) | KIND(VALUE_PAGE) |
                      KIND(VALUE_RANDOM),
                  140}};
    for (size_t i = 0; i < COUNT_OF(loads); i++) {
        struct cache *cache = open_packing((struct store_config){0});
        uint32_t next[VALUE_RANDOM + 1] = {0};
        write_kinds(cache, loads[i].kinds, (uint64_t)MEMORY_BYTES * loads[i].percent / 100, next);
        assert_in_range(evictions(cache), 0, items(cache) / 6);

        uint64_t found = 0;
        uint32_t most = 0;
        for (enum value_kind kind = 0; kind <= VALUE_RANDOM; kind++) {
            for (uint32_t number = 0; number < next[kind]; number++)
                found += has(cache, kind, number);
            most = MAX_OF(most, next[kind]);
        }
        assert_int_equal(found, items(cache));
        if (loads[i].kinds == KIND(VALUE_PAGE)) assert_true(cache->parkings > 0);
        for (uint32_t number = 0; number < DICTIONARY_SLOTS; number++)
            assert_keeps_secrets(cache->store->catalog.dictionaries[number], most);
        cache_close(cache);
    }
}

/* Each of these has its secret in two places, and a few keys are in the sample many times. */
TEST(a_secret_that_is_repeated_is_not_shared) {
    struct pack_batch sample;
    pack_batch_open(&sample, KIB(512));
    for (uint32_t i = 0; i < 1500; i++) {
        char key[20];
        uint32_t number = i % 2 ? i : i % 40;
        uint32_t size = values_make(VALUE_SESSION, number, value);
        memcpy(value + size, value, size);
        struct key named = {.data = key,
                            .size = (uint8_t)snprintf(key, sizeof key, "login:%u", number)};
        assert_true(pack_batch_add(&sample, &named, (struct value){.data = value, .size = 2 * size},
                                   2 * size, 0));
    }
    struct dictionary *dictionary = training_run(&sample, KIB(30), NULL);
    assert_non_null(dictionary);
    assert_non_null(memmem(dictionary->content, dictionary->content_size, "remember_me", 11));
    assert_keeps_secrets(dictionary, 1500);
    assert_true(dictionary->prefixes[dictionary_find_prefix(dictionary, "login:7", 7)].size >= 6);
    assert_int_equal(dictionary->prefixes[dictionary_find_prefix(dictionary, "logi", 4)].size, 0);
    dictionary_drop(dictionary);
    pack_batch_close(&sample);
}

TEST(nothing_is_spent_on_a_cache_with_room_or_on_random_values) {
    struct cache *cache = open_packing((struct store_config){0});
    write_kinds(cache, KIND(VALUE_ORDER), MEMORY_BYTES / 2, (uint32_t[VALUE_RANDOM + 1]){0});
    assert_int_equal(count_dictionaries(cache), 0);
    cache_flush(cache, cache->now_ms);
    write_memories(cache, KIND(VALUE_RANDOM), 2);
    assert_int_equal(cache->store->arena.withheld_count, 0);
    assert_false(store_is_behind(cache->store));

    write_memories(cache, KIND(VALUE_ORDER), 1);
    assert_true(cache_stats(cache).packed_items > 5000);
    assert_true(cache->store->arena.withheld_count * (uint64_t)cache->store->arena.page_bytes >
                catalog_count_bytes(&cache->store->catalog));
    cache_close(cache);
}

TEST(a_new_format_gets_a_new_dictionary) {
    uint64_t shares[2];
    for (int changes = 0; changes < 2; changes++) {
        struct cache *cache = open_packing((struct store_config){0});
        uint32_t next[VALUE_RANDOM + 1] = {0};
        write_kinds(cache, KIND(changes ? VALUE_ORDER : VALUE_EVENTS), MEMORY_BYTES * 2, next);
        write_kinds(cache, KIND(VALUE_EVENTS), MEMORY_BYTES * 8, next);
        struct store_stats stats = cache_stats(cache);
        shares[changes] = 1000 * stats.packed_bytes / stats.packed_client_bytes;
        assert_int_equal(count_dictionaries(cache), 1);
        cache_close(cache);
    }
    assert_in_range(shares[1], 1, shares[0] * 110 / 100);
}

static void flush_vnode(struct cache *cache, uint32_t vnode) {
    store_lock(cache->store, vnode);
    store_flush(cache->store, vnode, cache->now_ms, cache->now_ms);
    store_unlock(cache->store, vnode);
}

/* Memory stays short while the flush goes round, so new items are packed with the old dictionary.
 */
TEST(a_flush_of_every_vnode_drops_the_dictionaries) {
    struct cache *cache = open_packing((struct store_config){.vnodes = 8});
    uint32_t next[VALUE_RANDOM + 1] = {0};
    write_kinds(cache, KIND(VALUE_ROW), MEMORY_BYTES * 2, next);
    struct dictionary *old = dictionary_hold(cache->store->catalog.dictionaries[1]);
    uint32_t first_of_last = 0;
    for (uint32_t vnode = 0; vnode < 8; vnode++) {
        first_of_last = next[VALUE_ROW];
        write_kinds(cache, KIND(VALUE_ROW), MEMORY_BYTES / 4, next);
        cache_wait(cache, 2000);
        assert_non_null(old->encoder);
        flush_vnode(cache, vnode);
    }
    cache_wait(cache, 4000);
    assert_int_equal(old->holders, 1);
    dictionary_drop(old);

    uint32_t found = 0;
    for (uint32_t number = first_of_last; number < next[VALUE_ROW]; number++)
        found += has(cache, VALUE_ROW, number);
    assert_true(found > (next[VALUE_ROW] - first_of_last) / 2);
    cache_close(cache);
}

TEST(the_least_used_of_many_old_dictionaries_is_doomed) {
    struct catalog catalog;
    catalog_init(&catalog, MEMORY_BYTES);
    uint64_t users[DICTIONARY_SLOTS] = {0};
    for (uint32_t number = 1; number <= 8; number++) {
        assert_int_equal(catalog.doomed, 0);
        catalog_finish_training(&catalog, 0, number, dictionary_create(must_calloc(64, 1), 64), 0);
        users[number] = number == 3 ? 1 : 100;
        catalog_tidy(&catalog, users, 0);
    }
    assert_int_equal(catalog.doomed, 1 << 3);
    users[3] = 0;
    catalog_tidy(&catalog, users, 0);
    assert_true(!catalog.doomed && !catalog.dictionaries[3] && catalog.dictionaries[4]);
    catalog_destroy(&catalog);
}

static const struct item *item_of(struct cache *cache, enum value_kind kind, uint32_t number) {
    struct key key = cache_key(cache, name(cache, kind, number));
    return index_find(&cache->store->index, &key, &(struct index_place){0});
}

TEST(a_hot_key_is_not_decompressed_for_each_read) {
    struct cache *cache = open_packing((struct store_config){0});
    uint32_t next[VALUE_RANDOM + 1] = {0};
    write_kinds(cache, KIND(VALUE_PAGE), MEMORY_BYTES * 2, next);
    uint32_t hot = 0;
    while (!item_of(cache, VALUE_PAGE, hot) || !item_of(cache, VALUE_PAGE, hot)->packed ||
           values_make(VALUE_PAGE, hot, value) < KIB(20))
        hot++;

    uint64_t parkings = 0;
    for (uint32_t read = 0; read < 500; read++) {
        has(cache, VALUE_PAGE, read);
        uint64_t before = cache->parkings;
        assert_true(has(cache, VALUE_PAGE, hot));
        parkings += cache->parkings - before;
    }
    assert_in_range(parkings, 1, 100);
    cache_close(cache);
}

TEST(a_load_serves_only_the_item_that_it_was_made_from) {
    struct cache *cache = CACHE_OPEN(.compression = COMPRESSION_FORCED);
    struct request set_page = {.op = OP_SET,
                               .options = REQUEST_NEW_TOKEN,
                               .new_token = 7,
                               .value = value,
                               .value_size = KIB(20)};
    struct request append = {
        .key = cache_key(cache, "k"), .op = OP_APPEND, .value = "!", .value_size = 1};
    struct result result;
    memset(value, 'a', KIB(20));
    cache_run(cache, "k", set_page);
    store_write(cache->store, &append, cache->now_ms, &result, NULL);
    assert_int_equal(result.status, STATUS_PARKED);
    append.load = result.load;
    load_start(append.load, cache->store, 0);

    value[0] = 'b';
    cache_run(cache, "k", set_page);
    cache_run_locked(cache, &append, &result, NULL);
    load_drop(append.load);
    assert_int_equal(cache->parkings, 1);
    assert_int_equal(strlen(cache_get(cache, "k")), KIB(20) + 1);
    assert_int_equal(cache->value[0], 'b');

    struct load *empty = load_create_empty();
    load_start(empty, cache->store, 0);
    assert_int_equal(RUN(cache, "k", .op = OP_GET, .options = REQUEST_VALUE, .load = empty).status,
                     STATUS_OK);
    cache_close(cache);
}

static void hold_job(void *context) {
    *(bool *)context = true;
}

TEST(writes_that_outrun_packing_evict_and_do_not_wait) {
    bool has_job = false;
    struct cache *cache =
        open_packing((struct store_config){.start_job = hold_job, .job_context = &has_job});
    write_memories(cache, KIND(VALUE_ORDER), 2);
    assert_true(has_job && evictions(cache) > 5000 && !cache_stats(cache).packed_items);

    cache_flush(cache, cache->now_ms);
    store_run_job(cache->store);
    store_finish_job(cache->store);
    cache_close(cache);
}

TEST(persistent_items_outlast_churn_and_fit_more_when_nothing_is_evicted) {
    for (int never_evicts = 0; never_evicts < 2; never_evicts++) {
        struct cache *cache = open_packing((struct store_config){.refuse_when_full = never_evicts});
        uint32_t count = never_evicts ? 25000 : 4000;
        for (uint32_t number = 0; number < count; number++) {
            while (set(cache, VALUE_ORDER, number, TTL_FOREVER) != STATUS_OK) {
                uint64_t packed = cache_stats(cache).packed_items;
                cache_wait(cache, 1000);
                assert_true(cache_stats(cache).packed_items > packed);
            }
        }
        if (!never_evicts) write_memories(cache, KIND(VALUE_ROW) | KIND(VALUE_RANDOM), 3);
        for (uint32_t number = 0; number < count; number++)
            assert_true(has(cache, VALUE_ORDER, number));
        cache_close(cache);
    }
}

static void apply_scanned(void *context, const struct record *record) {
    cache_apply(context, *record);
}

TEST(a_refill_that_waits_for_packing_loses_little) {
    struct cache *from = open_packing((struct store_config){0});
    struct cache *to = open_packing((struct store_config){.seed = 1});
    uint32_t next[VALUE_RANDOM + 1] = {0};
    write_kinds(from, KIND(VALUE_ORDER), MEMORY_BYTES * 4, next);
    for (uint32_t vnode = 0; vnode < from->config.vnodes; vnode++) {
        struct scan scan = {.each = apply_scanned, .context = to};
        do {
            store_scan(from->store, vnode, &scan, from->now_ms);
            for (int waits = 0; store_is_behind(to->store); waits++) {
                assert_true(waits < 10);
                cache_wait(to, 0);
            }
        } while (scan.cursor);
    }
    uint32_t found = 0;
    for (uint32_t number = 0; number < next[VALUE_ORDER]; number++)
        found += has(to, VALUE_ORDER, number);
    assert_in_range(found, items(from) * 97 / 100, items(from));
    cache_close(from);
    cache_close(to);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(more_than_the_memory_is_held_and_no_dictionary_has_a_secret),
        cmocka_unit_test(a_secret_that_is_repeated_is_not_shared),
        cmocka_unit_test(nothing_is_spent_on_a_cache_with_room_or_on_random_values),
        cmocka_unit_test(a_new_format_gets_a_new_dictionary),
        cmocka_unit_test(a_flush_of_every_vnode_drops_the_dictionaries),
        cmocka_unit_test(the_least_used_of_many_old_dictionaries_is_doomed),
        cmocka_unit_test(a_hot_key_is_not_decompressed_for_each_read),
        cmocka_unit_test(a_load_serves_only_the_item_that_it_was_made_from),
        cmocka_unit_test(writes_that_outrun_packing_evict_and_do_not_wait),
        cmocka_unit_test(persistent_items_outlast_churn_and_fit_more_when_nothing_is_evicted),
        cmocka_unit_test(a_refill_that_waits_for_packing_loses_little),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
