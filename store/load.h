/* Parking a request whose item's bytes are not ready, so that nobody waits for them at a lock.
 *
 * store_read and store_write then give STATUS_PARKED and `result.load`. They have changed nothing,
 * and filled no record. The caller unlocks, makes the load ready with load_unpack, sets
 * `request.load` and runs the request again. The store uses the load if the item is still the same
 * one, and otherwise may park the request again, with a new load. The caller drops every load. */
#pragma once

#include "base/blob.h"
#include "base/check.h"

#include <stdlib.h>

struct store;

struct load {
    struct blob blob; /* once ready, the item's bytes; a result may point to it, for value_keep */
    void *waiter;     /* the caller's own */
};

/* Makes the bytes ready. `thread` is the caller's, as for store_maintain, and it holds no lock. */
void load_unpack(struct load *load, struct store *store, uint32_t thread);

/* Any thread. NULL is allowed. */
static inline void load_drop(struct load *load) {
    if (load) blob_drop(&load->blob);
}

static inline void load_release_empty(struct blob *blob) {
    free(CONTAINER_OF(blob, struct load, blob));
}

/* A load of no item, with which a test can park any request. The store ignores it. */
static inline struct load *load_create_empty(void) {
    struct load *load = must_calloc(1, sizeof *load);
    load->blob = (struct blob){.holders = 1, .release = load_release_empty};
    return load;
}
