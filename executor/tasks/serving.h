/* What the two files of the task that a caller drives share. docs/architecture.md lists its orders.
 */
#pragma once

#include "base/file.h"
#include "executor/tasks/fitting.h"
#include "executor/tasks/orders.h"

/* The run's own data set, and those that orders open. */
enum { SERVED_FEEDS = 3 };

struct serving {
    struct fitting fitting; /* only its inputs and trainer, unless the task trains */
    struct training training;
    enum data_use use;
    struct orders orders;
    struct feed *feeds[SERVED_FEEDS];
};

/* Orders name files from their own folder. */
static inline struct file_path serving_path(const struct serving *task, const char *name)
{
    return file_within(task->orders.folder, name);
}

/* The order "run". An answer is due even if it fails, for the batches that were complete. */
bool serving_run(struct serving *task, const json_t *order, json_t *answer, struct error *err);
