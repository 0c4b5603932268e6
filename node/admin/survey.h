/* Every node's load and memory, gathered over the peer links. It needs no quorum. */
#pragma once

#include "base/buffer.h"

#include <stdbool.h>
#include <stdint.h>

struct server;

/* Each is one node's own: counts are since its start, and items include backups. */
#define FIGURES(X)                                                                                 \
    X(UPTIME_MS, "uptime_ms")                                                                      \
    X(CONNECTIONS, "connections")                                                                  \
    X(HITS, "hits")                                                                                \
    X(MISSES, "misses")                                                                            \
    X(WRITES, "writes")                                                                            \
    X(TIMEOUTS, "timeouts")                                                                        \
    X(LIMIT_BYTES, "limit_bytes")                                                                  \
    X(PERSISTENT_BYTES, "persistent_bytes")                                                        \
    X(PERSISTENT_ITEMS, "persistent_items")                                                        \
    X(PERSISTENT_OVERFLOWS, "persistent_overflows")                                                \
    X(EXPIRING_BYTES, "expiring_bytes")                                                            \
    X(EXPIRING_ITEMS, "expiring_items")                                                            \
    X(EVICTIONS, "evictions")                                                                      \
    X(REFILL_BYTES, "refill_bytes")

#define FIGURE_ENUMERATOR(id, name) FIGURE_##id,
enum figure { FIGURES(FIGURE_ENUMERATOR) FIGURE_COUNT };

struct figures {
    uint64_t node_id; /* of another node; 0 for this one */
    uint64_t values[FIGURE_COUNT];
};

/* This node's figures come first, then those of the others that answered, for the call only. */
typedef void survey_done_fn(void *context, const struct figures *nodes, size_t count);

/* Any thread. `done` is called once, within half a second: on the control thread, or at once on
 * this one if there is no cluster to ask. */
void survey_start(struct server *server, survey_done_fn *done, void *context);

/* This node's answer to another's survey. */
void survey_put_answer(struct server *server, struct buffer *answer);
