/* Parking a request whose item's bytes are not ready, so that nobody waits for them at a lock.
 *
 * store_read and store_write then give STATUS_PARKED and `result.load`. They have changed nothing,
 * and filled no record. The caller unlocks, makes the load ready with load_unpack, sets
 * `request.load` and runs the request again. The store uses the load if the item is still the same
 * one, and otherwise may park the request again, with a new load.
 *
 * The caller drops every load, after any value_keep of the result's bytes. */
#pragma once

#include "base/blob.h"
#include "base/check.h"

#include <stdlib.h>

struct store;

struct load {
    void *waiter;                       /* the caller's own */
    void (*release)(struct load *load); /* frees what it holds; NULL if it is empty */
};

/* Makes the bytes ready. `thread` is the caller's, as for store_maintain, and it holds no lock. */
void load_unpack(struct load *load, struct store *store, uint32_t thread);

/* Any thread. NULL is allowed. */
static inline void load_drop(struct load *load) {
    if (load && load->release) load->release(load);
    free(load);
}

/* A load of no item, with which a test can park any request. The store ignores it. */
static inline struct load *load_create_empty(void) {
    return must_calloc(1, sizeof(struct load));
}
