/* What a disk tier keeps, what it costs, and what is left when it fails. */
#include "store/disk/disk.h"
#include "store/timers.h"
#include "tests/unit/store/cache.h"

#include <stdio.h>

enum { HOUR_S = 3600, ALL_FILES = 0xffff };

static struct cache *open_with_disk(uint64_t memory_bytes, uint32_t files, uint64_t file_bytes) {
    struct store_config config = {
        .memory_bytes = memory_bytes, .vnodes = 16, .disk.file_count = files};
    for (uint32_t i = 0; i < files; i++) config.disk.file_bytes[i] = file_bytes;
    return cache_open(config);
}

static uint64_t count(const struct cache *cache, enum disk_counter counter) {
    return cache_stats(cache).disk.counters[counter];
}

static uint64_t count_evictions(const struct cache *cache) {
    struct store_stats stats = cache_stats(cache);
    return stats.pools[POOL_EXPIRING].evictions + stats.pools[POOL_PERSISTENT].evictions;
}

static struct key_range part_of(struct key_range range, uint32_t first, uint32_t count) {
    range.first = first;
    range.count = count;
    return range;
}

/* With a moment for the cleaner after each 128th of the disk. */
static void fill(struct cache *cache, struct key_range range) {
    uint64_t step_bytes = MIN_OF(disk_config_count_bytes(&cache->config.disk) / 128, MIB(1));
    uint32_t step = (uint32_t)MIN_OF((step_bytes / (range.value_size + 50)) + 1, 200);
    for (uint32_t done = 0; done < range.count; done += step) {
        cache_fill(cache, part_of(range, range.first + done, MIN_OF(step, range.count - done)));
        cache_wait(cache, 5);
    }
}

static uint32_t count_on_disk(struct cache *cache, struct key_range range) {
    uint32_t total = 0;
    for (uint32_t i = 0; i < range.count; i++)
        total += cache_is_on_disk(cache, cache_name(cache, range.family, range.first + i));
    return total;
}

/* Returns how many hit. */
static uint32_t get_all(struct cache *cache, struct key_range range) {
    uint32_t hits = 0;
    for (uint32_t i = 0; i < range.count; i++)
        hits += RUN(cache, cache_name(cache, range.family, range.first + i), .op = OP_GET,
                    .options = REQUEST_VALUE)
                    .status == STATUS_OK;
    return hits;
}

static void write_out(struct cache *cache) {
    while (!store_flush_disk(cache->store)) ram_disk_run(cache->disk);
}

/* A few of its 16 or more segments are always free, and so is the end of each. */
TEST(nothing_is_evicted_while_the_files_have_room) {
    static const uint32_t sizes[] = {150, 1000, 30000};
    for (size_t i = 0; i < 2 * COUNT_OF(sizes); i++) {
        uint32_t files = 1 + (i % 2);
        struct cache *cache = open_with_disk(MIB(2), files, MIB(8) / files);
        struct key_range all = {'k', 0, MIB(8) / 3 * 2 / (sizes[i / 2] + 50), sizes[i / 2],
                                i % 2 ? HOUR_S : 0};
        fill(cache, all);
        assert_int_equal(count_evictions(cache), 0);
        assert_int_equal(count(cache, DISK_RECORDS_MOVED), 0);
        assert_int_equal(get_all(cache, all), all.count);
        cache_close(cache);
    }
}

/* Such items leave many pages before any is empty, and meanwhile their stubs need new ones. */
TEST(nothing_is_evicted_among_small_items_of_many_sizes) {
    struct cache *cache = open_with_disk(MIB(4), 1, MIB(64));
    struct random random = {1};
    for (uint32_t i = 0; i < 60000; i++)
        cache_fill(cache, (struct key_range){'k', i, 1, random_below(&random, 500), HOUR_S});
    assert_int_equal(count_evictions(cache), 0);
    cache_close(cache);
}

