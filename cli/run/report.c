#include "cli/run/report.h"

#include "base/printable.h"
#include "schedule/run_events.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

/* Only a run that took steps has their loss, and only one with a full batch has their time. */
static void add_steps(json_t *object, const struct run *run)
{
    bool learns = run_is_benchmark(run) || text_equal(run->kind, "training");
    bool has_time = run->step_s > 0;
    json_object_set_new(object, "steps", json_integer(run->steps));
    report_set_real(object, "loss", learns && run->steps ? run->loss : NAN);
    report_set_real(object, "step_s", has_time ? run->step_s : NAN);
    report_set_real(object, "step_spread", has_time ? run->step_spread : NAN);
    report_set_real(object, "images_per_s", has_time ? run->images_per_s : NAN);
    report_set_real(object, "first_step_s", run->first_step_s > 0 ? run->first_step_s : NAN);
}

/* As the loss has them: "auc" and "validation_auc" in an epoch, and "test_auc" of the run. */
static void add_metrics(json_t *object, const struct run *run)
{
    for (const struct run_metric *m = run->metrics; m < run->metrics + run->metric_count; m++) {
        json_t *epoch = json_array_get(json_object_get(object, "epochs"), (size_t)m->epoch - 1);
        char *key = text_format("%s_%s", m->epoch ? m->split : "test", m->name);
        const char *own = text_equal(m->split, "train") ? m->name : key;
        if (epoch && !json_member(epoch, own))
            report_set_real(epoch, own, m->value);
        if (run->tested && m->epoch == run_saved_epoch(run) && text_starts_with(key, "test_"))
            report_set_real(object, key, m->value);
        free(key);
    }
}

void report_add_reading(json_t *object, const struct measurement *measurement)
{
    const struct plan *plan = &measurement->plan;
    double reading_s = measurement->run.reading_s;
    report_set_real(object, "reading_s", reading_s);
    report_set_real(object, "predicted_step_s", plan->predicted_step_s + reading_s);
    report_set_real(object, "predicted_low_s", plan->predicted_low_s + reading_s);
    report_set_real(object, "predicted_high_s", plan->predicted_high_s + reading_s);
}

json_t *report_run_json(const struct measurement *measurement)
{
    const struct run *run = &measurement->run;
    json_t *object = report_plan_json(&measurement->plan);
    if (!run->token)
        return object;
    json_object_set_new(object, "simulated", json_false());
    json_object_set_new(object, "run_id", run->id ? json_integer(run->id) : json_null());
    json_object_set_new(object, "kind", json_string(run->kind));
    json_object_set_new(object, "status", json_string(run_status_names[run->status]));
    json_object_set_new(object, "stopped", json_boolean(run->status == RUN_STOPPED));
    json_object_set_new(object, "timed", json_boolean(run_is_timed(run)));
    if (*run->error) {
        char *reason = printable_text(run->error);
        json_object_set_new(object, "error", json_string(reason));
        free(reason);
        return object;
    }
    if (measurement->repeats)
        json_object_set_new(object, "repeats", json_integer(measurement->repeats));
    json_object_set_new(object, "oversubscribed", json_boolean(run->oversubscribed));
    json_object_set_new(object, "peak_bytes", json_integer((json_int_t)run->peak_bytes));
    add_steps(object, run);
    if (run->tested) {
        report_set_real(object, "test_loss", run->test_loss);
        report_set_real(object, "test_accuracy", run->test_accuracy);
    }
    if (text_equal(run->kind, "training")) {
        report_add_reading(object, measurement);
        json_object_set_new(object, "resumed_at", json_integer(run->resumed_at));
        json_object_set_new(object, "epochs", run_epochs_json(run->epochs, run->epoch_count));
    }
    add_metrics(object, run);
    if (run->adjusted_step_s > 0) {
        report_set_real(object, "adjusted_step_s", run->adjusted_step_s);
        json_object_set_new(object, "disturbed", json_boolean(run->disturbed));
    }
    return object;
}

