/* One key in a locked shard: finding, using, changing and removing its item. Commands and records
 * are both made of these steps. */
#pragma once

#include "store/index.h"

struct entry {
    struct shard *shard;
    const struct key *key;
    struct item *item; /* NULL if there is none; it may be a hold */
    struct place place;
};

/* All of an item but its key, flags and value. */
struct attributes {
    uint64_t token, deadline;
    enum pool pool;
    uint32_t rank; /* at least */
    uint32_t age;  /* in ticks of the pool's policy */
    bool stale, claimed, held, fetched;
};

struct draft {
    struct attributes attributes;
    struct value halves[2]; /* the second is for entry_extend */
    uint32_t flags;
    bool only_free_memory;
};

/* It takes no entry, so that the caller's can stay in registers. */
void entry_drop_expired(struct shard *shard, struct item *item, struct place place);

/* Returns whether it found an expired item, which is then gone. */
static inline bool entry_find(struct entry *entry, struct shard *shard, const struct key *key) {
    entry->shard = shard;
    entry->key = key;
    entry->item = index_find(shard->store, key, &entry->place);
    if (LIKELY(!entry->item || entry->item->deadline > shard_tick(shard))) return false;
    entry_drop_expired(shard, entry->item, entry->place);
    entry->item = NULL;
    entry->place.slot.bucket = NULL;
    return true;
}

/* The item, if clients can see it. */
static inline struct item *entry_visible(const struct entry *entry) {
    return entry->item && !entry->item->held ? entry->item : NULL;
}

static inline enum pool entry_pool(const struct entry *entry) {
    return standing_pool(*slot_standing(entry->place.slot));
}

static inline struct value entry_value(const struct entry *entry) {
    return item_value(&entry->shard->slab, entry->item, &entry->shard->loan);
}

/* The same, field by field: copying the whole struct would stall on its fresh fields. */
static inline void entry_lend_value(const struct entry *entry, struct value *to) {
    struct value value = entry_value(entry);
    to->data = value.data;
    to->blob = value.blob;
    to->size = value.size;
}

/* A thread whose clock is a little behind sees 0, not a wrap. */
static inline uint32_t item_idle_s(const struct shard *shard, const struct item *item) {
    uint32_t idle_s = (shard->second - item->used_s) & ITEM_USED_MASK;
    return idle_s > ITEM_USED_MASK - 60 ? 0 : idle_s;
}

/* The deadline of something that has `ttl_ms` left, or TTL_FOREVER. */
uint64_t entry_deadline(const struct entry *entry, int64_t ttl_ms);

/* The item's own, but for its age: to amend it with them counts as a write. */
struct attributes entry_attributes(const struct entry *entry);

/* Counts a read. Returns whether it changed the item's standing enough to tell other copies. */
bool entry_use(struct entry *entry);

/* Counts a request that found no item. */
void entry_mourn(struct entry *entry);

void entry_amend(struct entry *entry, const struct attributes *attributes);

/* Stores a new item. If there is no memory it returns false, and the old item may be gone as if
 * evicted, unless the store never evicts. */
bool entry_put(struct entry *entry, const struct draft *draft);

/* Likewise, with the present value and `added` as the value. It never loses the old item. */
bool entry_extend(struct entry *entry, struct value added, bool at_start, struct draft *draft);

/* If there is an item. */
void entry_remove(struct entry *entry);
