/* Random requests of every kind get the same answers from a store that has most items on disk as
 * from one that has them all in memory. So does a copy with a disk, which gets only the records. */
#include "tests/unit/store/cache.h"

#include <stdlib.h>

enum { KEYS = 500, MAX_VALUE_BYTES = 6000, STEPS = 25000 };

struct twins {
    struct cache *plain, *tiered;
    struct random random;
    uint64_t tokens[KEYS], chosen_token;
    uint32_t on_disk[OP_COUNT]; /* requests that found their item there */
    char value[MAX_VALUE_BYTES + 2];
};

static uint32_t below(struct twins *twins, uint32_t bound) {
    return random_below(&twins->random, bound);
}

static int32_t choose_ttl_s(struct twins *twins) {
    static const int32_t choices[] = {TTL_FOREVER, TTL_FOREVER, 3, 10, 30, 3600, 1000000};
    return below(twins, 30) ? choices[below(twins, COUNT_OF(choices))] : TTL_EXPIRED;
}

static void choose_value(struct twins *twins, struct request *request) {
    request->value = twins->value;
    request->value_size =
        below(twins, below(twins, 8) ? 2000 : MAX_VALUE_BYTES + 2) * !!below(twins, 8);
    fill_with_pattern(twins->value, request->value_size, random_next(&twins->random));
    if (!below(twins, 4)) memset(twins->value, '1', request->value_size = 1 + below(twins, 9));
    twins->value[request->value_size] = 0;
}

static struct request choose_request(struct twins *twins, uint32_t key) {
    enum { CHANGES = REQUEST_COMPARE | REQUEST_NEW_TOKEN };
    static const struct {
        uint8_t op;
        uint16_t always, maybe;
    } kinds[] = {{OP_GET, REQUEST_VALUE, 0},
                 {OP_GET, REQUEST_CLAIM,
                  CHANGES | REQUEST_VALUE | REQUEST_TOUCH | REQUEST_VIVIFY | REQUEST_RECACHE |
                      REQUEST_NO_BUMP},
                 {OP_GET, REQUEST_TOUCH, REQUEST_VALUE},
                 {OP_INSPECT, 0, 0},
                 {OP_SET, 0, 0},
                 {OP_SET, 0, CHANGES | REQUEST_INVALIDATE},
                 {OP_ADD, 0, 0},
                 {OP_REPLACE, 0, CHANGES},
                 {OP_APPEND, 0, CHANGES | REQUEST_VIVIFY},
                 {OP_PREPEND, 0, CHANGES | REQUEST_VIVIFY},
                 {OP_DELETE, 0, CHANGES | REQUEST_EMPTY | REQUEST_TOMBSTONE},
                 {OP_DELETE, REQUEST_INVALIDATE, CHANGES | REQUEST_EMPTY | REQUEST_TOUCH},
                 {OP_INCR, 0, CHANGES | REQUEST_VIVIFY | REQUEST_TOUCH},
                 {OP_DECR, 0, CHANGES | REQUEST_VIVIFY | REQUEST_TOUCH}};
    uint32_t kind = below(twins, COUNT_OF(kinds));
    uint64_t bits = random_next(&twins->random);
    struct request request = {
        .op = kinds[kind].op,
        .options = (uint16_t)(kinds[kind].always | (kinds[kind].maybe & bits & bits >> 16)),
        .flags = below(twins, 2) * (uint32_t)(bits >> 32),
        .recache_s = 20,
        .new_token = ++twins->chosen_token,
        .initial = 5};
    request.ttl_s = choose_ttl_s(twins);
    request.vivify_ttl_s = choose_ttl_s(twins);
    request.token = twins->tokens[key] - !below(twins, 3);
    request.delta = below(twins, 1000);
    if (request.op >= OP_SET && request.op <= OP_PREPEND) choose_value(twins, &request);
    return request;
}

