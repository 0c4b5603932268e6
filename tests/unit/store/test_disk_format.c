/* The bytes of a disk tier: records, stubs, and the description that a memory file keeps. */
#include "store/disk/saved_disk.h"
#include "store/memory/stub.h"
#include "tests/unit/store/cache.h"

#include <stdlib.h>

#define BYTES(literal) literal, sizeof(literal) - 1

static const char golden_record[] = "\xfa\xca\x2a\xf9\xa7\xa4\x6b\xf3"
                                    "\xf0\xf0\x9d\x9b\x26\x7e\xd5\x87"
                                    "\5\0\0\0"
                                    "\4\3\2\1"
                                    "\7\0\0\0"
                                    "\3"
                                    "keyvalue";

enum { SEED = 9, RECORD_BYTES = sizeof golden_record - 1, KEY_END = RECORD_BYTES - 5 };

TEST(golden_bytes_of_a_record) {
    char bytes[RECORD_BYTES];
    struct disk_record record = {"key", {"value", NULL, 5}, 0x01020304, 7, 3};
    assert_int_equal(disk_record_bytes(3, 5), RECORD_BYTES);
    disk_record_put(&record, SEED, bytes);
    assert_memory_equal(bytes, golden_record, RECORD_BYTES);
    record = (struct disk_record){0};
    assert_true(disk_record_read(golden_record, RECORD_BYTES, SEED, true, &record));
    assert_true(record.flags == 0x01020304 && record.idle_s == 7 && record.key_size == 3);
    assert_memory_equal(record.key, "key", 3);
    assert_true(value_equals(record.value, "value", 5));
}

TEST(a_record_fails_with_any_bit_flipped_any_end_cut_or_another_seed) {
    struct disk_record record;
    assert_false(disk_record_read(golden_record, RECORD_BYTES, SEED + 1, false, &record));
    for (size_t size = 0; size < RECORD_BYTES; size++) {
        assert_false(disk_record_read(golden_record, size, SEED, true, &record));
        assert_int_equal(disk_record_read(golden_record, size, SEED, false, &record),
                         size >= KEY_END);
    }
    for (uint32_t bit = 0; bit < 8 * RECORD_BYTES; bit++) {
        char bytes[RECORD_BYTES];
        memcpy(bytes, golden_record, RECORD_BYTES);
        bytes[bit / 8] = (char)(bytes[bit / 8] ^ 1 << bit % 8);
        assert_false(disk_record_read(bytes, RECORD_BYTES, SEED, true, &record));
        assert_int_equal(disk_record_read(bytes, RECORD_BYTES, SEED, false, &record),
                         bit / 8 >= KEY_END);
    }
}

TEST(a_size_code_is_the_least_that_covers_its_size) {
    uint32_t most = disk_record_bytes(KEY_MAX_BYTES, STORE_MAX_VALUE_BYTES);
    assert_true(disk_size_code(most) < 1 << DISK_SIZE_CODE_BITS);
    assert_int_equal(disk_size_code(disk_record_bytes(1, 0)), 0);
    for (uint32_t code = 1; code <= disk_size_code(most); code++) {
        uint64_t least = disk_size_of_code(code - 1) + 1;
        uint64_t size = disk_size_of_code(code);
        assert_in_range(size, least, least + (least / 32));
        assert_int_equal(disk_size_code((uint32_t)least), code);
        assert_int_equal(disk_size_code((uint32_t)size), code);
    }
}

static struct disk *create_disk(uint32_t files, uint64_t file_bytes, uint64_t seed) {
    struct disk_config config = {.file_count = files};
    for (uint32_t i = 0; i < files; i++) config.file_bytes[i] = file_bytes;
    return disk_create(&config, 1000, seed, (struct logger){0});
}

static void expect_stub_keeps(const struct disk *disk, struct stub stub) {
    _Alignas(struct item) char bytes[STUB_BYTES];
    struct item *item = (struct item *)bytes;
    for (int filler = 0; filler <= 0xff; filler += 0xff) {
        memset(bytes, filler, sizeof bytes);
        struct item before = *item;
        stub_fill(disk, item, stub);
        assert_true(item_is_stub(item));
        assert_int_equal(stub_address(disk, item), stub.address);
        assert_int_equal(stub_hash(item), stub.hash & STUB_HASH_MASK);
        assert_int_equal(stub_size_code(item), stub.size_code);
        assert_true(item->token == before.token && item->deadline == before.deadline &&
                    item->vnode == before.vnode && item->stale == before.stale &&
                    item->claimed == before.claimed && item->tombstone == before.tombstone &&
                    item->fetched == before.fetched);
    }
}

