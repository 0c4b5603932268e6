/* Items in memory and on disk, and the meaning of each command.
 *
 * Keys live in vnodes (fixed parts of the key space), and vnodes in shards, which have one lock
 * each. Any thread may use any vnode between store_lock and store_unlock, holding one lock at a
 * time. Functions marked "locked" need the lock of the vnode that they name; the others must be
 * called with none.
 *
 * Keys and values in a result or record point into the store or into the request. They last until
 * the next locked call or the unlock. To use a value after that, call value_keep before it: a value
 * of a page or more is then pinned by a reference, and a smaller one copied. Any thread may read
 * and drop what was kept, with no lock, whatever has become of the item.
 *
 * Time is milliseconds on a monotonic clock. Threads may pass times slightly out of order. */
#pragma once

#include "base/buffer.h"
#include "base/log.h"
#include "store/disk_io.h"
#include "store/disk_stats.h"
#include "store/pool.h"
#include "store/request.h"

enum compression {
    COMPRESSION_OFF,
    COMPRESSION_ON,     /* while memory is short, in a store of 8 MiB or more */
    COMPRESSION_FORCED, /* for tests: also, while there is room, any item that a request finds */
};

struct store_config {
    uint64_t memory_bytes;     /* items and index together */
    uint32_t max_value_bytes;  /* -I, until store_set_max_value_bytes */
    uint32_t vnodes;           /* a power of two, at most 4,096 */
    uint32_t threads;          /* how many threads serve requests; with 1 it takes no locks */
    uint32_t persistent_share; /* percent of memory */
    uint32_t persistent_ttl_s; /* a TTL of at least this is persistent */
    uint32_t ttl_jitter;       /* percent */
    enum compression compression;
    bool refuse_when_full; /* -M */
    uint64_t seed;         /* secret: keys the index hash */
    uint64_t first_token;  /* of every vnode: the wall clock in microseconds */
    struct logger logger;
    struct disk_config disk; /* none with `refuse_when_full` */

    /* store_maintain calls `start_job` on thread 0, with no lock. The host then calls store_run_job
     * on some other thread, and then store_finish_job and store_maintain on thread 0. If it is
     * NULL, store_maintain runs its jobs itself. */
    void (*start_job)(void *context);
    void *job_context;

    /* If set, it hears of each item that is evicted or declined here, or that another copy loses
     * since this one cannot read it. For an item on disk, the key may have only its vnode and
     * STUB_HASH_MASK of its hash. It is called under a lock, and must not call the store. */
    void (*evicted)(void *context, const struct key *key);
    void *evicted_context;
};

struct store;

#define STORE_MIN_BYTES (UINT64_C(64) << 10)
#define STORE_MAX_BYTES (UINT64_C(256) << 30)
#define STORE_MAX_VALUE_BYTES (UINT32_C(128) << 20)

/* NULL if `memory_bytes` is outside those limits, or the address space cannot be reserved. */
struct store *store_create(const struct store_config *config, uint64_t now_ms);

/* Every blob from the store must have been dropped, and no job, read or write may be running. */
void store_destroy(struct store *store);

uint32_t store_count_vnodes(const struct store *store);
uint64_t store_hash(const struct store *store, const char *key, size_t size);

/* Any thread. Limits the values that store_write makes, to STORE_MAX_VALUE_BYTES at most. */
void store_set_max_value_bytes(struct store *store, uint32_t bytes);

/* Any thread, with no lock. Whether the store never evicts, and has only its reserve left: a few
 * percent of its memory, for the records of writes that other copies have already accepted. */
bool store_is_full(const struct store *store);

/* Any thread, with no lock. Whether RECORD_FILLs are arriving faster than they can be written to
 * disk, or packed while memory is short. More would push out items that will soon fit. It passes as
 * store_maintain catches up. */
bool store_is_behind(const struct store *store);

void store_lock(struct store *store, uint32_t vnode);
void store_unlock(struct store *store, uint32_t vnode);