TEST(no_write_moves_a_whole_memory_of_items_that_are_as_small_as_stubs) {
    struct cache *cache = open_with_disk(MIB(1), 1, MIB(64));
    for (unsigned i = 0; i < 30000; i++) {
        char key[8];
        (void)snprintf(key, sizeof key, "%u", i);
        uint64_t before = count(cache, DISK_RECORDS_WRITTEN);
        assert_int_equal(RUN(cache, key, .op = OP_SET, .value = "1", .ttl_s = HOUR_S).status,
                         STATUS_OK);
        assert_in_range(count(cache, DISK_RECORDS_WRITTEN) - before, 0, 10000);
    }
    assert_true(count(cache, DISK_RECORDS_WRITTEN) > 0);
    cache_close(cache);
}

TEST(writes_wait_for_a_disk_that_is_behind_but_only_briefly) {
    struct cache *cache = open_with_disk(MIB(1), 1, MIB(16));
    cache->outruns_disk = true;
    cache_fill(cache, (struct key_range){'k', 0, 8000, 1000, HOUR_S});
    assert_true(cache->parkings > 0);
    assert_int_equal(count_evictions(cache), 0);

    cache->disk->hanging = ALL_FILES;
    for (uint32_t i = 0; i < 1500; i++) {
        cache->parkings = 0;
        cache_fill(cache, (struct key_range){'h', i, 1, 1000, HOUR_S});
    }
    assert_int_equal(cache->parkings * SPILL_PAUSE_MS, SPILL_MOST_PAUSES_MS);
    cache_wait(cache, 2ULL * DISK_LAG_MS);
    cache->parkings = 0;
    cache_fill(cache, (struct key_range){'l', 0, 1500, 1000, HOUR_S});
    assert_int_equal(cache->parkings, 0);
    cache->disk->hanging = 0;
    cache_close(cache);
}

TEST(a_touch_in_the_last_seconds_sends_an_item_on_disk_whole) {
    struct cache *cache = open_with_disk(KIB(256), 1, MIB(16));
    RUN(cache, "k", .op = OP_SET, .value = "value", .flags = 7, .ttl_s = 2);
    cache_fill(cache, (struct key_range){'f', 0, 2000, 1000, HOUR_S});
    cache->copy = CACHE_OPEN(.vnodes = cache->config.vnodes);
    cache->parkings = 0;
    RUN(cache, "k", .op = OP_GET, .options = REQUEST_TOUCH, .ttl_s = HOUR_S);
    assert_int_equal(cache->parkings, 1);
    assert_int_equal(cache->resends, 0);
    assert_string_equal(cache_get(cache->copy, "k"), "value");
    assert_int_equal(RUN(cache->copy, "k", .op = OP_GET).flags, 7);
    cache_close(cache);
}

TEST(records_lie_anywhere_in_the_largest_files) {
    struct cache *cache = open_with_disk(KIB(256), DISK_MAX_FILES, DISK_MAX_FILE_BYTES);
    struct key_range all = {'k', 0, 300, 5000, HOUR_S};
    cache_fill(cache, all);
    write_out(cache);
    assert_int_equal(get_all(cache, all), all.count);
    assert_true(cache->disk->reads > 200);
    cache_close(cache);
}