TEST(a_stub_keeps_every_bit_of_its_place_on_a_disk_of_any_size) {
    static const struct {
        uint64_t file_bytes;
        uint32_t files, unit_shift;
    } disks[] = {{KIB(64), 1, 0},
                 {UINT64_C(64) << 30, 1, 0},
                 {UINT64_C(65) << 30, 1, 1},
                 {DISK_MAX_FILE_BYTES, DISK_MAX_FILES, 12}};
    for (size_t i = 0; i < COUNT_OF(disks); i++) {
        struct disk *disk = create_disk(disks[i].files, disks[i].file_bytes, 1);
        uint64_t unit = UINT64_C(1) << disk->unit_shift;
        uint64_t end = disks[i].files * disks[i].file_bytes;
        assert_int_equal(disk->unit_shift, disks[i].unit_shift);
        assert_true(unit <= disk->block_bytes);
        expect_stub_keeps(disk, (struct stub){UINT64_MAX, 0, (1 << DISK_SIZE_CODE_BITS) - 1});
        expect_stub_keeps(disk, (struct stub){0, end - unit, 0});
        for (uint64_t address = unit; address < end; address *= 2)
            expect_stub_keeps(disk, (struct stub){~address, address, 555});
        disk_destroy(disk);
    }
}

/* Two files of eight segments, of which the second and the last have live records. */
static const char golden_description[] =
    "\x85\1\1\2\x09\3\x08\4\x92\xcd\x80\0\xcd\x80\0\5\xdc\0\x10"
    "\x80\x84\1\3\2\1\3\xcc\x80\4\6"
    "\x80\x80\x80\x80\x80\x80\x80\x80\x80\x80\x80\x80\x80"
    "\x83\1\7\3\xcd\x10\0\4\1";

enum { DESCRIPTION_BYTES = sizeof golden_description - 1 };

static const char *read_description(struct disk *disk, size_t size) {
    return saved_disk_read(disk, golden_description, size, saved_disk_label(SEED), 2000);
}

TEST(golden_bytes_of_a_description) {
    struct disk *disk = create_disk(2, KIB(32), SEED);
    disk->last_serial = 8;
    disk->segments[1] = (struct segment){
        .live_bytes = 1, .written_bytes = 128, .serial = 3, .opened_s = 4, .pool = POOL_PERSISTENT};
    disk->segments[15] = (struct segment){
        .live_bytes = 1, .written_bytes = 4096, .serial = 7, .opened_s = 9, .file = 1};
    struct buffer bytes = {0};
    saved_disk_put(disk, 10000, &bytes);
    assert_int_equal(buffer_size(&bytes), DESCRIPTION_BYTES);
    assert_memory_equal(buffer_data(&bytes), golden_description, DESCRIPTION_BYTES);
    buffer_free(&bytes);
    disk_destroy(disk);

    disk = create_disk(2, KIB(32), 1);
    assert_null(read_description(disk, DESCRIPTION_BYTES));
    assert_int_equal(saved_disk_label(SEED), 0x5f09dbdb58f72a67);
    assert_int_equal(disk_record_seed(disk, KIB(4) + 64), 0x7833ca0594398769);
    assert_int_equal(disk->segments[1].opened_s, (uint32_t)-8);
    assert_int_equal(disk->segments[1].pool, POOL_PERSISTENT);
    assert_true(saved_disk_has_place(disk, KIB(4) + 64, 0) &&
                saved_disk_has_place(disk, KIB(63), 0));
    assert_false(saved_disk_has_place(disk, KIB(4) + 128, 0)); /* never written */
    assert_false(saved_disk_has_place(disk, KIB(8) + 64, 0));  /* in a free segment */
    assert_false(saved_disk_has_place(disk, KIB(64), 0));
    assert_false(saved_disk_has_place(disk, KIB(63), disk_size_code(KIB(5))));
    disk_destroy(disk);
}

TEST(two_runs_from_one_description_share_no_serial) {
    struct disk *runs[] = {create_disk(2, KIB(32), 1), create_disk(2, KIB(32), 2)};
    for (size_t i = 0; i < COUNT_OF(runs); i++)
        assert_null(read_description(runs[i], DESCRIPTION_BYTES));
    assert_true(MIN_OF(runs[0]->last_serial, runs[1]->last_serial) >= 8);
    assert_true(llabs((int64_t)(runs[0]->last_serial - runs[1]->last_serial)) > 1000000);
    for (size_t i = 0; i < COUNT_OF(runs); i++) disk_destroy(runs[i]);
}

TEST(a_description_of_other_files_changes_nothing) {
    struct disk *disk = create_disk(1, KIB(64), 1);
    assert_string_equal(read_description(disk, DESCRIPTION_BYTES), "ext_path has changed");
    disk_destroy(disk);
    disk = create_disk(2, KIB(32), 1);
    assert_non_null(saved_disk_read(disk, BYTES(golden_description), saved_disk_label(2), 0));
    for (size_t size = 0; size < DESCRIPTION_BYTES; size++)
        assert_non_null(read_description(disk, size));
    assert_true(disk->seed == 1 && !disk->is_resuming && disk_count_free(disk) == 16);
    disk_destroy(disk);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(golden_bytes_of_a_record),
        cmocka_unit_test(a_record_fails_with_any_bit_flipped_any_end_cut_or_another_seed),
        cmocka_unit_test(a_size_code_is_the_least_that_covers_its_size),
        cmocka_unit_test(a_stub_keeps_every_bit_of_its_place_on_a_disk_of_any_size),
        cmocka_unit_test(golden_bytes_of_a_description),
        cmocka_unit_test(two_runs_from_one_description_share_no_serial),
        cmocka_unit_test(a_description_of_other_files_changes_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
