/* Puts the measurements of other frameworks into the worksheet. */
#include "base/measurements.h"
#include "plots/private.h"

#include <stdlib.h>

static void add_row(struct database *db, const char *name, const struct measured_throughput *row)
{
    const double values[] = {row->cores, row->nodes, row->batch, row->micro_batches,
                             row->samples_per_s};
    struct phrase numbers[COUNT_OF(values)];
    const char *cells[COUNT_OF(values) + 1] = {name};
    for (int i = 0; i < COUNT_OF(values); i++) {
        snprintf(numbers[i].text, sizeof numbers[i].text, "%.17g", values[i]);
        cells[i + 1] = values[i] > 0 ? numbers[i].text : NULL;
    }
    worksheet_insert(db, "INSERT INTO peer VALUES (?, ?, ?, ?, ?, ?)", cells, COUNT_OF(cells));
}

bool peer_read(struct database *db, const struct plot_input *peer, struct error *err)
{
    struct measured_throughput *rows = NULL;
    int count = 0;
    bool ok = measurements_read(peer->path, &rows, &count, err);
    for (int i = 0; ok && i < count; i++)
        add_row(db, peer->name, &rows[i]);
    worksheet_insert(db, "INSERT INTO peer_file VALUES (?, ?)",
                     (const char *[]){peer->name, peer->path}, 2);
    free(rows);
    return ok;
}
