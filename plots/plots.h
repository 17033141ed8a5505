/* Figures, tables and exports. They only read the databases. docs/figures.md describes them. */
#pragma once

#include "base/names.h"
#include "base/progress.h"
#include "base/text.h"
#include "db/worksheet.h"
#include "plots/fonts.h"

/* A database, or a CSV file of a peer's measurements. */
struct plot_input {
    const char *name; /* in legends; NULL to take the file's */
    const char *path;
    int64_t plan_id; /* the plan that the figures are about; 0 for the default */
};

/* A text that is NULL leaves the choice to the figure. */
struct plot_request {
    const struct plot_input *databases, *peers;
    int database_count, peer_count;
    const char *axis, *baseline, *evidence, *strategies, *version, *title;
    double width_pt;
    const char *formats; /* among pdf, svg and png, with spaces between */
    const char *folder;
    const char *command; /* for the record */
};

/* "one" or "two" columns of a paper, or a length from 3 to 20 inches, in in, cm, mm or pt. */
bool plot_parse_width(const char *text, double *width_pt);

/* A figure or a table. */
struct exhibit {
    const char *name, *about;
    const char *query, *drawing; /* a table has no drawing */
    const char *needs, *code;    /* what it cannot do without, and the code of advice on that */
};

/* Each ends with an entry that has no name. */
extern const struct exhibit plot_figures[], plot_tables[];

struct plotter {
    const struct plot_request *request;
    struct progress *progress; /* for warnings, and with advice */
    struct database *db;       /* a worksheet, with the first database attached */
    struct names warned;
    struct fonts fonts;
    bool lacks_gnuplot;
    struct plot_output *outputs; /* that wait for output_publish */
    int output_count;
    struct text written; /* the paths, a line each */
};

/* Close it whatever the result. */
bool plotter_open(struct plotter *plotter, const struct plot_request *request,
                  struct progress *progress, struct error *err);
void plotter_close(struct plotter *plotter);

/* Writes each figure's NAME.csv and NAME.gp into the request's folder, with what gnuplot draws from
 * them. With a count of zero, those are all that the databases support, and index.html. */
bool plot_draw(struct plotter *plotter, const struct exhibit *const *figures, int count,
               struct error *err);

/* What the exhibit cannot do without, and how to get that. The caller frees it. */
NEVER_NULL char *plot_needs(const struct plotter *plotter, const struct exhibit *exhibit);

/* Always false: says why the databases do not support it. */
bool plot_refuse(const struct plotter *plotter, const struct exhibit *exhibit, struct error *err);

/* `rows` is empty if the databases do not support the table. The caller frees both results. */
bool plot_table(struct plotter *plotter, const struct exhibit *table, struct grid *rows,
                char **caption, struct error *err);

/* The plan's simulated trace and its latest measured one, in Chrome's trace format. It replaces
 * only an earlier trace, or an empty file. */
bool plot_chrome_trace(struct plotter *plotter, const char *path, struct error *err);
