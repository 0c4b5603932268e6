/* Text in aligned columns, for a terminal. A zeroed table is empty. */
#pragma once

#include "base/buffer.h"

#include <stdio.h>

enum { TABLE_MAX_COLUMNS = 12 };

struct table {
    struct buffer cells; /* each with its terminator */
    size_t column_count, cell_count;
    size_t widths[TABLE_MAX_COLUMNS];
};

/* The headings end with NULL. */
void table_start(struct table *table, const char *const *headings);

/* Adds the next cell, row by row. An empty one is shown as "-". */
__attribute__((format(printf, 2, 3))) void table_add(struct table *table, const char *format, ...);

/* Prints the table and frees it. */
void table_finish(struct table *table, FILE *out);

/* Prints UTF-8 text with each control character as '?', so that none commands the terminal. */
void print_plain(FILE *out, const char *text);
