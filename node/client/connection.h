/* What the files of the client side share. Private to this folder.
 *
 * Each worker has a desk, which serves its share of the connections. An idle connection is only a
 * socket and a parser: it borrows a workspace from its desk for as long as it has input, a batch or
 * output. Unless a field says otherwise, only the desk's thread uses any of this. */
#pragma once

#include "node/client/clients.h"
#include "node/net/conn.h"
#include "node/net/tls_server.h"
#include "node/protocol/protocol.h"
#include "node/stats/stats.h"
#include "replication/batch.h"

#include <sys/queue.h>

enum {
    INPUT_BYTES = 64 << 10,             /* a larger request gets a buffer of its own */
    OUTPUT_PAUSE_BYTES = 128 << 10,     /* no request runs while this much is unsent */
    SMALL_BYTES = 16 << 10,             /* of input or output */
    FRUGAL_READ_BYTES = 4 << 10,        /* the most to read ahead while memory is short */
    FRUGAL_WORKSPACE_BYTES = 128 << 10, /* what a workspace may then grow to without asking */
    GATHERED_CONNECTIONS = 32,
};

/*   IDLE -> RUNNING <-> WAITING
 *    ^         | `----> DUMPING or ASKING, if the batch ends with such a command
 *    `---------+-----------'
 *
 * Input must not move except in IDLE, since the batch points into it. */
enum phase {
    PHASE_IDLE,
    PHASE_RUNNING, /* the batch goes on as soon as there is room for output */
    PHASE_WAITING, /* for other workers or nodes */
    PHASE_DUMPING, /* listing keys, a step at a time */
    PHASE_ASKING,  /* for the other nodes' stats */
};

enum dump_style { DUMP_META, DUMP_MG, DUMP_CACHE };

struct dump {
    enum dump_style style;
    uint32_t vnode;
    uint64_t cursor;
    uint64_t keys_left;
};

struct workspace {
    enum phase phase;
    char *input; /* `room`, or a larger buffer on the heap */
    size_t input_start, input_end, input_capacity;
    size_t wanted_bytes; /* the size of the request that is still arriving, if that is known */
    struct outbox output;

    struct batch *batch;
    struct form *forms; /* parallel to the batch's batch */
    uint32_t form_count, form_capacity;
    uint64_t batch_started_ns;
    bool batch_writes;
    bool batch_is_untimed; /* it has ended, and its latency is yet to be counted */
    struct dump dump;

    struct connection *connection;
    bool is_kept;                /* beyond the event that it was borrowed for */
    LIST_ENTRY(workspace) links; /* among the desk's kept or spare ones */
    size_t held_bytes;           /* its part of the desk's share of memory */
    size_t least_bytes;          /* the least that it counts as, having been granted that */
    size_t touched_bytes;        /* of `room`, by reads that were not small */
    size_t moved_bytes;          /* read or sent since `progress_ms` */
    uint64_t progress_ms;
    uint64_t waited_ms; /* when it was last seen waiting for something other than its client */

    char room[INPUT_BYTES];
};

/* What a connection needs memory for. Earlier ones are served first, so a client that has
 * finished a request before does not queue behind a flood of new ones. */
enum memory_wait {
    WAIT_NONE,
    WAIT_TO_READ_AGAIN,
    WAIT_RESULT,
    WAIT_TO_READ,
    WAIT_REQUEST,
    WAIT_KINDS
};

struct connection {
    struct channel channel;
    struct desk *desk;
    struct workspace *workspace; /* NULL while idle */
    struct parser parser;
    uint32_t large_bytes; /* the size of its last batch, if that did not fit a workspace */
    bool input_ended;
    bool has_finished; /* it has been idle after a request, so it reads its replies */
    bool ending;       /* parse no more; close once the output is sent */
    bool blocked;      /* the socket takes no more for now */
    bool gone;         /* the socket is closed; a batch still runs to its end */
    bool released;     /* libuv is done with the channel */
    bool gives_way;    /* it is in the desk's `busy` list */
    bool gathered;     /* it is among the desk's `gathered`, and waits for that */
    uint8_t awaits;    /* an enum memory_wait */
    LIST_ENTRY(connection) links, busy_links;
    TAILQ_ENTRY(connection) wait_links;
    int fd;                     /* any thread, under the desk's `roster_lock` */
    _Atomic uint64_t active_ms; /* likewise */
};

