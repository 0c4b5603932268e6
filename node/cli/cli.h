/* What the subcommands share: their parsed arguments, their exit codes, and the link to a node. */
#pragma once

#include "node/admin/request.h"
#include "node/cli/admin_client.h"
#include "node/stats/json.h"

enum outcome {
    OUTCOME_OK,
    OUTCOME_NO, /* the cluster is not ok, or the answer is a refusal */
    OUTCOME_USAGE,
    OUTCOME_UNREACHABLE,
    OUTCOME_WRONG_KEY,
    OUTCOME_TIMEOUT,
};

struct command {
    const char *operand; /* the KEY, NODE or FILE */
    const char *peer;
    const char *key_file;
    uint32_t timeout_s;
    uint32_t copies; /* 0: not given */
    bool json, watch, undo, yes, help;

    struct keyring keyring;
    struct admin_client *client; /* NULL until needed, and after a failure */
    struct failure failure;      /* printed at the end, unless it is empty */
};

/* Notes why the command fails, and returns `outcome`. */
__attribute__((format(printf, 3, 4))) enum outcome
command_fail(struct command *command, enum outcome outcome, const char *format, ...);

/* Connects if need be, and puts one request. `*answer` is set, for the caller to release, only if
 * the outcome is OUTCOME_OK. */
enum outcome command_ask(struct command *command, const struct admin_request *request,
                         json_t **answer);

/* show.c */
enum outcome command_status(struct command *command);
enum outcome command_locate(struct command *command);
enum outcome command_show_config(struct command *command);

/* orders.c: each waits until the status shows that the order has been carried out. */
enum outcome command_drain(struct command *command);
enum outcome command_remove(struct command *command);
enum outcome command_recover(struct command *command);
enum outcome command_config(struct command *command);
