/* Figures and exports. They only read the database. */
#pragma once

#include "db/database.h"

/* Writes speedup.csv and speedup.gp into `folder`, and has gnuplot draw them. */
bool plot_speedup(struct database *db, int64_t plan_id, const char *folder, struct error *err);

/* The plan's simulated trace and its latest measured one, in Chrome's trace format. */
bool plot_chrome_trace(struct database *db, int64_t plan_id, const char *path, struct error *err);
