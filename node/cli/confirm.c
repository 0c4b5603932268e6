#include "node/cli/confirm.h"

#include "node/cli/table.h"

#include <unistd.h>

static enum outcome ask_operator(struct cli *cli) {
    (void)fputs("Type yes to go on: ", stderr);
    char line[64];
    char word[sizeof line];
    if (fgets(line, sizeof line, stdin) && sscanf(line, "%63s", word) == 1 &&
        strcasecmp(word, "yes") == 0)
        return OUTCOME_OK;
    return cli_fail(cli, OUTCOME_NO, "nothing was changed");
}

static enum outcome weigh_forecast(struct cli *cli, const json_t *forecast) {
    long long full = field_integer(forecast, "full_nodes");
    long long unknown = field_integer(forecast, "unknown_nodes");
    char excess[128];
    (void)snprintf(
        excess, sizeof excess,
        "%.1f MiB, or about %lld items with their backups, will not fit on %lld of the other nodes",
        field_number(forecast, "excess_bytes") / (1 << 20), field_integer(forecast, "excess_items"),
        full);
    if (json_is_true(json_object_get(forecast, "refused")))
        return cli_fail(cli, OUTCOME_NO,
                        "%s, and with -M nothing may be evicted: add a node or delete items first",
                        excess);
    if (full) (void)fprintf(stderr, "%s. That much will be evicted, coldest first.\n", excess);
    if (unknown)
        (void)fprintf(
            stderr,
            "%lld of the other nodes did not say in time whether there is room, and may evict.\n",
            unknown);
    return (full || unknown) && !cli->yes && isatty(STDIN_FILENO) ? ask_operator(cli) : OUTCOME_OK;
}

enum outcome confirm_room(struct cli *cli, const struct admin_command *command) {
    json_t *forecast = NULL;
    enum outcome outcome = cli_ask(
        cli, &(struct admin_request){.kind = ADMIN_FORECAST, .command = *command}, &forecast);
    if (outcome == OUTCOME_OK) outcome = weigh_forecast(cli, forecast);
    json_decref(forecast);
    return outcome;
}

enum outcome confirm_recovery(struct cli *cli) {
    if (cli->yes) return OUTCOME_OK;
    if (!isatty(STDIN_FILENO))
        return cli_fail(cli, OUTCOME_USAGE, "this empties the cache; confirm with --yes");
    (void)fputs("This empties the cache and forms a new cluster from the nodes that answer.\n"
                "The lost nodes must be stopped, not merely cut off. ",
                stderr);
    return ask_operator(cli);
}

enum outcome confirm_value_limit(struct cli *cli, uint32_t bytes) {
    json_t *status = NULL;
    enum outcome outcome = cli_ask(cli, &(struct admin_request){.kind = ADMIN_STATUS}, &status);
    const json_t *nodes = json_object_get(status, "nodes");
    for (size_t i = 0; outcome == OUTCOME_OK && i < json_array_size(nodes); i++) {
        const json_t *node = json_array_get(nodes, i);
        long long limit = field_integer(json_object_get(node, "stats"), "limit_maxbytes");
        if (limit && field_integer(node, "weight") && bytes > limit / 2)
            outcome = cli_fail(cli, OUTCOME_NO,
                               "an item may take at most half of -m, and %s has %lld MiB",
                               field_text(node, "name"), limit >> 20);
    }
    json_decref(status);
    return outcome;
}

enum outcome confirm_deletion(struct cli *cli) {
    if (cli->yes) return OUTCOME_OK;
    if (!isatty(STDIN_FILENO))
        return cli_fail(cli, OUTCOME_USAGE, "this deletes items; confirm with --yes");
    (void)fputs("This deletes every item whose key starts with '", stderr);
    print_plain(stderr, cli->prefix);
    (void)fputs("'. ", stderr);
    return ask_operator(cli);
}

enum outcome confirm_import(struct cli *cli) {
    if (cli->yes) return OUTCOME_OK;
    (void)fputs("Copying must wait until no client uses the old servers. ", stderr);
    return ask_operator(cli) == OUTCOME_OK ? OUTCOME_OK
                                           : cli_fail(cli, OUTCOME_NO, "nothing was copied");
}