TEST(a_hit_costs_one_read_and_a_miss_or_a_blind_write_none) {
    struct cache *cache = open_with_disk(MIB(1), 1, MIB(32));
    struct key_range all = {'k', 0, 2000, 4000, HOUR_S};
    fill(cache, all);
    write_out(cache);
    assert_int_equal(get_all(cache, (struct key_range){.family = 'x', .count = 100000}), 0);
    assert_int_equal(cache->disk->reads, 0);
    uint32_t on_disk = count_on_disk(cache, all);
    assert_true(on_disk > 1700);
    assert_int_equal(get_all(cache, all), all.count);
    assert_int_equal(cache->disk->reads, on_disk);
    assert_true(cache->disk->read_bytes < on_disk * UINT64_C(4200));

    uint64_t read_bytes = cache->disk->read_bytes;
    assert_int_equal(cache_count(cache, all), all.count); /* which needs no value */
    assert_true(cache->disk->read_bytes - read_bytes < on_disk * UINT64_C(300));
    uint64_t reads = cache->disk->reads;
    fill(cache, part_of(all, 0, 500));
    for (uint32_t i = 500; i < 1000; i++) {
        struct request request = {.op = i % 2 ? OP_DELETE : OP_REPLACE};
        assert_int_equal(cache_run(cache, cache_name(cache, 'k', i), request).status, STATUS_OK);
    }
    assert_int_equal(cache->disk->reads, reads);
    cache_close(cache);
}

/* Its share of the index, which is fuller at some sizes than at others, and of the stubs' pages. */
TEST(an_item_on_disk_takes_at_most_40_bytes_of_memory) {
    for (uint32_t items = 130000; items <= 160000; items += 30000) {
        struct cache *cache = open_with_disk(MIB(8), 1, MIB(64));
        fill(cache, (struct key_range){'k', 0, items, 200, HOUR_S});
        double index_bytes = (double)cache_stats(cache).index_bytes / items;
        for (uint32_t i = 0; i < items; i++)
            if (!cache_is_on_disk(cache, cache_name(cache, 'k', i)))
                RUN(cache, cache->key, .op = OP_DELETE);
        struct store_stats stats = cache_stats(cache);
        double stub_bytes =
            (double)(stats.allocated_bytes - stats.index_bytes) / (double)stats.disk.records;
        assert_true(stub_bytes + index_bytes <= 40);
        assert_true(stats.disk.records > items / 2);
        cache_close(cache);
    }
}

/* Sets keys at random, and gets some. Returns the percentage that the disk wrote of what was set.
 */
static uint64_t churn(struct cache *cache, struct key_range keys, uint32_t sets,
                      uint32_t gets_each) {
    struct random random = {keys.count + sets};
    uint64_t before = cache->disk->written_bytes;
    for (uint32_t i = 0; i < sets; i++) {
        cache_fill(cache, part_of(keys, random_below(&random, keys.count), 1));
        for (uint32_t j = 0; j < gets_each; j++)
            get_all(cache, part_of(keys, random_below(&random, keys.count), 1));
        if (i % 32 == 0) cache_wait(cache, 5);
    }
    return (cache->disk->written_bytes - before) * 100 / sets /
           disk_record_bytes(20, keys.value_size);
}

TEST(a_full_disk_writes_under_two_bytes_for_each_that_is_stored) {
    static const uint32_t key_counts[] = {3000, 4500, 6000, 1000000};
    for (size_t i = 0; i < 2 * COUNT_OF(key_counts); i++) {
        struct cache *cache = open_with_disk(MIB(1), 1, MIB(8));
        struct key_range keys = {'k', 0, key_counts[i / 2], 1000, HOUR_S};
        churn(cache, keys, 12000, 0);
        uint64_t percent = churn(cache, keys, 15000, i % 2 ? 3 : 0);
        assert_in_range(percent, 50, 199);
        assert_int_equal(count(cache, DISK_RECORDS_LOST), 0);
        if (keys.count <= 3000) assert_int_equal(count_evictions(cache), 0);
        cache_close(cache);
    }
}

/* A segment ends early if its records are many. That must not be taken for dead space. */
TEST(small_items_beside_large_ones_are_not_compacted_for_ever) {
    struct cache *cache = open_with_disk(MIB(1), 1, MIB(16));
    fill(cache, (struct key_range){'s', 0, 15000, 20, HOUR_S});
    struct key_range large = {'l', 0, 3000, 10000, HOUR_S};
    fill(cache, large);
    assert_true(count(cache, DISK_RECORDS_MOVED) < 1000);
    assert_int_equal(cache_count(cache, part_of(large, 2500, 500)), 500);
    cache_close(cache);
}

