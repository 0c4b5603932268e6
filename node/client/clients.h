/* The client side of a node: its ports, and every connection on them.
 *
 * In order: clients_create; clients_bind_unix; clients_start; clients_drain, and wait for it;
 * worker_stop; clients_destroy. The main thread calls these. */
#pragma once

#include "node/stats/source.h"
#include "node/system/failure.h"

struct clients;

/* Does what may need root: reads the accounts and the certificates, and binds the TCP ports. It
 * keeps `options`. NULL is a failure. */
struct clients *clients_create(const struct options *options, struct logger logger,
                               uint32_t max_connections, struct failure *failure);

/* Binds -s, if given, so that the socket belongs to the present user. */
bool clients_bind_unix(struct clients *clients, struct failure *failure);

/* Starts accepting. The workers are initialised, and not yet started. It adds what they count to
 * `stats`, whose other fields are set. */
void clients_start(struct clients *clients, struct worker *threads, struct store *store,
                   struct stats_source *stats);

/* Any thread. Reads the certificates again, and logs the outcome. */
void clients_reload_tls(struct clients *clients);

/* Stops accepting, finishes the requests in flight and closes every connection. Then it calls
 * `done`, on some worker's thread. */
void clients_drain(struct clients *clients, void (*done)(void *context), void *context);

void clients_destroy(struct clients *clients); /* NULL is allowed */
