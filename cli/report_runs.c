/* What hpf-run prints. */
#include "cli/report.h"
#include "cli/table.h"

#include <inttypes.h>
#include <math.h>

void report_set_real(json_t *object, const char *key, double value)
{
    json_object_set_new(object, key, isfinite(value) ? json_real(value) : json_null());
}

static json_t *epochs_json(const struct run *run)
{
    json_t *list = json_array();
    for (int i = 0; i < run->epoch_count; i++) {
        const struct run_epoch *epoch = &run->epochs[i];
        json_t *entry =
            json_pack("{si sI}", "epoch", epoch->epoch, "steps", (json_int_t)epoch->steps);
        report_set_real(entry, "seconds", epoch->seconds);
        report_set_real(entry, "loss", epoch->loss);
        report_set_real(entry, "accuracy", epoch->accuracy);
        report_set_real(entry, "validation_loss", epoch->validation_loss);
        report_set_real(entry, "validation_accuracy", epoch->validation_accuracy);
        report_set_real(entry, "test_loss", epoch->test_loss);
        report_set_real(entry, "test_accuracy", epoch->test_accuracy);
        json_array_append_new(list, entry);
    }
    return list;
}

json_t *report_run_json(const struct measurement *measurement)
{
    const struct run *run = &measurement->run;
    json_t *object = report_plan_json(&measurement->plan);
    json_object_set_new(object, "simulated", json_boolean(!run->token));
    if (!run->token)
        return object;
    json_object_set_new(object, "run_id", run->id ? json_integer(run->id) : json_null());
    json_object_set_new(object, "kind", json_string(run->kind));
    json_object_set_new(object, "status", json_string(run_status(run)));
    json_object_set_new(object, "stopped", json_boolean(run->stopped));
    json_object_set_new(object, "timed", json_boolean(run_is_timed(run)));
    json_object_set_new(object, "oversubscribed", json_boolean(run->oversubscribed));
    json_object_set_new(object, "steps", json_integer(run->steps));
    json_object_set_new(object, "peak_bytes", json_integer((json_int_t)run->peak_bytes));
    report_set_real(object, "loss", run->loss);
    report_set_real(object, "step_s", run->step_s);
    report_set_real(object, "step_spread", run->step_spread);
    report_set_real(object, "images_per_s", run->images_per_s);
    report_set_real(object, "first_step_s", run->first_step_s);
    if (run->tested) {
        report_set_real(object, "test_loss", run->test_loss);
        report_set_real(object, "test_accuracy", run->test_accuracy);
    }
    if (text_equal(run->kind, "training")) {
        json_object_set_new(object, "resumed_at", json_integer(run->resumed_at));
        json_object_set_new(object, "epochs", epochs_json(run));
    }
    if (run->adjusted_step_s > 0) {
        report_set_real(object, "adjusted_step_s", run->adjusted_step_s);
        json_object_set_new(object, "disturbed", json_boolean(run->disturbed));
    }
    return object;
}

void report_training(const struct measurement *trained, const char *saved, bool json)
{
    const struct run *run = &trained->run;
    if (json) {
        json_t *object = report_run_json(trained);
        json_object_set_new(object, "weights", json_string(saved));
        report_json(object);
        return;
    }
    printf("Run %" PRId64 " of plan %" PRId64 ": %" PRId64 " steps, last loss %.4f\n", run->id,
           run->plan_id, run->steps, run->loss);
    printf("Step: %s measured%s, %s simulated; %.1f images/s\n", text_seconds(run->step_s).text,
           run->oversubscribed ? " on oversubscribed cores" : "",
           text_seconds(trained->plan.predicted_step_s).text, run->images_per_s);
    if (run->tested)
        printf("Test accuracy: %.4f (loss %.4f)\n", run->test_accuracy, run->test_loss);
    printf("Weights: %s\n", saved);
}

double measurement_speedup(const struct measurement *own, const struct measurement *other)
{
    if (!other || !run_is_timed(&own->run) || !run_is_timed(&other->run))
        return 0;
    return other->run.step_s / own->run.step_s;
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

static void add_row(struct text_table *table, const char *role, const struct measurement *row,
                    const struct measurement *best)
{
    const struct layout *layout = &row->plan.layout;
    const struct run *run = &row->run;
    table_add(table, "%s", role);
    table_add(table, "%" PRId64, row->plan.id);
    table_add(table, "%d x %d x %d", layout->partitions, layout->replicas, layout->threads);
    table_add(table, "%d", layout->micro_batches);
    table_add(table, "%s", layout->schedule);
    table_add(table, "%s", text_seconds(row->plan.predicted_step_s).text);
    table_add(table, "%s", run->id ? text_seconds(run->step_s).text : "-");
    table_add(table, run->id ? "%.1f" : "-", run->images_per_s);
    table_add(table, "%s", run->id ? text_bytes((double)run->peak_bytes).text : "-");
    table_add(table, measurement_speedup(best, row) > 0 && row != best ? "%.2fx" : "-",
              measurement_speedup(best, row));
    if (!run->id)
        table_add(table, "not measured");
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

void report_benchmark(const struct measurement *candidates, int count,
                      const struct measurement *const *baselines, int batch, bool json)
{
    if (json) {
        for (int i = 0; i < count; i++)
            print_json(&candidates[i], baselines);
        return;
    }
    struct text_table table = {0};
    table_heading(
        &table,
        "role|plan|P x R x T|depth|schedule|simulated|measured|images/s|memory|speedup|note");
    for (int i = 0; i < count; i++)
        add_row(&table, i ? "candidate" : "plan", &candidates[i], candidates);
    for (int b = 0; b < BASELINE_COUNT; b++)
        if (baselines[b])
            add_row(&table, baseline_names[b], baselines[b], candidates);
    printf("Step times at batch %d on synthetic data. The speedup is plan %" PRId64
           "'s over that row.\n",
           batch, candidates->plan.id);
    table_print(&table, "lrlrlrrrrrl");
}
