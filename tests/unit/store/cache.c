#include "tests/unit/store/cache.h"

#include "base/hash.h"

#include <stdlib.h>
#include <string.h>

struct cache *cache_open(struct store_config config) {
    if (!config.memory_bytes) config.memory_bytes = MIB(64);
    if (!config.max_value_bytes) config.max_value_bytes = MIB(1);
    if (!config.vnodes) config.vnodes = 64;
    if (!config.threads) config.threads = 1;
    if (!config.persistent_share) config.persistent_share = 50;
    if (!config.persistent_ttl_s) config.persistent_ttl_s = 7 * 86400;
    if (!config.first_token) config.first_token = 1000000;
    struct cache *cache = must_calloc(1, sizeof *cache);
    if (config.disk.file_count) cache->disk = ram_disk_create(&config.disk);
    cache->config = config;
    cache->now_ms = 123456789;
    cache->store = store_create(&config, cache->now_ms);
    assert_non_null(cache->store);
    return cache;
}

static void close_one(struct cache *cache) {
    cache_flush(cache, cache->now_ms);
    cache_wait(cache, 1000);
    cache_wait(cache, 2000); /* dictionaries go once every thread has swept */
    struct store_stats stats = cache_stats(cache);
    for (int pool = 0; pool < POOL_COUNT; pool++) {
        assert_int_equal(stats.pools[pool].items, 0);
        assert_int_equal(stats.pools[pool].bytes, 0);
    }
    assert_int_equal(stats.packed_items + stats.packed_client_bytes + stats.packed_bytes, 0);
    assert_int_equal(stats.index_bytes, 0);
    assert_int_equal(stats.allocated_bytes, 0);
    assert_int_equal(stats.disk.records + stats.disk.live_bytes, 0);
    store_destroy(cache->store);
    ram_disk_destroy(cache->disk);
    free(cache->value);
    free(cache);
}

void cache_close(struct cache *cache) {
    if (cache->copy) close_one(cache->copy);
    close_one(cache);
}

static struct key place_key(const struct cache *cache, const char *data, size_t size) {
    uint64_t vnode =
        cache->one_vnode ? 0 : (hash_bytes(data, size, 0) >> 52) % cache->config.vnodes;
    return (struct key){.data = data,
                        .hash = store_hash(cache->store, data, size),
                        .vnode = (uint16_t)vnode,
                        .size = (uint8_t)size};
}

struct key cache_key(const struct cache *cache, const char *text) {
    return place_key(cache, text, strlen(text));
}

const char *cache_name(struct cache *cache, char family, uint32_t number) {
    memset(cache->key, '0', 20);
    cache->key[0] = family;
    cache->key[20] = 0;
    for (int i = 19; number; i--, number /= 10) cache->key[i] = (char)('0' + number % 10);
    return cache->key;
}

enum apply_result cache_apply(struct cache *cache, struct record record) {
    record.key.hash = store_hash(cache->store, record.key.data, record.key.size);
    store_lock(cache->store, record.key.vnode);
    enum apply_result applied = store_apply(cache->store, &record, cache->now_ms);
    store_unlock(cache->store, record.key.vnode);
    ram_disk_run(cache->disk);
    return applied;
}

static void replicate(struct cache *cache, const struct key *key, struct record *record) {
    cache->last_record_kind = record->kind;
    cache->copy->now_ms = cache->now_ms;
    if (cache_apply(cache->copy, *record) != APPLY_LACKS_BASE) return;
    cache->resends++;
    if (store_is_on_disk(cache->store, key, cache->now_ms)) return;
    store_export(cache->store, key, cache->now_ms, record);
    assert_int_not_equal(cache_apply(cache->copy, *record), APPLY_LACKS_BASE);
}

static void pass_touch_notice(const struct cache *cache, struct key key) {
    struct store *store = cache->copy->store;
    key.hash = store_hash(store, key.data, key.size);
    store_lock(store, key.vnode);
    store_apply_touch_notice(store, &key, cache->now_ms);
    store_unlock(store, key.vnode);
}

/* A read that is not ready at once has hung. */
static void finish_load(const struct cache *cache, struct load *load) {
    if (load->pauses) ram_disk_run(cache->disk);
    if (!load_start(load, cache->store, 0)) load_finish(load);
}

bool cache_run_locked(struct cache *cache, struct request *request, struct result *result,
                      struct record *record) {
    for (;;) {
        result->status = STATUS_NEEDS_WRITE;
        if (request_is_read(request)) store_read(cache->store, request, cache->now_ms, result);
        bool writes = result->status == STATUS_NEEDS_WRITE;
        if (writes) store_write(cache->store, request, cache->now_ms, result, record);
        if (result->status != STATUS_PARKED) return writes;
        store_unlock(cache->store, request->key.vnode);
        cache->parkings++;
        load_drop(request->load);
        request->load = result->load;
        finish_load(cache, request->load);
        store_lock(cache->store, request->key.vnode);
    }
}

