/* Many threads on one full store. Meant for ThreadSanitizer too. */
#include "store/shard.h"
#include "tests/unit/store/cache.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { THREADS = 6, STEPS = 4000, KEYS = 3000, COUNTERS = 8, MAX_VALUE_BYTES = 600000 };

/* cmocka's assertions are for the main thread only, so workers use CHECK. */
struct store_user {
    struct cache cache; /* its own view of the shared store */
    pthread_t thread;
    uint32_t index;
    struct random random;
    struct value kept;
    char *buffer;
};

/* Every byte of a value follows from its size. */
static void check_value(struct store_user *worker, struct value value) {
    value_copy(value, worker->buffer);
    CHECK(!value.size || (worker->buffer[0] == (char)value.size &&
                          !memcmp(worker->buffer, worker->buffer + 1, value.size - 1)));
}

static void set_value(struct store_user *worker, const char *key) {
    uint32_t size =
        1 + random_below(&worker->random, MAX_VALUE_BYTES >> random_below(&worker->random, 14));
    memset(worker->buffer, (char)size, size);
    int32_t ttl_s = random_below(&worker->random, 4) ? 3600 : 1;
    CHECK(RUN(&worker->cache, key, .op = OP_SET, .value = worker->buffer, .value_size = size,
              .ttl_s = ttl_s)
              .status == STATUS_OK);
}

/* The value is read and dropped later, without the lock. */
static void keep_value(struct store_user *worker, const char *key) {
    struct cache *cache = &worker->cache;
    check_value(worker, worker->kept);
    blob_drop(worker->kept.blob);
    struct request request = {.key = cache_key(cache, key), .op = OP_GET, .options = REQUEST_VALUE};
    struct result result;
    store_lock(cache->store, request.key.vnode);
    cache_run_locked(cache, &request, &result, NULL);
    worker->kept = value_keep(result.value);
    store_unlock(cache->store, request.key.vnode);
    load_drop(request.load);
}

static void look_after(struct store_user *worker) {
    struct hot_key hottest;
    store_maintain(worker->cache.store, worker->index, worker->cache.now_ms);
    store_read_hot_keys(worker->cache.store, &hottest, 1);
    CHECK(cache_stats(&worker->cache).allocated_bytes <= worker->cache.config.memory_bytes);
}

/* Jobs run on threads of their own, one after another. */
struct job_runner {
    struct store *store;
    pthread_t thread;
    bool is_running;
};

static void *run_job(void *store) {
    store_run_job(store);
    return NULL;
}

static void await_job(struct job_runner *runner) {
    if (!runner->is_running) return;
    CHECK(pthread_join(runner->thread, NULL) == 0);
    store_finish_job(runner->store);
    runner->is_running = false;
}

static void start_job(void *context) {
    struct job_runner *runner = context;
    CHECK(!runner->is_running);
    runner->is_running = true;
    CHECK(pthread_create(&runner->thread, NULL, run_job, runner->store) == 0);
}

/* The job that it starts runs beside the thread's next request. */
static void keep_packing(struct cache *cache) {
    await_job(cache->config.job_context);
    for (int step = 0; step < 4; step++) store_maintain(cache->store, 0, cache->now_ms);
}

static void *work(void *context) {
    struct store_user *worker = context;
    struct cache *cache = &worker->cache;
    for (uint32_t step = 0; step < STEPS; step++) {
        cache->one_vnode = false;
        CHECK(RUN(cache, cache_name(cache, 'c', step % COUNTERS), .op = OP_INCR,
                  .options = REQUEST_VIVIFY, .delta = 1, .initial = 1)
                  .status == STATUS_OK);

        /* A burst at one vnode makes its shard take memory from the others, and then lose it. */
        cache->one_vnode = step / 500 % 4 == 2;
        const char *key = cache_name(cache, 'k', random_below(&worker->random, KEYS));
        if (step % 2)
            set_value(worker, key);
        else
            keep_value(worker, key);
        if (step % 200 == 0) look_after(worker);
        if (cache->config.compression && !worker->index) keep_packing(cache);
        cache->now_ms += 3;
    }
    blob_drop(worker->kept.blob);
    return NULL;
}

static void run_workers(struct cache *cache) {
    struct store_user workers[THREADS];
    for (uint32_t i = 0; i < THREADS; i++) {
        workers[i] = (struct store_user){
            .cache = *cache, .index = i, .random = {i}, .buffer = must_calloc(MAX_VALUE_BYTES, 1)};
        assert_int_equal(pthread_create(&workers[i].thread, NULL, work, &workers[i]), 0);
    }
    for (uint32_t i = 0; i < THREADS; i++) {
        assert_int_equal(pthread_join(workers[i].thread, NULL), 0);
        free(workers[i].buffer);
    }
    cache->now_ms = workers[0].cache.now_ms;
    for (uint32_t i = 0; i < COUNTERS; i++)
        assert_int_equal(RUN(cache, cache_name(cache, 'c', i), .op = OP_INCR).number,
                         THREADS * STEPS / COUNTERS);
}

TEST(values_stay_whole_and_no_increment_is_lost) {
    struct cache *cache = CACHE_OPEN(.memory_bytes = MIB(64), .threads = THREADS);
    run_workers(cache);
    assert_true(cache_stats(cache).pools[POOL_EXPIRING].evictions > 0);
    cache_close(cache);
}

/* Memory is short from the start, so that thread 0 packs however the threads are scheduled. */
TEST(so_they_do_while_items_are_packed) {
    struct job_runner runner = {0};
    struct cache *cache =
        CACHE_OPEN(.memory_bytes = MIB(64), .threads = THREADS, .compression = COMPRESSION_ON,
                   .start_job = start_job, .job_context = &runner);
    runner.store = cache->store;
    cache_fill(cache, (struct key_range){'f', 0, 1000, KIB(64), 3600});
    run_workers(cache);
    await_job(&runner);
    assert_true(cache_stats(cache).packed_items > 0);
    cache->store->config.start_job = NULL;
    cache_close(cache);
}

