/* What the client connections of all workers share. Any thread may use it. */
#pragma once

#include "node/net/tls_server.h"
#include "node/protocol/protocol.h"
#include "node/stats/source.h"

struct client_context {
    const struct options *options;
    struct logger logger;
    struct parser new_parser;  /* what each connection starts with */
    struct tls_server *tls;    /* or NULL */
    struct accounts *accounts; /* or NULL */
    struct prefixes *prefixes;
    atomic_bool counts_prefixes;

    /* Set before the workers start. */
    struct store *store;
    struct stats_source *stats;
    struct connection_table *tables[DATAPLANE_MAX_WORKERS];

    _Atomic uint64_t trimmed_ms; /* for each worker's heap_trimmer */
    atomic_uint starved_workers; /* for each worker's memory_queue */
};

/* Reads the accounts and the certificates. Whatever it returns, call client_context_free. */
bool client_context_init(struct client_context *context, const struct options *options,
                         struct logger logger, struct failure *failure);
void client_context_free(struct client_context *context);

/* Limits how often the outcome of a reload is logged. Zero it at first. */
struct reload_log {
    uint64_t next_success_ms, next_failure_ms;
};

/* Reads the certificates again. False if the old ones stay. */
bool client_context_reload_tls(struct client_context *context, struct reload_log *log);