/* Locked. Serves a request for which request_is_read holds, on any copy. If the answer would change
 * the item (a vivify or a win), it changes nothing and gives STATUS_NEEDS_WRITE. It may park the
 * request, as may store_write; see load.h. */
void store_read(struct store *store, const struct request *request, uint64_t now_ms,
                struct result *result);

/* Locked. The size of the key's value, or 0. For an item on disk it is a few percent more. It does
 * not count as a use, and never parks. */
uint32_t store_peek_size(struct store *store, const struct key *key, uint64_t now_ms);

/* Locked. Whether the key has an item, and that is on disk. */
bool store_is_on_disk(struct store *store, const struct key *key, uint64_t now_ms);

/* What one copy tells another about a key. */
enum record_kind {
    RECORD_DROP,       /* there is no such item */
    RECORD_PUT,        /* the whole item */
    RECORD_FILL,       /* the whole item, from a scan: with its hits and age, and may be declined */
    RECORD_AMEND,      /* the item with `base_token` keeps its value and gets these other fields */
    RECORD_APPEND,     /* likewise, with `value` added at the end */
    RECORD_PREPEND,    /* likewise, at the start */
    RECORD_KIND_COUNT, /* of those that may travel to a peer */
    RECORD_STUB, /* an item on disk, for a save: its key and value are the store's own bytes */
};

/* Fields that the kind does not use are zero. */
struct record {
    struct key key;
    struct value value;
    uint64_t token, base_token;
    int64_t ttl_ms;  /* time left, or TTL_FOREVER */
    uint32_t flags;  /* the client's */
    uint32_t idle_s; /* since the last use; only from store_scan, and it need not travel */
    uint32_t traits; /* the store's own: stale, claimed, tombstone, pool, hits, age, weight */
    uint8_t kind;
};

/* Locked. Decides any request but OP_NONE and OP_FLUSH, and issues at most one token.
 *
 * Unless `record` is NULL, it is always filled, also when the request failed or changed nothing,
 * with what makes another copy agree about the key. Only large items, and those on disk, use the
 * kinds with a base.
 *
 * With a record, a store that never evicts keeps its reserve: a write that needs more memory fails
 * once store_is_full holds, and leaves the old item. */
void store_write(struct store *store, const struct request *request, uint64_t now_ms,
                 struct result *result, struct record *record);

enum apply_result {
    APPLY_LACKS_BASE = 0, /* the record changes an item that is not here; the key is now absent */
    APPLY_DONE,
    APPLY_NO_ROOM, /* the record's item was declined for lack of memory; the key is now absent */
};

/* Locked. Applies another copy's record, which may hold anything.
 *
 * A RECORD_FILL evicts, from its own pool, only items that are worth less than it is. In a store
 * that never evicts, it may take half of the reserve. */
enum apply_result store_apply(struct store *store, const struct record *record, uint64_t now_ms);

/* Locked. The key's present state, as RECORD_PUT or RECORD_DROP. It cannot wait for the disk,
 * so an item there is given as RECORD_DROP; store_scan_key can. */
void store_export(struct store *store, const struct key *key, uint64_t now_ms,
                  struct record *record);

/* Locked. Counts a use that another copy served. Returns whether the item is here. */
bool store_apply_touch_notice(struct store *store, const struct key *key, uint64_t now_ms);

enum scan_depth {
    SCAN_VALUES,
    SCAN_KEYS,   /* values have only a size */
    SCAN_MEMORY, /* items on disk are passed as RECORD_STUB, so it never parks */
};

/* Set the first three, and zero the rest. `each` must not call the store, and the record lasts only
 * until it returns. */
struct scan {
    void (*each)(void *context, const struct record *record);
    void *context;
    enum scan_depth depth;
    uint64_t cursor; /* 0 at the start and the end; it means the same to any scan of the vnode */

