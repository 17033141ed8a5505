#include "plots/formats.h"

#include "base/csv.h"
#include "base/numbers.h"
#include "base/printable.h"
#include "base/table.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static bool is_numeric(const struct grid *grid, int column)
{
    for (int row = 0; row < grid->rows; row++)
        if (grid_at(grid, row, column)->type == CELL_TEXT)
            return false;
    return true;
}

static int decimals_of(const struct grid *grid, int column)
{
    const int most_beyond_largest = 2;
    double smallest = INFINITY;
    double largest = 0;
    for (int row = 0; row < grid->rows; row++) {
        const struct cell *cell = grid_at(grid, row, column);
        double size = cell->type == CELL_REAL ? fabs(cell->number) : 0;
        smallest = size > 0 ? fmin(smallest, size) : smallest;
        largest = fmax(largest, size);
    }
    return MIN(printable_decimals(smallest), printable_decimals(largest) + most_beyond_largest);
}

/* Gives the reals of each column the same decimals, enough for three digits of the small ones. */
static void round_reals(struct grid *grid)
{
    for (int c = 0; c < grid->columns; c++) {
        int decimals = decimals_of(grid, c);
        for (int row = 0; row < grid->rows; row++) {
            struct cell *cell = &grid->cells[row * grid->columns + c];
            if (cell->type != CELL_REAL)
                continue;

            free(cell->text);
            cell->text = text_format("%.*f", decimals, cell->number);
        }
    }
}

struct replacement {
    const char *from, *to;
};

static void add_replaced(struct text *out, const char *text, const struct replacement *table)
{
    text_append(out, "%s", "");
    while (*text) {
        const struct replacement *own = table;
        while (own->from && !text_starts_with(text, own->from))
            own++;
        if (own->from)
            text_append(out, "%s", own->to);
        else
            text_append(out, "%c", *text);
        text += own->from ? strlen(own->from) : 1;
    }
}

static void add_markdown(struct text *out, const char *text)
{
    for (; *text; text++)
        text_append(out, "%s%c", strchr("\\`*_[]<>|&~$#!", *text) ? "\\" : "", *text);
}

/* For any font encoding, and no package. Braces also keep '[' and '*' from a row's end before. */
static void add_latex(struct text *out, const char *text)
{
    // clang-format off
    static const struct replacement table[] = {
        {"\\", "\\textbackslash{}"}, {"{", "\\{"}, {"}", "\\}"}, {"$", "\\$"}, {"&", "\\&"},
        {"#", "\\#"}, {"_", "\\_"}, {"%", "\\%"}, {"^", "\\textasciicircum{}"},
        {"~", "\\textasciitilde{}"}, {"<", "\\textless{}"}, {">", "\\textgreater{}"},
        {"|", "\\textbar{}"}, {"\"", "\\texttt{\\char34}"}, {"`", "\\textasciigrave{}"},
        {"'", "\\textquotesingle{}"}, {"[", "{[}"}, {"*", "{*}"}, {"---", "-{}-{}-{}"},
        {"--", "-{}-{}"}, {",,", ",{},{}"}, {"×", "$\\times$"}, {0}};
    // clang-format on
    add_replaced(out, text, table);
}

void format_html_text(struct text *page, const char *text)
{
    static const struct replacement table[] = {{"&", "&amp;"},   {"<", "&lt;"},  {">", "&gt;"},
                                               {"\"", "&quot;"}, {"'", "&#39;"}, {0}};
    add_replaced(page, text, table);
}

struct syntax {
    const char *row_start, *between, *row_end;
    const char *cell_start[2], *cell_end; /* for text, and for a column of numbers */
    void (*add_text)(struct text *out, const char *text);
};

/* The heading is row -1. */
static void add_rows(struct text *out, const struct grid *grid, int first, int end,
                     struct syntax syntax)
{
    bool *numeric = NEW(bool, grid->columns);
    for (int c = 0; c < grid->columns; c++)
        numeric[c] = is_numeric(grid, c);
    for (int row = first; row < end; row++) {
        for (int c = 0; c < grid->columns; c++) {
            struct cell cell =
                row < 0 ? (struct cell){CELL_TEXT, grid->names[c]} : *grid_at(grid, row, c);
            text_append(out, "%s%s", c ? syntax.between : syntax.row_start,
                        syntax.cell_start[numeric[c]]);
            if (cell.type == CELL_TEXT)
                syntax.add_text(out, cell.text);
            text_append(out, "%s%s", cell.type == CELL_TEXT ? "" : cell.text, syntax.cell_end);
        }
        text_append(out, "%s\n", syntax.row_end);
    }
    free(numeric);
}

