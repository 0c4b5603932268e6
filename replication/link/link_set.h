/* A worker's links: which ones the ring calls for, and dialling, accepting and closing them.
 *
 * Of two members that are both up, the one with the lower boot id dials. A gateway dials every
 * member. Closing a link calls nobody: whoever may have closed one must then empty `ended`. */
#pragma once

#include "replication/link/link.h"

/* The links to one member. The first `stream_count` share out the vnodes. A worker that owns none
 * reads through link MAX_OWNERS + its index. */
struct link_peer {
    struct address address, self_address;
    uint64_t boot_id; /* 0: no links are wanted */
    uint32_t up_since, self_up_since;
    uint32_t stream_count; /* a power of two */
    uint32_t link_count;   /* the peer may dial any reader's link below this */
    uint64_t readers;      /* the workers at either end that own no vnode, as bits */
    uint32_t read_number;  /* of the link that this worker reads through */
    struct link **links;   /* by number; only this worker's are ever set */
    uint64_t dial_ms;
    uint32_t dial_pause_ms;
};

struct link_set {
    struct worker_core *core;
    size_t link_bytes;       /* of the struct that begins with each link */
    struct link_peer *peers; /* by member index */
    uint16_t peer_count;
    LIST_HEAD(, link) all; /* closed ones too, until they are freed */
    struct link_queue unsent;
    struct link_queue ended; /* closed after they had been ready */
    uint32_t generation;
    LIST_HEAD(, link) gateways[256]; /* the open links from gateways, by the low bits of their id */
};

void links_init(struct link_set *set, struct worker_core *core, size_t link_bytes);

/* Once every link has been freed. */
void links_free(struct link_set *set);

/* The index of the worker that serves links of this number. */
uint32_t links_worker_for(const struct worker_core *core, uint32_t number);

/* Closes the links that the new ring ends, which with `all` is every one, and dials new ones. */
void links_follow_ring(struct link_set *set, bool all);

/* Dials what is missing, if that is due. */
void links_dial(struct link_set *set);

/* NULL if the ring expects no such link. */
struct link *links_accept(struct link_set *set, void *connection,
                          const struct link_identity *identity);

/* The first is for a connection that is gone, and the second also has the host close it. */
void links_end(struct link_set *set, struct link *link);
void links_hang_up(struct link_set *set, struct link *link);

void links_free_link(struct link *link);

static inline struct link *link_if_ready(const struct link_peer *peer, uint32_t number) {
    struct link *link = peer->boot_id ? peer->links[number] : NULL;
    return link && link->state == LINK_READY ? link : NULL;
}

/* This worker's link to a member for a vnode's writes and stream, or for its own reads. NULL if
 * there is none, or it is not ready. */
static inline struct link *links_for_vnode(const struct link_set *set, uint32_t member,
                                           uint32_t vnode) {
    const struct link_peer *peer = &set->peers[member];
    return link_if_ready(peer, link_number_of(vnode, peer->stream_count));
}

/* The link on which a gateway sends this worker a vnode's writes, or NULL. */
struct link *links_for_gateway(const struct link_set *set, uint64_t gateway_id, uint32_t vnode);

static inline struct link *links_for_reads(const struct link_set *set, uint32_t member) {
    const struct link_peer *peer = &set->peers[member];
    return link_if_ready(peer, peer->read_number);
}
