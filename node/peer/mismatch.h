/* The start of every packet and link between nodes, and the ways in which two ends can differ. */
#pragma once

#include "base/address.h"
#include "base/log.h"

enum {
    PEER_MAGIC = 'W', /* no TLS or SSLv2 record starts with it */
    PEER_WIRE_VERSION = 2,
};

/* Why two ends cannot talk, from the side that says it. */
enum mismatch {
    MISMATCH_VERSION,
    MISMATCH_OTHER_KEY,
    MISMATCH_THEY_LACK_KEY,
    MISMATCH_WE_LACK_KEY,
};

/* Completes a sentence that starts with the other end's address. */
const char *mismatch_text(enum mismatch mismatch);

/* Tells the operator about mismatches, at a limited rate. One thread at a time. */
struct mismatch_log {
    struct logger logger;
    uint64_t next_ms;
};

void mismatch_report(struct mismatch_log *log, const struct address *peer, enum mismatch mismatch,
                     uint64_t now_ms);