char *format_csv(const struct grid *grid)
{
    struct text out = {0};
    add_rows(&out, grid, -1, grid->rows,
             (struct syntax){.row_start = "",
                             .between = ",",
                             .row_end = "",
                             .cell_start = {"", ""},
                             .cell_end = "",
                             .add_text = csv_add_text});
    return out.chars;
}

char *format_aligned(struct grid *grid, const char *caption)
{
    struct text_table table = {.columns = grid->columns};
    struct text alignment = {0};
    round_reals(grid);
    for (int c = 0; c < grid->columns; c++) {
        table_add(&table, "%s", grid->names[c]);
        text_append(&alignment, "%c", is_numeric(grid, c) ? 'r' : 'l');
    }
    for (int i = 0; i < grid->rows * grid->columns; i++)
        table_add(&table, "%s", grid->cells[i].text);
    char *lines = table_finish(&table, alignment.chars);
    char *out = text_format("%s\n%s\n", lines, caption);
    free(lines);
    free(alignment.chars);
    return out;
}

char *format_markdown(struct grid *grid, const char *caption)
{
    static const struct syntax syntax = {.row_start = "| ",
                                         .between = " | ",
                                         .row_end = " |",
                                         .cell_start = {"", ""},
                                         .cell_end = "",
                                         .add_text = add_markdown};
    struct text out = {0};
    round_reals(grid);
    add_rows(&out, grid, -1, 0, syntax);
    for (int c = 0; c < grid->columns; c++)
        text_append(&out, "|---%s", is_numeric(grid, c) ? ":" : "");
    text_append(&out, "|\n");
    add_rows(&out, grid, 0, grid->rows, syntax);
    text_append(&out, "\nTable: ");
    add_markdown(&out, caption);
    text_append(&out, "\n");
    return out.chars;
}

char *format_latex(struct grid *grid, const char *caption)
{
    static const struct syntax syntax = {.row_start = "",
                                         .between = " & ",
                                         .row_end = " \\\\",
                                         .cell_start = {"", ""},
                                         .cell_end = "",
                                         .add_text = add_latex};
    struct text out = {0};
    round_reals(grid);
    text_append(&out, "%% \\caption{");
    add_latex(&out, caption);
    text_append(&out, "}\n\\begin{tabular}{");
    for (int c = 0; c < grid->columns; c++)
        text_append(&out, "%c", is_numeric(grid, c) ? 'r' : 'l');
    text_append(&out, "}\n\\hline\n");
    add_rows(&out, grid, -1, 0, syntax);
    text_append(&out, "\\hline\n");
    add_rows(&out, grid, 0, grid->rows, syntax);
    text_append(&out, "\\hline\n\\end{tabular}\n");
    return out.chars;
}

char *format_html(struct grid *grid, const char *caption)
{
    static const struct syntax head = {.row_start = "<tr>",
                                       .between = "",
                                       .row_end = "</tr>",
                                       .cell_start = {"<th>", "<th class=n>"},
                                       .cell_end = "</th>",
                                       .add_text = format_html_text};
    static const struct syntax body = {.row_start = "<tr>",
                                       .between = "",
                                       .row_end = "</tr>",
                                       .cell_start = {"<td>", "<td class=n>"},
                                       .cell_end = "</td>",
                                       .add_text = format_html_text};
    struct text out = {0};
    round_reals(grid);
    text_append(&out, "<p>");
    format_html_text(&out, caption);
    text_append(&out, "</p>\n<div class=table><table>\n<thead>");
    add_rows(&out, grid, -1, 0, head);
    text_append(&out, "</thead>\n<tbody>\n");
    add_rows(&out, grid, 0, grid->rows, body);
    text_append(&out, "</tbody></table></div>\n");
    return out.chars;
}
