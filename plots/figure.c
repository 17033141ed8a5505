/* From a figure's query to its files. */
#include "base/file.h"
#include "plots/fonts.h"
#include "plots/formats.h"
#include "plots/gnuplot.h"
#include "plots/private.h"

#include <stdlib.h>
#include <unistd.h>

static const char *const picture_endings[] = {"pdf", "svg", "png"};

static bool write_file(struct plotter *plotter, const char *name, const char *ending, char *text,
                       struct error *err)
{
    char *path = output_path(plotter, name, ending);
    bool ok = output_write(plotter, path, text, err);
    free(path);
    free(text);
    return ok;
}

/* A picture of older data must not stay beside the new data, whether or not it is drawn again. */
static bool remove_pictures(struct plotter *plotter, const char *name, struct error *err)
{
    bool ok = true;
    for (int i = 0; ok && i < COUNT_OF(picture_endings); i++) {
        char *path = output_path(plotter, name, picture_endings[i]);
        ok = output_check(plotter, path, err);
        if (ok)
            unlink(path);
        free(path);
    }
    return ok;
}

static bool draw_pictures(struct plotter *plotter, const char *name, struct error *err)
{
    char *script = text_format("%s.gp", name);
    bool ok = gnuplot_run(plotter->request->folder, script, &plotter->lacks_gnuplot, err);
    free(script);
    for (int i = 0; ok && !plotter->lacks_gnuplot && i < COUNT_OF(picture_endings); i++) {
        if (!text_has_word(plotter->request->formats, picture_endings[i]))
            continue;
        char *path = output_path(plotter, name, picture_endings[i]);
        ok = file_size(path) > 0 || error_failed(err, "gnuplot wrote nothing to %s", path);
        text_append(&plotter->written, "%s\n", path);
        free(path);
    }
    return ok;
}

static void replace_in(struct grid *grid, struct names *known, struct text *missing)
{
    for (int i = 0; i < grid->rows * grid->columns; i++)
        fonts_replace_missing(grid->cells[i].text, known, missing);
}

static void replace_missing_glyphs(struct plotter *plotter, struct result *result)
{
    struct text missing = {0};
    replace_in(&result->caption, &plotter->glyphs, &missing);
    replace_in(&result->legend, &plotter->glyphs, &missing);
    for (int i = 0; i < result->variables.count; i++)
        replace_in(&result->variables.items[i], &plotter->glyphs, &missing);
    if (missing.chars)
        progress_note(plotter->progress,
                      "Note: no font here has %s, so figures show '?' for each. Install one, such "
                      "as Noto, or use --format svg, which leaves the fonts to the viewer.",
                      missing.chars);
    free(missing.chars);
}

bool plot_figure(struct plotter *plotter, const struct exhibit *figure, bool *drawn,
                 struct error *err)
{
    const char *name = figure->name;
    struct result result;
    bool ok = result_compute(plotter, figure, &result, err);
    *drawn = ok && result.rows.rows > 0;
    if (*drawn && !text_equal(plotter->request->formats, "svg"))
        replace_missing_glyphs(plotter, &result);
    if (*drawn)
        ok = file_make_folder(plotter->request->folder, err) &&
             write_file(plotter, name, "csv", format_csv(&result.rows), err) &&
             write_file(plotter, name, "gp", script_compose(plotter->request, figure, &result),
                        err) &&
             remove_pictures(plotter, name, err) && draw_pictures(plotter, name, err);
    result_free(&result);
    return ok;
}
