#include "store/disk/disk_record.h"

#include "base/checksum.h"

#include <string.h>

struct __attribute__((packed)) record_head {
    uint64_t head_checksum, value_checksum;
    uint32_t value_size, flags, idle_s;
    uint8_t key_size;
};

_Static_assert(sizeof(struct record_head) == DISK_RECORD_HEAD_BYTES, "the head is packed");
_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the head is copied as it is");

static uint64_t sum_head(const char *record, uint8_t key_size, uint64_t seed) {
    size_t start = offsetof(struct record_head, value_checksum);
    return checksum_bytes(record + start, DISK_RECORD_HEAD_BYTES + key_size - start, seed);
}

void disk_record_put(const struct disk_record *record, uint64_t seed, char *to) {
    char *value = mempcpy(to + DISK_RECORD_HEAD_BYTES, record->key, record->key_size);
    value_copy(record->value, value);
    struct record_head head = {.value_checksum = checksum_bytes(value, record->value.size, 0),
                               .value_size = record->value.size,
                               .flags = record->flags,
                               .idle_s = record->idle_s,
                               .key_size = record->key_size};
    memcpy(to, &head, sizeof head);
    uint64_t checksum = sum_head(to, record->key_size, seed);
    memcpy(to, &checksum, sizeof checksum);
}

bool disk_record_read(const char *bytes, size_t size, uint64_t seed, bool has_value,
                      struct disk_record *record) {
    struct record_head head;
    if (size < sizeof head) return false;
    memcpy(&head, bytes, sizeof head);
    size_t value_offset = sizeof head + head.key_size;
    if (size < value_offset || head.head_checksum != sum_head(bytes, head.key_size, seed))
        return false;
    *record = (struct disk_record){
        .key = bytes + sizeof head,
        .value = {.data = has_value ? bytes + value_offset : NULL, .size = head.value_size},
        .flags = head.flags,
        .idle_s = head.idle_s,
        .key_size = head.key_size};
    return !has_value ||
           (head.value_size <= size - value_offset &&
            head.value_checksum == checksum_bytes(bytes + value_offset, head.value_size, 0));
}
