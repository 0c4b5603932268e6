/* What marks an item as packed: its value is compressed with a dictionary, and its key lacks a
 * prefix that the dictionary knows. store/compression makes both. */
#pragma once

#include <stdint.h>

enum {
    DICTIONARY_SLOTS = 16, /* no dictionary has number 0 */
    KEY_PREFIXES = 128,
    KEY_PREFIX_MAX_BYTES = 63,
    PACKED_MAX_BYTES = 1 << 20,
};

/* It comes before the rest of the key, and counts in the item's `key_size`. */
struct packing {
    uint32_t value_size : 21; /* as the client stored it */
    uint32_t dictionary : 4;
    uint32_t prefix : 7;
};

struct key_prefix {
    uint8_t size;
    char bytes[KEY_PREFIX_MAX_BYTES];
};

/* By dictionary, its KEY_PREFIXES prefixes. An entry does not change while any item uses it. */
struct prefix_tables {
    const struct key_prefix *tables[DICTIONARY_SLOTS];
};

/* Of one slab, with flushed items until they are freed. Any thread may read these, as
 * base/relaxed.h describes. */
struct packed_usage {
    uint64_t items[DICTIONARY_SLOTS];
    uint64_t client_bytes, packed_bytes; /* of keys and values: as they came, and as they lie */
};

static inline const struct key_prefix *packing_prefix(const struct prefix_tables *prefixes,
                                                      struct packing packing) {
    return &prefixes->tables[packing.dictionary][packing.prefix];
}
