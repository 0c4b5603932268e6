/* The one message that each end of a TCP connection to a peer port sends first: PEER_MAGIC, and
 * then a frame (base/frame.h) that holds a map (base/fields.h). The dialler says what the link is
 * for, and the other end whether it refuses it. No I/O happens here. */
#pragma once

#include "base/buffer.h"
#include "replication/core/config.h"

#include <stdint.h>

enum { HELLO_BYTES = 4096 }; /* the largest map */

/* These are wire numbers. */
enum link_kind {
    LINK_CONTROL = 1, /* the agent's messages, and questions between nodes */
    LINK_DATA = 2,    /* between two workers' data planes */
    LINK_ADMIN = 3,   /* questions from the command-line tool */
    LINK_RING = 4,    /* a gateway learns the ring; see ring_messages.h */
};

struct link_purpose {
    uint32_t kind;                 /* an enum link_kind, or a later release's */
    struct link_identity identity; /* only a data link has one; whoever takes it checks that */
};

/* These are wire numbers. Any other also means that the link is refused. */
enum hello_refusal {
    HELLO_ACCEPTED = 0,
    HELLO_NEEDS_KEY = 1, /* the dialler did not start with TLS */
    HELLO_UNKNOWN_KIND = 2,
    HELLO_NOT_FOR_GATEWAYS = 3, /* a gateway key does not open this kind of link */
};

struct peer_hello {
    struct link_purpose purpose; /* from the dialler */
    uint32_t refusal;            /* from the other end */
};

void hello_put(struct buffer *out, const struct peer_hello *hello);

enum hello_status {
    HELLO_PARTIAL,
    HELLO_WHOLE,
    HELLO_OTHER_VERSION, /* see PEER_MAGIC */
    HELLO_INVALID,
};

/* Reads the first bytes of a connection, which may hold anything. Sets `hello` if it is whole. */
enum hello_status hello_read(const char *data, size_t size, struct peer_hello *hello);

/* While it is partial: how many more bytes can be read without passing its end. */
size_t hello_wants(const char *data, size_t size);