struct rival {
    struct store *store;
    pthread_barrier_t *both_locked;
    struct request request;
    struct result result;
};

static void *write_with_both_locked(void *context) {
    struct rival *rival = context;
    store_lock(rival->store, rival->request.key.vnode);
    pthread_barrier_wait(rival->both_locked);
    store_write(rival->store, &rival->request, 0, &rival->result, NULL);
    store_unlock(rival->store, rival->request.key.vnode);
    return NULL;
}

/* Neither shard has anything that may be evicted, so each thread must search the other's. */
TEST(threads_that_need_each_others_shard_do_not_deadlock) {
    struct cache *cache =
        CACHE_OPEN(.memory_bytes = MIB(32), .vnodes = 2, .threads = 2, .persistent_share = 100);
    cache_fill(cache, (struct key_range){'p', 0, 20000, 2000, TTL_FOREVER});
    pthread_barrier_t both_locked;
    pthread_barrier_init(&both_locked, NULL, 2);
    struct rival rivals[2];
    pthread_t threads[2];
    for (uint16_t i = 0; i < 2; i++) {
        rivals[i] =
            (struct rival){.store = cache->store,
                           .both_locked = &both_locked,
                           .request = {.key = cache_key(cache, "k"), .op = OP_SET, .ttl_s = 9}};
        rivals[i].request.key.vnode = i;
        assert_int_equal(pthread_create(&threads[i], NULL, write_with_both_locked, &rivals[i]), 0);
    }
    for (int i = 0; i < 2; i++) {
        assert_int_equal(pthread_join(threads[i], NULL), 0);
        assert_int_equal(rivals[i].result.status, STATUS_NO_MEMORY);
    }
    pthread_barrier_destroy(&both_locked);
    cache_close(cache);
}

static void *read_stats(void *context) {
    static struct store_stats stats;
    stats = cache_stats(context);
    return &stats;
}

/* The deadline is reached only if the reader waits for the lock. */
TEST(reading_stats_does_not_wait_for_a_locked_shard) {
    struct cache *cache = CACHE_OPEN(.threads = 2);
    cache_fill(cache, (struct key_range){'k', 0, 1000, 10, 0});
    assert_int_equal(cache_read_through(cache, (struct key_range){'k', 0, 300, 10, 0}), 300);
    store_lock(cache->store, 0);
    pthread_t reader;
    assert_int_equal(pthread_create(&reader, NULL, read_stats, cache), 0);
    void *answer = NULL;
    int error =
        pthread_timedjoin_np(reader, &answer, &(struct timespec){.tv_sec = time(NULL) + 20});
    store_unlock(cache->store, 0);
    if (error) pthread_join(reader, &answer);
    assert_int_equal(error, 0);

    const struct store_stats *stats = answer;
    assert_int_equal(stats->pools[POOL_PERSISTENT].items, 1000);
    assert_int_equal(stats->pools[POOL_PERSISTENT].hits, 300);
    assert_int_equal(stats->total_items, 1000);
    cache_close(cache);
}

TEST(stats_leave_out_a_delayed_flush_that_no_thread_has_run_yet) {
    struct cache *cache = CACHE_OPEN(.threads = 2);
    cache_fill(cache, (struct key_range){'k', 0, 1000, 10, 0});
    store_lock(cache->store, 0);
    uint64_t flushed = store_count_items(cache->store, 0);
    store_flush(cache->store, 0, cache->now_ms + 5000, cache->now_ms);
    store_unlock(cache->store, 0);
    assert_true(flushed > 0);

    cache->now_ms += 4999;
    assert_int_equal(cache_stats(cache).pools[POOL_PERSISTENT].items, 1000);
    cache->now_ms++;
    struct pool_stats due = cache_stats(cache).pools[POOL_PERSISTENT];
    assert_int_equal(due.items, 1000 - flushed);
    cache_wait(cache, 0);
    assert_int_equal(cache_stats(cache).pools[POOL_PERSISTENT].items, due.items);
    assert_int_equal(cache_stats(cache).pools[POOL_PERSISTENT].bytes, due.bytes);
    cache_close(cache);
}

struct log_watch {
    const struct store *store;
    uint32_t lines;
};

static void expect_no_lock(void *context, enum log_level level, const char *line) {
    (void)level, (void)line;
    struct log_watch *watch = context;
    for (uint32_t i = 0; i < watch->store->shard_count; i++)
        assert_false(watch->store->shards[i].locked);
    watch->lines++;
}

TEST(the_store_logs_with_no_shard_locked) {
    struct log_watch watch = {0};
    struct cache *cache =
        CACHE_OPEN(.memory_bytes = MIB(1), .threads = 2, .logger = {expect_no_lock, &watch});
    watch.store = cache->store;
    cache_fill(cache, (struct key_range){'p', 0, 2000, 1000, TTL_FOREVER});
    cache_wait(cache, 60000);
    assert_int_equal(watch.lines, 1);
    cache_close(cache);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(values_stay_whole_and_no_increment_is_lost),
        cmocka_unit_test(so_they_do_while_items_are_packed),
        cmocka_unit_test(threads_that_need_each_others_shard_do_not_deadlock),
        cmocka_unit_test(reading_stats_does_not_wait_for_a_locked_shard),
        cmocka_unit_test(stats_leave_out_a_delayed_flush_that_no_thread_has_run_yet),
        cmocka_unit_test(the_store_logs_with_no_shard_locked),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
