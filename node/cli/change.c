/* The subcommands that change the cluster. Each gives an order and then polls the status. */
#include "node/cli/cli.h"
#include "node/cli/table.h"
#include "node/system/clock.h"

#include <unistd.h>

enum { POLL_MS = 100, BAR_WIDTH = 30 };

struct errand {
    struct command *command;
    struct admin_command order;
    /* Whether the status shows the order carried out. */
    bool (*is_done)(struct errand *errand, const json_t *status);
    json_t *before;        /* the status when the order was given */
    long long total, left; /* vnodes to hand over, if there is a progress bar */
    long long shown;       /* the bar's last step, counting from 1 */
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
static void show_progress(struct errand *errand) {
    if (!errand->total) return;
    bool redraws = isatty(STDERR_FILENO);
    long long moved = errand->total - errand->left;
    long long step = 1 + moved * (redraws ? 100 : 10) / errand->total;
    if (step == errand->shown) return;
    errand->shown = step;
    char bar[BAR_WIDTH + 1] = {0};
    for (long long i = 0; i < BAR_WIDTH; i++)
        bar[i] = i < moved * BAR_WIDTH / errand->total ? '#' : '.';
    (void)fprintf(stderr, "%s[%s] %3lld%%  %lld of %lld vnodes handed over%s", redraws ? "\r" : "",
                  bar, moved * 100 / errand->total, moved, errand->total, redraws ? "" : "\n");
}

static enum outcome await(struct errand *errand) {
    struct command *command = errand->command;
    uint64_t deadline_ms = clock_now_ms() + 1000ULL * command->timeout_s;
    for (;; usleep(POLL_MS * 1000)) {
        json_t *status = NULL;
        enum outcome outcome =
            command_ask(command, &(struct admin_request){.kind = ADMIN_VIEW}, &status);
        if (outcome != OUTCOME_OK) return outcome;
        bool done = errand->is_done(errand, status);
        show_progress(errand);
        if (!done && !command->failure.text[0] && clock_now_ms() >= deadline_ms)
            outcome = command_fail(command, OUTCOME_TIMEOUT,
                                   "not done after %u s, though it may yet be. %s",
                                   command->timeout_s, field_text(status, "advice"));
        else if (command->failure.text[0])
            outcome = OUTCOME_NO;
        json_decref(status);
        if (done || outcome != OUTCOME_OK) return outcome;
    }
}

/* `result` follows the node's name, if there is one, in the line printed on success. */
static enum outcome run_errand(struct errand *errand, const char *result) {
    struct command *command = errand->command;
    const char *name = command->operand ? command->operand : "";
    if (strlen(name) >= sizeof errand->order.node)
        return command_fail(command, OUTCOME_USAGE, "a node's name has at most %d bytes",
                            NODE_NAME_BYTES - 1);
    memcpy(errand->order.node, name, strlen(name) + 1);
    struct admin_request request = {.kind = ADMIN_ORDER, .order = errand->order};
    enum outcome outcome = command_ask(command, &request, &errand->before);
    if (outcome == OUTCOME_OK) outcome = await(errand);
    json_decref(errand->before);
    if (errand->shown && isatty(STDERR_FILENO)) (void)fputc('\n', stderr);
    if (outcome == OUTCOME_OK) {
        print_plain(stdout, name);
        printf("%s", result);
    }
    return outcome;
}

static long long count_held(const json_t *node) {
    return field_integer(node, "in_sync") + field_integer(node, "filling");
}

/* The errand's node, unless it has gone, which fails the command. */
static const json_t *find_running(struct errand *errand, const json_t *status) {
    const json_t *node = find_node(status, errand->order.node);
    if (node && !has_text(node, "state", "down")) return node;
    command_fail(errand->command, OUTCOME_NO, "%s went down before it was done",
                 errand->order.node);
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

/* The leader passes over a drain of the last holder in silence, and the node that took the order
 * goes on repeating it. The opposite order replaces it there, so that a drain which was reported as
 * failed does not begin when another node can hold copies again. */
static void withdraw_drain(struct errand *errand) {
    struct admin_request request = {.kind = ADMIN_ORDER, .order = errand->order};
    request.order.kind = ADMIN_UNDRAIN;
    json_t *answer = NULL;
    bool is_withdrawn = command_ask(errand->command, &request, &answer) == OUTCOME_OK;
    json_decref(answer);
    command_fail(errand->command, OUTCOME_NO,
                 "no other node can take its copies any more, so %s is not drained%s",
                 errand->order.node, is_withdrawn ? "" : ", though it may yet be");
}

static bool is_drained(struct errand *errand, const json_t *status) {
    const json_t *node = find_running(errand, status);
    if (!node) return false;
    if (has_text(node, "state", "up") && !has_other_holder(status, node)) {
        withdraw_drain(errand);
        return false;
    }
    errand->left = count_held(node);
    errand->total =
        MAX_OF(errand->total, count_held(find_node(errand->before, errand->order.node)));
    errand->total = MAX_OF(errand->total, errand->left);
    return has_text(node, "state", "drained") && !errand->left;
}

static bool is_undrained(struct errand *errand, const json_t *status) {
    const json_t *node = find_running(errand, status);
    return node && !has_text(node, "state", "drained");
}

enum outcome command_drain(struct command *command) {
    if (command->undo)
        return run_errand(
            &(struct errand){command, {.kind = ADMIN_UNDRAIN}, .is_done = is_undrained},
            " is taking its share again.\n");
    return run_errand(&(struct errand){command, {.kind = ADMIN_DRAIN}, .is_done = is_drained},
                      " holds nothing now, and can be stopped.\n");
}

static bool is_removed(struct errand *errand, const json_t *status) {
    const json_t *node = find_node(status, errand->order.node);
    if (node && !has_text(node, "state", "down"))
        command_fail(errand->command, OUTCOME_NO, "%s is running again", errand->order.node);
    return !node;
}

enum outcome command_remove(struct command *command) {
    return run_errand(&(struct errand){command, {.kind = ADMIN_REMOVE}, .is_done = is_removed},
                      " is forgotten.\n");
}

static bool is_recovered(struct errand *errand, const json_t *status) {
    return (has_text(status, "state", "ok") || has_text(status, "state", "healing")) &&
           !has_text(status, "cluster_id", field_text(errand->before, "cluster_id"));
}

static bool confirm_recovery(void) {
    (void)fputs("This empties the cache and forms a new cluster from the nodes that answer.\n"
                "The lost nodes must be stopped, not merely cut off. Type yes to go on: ",
                stderr);
    char line[64];
    char word[sizeof line];
    return fgets(line, sizeof line, stdin) && sscanf(line, "%63s", word) == 1 &&
           strcasecmp(word, "yes") == 0;
}

enum outcome command_recover(struct command *command) {
    if (!command->yes && !isatty(STDIN_FILENO))
        return command_fail(command, OUTCOME_USAGE, "this empties the cache; confirm with --yes");
    if (!command->yes && !confirm_recovery())
        return command_fail(command, OUTCOME_NO, "nothing was changed");
    return run_errand(&(struct errand){command, {.kind = ADMIN_RECOVER}, .is_done = is_recovered},
                      "The cluster has formed again, empty.\n");
}

static bool has_copies(struct errand *errand, const json_t *status) {
    return field_integer(status, "copies") == errand->order.number;
}

enum outcome command_config(struct command *command) {
    enum outcome outcome = OUTCOME_OK;
    if (command->copies) {
        struct admin_command order = {.kind = ADMIN_SET_COPIES, .number = command->copies};
        outcome = run_errand(&(struct errand){command, order, .is_done = has_copies}, "");
    }
    return outcome == OUTCOME_OK ? command_show_config(command) : outcome;
}
