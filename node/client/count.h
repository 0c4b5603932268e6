/* Counts each request as memcached would, and each batch's latency. */
#pragma once

#include "node/client/context.h"

/* Under a store lock or not. */
void count_request(struct worker_stats *stats, struct client_context *context,
                   const struct reply_format *format, const struct request *request,
                   const struct result *result);
void count_batch(struct worker_stats *stats, bool writes, uint64_t took_ns);
