/* A whole cluster in one thread: the machines, the time, and the queue of what happens next.
 *
 * Everything that varies is drawn from one generator, so a seed replays exactly. The first broken
 * promise is kept in `failure`, and from then on nothing more runs. One world exists at a time. */
#pragma once

#include "base/random.h"
#include "replication/dataplane.h"
#include "ring/agent.h"

#include <stdio.h>
#include <stdlib.h>

/* True time is in nanoseconds. No node can read it. */
#define US(count) ((uint64_t)(count) * 1000)
#define MS(count) (US(count) * 1000)
#define SECONDS(count) (MS(count) * 1000)
#define NEVER UINT64_MAX

enum {
    WORLD_MAX_WORKERS = 5,
    CLOCK_DRIFT_PERMILLE = 45, /* either way, which keeps any two rates within 10% */
    REQUEST_TIMEOUT_MS = 3000,
};

struct world_config {
    uint64_t seed;
    uint32_t nodes;    /* machines, whether or not they are ever started */
    uint32_t gateways; /* further machines; see gateway.h */
    uint32_t keys;
    uint32_t vnodes, copies, max_value_bytes, ttl_jitter;
    uint64_t memory_bytes;
    uint64_t rebuild_delay_ms;
    uint32_t request_timeout_ms;
    uint64_t latency_ns;   /* one way, on average */
    uint64_t hiccup_ns;    /* the longest that a thread now and then waits for a core */
    uint32_t window_bytes; /* that a connection carries before its far end must read */
    bool evicts;           /* the stores are too small for the keys */
    bool never_evicts;     /* -M */
    bool parks;            /* the stores park requests at random */
    bool packs;            /* the stores compress all that they can */
    bool spares_some_io;   /* a disk tier's fault misses some reads and writes; see tier.h */
    bool standalone;       /* one node, with no agent */
    bool splits;           /* connections deliver bytes in arbitrary pieces */
    bool drifts;           /* clocks differ in rate, and wall clocks in setting */
    bool agents_only;      /* no stores or workers: every fill is done at once */
    FILE *trace;           /* or NULL */
};

/* A machine. It outlives its processes. The first fields say how the next one starts. */
struct node {
    struct world *world;
    uint32_t index;
    uint32_t address; /* see network_address */
    uint32_t name;    /* "n" and this number; at first its index */
    uint32_t worker_count, zone, expect;
    bool has_few_owners; /* it states its true count of workers, as earlier builds do */
    uint64_t weight, memory_bytes;

    struct process *process;              /* NULL while none runs */
    bool is_gateway;                      /* it has no agent, and takes its ring from some node */
    bool saves_items;                     /* -e */
    struct memory_file *memory_file;      /* what it holds, or NULL */
    struct memory_file *used_memory_file; /* the last that a process loaded */
    struct tier *tier;                    /* or NULL */
    bool powered;
    bool deployed;           /* it is meant to run */
    bool trusted;            /* the world's `service` is owed to its clients */
    bool may_be_refused;     /* a fatal error ends its process, and not the world */
    uint32_t join_list;      /* its --join leads to the machines with the same number */
    uint32_t features_level; /* above 0, it runs a made-up later release */
    bool has_fixed_leases;   /* like a release that knows only the longest; see fixed_leases.h */
    uint32_t dialect;        /* machines with different ones fail each other's handshakes */
    struct buffer disk, disk_backup;
    uint64_t disk_slow_until_ns, disk_failing_until_ns, disk_hung_until_ns;
    uint64_t udp_blocked_until_ns, refuses_until_ns;
    uint64_t control_bytes, control_sends; /* packets and messages, ever */
    uint64_t data_bytes;                   /* that its workers sent and others read, ever */
    uint64_t stalls_reported;              /* by its workers, ever */
};

