#include "cli/report.h"

#include "base/events.h"

#include <stdlib.h>

void report_table(struct text_table *table, const char *alignment)
{
    char *lines = table_finish(table, alignment);
    fputs(lines, stdout);
    free(lines);
}

void report_add_layout(struct text_table *table, const struct layout *layout)
{
    table_add(table, "%d x %d x %d", layout->partitions, layout->replicas, layout->threads);
    table_add(table, "%d", layout_splits(layout));
    table_add(table, "%d", layout->micro_batches);
    table_add(table, "%s", layout->schedule);
}

void report_print_layouts(struct text_table *table, const char *alignment)
{
    table_omit_column(table, "splits", "1");
    report_table(table, alignment);
}

json_t *report_plan_json(const struct plan *plan)
{
    const struct layout *layout = &plan->layout;
    json_t *object = json_object();
    json_object_set_new(object, "plan_id", json_integer(plan->id));
    json_object_set_new(object, "strategy", json_string(layout_strategy(layout)));
    json_object_set_new(object, "partitions", json_integer(layout->partitions));
    json_object_set_new(object, "replicas", json_integer(layout->replicas));
    json_object_set_new(object, "splits", json_integer(layout_splits(layout)));
    json_object_set_new(object, "micro_batches", json_integer(layout->micro_batches));
    json_object_set_new(object, "threads", json_integer(layout->threads));
    json_object_set_new(object, "cores", json_integer(layout_cores(layout)));
    json_object_set_new(object, "hosts", json_integer(layout->hosts));
    json_object_set_new(object, "schedule", json_string(layout->schedule));
    json_object_set_new(object, "recompute", json_string(plan_recompute(plan)));
    const char *allreduce = plan_allreduce(plan);
    json_object_set_new(object, "allreduce", allreduce ? json_string(allreduce) : json_null());
    json_object_set_new(object, "sharded", json_boolean(layout->sharded));
    json_object_set_new(object, "oversubscribed", json_boolean(plan->oversubscribed));
    report_set_real(object, "predicted_step_s", plan->predicted_step_s);
    report_set_real(object, "predicted_low_s", plan->predicted_low_s);
    report_set_real(object, "predicted_high_s", plan->predicted_high_s);
    json_object_set_new(object, "predicted_peak_bytes",
                        json_integer((json_int_t)plan->predicted_peak_bytes));
    json_object_set_new(object, "simulated", json_true());
    return object;
}

void report_set_real(json_t *object, const char *key, double value)
{
    json_object_set_new(object, key, event_real(value));
}

json_t *report_path_json(const char *path)
{
    json_t *text = json_string(path);
    return text ? text : json_null();
}

void report_json(json_t *object)
{
    json_dumpf(object, stdout, JSON_REAL_PRECISION(9));
    printf("\n");
    json_decref(object);
}
