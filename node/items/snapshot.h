/* A store's items as a memory file, and back again: with their tokens, pools and eviction standing,
 * and each vnode's token counter and delayed flush. Items on disk stay there, and only their stubs
 * are saved.
 *
 * No other thread may be using the store. A key must have the same vnode in both stores. */
#pragma once

#include "node/items/item_file.h"

/* One instant on both clocks: the store's, and the milliseconds since 1970. */
struct instant {
    uint64_t now_ms, wall_ms;
};

/* How a cluster's node keeps its own state beside the items. Given NULL instead, every vnode is
 * saved, and only a file with no state is loaded. No lock is held during a call. */
struct snapshot_host {
    /* Each appends to `state`: the first at least a byte. A vnode is left out on false. */
    void (*save_node)(void *context, struct buffer *state);
    bool (*save_vnode)(void *context, uint32_t vnode, struct buffer *state);

    /* The state may hold anything, and lasts for the call. The first returns NULL, or why the file
     * is refused, as in "is from another node". A vnode's items are skipped on false. The load may
     * still fail after these, and has then left the store empty. */
    const char *(*load_node)(void *context, struct value state);
    bool (*load_vnode)(void *context, uint32_t vnode, struct value state);

    void *context;
};

struct snapshot_store {
    struct store *store;
    uint32_t max_value_bytes; /* a larger value is not loaded */
    const struct snapshot_host *host;
    uint64_t disk_label; /* that the files of its disk tier have, or 0 */
};

struct snapshot_counts {
    uint64_t items;
    uint64_t expired; /* or flushed, since the save */
    uint64_t unfit;   /* too large, or there was no room */

    /* The clock is now before the time of the save. How long ago that was is then unknown, so all
     * lifetimes count as over. */
    bool clock_went_back;

    const char *disk_objection; /* why the items that were on disk are left out; or NULL */
};

/* Ends the writer. False if that has an error. */
bool snapshot_save(const struct snapshot_store *from, struct item_writer *writer, struct instant at,
                   struct snapshot_counts *counts);

/* The reader has just given `head`. After a failure, which the reader describes, the store is
 * empty. */
bool snapshot_load(const struct snapshot_store *to, struct item_reader *reader,
                   const struct file_head *head, struct instant at, struct snapshot_counts *counts);