/* What clients of trusted nodes are owed, on top of the promises that always hold. */
enum service {
    SERVICE_NONE,  /* vnodes may start again empty, and any request may fail */
    SERVICE_DATA,  /* nothing acknowledged is lost */
    SERVICE_READS, /* and no read fails */
    SERVICE_FULL,  /* and no write fails */
};

typedef void event_handler(void *subject);

struct world {
    struct world_config config;
    struct random random;
    uint64_t now_ns;
    struct node *nodes;
    enum service service;
    bool stores_little; /* its workload sends no more large values */
    bool is_loading;    /* a memory file, at this moment */
    bool may_fork;      /* there may be two histories at once, so rings and losses are not judged */
    uint32_t ordered_copies; /* unless 0, the cluster is not healed until it keeps this many */
    uint64_t load_ns;        /* unless 0, how long a parked request's load takes */
    uint64_t faults_end_ns;  /* when the last fault so far is over */

    struct network *network;
    struct tcp *tcp;
    struct history *history;
    struct rings *rings;
    struct clients *clients;
    struct thread *running; /* the last to be entered */

    struct buffer log; /* every node's lines */
    uint64_t event_count;
    uint64_t fingerprint; /* of all that has happened */
    char failure[400];    /* empty while all is well */

    struct buffer events, allocations, delays;
    uint64_t posted_count;
};

struct zone_name {
    char text[16];
};

struct zone_name node_zone(const struct node *node);

/* Three nodes' worth of ordinary settings, for a test to adjust. */
struct world_config world_defaults(uint64_t seed);

/* No node runs yet. */
struct world *world_create(const struct world_config *config);
void world_destroy(struct world *world);

/* Zeroed memory that lasts as long as the world, so that a late event may still look at it. */
void *world_alloc(struct world *world, size_t count, size_t size);

/* Events at the same time run in the order of posting. */
void world_post(struct world *world, uint64_t at_ns, event_handler *handler, void *subject);
void world_run(struct world *world, uint64_t duration_ns);

/* Runs one event. False if the world has failed or nothing is left to happen. */
bool world_step(struct world *world);

/* The time now, and later than every earlier stamp. */
static inline uint64_t world_stamp(struct world *world) {
    return ++world->now_ns;
}

/* Records a fault that can hold bytes back for this long. */
void world_note_delay(struct world *world, uint64_t duration_ns);

/* How long such faults can have held anything back since then, in all. */
uint64_t world_delay_since(const struct world *world, uint64_t since_ns);

void world_mix(struct world *world, const void *data, size_t size);

static inline uint32_t world_count_machines(const struct world *world) {
    return world->config.nodes + world->config.gateways;
}

static inline bool world_failed(const struct world *world) {
    return world->failure[0];
}

__attribute__((format(printf, 2, 3))) void world_fail(struct world *world, const char *format, ...);
__attribute__((format(printf, 2, 3))) void world_print(struct world *world, const char *format,
                                                       ...);

/* The arguments are evaluated only when tracing. */
#define TRACE(world, ...) ((world)->config.trace ? world_print(world, __VA_ARGS__) : (void)0)

static inline uint32_t world_below(struct world *world, uint32_t bound) {
    return random_below(&world->random, bound);
}

static inline bool world_chance(struct world *world, uint32_t percent) {
    return world_below(world, 100) < percent;
}

static inline uint64_t world_between(struct world *world, uint64_t least, uint64_t most) {
    return least + (random_next(&world->random) % (most - least + 1));
}

/* `name` is declared here, so it cannot be in parentheses. */
#define FOR_EACH_NODE(name, world)                                                                 \
    for (struct node *name = (world)->nodes; /* NOLINT(bugprone-macro-parentheses) */              \
         (name) < (world)->nodes + (world)->config.nodes; (name)++)

/* A buffer used as an array. */
#define LIST_ITEMS(type, buffer) ((type *)(void *)buffer_data(buffer))
#define LIST_COUNT(type, buffer) (buffer_size(buffer) / sizeof(type))