static void print_json(const struct measurement *own, const struct measurement *const *baselines)
{
    json_t *object = report_run_json(own);
    if (measurement_speedup(own, baselines[BASELINE_ONE_CORE]) > 0)
        report_set_real(object, "speedup", measurement_speedup(own, baselines[BASELINE_ONE_CORE]));
    json_t *list = json_array();
    for (int b = 0; b < BASELINE_COUNT; b++) {
        if (!baselines[b])
            continue;
        json_t *entry = report_run_json(baselines[b]);
        json_object_set_new(entry, "baseline", json_string(baseline_names[b]));
        if (measurement_speedup(own, baselines[b]) > 0)
            report_set_real(entry, "plan_speedup", measurement_speedup(own, baselines[b]));
        json_array_append_new(list, entry);
    }
    json_object_set_new(object, "baselines", list);
    report_json(object);
}

static void add_results(struct text_table *table, const struct measurement *row, double speedup,
                        bool failed)
{
    const struct run *run = &row->run;
    bool measured = run->token && !*run->error;
    table_add(table, "%s", text_seconds(row->plan.predicted_step_s).text);
    table_add(table, "%s", measured ? text_seconds(run->step_s).text : "-");
    table_add(table, measured ? "%.1f" : "-", run->images_per_s);
    table_add(table, "%s", measured ? text_bytes((double)run->peak_bytes).text : "-");
    table_add(table, speedup > 0 ? "%.2fx" : "-", speedup);
    if (failed || !measured)
        table_add(table, failed ? "failed" : "not measured");
    else if (run->oversubscribed)
        table_add(table, "oversubscribed: no measure of speed");
    else if (run->synchronous_sends)
        table_add(table, "synchronous sends: no measure of speed");
    else if (run->disturbed)
        table_add(table, "disturbed; simulated at the speeds seen: %s",
                  text_seconds(run->adjusted_step_s).text);
    else
        table_add(table, "%s", "");
}

static void add_row(struct text_table *table, const char *role, const struct measurement *row,
                    const struct measurement *best)
{
    table_add(table, "%s", role);
    table_add(table, "%" PRId64, row->plan.id);
    report_add_layout(table, &row->plan.layout);
    add_results(table, row, row->plan.id == best->plan.id ? 0 : measurement_speedup(best, row),
                *row->run.error);
}

static json_t *all_json(const struct all_row *row)
{
    json_t *object = report_run_json(&row->own);
    json_object_set_new(object, "batch", json_integer(row->batch));
    if (row->speedup > 0)
        report_set_real(object, "speedup", row->speedup);
    if (row->failed)
        json_object_set_new(object, "status", json_string("failed"));
    return object;
}

static void report_all(void *as_json, const struct all_row *rows, int count)
{
    bool json = *(const bool *)as_json;
    for (int i = 0; json && i < count; i++)
        report_json(all_json(&rows[i]));
    if (json)
        return;
    struct text_table table = {0};
    table_heading(&table, "plan|" REPORT_LAYOUT_HEADING "|hosts|batch|runs|simulated|measured|"
                          "images/s|memory|speedup|note");
    for (const struct all_row *row = rows; row < rows + count; row++) {
        table_add(&table, "%" PRId64, row->own.plan.id);
        report_add_layout(&table, &row->own.plan.layout);
        table_add(&table, "%d", row->own.plan.layout.hosts);
        table_add(&table, "%d", row->batch);
        table_add(&table, "%d", row->own.repeats);
        add_results(&table, &row->own, row->speedup, row->failed);
    }
    printf("Step times on synthetic data, from each plan's median run. The speedup is over one "
           "core at that batch.\n");
    report_print_layouts(&table, "rlrrlrrrrrrrrl");
}

static void add_change(struct text_table *table, const char *name, struct phrase before,
                       struct phrase now, double ratio)
{
    table_add(table, "%s", name);
    table_add(table, "%s", before.text);
    table_add(table, "%s", now.text);
    table_add(table, isfinite(ratio) && ratio > 0 ? "%+.1f%%" : "-", 100 * (ratio - 1));
}

