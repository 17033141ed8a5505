/* Results on standard output, as text or as JSON. */
#pragma once

#include "base/json.h"
#include "model/keras/keras.h"
#include "schedule/run.h"
#include "schedule/search.h"

void report_summary(const struct keras_model *model, bool json);
void report_search(const struct graph *graph, const struct search *search,
                   const struct search_result *result, bool json);

/* What a study's table says of one search and its chosen plan. */
struct study_row {
    int64_t plan_id;
    int hosts, cores, batch;
    char strategy[8];
    struct layout layout;
    double step_s;
    size_t peak_bytes;
};

struct study_row report_study_row(const struct search *search, const struct plan *chosen);
void report_study(const struct study_row *rows, int count);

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

void report_repeat(const struct measurement *now, const struct run *before, bool json);

/* The keys that every object about a plan has. */
json_t *report_plan_json(const struct plan *plan);

/* Adds those of its run, if it has one. */
json_t *report_run_json(const struct measurement *measurement);

/* JSON has no NaN, so that becomes null. */
void report_set_real(json_t *object, const char *key, double value);

/* Prints the object on one line, and releases it. */
void report_json(json_t *object);