TEST(the_pools_shares_cover_the_disk) {
    struct key_range lasting = {'p', 0, 3000, 1000, TTL_FOREVER};
    struct key_range flood = {'e', 0, 40000, 1000, HOUR_S};
    struct cache *cache = open_with_disk(MIB(1), 1, MIB(8));
    fill(cache, lasting);
    fill(cache, flood);
    assert_int_equal(cache_count(cache, lasting), lasting.count);
    assert_true(cache_count(cache, flood) > 2500);

    /* Beyond their share they give way, and take the room that others leave. */
    cache_flush(cache, cache->now_ms);
    lasting.count = 20000;
    fill(cache, lasting);
    assert_true(cache_count(cache, lasting) > 5500);
    fill(cache, flood);
    assert_in_range(cache_count(cache, lasting), 3500, 4800);
    cache_close(cache);
}

TEST(evictions_from_a_disk_are_overflows_only_beyond_the_share) {
    for (uint32_t share = 50; share <= 100; share += 50) {
        struct cache *cache = CACHE_OPEN(.memory_bytes = MIB(1), .persistent_share = share,
                                         .disk = {.file_count = 1, .file_bytes = {MIB(4)}});
        fill(cache, (struct key_range){'p', 0, 8000, 1000, TTL_FOREVER});
        assert_true(count_evictions(cache) > 2000);
        assert_int_equal(cache_stats(cache).persistent_overflows > 0, share < 100);
        cache_close(cache);
    }
}

TEST(an_item_that_is_made_persistent_on_disk_outlasts_its_segment) {
    struct cache *cache = open_with_disk(MIB(1), 1, MIB(8));
    fill(cache, (struct key_range){'p', 0, 3000, 1000, HOUR_S});
    for (uint32_t i = 0; i < 1000; i++)
        RUN(cache, cache_name(cache, 'p', i), .op = OP_GET, .options = REQUEST_TOUCH);
    fill(cache, (struct key_range){'e', 0, 30000, 1000, HOUR_S});
    assert_int_equal(cache_count(cache, (struct key_range){.family = 'p', .count = 3000}), 1000);
    cache_close(cache);
}

TEST(memory_that_is_crowded_with_stubs_keeps_the_newest_and_the_pools) {
    struct cache *cache = open_with_disk(MIB(1), 1, MIB(64));
    struct key_range lasting = {'p', 0, 5000, 100, TTL_FOREVER};
    struct key_range flood = {'e', 0, 100000, 100, HOUR_S};
    fill(cache, lasting);
    fill(cache, flood);
    struct store_stats stats = cache_stats(cache);
    assert_true(stats.disk.records > MIB(1) / 55);
    assert_int_equal(cache_count(cache, lasting), lasting.count);
    assert_int_equal(cache_count(cache, part_of(flood, 95000, 5000)), 5000);
    assert_int_equal(cache_count(cache, part_of(flood, 0, 50000)), 0);
    fill(cache, (struct key_range){'l', 0, 10, KIB(200), HOUR_S}); /* each must be stored */
    cache_close(cache);
}

TEST(hot_items_return_to_memory_and_a_scan_brings_back_few) {
    struct cache *cache = open_with_disk(MIB(1), 1, MIB(32));
    struct key_range all = {'k', 0, 10000, 1000, HOUR_S};
    struct key_range hot = part_of(all, 0, 300);
    fill(cache, all);
    assert_true(count_on_disk(cache, hot) > 250);
    for (int round = 0; round < 30; round++) get_all(cache, hot);
    assert_int_equal(count_on_disk(cache, hot), 0);

    uint64_t written = count(cache, DISK_RECORDS_WRITTEN);
    for (uint32_t first = 0; first < 10 * all.count; first += 1000) {
        get_all(cache, part_of(all, first % all.count, 1000));
        get_all(cache, hot);
        cache_wait(cache, 5);
    }
    assert_in_range(count(cache, DISK_RECORDS_WRITTEN) - written, 0, all.count / 10);
    assert_int_equal(count_on_disk(cache, hot), 0);
    assert_int_equal(count_evictions(cache), 0);
    cache_close(cache);
}