/* Written by one thread and read by any. */
typedef _Atomic uint64_t tally;

struct reload_log {
    uint64_t next_success_ms, next_failure_ms;
};

/* A desk's part in keeping to --buffer-memory. */
struct desk_memory {
    struct budget_share *share;
    TAILQ_HEAD(, connection) waiting[WAIT_KINDS]; /* oldest first */
    uint32_t waiting_count;
    enum memory_wait turn; /* that of the connection which is being served from those queues */
    uv_timer_t poll, trim;
    uint64_t retry_ms;
    size_t high_bytes; /* the most that the share has held since memory was last given back */
};

struct desk {
    _Alignas(CACHE_LINE_BYTES) struct clients *clients;
    struct worker *worker;
    tally counters[STAT_COUNT];
    tally latency_counts[LATENCY_KINDS][LATENCY_BUCKETS], latency_sum_ns[LATENCY_KINDS];

    LIST_HEAD(, workspace) spare, kept;
    uint32_t spare_count;
    LIST_HEAD(, connection) busy; /* with more to do than one turn allows */
    uv_idle_t busy_turn;
    uv_timer_t sweep, idle_check;
    struct desk_memory memory;

    /* Connections whose input will be served at the end of this turn. */
    struct connection *gathered[GATHERED_CONNECTIONS];
    uint32_t gathered_count;
    uint64_t gathered_ns; /* when the first was read */
    struct worker_call serve_gathered;
    bool serves_gathered; /* that call is deferred */

    struct worker_call drain;
    uint64_t drain_until_ms; /* 0 unless draining */

    /* Each kind of line has its own limit, so that one cannot hide another. */
    uint64_t next_handshake_log_ms, next_login_log_ms, next_stall_log_ms;
    struct reload_log reload_log;

    pthread_mutex_t roster_lock; /* to change the roster, or to read it from another thread */
    LIST_HEAD(, connection) roster;
    uint32_t live_count;    /* connections not yet freed */
    atomic_uint open_count; /* raised on accepting, by the first worker */
};

/* Any thread may use these, but for the ports. */
struct clients {
    struct server *server;
    uint32_t max_connections;
    struct parser new_parser;
    struct tls_server *tls;    /* or NULL */
    struct accounts *accounts; /* or NULL */
    struct prefixes *prefixes;
    atomic_bool counts_prefixes;
    struct desk *desks;
    uint32_t desk_count;

    pthread_mutex_t reset_lock;
    struct stats at_reset;

    struct port *ports;
    size_t port_count;
    struct worker_call stop_accepting;
    atomic_uint draining_desks;
    void (*drained)(void *context);
    void *drained_context;

    const struct budget *budget;
    _Atomic uint64_t trimmed_ms;
    atomic_uint starved_desks; /* with connections that wait for memory */
};

static inline void tally_add(tally *counter, uint64_t amount) {
    uint64_t before = atomic_load_explicit(counter, memory_order_relaxed);
    atomic_store_explicit(counter, before + amount, memory_order_relaxed);
}

static inline void desk_count(struct desk *desk, enum stat_id stat) {
    tally_add(&desk->counters[stat], 1);
}

/* --- clients.c --- */

/* As clients_reload_tls, but it logs the outcome only if that is due. */
bool clients_refresh_tls(struct clients *clients, struct reload_log *log);

/* --- desk.c --- */

void desk_start(struct desk *desk, struct clients *clients, struct worker *worker);

/* Once its worker has stopped. */
void desk_destroy(struct desk *desk);

void desk_add(struct desk *desk, struct connection *connection);

/* Before the socket is closed, and when the connection is freed. */
void desk_remove(struct desk *desk, struct connection *connection);
void desk_note_freed(struct desk *desk);

/* Has connection_serve called on the next turn of the loop. */
void desk_give_way(struct desk *desk, struct connection *connection);

/* Watches a workspace that its connection keeps for now, until workspace_return. */
void desk_watch(struct desk *desk, struct workspace *workspace);

/* --- connection.c --- */

void connection_open(struct desk *desk, int fd, SSL *ssl);

