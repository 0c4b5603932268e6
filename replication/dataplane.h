/* The data plane of one node: one worker for each worker thread.
 *
 * Any worker reads any vnode, here or through its own link to a peer. Each vnode also has one
 * owning worker, which alone decides or forwards its writes, and sends or applies its stream; other
 * workers hand it their writes. Links are numbered so that a vnode's writes and stream run from
 * owner to owner. Replication state is thus never shared between threads. One worker in four is an
 * owner, which keeps batches to peers large.
 *
 * `lanes_` functions may be called from any thread. `lane_`, `link_` and `batch_` functions
 * belong to the worker's thread, and must not be called from inside a dataplane_worker_host
 * callback.
 *
 * Every `now_ms` is read from a clock that also runs while the machine sleeps, and is read AFTER
 * the bytes being handled came off their socket. Leases are safe only so. */
#pragma once

#include "base/budget.h"
#include "base/log.h"
#include "base/outbox.h"
#include "ring/placement/ring.h"
#include "store/store.h"

enum { DATAPLANE_MAX_WORKERS = 64 };

struct dataplane;
struct dataplane_worker;
struct link;

struct dataplane_config {
    struct store *store; /* made for `count` threads, and the same `vnodes` */
    uint32_t count;
    uint32_t vnodes;
    uint32_t max_value_bytes;
    uint32_t request_timeout_ms;
    struct hash_tag hash_tag;
    bool clustered; /* if not, every request is served at once from the store */
    struct logger logger;

    /* From any worker's thread: dataplane_take_report has news. */
    void (*report_ready)(void *context);
    void *context;
};

/* A connection is the host's own object: a reliable byte stream to one peer. */
struct dataplane_worker_host {
    /* From any thread: have the worker's thread call dataplane_worker_turn soon. */
    void (*wake)(void *context);

    /* Starts connecting to a peer port and returns the connection. The far end must pass it to
     * dataplane_worker_accept on dataplane_for_link(number). A failure is told later, through
     * link_closed. */
    void *(*dial)(void *context, struct link *link, const struct address *to, uint32_t number);

    /* link_outbox has new bytes. The host sends and consumes them, now or when it can. */
    void (*send)(void *context, void *connection);

    /* The link is gone. The host closes the connection and never names the link again. */
    void (*hang_up)(void *context, void *connection);

    void *context;
};

struct dataplane *dataplane_create(const struct dataplane_config *config, uint64_t now_ms);

/* Frees every worker, link and batch, and calls no host. No worker's thread may be running. */
void dataplane_destroy(struct dataplane *lanes);

/* Gives worker `index` its host. Every worker needs one before any is used. */
struct dataplane_worker *dataplane_attach(struct dataplane *lanes, uint32_t index,
                                          const struct dataplane_worker_host *host);

/* Before any worker is used: limits the memory of all that is in flight, to no less than four of
 * the largest values. Hosts count their own buffers in their worker's share of the same budget. */
void dataplane_limit_memory(struct dataplane *lanes, size_t limit_bytes);
const struct budget *dataplane_budget(const struct dataplane *lanes);
struct budget_share *dataplane_worker_budget_share(struct dataplane_worker *lane);

/* The largest value that a client may store now. In a cluster it can change with any ring. */
uint32_t dataplane_worker_max_value_bytes(const struct dataplane_worker *worker);

/* Frees what the worker keeps for reuse. */
void dataplane_worker_free_spares(struct dataplane_worker *lane);

/* From the control plane. The workers take their own hold on the ring. `wall_us` seeds tokens. */
void dataplane_publish_ring(struct dataplane *lanes, struct ring *ring, uint64_t wall_us);
void dataplane_publish_lease(struct dataplane *lanes, uint64_t until_ms);

/* For the control plane. The lists last until the next call. */
struct data_report dataplane_take_report(struct dataplane *lanes);

/* The index of the worker that serves links of this number. */
uint32_t dataplane_for_link(const struct dataplane *lanes, uint32_t number);

/* Ends a turn of the event loop: takes work from other workers, resumes batches, runs timers and
 * refill. Call it before every wait for events. Returns when to
 * call it again if nothing happens: `now_ms` if it has more to do, or UINT64_MAX. */
uint64_t dataplane_worker_turn(struct dataplane_worker *lane, uint64_t now_ms);

/* Sends what has built up for other workers, and on up to `most_links`. Call it after
 * dataplane_worker_turn. The loop must not sleep until dataplane_worker_has_output is false, which
 * only dataplane_worker_send makes it. */
bool dataplane_worker_has_output(const struct dataplane_worker *lane);
void dataplane_worker_send(struct dataplane_worker *lane, uint32_t most_links);

/* How long a client's batch took to answer. Refill slows down if it makes them slow. */
void dataplane_worker_note_batch(struct dataplane_worker *lane, uint64_t took_ns);

/* Adopts a connection that a peer dialled. */
struct link *dataplane_worker_accept(struct dataplane_worker *lane, void *connection,
                                     uint64_t now_ms);

/* The host reads from the connection onto the end of link_inbox, then calls link_receive, which may
 * hang up. Never stop reading a link: credit bounds what a peer sends. link_wants says how many
 * more bytes the frame in progress needs, as a hint for sizing the read. */
struct buffer *link_inbox(struct link *link);
size_t link_wants(const struct link *link);
void link_receive(struct link *link, uint64_t now_ms);
struct outbox *link_outbox(struct link *link);

/* The connection failed or ended. The link is gone on return, with no call to `hang_up`. */
void link_closed(struct link *link, uint64_t now_ms);

struct dataplane_stats {
    uint64_t peer_requests;    /* batches of client requests sent to other nodes */
    uint64_t forwarded_keys;   /* the requests in those batches */
    uint64_t request_timeouts; /* requests that got STATUS_UNAVAILABLE */
    uint64_t refill_bytes_sent, refill_bytes_received;
};

void dataplane_read_stats(const struct dataplane *lanes, struct dataplane_stats *stats);

/* Items in the vnodes whose primary is this node; every item, outside a cluster. */
uint64_t dataplane_worker_count_primary_items(struct dataplane_worker *lane);
