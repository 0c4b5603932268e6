/* The command-line tool's end of an admin link: calls block. Each request goes to the `asked` of
 * cluster.h. */
#pragma once

#include "base/buffer.h"
#include "node/peer/keyring.h"

enum admin_client_outcome {
    ADMIN_CLIENT_OK,
    ADMIN_CLIENT_UNREACHABLE, /* no such name, nothing listening, or no answer in time */
    ADMIN_CLIENT_REFUSED,     /* a wrong or missing key, or another wire version */
};

struct admin_client;

/* `peer` is `host[:port]`; each address of the name is tried. `keyring` is zeroed if there is no
 * key. `timeout_ms` bounds each attempt to connect, and then each call. `*client` is NULL unless
 * the outcome is ADMIN_CLIENT_OK. */
enum admin_client_outcome admin_client_open(struct admin_client **client, const char *peer,
                                            const struct keyring *keyring, uint32_t timeout_ms,
                                            struct failure *failure);

/* Replaces the contents of `reply`. After a failure the client can only be closed. */
bool admin_client_call(struct admin_client *client, const void *request, size_t size,
                       struct buffer *reply, struct failure *failure);

/* A call in two halves, so that the node works meanwhile. The second reports any failure. Unless
 * the first returns true, some of the request has to wait for the second. If several are under way,
 * the replies come in any order, each with its request's `id`. */
bool admin_client_send(struct admin_client *client, uint32_t id, const void *request, size_t size);
bool admin_client_receive(struct admin_client *client, uint32_t *id, struct buffer *reply,
                          struct failure *failure);

void admin_client_close(struct admin_client *client); /* NULL is allowed */
