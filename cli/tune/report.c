#include "cli/tune/report.h"

#include "cli/report.h"
#include "planner/extrapolation.h"

#include <inttypes.h>
#include <stdlib.h>

const char report_legend[] =
    "(partitions x replicas x threads; depth in micro-batches; memory of the largest rank)";

static void add_roles(struct text_table *table, const struct search_result *result, int index)
{
    struct text roles = {0};
    text_append(&roles, "%s", index == 0 ? "chosen" : "");
    for (int b = 0; b < BASELINE_COUNT; b++)
        if (result->baselines[b] == index) {
            text_join(&roles, "; ", "baseline: ");
            text_append(&roles, "%s", baseline_names[b]);
        }
    if (result->plans[index].layout.sharded)
        text_join(&roles, "; ", "sharded");
    if (plan_narrows(&result->plans[index]))
        text_join(&roles, "; ", "keeps bf16");
    if (result->plans[index].oversubscribed)
        text_join(&roles, "; ", "oversubscribed");
    table_add(table, "%s", roles.chars);
    free(roles.chars);
}

static void print_candidates(const struct search *search, const struct search_result *result)
{
    struct text_table table = {0};
    table_heading(&table,
                  "plan|strategy|" REPORT_LAYOUT_HEADING "|recompute|step|images/s|memory|note");
    for (int i = 0; i < result->plan_count; i++) {
        const struct plan *plan = &result->plans[i];
        const struct layout *layout = &plan->layout;
        table_add(&table, "%" PRId64, plan->id);
        table_add(&table, "%s", layout_strategy(layout));
        report_add_layout(&table, layout);
        table_add(&table, "%s", plan_recompute(plan));
        table_add(&table, "%s", text_seconds(plan->predicted_step_s).text);
        table_add(&table, "%.1f", search->recipe.batch / plan->predicted_step_s);
        table_add(&table, "%s", text_bytes((double)plan->predicted_peak_bytes).text);
        add_roles(&table, result, i);
    }
    printf("Simulated plans %s:\n", report_legend);
    report_print_layouts(&table, "rllrrllrrrl");
}

static void add_layers(struct text_table *table, const struct graph *graph, const struct plan *plan,
                       int partition)
{
    struct text layers = {0};
    for (int c = 0; c < plan->schedule.chunks; c++) {
        const struct plan_chunk *chunk = &plan->chunks[c];
        if (plan->schedule.partition_of[c] != partition)
            continue;
        text_join(&layers, ", ", graph_unit_name(graph, chunk->first_unit));
        if (chunk->unit_count > 1)
            text_append(&layers, " to %s",
                        graph_unit_name(graph, chunk->first_unit + chunk->unit_count - 1));
        if (chunk->segments)
            text_append(&layers, " (recomputed)");
        if (chunk->narrows)
            text_append(&layers, " (kept in bf16)");
    }
    table_add(table, "%s", layers.chars);
    free(layers.chars);
}

static void print_partitions(const struct graph *graph, const struct plan *plan)
{
    struct text_table times = {0};
    struct text_table sizes = {0};
    table_heading(&times, "partition|compute|transfers|bubble|allreduce|update|layers");
    table_heading(&sizes, "partition|weights|optimizer|activations|buffers|process|total");
    for (int p = 0; p < plan->layout.partitions; p++) {
        const struct breakdown *own = &plan->breakdowns[p];
        const double seconds[] = {own->compute_s, own->transfer_s, own->bubble_s, own->allreduce_s,
                                  own->update_s};
        const size_t bytes[] = {own->weight_bytes, own->optimizer_bytes, own->activation_bytes,
                                own->buffer_bytes, own->process_bytes,   breakdown_bytes(own)};
        table_add(&times, "%d", p);
        table_add(&sizes, "%d", p);
        for (int i = 0; i < COUNT_OF(seconds); i++)
            table_add(&times, "%s", text_seconds(seconds[i]).text);
        for (int i = 0; i < COUNT_OF(bytes); i++)
            table_add(&sizes, "%s", text_bytes((double)bytes[i]).text);
        add_layers(&times, graph, plan, p);
    }
    report_table(&times, "rrrrrrl");
    printf("\n");
    report_table(&sizes, "rrrrrrr");
    if (plan->layout.splits > 1)
        printf("A row is one of its partition's %d splits. Their exchanges count as allreduce.\n",
               plan->layout.splits);
}

