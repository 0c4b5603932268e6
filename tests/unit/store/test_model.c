/* Random commands on a store and on its copy, against a plain map. The store may lose an item only
 * by an eviction that it counts, or where a write that fails for want of memory allows it. */
#include "tests/unit/store/cache.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { EARLY_MS = 64, PINNED_BLOBS = 6 };

struct expected {
    char *value; /* NULL if there is no item */
    uint32_t size, flags;
    uint64_t token, expires_ms;
};

struct scenario {
    struct store_config config;
    uint32_t keys, steps, large_percent, copy_bytes;
    bool one_vnode, pins;
};

struct pinned {
    struct value value;
    char *bytes;
};

struct model {
    const struct scenario *scenario;
    struct cache *cache;
    struct random random;
    struct expected *map;
    struct pinned pinned[PINNED_BLOBS];
    uint64_t hits, copy_hits, lost, refused, packed, highest_token[64];
    uint32_t usual_size;
    char *buffer;
    char key[KEY_MAX_BYTES + 1];
};

static uint32_t below(struct model *model, uint32_t bound) {
    return random_below(&model->random, bound);
}

static struct expected *choose_key(struct model *model, uint32_t number) {
    int width = number % 50 ? 1 + (int)(number % 30) : KEY_MAX_BYTES;
    (void)snprintf(model->key, sizeof model->key, "%0*" PRIu32, width, number);
    return &model->map[number];
}

/* The usual size drifts, so that pages must move between classes. */
static uint32_t choose_size(struct model *model) {
    uint32_t most = model->cache->config.max_value_bytes;
    if (below(model, 100) < model->scenario->large_percent)
        return below(model, (most >> below(model, 6)) + 1);
    if (!below(model, 2000)) model->usual_size = below(model, 600);
    return below(model, 4) ? model->usual_size + below(model, 8) : below(model, 300);
}

static void forget(struct expected *expected) {
    free(expected->value);
    *expected = (struct expected){0};
}

static bool agrees(struct model *model, struct cache *cache, const struct expected *expected) {
    struct result result =
        RUN(cache, model->key, .op = OP_GET,
            .options = below(model, 4) ? REQUEST_VALUE | REQUEST_NO_BUMP : REQUEST_VALUE);
    if (result.status == STATUS_MISS) return false;
    assert_non_null(expected->value);
    assert_true(cache->now_ms < expected->expires_ms);
    assert_int_equal(result.token, expected->token);
    assert_int_equal(result.flags, expected->flags);
    assert_int_equal(result.value.size, expected->size);
    assert_int_equal(memcmp(cache->value, expected->value, expected->size), 0);
    return true;
}

/* Afterwards the map has the key just if the store has. */
static void compare(struct model *model, struct expected *expected) {
    struct cache *cache = model->cache;
    cache->copy->now_ms = cache->now_ms;
    model->copy_hits += agrees(model, cache->copy, expected);
    if (agrees(model, cache, expected)) {
        model->hits++;
    } else if (expected->value) {
        model->lost += cache->now_ms + EARLY_MS <= expected->expires_ms;
        forget(expected);
        RUN(cache, model->key, .op = OP_DELETE);
    }
}

static int32_t choose_ttl_s(struct model *model) {
    static const int32_t choices[] = {TTL_FOREVER, TTL_FOREVER, 1, 2, 5, 30, 3600, 3600, 1000000};
    return below(model, 50) ? choices[below(model, COUNT_OF(choices))] : TTL_EXPIRED;
}

static uint64_t expiry_ms(const struct model *model, int32_t ttl_s) {
    if (ttl_s == TTL_FOREVER) return UINT64_MAX;
    return ttl_s < 0 ? 0 : model->cache->now_ms + (uint64_t)ttl_s * 1000;
}

static void take_token(struct model *model, struct expected *expected, uint64_t token) {
    uint64_t *highest = &model->highest_token[cache_key(model->cache, model->key).vnode];
    assert_true(token > *highest);
    expected->token = *highest = token;
}

static void splice_value(struct expected *expected, uint32_t at, const char *bytes, uint32_t size) {
    expected->value = must_realloc(expected->value, expected->size + size + 1, 1);
    memmove(expected->value + at + size, expected->value + at, expected->size - at);
    memcpy(expected->value + at, bytes, size);
    expected->size += size;
}

