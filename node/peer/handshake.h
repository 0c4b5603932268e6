/* The start of every TCP connection to a peer port, from either end.
 *
 * With a cluster key, a TLS handshake comes first, and nothing is parsed until it has succeeded.
 * Then the dialler sends a hello (hello.h) and the other end answers with one, and the connection
 * is handed to whoever asked for it. All of this has a deadline.
 *
 * Only the loop's thread may call. */
#pragma once

#include "node/net/conn.h"
#include "node/peer/hello.h"
#include "node/peer/keyring.h"
#include "node/peer/mismatch.h"

#include <sys/queue.h>

/* Accepted and not yet identified; one more closes the oldest. */
enum { HANDSHAKE_MOST_STRANGERS = 256 };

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
