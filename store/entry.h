/* One key in a locked shard: finding, using, changing and removing its item. Clients' commands and
 * other copies' records are both made of these steps. */
#pragma once

#include "store/disk/disk_read.h"
#include "store/timers.h"
#include "store/unpack.h"

/* What memory a change may take, beyond what the key's old item has. */
enum growth {
    GROWTH_ANY,
    GROWTH_REFILL,          /* the item is not new to the cache; see store_apply */
    GROWTH_OUTSIDE_RESERVE, /* see store_is_full */
    GROWTH_BY_SPILLING,     /* what moving other items to disk frees */
    GROWTH_NONE,
};

struct store_entry {
    struct shard *shard;
    const struct key *key;
    struct item *item; /* NULL if there is none; it may be a tombstone */
    struct index_place place;
    struct load *load;            /* NULL, or one that has the packed item's bytes */
    const struct disk_read *read; /* of a stub's record, if the request needs that */
    enum growth growth;           /* the caller sets it before entry_put or entry_extend */
};

/* All of an item but its key, flags and value. */
struct item_attributes {
    uint64_t token, deadline;
    enum pool pool;
    uint32_t freq; /* the least that it gets; it keeps a higher one that its key has earned */
    uint32_t age;  /* since its last use, on its pool's logical clock */
    bool stale, claimed, tombstone, fetched;
};

/* An item that is to be stored. */
struct item_draft {
    struct item_attributes attributes;
    struct value halves[2]; /* the second is for entry_extend */
    uint32_t flags;
};

/* Looks the key up. An item that has expired is removed instead, and then it returns true. */
static inline bool entry_find(struct store_entry *entry, struct shard *shard,
                              const struct key *key) {
    entry->shard = shard;
    entry->key = key;
    entry->load = NULL;
    entry->read = NULL;
    entry->item = index_find(&shard->store->index, key, &entry->place);
    if (LIKELY(!entry->item || entry->item->deadline > shard->tick)) return false;
    pools_remove_expired(&shard->pools, entry->item, entry->place);
    entry->item = NULL;
    entry->place.slot.bucket = NULL;
    return true;
}

/* The item, if clients can see it. */
static inline struct item *entry_visible(const struct store_entry *entry) {
    return entry->item && !entry->item->tombstone ? entry->item : NULL;
}

static inline enum pool entry_pool(const struct store_entry *entry) {
    return meta_pool(*slot_meta(entry->place.slot));
}

static inline bool entry_has_value(const struct store_entry *entry) {
    return !item_is_stub(entry->item) || (entry->read && entry->read->has_value);
}

/* These four need the `read` of a stub. */

static inline uint32_t entry_flags(const struct store_entry *entry) {
    return item_is_stub(entry->item) ? entry->read->record.flags : item_flags(entry->item);
}

static inline uint32_t entry_value_size(const struct store_entry *entry) {
    return item_is_stub(entry->item) ? entry->read->record.value.size
                                     : item_value_size(entry->item);
}

/* Seconds since the item's last use. A thread whose clock is a little behind sees 0, not a wrap. */
static inline uint32_t entry_idle_s(const struct store_entry *entry) {
    return item_is_stub(entry->item) ? disk_read_idle_s(entry->read, entry->shard->now_ms)
                                     : item_idle_at(entry->item, entry->shard->second);
}

/* Only a client's read, `is_use`, can bring a packed value into the slab's cache. */
static inline struct value entry_value(const struct store_entry *entry, bool is_use) {
    if (item_is_stub(entry->item)) return entry->read->record.value;
    return unpack_if_packed(entry->shard, entry->item, entry->load, is_use);
}

/* Like entry_value, but field by field: copying the whole struct would stall on its fresh fields.
 */
static inline void entry_borrow_value(const struct store_entry *entry, bool is_use,
                                      struct value *to) {
    struct value value = entry_value(entry, is_use);
    to->data = value.data;
    to->blob = value.blob;
    to->size = value.size;
}

/* The deadline of something that has `ttl_ms` left, or TTL_FOREVER. */
uint64_t entry_deadline(const struct store_entry *entry, int64_t ttl_ms);

/* The item's present attributes, with an age of 0. So passing them to entry_amend makes the item as
 * young as if it had just been written. */
struct item_attributes entry_attributes(const struct store_entry *entry);

/* Counts a read. Returns whether it changed the item's eviction metadata enough to tell other
 * copies. */
bool entry_use(struct store_entry *entry);

/* Counts a request that found no item. If the key has a ghost, the eviction policy learns of it. */
void entry_count_miss(struct store_entry *entry);

/* Changes the item's attributes, and keeps its value. */
void entry_amend(struct store_entry *entry, const struct item_attributes *attributes);

/* Stores a new item. If there is no memory it returns false, and the old item may be gone as if
 * evicted, unless the store never evicts. */
bool entry_put(struct store_entry *entry, const struct item_draft *draft);

/* After entry_put has failed: removes the old item, whose memory may be enough, and tries again. */
bool entry_put_instead(struct store_entry *entry, const struct item_draft *draft);

/* Like entry_put, with the present value joined to `added`. It never loses the old item. */
bool entry_extend(struct store_entry *entry, struct value added, bool at_start,
                  struct item_draft *draft);

/* Gives the item another stored key and value, which mean the same, if there is memory for them. */
void entry_change_form(struct store_entry *entry, const struct key *stored_key,
                       struct value stored_value, bool is_packed);

/* Removes the item, if there is one. */
void entry_remove(struct store_entry *entry);

/* The same, as an eviction. There must be an item. */
void entry_evict(struct store_entry *entry);

/* Brings a stub's item back to memory, from its `read`, unless that would evict another. */
void entry_recall(struct store_entry *entry);

/* Adds a stub for a key that has no item. False if there is no memory. */
bool entry_put_stub(struct store_entry *entry, struct stub stub,
                    const struct item_attributes *attributes);