    /* If a call leaves this set, the scan is parked (load.h) and has passed nothing. Call again
     * once the load is ready, or else drop it. */
    struct load *load;
};

/* Locked. Passes a few of the vnode's items, as RECORD_FILL with no `key.hash`, and returns whether
 * to call again. An item that is there for the whole scan is passed at least once, whatever happens
 * between calls, unless its disk fails. */
bool store_scan(struct store *store, uint32_t vnode, struct scan *scan, uint64_t now_ms);

/* Locked. Passes the key's present state, as RECORD_PUT or RECORD_DROP, unless it parks and returns
 * true. */
bool store_scan_key(struct store *store, const struct key *key, struct scan *scan, uint64_t now_ms);

/* Whether a record is an item that clients can see, rather than a delete's tombstone. */
bool store_record_is_visible(const struct record *record);

/* Whether it is visible, and would mean the same if a client stored it afresh: it is not marked as
 * stale, nor the empty placeholder of a lease. */
bool store_record_is_plain(const struct record *record);

/* Whether a client has read the record's item since it was stored. */
bool store_record_was_fetched(const struct record *record);

/* Locked. Empties the vnode at `at_ms`, replacing any earlier plan. If that is not after `now_ms`,
 * the items are gone on return. STORE_NEVER only cancels the plan. It takes constant time. */
#define STORE_NEVER UINT64_MAX
void store_flush(struct store *store, uint32_t vnode, uint64_t at_ms, uint64_t now_ms);

/* Locked. When the vnode is to be emptied, which is after `now_ms`; or STORE_NEVER. */
uint64_t store_planned_flush(struct store *store, uint32_t vnode, uint64_t now_ms);

/* Locked. The vnode's token counter. Raising never lowers it. A token is the count plus a constant
 * of the vnode, so that different keys' tokens differ too. */
uint64_t store_next_token(const struct store *store, uint32_t vnode);
void store_raise_token(struct store *store, uint32_t vnode, uint64_t next_token);

/* Fetches that counter, ahead of a write. */
void store_prefetch_token(const struct store *store, uint32_t vnode);

/* Locked. Advice that about this many items are coming to a vnode that has never had any. Its index
 * is then made at its full size, unless memory may run short. */
void store_expect_items(struct store *store, uint32_t vnode, uint64_t count);

/* Locked. Tombstones count, as do expired items until they are reclaimed. */
uint64_t store_count_items(const struct store *store, uint32_t vnode);

/* Any thread. While it is so, new memory comes in small pages, which the kernel joins later. The
 * first touch of a huge page can stop a thread for milliseconds on a virtual machine. */
void store_avoid_huge_pages(struct store *store, bool avoid);

/* Any thread. Advice that items of about this many bytes are coming to an empty store. It takes as
 * long as the kernel needs to supply their memory, which the thread that stores them is then
 * spared. */
void store_expect_bytes(const struct store *store, uint64_t bytes);

/* Does some tens of microseconds of this thread's share of expiry, compaction and packing. `thread`
 * counts from 0. Returns when to call again: `now_ms` if work remains, and never more than a second
 * ahead. It is the only call that logs, and holds no lock when it does. */
uint64_t store_maintain(struct store *store, uint32_t thread, uint64_t now_ms);

/* For a store that no other thread is using yet. While store_is_behind holds, does every thread's
 * maintenance, and its jobs too. */
void store_await_packing(struct store *store, uint64_t now_ms);

/* Packs some items or trains a dictionary, which takes milliseconds; see `start_job`. Returns
 * whether it has left megabytes of free heap, which -m does not count. */
bool store_run_job(struct store *store);
void store_finish_job(struct store *store);

/* Keeping the disk tier through a restart, while no other thread uses the store.
 *
 * To save: call store_flush_disk until it returns true, which it does once all writes have
 * finished. Keep store_describe_disk's bytes, if it gives any, and scan with SCAN_MEMORY.
 *
 * To load, before any item: store_resume_disk, with those bytes, which may hold anything, and the
 * store_disk_label that was kept in the files. It returns NULL, or why the files are of no use, and
 * changes what store_hash gives. Then store_apply_stub (locked) for each RECORD_STUB, which is
 * false if that is refused, and at last store_end_resuming. */
