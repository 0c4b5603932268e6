/* What the files of the client side share. Private to this folder.
 *
 * Each worker has a worker, which serves its share of the connections. An idle connection is only a
 * socket and a parser: it borrows a buffers from its worker for as long as it has input, a batch or
 * output. Unless a field says otherwise, only the worker's thread uses any of this. */
#pragma once

#include "node/client/clients.h"
#include "node/net/conn.h"
#include "node/net/tls_server.h"
#include "node/protocol/protocol.h"
#include "node/stats/stats.h"
#include "replication/batch.h"

#include <sys/queue.h>

enum {
    INPUT_BYTES = 64 << 10,           /* a larger request gets a buffer of its own */
    OUTPUT_PAUSE_BYTES = 128 << 10,   /* no request runs while this much is unsent */
    SMALL_BYTES = 16 << 10,           /* of input or output */
    FRUGAL_READ_BYTES = 4 << 10,      /* the most to read ahead while memory is short */
    FRUGAL_BUFFERS_BYTES = 128 << 10, /* what a buffers may then grow to without asking */
    COALESCED_CONNECTIONS = 32,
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

struct conn_buffers {
    enum phase phase;
    char *input; /* `room`, or a larger buffer on the heap */
    size_t input_start, input_end, input_capacity;
    size_t wanted_bytes; /* the size of the request that is still arriving, if that is known */
    struct outbox output;

    struct batch *batch;
    struct reply_format *formats; /* parallel to the batch's batch */
    uint32_t format_count, format_capacity;
    uint64_t batch_started_ns;
    bool batch_writes;
    bool batch_is_untimed; /* it has ended, and its latency is yet to be counted */
    struct dump dump;

    struct connection *connection;
    bool is_kept;                   /* beyond the event that it was borrowed for */
    LIST_ENTRY(conn_buffers) links; /* among the worker's kept or spare ones */
    size_t held_bytes;              /* its part of the worker's share of memory */
    size_t least_bytes;             /* the least that it counts as, having been granted that */
    size_t touched_bytes;           /* of `room`, by reads that were not small */
    size_t moved_bytes;             /* read or sent since `progress_ms` */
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
    struct conn conn;
    struct client_worker *worker;
    struct conn_buffers *buffers; /* NULL while idle */
    struct parser parser;
    uint32_t large_bytes; /* the size of its last batch, if that did not fit a buffers */
    bool input_ended;
    bool has_finished; /* it has been idle after a request, so it reads its replies */
    bool ending;       /* parse no more; close once the output is sent */
    bool blocked;      /* the socket takes no more for now */
    bool gone;         /* the socket is closed; a batch still runs to its end */
    bool released;     /* libuv is done with the conn */
    bool gives_way;    /* it is in the worker's `busy` list */
    bool coalesced;    /* it is among the worker's `coalesced`, and waits for that */
    uint8_t awaits;    /* an enum memory_wait */
    LIST_ENTRY(connection) links, busy_links;
    TAILQ_ENTRY(connection) wait_links;
    int fd;                     /* any thread, under the worker's `table_lock` */
    _Atomic uint64_t active_ms; /* likewise */
};

/* Written by one thread and read by any. */
typedef _Atomic uint64_t tally;

struct reload_log {
    uint64_t next_success_ms, next_failure_ms;
};

/* A worker's part in keeping to --buffer-memory. */
struct worker_memory {
    struct budget_share *share;
    TAILQ_HEAD(, connection) waiting[WAIT_KINDS]; /* oldest first */
    uint32_t waiting_count;
    enum memory_wait turn; /* that of the connection which is being served from those queues */
    uv_timer_t poll, trim;
    uint64_t retry_ms;
    size_t high_bytes; /* the most that the share has held since memory was last given back */
};

struct client_worker {
    _Alignas(CACHE_LINE_BYTES) struct clients *clients;
    struct worker *thread;
    tally counters[STAT_COUNT];
    tally latency_counts[LATENCY_KINDS][LATENCY_BUCKETS], latency_sum_ns[LATENCY_KINDS];

    LIST_HEAD(, conn_buffers) spare, kept;
    uint32_t spare_count;
    LIST_HEAD(, connection) busy; /* with more to do than one turn allows */
    uv_idle_t busy_turn;
    uv_timer_t sweep, idle_check;
    struct worker_memory memory;

    /* Connections whose input will be served at the end of this turn. */
    struct connection *coalesced[COALESCED_CONNECTIONS];
    uint32_t coalesced_count;
    uint64_t coalesced_ns; /* when the first was read */
    struct worker_task serve_coalesced;
    bool serves_coalesced; /* that call is deferred */

    struct worker_task drain;
    uint64_t drain_until_ms; /* 0 unless draining */

    /* Each kind of line has its own limit, so that one cannot hide another. */
    uint64_t next_handshake_log_ms, next_login_log_ms, next_stall_log_ms;
    struct reload_log reload_log;

    pthread_mutex_t table_lock; /* to change the table, or to read it from another thread */
    LIST_HEAD(, connection) table;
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
    struct client_worker *workers;
    uint32_t worker_count;

    pthread_mutex_t reset_lock;
    struct stats at_reset;

    struct client_port *ports;
    size_t port_count;
    struct worker_task stop_accepting;
    atomic_uint draining_workers;
    void (*drained)(void *context);
    void *drained_context;