struct result cache_run(struct cache *cache, const char *key, struct request request) {
    struct slot_guess guess = request.key.guess;
    request.key = cache_key(cache, key);
    if (request.value && !request.value_size) request.value_size = (uint32_t)strlen(request.value);
    uint32_t turn = cache->ahead.added;
    prefetch_add(&cache->ahead, cache->store, &request.key);
    prefetch_reach(&cache->ahead, cache->store, turn, &request.key);
    if (guess.bucket) request.key.guess = guess;
    store_lock(cache->store, request.key.vnode);

    struct result result;
    struct record record;
    bool writes = cache_run_locked(cache, &request, &result, cache->copy ? &record : NULL);
    if (result.marks & RESULT_BYTES) {
        cache->value = must_realloc(cache->value, result.value.size + 1, 1);
        *value_copy(result.value, cache->value) = 0;
    }
    if (writes && cache->copy) replicate(cache, &request.key, &record);
    store_unlock(cache->store, request.key.vnode);
    load_drop(request.load);
    if (!cache->outruns_disk) ram_disk_run(cache->disk);

    if (result.marks & RESULT_TOUCH_NOTICE) {
        cache->touch_notices++;
        if (cache->copy) pass_touch_notice(cache, request.key);
    }
    return result;
}

bool cache_is_on_disk(struct cache *cache, const char *key) {
    struct key placed = cache_key(cache, key);
    store_lock(cache->store, placed.vnode);
    bool is_on_disk = store_is_on_disk(cache->store, &placed, cache->now_ms);
    store_unlock(cache->store, placed.vnode);
    return is_on_disk;
}

const char *cache_get(struct cache *cache, const char *key) {
    struct result result = RUN(cache, key, .op = OP_GET, .options = REQUEST_VALUE);
    return result.status == STATUS_OK ? cache->value : "(miss)";
}

static void set_numbered(struct cache *cache, const struct key_range *batch, uint32_t number,
                         const char *value) {
    struct result result =
        RUN(cache, cache_name(cache, batch->family, number), .op = OP_SET, .value = value,
            .value_size = batch->value_size, .ttl_s = batch->ttl_s);
    assert_int_equal(result.status, STATUS_OK);
}

void cache_fill(struct cache *cache, struct key_range batch) {
    char *value = must_calloc(batch.value_size + 1, 1);
    for (uint32_t i = 0; i < batch.count; i++) set_numbered(cache, &batch, batch.first + i, value);
    free(value);
}

uint32_t cache_count(struct cache *cache, struct key_range batch) {
    uint32_t count = 0;
    for (uint32_t i = 0; i < batch.count; i++) {
        const char *key = cache_name(cache, batch.family, batch.first + i);
        count += RUN(cache, key, .op = OP_INSPECT).status == STATUS_OK;
    }
    return count;
}

uint32_t cache_read_through(struct cache *cache, struct key_range batch) {
    uint32_t hits = 0;
    char *value = must_calloc(batch.value_size + 1, 1);
    for (uint32_t number = batch.first; number < batch.first + batch.count; number++) {
        if (RUN(cache, cache_name(cache, batch.family, number), .op = OP_GET).status == STATUS_OK)
            hits++;
        else
            set_numbered(cache, &batch, number, value);
    }
    free(value);
    return hits;
}

void cache_wait(struct cache *cache, uint64_t duration_ms) {
    uint64_t end_ms = cache->now_ms + duration_ms;
    for (uint32_t thread = 0; thread < cache->config.threads; thread++) {
        for (uint64_t at_ms = cache->now_ms; at_ms <= end_ms;) {
            uint64_t next_ms = store_maintain(cache->store, thread, at_ms);
            assert_in_range(next_ms, at_ms, at_ms + 1000);
            ram_disk_run(cache->disk);
            at_ms = next_ms;
        }
    }
    cache->now_ms = end_ms;
}

void cache_flush(struct cache *cache, uint64_t at_ms) {
    for (uint32_t vnode = 0; vnode < cache->config.vnodes; vnode++) {
        store_lock(cache->store, vnode);
        store_flush(cache->store, vnode, at_ms, cache->now_ms);
        store_unlock(cache->store, vnode);
    }
}

static void apply_scanned(void *context, const struct record *record) {
    assert_int_equal(record->kind, RECORD_FILL);
    assert_int_not_equal(cache_apply(context, *record), APPLY_LACKS_BASE);
}

void cache_refill(struct cache *from, struct cache *to) {
    for (uint32_t vnode = 0; vnode < from->config.vnodes; vnode++) {
        struct scan scan = {.each = apply_scanned, .context = to};
        do {
            store_lock(from->store, vnode);
            store_scan(from->store, vnode, &scan, from->now_ms);
            store_unlock(from->store, vnode);
            if (scan.load) finish_load(from, scan.load);
        } while (scan.cursor || scan.load);
    }
}

struct store_stats cache_stats(const struct cache *cache) {
    struct store_stats stats;
    store_read_stats(cache->store, cache->now_ms, &stats);
    return stats;
}

void fill_with_pattern(char *bytes, size_t size, uint64_t seed) {
    struct random random = {seed};
    for (size_t at = 0; at < size; at += sizeof(uint64_t)) {
        uint64_t word = random_next(&random);
        memcpy(bytes + at, &word, MIN_OF(sizeof word, size - at));
    }
}