static struct request make_write(struct model *model, uint8_t op, uint32_t size) {
    fill_with_pattern(model->buffer, size, random_next(&model->random));
    if (model->cache->config.compression && below(model, 4))
        for (uint32_t i = 0; i < size; i++)
            model->buffer[i] = (char)('a' + (i % 8 ? i % 23 : model->buffer[i] & 3U));
    model->buffer[size] = 0;
    return (struct request){.op = op, .value = model->buffer, .value_size = size};
}

static void step_store(struct model *model, struct expected *expected) {
    static const uint8_t ops[] = {OP_SET, OP_SET, OP_SET, OP_SET, OP_ADD, OP_REPLACE};
    struct request request = make_write(model, ops[below(model, 6)], choose_size(model));
    request.flags = below(model, 2) * below(model, UINT32_MAX);
    request.ttl_s = choose_ttl_s(model);
    enum status status = STATUS_OK;
    if (request.op == OP_SET && !below(model, 6)) {
        request.options = REQUEST_COMPARE;
        request.token = expected->token + below(model, 2);
        if (request.token != expected->token) status = STATUS_EXISTS;
        if (!expected->value) status = STATUS_MISS;
    } else if (request.op == (expected->value ? OP_ADD : OP_REPLACE)) {
        status = STATUS_NOT_STORED;
    }

    struct result result = cache_run(model->cache, model->key, request);
    if (status == STATUS_OK && result.status == STATUS_NO_MEMORY) {
        model->refused++;
        bool plain_set = request.op == OP_SET && !request.options;
        if (!model->cache->config.refuse_when_full &&
            (plain_set || RUN(model->cache, model->key, .op = OP_INSPECT).status == STATUS_MISS))
            forget(expected);
        return;
    }
    assert_int_equal(result.status, status);
    if (status != STATUS_OK) return;
    expected->size = 0;
    splice_value(expected, 0, request.value, request.value_size);
    expected->flags = request.flags;
    expected->expires_ms = expiry_ms(model, request.ttl_s);
    take_token(model, expected, result.token);
}

static void step_extend(struct model *model, struct expected *expected) {
    struct request request =
        make_write(model, below(model, 2) ? OP_APPEND : OP_PREPEND, choose_size(model) / 2);
    bool possible = expected->value &&
                    expected->size + request.value_size <= model->cache->config.max_value_bytes;
    struct result result = cache_run(model->cache, model->key, request);
    if (result.status == STATUS_NOT_STORED) {
        model->refused += possible;
        return;
    }
    assert_true(possible);
    assert_int_equal(result.status, STATUS_OK);
    splice_value(expected, request.op == OP_APPEND ? expected->size : 0, request.value,
                 request.value_size);
    take_token(model, expected, result.token);
}

static void step_touch_or_delete(struct model *model, struct expected *expected) {
    struct request request = {.op = OP_DELETE};
    if (below(model, 2))
        request =
            (struct request){.op = OP_GET, .options = REQUEST_TOUCH, .ttl_s = choose_ttl_s(model)};
    assert_int_equal(cache_run(model->cache, model->key, request).status,
                     expected->value ? STATUS_OK : STATUS_MISS);
    if (request.op == OP_DELETE)
        forget(expected);
    else
        expected->expires_ms = expiry_ms(model, request.ttl_s);
}

static void unpin(struct model *model, struct pinned *pinned) {
    if (!pinned->bytes) return;
    value_copy(pinned->value, model->buffer);
    assert_int_equal(memcmp(model->buffer, pinned->bytes, pinned->value.size), 0);
    blob_drop(pinned->value.blob);
    free(pinned->bytes);
    *pinned = (struct pinned){0};
}

