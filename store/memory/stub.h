/* A stub: what memory keeps of an item that is on disk. It is an item's header and eight bytes.
 *
 * The token, deadline, vnode and marks are where any item has them. There is no key. The fields for
 * the key's and value's sizes and the last use hold the record's place and size instead, and the
 * eight bytes the key's hash. A stub is marked as packed, so that code for the usual items pays for
 * only one test. */
#pragma once

#include "store/disk/disk.h"
#include "store/memory/item_header.h"

#include <string.h>

enum {
    STUB_BYTES = sizeof(struct item) + sizeof(uint64_t),
    STUB_MARK = 3 << DISK_SIZE_CODE_BITS, /* in `inline_bytes`; no value has so many */
    STUB_HOLE_SHIFT = 26,                 /* of the six bits that STUB_HASH_MASK leaves out */
};

_Static_assert(ITEM_USED_BITS + 8 + 6 == DISK_PLACE_BITS, "a place fills the spare bits");
_Static_assert(~STUB_HASH_MASK == UINT64_C(63) << STUB_HOLE_SHIFT, "the hole is where it says");

struct stub {
    uint64_t hash; /* within STUB_HASH_MASK */
    uint64_t address;
    uint32_t size_code;
};

static inline bool item_is_stub(const struct item *item) {
    return UNLIKELY(item->packed) && item->inline_bytes >= STUB_MARK;
}

static inline uint64_t stub_word(const struct item *item) {
    uint64_t word;
    memcpy(&word, item->bytes, sizeof word);
    return word;
}

static inline uint64_t stub_hash(const struct item *item) {
    return stub_word(item) & STUB_HASH_MASK;
}

static inline uint32_t stub_size_code(const struct item *item) {
    return (uint32_t)item->inline_bytes - STUB_MARK;
}

static inline uint64_t stub_address(const struct disk *disk, const struct item *item) {
    uint64_t high = (stub_word(item) & ~STUB_HASH_MASK) >> STUB_HOLE_SHIFT << 8 | item->key_size;
    return (high << ITEM_USED_BITS | item->used_s) << disk->unit_shift;
}

/* Makes the chunk a stub. The caller sets the other fields of the header. */
static inline void stub_fill(const struct disk *disk, struct item *item, struct stub stub) {
    uint64_t place = stub.address >> disk->unit_shift;
    uint64_t word = (stub.hash & STUB_HASH_MASK) | place >> (ITEM_USED_BITS + 8) << STUB_HOLE_SHIFT;
    item->inline_bytes = (STUB_MARK | stub.size_code) & 0xfffU;
    item->has_flags = item->chained = false;
    item->packed = true;
    item->key_size = (uint8_t)(place >> ITEM_USED_BITS);
    item->used_s = place & ITEM_USED_MASK;
    memcpy(item->bytes, &word, sizeof word);
}
