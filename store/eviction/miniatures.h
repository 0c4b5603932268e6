/* Models of one shard with other amounts of memory, which count the misses that it would have.
 *
 * A cache of one part in N of the memory, given the keys whose hashes are one in N, misses about as
 * often as the whole. Each miniature is such a cache. It holds sizes instead of items, and evicts
 * by the real policy's scores. N doubles whenever the keys outgrow a fixed table.
 *
 * Clients are taken to store what they miss. The pools' shares are not modelled. */
#pragma once

#include "base/random.h"
#include "store/eviction/policy.h"

#include <stddef.h>

/* Half the memory, the same, twice and four times. */
enum { MINIATURES = 4 };

struct miniature {
    struct miniature_slot *slots;
    uint32_t count;
    uint32_t tick; /* as a policy's */
    uint64_t bytes, entered_bytes;
    uint64_t misses; /* scaled up to all keys; any thread may read it with relaxed_load */
};

struct miniatures {
    uint64_t sample_mask; /* N - 1 */

    /* The caller keeps these two current. */
    uint64_t full_bytes; /* in the items of the real shard, when it is full */
    uint64_t now;        /* in the unit of deadlines */

    const struct eviction_policy *policies; /* by pool */
    struct sampled_key *keys;               /* the first is unused, so that 0 can mean none */
    uint16_t *chains;                       /* by hash */
    uint8_t *flushes;                       /* by vnode; they wrap */
    uint32_t capacity, used, first_free;
    struct random random;
    struct miniature all[MINIATURES];
};

/* What the real shard holds under a key. */
struct sampled_item {
    uint64_t deadline;
    uint32_t bytes;
    uint32_t token; /* it changes with the value */
    uint16_t vnode;
    uint8_t pool;
};

/* For one of `shards` that share `memory_bytes`. */
void miniatures_init(struct miniatures *set, const struct eviction_policy *policies,
                     uint64_t memory_bytes, uint32_t shards, uint32_t vnodes);
void miniatures_destroy(struct miniatures *set);

/* The three calls below are only for such keys. */
static inline bool miniatures_want(const struct miniatures *set, uint64_t hash) {
    return !(hash & set->sample_mask);
}

/* A use of a key, whose misses count if it `is_get`. Returns whether every miniature has it. */
bool miniatures_use(struct miniatures *set, uint64_t hash, bool is_get, bool is_real_hit);

/* The key has this item, after a write or after a hit that some miniature missed. */
void miniatures_put(struct miniatures *set, uint64_t hash, const struct sampled_item *item);
void miniatures_delete(struct miniatures *set, uint64_t hash);

static inline void miniatures_flush(struct miniatures *set, uint32_t vnode) {
    set->flushes[vnode]++;
}