/* Holds a large value, as a slow client does, whatever then happens to its item. */
static void step_pin(struct model *model, const struct expected *expected) {
    struct cache *cache = model->cache;
    struct request request = {
        .key = cache_key(cache, model->key), .op = OP_GET, .options = REQUEST_VALUE};
    struct result result;
    store_lock(cache->store, request.key.vnode);
    cache_run_locked(cache, &request, &result, NULL);
    if (result.value.blob) {
        struct pinned *pinned = &model->pinned[below(model, PINNED_BLOBS)];
        unpin(model, pinned);
        pinned->value = value_keep(result.value);
        pinned->bytes = memcpy(must_calloc(expected->size, 1), expected->value, expected->size);
    }
    store_unlock(cache->store, request.key.vnode);
    load_drop(request.load);
}

static void step_flush(struct model *model) {
    uint32_t vnode = below(model, model->cache->config.vnodes);
    for (struct cache *cache = model->cache; cache; cache = cache->copy) {
        store_lock(cache->store, vnode);
        store_flush(cache->store, vnode, cache->now_ms, cache->now_ms);
        store_unlock(cache->store, vnode);
    }
    for (uint32_t number = 0; number < model->scenario->keys; number++) {
        struct expected *expected = choose_key(model, number);
        if (cache_key(model->cache, model->key).vnode == vnode) forget(expected);
    }
}

static void step(struct model *model) {
    struct cache *cache = model->cache;
    struct expected *expected = choose_key(model, below(model, model->scenario->keys));
    compare(model, expected);
    if (cache->disk && !below(model, 8)) { /* a moment for the cleaners */
        cache_wait(cache->copy, 5);
        cache_wait(cache, 5);
        return;
    }
    uint32_t choice = below(model, 10000);
    if (choice < 6000)
        step_store(model, expected);
    else if (choice < 7000)
        step_extend(model, expected);
    else if (choice < 8500)
        step_touch_or_delete(model, expected);
    else if (choice < 8503)
        step_flush(model);
    else if (choice < 8510)
        cache_wait(cache, below(model, 1500));
    else if (choice < 8550 && cache->config.compression)
        store_maintain(cache->store, 0, cache->now_ms); /* writes then come between its steps */
    else if (choice < 8600)
        cache->now_ms += below(model, 100);
    else if (model->scenario->pins)
        step_pin(model, expected);
}

/* What is left must be just what the store counts. */
static void finish(struct model *model) {
    uint64_t items = 0;
    for (uint32_t number = 0; number < model->scenario->keys; number++) {
        struct expected *expected = choose_key(model, number);
        compare(model, expected);
        items += expected->value != NULL;
        forget(expected);
    }
    struct store_stats stats = cache_stats(model->cache);
    const struct pool_stats *pools = stats.pools;
    assert_int_equal(pools[POOL_EXPIRING].items + pools[POOL_PERSISTENT].items, items);
    assert_true(model->lost <= pools[POOL_EXPIRING].evictions + pools[POOL_PERSISTENT].evictions);
    assert_true(stats.allocated_bytes <= model->cache->config.memory_bytes);
    model->packed = stats.packed_items;
    assert_true(model->hits > 100 && model->copy_hits > 100);

    for (int i = 0; i < PINNED_BLOBS; i++) unpin(model, &model->pinned[i]);
    cache_close(model->cache);
    free(model->map);
    free(model->buffer);
}

/* STORE_SEEDS=N in the environment runs more seeds. Returns the last one's counts. */
static struct model play(struct scenario scenario) {
    const char *wanted = getenv("STORE_SEEDS");
    struct model model = {0};
    for (uint64_t seed = wanted ? strtoull(wanted, NULL, 10) : 1; seed; seed--) {
        struct store_config config = scenario.config;
        config.seed = seed;
        model =
            (struct model){.scenario = &scenario, .cache = cache_open(config), .random = {seed}};
        config.seed = ~seed;
        if (scenario.copy_bytes) config.memory_bytes = scenario.copy_bytes;
        model.cache->copy = cache_open(config);
        model.cache->one_vnode = model.cache->copy->one_vnode = scenario.one_vnode;
        model.map = must_calloc(scenario.keys, sizeof *model.map);
        model.buffer = must_calloc(model.cache->config.max_value_bytes + 1, 1);
        for (uint32_t i = 0; i < scenario.steps; i++) step(&model);
        finish(&model);
    }
    return (struct model){.lost = model.lost, .refused = model.refused, .packed = model.packed};
}

