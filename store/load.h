/* Parking a request whose item's bytes are not ready, so that nobody waits for them at a lock.
 *
 * store_read and store_write then give STATUS_PARKED and `result.load`. They have changed nothing,
 * and filled no record. The caller unlocks, has its host make the load ready, sets `request.load`
 * and runs the request again. The store uses the load if the item is still the same one, and
 * otherwise may park the request again, with a new load.
 *
 * The caller drops every load, after any value_keep of the result's bytes. One thread at a time
 * uses a load. */
#pragma once

#include "base/blob.h"
#include "base/check.h"

#include <stdlib.h>

struct store;
struct disk_read;

struct load {
    /* The caller's own. load_finish calls `on_ready`, unless it is NULL. */
    void (*on_ready)(struct load *load);
    void *waiter;

    uint32_t bytes;  /* of memory that it will take */
    bool is_pending; /* from a load_start that returned false until load_finish */
    bool is_dropped; /* meanwhile */

    uint32_t pauses; /* unless 0, it only lets a busy disk catch up, and is the request's Nth */
    uint32_t read_count;
    struct disk_read **reads;
    void (*release)(struct load *load); /* frees what it holds; NULL if it is empty */
};

/* For the host, with no lock. Unpacks the bytes or starts reading them, and returns whether they
 * are ready. `thread` is the caller's, as for store_maintain.
 *
 * Otherwise the host calls load_finish once load_is_ready holds, or after load_patience_ms. */
bool load_start(struct load *load, struct store *store, uint32_t thread);
bool load_is_ready(const struct load *load);
uint32_t load_patience_ms(const struct load *load);
void load_finish(struct load *load);

/* NULL is allowed. A load that is pending is freed when it finishes, and nobody is told. */
static inline void load_drop(struct load *load) {
    if (!load) return;
    load->is_dropped = true;
    if (load->is_pending) return;
    if (load->release) load->release(load);
    free(load);
}

/* A load of no item, which only parks a request, as for a write that pauses for the disk. */
static inline struct load *load_create_empty(void) {
    return must_calloc(1, sizeof(struct load));
}
