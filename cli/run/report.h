/* What hpf-run prints on standard output after benchmarks, and the JSON of any run. */
#pragma once

#include "cli/report.h"
#include "schedule/run.h"
#include "schedule/search.h"

/* A plan and its run, which is all zeros if it was not measured. */
struct measurement {
    struct plan plan;
    struct run run;
    int repeats; /* of a benchmark: how many runs this is the median of */
};

/* Of the first over the second, or 0 unless both exist and were measured fairly. */
double measurement_speedup(const struct measurement *own, const struct measurement *other);

/* `baselines` has an entry for each, which is NULL where there is none. `candidates` are
 * fastest first, and the first is the one that is compared. */
void report_benchmark(const struct measurement *candidates, int count,
                      const struct measurement *const *baselines, int batch, bool json);

struct all_row {
    struct measurement own;
    int batch;
    double speedup; /* over one core, or 0 */
    bool failed;
};
void report_all(const struct all_row *rows, int count, bool json);

void report_rerun(const struct measurement *now, const struct run *before, bool json);

/* A plan's keys, and those of its run if it has one. */
json_t *report_run_json(const struct measurement *measurement);
