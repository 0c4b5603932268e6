/* docs/reference.md is what the tables say. With --print, this writes it. */
#include "node/cli/help.h"
#include "node/cli/subcommands.h"
#include "node/stats/stats.h"
#include "tests/unit/unit.h"

#include <stdlib.h>
#include <string.h>

static void print_reference_row(FILE *out, const struct option_row *row) {
    struct buffer usage = {0};
    help_put_usage(&usage, row);
    const char *quote = row->initial ? "`" : "";
    const char *initial = row->initial ? row->initial : row->computed ? row->computed : "";
    (void)fputs("| `", out);
    for (const char *at = buffer_data(&usage); *at; at++) {
        if (*at == '|') (void)fputc('\\', out); /* it would end the cell, even in code */
        (void)fputc(*at, out);
    }
    (void)fprintf(out, "` | %s%s%s | %s |\n", quote, initial, quote, row->help);
    buffer_free(&usage);
}

static void print_node_only_options(FILE *out) {
    struct buffer text = {0};
    buffer_printf(&text, "A gateway refuses these options, and ignores their variables:");
    for (const struct option_row *row = option_rows; row < option_rows + option_row_count; row++)
        if (row->type != OPTION_HEADING && option_is_node_only(row))
            buffer_printf(&text, " `%s%s`", row->is_extended ? "-o " : "--", row->name);
    (void)fputc('\n', out);
    help_print_wrapped(out, buffer_data(&text), 0);
    buffer_free(&text);
}

static void print_option_reference(FILE *out) {
    (void)fputs("## Options\n\n", out);
    help_print_wrapped(out, help_variables_note, 0);
    help_print_wrapped(
        out,
        "A size takes k, m, g or t. A bare number is megabytes for `-m` and `--buffer-memory`, and "
        "otherwise bytes. A time takes s, m, h or d, and a bare number is seconds. "
        "`--request-timeout` takes ms, s or m, as in `400ms`, and refuses a bare number above 60. "
        "A bad option exits with status 2, and any other failure to start with 1.",
        0);
    print_node_only_options(out);
    for (const struct option_row *row = option_rows; row < option_rows + option_row_count; row++) {
        if (row->type == OPTION_HEADING)
            (void)fprintf(out, "\n### %s\n\n| option | default | meaning |\n|---|---|---|\n",
                          row->help);
        else
            print_reference_row(out, row);
    }
    (void)fputs("\n### Accepted after -o, with no effect\n\n```\n", out);
    help_print_wrapped(out, option_ignored_extras, 0);
    (void)fputs("```\n", out);
}

static void print_stat_reference(FILE *out) {
    (void)fputs("## Stats\n\n"
                "`stats` describes one node, and `stats cluster` adds up the counters and gauges "
                "of all. A\n"
                "client's request is counted once, at the node or gateway that received it. `stats "
                "cluster`\n"
                "and `status` add the hits, misses and sets that gateways have reported. `stats "
                "cluster` leaves out\n"
                "`uptime` and `evicted_time`, which have no sum.\n\n"
                "| name | kind | meaning |\n|---|---|---|\n"
                "| `version` | text | The memcached release whose protocols are spoken |\n"
                "| `warmring_version` | text | This program's release |\n"
                "| `warmring_role` | text | `node` or `gateway` |\n"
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

static void print_reference(FILE *out) {
    (void)fputs("# Reference\n\n"
                "<!-- Generated from the option and stats tables. To update it, run\n"
                "     test_node_reference --print > docs/reference.md -->\n\n"
                "## Commands\n\nEach has its own `--help`.\n\n```\n",
                out);
    subcommands_print_summary(out);
    (void)fputs("```\n\n", out);
    print_option_reference(out);
    (void)fputs(
        "\n## Signals\n\n| signal | effect |\n|---|---|\n"
        "| `SIGTERM`, `SIGINT`, `SIGUSR1` | Fails `/readyz` and serves on until its pollers have "
        "noticed, hands the node's copies to the others, finishes the "
        "requests in flight, and exits with status 0 |\n"
        "| a second `SIGTERM` or `SIGINT` | Exits at once, with status 1 |\n"
        "| `SIGHUP` | Reads the TLS certificates again; if they are bad, the old ones stay |\n\n",
        out);
    print_stat_reference(out);
}

TEST(the_reference_is_current) {
    char path[4096];
    (void)snprintf(path, sizeof path, "%.*sdocs/reference.md",
                   (int)(strlen(__FILE__) - strlen("tests/unit/node/test_reference.c")), __FILE__);
    FILE *file = fopen(path, "r");
    assert_non_null(file);
    char *committed = NULL;
    size_t size = 0;
    assert_true(getdelim(&committed, &size, '\0', file) > 0);
    (void)fclose(file);

    char *generated = NULL;
    file = open_memstream(&generated, &size);
    print_reference(file);
    (void)fclose(file);
    if (strcmp(committed, generated) != 0) fail_msg("run test_node_reference --print > %s", path);
    free(committed);
    free(generated);
}

int main(int argc, char **argv) {
    if (argc > 1 && strcmp(argv[1], "--print") == 0) {
        print_reference(stdout);
        return 0;
    }
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_reference_is_current)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