/* A row for each circumstance that differs. */
static void add_circumstances(struct text_table *table, const struct run *before,
                              const struct run *now)
{
    const char *const facts[][3] = {
        {"processor", before->cpu_model, now->cpu_model},
        {"instructions", before->versions.simd, now->versions.simd},
        {"hpf", before->versions.hpf, now->versions.hpf},
        {"oneDNN", before->versions.onednn, now->versions.onednn},
        {"MPI", before->versions.mpi, now->versions.mpi},
        {"disturbed", before->disturbed ? "yes" : "no", now->disturbed ? "yes" : "no"}};
    for (int i = 0; i < COUNT_OF(facts); i++)
        for (int c = 0; c < 4 && !text_equal(facts[i][1], facts[i][2]); c++)
            table_add(table, "%s", c < 3 ? facts[i][c] : "");
}

static void report_rerun(void *as_json, const struct measurement *now, const struct run *before)
{
    bool json = *(const bool *)as_json;
    const struct run *run = &now->run;
    double ratio = run_is_timed(run) && run_is_timed(before) ? run->step_s / before->step_s : NAN;
    if (json) {
        json_t *object = report_run_json(now);
        json_object_set_new(object, "earlier",
                            report_run_json(&(struct measurement){now->plan, *before}));
        report_set_real(object, "step_change", ratio - 1);
        report_json(object);
        return;
    }
    printf("Plan %" PRId64 ": %s\n", now->plan.id, layout_text(&now->plan.layout).text);
    char heading[128];
    snprintf(heading, sizeof heading, "|run %" PRId64 ", %.10s|run %" PRId64 ", now|change",
             before->id, before->created, run->id);
    struct text_table table = {0};
    table_heading(&table, heading);
    add_change(&table, "step", text_seconds(before->step_s), text_seconds(run->step_s), ratio);
    add_change(&table, "spread of steps", text_seconds(before->step_spread * before->step_s),
               text_seconds(run->step_spread * run->step_s), NAN);
    add_change(&table, "memory", text_bytes((double)before->peak_bytes),
               text_bytes((double)run->peak_bytes),
               (double)run->peak_bytes / (double)before->peak_bytes);
    add_circumstances(&table, before, run);
    report_table(&table, "lrrr");
    if (isnan(ratio))
        printf("Oversubscribed runs, and those with synchronous sends, are no measure of speed.\n");
}

static void report_benchmark(const struct measurement *candidates, int count,
                             const struct measurement *const *baselines, int batch, bool json)
{
    if (json) {
        for (int i = 0; i < count; i++)
            print_json(&candidates[i], baselines);
        return;
    }
    struct text_table table = {0};
    table_heading(&table, "role|plan|" REPORT_LAYOUT_HEADING
                          "|simulated|measured|images/s|memory|speedup|note");
    for (int i = 0; i < count; i++)
        add_row(&table, i ? "candidate" : "plan", &candidates[i], candidates);
    for (int b = 0; b < BASELINE_COUNT; b++)
        if (baselines[b])
            add_row(&table, baseline_names[b], baselines[b], candidates);
    printf("Step times at batch %d on synthetic data. The speedup is plan %" PRId64
           "'s over that row.\n",
           batch, candidates->plan.id);
    report_print_layouts(&table, "lrlrrlrrrrrl");
}

static void on_benchmarked(void *as_json, const struct benchmark_result *result)
{
    report_benchmark(result->candidates, result->count, result->baselines, result->batch,
                     *(const bool *)as_json);
}

struct run_observer report_observer(bool *json)
{
    return (struct run_observer){.benchmarked = on_benchmarked,
                                 .measured_all = report_all,
                                 .repeated = report_rerun,
                                 .trained = report_training,
                                 .checked = report_dry_run,
                                 .context = json};
}

void report_merge(const char *from, const char *into, const struct merge_counts *merged, bool json)
{
    if (json) {
        report_json(json_pack("{so si si si si}", "merged", report_path_json(from), "searches",
                              merged->searches, "plans", merged->plans, "runs", merged->runs,
                              "updated_runs", merged->updated_runs));
        return;
    }
    printf("%s adds to %s: %s, %s and %s", from, into,
           text_count(merged->searches, "search", "searches").text,
           text_count(merged->plans, "plan", "plans").text,
           text_count(merged->runs, "run", "runs").text);
    if (merged->updated_runs)
        printf(", and the end of %s", text_count(merged->updated_runs, "run", "runs").text);
    printf("\n");
}
