/* Reading packed items in a locked shard.
 *
 * A small value is decompressed under the lock, which costs less than parking its request would. A
 * client's request for a large one is parked (load.h). Either may be in the slab's value cache. */
#pragma once

#include "store/shard.h"

enum { UNPACK_LOCKED_BYTES = 16 << 10 }; /* some 15 microseconds; from here on, a request parks */

/* Call before the shard gets a packed item. It may be open already. */
void unpack_open(struct shard *shard);

/* Call only when it has none. */
void unpack_close(struct shard *shard);

/* The heap memory that an open shard may take, and the value cache's part of it. */
uint64_t unpack_count_bytes(const struct store *store);
uint64_t unpack_cache_bytes(const struct store *store);

/* A new load, if a request for the item's bytes must be parked: `*load` is what it came with, or
 * NULL. Otherwise it returns NULL, and clears `*load` unless that has this item's bytes. */
struct load *unpack_park(struct shard *shard, const struct item *item, struct load **load);

/* The client's value. It lasts as a borrowed one does (memory/item.h). `load` is NULL, or what
 * unpack_park left. Only a client's read, `is_use`, can bring a value into the cache. */
struct value unpack_value(struct shard *shard, const struct item *item, const struct load *load,
                          bool is_use);

/* With no lock. Makes the load ready, if unpack_park made it. */
void unpack_load(struct load *load);

/* The client's value, of any item in memory, which `borrowed` backs. It leaves alone whatever value
 * the shard has lent out. */
struct value unpack_aside(struct shard *shard, const struct item *item,
                          struct borrowed_value *borrowed);

/* The client's value, of any item in memory. */
static inline struct value unpack_if_packed(struct shard *shard, const struct item *item,
                                            const struct load *load, bool is_use) {
    if (UNLIKELY(item->packed)) return unpack_value(shard, item, load, is_use);
    return item_stored_value(&shard->slab, item, &shard->borrowed);
}
