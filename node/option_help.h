/* The option and stats tables, as text for people. */
#pragma once

#include <stdio.h>

void options_print_help(FILE *out);

/* docs/reference.md. */
void options_print_reference(FILE *out);