    const struct budget *budget;
    _Atomic uint64_t trimmed_ms;
    atomic_uint starved_workers; /* with connections that wait for memory */
};

static inline void tally_add(tally *counter, uint64_t amount) {
    uint64_t before = atomic_load_explicit(counter, memory_order_relaxed);
    atomic_store_explicit(counter, before + amount, memory_order_relaxed);
}

static inline void count_stat(struct client_worker *worker, enum stat_id stat) {
    tally_add(&worker->counters[stat], 1);
}

/* --- clients.c --- */

/* As clients_reload_tls, but it logs the outcome only if that is due. */
bool clients_refresh_tls(struct clients *clients, struct reload_log *log);

/* --- worker.c --- */

void client_worker_start(struct client_worker *worker, struct clients *clients,
                         struct worker *thread);

/* Once its worker has stopped. */
void client_worker_destroy(struct client_worker *worker);

void client_worker_add(struct client_worker *worker, struct connection *connection);

/* Before the socket is closed, and when the connection is freed. */
void client_worker_remove(struct client_worker *worker, struct connection *connection);
void client_worker_note_freed(struct client_worker *worker);

/* Has connection_serve called on the next turn of the loop. */
void client_worker_give_way(struct client_worker *worker, struct connection *connection);

/* Watches a buffers that its connection keeps for now, until buffers_return. */
void client_worker_watch(struct client_worker *worker, struct conn_buffers *buffers);

/* --- connection.c --- */

void connection_open(struct client_worker *worker, int fd, SSL *ssl);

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

void memory_start(struct client_worker *worker);
void memory_stop(struct client_worker *worker);

/* Whether the connection may take memory now: to be read, or for a large request of this size.
 * If not, it waits. */
bool memory_ask(struct connection *connection, enum memory_wait purpose, size_t bytes);

/* Has connection_retry called when the connection's turn comes, and now and then before. */
void memory_wait(struct connection *connection, enum memory_wait purpose);
void memory_stop_waiting(struct connection *connection);

/* While memory is short: gives what is free back to the system, since that is not counted. */
void memory_give_back(struct client_worker *worker, uint64_t now_ms);

/* Whether clients that have stalled must give up theirs. */
bool memory_is_short(const struct clients *clients);

/* --- gather.c --- */

/* Has the connection served at the end of this turn, if it is idle and has only a little input. */
bool coalesce_add(struct connection *connection);

/* --- buffers.c --- */

/* A client that has just sent a large request gets room to send another in one read. */
void conn_buffers_borrow(struct connection *connection);
void conn_buffers_return(struct connection *connection);
void conn_buffers_free(struct conn_buffers *buffers);

/* In PHASE_IDLE. */
void conn_buffers_close_batch(struct conn_buffers *buffers);

void conn_buffers_free_spares(struct client_worker *worker);

/* Frees what a stalled connection is not using. */
void conn_buffers_trim(struct conn_buffers *buffers);

/* In PHASE_IDLE, when the parser needs more: makes room for it, or has it wait for memory. False
 * if it has waited too long. */
bool conn_buffers_make_room(struct conn_buffers *buffers, size_t wanted_bytes, uint64_t now_ms);

/* Brings the worker's share up to date with what the buffers holds. */
void conn_buffers_count_memory(struct conn_buffers *buffers);

static inline void conn_buffers_note_touched(struct conn_buffers *buffers) {
    size_t size = MIN_OF(buffers->input_end, sizeof buffers->room);
    buffers->touched_bytes = MAX_OF(buffers->touched_bytes, size);
}

static inline bool conn_buffers_has_input(const struct conn_buffers *buffers) {
    return buffers->input_start < buffers->input_end;
}

static inline size_t conn_buffers_count_missing(const struct conn_buffers *buffers) {
    size_t size = buffers->input_end - buffers->input_start;
    return buffers->wanted_bytes - MIN_OF(buffers->wanted_bytes, size);
}

/* For something other than its client. */
static inline bool conn_buffers_waits(const struct conn_buffers *buffers) {
    return buffers->phase == PHASE_WAITING || buffers->phase == PHASE_ASKING;
}

static inline size_t clients_backlog(const struct clients *clients) {
    return budget_used(clients->budget);
}

/* --- command.c, stats_command.c, discovery.c, dump.c: each answers the batch's last format --- */

void discovery_run(struct connection *connection);

/* These may leave the buffers in PHASE_DUMPING or PHASE_ASKING. */
void command_run(struct connection *connection, const struct reply_format *format);
void stats_command_run(struct connection *connection, const struct reply_format *format);
void dump_start(struct connection *connection, enum dump_style style, bool has_items,
                uint64_t most_keys);

/* Lists a few more keys, and ends the phase after the last. */
void dump_step(struct connection *connection, uint64_t now_ms);

/* Every item is shown as being in this slab class, for tools that walk the classes. */
enum { ONLY_SLAB_CLASS = 1, SLAB_CLASSES = 64 };

/* --- count.c --- */

/* Under a store lock or not. */
void count_request(struct client_worker *worker, const struct reply_format *format,
                   const struct request *request, const struct result *result);
void count_batch(struct client_worker *worker, bool writes, uint64_t took_ns);
