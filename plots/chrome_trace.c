#include "base/embed.h"
#include "plots/private.h"

#include <stdlib.h>

EMBED_TEXT(chrome_trace_sql, "plots/chrome_trace.sql");

bool plot_chrome_trace(struct plotter *plotter, const char *path, struct error *err)
{
    struct text query = {0};
    catalog_expand(&query, chrome_trace_sql, 0);
    struct grid events = worksheet_query(plotter->db, query.chars);
    free(query.chars);
    struct text trace = {0};
    text_append(&trace, "{\"traceEvents\": [");
    for (int i = 0; i < events.rows; i++)
        text_append(&trace, "%s\n%s", i ? "," : "", events.cells[i].text);
    text_append(&trace, "\n]}\n");
    bool ok = database_check(plotter->db, err) && output_write(plotter, path, trace.chars, err);
    grid_free(&events);
    free(trace.chars);
    return ok;
}