/* Reads once, then serves. */
void connection_read(struct connection *connection);

/* Does what can be done now. It may free the connection, if that is gone. */
void connection_serve(struct connection *connection);

/* The same, after a wait for memory. */
void connection_retry(struct connection *connection);

/* The steps of serving, in order. The first is optional, needs PHASE_IDLE, and is false if the
 * client has to send more first. */
bool connection_start_batch(struct connection *connection, uint64_t now_ns);
void connection_work(struct connection *connection, uint64_t now_ns);
void connection_reply(struct connection *connection, uint64_t now_ns);
void connection_free_if_finished(struct connection *connection);

/* Closes the socket and discards all output, now and to come. */
void connection_drop(struct connection *connection);

/* --- memory.c --- */

void memory_start(struct desk *desk);
void memory_stop(struct desk *desk);

/* Whether the connection may take memory now: to be read, or for a large request of this size.
 * If not, it waits. */
bool memory_ask(struct connection *connection, enum memory_wait purpose, size_t bytes);

/* Has connection_retry called when the connection's turn comes, and now and then before. */
void memory_wait(struct connection *connection, enum memory_wait purpose);
void memory_stop_waiting(struct connection *connection);

/* While memory is short: gives what is free back to the system, since that is not counted. */
void memory_give_back(struct desk *desk, uint64_t now_ms);

/* Whether clients that have stalled must give up theirs. */
bool memory_is_short(const struct clients *clients);

/* --- gather.c --- */

/* Has the connection served at the end of this turn, if it is idle and has only a little input. */
bool desk_gather(struct connection *connection);

/* --- workspace.c --- */

/* A client that has just sent a large request gets room to send another in one read. */
void workspace_borrow(struct connection *connection);
void workspace_return(struct connection *connection);
void workspace_free(struct workspace *workspace);

/* In PHASE_IDLE. */
void workspace_close_batch(struct workspace *workspace);

void workspace_free_spares(struct desk *desk);

/* Frees what a stalled connection is not using. */
void workspace_trim(struct workspace *workspace);

/* In PHASE_IDLE, when the parser needs more: makes room for it, or has it wait for memory. False
 * if it has waited too long. */
bool workspace_make_room(struct workspace *workspace, size_t wanted_bytes, uint64_t now_ms);

/* Brings the desk's share up to date with what the workspace holds. */
void workspace_count_memory(struct workspace *workspace);

static inline void workspace_note_touched(struct workspace *workspace) {
    size_t size = MIN_OF(workspace->input_end, sizeof workspace->room);
    workspace->touched_bytes = MAX_OF(workspace->touched_bytes, size);
}

static inline bool workspace_has_input(const struct workspace *workspace) {
    return workspace->input_start < workspace->input_end;
}

static inline size_t workspace_count_missing(const struct workspace *workspace) {
    size_t size = workspace->input_end - workspace->input_start;
    return workspace->wanted_bytes - MIN_OF(workspace->wanted_bytes, size);
}

/* For something other than its client. */
static inline bool workspace_waits(const struct workspace *workspace) {
    return workspace->phase == PHASE_WAITING || workspace->phase == PHASE_ASKING;
}

static inline size_t clients_backlog(const struct clients *clients) {
    return budget_used(clients->budget);
}

/* --- command.c, stats_command.c, discovery.c, dump.c: each answers the batch's last form --- */

void discovery_run(struct connection *connection);

/* These may leave the workspace in PHASE_DUMPING or PHASE_ASKING. */
void command_run(struct connection *connection, const struct form *form);
void stats_command_run(struct connection *connection, const struct form *form);
void dump_start(struct connection *connection, enum dump_style style, bool has_items,
                uint64_t most_keys);

/* Lists a few more keys, and ends the phase after the last. */
void dump_step(struct connection *connection, uint64_t now_ms);

/* Every item is shown as being in this slab class, for tools that walk the classes. */
enum { ONLY_SLAB_CLASS = 1, SLAB_CLASSES = 64 };

/* --- count.c --- */

/* Under a store lock or not. */
void count_request(struct desk *desk, const struct form *form, const struct request *request,
                   const struct result *result);
void count_batch(struct desk *desk, bool writes, uint64_t took_ns);