TEST(reads_evict_nothing_while_the_disk_takes_no_writes) {
    struct cache *cache = open_with_disk(MIB(1), 1, MIB(32));
    struct key_range all = {'k', 0, 3000, 1000, HOUR_S};
    fill(cache, all);
    cache->disk->failing_writes = ALL_FILES;
    write_out(cache);
    for (int round = 0; round < 6; round++) {
        assert_int_equal(get_all(cache, part_of(all, 0, 300)), 300);
        cache_wait(cache, 5);
    }
    assert_true(count(cache, DISK_ERRORS) > 0);
    assert_int_equal(count_evictions(cache), 0);
    cache_close(cache);
}

TEST(reads_evict_no_item_that_is_too_small_for_the_disk) {
    struct cache *cache =
        CACHE_OPEN(.memory_bytes = MIB(1),
                   .disk = {.file_count = 1, .file_bytes = {MIB(32)}, .min_item_bytes = 500});
    struct key_range large = {'l', 0, 1500, 1000, HOUR_S};
    fill(cache, large);
    fill(cache, (struct key_range){'s', 0, 10000, 100, HOUR_S});
    uint64_t evictions = count_evictions(cache);
    for (int round = 0; round < 6; round++)
        assert_int_equal(get_all(cache, part_of(large, 0, 300)), 300);
    assert_int_equal(count_evictions(cache), evictions);
    cache_close(cache);
}

TEST(an_item_that_has_been_read_outlasts_its_segment) {
    struct cache *cache = open_with_disk(MIB(1), 1, MIB(8));
    struct key_range all = {'k', 0, 30000, 1000, HOUR_S};
    for (uint32_t first = 0; first < all.count; first += 2000) {
        fill(cache, part_of(all, first, 2000));
        assert_int_equal(get_all(cache, part_of(all, 0, 100)), 100);
    }
    assert_int_equal(cache_count(cache, part_of(all, 100, 10000)), 0);
    cache_close(cache);
}

TEST(what_is_written_after_a_failed_write_can_be_read) {
    struct cache *cache = open_with_disk(MIB(1), 1, MIB(64));
    fill(cache, (struct key_range){'k', 0, 1200, 1000, HOUR_S});
    cache->disk->failing_writes = ALL_FILES;
    write_out(cache);
    cache->disk->failing_writes = 0;
    cache_wait(cache, DISK_REST_MS + 1000);
    struct key_range later = {'l', 0, 3000, 1000, HOUR_S};
    fill(cache, later);
    write_out(cache);
    assert_int_equal(get_all(cache, later), later.count);
    cache_close(cache);
}

TEST(the_other_files_take_over_from_one_that_fails_or_hangs) {
    for (int hangs = 0; hangs < 2; hangs++) {
        struct cache *cache = open_with_disk(MIB(1), 3, MIB(8));
        struct ram_disk *disk = cache->disk;
        struct key_range before = {'b', 0, 6000, 1000, HOUR_S};
        fill(cache, before);
        *(hangs ? &disk->hanging : &disk->failing_writes) = disk->failing_reads = 2;
        assert_in_range(get_all(cache, before), 3500, 5200);

        /* The file is tried again now and then, at the cost of what is then buffered. */
        struct key_range flood = {'f', 0, 3000, 1000, HOUR_S};
        for (; flood.first < 60000; flood.first += flood.count) {
            fill(cache, flood);
            cache_wait(cache, 1000);
        }
        assert_int_equal(cache_stats(cache).disk.troubled_files, 1);
        uint32_t hits = get_all(cache, part_of(flood, 54000, 6000));
        assert_true(hits > 5000);

        disk->hanging = disk->failing_writes = disk->failing_reads = 0;
        cache_wait(cache, 3ULL * DISK_REST_MS);
        assert_int_equal(cache_stats(cache).disk.troubled_files, 0);
        struct key_range after = {'a', 0, 15000, 1000, HOUR_S};
        fill(cache, after);
        assert_int_equal(get_all(cache, after), after.count);
        cache_close(cache);
    }
}

