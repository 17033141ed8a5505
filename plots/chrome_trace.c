#include "base/file.h"
#include "base/text.h"
#include "plots/plots.h"

#include <stdlib.h>

/* A process for each kind of evidence and a thread for each partition. Times are microseconds. */
static const char query[] =
    "WITH shown AS (SELECT *, 1 + (run_id IS NOT NULL) AS pid FROM traces WHERE plan_id = ?1 AND "
    "  (run_id IS NULL OR run_id = (SELECT max(run_id) FROM runs WHERE plan_id = ?1))) "
    "SELECT DISTINCT json_object('ph', 'M', 'name', 'process_name', 'pid', pid, 'args', "
    "json_object("
    "  'name', evidence || ': plan ' || plan_id || coalesce(', run ' || run_id, ''))) FROM shown "
    "UNION ALL SELECT DISTINCT json_object('ph', 'M', 'name', 'thread_name', 'pid', pid, "
    "  'tid', partition, 'args', json_object('name', 'partition ' || partition)) FROM shown "
    "UNION ALL SELECT json_object('ph', 'X', 'name', action, 'cat', evidence, 'pid', pid, "
    "  'tid', partition, 'ts', 1e6 * start_s, 'dur', 1e6 * (end_s - start_s), "
    "  'args', json_object('chunk', chunk, 'micro_batch', micro_batch)) FROM shown";

static void add_event(void *events, int columns, const char *const *names,
                      const char *const *values)
{
    (void)columns, (void)names;
    text_join(events, ",\n", values[0]);
}

bool plot_chrome_trace(struct database *db, int64_t plan_id, const char *path, struct error *err)
{
    struct text events = {0};
    database_visit(db, query, plan_id, add_event, &events);
    char *trace = text_format("{\"traceEvents\": [\n%s\n]}\n", events.chars ? events.chars : "");
    bool ok =
        database_check(db, err) && file_check_writable(path, err) && file_write(path, trace, err);
    free(events.chars);
    free(trace);
    return ok;
}
