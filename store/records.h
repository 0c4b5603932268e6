/* Describing a key to another copy. */
#pragma once

#include "store/entry.h"

/* What a write did to the item that it found. */
struct item_change {
    enum record_kind kind; /* RECORD_PUT for a new value, else one of the kinds with a base */
    uint64_t base_token;
    struct value added;
    const struct value *lent; /* the item's, if the result has it: borrowing again would end that */
};

/* The key's state. A large item is described by its change alone, if the change allows that. */
void records_describe(const struct store_entry *entry, const struct item_change *change,
                      struct record *record);

/* Sets the token, lifetime, flags and traits. A stub does not know its flags. */
void records_describe_item(const struct shard *shard, const struct item *item, uint16_t meta,
                           struct record *record);

/* Adds to a RECORD_FILL what the eviction policy has learned of such items. */
void records_add_weight(const struct store *store, uint16_t meta, struct record *record);

/* Makes a RECORD_STUB, which points into `bytes`. False if its record never reached the disk. */
bool records_describe_stub(const struct shard *shard, const struct item *stub, uint16_t meta,
                           char bytes[KEY_MAX_BYTES], struct record *record);
