/* The state of a worker and of its group, for replication/ alone. */
#pragma once

#include "replication/credit.h"
#include "replication/dataplane.h"
#include "replication/job.h"
#include "replication/pace.h"
#include "store/prefetch.h"

#include <pthread.h>

enum {
    TICK_MS = 20,         /* timers run this often, while any is needed */
    BUSY_FOR_MS = 100,    /* after serving a client */
    WAVE_MARKS = 1 << 11, /* see wave.c */
};

enum { WORKERS_PER_OWNER = 4, MAX_OWNERS = DATAPLANE_MAX_WORKERS / WORKERS_PER_OWNER };

enum lane_counter {
    COUNTER_PEER_REQUESTS,
    COUNTER_FORWARDED_KEYS,
    COUNTER_REQUEST_TIMEOUTS,
    COUNTER_REFILL_BYTES_SENT,
    COUNTER_REFILL_BYTES_RECEIVED,
    COUNTER_COUNT,
};

/* A worker's part of the next data_report. */
struct lane_report {
    uint64_t cluster_id;
    uint32_t epoch;
    struct buffer fills;   /* of struct fill_report */
    struct buffer stalled; /* of boot ids */
};

struct dataplane {
    struct dataplane_config config;
    struct dataplane_worker *lanes[DATAPLANE_MAX_WORKERS];
    struct vnode *vnodes; /* each used only by its owning worker */
    _Atomic uint64_t lease_until_ms;
    _Atomic uint64_t ring_serial; /* counts publications */

    pthread_mutex_t lock; /* for all below, but the budget */
    struct ring *ring;
    uint64_t wall_us;
    struct lane_report reports[DATAPLANE_MAX_WORKERS];
    struct lane_report taken;

    struct budget budget; /* away from what every batch reads, since large requests write it */
};

struct dataplane_worker {
    struct dataplane *group;
    const struct dataplane_config *config;
    struct store *store;
    struct dataplane_worker_host host;
    uint32_t index;
    uint32_t owner_count;

    uint64_t now_ms;
    bool leased;           /* at `now_ms`; it is judged once for each batch */
    uint64_t leased_to_ms; /* the latest lease ever seen, or the start */
    uint64_t served_ms;    /* when it last worked for a client */

    struct ring *ring; /* NULL until the first */
    uint64_t ring_serial;
    uint64_t wall_us;     /* when the ring was published */
    bool *readable;       /* by vnode: both epochs have an in-sync copy here */
    struct vnode *vnodes; /* by vnode; only the owned ones are used */
    struct peer *peers;   /* by member index */
    uint16_t peer_count;

    /* timers */
    bool ticking;
    uint64_t tick_ms;
    uint64_t awake_ms;  /* a clock that stands still while the process does */
    uint64_t review_ms; /* UINT64_MAX while no vnode needs a look */
    uint64_t sweep_ms;
    uint64_t clocks_ms; /* when links next tell their peers the time */

    struct budget_share share;
    size_t credit_bytes; /* of each kind, on each link */
    size_t copied_bytes; /* its part of the share: peers' writes that are held */

    /* as a primary */
    bool room_freed;       /* a held job may be able to run */
    struct job_queue held; /* writes that wait to run, oldest first */
    bool needs_sweep;      /* some vnode may have doubts, or writes that wait for copies */
    uint32_t draining;     /* vnodes with such writes that have a new primary */
    uint32_t refills;      /* links with fills to do */
    uint64_t refill_ms;    /* when refill may go on */
    struct pace pace;
    uint64_t answered_ms; /* when it last told the pace of a batch */

    /* reports */
    bool epoch_unreported, new_fills;
    uint64_t epoch_applied_ms, fills_reported_ms, stalls_reported_ms;

    struct link *links; /* all, closed ones included */
    struct link *unsent, *last_unsent;
    uint32_t links_made;

    struct job *spare_jobs;
    struct buffer peer_jobs; /* every job ever made for a peer */

    struct batch *batches, *spare_batches, *first_ready, *last_ready;
    uint32_t spare_batch_count;
    uint64_t batches_wake_ms;
    uint32_t wave; /* odd while a batch of requests is being issued */
    uint32_t wave_marks[WAVE_MARKS];

    struct prefetcher prefetcher;

    bool has_outgoing;
    struct job_queue outgoing[DATAPLANE_MAX_WORKERS];
    _Atomic uint64_t counters[COUNTER_COUNT];

    pthread_mutex_t mail_lock;
    struct job_queue mail;
};

/* How many of a node's workers own vnodes: the first ones, and a power of two. */
static inline uint32_t lane_count_owners(uint32_t lane_count) {
    uint32_t owners = 1;
    while (owners * WORKERS_PER_OWNER < lane_count && owners < MAX_OWNERS) owners *= 2;
    return owners;
}

static inline uint32_t lane_owner_of(const struct dataplane_worker *lane, uint32_t vnode) {
    return vnode & (lane->owner_count - 1);
}

/* Takes in the time and the lease, at the start of a batch. */
static inline void lane_observe(struct dataplane_worker *lane, uint64_t now_ms) {
    uint64_t until_ms = atomic_load_explicit(&lane->group->lease_until_ms, memory_order_acquire);
    lane->now_ms = MAX_OF(lane->now_ms, now_ms);
    lane->leased = lane->now_ms < until_ms;
    lane->leased_to_ms = MAX_OF(lane->leased_to_ms, until_ms);
}

/* A key from the worker's prefetcher is about to be used. */
static inline void lane_reach(struct dataplane_worker *lane, uint32_t turn, struct key *key) {
    prefetch_reach(&lane->prefetcher, lane->store, turn, key);
}

static inline void lane_review_by(struct dataplane_worker *lane, uint64_t at_ms) {
    lane->review_ms = MIN_OF(lane->review_ms, at_ms);
}

static inline void lane_review_soon(struct dataplane_worker *lane) {
    lane_review_by(lane, lane->now_ms + TICK_MS);
}

static inline bool lane_is_busy(const struct dataplane_worker *lane) {
    return lane->now_ms < lane->served_ms + BUSY_FOR_MS;
}

static inline bool lane_may_read(const struct dataplane_worker *lane, uint32_t vnode) {
    return lane->leased && lane->readable[vnode];
}

/* Whether this node is the vnode's primary, or will be once the epoch settles. */
static inline bool lane_is_named_primary(const struct dataplane_worker *lane, uint32_t vnode) {
    const struct ring *ring = lane->ring;
    return ring && ring->current[vnode].count &&
           ring->current[vnode].copies[0].member == ring->self;
}

static inline void lane_count(struct dataplane_worker *lane, enum lane_counter counter,
                              uint64_t amount) {
    uint64_t old = atomic_load_explicit(&lane->counters[counter], memory_order_relaxed);
    atomic_store_explicit(&lane->counters[counter], old + amount, memory_order_relaxed);
}

/* The size of the key's value in this node's store, or 0. It does not count as a use. */
uint32_t lane_peek_size(const struct dataplane_worker *lane, const struct key *key);

struct dataplane_worker *lane_create(struct dataplane *group, uint32_t index, uint64_t now_ms);
void lane_destroy(struct dataplane_worker *lane);
