/* Reads every item of the memcached servers, or warmring nodes, that an import comes from. It
 * changes no value there, and counts as no use. Calls block.
 *
 * Each server in turn lists its keys. The list waits in a temporary file that has no name, since
 * memcached may hold locks while a listing is not being read. Clients that failed over may
 * have left a key on several servers, so one that is listed twice is then asked of them all. */
#pragma once

#include "node/import/old_link.h"
#include "store/store.h"

/* Set the first four, and zero the rest. */
struct old_cache {
    struct old_link *servers; /* with their names and `failure`; they are left closed */
    size_t count;
    const struct old_access *access;
    struct failure *failure;

    uint64_t disputed; /* keys with different values or flags on two servers */
    uint64_t gone;     /* listed, but then missing, stale or only a lease */

    /* How far it is. */
    uint64_t keys_done, keys_listed;
};

/* Fails unless every server can be reached and will list its keys. */
bool old_cache_check(struct old_cache *cache);

/* The item's lifetime counts from `age_ms` ago. If `each` returns false, so does this, and leaves
 * the failure as it is. A key that several servers agree on may come once from each. */
typedef bool old_item_fn(void *context, const struct record *item, uint64_t age_ms);
bool old_cache_read(struct old_cache *cache, old_item_fn *each, void *context);
