/* What the subcommands share: their parsed arguments, their exit codes, and the link to a node. */
#pragma once

#include "node/admin/json.h"
#include "node/cli/admin_client.h"
#include "node/peer/admin_request.h"
#include "store/request.h"

enum outcome {
    OUTCOME_OK,
    OUTCOME_NO, /* the cluster is not ok, or the answer is a refusal */
    OUTCOME_USAGE,
    OUTCOME_UNREACHABLE,
    OUTCOME_WRONG_KEY,
    OUTCOME_TIMEOUT,
};

struct cli {
    const char *operand; /* the KEY, NODE or FILE */
    const char *peer;
    const char *key_file;
    bool has_key_flag; /* `key_file` is not from the environment */
    uint32_t timeout_s;
    uint32_t copies, max_value_bytes; /* 0: not given */
    bool json, watch, undo, yes, finish_upgrade, gateway, help;
    const char *prefix;
    char delimiter; /* 0: not given */

    /* For an import. */
    struct buffer from; /* each --from, and a comma */
    const char *auth_file, *tls_ca, *tls_cert;
    bool tls, cancel;

    struct keyring keyring;
    struct admin_client *client; /* NULL until needed, and after a failure */
    struct failure failure;      /* printed at the end, unless it is empty */
};

/* Notes why the command fails, and returns `outcome`. */
__attribute__((format(printf, 3, 4))) enum outcome cli_fail(struct cli *cli, enum outcome outcome,
                                                            const char *format, ...);

/* Connects if need be, and puts one request. `*answer` is set, for the caller to release, only if
 * the outcome is OUTCOME_OK. */
enum outcome cli_ask(struct cli *cli, const struct admin_request *request, json_t **answer);

/* keygen.c */
enum outcome cli_keygen(struct cli *cli);

/* show.c */
enum outcome cli_status(struct cli *cli);
enum outcome cli_locate(struct cli *cli);
enum outcome cli_show_config(struct cli *cli);

/* change.c: each waits until the status shows that the command has been carried out. */
enum outcome cli_drain(struct cli *cli);
enum outcome cli_remove(struct cli *cli);
enum outcome cli_recover(struct cli *cli);
enum outcome cli_config(struct cli *cli);

/* backup.c, import.c and keys.c */
enum outcome cli_dump(struct cli *cli);
enum outcome cli_restore(struct cli *cli);
enum outcome cli_import(struct cli *cli);
enum outcome cli_keys(struct cli *cli);
enum outcome cli_delete(struct cli *cli);

/* Appends a key as UTF-8 with no space or control character, or as the inside of a JSON string. */
void cli_escape_key(const struct key *key, bool for_json, struct buffer *out);

/* top.c */
enum outcome cli_top(struct cli *cli);
