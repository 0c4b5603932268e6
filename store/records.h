/* Describing a key to another copy. */
#pragma once

#include "store/entry.h"

/* What a write did to the item that it found. */
struct item_change {
    enum record_kind kind; /* RECORD_PUT for a new value, else one of the kinds with a base */
    uint64_t base_token;
    struct value added;
};

/* The key's state. A large item is described by its change alone, if the change allows that. */
void records_describe(const struct store_entry *entry, const struct item_change *change,
                      struct record *record);
