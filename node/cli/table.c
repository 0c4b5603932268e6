#include "node/cli/table.h"

#include "base/text.h"

static size_t count_characters(const char *text) {
    size_t count = 0;
    for (; *text; text++) count += ((unsigned char)*text & 0xc0) != 0x80;
    return count;
}

void print_plain(FILE *out, const char *text) {
    while (*text) {
        size_t control_size = text_control_size(text);
        (void)fputc(control_size ? '?' : *text, out);
        text += MAX_OF(control_size, 1);
    }
}

void table_start(struct table *table, const char *const *headings) {
    *table = (struct table){0};
    while (headings[table->column_count]) table->column_count++;
    CHECK(table->column_count && table->column_count <= TABLE_MAX_COLUMNS);
    for (; *headings; headings++) table_add(table, "%s", *headings);
}

void table_add(struct table *table, const char *format, ...) {
    char text[256];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    const char *cell = text[0] ? text : "-";
    buffer_append(&table->cells, cell, strlen(cell) + 1);
    size_t *width = &table->widths[table->cell_count++ % table->column_count];
    *width = MAX_OF(*width, count_characters(cell));
}

void table_finish(struct table *table, FILE *out) {
    const char *cell = buffer_data(&table->cells);
    for (size_t i = 0; i < table->cell_count; i++, cell += strlen(cell) + 1) {
        size_t column = i % table->column_count;
        print_plain(out, cell);
        if (column + 1 == table->column_count)
            (void)fputc('\n', out);
        else
            (void)fprintf(out, "%*s", (int)(table->widths[column] + 2 - count_characters(cell)),
                          "");
    }
    buffer_free(&table->cells);
}
