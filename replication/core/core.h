/* What every layer of one worker reads: its time, lease, ring and share of memory. */
#pragma once

#include "base/budget.h"
#include "base/relaxed.h"
#include "base/task_queue.h"
#include "replication/core/owners.h"
#include "replication/core/timers.h"
#include "store/prefetch.h"

enum dataplane_counter {
    COUNTER_PEER_REQUESTS,
    COUNTER_FORWARDED_KEYS,
    COUNTER_REQUEST_TIMEOUTS,
    COUNTER_REFILL_BYTES_SENT,
    COUNTER_REFILL_BYTES_RECEIVED,
    COUNTER_CATCH_UPS,
    COUNTER_CROSS_ZONE_BYTES,
    COUNTER_COUNT,
};

/* What most requests need of a vnode's placement, small enough to stay in the CPU's cache. */
struct vnode_route {
    uint16_t primary; /* RING_NOBODY if it has no copy */
    uint16_t backup;  /* RING_NOBODY unless exactly one is in sync */
};

struct worker_core {
    const struct dataplane_config *config;
    struct store *store;
    const _Atomic uint64_t *lease_until_ms;
    struct dataplane_worker_host host;
    uint32_t index;
    uint32_t owner_count;
    bool is_alone; /* outside a cluster */

    uint64_t now_ms;
    bool leased;           /* at `now_ms`; it is judged once for each batch */
    uint64_t leased_to_ms; /* the last moment known to have had a lease, or the start */
    uint64_t served_ms;    /* when it last worked for a client */
    uint64_t awake_ms;     /* counts ticks, so it stands still while the process does */
    bool wants_tick;

    struct ring *ring;          /* NULL until the first */
    uint64_t wall_us;           /* when the ring was published */
    bool *readable;             /* by vnode: both epochs have an in-sync copy here */
    struct vnode_route *routes; /* by vnode, in the current epoch */
    struct hash_tag hash_tag;
    bool may_unblock;     /* a request that could not be sent anywhere may now find a way */
    bool holds_off_fills; /* it has asked some peer to */

    struct budget_share share;
    size_t credit_bytes; /* of each kind, on each link */

    /* Numbers the groups of requests that are issued together, and is odd during one. */
    uint32_t group;

    uint64_t counters[COUNTER_COUNT]; /* other threads read them; see relaxed.h */
    struct prefetcher prefetcher;

    /* For job.c. */
    struct worker_core *const *siblings; /* all workers, by index */
    size_t copied_bytes;                 /* its part of the share: peers' requests that it keeps */
    bool has_outgoing;
    struct task_chain outgoing[DATAPLANE_MAX_WORKERS];
    struct task_queue incoming;
};

static inline uint32_t core_owner_of(const struct worker_core *core, uint32_t vnode) {
    return vnode & (core->owner_count - 1);
}

/* Takes in the time and the lease, at the start of a batch. */
static inline void core_observe(struct worker_core *core, uint64_t now_ms) {
    uint64_t until_ms = atomic_load_explicit(core->lease_until_ms, memory_order_acquire);
    core->now_ms = MAX_OF(core->now_ms, now_ms);
    core->leased = core->now_ms < until_ms;
    core->leased_to_ms = MAX_OF(core->leased_to_ms, MIN_OF(until_ms, core->now_ms));
}

/* Asks for one more tick. Whoever is still waiting then must ask again. */
static inline void core_want_tick(struct worker_core *core) {
    core->wants_tick = true;
}

static inline void core_begin_group(struct worker_core *core) {
    CHECK(!(core->group & 1));
    core->group++;
}

static inline void core_end_group(struct worker_core *core) {
    core->group++;
}

/* A key from the worker's prefetcher is about to be used. */
static inline void core_reach(struct worker_core *core, uint32_t turn, struct key *key) {
    prefetch_reach(&core->prefetcher, core->store, turn, key);
}

static inline bool core_is_busy(const struct worker_core *core) {
    return core->now_ms < core->served_ms + BUSY_FOR_MS;
}

static inline bool core_may_read(const struct worker_core *core, uint32_t vnode) {
    return core->leased && core->readable[vnode];
}

/* Whether this node is the vnode's primary, or will be once the epoch settles. */
static inline bool core_is_named_primary(const struct worker_core *core, uint32_t vnode) {
    uint16_t primary = core->routes[vnode].primary;
    return core->ring && primary != RING_NOBODY && primary == core->ring->self;
}

static inline void core_count(struct worker_core *core, enum dataplane_counter counter,
                              uint64_t amount) {
    relaxed_add(&core->counters[counter], (int64_t)amount);
}

/* Brings `readable`, `routes` and `hash_tag` up to date with a new `ring`. */
void core_follow_ring(struct worker_core *core);

/* As store_peek_size, but it takes the lock itself. */
uint32_t core_peek_size(const struct worker_core *core, const struct key *key);

/* Whether store_read could not read the item from its disk, and another copy may serve it. If there
 * is none, the result becomes a miss. */
bool core_sends_elsewhere(const struct worker_core *core, uint32_t vnode, struct result *result);
