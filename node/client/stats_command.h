/* `stats` and its sub-commands. Only a worker's thread may call. */
#pragma once

#include "node/client/connection.h"
#include "node/client/context.h"

/* The reply to a command about items or nodes. */
#define NOT_AT_A_GATEWAY "SERVER_ERROR this is a gateway; ask a node"

/* What is left for the caller to do about a command. */
enum command_outcome {
    COMMAND_ANSWERED,
    COMMAND_DUMPS, /* step through the `dump` of the connection's buffers */
    COMMAND_ASKS,  /* call stats_command_ask_cluster */
};

enum command_outcome stats_command_run(struct client_context *context, struct worker *thread,
                                       struct conn_buffers *buffers,
                                       const struct reply_format *format);

/* Answers `stats cluster` once the other nodes have, and then calls `done` on `thread`. `format`
 * and `out` must last until then. */
void stats_command_ask_cluster(struct client_context *context, struct worker *thread,
                               const struct reply_format *format, struct buffer *out,
                               void (*done)(void *context), void *done_context);
