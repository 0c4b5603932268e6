/* The start of every packet and link between nodes, and the ways in which two ends can differ. */
#pragma once

#include "base/address.h"
#include "base/log.h"

/* It never changes, since all that follows it can grow. Bytes that share only its first one are
 * from a release that cannot be talked to, such as 0.1.0. No TLS or SSLv2 record starts so. */
#define PEER_MAGIC "WRNG"
enum { PEER_MAGIC_BYTES = 4 };

/* Why two ends cannot talk, from the side that says it. */
enum mismatch {
    MISMATCH_VERSION,
    MISMATCH_OTHER_KEY,
    MISMATCH_THEY_LACK_KEY,
    MISMATCH_WE_LACK_KEY,
    MISMATCH_GATEWAY_KEY, /* this end has only that, and asked for more than it opens */
};

/* Completes a sentence that starts with the other end's address. */
const char *mismatch_text(enum mismatch mismatch);

/* Tells the operator about mismatches, at a limited rate, and `seen` about each. One thread at a
 * time. */
struct mismatch_log {
    struct logger logger;

    /* May be NULL. The port is a peer port, or 0 for a caller, whose peer port is not known. */
    void (*seen)(void *context, const struct address *peer, enum mismatch mismatch);
    void *context;

    uint64_t next_ms;
};

/* What the other end's address is. */
enum mismatch_source {
    MISMATCH_AT_PEER_PORT,
    MISMATCH_FROM_CALLER, /* it dialled this node, from any port */
};

void mismatch_report(struct mismatch_log *log, const struct address *peer,
                     enum mismatch_source source, enum mismatch mismatch, uint64_t now_ms);
