/* The subcommands that change the cluster. Each gives a command and then polls the status. */
#include "node/cli/cli.h"
#include "node/cli/confirm.h"
#include "node/cli/table.h"
#include "node/system/clock.h"

#include <unistd.h>

enum { POLL_MS = 100, BAR_WIDTH = 30 };

struct change {
    struct cli *cli;
    struct admin_command command;
    /* Whether the status shows the command carried out. */
    bool (*is_done)(struct change *change, const json_t *status);
    json_t *before;        /* the status when the command was given */
    long long total, left; /* vnodes to hand over, if there is a progress bar */
    long long shown;       /* the bar's last step, counting from 1 */
    bool has_begun;        /* some status has shown the node as drained */
};

static bool has_text(const json_t *object, const char *name, const char *text) {
    return strcmp(field_text(object, name), text) == 0;
}

/* Of two with one name, the one that is not down. NULL if there is none. */
static const json_t *find_node(const json_t *status, const char *name) {
    json_t *shown = text_to_json(name);
    const json_t *nodes = json_object_get(status, "nodes");
    const json_t *found = NULL;
    for (size_t i = 0; i < json_array_size(nodes); i++)
        if (has_text(json_array_get(nodes, i), "name", json_string_value(shown)) &&
            (!found || has_text(found, "state", "down")))
            found = json_array_get(nodes, i);
    json_decref(shown);
    return found;
}

/* A terminal gets one line that is redrawn; anything else gets a line for each tenth. */
static void show_progress(struct change *change) {
    if (!change->total) return;
    bool redraws = isatty(STDERR_FILENO);
    long long moved = change->total - change->left;
    long long step = 1 + moved * (redraws ? 100 : 10) / change->total;
    if (step == change->shown) return;
    change->shown = step;
    char bar[BAR_WIDTH + 1] = {0};
    for (long long i = 0; i < BAR_WIDTH; i++)
        bar[i] = i < moved * BAR_WIDTH / change->total ? '#' : '.';
    (void)fprintf(stderr, "%s[%s] %3lld%%  %lld of %lld vnodes handed over%s", redraws ? "\r" : "",
                  bar, moved * 100 / change->total, moved, change->total, redraws ? "" : "\n");
}

static enum outcome await(struct change *change) {
    struct cli *cli = change->cli;
    uint64_t deadline_ms = clock_now_ms() + 1000ULL * cli->timeout_s;
    for (;; usleep(POLL_MS * 1000)) {
        json_t *status = NULL;
        enum outcome outcome = cli_ask(cli, &(struct admin_request){.kind = ADMIN_VIEW}, &status);
        if (outcome != OUTCOME_OK) return outcome;
        bool done = change->is_done(change, status);
        show_progress(change);
        if (!done && !cli->failure.text[0] && clock_now_ms() >= deadline_ms)
            outcome =
                cli_fail(cli, OUTCOME_TIMEOUT, "not done after %u s, though it may yet be. %s",
                         cli->timeout_s, field_text(status, "advice"));
        else if (cli->failure.text[0])
            outcome = OUTCOME_NO;
        json_decref(status);
        if (done || outcome != OUTCOME_OK) return outcome;
    }
}

/* `result` follows the node's name, if there is one, in the line printed on success. */
static enum outcome make_change(struct change *change, const char *result) {
    struct cli *cli = change->cli;
    const char *name = cli->operand ? cli->operand : "";
    if (strlen(name) >= sizeof change->command.node)
        return cli_fail(cli, OUTCOME_USAGE, "a node's name has at most %d bytes",
                        NODE_NAME_BYTES - 1);
    memcpy(change->command.node, name, strlen(name) + 1);
    struct admin_request request = {.kind = ADMIN_COMMAND, .command = change->command};
    bool moves_copies = change->command.kind == ADMIN_DRAIN || change->command.kind == ADMIN_REMOVE;
    enum outcome outcome = moves_copies ? confirm_room(cli, &change->command) : OUTCOME_OK;
    if (outcome == OUTCOME_OK) outcome = cli_ask(cli, &request, &change->before);
    if (outcome == OUTCOME_OK) outcome = await(change);
    json_decref(change->before);
    if (change->shown && isatty(STDERR_FILENO)) (void)fputc('\n', stderr);
    if (outcome == OUTCOME_OK) {
        print_plain(stdout, name);
        printf("%s", result);
    }
    return outcome;
}

static long long count_held(const json_t *node) {
    return field_integer(node, "in_sync") + field_integer(node, "filling");
}

/* The change's node, unless it has gone, which fails the command. */
static const json_t *find_running(struct change *change, const json_t *status) {
    const json_t *node = find_node(status, change->command.node);
    if (node && !has_text(node, "state", "down")) return node;
    cli_fail(change->cli, OUTCOME_NO, "%s went down before it was done", change->command.node);
    return NULL;
}

