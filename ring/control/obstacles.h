/* Finds peers that answer but cannot be talked to, so that they are not taken for dead.
 *
 * Each address that gossip finds silent is sent a knock over TCP now and then. If the knock is
 * answered, only UDP is blocked. If the connection's handshake fails instead, the host says why. */
#pragma once

#include "base/array.h"
#include "ring/control/status.h"
#include "ring/control/transport.h"
#include "ring/control/view.h"

struct silent_peer {
    struct address address;
    enum obstacle obstacle;
    uint64_t first_seen_ms, last_seen_ms; /* of the obstacle */
    uint32_t knocks_since;
    bool is_caller; /* no known address, so it is listed only while it has an obstacle */
};

typedef ARRAY_OF(struct silent_peer) silent_peers;

/* Set the first two fields, and zero the rest. */
struct obstacles {
    const struct local_node *node;
    struct transport *transport;

    silent_peers peers;
    bool heeds_callers; /* some member's address is unknown, so any caller may be that member */
    size_t next_to_knock;
    uint32_t rounds_skipped;
};

void obstacles_free(struct obstacles *obstacles);

/* Once every KNOCK_MS: finds the silent members and --join addresses, and knocks at some. */
void obstacles_knock(struct obstacles *obstacles, const struct cluster_status *status);

/* Takes a knock or an answer, which may hold anything. */
void obstacles_receive(struct obstacles *obstacles, const void *data, size_t size);

/* What a connection to the address ran into. OBSTACLE_NONE: it works, or nothing listens there. */
void obstacles_note(struct obstacles *obstacles, const struct address *address,
                    enum obstacle obstacle, uint64_t now_ms);

/* Fills in the obstacles of a status. Blocked UDP shows only once gossip has had time to work. */
void obstacles_report(const struct obstacles *obstacles, struct cluster_status *status,
                      uint64_t now_ms);

/* A silent address where something runs, however briefly that has been so; or NULL. */
const struct address *obstacles_find(const struct obstacles *obstacles, enum obstacle *obstacle);
