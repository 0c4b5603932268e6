#include "node/cli/help.h"

#include "node/cli/subcommands.h"

enum { HELP_COLUMN = 32, LINE_COLUMNS = 100 };

const char help_variables_note[] = "Every long option is also an environment variable: "
                                   "--peer-port is WARMRING_PEER_PORT. A switch "
                                   "takes yes or no there, and the command line wins.";

void help_put_usage(struct buffer *out, const struct option_row *row) {
    if (row->letter) buffer_printf(out, "-%c, ", row->letter);
    buffer_printf(out, "%s%s", row->is_extended ? "-o " : "--", row->name);
    if (row->argument) buffer_printf(out, "%c%s", row->is_extended ? '=' : ' ', row->argument);
}

void help_print_wrapped(FILE *out, const char *text, int indent) {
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
    help_put_usage(&text, row);
    int margin = row->letter || row->is_extended ? 2 : 6;
    (void)fprintf(out, "%*s%-*s ", margin, "", HELP_COLUMN - margin - 1, buffer_data(&text));
    buffer_clear(&text);
    buffer_printf(&text, "%s", row->help);
    if (row->initial || row->computed)
        buffer_printf(&text, " (default: %s)", row->initial ? row->initial : row->computed);
    help_print_wrapped(out, buffer_data(&text), HELP_COLUMN);
    buffer_free(&text);
}

void options_print_help(FILE *out) {
    (void)fputs("warmring " WARMRING_VERSION
                ": a replicated cache that speaks memcached's protocols\n\n"
                "Usage: warmring [OPTION]...     run a node, or with --gateway a gateway\n"
                "       warmring COMMAND --help  see how to operate a cluster\n\nCommands:\n",
                out);
    subcommands_print_summary(out);
    for (const struct option_row *row = option_rows; row < option_rows + option_row_count; row++) {
        if (row->type == OPTION_HEADING)
            (void)fprintf(out, "\n%s:\n", row->help);
        else
            print_help_row(out, row);
    }
    (void)fputc('\n', out);
    help_print_wrapped(out, help_variables_note, 0);
}
