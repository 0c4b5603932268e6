/* A record of the disk tier: both as it is, and with good checksums over bad contents. */
#include "base/check.h"
#include "base/hash.h"
#include "store/disk/disk_record.h"
#include "tests/fuzz/fuzzer.h"

#include <stdlib.h>
#include <string.h>

enum { SEED = 1, SUM_BYTES = sizeof(uint64_t), VALUE_SIZE_AT = 2 * SUM_BYTES };

int LLVMFuzzerInitialize(int *argc, char ***argv) {
    (void)argc, (void)argv;
    char bytes[64] = {0};
    disk_record_put(&(struct disk_record){"key", {"value", NULL, 5}, 1, 2, 3}, SEED, bytes);
    fuzzer_add_seed(bytes, sizeof bytes);
    return 0;
}

/* A good record lies within the bytes, and is written again as the same. */
static void read_record(const char *bytes, size_t size) {
    struct disk_record head;
    struct disk_record whole;
    bool has_head = disk_record_read(bytes, size, SEED, false, &head);
    CHECK(!has_head || head.key + head.key_size <= bytes + size);
    if (!disk_record_read(bytes, size, SEED, true, &whole)) return;
    CHECK(has_head && head.value.size == whole.value.size && whole.value.size <= size);
    uint32_t record_bytes = disk_record_bytes(whole.key_size, whole.value.size);
    char *again = must_realloc(NULL, record_bytes, 1);
    disk_record_put(&whole, SEED, again);
    CHECK(record_bytes <= size && !memcmp(again, bytes, record_bytes));
    free(again);
}

static void mend_checksums(char *bytes, size_t size) {
    if (size < DISK_RECORD_HEAD_BYTES) return;
    size_t key_end = DISK_RECORD_HEAD_BYTES + (uint8_t)bytes[DISK_RECORD_HEAD_BYTES - 1];
    if (size < key_end) return;
    uint32_t value_size = 0;
    memcpy(&value_size, bytes + VALUE_SIZE_AT, sizeof value_size);
    uint64_t sum = hash_bytes(bytes + key_end, MIN_OF(value_size, size - key_end), 0);
    memcpy(bytes + SUM_BYTES, &sum, SUM_BYTES);
    sum = hash_bytes(bytes + SUM_BYTES, key_end - SUM_BYTES, SEED);
    memcpy(bytes, &sum, SUM_BYTES);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (!size) return 0;
    char *copy = memcpy(must_realloc(NULL, size, 1), data, size);
    read_record(copy, size);
    mend_checksums(copy, size);
    read_record(copy, size);
    free(copy);
    return 0;
}