bool store_flush_disk(struct store *store);
void store_describe_disk(const struct store *store, uint64_t now_ms, struct buffer *out);
uint64_t store_disk_label(const struct store *store); /* never 0 */
const char *store_resume_disk(struct store *store, struct value description, uint64_t label,
                              uint64_t elapsed_ms);
bool store_apply_stub(struct store *store, const struct record *record, uint64_t now_ms);
void store_end_resuming(struct store *store);

struct pool_stats {
    uint64_t items, bytes, hits, evictions, expiries;
};

struct store_stats {
    struct pool_stats pools[POOL_COUNT];
    uint64_t total_items;          /* ever stored */
    uint64_t expired_gets;         /* gets that met an expired item before it was reclaimed */
    uint64_t index_bytes;          /* part of `allocated_bytes` */
    uint64_t allocated_bytes;      /* of `memory_bytes` */
    uint64_t persistent_overflows; /* evictions because the persistent pool outgrew its share */
    uint64_t refill_drops; /* RECORD_FILLs declined, and items evicted for those that were not */
    uint64_t evicted_unfetched, expired_unfetched; /* items that were never read */
    uint64_t evicted_with_ttl;
    uint64_t eviction_age_s; /* how long the latest victim had been idle */

    /* Estimates of the gets that would have missed with half the memory, the same, twice and four
     * times. Their differences are more accurate than they are. */
    uint64_t forecast_misses[4];

    /* The packed items, and their keys' and values' bytes: as clients stored them, and in memory.
     */
    uint64_t packed_items, packed_client_bytes, packed_bytes;

    struct disk_stats disk; /* zero without a disk tier */
};

/* Any thread, at any time: it takes no shard's lock. The numbers are exact unless a call is
 * changing them meanwhile, and counters never go back. */
void store_read_stats(const struct store *store, uint64_t now_ms, struct store_stats *stats);

/* How long the least recently used of a few thousand items has been idle. It takes the shards'
 * locks in turn, so it is only for the threads that serve requests. */
uint32_t store_sample_oldest_s(struct store *store, uint64_t now_ms);

struct hot_key {
    uint64_t requests; /* an estimate, in which a request's weight halves every 10 s */
    uint8_t size;
    char data[KEY_MAX_BYTES];
};

/* Fills `keys` with the most requested ones, hottest first, and returns how many there are. They
 * come from a sample of one call in 64 to store_read and store_write, hit or miss. It takes each
 * shard's lock in turn, so it is only for the threads that serve requests. */
size_t store_read_hot_keys(struct store *store, struct hot_key *keys, size_t capacity);

/* These are wire numbers. */
enum sample_kind {
    SAMPLE_ITEM = 0,
    SAMPLE_HIT = 1,
    SAMPLE_MISS = 2,
    SAMPLE_WRITE = 3,
    SAMPLE_EVICTION = 4,
    SAMPLE_LAST = SAMPLE_EVICTION,
};

struct key_sample {
    enum sample_kind kind;
    struct key key;
    double weight;  /* how many items it stands for, or how many events a second */
    uint64_t bytes; /* of memory, for an item */
};

/* Passes `each` a few thousand of the items and of the last seconds' requests and evictions. Items
 * and evictions are only those of the vnodes in `is_wanted`. Events are noted from one call until
 * some seconds pass without another, so the first has none.
 *
 * It takes the shards' locks in turn, so it is only for the threads that serve requests. `each`
 * must not call the store. */
typedef void key_sample_fn(void *context, const struct key_sample *sample);
void store_survey(struct store *store, const bool *is_wanted, uint64_t now_ms, key_sample_fn *each,
                  void *context);
