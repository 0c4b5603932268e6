/* How long one call can keep a shard from others, in a store of 50 million items.
 *
 * usage: stalls [MILLIONS]
 *
 * Times are this thread's CPU time, so that other processes do not show as stalls. Small requests
 * are timed in batches, as a worker runs them, which overstates each one. */
#include "base/check.h"
#include "store/prefetch.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum {
    BATCH = 32,
    KEY_BYTES = 20,
    VALUE_BYTES = 32,
    ITEM_BYTES = 84,
    LARGE_BYTES = 1 << 20,
    VNODES = 4096,
    HOUR_S = 3600,
    SLOW_MS = 2,
};

struct bench {
    struct store *store;
    struct prefetcher ahead;
    uint64_t now_ms, items, calls, slow_calls;
    bool one_vnode;
    char *value;
    double started_ms, total_ms, worst_ms;
};

static double cpu_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

static void start(struct bench *bench) {
    bench->started_ms = cpu_ms();
}

static void stop(struct bench *bench) {
    double spent_ms = cpu_ms() - bench->started_ms;
    bench->total_ms += spent_ms;
    bench->calls++;
    bench->slow_calls += spent_ms > SLOW_MS;
    bench->worst_ms = MAX_OF(bench->worst_ms, spent_ms);
}

static void report(struct bench *bench, const char *phase) {
    struct store_stats stats;
    store_read_stats(bench->store, bench->now_ms, &stats);
    uint64_t items = stats.pools[POOL_EXPIRING].items + stats.pools[POOL_PERSISTENT].items;
    printf("%-30s %9" PRIu64 " %9" PRIu64 " %9.2f %9.2f %11.1fM\n", phase, bench->calls,
           bench->slow_calls, bench->worst_ms, bench->total_ms / 1e3, (double)items / 1e6);
    (void)fflush(stdout);
    bench->total_ms = bench->worst_ms = 0;
    bench->calls = bench->slow_calls = 0;
}

static struct key make_key(const struct bench *bench, uint64_t number, char text[KEY_BYTES]) {
    memset(text, 'k', KEY_BYTES);
    memcpy(text, &number, sizeof number);
    uint64_t hash = store_hash(bench->store, text, KEY_BYTES);
    uint64_t vnode = bench->one_vnode ? 0 : (hash >> 32) * VNODES >> 32;
    return (struct key){.data = text, .hash = hash, .vnode = (uint16_t)vnode, .size = KEY_BYTES};
}

static void set_batch(struct bench *bench, uint64_t first, uint32_t count, uint32_t value_size) {
    char texts[BATCH][KEY_BYTES];
    struct key keys[BATCH];
    for (uint32_t i = 0; i < count; i++) keys[i] = make_key(bench, first + i, texts[i]);
    start(bench);
    uint32_t turn = bench->ahead.added;
    for (uint32_t i = 0; i < count; i++) prefetch_add(&bench->ahead, bench->store, &keys[i]);
    for (uint32_t i = 0; i < count; i++) {
        prefetch_reach(&bench->ahead, bench->store, turn + i, &keys[i]);
        struct request request = {.key = keys[i],
                                  .op = OP_SET,
                                  .value = bench->value,
                                  .value_size = value_size,
                                  .ttl_s = HOUR_S};
        struct result result;
        store_lock(bench->store, keys[i].vnode);
        store_write(bench->store, &request, bench->now_ms, &result, NULL);
        store_unlock(bench->store, keys[i].vnode);
        CHECK(result.status == STATUS_OK);
    }
    stop(bench);
}

static void fill(struct bench *bench, uint64_t first, uint64_t count) {
    for (uint64_t done = 0; done < count; done += BATCH)
        set_batch(bench, first + done, BATCH, VALUE_BYTES);
}

static void maintain(struct bench *bench) {
    for (bool busy = true; busy;) {
        start(bench);
        busy = store_maintain(bench->store, 0, bench->now_ms) == bench->now_ms;
        stop(bench);
    }
}

static void flush(struct bench *bench) {
    start(bench);
    for (uint32_t vnode = 0; vnode < VNODES; vnode++) {
        store_lock(bench->store, vnode);
        store_flush(bench->store, vnode, bench->now_ms, bench->now_ms);
        store_unlock(bench->store, vnode);
    }
    stop(bench);
}

static void run_phases(struct bench *bench) {
    fill(bench, 0, bench->items);
    report(bench, "fill, as the index grows");
    fill(bench, bench->items, bench->items / 5);
    report(bench, "a fifth more, evicting");
    for (uint64_t i = 0; i < 200; i++) set_batch(bench, ~i, 1, LARGE_BYTES);
    report(bench, "200 values of 1 MiB, evicting");
    bench->now_ms += HOUR_S * UINT64_C(1000);
    maintain(bench);
    report(bench, "all expire at one instant");

    fill(bench, 0, bench->items);
    report(bench, "fill again");
    flush(bench);
    report(bench, "flush_all");
    maintain(bench);
    report(bench, "reclaiming the flushed memory");

    bench->one_vnode = true;
    fill(bench, 0, bench->items);
    report(bench, "fill with one hash tag");
}

int main(int argc, char **argv) {
    char *end = "";
    uint64_t millions = argc > 1 ? strtoull(argv[1], &end, 10) : 50;
    if (argc > 2 || *end || millions < 1 || millions > 1000) {
        (void)fputs("usage: stalls [MILLIONS], from 1 to 1000; each takes 84 MB\n", stderr);
        return 2;
    }
    struct bench bench = {.items = millions * 1000000};
    struct store_config config = {.memory_bytes = bench.items * ITEM_BYTES,
                                  .max_value_bytes = LARGE_BYTES,
                                  .vnodes = VNODES,
                                  .threads = 1,
                                  .persistent_ttl_s = 2 * HOUR_S};
    bench.store = store_create(&config, 0);
    if (!bench.store) {
        (void)fputs("stalls: cannot reserve that much memory\n", stderr);
        return 1;
    }
    bench.value = must_calloc(LARGE_BYTES, 1);
    printf("%-30s %9s %9s %9s %9s %12s\n", "phase", "calls", "over 2 ms", "worst ms", "total s",
           "items after");
    run_phases(&bench);
    store_destroy(bench.store);
    free(bench.value);
    return 0;
}
