#include "base/embed.h"
#include "base/file.h"
#include "plots/gnuplot.h"
#include "plots/plots.h"

#include <stdlib.h>

EMBED_TEXT(speedup_sql, "plots/speedup.sql");
EMBED_TEXT(speedup_gp, "plots/speedup.gp");

/* The query ends in the baseline, the batch and the model. Only the last comes from the user, and
 * it stays out of the CSV. */
enum { HEADING_COLUMNS = 3 };

struct figure {
    struct text csv, script;
};

static void add_line(struct text *csv, int count, const char *const *cells)
{
    for (int i = 0; i < count; i++)
        text_append(csv, "%s%s", cells[i] ? cells[i] : "", i + 1 < count ? "," : "\n");
}

static void add_row(void *context, int columns, const char *const *names, const char *const *values)
{
    struct figure *figure = context;
    const char *const *heading = values + columns - HEADING_COLUMNS;
    if (!figure->csv.chars) {
        add_line(&figure->csv, columns - 1, names);
        char *title = text_format("%s, batch %s", heading[2], heading[1]);
        text_append(&figure->script, "heading = ");
        gnuplot_quote(&figure->script, title);
        text_append(&figure->script, "\nbaseline = ");
        gnuplot_quote(&figure->script, heading[0]);
        text_append(&figure->script, "\n\n%s", speedup_gp);
        free(title);
    }
    add_line(&figure->csv, columns - 1, values);
}

static bool write_into(const char *folder, const char *name, const char *text, struct error *err)
{
    char *path = text_format("%s/%s", folder, name);
    bool ok = file_write(path, text, err);
    free(path);
    return ok;
}

bool plot_speedup(struct database *db, int64_t plan_id, const char *folder, struct error *err)
{
    struct figure figure = {0};
    database_visit(db, speedup_sql, plan_id, add_row, &figure);
    bool ok = database_check(db, err);
    if (ok && !figure.csv.chars)
        ok = error_input(
            err, "plan %lld is oversubscribed and has no baselines, so there is no speed to draw",
            (long long)plan_id);
    ok = ok && file_make_folder(folder, err) &&
         write_into(folder, "speedup.csv", figure.csv.chars, err) &&
         write_into(folder, "speedup.gp", figure.script.chars, err) &&
         gnuplot_run(folder, "speedup.gp", err);
    free(figure.csv.chars);
    free(figure.script.chars);
    return ok;
}
