#include "plots/private.h"

#include <stdlib.h>

/* A process for each kind of evidence and a thread for each partition. Times are microseconds. */
static const char query[] =
    "WITH latest AS (SELECT run_id, iif(oversubscribed, ' (oversubscribed)', '') AS remark "
    "  FROM trial WHERE design = (SELECT id FROM focus) AND traced ORDER BY run_id DESC LIMIT 1), "
    "shown AS (SELECT *, 1 + (run_id IS NOT NULL) AS pid FROM traces LEFT JOIN latest "
    "  USING (run_id) WHERE plan_id = (SELECT plan_id FROM focus) AND "
    "  (run_id IS NULL OR remark IS NOT NULL)) "
    "SELECT DISTINCT json_object('ph', 'M', 'name', 'process_name', 'pid', pid, 'args', "
    "  json_object('name', evidence || ': plan ' || plan_id || "
    "  coalesce(', run ' || run_id || remark, ''))) FROM shown "
    "UNION ALL SELECT DISTINCT json_object('ph', 'M', 'name', 'thread_name', 'pid', pid, "
    "  'tid', partition, 'args', json_object('name', 'partition ' || partition)) FROM shown "
    "UNION ALL SELECT json_object('ph', 'X', 'name', action, 'cat', evidence, 'pid', pid, "
    "  'tid', partition, 'ts', 1e6 * start_s, 'dur', 1e6 * (end_s - start_s), "
    "  'args', json_object('chunk', chunk, 'micro_batch', micro_batch)) FROM shown";

bool plot_chrome_trace(struct plotter *plotter, const char *path, struct error *err)
{
    struct grid events = workspace_query(plotter->db, query);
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
