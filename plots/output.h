/* The files of one command, held back until all are ready and then written together.
 *
 * A folder's hidden ledger has the checksum and name of every file that was written there. Only a
 * file that still matches a line of it is replaced or removed. Lines are only ever appended, so
 * several commands may share a folder. */
#pragma once

#include "base/file.h"
#include "plots/plots.h"

struct plot_output {
    char *name;              /* within the request's folder */
    struct file_bytes bytes; /* without data, it stands for an earlier file that is now stale */
};

/* NAME.ENDING. These take over the data. */
void output_add(struct plotter *plotter, const char *name, const char *ending,
                struct file_bytes bytes);
void output_add_text(struct plotter *plotter, const char *name, const char *ending, char *text);

/* Empty unless it was added. */
struct file_bytes output_find(const struct plotter *plotter, const char *name, const char *ending);

/* Fails if `path` cannot be written, or is an input or any other database. */
bool output_check(const struct plotter *plotter, const char *path, struct error *err);

/* Writes what was made into the request's folder. If that would replace a file which hpf-plot did
 * not write, or which the request reads, it fails and writes nothing. */
bool output_publish(struct plotter *plotter, struct error *err);

void output_free_all(struct plotter *plotter);
