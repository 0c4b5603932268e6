/* The operator's subcommands: `warmring status` and the like. */
#pragma once

#include <stdio.h>

/* Runs the subcommand that argv[1] names, and returns the exit code. Call it when argv[1] exists
 * and does not start with '-'; an unknown name gets an error. */
int subcommands_run(int argc, char **argv);

/* One line for each subcommand, for --help and the manual. */
void subcommands_print_summary(FILE *out);
