/* The UDP side of the peer port, on a libuv loop: gossip packets, sealed if there is a key. */
#pragma once

#include "node/peer/datagram_crypto.h"

#include <uv.h>

struct packets_config {
    int fd; /* from socket_bind_udp; it stays the caller's */
    const struct keyring *keyring;
    struct mismatch_log *log;

    /* An authentic packet. */
    void (*received)(void *context, const void *data, size_t size);
    void *context;
};

struct packets;

struct packets *packets_open(uv_loop_t *loop, const struct packets_config *config);

/* No callback follows. The loop frees the memory. */
void packets_close(struct packets *packets);

/* A packet that cannot be sent now is lost. */
void packets_send(struct packets *packets, const struct address *to, const void *data, size_t size);
