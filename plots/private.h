/* What the figures, the tables and the page share. */
#pragma once

#include "plots/plots.h"

/* What an exhibit's query gave. shared/setup.sql describes the tables that it comes from. */
struct result {
    struct grid rows;
    struct grids variables;
    struct grid caption; /* role, text */
    struct grid legend;  /* label, colour, shape, line, mark */
    struct grid record;  /* lines that say where the rows come from */
};

/* Also gives the query's warnings, each only once. Free the result either way. */
bool result_compute(struct plotter *plotter, const struct exhibit *exhibit, struct result *result,
                    struct error *err);
void result_free(struct result *result);

/* Appends a query or drawing, with the shared files in the place of the lines that name them:
 * `.read NAME.sql` and `load 'NAME.gp'`. Each line gets `indent` spaces. */
void catalog_expand(struct text *text, const char *source, int indent);

/* The caller frees it. */
char *script_compose(const struct plot_request *request, const struct exhibit *figure,
                     const struct result *result);

/* Makes index.html, with the tables and the figures that were drawn. `drawn` has an entry for
 * each of plot_figures. */
bool page_make(struct plotter *plotter, const bool *drawn, struct error *err);

/* Reads a peer's CSV file into the worksheet. */
bool peer_read(struct database *db, const struct plot_input *peer, struct error *err);
