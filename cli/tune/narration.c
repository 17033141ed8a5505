#include "cli/tune/narration.h"

#include "base/printable.h"
#include "cli/tune/report.h"

#include <float.h>
#include <stdlib.h>

_Static_assert(TUNE_TRIAL_GROUP == 16, "the advice for groups_faster names it");

/* Keras holds some settings as float32, whose digits beyond those that tell it from its neighbours
 * are not the user's. */
static double shortened(double value)
{
    for (int digits = 1; digits <= FLT_DECIMAL_DIG && value == (float)value; digits++) {
        char text[32];
        snprintf(text, sizeof text, "%.*g", digits, value);
        if (strtof(text, NULL) == value)
            return strtod(text, NULL);
    }
    return value;
}

static void tell_of_optimizer(struct progress *progress, const struct model *model)
{
    struct optimizer shown = model->optimizer;
    for (const struct field *field = optimizer_fields; field->name; field++)
        if (field->type == FIELD_REAL)
            field_set_real(field, &shown, shortened(field_real(field, &shown)));
    struct text text = {0};
    optimizer_write(&shown, &text);
    progress_note(progress, "Optimizer: %s%s", text.chars + sizeof " name",
                  model->default_optimizer ? " (by default)" : "");
    free(text.chars);
}

static void tell_of_model(const struct narration *narration, const struct tune_search *begun)
{
    const struct model *model = narration->request->model;
    const struct graph *graph = begun->graph;
    struct progress *progress = &narration->session->progress;
    char *name = printable_text(graph->name);
    progress_note(progress, "Model: %s, %s in %s, %s", name,
                  text_count(model->layer_count, "layer", "layers").text,
                  text_count(graph->unit_count, "unit", "units").text,
                  text_count(graph_parameters(graph), "parameter", "parameters").text);
    free(name);
    progress_note(progress, "Loss: %s%s", model->loss, model->default_loss ? " (by default)" : "");
    tell_of_optimizer(progress, model);
    if (graph->precision == PRECISION_BF16)
        progress_note(progress, "Precision: bf16 in the products that it makes faster%s",
                      narration->request->precision ? "" : " (as the model asks)");
    if (begun->norm_group && graph_uses_groups(graph))
        progress_note(progress, "Batch norm: statistics over groups of up to %s%s",
                      text_count(begun->norm_group, "sample", "samples").text,
                      narration->request->norm_group == TUNE_NORM_GROUP_AUTO
                          ? ", chosen for throughput; it changes what is learned"
                          : ", as asked");
}

static void on_began(void *context, const struct tune_search *begun)
{
    struct narration *narration = context;
    const struct tune_request *request = narration->request;
    const struct search *search = begun->search;
    const struct machine *machine = &search->machine;
    struct progress *progress = &narration->session->progress;
    if (!narration->told_of_model)
        tell_of_model(narration, begun);
    narration->told_of_model = true;
    if (request->case_count > 1)
        progress_note(progress, "[%d/%d] %s", begun->index + 1, request->case_count,
                      request->cases[begun->index].label);
    progress_note(progress, "Batch of %d on %s: %s on %s with %s%s%s", search->recipe.batch,
                  *machine->name ? machine->name : machine->cpu_model,
                  text_count(search->cores, "core", "cores").text,
                  text_count(search->hosts, "host", "hosts").text,
                  text_bytes((double)machine->memory_bytes).text, search->hosts > 1 ? " each" : "",
                  search->extrapolated ? " (simulated)" : "");
}

/* A recommendation needs the whole study, so objects that carry one wait for its end. */
static void report_stored(struct narration *narration, const struct tune_search *stored)
{
    const struct tune_request *request = narration->request;
    const struct graph *graph =
        search_result_graph(stored->result, stored->result->plans, stored->graph);
    struct study_row *row = APPEND(narration->rows, narration->row_count);
    *row = answers_row(stored->search, stored->result->plans);
    for (int i = 0; i < narration->row_count && i < stored->answer_count; i++)
        narration->rows[i].answer = stored->answers[i];
    if (narration->json) {
        row->object = report_search_json(graph, stored->search, stored->result->plans);
        json_object_set_new(row->object, "confirmed",
                            report_confirmation_json(stored->confirmation));
        if (!request->goal.samples)
            answers_print_json(row, &request->goal);
    } else if (request->case_count == 1) {
        report_search(graph, stored->search, stored->result);
        report_confirmation(stored->confirmation, stored->result->plans);
        answers_print_plan(row, &request->goal);
    }
    fflush(stdout);
}

static void on_stored(void *context, const struct tune_search *stored)
{
    struct narration *narration = context;
    struct session *session = narration->session;
    const struct search *search = stored->search;
    const struct plan *plan = stored->result->plans;
    if (stored->reused_costs && !narration->row_count)
        progress_advise(&session->progress, "reused_costs", "Reusing the costs in %s",
                        session->database);
    if (stored->spoiled_costs && !narration->told_of_load)
        progress_advise(&session->progress, "spoiled_costs",
                        "Warning: other load spoiled the measured costs, so the interval is wider "
                        "and the plan may not be the fastest");
    narration->told_of_load |= stored->spoiled_costs;
    if (stored->bf16_is_unused && !narration->row_count)
        progress_advise(&session->progress, "has_bf16",
                        "This processor has bfloat16. Products in it may be faster, but round "
                        "what they read");
    if (stored->group_speedup > 1.05)
        progress_advise(&session->progress, "groups_faster",
                        "Batch norm takes the whole batch, as in Keras. Groups of %d would be "
                        "%.2f times as fast (simulated), but change what is learned",
                        TUNE_TRIAL_GROUP, stored->group_speedup);
    if (narration->json && narration->request->case_count == 1)
        progress_note(&session->progress, "Plan %lld: %s, on %s; a simulated step takes %s",
                      (long long)plan->id, layout_text(&plan->layout).text,
                      text_count(plan->layout.hosts, "host", "hosts").text,
                      text_seconds(plan->predicted_step_s).text);
    narration->profile_s += search->profile_s + stored->confirmation->seconds;
    narration->search_s += search->search_s;
    text_join(&narration->extrapolations, " ", plan->extrapolations);
    report_stored(narration, stored);
}

static void on_skipped(void *context, int index, struct error *reason)
{
    const struct narration *narration = context;
    const struct tune_request *request = narration->request;
    progress_advise(&narration->session->progress, reason->code, "[%d/%d] Skipped %s: %s",
                    index + 1, request->case_count, request->cases[index].label, reason->message);
}

struct tune_observer narration_observer(struct narration *narration)
{
    return (struct tune_observer){
        .began = on_began, .stored = on_stored, .skipped = on_skipped, .context = narration};
}

void narration_finish(struct narration *narration)
{
    struct session *session = narration->session;
    const struct goal *goal = &narration->request->goal;
    if (!narration->row_count)
        return;
    if (narration->request->case_count > 1 && !narration->json)
        answers_print_study(narration->rows, narration->row_count, goal);
    if (!narration->json)
        report_extrapolations(narration->extrapolations.chars);
    for (int i = 0; i < narration->row_count; i++)
        if (narration->rows[i].object)
            answers_print_json(&narration->rows[i], goal);
    fflush(stdout);
    progress_note(&session->progress, "Stored in %s, after %s of measuring and %s of searching",
                  session->database, text_seconds(narration->profile_s).text,
                  text_seconds(narration->search_s).text);
    free(narration->extrapolations.chars);
    free(narration->rows);
}
