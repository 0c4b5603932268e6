/* The socket's side of a client connection: opens it, reads it as far as memory allows, and has
 * what it read served. Only the worker's thread may call. */
#pragma once

#include "node/client/coalesce.h"
#include "node/client/serve.h"

/* One worker's. Start `loop`, set the coalescer's thread, and zero the rest. */
struct client_reader {
    struct request_loop loop;
    struct coalescer coalescer;
    uint64_t next_tls_log_ms;
};

/* Takes over `fd`, and `ssl` unless it is NULL. */
void reader_open(struct client_reader *reader, int fd, SSL *ssl, enum dialect dialect);

/* Reads once, and then serves. */
void reader_read(struct connection *connection);
