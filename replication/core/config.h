/* What the data plane is told by its host, and asks of it. */
#pragma once

#include "base/log.h"
#include "ring/placement/ring.h"
#include "store/store.h"

enum { DATAPLANE_MAX_WORKERS = 64 };

struct link;

struct dataplane_config {
    struct store *store;   /* made for `count` threads, and the same `vnodes` */
    uint64_t memory_bytes; /* the store's */
    bool never_evicts;     /* likewise */
    uint32_t count;        /* of workers */
    uint32_t stated_count; /* as in this node's profile; see owners.h */
    uint32_t vnodes;
    uint32_t max_value_bytes; /* until a ring says otherwise, as is `hash_tag` */
    struct hash_tag hash_tag;
    uint32_t request_timeout_ms;
    bool clustered; /* if not, this node holds the only copy of every vnode, and gets no ring */

    /* Outside a cluster too, a key has the same vnode in any process, whatever its store_hash. */
    bool has_lasting_vnodes;

    /* Unless 0, this is a gateway, and the number is random. A gateway is in no ring and stores
     * nothing. Its ring is a hint, and its lease only says until when waiting is worthwhile. */
    uint64_t gateway_id;

    uint32_t zone_id; /* from ring_zone_id */
    struct logger logger;

    /* From any worker's thread: dataplane_take_report has news. */
    void (*report_ready)(void *context);
    void *context;
};

/* Who dials whom. The host's handshake carries it to the far end. */
struct link_identity {
    uint64_t cluster_id, from_boot_id, to_boot_id;
    uint32_t number;
    uint32_t zone_id;      /* the dialler's */
    bool is_gateway;       /* a host must set it if the dialler has only a gateway's key */
    uint32_t stream_count; /* vnode v's writes use the link with number v % stream_count */
};

/* A connection is the host's own object: a reliable byte stream to one peer. */
struct dataplane_worker_host {
    /* From any thread: have the worker's thread call dataplane_worker_turn soon. */
    void (*wake)(void *context);

    /* Starts connecting to a peer port and returns the connection. The far end must pass it to
     * link_accept, on the worker that dataplane_for_link names. A failure is told later, through
     * link_closed. */
    void *(*dial)(void *context, struct link *link, const struct address *to,
                  const struct link_identity *identity);

    /* link_outbox has new bytes. The host sends and consumes them, now or when it can. */
    void (*send)(void *context, void *connection);

    /* The link is gone. The host closes the connection and never names the link again. */
    void (*hang_up)(void *context, void *connection);

    /* Starts a load; see store/load.h. It returns true if that is ready at once, and
     * otherwise calls dataplane_worker_loaded later. No lock is held. */
    bool (*load)(void *context, struct load *load);

    void *context;
};
