/* Composes the gnuplot script that draws one figure from its CSV file alone. gnuplot cannot measure
 * text, so the caption is broken into lines and the legend laid out here, in points. */
#include "base/numbers.h"
#include "plots/gnuplot.h"
#include "plots/lines.h"
#include "plots/private.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static const double margin_pt = 2, entry_gap_pt = 6, legend_size_pt = 7;

static const struct {
    const char *role;
    double size_pt;
} caption_roles[] = {{"heading", 8.5}, {"setting", 7}, {"note", 6.5}};

/* The columns are the narrower of ACM's and IEEE's, so that a figure fits both unscaled. */
bool plot_parse_width(const char *text, double *width_pt)
{
    static const struct {
        const char *name;
        double points;
    } units[] = {{"in", 72}, {"cm", 72 / 2.54}, {"mm", 72 / 25.4}, {"pt", 1}};
    *width_pt = text_equal(text, "one") ? 240 : text_equal(text, "two") ? 504 : 0;
    char *unit = NULL;
    double length = strtod(text, &unit);
    for (int i = 0; i < COUNT_OF(units); i++)
        if (text_equal(unit, units[i].name))
            *width_pt = length * units[i].points;
    return *width_pt >= 3 * 72 && *width_pt <= 20 * 72;
}

/* The items of a gnuplot array. */
struct list {
    struct text items;
    int count;
};

static struct text *next_item(struct list *list)
{
    text_append(&list->items, "%s", list->count++ ? ", " : "");
    return &list->items;
}

/* An array cannot be empty, so scripts go by NAME_count. It frees the list. */
static void add_array(struct text *script, const char *name, struct list *list)
{
    text_append(script, "%s_count = %d\narray %s[%d] = [%s]\n", name, list->count, name,
                MAX(list->count, 1), list->count ? list->items.chars : "0");
    free(list->items.chars);
    *list = (struct list){0};
}

static void add_value(struct text *script, const struct cell *cell)
{
    bool looks_whole = cell->type == CELL_REAL && !strpbrk(cell->text, ".e");
    if (cell->type == CELL_TEXT)
        gnuplot_quote(script, cell->text);
    else
        text_append(script, "%s%s", cell->type == CELL_NULL ? "NaN" : cell->text,
                    looks_whole ? ".0" : "");
}

static void add_column(struct text *script, const char *name, const struct grid *grid, int column)
{
    struct list list = {0};
    for (int row = 0; row < grid->rows; row++)
        add_value(next_item(&list), grid_at(grid, row, column));
    add_array(script, name, &list);
}

/* A column NAME gives a variable, and a column NAME[] an array. */
static void add_variables(struct text *script, const struct grid *grid)
{
    for (int c = 0; c < grid->columns; c++) {
        char *name = text_format("%.*s", (int)strcspn(grid->names[c], "["), grid->names[c]);
        if (text_ends_with(grid->names[c], "[]")) {
            add_column(script, name, grid, c);
        } else if (grid->rows) {
            text_append(script, "%s = ", name);
            add_value(script, grid_at(grid, 0, c));
            text_append(script, "\n");
        }
        free(name);
    }
}

static void add_caption(struct text *script, const struct grid *caption, double room_pt)
{
    for (int r = 0; r < COUNT_OF(caption_roles); r++) {
        struct list lines = {0};
        for (int row = 0; row < caption->rows; row++) {
            if (!text_equal(grid_at(caption, row, 0)->text, caption_roles[r].role))
                continue;
            const char *rest = grid_at(caption, row, 1)->text;
            struct room room = lines_best_room(rest, room_pt / caption_roles[r].size_pt);
            while (*rest) {
                double width = 0;
                char *line = lines_take(&rest, room, &width);
                gnuplot_quote(next_item(&lines), line);
                free(line);
            }
        }
        text_append(script, "%s_size = %g\n", caption_roles[r].role, caption_roles[r].size_pt);
        add_array(script, caption_roles[r].role, &lines);
    }
}

enum { MOST_LEGEND_COLUMNS = 8 };

