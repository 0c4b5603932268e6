/* The control plane's record of each node, this one included. It is attached to that node's entry
 * in gossip's member table, and lasts until gossip drops the entry. */
#pragma once

#include "membership/swim.h"
#include "ring/control/host.h"
#include "ring/control/node_meta.h"

/* What the control plane's own traffic has shown of a node, in the present generation. */
struct peer_contact {
    uint64_t boot_id;          /* of its last message */
    uint64_t heard_ms;         /* when it last answered this node as its leader */
    uint64_t asked_ms;         /* when it last asked for a lease; 0 once it is probed for that */
    uint64_t retry_ms;         /* when to send again, while it seems dead */
    uint64_t promised_to;      /* the cluster id that it will help to found */
    uint32_t min_leased_epoch; /* as a voter: see ring/lease/lease.h */
    struct memory_use memory;  /* from its last request for a lease, which every voter gets */
    bool disk_was_logged;
};

struct peer {
    const struct swim_member *gossip; /* NULL if its metadata cannot be read */
    struct node_meta meta;
    struct peer_contact contact;
};

/* Brings a member's record up to date after gossip has reported a change. */
struct peer *peer_refresh(const struct swim_member *member);

/* NULL if there is none, or its metadata cannot be read. */
struct peer *peers_find(const struct swim *swim, uint64_t node_id);

/* The first at or after `*index`, in order of node id, or NULL. It moves the index on. */
struct peer *peers_next(const struct swim *swim, size_t *index);

/* NOLINTBEGIN(bugprone-macro-parentheses): `name` is being declared. */
#define FOR_EACH_PEER(name, swim)                                                                  \
    for (size_t name##_index = 0; name##_index != SIZE_MAX; name##_index = SIZE_MAX)               \
        for (struct peer * name; (name = peers_next(swim, &name##_index));)
/* NOLINTEND(bugprone-macro-parentheses) */

static inline bool peer_is_live(const struct peer *peer) {
    return peer && peer->gossip->state < SWIM_DEAD;
}

/* Whether the node is not live, and a live one with that cluster UUID has taken its name. */
bool peers_have_replaced(const struct swim *swim, uint64_t cluster_uuid, uint64_t node_id,
                         const char *name);
