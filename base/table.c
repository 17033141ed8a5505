#include "base/table.h"

#include "base/numbers.h"
#include "base/printable.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void table_heading(struct text_table *table, const char *cells)
{
    for (size_t length = 0; *cells; cells += length + (cells[length] == '|')) {
        length = strcspn(cells, "|");
        table_add(table, "%.*s", (int)length, cells);
    }
    table->columns = table->count;
}

void table_add(struct text_table *table, const char *format, ...)
{
    char cell[512];
    va_list args;
    va_start(args, format);
    vsnprintf(cell, sizeof cell, format, args);
    va_end(args);
    /* Names come from users' files, and must not steer the terminal. */
    *APPEND(table->cells, table->count) = printable_text(cell);
}

void table_omit_column(struct text_table *table, const char *name, const char *usual)
{
    for (int column = 0; column < table->columns; column++) {
        bool omits = text_equal(table->cells[column], name);
        for (int i = column + table->columns; omits && i < table->count; i += table->columns)
            omits = text_equal(table->cells[i], usual);
        if (omits)
            table->omitted = table->cells[column];
    }
}

/* In UTF-8 characters. */
static int width_of(const char *text)
{
    int width = 0;
    for (; *text; text++)
        width += ((unsigned char)*text & 0xc0) != 0x80;
    return width;
}

char *table_finish(struct text_table *table, const char *alignment)
{
    struct text out = {0};
    int *widths = NEW(int, table->columns);
    for (int i = 0; i < table->count; i++)
        widths[i % table->columns] = MAX(widths[i % table->columns], width_of(table->cells[i]));
    int owed = 0; /* spaces, written only if something follows them */
    for (int i = 0; i < table->count; i++) {
        int column = i % table->columns;
        int padding = widths[column] - width_of(table->cells[i]);
        bool right = alignment[column] == 'r';
        if (table->cells[column] != table->omitted) {
            owed += right ? padding : 0;
            if (*table->cells[i]) {
                text_append(&out, "%*s%s", owed, "", table->cells[i]);
                owed = 0;
            }
            owed += 2 + (right ? 0 : padding);
        }
        if (column + 1 == table->columns) {
            text_append(&out, "\n");
            owed = 0;
        }
    }
    for (int i = 0; i < table->count; i++)
        free(table->cells[i]);
    free(widths);
    free(table->cells);
    *table = (struct text_table){0};
    return out.chars;
}