void report_extrapolations(const char *names)
{
    const char *name = NULL;
    const char *text = NULL;
    for (int i = 0; names && (text = extrapolation_at(names, i, &name)); i++)
        printf("%s  %-12s %s\n", i ? "" : "\nExtrapolated, which widens the interval:\n", name,
               text);
}

static void add_extrapolations(json_t *object, const struct search *search, const struct plan *plan)
{
    json_t *names = json_array();
    const char *name = NULL;
    for (int i = 0; extrapolation_at(plan->extrapolations, i, &name); i++)
        json_array_append_new(names, json_string(name));
    json_object_set_new(object, "extrapolations", names);
    report_set_real(object, "node_spread", search->machine.node_spread);
    const struct calibration *fit = &search->calibration;
    json_object_set_new(object, "calibration",
                        fit->runs ? json_pack("{s:i, s:f, s:f}", "runs", fit->runs, "speed",
                                              fit->speed, "residual", fit->residual)
                                  : json_null());
}

json_t *report_search_json(const struct graph *graph, const struct search *search,
                           const struct plan *plan)
{
    json_t *cuts = json_array();
    for (int c = 1; c < plan->schedule.chunks; c++)
        json_array_append_new(cuts,
                              json_string(graph_unit_name(graph, plan->chunks[c].first_unit)));
    json_t *object = report_plan_json(plan);
    json_object_set_new(object, "cuts", cuts);
    json_object_set_new(object, "search_nodes", json_integer(search->hosts));
    json_object_set_new(object, "search_cores", json_integer(search->cores));
    json_object_set_new(object, "search_strategy", json_string(search->strategy));
    json_object_set_new(object, "batch", json_integer(search->recipe.batch));
    json_object_set_new(
        object, "norm_group",
        json_integer(search->recipe.norm_group ? search->recipe.norm_group : search->recipe.batch));
    json_object_set_new(object, "precision",
                        json_string(precision_names[search->recipe.precision]));
    json_object_set_new(object, "extrapolated", json_boolean(search->extrapolated));
    add_extrapolations(object, search, plan);
    report_set_real(object, "profile_s", search->profile_s);
    report_set_real(object, "search_s", search->search_s);
    return object;
}

void report_search(const struct graph *graph, const struct search *search,
                   const struct search_result *result)
{
    const struct plan *plan = &result->plans[0];
    print_candidates(search, result);
    printf("\nPlan %" PRId64 ": %s, on %s of %s%s\n", plan->id, layout_text(&plan->layout).text,
           text_count(layout_cores(&plan->layout), "core", "cores").text,
           text_count(plan->layout.hosts, "host", "hosts").text,
           search->recipe.precision == PRECISION_BF16 ? ", in bf16" : "");
    printf("Simulated step: %s (%s to %s%s)\n\n", text_seconds(plan->predicted_step_s).text,
           text_seconds(plan->predicted_low_s).text, text_seconds(plan->predicted_high_s).text,
           search->extrapolated ? ", if the machine is as assumed" : "");
    print_partitions(graph, plan);
}

void report_confirmation(const struct confirmation *confirmation, const struct plan *chosen)
{
    if (!confirmation->count)
        return;
    printf("\nMeasured in %s%s, and scaled to the profile's speed:",
           text_count(confirmation->turns, "turn", "turns").text,
           confirmation->reused ? " of an earlier search" : "");
    for (int i = 0; i < confirmation->count; i++)
        printf("%s plan %" PRId64 " at %s", i ? "," : "", confirmation->finalists[i].plan_id,
               text_seconds(confirmation->finalists[i].step_s).text);
    if (chosen->id == confirmation->finalists->plan_id)
        printf(".\nThe simulation's choice stands.\n");
    else
        printf(".\nPlan %" PRId64 " ran fastest, and is chosen in place of plan %" PRId64 ".\n",
               chosen->id, confirmation->finalists->plan_id);
}

json_t *report_confirmation_json(const struct confirmation *confirmation)
{
    json_t *list = json_array();
    for (int i = 0; i < confirmation->count; i++)
        json_array_append_new(list, json_pack("{s:I, s:f}", "plan_id",
                                              (json_int_t)confirmation->finalists[i].plan_id,
                                              "step_s", confirmation->finalists[i].step_s));
    return list;
}
