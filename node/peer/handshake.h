/* The start of every TCP connection to a peer port, from either end.
 *
 * With a cluster key, a TLS handshake comes first, and nothing is parsed until it has succeeded.
 * Then the dialler sends eight bytes: PEER_MAGIC, the wire version, the kind of link, a zero, and a
 * big-endian number. The other end sends them back, with its own version, and the connection is
 * handed to whoever asked for it. All of this has a deadline.
 *
 * Only the loop's thread may call. */
#pragma once

#include "node/net/conn.h"
#include "node/peer/keyring.h"
#include "node/peer/mismatch.h"

#include <sys/queue.h>

enum {
    HANDSHAKE_MS = 5000,
    HANDSHAKE_MOST_STRANGERS =
        256, /* accepted and not yet identified; one more closes the oldest */
};

enum link_kind {
    LINK_CONTROL = 1, /* the agent's messages, and questions between nodes */
    LINK_DATA,        /* a worker's link, with its number */
    LINK_ADMIN,       /* questions from the command-line tool */
};

struct link_purpose {
    enum link_kind kind;
    uint32_t number;
};

enum handshake_outcome {
    HANDSHAKE_DONE,
    HANDSHAKE_REFUSED,  /* the host is there and nothing listens */
    HANDSHAKE_CUT,      /* the far end closed or reset the connection */
    HANDSHAKE_MISMATCH, /* already logged */
    HANDSHAKE_FAILED,   /* for any other reason, silence included */
};

struct handshake_result {
    enum handshake_outcome outcome;
    const char *reason; /* unless done; for a mismatch, its mismatch_text */

    /* Once done. The socket is now the callee's. */
    struct conn_socket socket;
    struct link_purpose purpose;
};

/* Called once, from the loop, unless the handshake is cancelled. The handshake is then gone. */
typedef void handshake_fn(void *context, const struct handshake_result *result);

struct handshake;

/* What the handshakes on one loop share. Set the first four fields, and zero the rest. */
struct handshaker {
    uv_loop_t *loop;
    const struct keyring *keyring;
    SSL_CTX *tls; /* from link_tls_create; NULL without a key */
    struct mismatch_log log;

    LIST_HEAD(, handshake) strangers; /* newest first */
    size_t stranger_count;
};

/* If the connection itself takes over `connect_ms`, it fails. */
struct handshake *handshake_dial(struct handshaker *handshaker, const struct address *to,
                                 struct link_purpose purpose, uint32_t connect_ms,
                                 handshake_fn *done, void *context);
void handshake_cancel(struct handshake *handshake);

/* Takes over `fd`. `done` is called only for HANDSHAKE_DONE. */
void handshake_accept(struct handshaker *handshaker, int fd, handshake_fn *done, void *context);
void handshaker_drop_strangers(struct handshaker *handshaker);
