/* The data plane of one node: one lane for each worker thread.
 *
 * Any lane reads any vnode, here or through its own link to a peer. Each vnode also has one owning
 * lane, which alone decides or forwards its writes, and sends or applies its stream; other lanes
 * hand it their writes. Links are numbered so that a vnode's writes and stream run from owner to
 * owner. Replication state is thus never shared between threads. One lane in four is an owner,
 * which keeps batches to peers large.
 *
 * `lanes_` functions may be called from any thread. `lane_`, `link_` and `session_` functions
 * belong to the lane's thread, and must not be called from inside a lane_host callback.
 *
 * Every `now_ms` is read from a clock that also runs while the machine sleeps, and is read AFTER
 * the bytes being handled came off their socket. Leases are safe only so. */
#pragma once

#include "base/budget.h"
#include "base/log.h"
#include "base/outbox.h"
#include "ring/placement/ring.h"
#include "store/store.h"

enum { LANES_MAX = 64 };

struct lanes;
struct lane;
struct link;

struct lanes_config {
    struct store *store; /* made for `count` threads, and the same `vnodes` */
    uint32_t count;
    uint32_t vnodes;
    uint32_t max_value_bytes;
    uint32_t request_timeout_ms;
    struct hash_tag hash_tag;
    bool clustered; /* if not, every request is served at once from the store */
    struct logger logger;

    /* From any lane's thread: lanes_take_report has news. */
    void (*report_ready)(void *context);
    void *context;
};

/* A connection is the host's own object: a reliable byte stream to one peer. */
struct lane_host {
    /* From any thread: have the lane's thread call lane_turn soon. */
    void (*wake)(void *context);

    /* Starts connecting to a peer port and returns the connection. The far end must pass it to
     * lane_accept on lanes_for_link(number). A failure is told later, through link_closed. */
    void *(*dial)(void *context, struct link *link, const struct address *to, uint32_t number);

    /* link_outbox has new bytes. The host sends and consumes them, now or when it can. */
    void (*send)(void *context, void *connection);

    /* The link is gone. The host closes the connection and never names the link again. */
    void (*hang_up)(void *context, void *connection);

    void *context;
};

struct lanes *lanes_create(const struct lanes_config *config, uint64_t now_ms);

/* Frees every lane, link and session, and calls no host. No lane's thread may be running. */
void lanes_destroy(struct lanes *lanes);

/* Gives lane `index` its host. Every lane needs one before any is used. */
struct lane *lanes_attach(struct lanes *lanes, uint32_t index, const struct lane_host *host);

/* Before any lane is used: limits the memory of all that is in flight, to no less than four of the
 * largest values. Hosts count their own buffers in their lane's share of the same budget. */
void lanes_limit_memory(struct lanes *lanes, size_t limit_bytes);
const struct budget *lanes_budget(const struct lanes *lanes);
struct budget_share *lane_budget_share(struct lane *lane);

/* Frees what the lane keeps for reuse. */
void lane_free_spares(struct lane *lane);

/* From the control plane. The lanes take their own hold on the ring. `wall_us` seeds tokens. */
void lanes_publish_ring(struct lanes *lanes, struct ring *ring, uint64_t wall_us);
void lanes_publish_lease(struct lanes *lanes, uint64_t until_ms);

/* For the control plane. The lists last until the next call. */
struct data_report lanes_take_report(struct lanes *lanes);

/* The index of the lane that serves links of this number. */
uint32_t lanes_for_link(const struct lanes *lanes, uint32_t number);

/* Ends a turn of the event loop: takes work from other lanes, resumes sessions, runs timers and
 * refill. Call it before every wait for events. Returns when to
 * call it again if nothing happens: `now_ms` if it has more to do, or UINT64_MAX. */
uint64_t lane_turn(struct lane *lane, uint64_t now_ms);

/* Sends what has built up for other lanes, and on up to `most_links`. Call it after lane_turn. The
 * loop must not sleep until lane_has_output is false, which only lane_send makes it. */
bool lane_has_output(const struct lane *lane);
void lane_send(struct lane *lane, uint32_t most_links);

/* How long a client's batch took to answer. Refill slows down if it makes them slow. */
void lane_note_batch(struct lane *lane, uint64_t took_ns);

/* Adopts a connection that a peer dialled. */
struct link *lane_accept(struct lane *lane, void *connection, uint64_t now_ms);

/* The host reads from the connection onto the end of link_inbox, then calls link_receive, which may
 * hang up. Never stop reading a link: credit bounds what a peer sends. link_wants says how many
 * more bytes the frame in progress needs, as a hint for sizing the read. */
struct buffer *link_inbox(struct link *link);
size_t link_wants(const struct link *link);
void link_receive(struct link *link, uint64_t now_ms);
struct outbox *link_outbox(struct link *link);

/* The connection failed or ended. The link is gone on return, with no call to `hang_up`. */
void link_closed(struct link *link, uint64_t now_ms);

struct lanes_stats {
    uint64_t peer_requests;    /* batches of client requests sent to other nodes */
    uint64_t forwarded_keys;   /* the requests in those batches */
    uint64_t request_timeouts; /* requests that got STATUS_UNAVAILABLE */
    uint64_t refill_bytes_sent, refill_bytes_received;
};

void lanes_read_stats(const struct lanes *lanes, struct lanes_stats *stats);

/* Items in the vnodes whose primary is this node; every item, outside a cluster. */
uint64_t lane_count_primary_items(struct lane *lane);