static void expect_same(const struct twins *twins, const struct cache *cache, struct result got,
                        struct result wanted, unsigned marks) {
    assert_int_equal(got.status, wanted.status);
    assert_int_equal(got.token, wanted.token);
    assert_int_equal(got.number, wanted.number);
    assert_int_equal(got.flags, wanted.flags);
    assert_int_equal(got.ttl_s, wanted.ttl_s);
    assert_int_equal(got.prior_ttl_s, wanted.prior_ttl_s);
    assert_int_equal(got.marks & marks, wanted.marks & marks);
    assert_int_equal(got.value.size, wanted.value.size);
    if (got.marks & RESULT_BYTES)
        assert_true(!memcmp(cache->value, twins->plain->value, got.value.size));
}

/* Returns the result's token. */
static uint64_t compare(struct twins *twins, const char *key, struct request request) {
    struct result wanted = cache_run(twins->plain, key, request);
    struct result got = cache_run(twins->tiered, key, request);
    expect_same(twins, twins->tiered, got, wanted, ~(unsigned)RESULT_TOUCH_NOTICE);
    return wanted.token;
}

static void compare_copy(struct twins *twins, const char *key) {
    struct cache *copy = twins->tiered->copy;
    struct request look = {.op = OP_GET, .options = REQUEST_VALUE | REQUEST_NO_BUMP};
    copy->now_ms = twins->tiered->now_ms;
    struct result wanted = cache_run(twins->plain, key, look);
    expect_same(twins, copy, cache_run(copy, key, look), wanted,
                RESULT_STALE | RESULT_CLAIMED | RESULT_BYTES);
}

static void step(struct twins *twins) {
    struct cache *tiered = twins->tiered;
    uint32_t number = below(twins, below(twins, 10) ? KEYS : 10);
    const char *key = cache_name(twins->plain, 'k', number);
    for (uint32_t gets = below(twins, 20) ? 0 : 4; gets; gets--) /* enough to make it hot */
        compare(twins, key, (struct request){.op = OP_GET, .options = REQUEST_VALUE});
    struct request request = choose_request(twins, number);
    twins->on_disk[request.op] += cache_is_on_disk(tiered, key);
    uint64_t token = compare(twins, key, request);
    if (token) twins->tokens[number] = token;
    if (!below(twins, 3)) compare_copy(twins, key);
    if (below(twins, 8)) return;
    tiered->copy->now_ms = tiered->now_ms;
    bool flushes = !below(twins, 1500);
    uint64_t flush_ms = tiered->now_ms + (below(twins, 2) * UINT64_C(500));
    struct cache *all[] = {twins->plain, tiered, tiered->copy};
    for (size_t i = 0; i < COUNT_OF(all); i++) {
        if (flushes) cache_flush(all[i], flush_ms);
        cache_wait(all[i], 10);
    }
}

/* STORE_SEEDS=N in the environment runs more seeds. */
TEST(every_command_means_the_same_for_an_item_on_disk) {
    const char *wanted = getenv("STORE_SEEDS");
    for (uint64_t seed = wanted ? strtoull(wanted, NULL, 10) : 3; seed; seed--) {
        struct store_config config = {
            .max_value_bytes = MAX_VALUE_BYTES, .vnodes = 4, .seed = seed};
        struct twins twins = {.plain = cache_open(config), .random = {seed}};
        config.memory_bytes = KIB(96);
        config.compression = seed % 3 ? COMPRESSION_OFF : COMPRESSION_FORCED;
        config.disk = (struct disk_config){.file_count = 2, .file_bytes = {MIB(1), MIB(1)}};
        twins.tiered = cache_open(config);
        config.seed = ~seed;
        config.memory_bytes = KIB(64) << seed % 2 * 2;
        twins.tiered->copy = cache_open(config);
        for (uint32_t i = 0; i < STEPS; i++) step(&twins);
        for (uint32_t i = 0; i < KEYS; i++) compare_copy(&twins, cache_name(twins.plain, 'k', i));
        for (int op = OP_GET; op < OP_FLUSH; op++) assert_true(twins.on_disk[op] > 300);
        struct disk_stats disk = cache_stats(twins.tiered).disk;
        assert_true(disk.counters[DISK_RECORDS_MOVED] && disk.counters[DISK_RECORDS_RECALLED]);
        cache_close(twins.plain);
        cache_close(twins.tiered);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_command_means_the_same_for_an_item_on_disk),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