TEST(what_the_disk_cannot_take_is_evicted) {
    struct cache *cache =
        CACHE_OPEN(.memory_bytes = MIB(2),
                   .disk = {.file_count = 1, .file_bytes = {MIB(2)}, .min_item_bytes = 500});
    fill(cache, (struct key_range){'s', 0, 10000, 479, HOUR_S});
    fill(cache, (struct key_range){'l', 0, 40, KIB(128), HOUR_S}); /* the size of a segment */
    assert_int_equal(count(cache, DISK_RECORDS_WRITTEN), 0);
    struct key_range fitting = {'k', 0, 4000, 480, HOUR_S};
    fill(cache, fitting);
    assert_true(count(cache, DISK_RECORDS_WRITTEN) > 0);
    assert_int_equal(cache_count(cache, fitting), fitting.count);
    cache_close(cache);
}

TEST(a_scan_carries_the_items_on_disk_to_another_disk) {
    struct cache *from = open_with_disk(MIB(1), 1, MIB(32));
    struct cache *to = open_with_disk(MIB(1), 2, MIB(16));
    struct key_range all = {'k', 0, 10000, 1000, HOUR_S};
    fill(from, all);
    to->now_ms = from->now_ms;
    cache_refill(from, to);
    assert_int_equal(get_all(to, all), all.count);
    cache_close(from);
    cache_close(to);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(nothing_is_evicted_while_the_files_have_room),
        cmocka_unit_test(nothing_is_evicted_among_small_items_of_many_sizes),
        cmocka_unit_test(no_write_moves_a_whole_memory_of_items_that_are_as_small_as_stubs),
        cmocka_unit_test(writes_wait_for_a_disk_that_is_behind_but_only_briefly),
        cmocka_unit_test(a_touch_in_the_last_seconds_sends_an_item_on_disk_whole),
        cmocka_unit_test(records_lie_anywhere_in_the_largest_files),
        cmocka_unit_test(a_hit_costs_one_read_and_a_miss_or_a_blind_write_none),
        cmocka_unit_test(an_item_on_disk_takes_at_most_40_bytes_of_memory),
        cmocka_unit_test(a_full_disk_writes_under_two_bytes_for_each_that_is_stored),
        cmocka_unit_test(small_items_beside_large_ones_are_not_compacted_for_ever),
        cmocka_unit_test(the_pools_shares_cover_the_disk),
        cmocka_unit_test(evictions_from_a_disk_are_overflows_only_beyond_the_share),
        cmocka_unit_test(an_item_that_is_made_persistent_on_disk_outlasts_its_segment),
        cmocka_unit_test(memory_that_is_crowded_with_stubs_keeps_the_newest_and_the_pools),
        cmocka_unit_test(hot_items_return_to_memory_and_a_scan_brings_back_few),
        cmocka_unit_test(reads_evict_nothing_while_the_disk_takes_no_writes),
        cmocka_unit_test(reads_evict_no_item_that_is_too_small_for_the_disk),
        cmocka_unit_test(an_item_that_has_been_read_outlasts_its_segment),
        cmocka_unit_test(what_is_written_after_a_failed_write_can_be_read),
        cmocka_unit_test(the_other_files_take_over_from_one_that_fails_or_hangs),
        cmocka_unit_test(what_the_disk_cannot_take_is_evicted),
        cmocka_unit_test(a_scan_carries_the_items_on_disk_to_another_disk),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
