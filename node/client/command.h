/* Clients' commands about the node rather than an item. Only the worker's thread may call. */
#pragma once

#include "node/client/stats_command.h"

/* One worker's. Set the first two fields, and zero the rest. */
struct command_runner {
    struct client_context *context;
    struct worker *thread;

    /* Each kind of line has its own limit, so that one cannot hide another. */
    uint64_t next_login_log_ms, next_flush_log_ms;
    uint64_t unlogged_flushes;
    struct reload_log reload_log;
};

/* Answers the command that ends a batch, into the connection's output. */
enum command_outcome command_run(struct command_runner *runner, struct connection *connection,
                                 const struct reply_format *format);

/* Logs who has sent a flush_all, which is due after `delay_s`. */
void command_log_flush(struct command_runner *runner, const struct connection *connection,
                       int32_t delay_s);