TEST(with_room_nothing_is_lost) {
    struct model model = play((struct scenario){
        {.max_value_bytes = KIB(100), .vnodes = 4}, 2000, 20000, .large_percent = 5});
    assert_int_equal(model.lost, 0);
    assert_int_equal(model.refused, 0);
}

TEST(the_smallest_store_evicts_and_never_refuses) {
    struct model model =
        play((struct scenario){{.memory_bytes = KIB(256), .max_value_bytes = KIB(20), .vnodes = 16},
                               2000,
                               30000,
                               .large_percent = 2});
    assert_true(model.lost > 0);
    assert_int_equal(model.refused, 0);
}

TEST(one_vnode_holds_every_key) {
    struct model model = play((struct scenario){
        {.memory_bytes = MIB(1), .max_value_bytes = KIB(4)}, 10000, 40000, .one_vnode = true});
    assert_int_equal(model.refused, 0);
}

TEST(a_store_that_never_evicts_refuses_and_loses_nothing) {
    struct model model = play((struct scenario){
        {.memory_bytes = KIB(512), .max_value_bytes = KIB(64), .refuse_when_full = true},
        4000,
        30000,
        .large_percent = 3});
    assert_int_equal(model.lost, 0);
    assert_true(model.refused > 0);
}

TEST(held_blobs_make_allocations_fail) {
    struct model model =
        play((struct scenario){{.memory_bytes = KIB(512), .max_value_bytes = KIB(300)},
                               30,
                               5000,
                               .large_percent = 50,
                               .pins = true});
    assert_true(model.refused > 0);
}

TEST(shards_share_memory_with_large_values) {
    struct model model = play((struct scenario){{.memory_bytes = MIB(32), .threads = 4},
                                                600,
                                                3000,
                                                .large_percent = 60,
                                                .copy_bytes = MIB(8),
                                                .pins = true});
    assert_true(model.lost > 0);
    assert_int_equal(model.refused, 0);
}

TEST(forced_packing_changes_nothing) {
    struct model model = play((struct scenario){
        {.max_value_bytes = KIB(100), .vnodes = 4, .compression = COMPRESSION_FORCED},
        2000,
        20000,
        .large_percent = 5,
        .pins = true});
    assert_int_equal(model.lost + model.refused, 0);
    assert_true(model.packed > 100);
}

TEST(packing_in_the_background_changes_nothing) {
    for (int never_evicts = 0; never_evicts < 2; never_evicts++) {
        struct model model = play((struct scenario){{.memory_bytes = MIB(8),
                                                     .max_value_bytes = KIB(60),
                                                     .refuse_when_full = never_evicts,
                                                     .compression = COMPRESSION_ON},
                                                    12000,
                                                    40000,
                                                    .large_percent = 25,
                                                    .pins = true});
        assert_int_equal(never_evicts ? model.lost : model.refused, 0);
        assert_true(model.packed > 100);
    }
}

TEST(a_full_disk_tier_evicts_and_never_refuses) {
    for (uint64_t file_bytes = KIB(64); file_bytes <= MIB(1); file_bytes *= 16) {
        struct model model = play(
            (struct scenario){{.memory_bytes = KIB(128),
                               .max_value_bytes = KIB(10),
                               .vnodes = 16,
                               .compression = COMPRESSION_FORCED,
                               .disk = {.file_count = 2, .file_bytes = {file_bytes, file_bytes}}},
                              6000,
                              40000,
                              .large_percent = 10,
                              .pins = true});
        assert_true(model.lost > 0);
        assert_int_equal(model.refused, 0);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(with_room_nothing_is_lost),
        cmocka_unit_test(the_smallest_store_evicts_and_never_refuses),
        cmocka_unit_test(one_vnode_holds_every_key),
        cmocka_unit_test(a_store_that_never_evicts_refuses_and_loses_nothing),
        cmocka_unit_test(forced_packing_changes_nothing),
        cmocka_unit_test(packing_in_the_background_changes_nothing),
        cmocka_unit_test(a_full_disk_tier_evicts_and_never_refuses),
        cmocka_unit_test(held_blobs_make_allocations_fail),
        cmocka_unit_test(shards_share_memory_with_large_values),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
