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
};

_Static_assert(PEER_CONNECT_MS > 1000, "Linux sends a lost SYN again after a second");
_Static_assert(DIALLED_CONTROL_SILENCE_MS < ACCEPTED_CONTROL_SILENCE_MS,
               "the end that can dial again is the first to give up");
_Static_assert(CONTROL_REDIAL_MS + PEER_CONNECT_MS + HANDSHAKE_MS < CONTROL_IDLE_MS,
               "a connection is not closed as idle while it is being dialled");
