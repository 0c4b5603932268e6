#include "node/option_help.h"

#include "node/admin/commands.h"
#include "node/client/stats.h"
#include "node/option_table.h"

enum { HELP_COLUMN = 32, LINE_COLUMNS = 100 };

static const char variables_note[] = "Every long option is also an environment variable: "
                                     "--peer-port is WARMRING_PEER_PORT. A switch "
                                     "takes yes or no there, and the command line wins.";

/* Such as "-p, --port PORT". */
static void put_usage(struct buffer *out, const struct option_row *row) {
    if (row->letter) buffer_printf(out, "-%c, ", row->letter);
    buffer_printf(out, "%s%s", row->is_extended ? "-o " : "--", row->name);
    if (row->argument) buffer_printf(out, "%c%s", row->is_extended ? '=' : ' ', row->argument);
}

/* Continues a line that has reached `indent`, and ends the last. */
static void print_wrapped(FILE *out, const char *text, int indent) {
    for (int column = indent; *text; text += strspn(text, " ")) {
        int size = (int)strcspn(text, " ");
        if (column > indent && column + 1 + size > LINE_COLUMNS)
            column = fprintf(out, "\n%*s", indent, "") - 1;
        column += fprintf(out, "%s%.*s", column > indent ? " " : "", size, text);
        text += size;
    }
    (void)fputc('\n', out);
}

static void print_help_row(FILE *out, const struct option_row *row) {
    struct buffer text = {0};
    put_usage(&text, row);
    int margin = row->letter || row->is_extended ? 2 : 6;
    (void)fprintf(out, "%*s%-*s ", margin, "", HELP_COLUMN - margin - 1, buffer_data(&text));
    buffer_clear(&text);
    buffer_printf(&text, "%s", row->help);
    if (row->initial || row->computed)
        buffer_printf(&text, " (default: %s)", row->initial ? row->initial : row->computed);
    print_wrapped(out, buffer_data(&text), HELP_COLUMN);
    buffer_free(&text);
}

void options_print_help(FILE *out) {
    (void)fputs("warmring " WARMRING_VERSION
                ": a replicated cache that speaks memcached's protocols\n\n"
                "Usage: warmring [OPTION]...     run a node\n"
                "       warmring COMMAND --help  see how to operate a cluster\n\nCommands:\n",
                out);
    commands_print_summary(out);
    for (const struct option_row *row = option_rows; row < option_rows + option_row_count; row++) {
        if (row->type == OPTION_HEADING)
            (void)fprintf(out, "\n%s:\n", row->help);
        else
            print_help_row(out, row);
    }
    (void)fputc('\n', out);
    print_wrapped(out, variables_note, 0);
}

static void print_reference_row(FILE *out, const struct option_row *row) {
    struct buffer usage = {0};
    put_usage(&usage, row);
    const char *quote = row->initial ? "`" : "";
    const char *initial = row->initial ? row->initial : row->computed ? row->computed : "";
    (void)fprintf(out, "| `%s` | %s%s%s | %s |\n", buffer_data(&usage), quote, initial, quote,
                  row->help);
    buffer_free(&usage);
}

static void print_option_reference(FILE *out) {
    (void)fputs("## Options\n\n", out);
    print_wrapped(out, variables_note, 0);
    print_wrapped(
        out,
        "A size takes k, m or g. A bare number is bytes for `-I`, and megabytes for `-m` and "
        "`--buffer-memory`. A time takes s, m, h or d, and a bare number is seconds. "
        "`--request-timeout` takes ms, s or m, as in `400ms`, and refuses a bare number above 60. "
        "A bad option exits with status 2, and any other failure to start with 1.",
        0);
    for (const struct option_row *row = option_rows; row < option_rows + option_row_count; row++) {
        if (row->type == OPTION_HEADING)
            (void)fprintf(out, "\n### %s\n\n| option | default | meaning |\n|---|---|---|\n",
                          row->help);
        else
            print_reference_row(out, row);
    }
    (void)fputs("\n### Accepted after -o, with no effect\n\n```\n", out);
    print_wrapped(out, option_ignored_extras, 0);
    (void)fputs("```\n", out);
}

static void print_stat_reference(FILE *out) {
    (void)fputs("## Stats\n\n"
                "`stats` describes one node, and `stats cluster` adds up the counters and gauges "
                "of all. A\n"
                "client's request is counted once, at the node that received it.\n\n"
                "| name | kind | meaning |\n|---|---|---|\n"
                "| `version` | text | The memcached release whose protocols are spoken |\n"
                "| `warmring_version` | text | This program's release |\n"
                "| `cluster_state` | text | `standalone`, `forming`, `healing`, `no_quorum`, or "
                "`ok` when every "
                "copy is in its planned place on a live node |\n"
                "| `cluster_nodes` | number | Nodes that are up |\n"
                "| `cluster_epoch` | number | Rises with each change of placement |\n"
                "| `cluster_leader` | text | The name of the Raft leader, or `none` |\n"
                "| `primary_items` | number | Items whose primary is this node; the nodes' sum "
                "counts each item once |\n",
                out);
    for (const struct stat_row *row = stat_rows; row < stat_rows + STAT_COUNT; row++)
        (void)fprintf(out, "| `%s` | %s | %s |\n", row->name,
                      row->kind == STAT_IS_COUNTER ? "counter" : "gauge", row->help);
}

void options_print_reference(FILE *out) {
    (void)fputs("# Reference\n\n"
                "<!-- Generated from the option and stats tables. To update it, run\n"
                "     test_node_reference --print > docs/reference.md -->\n\n"
                "## Commands\n\nEach has its own `--help`.\n\n```\n",
                out);
    commands_print_summary(out);
    (void)fputs("```\n\n", out);
    print_option_reference(out);
    (void)fputs(
        "\n## Signals\n\n| signal | effect |\n|---|---|\n"
        "| `SIGTERM`, `SIGINT`, `SIGUSR1` | Hands the node's copies to the others, finishes the "
        "requests in flight, and exits with status 0 |\n"
        "| a second `SIGTERM` or `SIGINT` | Exits at once, with status 1 |\n"
        "| `SIGHUP` | Reads the TLS certificates again; if they are bad, the old ones stay |\n\n",
        out);
    print_stat_reference(out);
}
