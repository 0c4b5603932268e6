/* Threads share a store whose disk is served by another, while it is cleaned, scanned and flushed.
 */
#include "tests/unit/store/cache.h"

#include <sched.h>
#include <stdlib.h>

enum { THREADS = 3, VNODES = 16, KEYS = 2500, STEPS = 6000, MAX_VALUE_BYTES = 60000 };

struct shared {
    struct cache *cache;
    _Atomic uint64_t now_ms;
    atomic_bool is_over;
};

/* It alone writes the keys whose numbers leave its index as their remainder. */
struct client {
    struct shared *shared;
    struct store *store;
    uint32_t index;
    struct random random;
    uint32_t flags[KEYS]; /* of its own keys' last values, or 0 */
    uint64_t hits, scanned;
    struct value kept; /* a reply that is still being sent */
    uint32_t kept_flags;
    char value[MAX_VALUE_BYTES], expected[MAX_VALUE_BYTES];
};

/* An item's flags say what its value is. */
static uint32_t size_for(uint32_t flags) {
    return flags % (flags % 4 ? MAX_VALUE_BYTES : 300);
}

static void check_value(struct client *client, struct value value, uint32_t flags) {
    fill_with_pattern(client->expected, size_for(flags), flags);
    CHECK(value_equals(value, client->expected, size_for(flags)));
}

/* Now and then it gives up at once, as on a disk that hangs. */
static void await_load(struct client *client, struct load *load) {
    if (load_start(load, client->store, client->index)) return;
    if (load->pauses) sched_yield();
    bool is_patient = !load->pauses && random_below(&client->random, 200);
    while (is_patient && !load_is_ready(load)) sched_yield();
    load_finish(load);
}

/* Returns with the lock held. */
static struct result run(struct client *client, struct request *request) {
    for (struct result result;;) {
        store_lock(client->store, request->key.vnode);
        if (request_is_read(request))
            store_read(client->store, request, client->shared->now_ms, &result);
        else
            store_write(client->store, request, client->shared->now_ms, &result, NULL);
        if (result.status != STATUS_PARKED) return result;
        store_unlock(client->store, request->key.vnode);
        load_drop(request->load);
        await_load(client, request->load = result.load);
    }
}

static void release_kept(struct client *client) {
    if (client->kept.blob) check_value(client, client->kept, client->kept_flags);
    blob_drop(client->kept.blob);
    client->kept = (struct value){0};
}

static void ask(struct client *client) {
    uint32_t number = random_below(&client->random, random_below(&client->random, 5) ? KEYS : 30);
    bool is_own = number % THREADS == client->index;
    char name[] = {'k', (char)('0' + (number / 64)), (char)('0' + (number % 64)), 0};
    struct request request = {
        .key = cache_key(client->shared->cache, name), .op = OP_GET, .options = REQUEST_VALUE};
    uint32_t draw = random_below(&client->random, 20);
    if (is_own && draw < 17) {
        uint32_t flags = client->flags[number] = 1 + random_below(&client->random, INT32_MAX);
        fill_with_pattern(client->value, size_for(flags), flags);
        request =
            (struct request){request.key, client->value, size_for(flags),
                             flags,       .op = OP_SET,  .ttl_s = draw % 2 ? TTL_FOREVER : 1000};
    } else if (is_own && draw == 17) {
        request = (struct request){request.key, .op = OP_DELETE};
        client->flags[number] = 0;
    } else if (draw == 18) {
        request.options |= REQUEST_TOUCH;
    }
    release_kept(client);
    struct result result = run(client, &request);
    if (result.marks & RESULT_BYTES) {
        CHECK(!is_own || result.flags == client->flags[number]);
        client->kept = value_keep(result.value);
        client->kept_flags = result.flags;
        client->hits++;
    }
    store_unlock(client->store, request.key.vnode);
    load_drop(request.load);
}

static void check_scanned(void *context, const struct record *record) {
    struct client *client = context;
    check_value(client, record->value, record->flags);
    client->scanned++;
}

static void scan_or_flush(struct client *client) {
    uint32_t vnode = random_below(&client->random, VNODES);
    struct scan scan = {.each = check_scanned, .context = client};
    for (bool has_more = true; has_more;) {
        store_lock(client->store, vnode);
        has_more = store_scan(client->store, vnode, &scan, client->shared->now_ms);
        if (!has_more && !vnode) store_flush(client->store, vnode, 0, client->shared->now_ms);
        store_unlock(client->store, vnode);
        if (scan.load) await_load(client, scan.load);
    }
}

/* How soon that is depends on how often the disk's thread gets a core. */
static bool has_used_the_disk(const struct client *client) {
    struct store_stats stats;
    store_read_stats(client->store, client->shared->now_ms, &stats);
    return stats.disk.counters[DISK_RECORDS_READ] && stats.disk.counters[DISK_SEGMENTS_EVICTED];
}

static void *run_client(void *context) {
    struct client *client = context;
    for (uint32_t step = 1; step <= STEPS || !has_used_the_disk(client); step++) {
        ask(client);
        if (step % 1000 == 0) scan_or_flush(client);
        uint64_t now_ms = client->shared->now_ms += step % 4 == 0;
        store_maintain(client->store, client->index, now_ms);
        struct store_stats stats;
        if (step % 100 == 0) store_read_stats(client->store, now_ms, &stats);
    }
    release_kept(client);
    return NULL;
}

static void *serve_disk(void *context) {
    struct shared *shared = context;
    for (; !shared->is_over; sched_yield()) ram_disk_run(shared->cache->disk);
    return NULL;
}

TEST(threads_share_a_disk_tier) {
    struct cache *cache = CACHE_OPEN(.memory_bytes = MIB(32), .threads = THREADS, .vnodes = VNODES,
                                     .disk = {.file_count = 2, .file_bytes = {MIB(8), MIB(8)}});
    cache->disk->defers_reads = true;
    struct shared shared = {cache, cache->now_ms, false};
    struct client *clients = must_calloc(THREADS, sizeof *clients);
    pthread_t threads[THREADS + 1];
    assert_int_equal(pthread_create(&threads[THREADS], NULL, serve_disk, &shared), 0);
    for (uint32_t i = 0; i < THREADS; i++) {
        clients[i] = (struct client){&shared, cache->store, i, .random = {i}};
        assert_int_equal(pthread_create(&threads[i], NULL, run_client, &clients[i]), 0);
    }
    for (uint32_t i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
    shared.is_over = true;
    pthread_join(threads[THREADS], NULL);
    for (uint32_t i = 0; i < THREADS; i++) assert_true(clients[i].hits && clients[i].scanned);
    cache->now_ms = shared.now_ms;
    struct disk_stats disk = cache_stats(cache).disk;
    assert_int_equal(disk.counters[DISK_BAD_RECORDS], 0);
    free(clients);
    cache_close(cache);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(threads_share_a_disk_tier),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
