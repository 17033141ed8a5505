#include "cli/tune/narration.h"

#include "base/printable.h"
#include "cli/tune/report.h"

#include <stdlib.h>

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
    struct text optimizer = {0};
    optimizer_write(&model->optimizer, &optimizer);
    progress_note(progress, "Loss: %s%s", model->loss, model->default_loss ? " (by default)" : "");
    progress_note(progress, "Optimizer: %s%s", optimizer.chars + sizeof " name",
                  model->default_optimizer ? " (by default)" : "");
    free(optimizer.chars);
    if (graph->precision == PRECISION_BF16)
        progress_note(progress, "Precision: bf16 in the products that it makes faster%s",
                      narration->request->precision ? "" : " (as the model asks)");
    if (begun->norm_group && graph_uses_groups(graph))
        progress_note(progress, "Batch norm: statistics over groups of up to %s%s",
                      text_count(begun->norm_group, "sample", "samples").text,
                      narration->request->norm_group == TUNE_NORM_GROUP_AUTO
                          ? ", chosen for throughput; it changes what is learned"
                          : " (--norm-group)");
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
    if (stored->reused_costs && !narration->row_count)
        progress_note(&session->progress,
                      "Reusing the costs in %s (--reprofile measures them again)",
                      session->database);
    if (stored->spoiled_costs && !narration->told_of_load)
        progress_advise(&session->progress, "spoiled_costs",
                        "Warning: other load spoiled the measured costs, so the interval is wider "
                        "and the plan may not be the fastest");
    narration->told_of_load |= stored->spoiled_costs;
    if (stored->bf16_is_unused && !narration->row_count)
        progress_note(&session->progress, "This processor has bfloat16. --precision bf16 may be "
                                          "faster, but rounds what products read");
    if (stored->group_speedup > 1.05)
        progress_note(&session->progress,
                      "Batch norm takes the whole batch, as in Keras. --norm-group %d would be "
                      "%.2f times as fast (simulated), but changes what is learned",
                      TUNE_TRIAL_GROUP, stored->group_speedup);
    narration->profile_s += search->profile_s + stored->confirmation->seconds;
    narration->search_s += search->search_s;
    text_join(&narration->extrapolations, " ", stored->result->plans->extrapolations);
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