/* Lines need a longer sample than boxes and marks. */
static double sample_width_pt(const struct grid *legend)
{
    enum { LINE_COLUMN = 3 };
    for (int i = 0; i < legend->rows; i++)
        if (*grid_at(legend, i, LINE_COLUMN)->text)
            return 20;
    return 12;
}

/* As many columns as fit, each as wide as its widest entry. `starts` gets where they begin. */
static int place_columns(const struct grid *legend, double room_pt, double *starts)
{
    for (int columns = MOST_LEGEND_COLUMNS; columns > 1; columns--) {
        double end_pt = 0;
        for (int c = 0; c < columns && c < legend->rows; c++) {
            double widest = 0;
            for (int i = c; i < legend->rows; i += columns) {
                const char *rest = grid_at(legend, i, 0)->text;
                double width = 0;
                free(lines_take(&rest, (struct room){INFINITY}, &width));
                widest = MAX(widest, width);
            }
            starts[c] = end_pt;
            end_pt += sample_width_pt(legend) + widest * legend_size_pt + entry_gap_pt;
        }
        if (end_pt <= room_pt + entry_gap_pt)
            return columns;
    }
    return 1;
}

/* A label that is wider than the figure takes several rows. */
static void add_legend(struct text *script, const struct grid *legend, double room_pt)
{
    double sample_pt = sample_width_pt(legend);
    struct room room = {(room_pt - sample_pt) / legend_size_pt};
    double starts[MOST_LEGEND_COLUMNS] = {0};
    int columns = place_columns(legend, room_pt, starts);
    struct list xs = {0};
    struct list rows = {0};
    struct list texts = {0};
    struct list entries = {0};
    int row = 0;
    for (int i = 0; i < legend->rows; i++) {
        const char *rest = grid_at(legend, i, 0)->text;
        for (bool first = true; first || *rest; first = false) {
            double width = 0;
            char *line = lines_take(&rest, room, &width);
            row += !first || i % columns == 0;
            text_append(next_item(&xs), "%.1f", margin_pt + starts[i % columns]);
            text_append(next_item(&rows), "%d", row);
            text_append(next_item(&entries), "%d", first ? i + 1 : 0);
            gnuplot_quote(next_item(&texts), line);
            free(line);
        }
    }
    text_append(script, "key_size = %g\nkey_sample = %g\nkey_rows = %d\n", legend_size_pt,
                sample_pt, row);
    add_array(script, "key_text", &texts);
    add_array(script, "key_x", &xs);
    add_array(script, "key_row", &rows);
    add_array(script, "key_series", &entries);
    for (int c = 1; c < legend->columns; c++)
        add_column(script, legend->names[c], legend, c);
}

char *script_compose(const struct plot_request *request, const struct exhibit *figure,
                     const struct result *result)
{
    struct text script = {0};
    const char *name = figure->name;
    text_append(&script, "# %s: %s.\n# 'gnuplot %s.gp' draws it again from %s.csv.\n#\n", name,
                figure->about, name, name);
    /* A backslash at the very end would join the next line to the comment. */
    for (int i = 0; i < result->record.rows; i++) {
        const char *line = result->record.cells[i].text;
        text_append(&script, "# %s%s\n", line, text_ends_with(line, "\\") ? " #" : "");
    }
    text_append(&script,
                "\nset encoding utf8\nname = '%s'\nformats = '%s'\n\n"
                "# Lengths are in points.\nwidth = %.1f\nmargin = %.1f\n",
                name, request->formats, request->width_pt, margin_pt);
    double room_pt = request->width_pt - 2 * margin_pt;
    add_caption(&script, &result->caption, room_pt);
    text_append(&script, "\n# The legend, and the look of each series in the data.\n");
    add_legend(&script, &result->legend, room_pt);
    text_append(&script, "\n");
    for (int i = 0; i < result->variables.count; i++)
        add_variables(&script, &result->variables.items[i]);
    text_append(&script, "\n");
    catalog_expand(&script, "load 'style.gp'", 0);
    text_append(&script, "\ndo for [format in formats] {\n    reset\n    eval defaults\n");
    catalog_expand(&script, figure->drawing, 4);
    text_append(&script, "    unset output\n}\n");
    return script.chars;
}
