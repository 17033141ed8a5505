/* Aligned text tables. Zero-initialize one. The first row is the heading. */
#pragma once

#include "base/text.h"

struct text_table {
    char **cells;
    int count, columns;
    const char *omitted; /* a cell of the heading */
};

/* Cells separated by '|'. `alignment` in table_finish has an 'l' or an 'r' for each. */
void table_heading(struct text_table *table, const char *cells);
void table_add(struct text_table *table, const char *format, ...) PRINTF_LIKE(2, 3);

/* Leaves out the column of this name if all its cells say `usual`. It still has an alignment. */
void table_omit_column(struct text_table *table, const char *name, const char *usual);

/* Frees the table, and gives its lines, which the caller frees. */
char *table_finish(struct text_table *table, const char *alignment);
