/* Every delay and deadline of the connections between nodes. */
#pragma once

enum {
    PEER_CONNECT_MS = 1300, /* for TCP to connect: time for two SYNs */
    HANDSHAKE_MS = 5000,    /* from then until both hellos have passed */

    /* A connection fails once the far host has acknowledged nothing for this long. */
    DIALLED_CONTROL_SILENCE_MS = 3000,
    ACCEPTED_CONTROL_SILENCE_MS = 10000,
    DATA_SILENCE_MS = 5000,

    CONTROL_REDIAL_MS = 100, /* the least time between two dials of one address */
    CONTROL_IDLE_MS = 60000, /* a control connection that is unused this long is closed */

    /* Ring links. */
    RING_BEAT_MS = 300,             /* the longest that a node holds a gateway's question */
    RING_NODE_SILENCE_MS = 1000,    /* then a gateway tries another node */
    RING_GATEWAY_SILENCE_MS = 3000, /* then a node closes the link */
    RING_FIRST_PAUSE_MS = 20,       /* after a round in which no node would do; it doubles */
    RING_LAST_PAUSE_MS = 500,
    RING_CLUSTER_GONE_MS = 3000, /* without a sign of its cluster, a gateway may follow another */
    GATEWAY_READY_MS = 2000,     /* from a node's last answer */
};

_Static_assert(3 * RING_BEAT_MS < RING_NODE_SILENCE_MS, "a late beat is no silence");
_Static_assert(RING_NODE_SILENCE_MS + RING_BEAT_MS < GATEWAY_READY_MS,
               "a gateway stays ready while it leaves one silent node");
_Static_assert(PEER_CONNECT_MS > 1000, "Linux sends a lost SYN again after a second");
_Static_assert(DIALLED_CONTROL_SILENCE_MS < ACCEPTED_CONTROL_SILENCE_MS,
               "the end that can dial again is the first to give up");
_Static_assert(CONTROL_REDIAL_MS + PEER_CONNECT_MS + HANDSHAKE_MS < CONTROL_IDLE_MS,
               "a connection is not closed as idle while it is being dialled");
