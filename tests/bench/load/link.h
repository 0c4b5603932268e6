/* One connection, with or without TLS. Any failure ends the program. */
#pragma once

#include "base/buffer.h"

#include <netinet/in.h>
#include <openssl/types.h>

struct link {
    int fd;
    SSL *tls;
    struct buffer in, out;
};

/* Blocks until it is connected. `tls` may be NULL. */
void link_open(struct link *link, const struct sockaddr_in *to, SSL_CTX *tls);

/* Keeps the buffers, for the next link_open. */
void link_close(struct link *link);

/* These move all that they can without blocking, from `out` and to `in`. */
void link_send(struct link *link);
void link_receive(struct link *link);
