/* The option table, as text for people. */
#pragma once

#include "node/options/table.h"

#include <stdio.h>

void options_print_help(FILE *out);

/* --- The parts that the help shares with the reference manual --- */

extern const char help_variables_note[];

/* Such as "-p, --port PORT". */
void help_put_usage(struct buffer *out, const struct option_row *row);

/* Continues a line that has reached `indent`, and ends the last. */
void help_print_wrapped(FILE *out, const char *text, int indent);