static bool has_other_holder(const json_t *status, const json_t *node) {
    const json_t *nodes = json_object_get(status, "nodes");
    for (size_t i = 0; i < json_array_size(nodes); i++) {
        const json_t *other = json_array_get(nodes, i);
        if (other != node && field_integer(other, "weight") &&
            (has_text(other, "state", "up") || has_text(other, "state", "suspect")))
            return true;
    }
    return false;
}

/* The leader passes over a drain of the last holder in silence, and the node that took the command
 * goes on repeating it. The opposite command replaces it there, so that a drain which was reported
 * as failed does not begin when another node can hold copies again. */
static void withdraw_drain(struct change *change) {
    struct admin_request request = {.kind = ADMIN_COMMAND, .command = change->command};
    request.command.kind = ADMIN_UNDRAIN;
    json_t *answer = NULL;
    bool is_withdrawn = cli_ask(change->cli, &request, &answer) == OUTCOME_OK;
    json_decref(answer);
    cli_fail(change->cli, OUTCOME_NO,
             "no other node can take its copies any more, so %s is not drained%s",
             change->command.node, is_withdrawn ? "" : ", though it may yet be");
}

static bool is_drained(struct change *change, const json_t *status) {
    const json_t *node = find_running(change, status);
    if (!node) return false;
    change->has_begun |= has_text(node, "state", "drained");
    if (has_text(node, "state", "up") && change->has_begun) {
        cli_fail(change->cli, OUTCOME_NO, "the drain was undone, or %s has restarted",
                 change->command.node);
        return false;
    }
    if (has_text(node, "state", "up") && !has_other_holder(status, node)) {
        withdraw_drain(change);
        return false;
    }
    change->left = count_held(node);
    change->total =
        MAX_OF(change->total, count_held(find_node(change->before, change->command.node)));
    change->total = MAX_OF(change->total, change->left);
    return has_text(node, "state", "drained") && !change->left;
}

static bool is_undrained(struct change *change, const json_t *status) {
    const json_t *node = find_running(change, status);
    return node && !has_text(node, "state", "drained");
}

enum outcome cli_drain(struct cli *cli) {
    if (cli->undo)
        return make_change(&(struct change){cli, {.kind = ADMIN_UNDRAIN}, .is_done = is_undrained},
                           " is taking its share again.\n");
    return make_change(&(struct change){cli, {.kind = ADMIN_DRAIN}, .is_done = is_drained},
                       " holds nothing now, and can be stopped.\n");
}

static bool is_removed(struct change *change, const json_t *status) {
    const json_t *node = find_node(status, change->command.node);
    if (node && !has_text(node, "state", "down"))
        cli_fail(change->cli, OUTCOME_NO, "%s is running again", change->command.node);
    return !node;
}

enum outcome cli_remove(struct cli *cli) {
    return make_change(&(struct change){cli, {.kind = ADMIN_REMOVE}, .is_done = is_removed},
                       " is forgotten.\n");
}

static bool is_recovered(struct change *change, const json_t *status) {
    return (has_text(status, "state", "ok") || has_text(status, "state", "healing")) &&
           !has_text(status, "cluster_id", field_text(change->before, "cluster_id"));
}

enum outcome cli_recover(struct cli *cli) {
    enum outcome outcome = confirm_recovery(cli);
    if (outcome != OUTCOME_OK) return outcome;
    return make_change(&(struct change){cli, {.kind = ADMIN_RECOVER}, .is_done = is_recovered},
                       "The cluster has formed again, empty.\n");
}

static bool has_copies(struct change *change, const json_t *status) {
    return field_integer(status, "copies") == change->command.number;
}

static bool has_value_limit(struct change *change, const json_t *status) {
    return field_integer(status, "max_value_bytes") == change->command.number;
}

static bool is_upgraded(struct change *change, const json_t *status) {
    (void)change;
    return !field_text(status, "upgrade")[0];
}

enum outcome cli_config(struct cli *cli) {
    enum outcome outcome =
        cli->max_value_bytes ? confirm_value_limit(cli, cli->max_value_bytes) : OUTCOME_OK;
    if (outcome == OUTCOME_OK && cli->finish_upgrade)
        outcome = make_change(
            &(struct change){cli, {.kind = ADMIN_FINISH_UPGRADE}, .is_done = is_upgraded}, "");
    if (outcome == OUTCOME_OK && cli->copies) {
        struct admin_command command = {.kind = ADMIN_SET_COPIES, .number = cli->copies};
        outcome = make_change(&(struct change){cli, command, .is_done = has_copies}, "");
    }
    if (outcome == OUTCOME_OK && cli->max_value_bytes) {
        struct admin_command command = {.kind = ADMIN_SET_VALUE_LIMIT,
                                        .number = cli->max_value_bytes};
        outcome = make_change(&(struct change){cli, command, .is_done = has_value_limit}, "");
    }
    return outcome == OUTCOME_OK ? cli_show_config(cli) : outcome;
}
