/* One HTML file with the plan, the figures and the tables. It has no script, and loads nothing. */
#include "base/embed.h"
#include "base/file.h"
#include "base/numbers.h"
#include "base/process.h"
#include "plots/formats.h"
#include "plots/output.h"
#include "plots/private.h"

#include <ctype.h>
#include <stdlib.h>

EMBED_TEXT(page_css, "plots/page.css");

/* Beyond these an SVG slows the browser, and a table is folded away. */
static const size_t most_svg_bytes = MIB;
enum { MOST_OPEN_ROWS = 40 };

/* The first table is the page's lead, and the figures follow the first few. */
enum { TABLES_BEFORE_FIGURES = 3 };

static void add_base64(struct text *page, const struct file_bytes *bytes)
{
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    for (size_t at = 0; at < bytes->size; at += 3) {
        size_t count = MIN(bytes->size - at, 3);
        unsigned bits = 0;
        for (size_t i = 0; i < count; i++)
            bits |= (unsigned)(unsigned char)bytes->data[at + i] << (16 - 8 * i);
        char four[] = "====";
        for (size_t i = 0; i <= count; i++)
            four[i] = digits[bits >> (18 - 6 * i) & 63];
        text_append(page, "%s", four);
    }
}

static void add_element(struct text *page, const char *tag, const char *text)
{
    text_append(page, "<%s>", tag);
    format_html_text(page, text);
    text_append(page, "</%s>\n", tag);
}

static void add_figure(struct text *page, const struct plotter *plotter,
                       const struct exhibit *figure)
{
    struct file_bytes svg = output_find(plotter, figure->name, "svg");
    struct file_bytes png = output_find(plotter, figure->name, "png");
    bool vector = svg.data && (svg.size <= most_svg_bytes || !png.data);
    struct file_bytes bytes = vector ? svg : png;
    text_append(page, "<figure><figcaption><b>%s</b>: ", figure->name);
    format_html_text(page, figure->about);
    text_append(page, "</figcaption>\n");
    if (bytes.data) {
        text_append(page, "<img alt=\"%s\" src=\"data:image/%s;base64,", figure->name,
                    vector ? "svg+xml" : "png");
        add_base64(page, &bytes);
        text_append(page, "\">\n");
    } else {
        text_append(page, "<p>No SVG or PNG was drawn. The data is in %s.csv.</p>\n", figure->name);
    }
    text_append(page, "</figure>\n");
}

static void add_figures(struct text *page, const struct plotter *plotter, const bool *drawn)
{
    const double screen_scale = 1.5;
    text_append(page, "<h2>Figures</h2>\n<div class=figures style=\"--width: %.0fpt\">\n",
                screen_scale * plotter->request->width_pt);
    for (int i = 0; plot_figures[i].name; i++)
        if (drawn[i])
            add_figure(page, plotter, &plot_figures[i]);
    text_append(page, "</div>\n<ul class=skipped>\n");
    for (int i = 0; plot_figures[i].name; i++) {
        char *needs = plot_needs(plotter, &plot_figures[i]);
        char *reason = text_format("Not drawn: %s. It needs %s", plot_figures[i].name, needs);
        if (!drawn[i])
            add_element(page, "li", reason);
        free(reason);
        free(needs);
    }
    text_append(page, "</ul>\n");
}

static bool add_table(struct text *page, struct plotter *plotter, const struct exhibit *table,
                      struct error *err)
{
    struct grid rows;
    char *caption = NULL;
    bool ok = plot_table(plotter, table, &rows, &caption, err);
    if (ok && rows.rows) {
        char *html = format_html(&rows, caption);
        text_append(page, "<details%s><summary><h2>%c", rows.rows > MOST_OPEN_ROWS ? "" : " open",
                    toupper((unsigned char)*table->about));
        format_html_text(page, table->about + 1);
        text_append(page, "</h2></summary>\n%s</details>\n", html);
        free(html);
    }
    grid_free(&rows);
    free(caption);
    return ok;
}

static bool add_lead(struct text *page, struct plotter *plotter, struct error *err)
{
    struct grid rows;
    char *caption = NULL;
    bool ok = plot_table(plotter, plot_tables, &rows, &caption, err);
    for (int row = 0; ok && row < rows.rows; row++) {
        text_append(page, "<p class=lead>");
        format_html_text(page, grid_at(&rows, row, 0)->text);
        text_append(page, "</p>\n");
    }
    grid_free(&rows);
    free(caption);
    return ok;
}

bool page_make(struct plotter *plotter, const bool *drawn, struct error *err)
{
    struct grid facts = worksheet_query(
        plotter->db, "SELECT coalesce(nullif(title, ''), model || ' on ' || machine), "
                     "option.command FROM focus, option");
    if (!database_check(plotter->db, err)) {
        grid_free(&facts);
        return false;
    }
    struct text page = {0};
    text_append(&page, "<!DOCTYPE html>\n<html lang=en>\n<meta charset=utf-8>\n"
                       "<meta name=viewport content=\"width=device-width, initial-scale=1\">\n"
                       "<meta http-equiv=Content-Security-Policy content=\"default-src 'none'; "
                       "img-src data:; style-src 'unsafe-inline'\">\n");
    add_element(&page, "title", facts.cells[0].text);
    text_append(&page, "<style>\n%s</style>\n", page_css);
    add_element(&page, "h1", facts.cells[0].text);
    bool ok = add_lead(&page, plotter, err);
    for (int i = 1; ok && plot_tables[i].name; i++) {
        if (i == TABLES_BEFORE_FIGURES)
            add_figures(&page, plotter, drawn);
        ok = add_table(&page, plotter, &plot_tables[i], err);
    }
    text_append(&page, "<footer>Made by hpf %s with ", HPF_VERSION);
    add_element(&page, "code", facts.cells[1].text);
    text_append(&page, "</footer>\n</html>\n");
    if (ok)
        output_add_text(plotter, "index", "html", page.chars);
    else
        free(page.chars);
    grid_free(&facts);
    return ok;
}
