/* From a figure's query to its files. */
#include "base/file.h"
#include "base/numbers.h"
#include "plots/formats.h"
#include "plots/gnuplot.h"
#include "plots/output.h"
#include "plots/private.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char *const picture_endings[] = {"pdf", "svg", "png"};

enum { FORMAT_COUNT = COUNT_OF(picture_endings) };

static struct file_path path_in(const char *folder, const char *name, const char *ending)
{
    char *file = text_format("%s.%s", name, ending);
    struct file_path path = file_within(folder, file);
    free(file);
    return path;
}

static bool draw_in(const char *folder, struct plotter *plotter, const char *name,
                    struct file_bytes pictures[FORMAT_COUNT], struct error *err)
{
    struct file_path script = path_in(folder, name, "gp");
    bool ok = file_write(path_in(folder, name, "csv").text, output_find(plotter, name, "csv").data,
                         err) &&
              file_write(script.text, output_find(plotter, name, "gp").data, err) &&
              gnuplot_run(folder, file_name(script.text), &plotter->lacks_gnuplot, err);
    for (int i = 0; ok && !plotter->lacks_gnuplot && i < FORMAT_COUNT; i++) {
        struct file_path path = path_in(folder, name, picture_endings[i]);
        if (text_has_word(plotter->request->formats, picture_endings[i]))
            ok = file_size(path.text) > 0
                     ? file_read(path.text, GIB, &pictures[i], err)
                     : error_failed(err, "gnuplot wrote nothing to %s", file_name(path.text));
    }
    return ok;
}

static void remove_folder(const char *folder)
{
    struct file_list files = file_list(folder, "");
    for (int i = 0; i < files.count; i++)
        unlink(files.paths[i]);
    file_list_free(&files);
    rmdir(folder);
}

/* gnuplot overwrites whatever it finds, so it works in a folder of its own. Ctrl-C ends gnuplot at
 * once, and this process when that folder is gone. */
static bool draw_apart(struct plotter *plotter, const char *name,
                       struct file_bytes pictures[FORMAT_COUNT], struct error *err)
{
    const char *parent = plotter->request->folder;
    if (!file_make_folder(parent, err))
        return false;
    sigset_t held;
    sigset_t before;
    sigemptyset(&held);
    sigaddset(&held, SIGINT);
    sigprocmask(SIG_BLOCK, &held, &before);
    struct file_path folder = file_within(parent, ".hpf-plot-drawing-XXXXXX");
    bool ok =
        mkdtemp(folder.text) || error_input(err, "cannot write in %s: %s", parent, strerror(errno));
    if (ok) {
        ok = draw_in(folder.text, plotter, name, pictures, err);
        remove_folder(folder.text);
    }
    sigprocmask(SIG_SETMASK, &before, NULL);
    return ok;
}

/* A picture of older data must not stay beside the new data, so every format gets an output. */
static bool make_files(struct plotter *plotter, const struct exhibit *figure,
                       const struct result *result, struct error *err)
{
    struct file_bytes pictures[FORMAT_COUNT] = {{0}};
    output_add_text(plotter, figure->name, "csv", format_csv(&result->rows));
    output_add_text(plotter, figure->name, "gp", script_compose(plotter->request, figure, result));
    bool ok = draw_apart(plotter, figure->name, pictures, err);
    for (int i = 0; i < FORMAT_COUNT; i++)
        output_add(plotter, figure->name, picture_endings[i], pictures[i]);
    return ok;
}

static void replace_in(struct grid *grid, struct fonts *fonts, struct text *missing)
{
    for (int i = 0; i < grid->rows * grid->columns; i++)
        fonts_replace_missing(fonts, grid->cells[i].text, missing);
}

static void replace_missing_glyphs(struct plotter *plotter, struct result *result)
{
    struct text missing = {0};
    replace_in(&result->caption, &plotter->fonts, &missing);
    replace_in(&result->legend, &plotter->fonts, &missing);
    for (int i = 0; i < result->variables.count; i++)
        replace_in(&result->variables.items[i], &plotter->fonts, &missing);
    if (missing.chars)
        progress_advise(
            plotter->progress, "no_font",
            "Note: no font here has %s, so figures show '?' for each. Install one, such "
            "as Noto",
            missing.chars);
    free(missing.chars);
}

/* NAME.csv, NAME.gp and the pictures, unless the databases do not support it. */
static bool make_figure(struct plotter *plotter, const struct exhibit *figure, bool *drawn,
                        struct error *err)
{
    struct result result;
    bool ok = result_compute(plotter, figure, &result, err);
    *drawn = ok && result.rows.rows > 0;
    if (*drawn && !text_equal(plotter->request->formats, "svg"))
        replace_missing_glyphs(plotter, &result);
    if (*drawn)
        ok = make_files(plotter, figure, &result, err);
    result_free(&result);
    return ok;
}

static bool draw_all(struct plotter *plotter, struct error *err)
{
    bool *drawn = NULL;
    bool ok = true;
    for (int count = 0; ok && plot_figures[count].name;) {
        const struct exhibit *figure = &plot_figures[count];
        bool *own = APPEND(drawn, count);
        ok = make_figure(plotter, figure, own, err);
        if (ok && !*own)
            progress_advise(plotter->progress, figure->code, "Skipped %s. It needs %s",
                            figure->name, figure->needs);
    }
    ok = ok && page_make(plotter, drawn, err);
    free(drawn);
    return ok;
}

bool plot_draw(struct plotter *plotter, const struct exhibit *const *figures, int count,
               struct error *err)
{
    bool ok = count || draw_all(plotter, err);
    for (int i = 0; ok && i < count; i++) {
        bool drawn = false;
        ok = make_figure(plotter, figures[i], &drawn, err) &&
             (drawn || plot_refuse(plotter, figures[i], err));
    }
    /* The data and scripts are of use even where gnuplot has failed. */
    struct error later;
    ok = output_publish(plotter, ok ? err : &later) && ok;
    if (ok && plotter->lacks_gnuplot)
        return error_failed(err,
                            "gnuplot is not installed (apt install gnuplot-nox, or conda install "
                            "-c conda-forge gnuplot). The data and scripts are in %s, and "
                            "'gnuplot NAME.gp' draws each figure, on any machine",
                            plotter->request->folder);
    return ok;
}
