/* Tunes each case in turn. */
#include "base/numbers.h"
#include "base/stop.h"
#include "graph/rewrites/rewrite.h"
#include "graph/slices.h"
#include "kernels/bf16.h"
#include "kernels/engine/registry.h"
#include "planner/planner.h"
#include "study/results.h"
#include "study/tune/tuning.h"

#include <stdlib.h>

struct study {
    struct tuning common; /* what the cases share */
    const struct tune_observer *observer;
    struct calibrator calibrator;
    int norm_group;
    int64_t id;
    int *profiled, profiled_count; /* the machines, by their cores, that were measured anew */
    int stored_count;
};

static bool start_case(const struct study *study, int index, struct tuning *tuning,
                       struct error *err)
{
    *tuning = study->common;
    tuning->asked = tuning->request->cases[index];
    tuning->search.study_id = study->id;
    tuning->space = (struct space){.graph = tuning->graph, .search = &tuning->search};
    return tune_choose_target(tuning, err) && tune_choose_batch(tuning, err);
}

/* One size serves the whole study, so that all its plans train the same model and share their
 * costs. It is 0 if it holds every batch whole. */
static int choose_norm_group(const struct study *study)
{
    const struct tune_request *request = study->common.request;
    bool chooses = request->norm_group == TUNE_NORM_GROUP_AUTO;
    int group = chooses ? 1 << 30 : request->norm_group;
    int largest_batch = 0;
    for (int i = 0; group && i < request->case_count; i++) {
        struct tuning tuning;
        struct error skipped;
        if (start_case(study, i, &tuning, &skipped)) {
            int batch = tuning.search.recipe.batch;
            largest_batch = MAX(largest_batch, batch);
            if (chooses)
                group = MIN(group, space_auto_norm_group(batch, tuning.search.cores));
        }
        tune_free(&tuning);
    }
    return group < largest_batch ? group : 0;
}

/* Whether it is the first case to use these hosts. */
static bool note_machine(struct study *study, const struct survey *here)
{
    int known = study->profiled_count;
    numbers_insert(&study->profiled, &study->profiled_count,
                   2 * here->machine.cores + (here->hosts > 1));
    return study->profiled_count > known;
}

static bool search_case(struct study *study, int index, struct tuning *tuning, struct error *err)
{
    const struct tune_observer *observer = study->observer;
    struct tune_search shown = {.index = index,
                                .graph = tuning->graph,
                                .search = &tuning->search,
                                .norm_group = study->norm_group};
    observer->began(observer->context, &shown);
    tuning->reprofiles = note_machine(study, &tuning->here) && tuning->request->reprofile;
    if (!tune_find_plans(tuning, err))
        return false;
    tune_confirm(tuning);
    shown.result = &tuning->result;
    shown.confirmation = &tuning->confirmation;
    shown.answers = tuning->answers;
    shown.answer_count = tuning->answer_count;
    shown.spoiled_costs = tuning->profile.spoiled_at != 0;
    shown.reused_costs = tuning->reused_costs;
    shown.bf16_is_unused = !tuning->request->precision && !tuning->search.extrapolated &&
                           tuning->graph->precision == PRECISION_FLOAT32 &&
                           bf16_is_native(simd_select(0));
    if (!study->norm_group && !study->stored_count && tuning->result.plans->layout.splits == 1)
        shown.group_speedup =
            tuning->result.plans->predicted_step_s /
            planner_step_with_groups(&tuning->space, &tuning->profile, TUNE_TRIAL_GROUP);
    study->id = tuning->search.study_id;
    study->stored_count++;
    observer->stored(observer->context, &shown);
    return true;
}

static bool tune_case(struct study *study, int index, struct error *err)
{
    struct tuning tuning;
    bool ok = start_case(study, index, &tuning, err) &&
              tune_choose_space(&tuning, study->norm_group, err) &&
              search_case(study, index, &tuning, err);
    tune_free(&tuning);
    return ok;
}

static bool tune_cases(struct study *study, struct error *err)
{
    int count = study->common.request->case_count;
    study->norm_group = choose_norm_group(study);
    if (study->common.request->from && !tune_match_source(&study->common, study->norm_group, err))
        return false;
    for (int i = 0; i < count; i++) {
        if (stop_check(err) && tune_case(study, i, err))
            continue;
        if (count == 1 || err->status != STATUS_BAD_INPUT)
            return false;
        study->observer->skipped(study->observer->context, i, err);
    }
    return study->stored_count ||
           error_input(err, "none of the %d combinations is possible", count);
}

static void find_state(struct session *session, struct weights_file *file,
                       const struct optimizer *own)
{
    if (file->calls->find_state)
        file->calls->find_state(file, own);
    if (file->state.steps && !optimizer_shares_state(own, &file->state.optimizer))
        progress_note(&session->progress, "The optimizer starts afresh, since the file's state is "
                                          "of another one, or of other layers");
}

bool tune_study(struct session *session, const struct tune_request *request,
                const struct tune_observer *observer, struct error *err)
{
    struct model *model = request->model;
    if (request->precision)
        model->graph.precision = (enum precision)(request->precision - 1);
    graph_rewrite(&model->graph, all_rewrites);
    slices_find(&model->graph, &model->optimizer);
    struct study study = {
        .common = {.session = session, .request = request, .graph = &model->graph},
        .observer = observer};
    study.common.calibrator = &study.calibrator;
    if (model->has_weights)
        study.common.weights = model_files_open(request->model_path, &model->graph, err);
    bool ok = (!model->has_weights || study.common.weights) && session_check_output(session, err);
    if (ok && study.common.weights)
        find_state(session, study.common.weights, &model->optimizer);
    if (ok)
        results_recover(session->database, &session->progress);
    ok = ok && tune_read_series(request, &study.calibrator, err) &&
         tune_survey(&study.common, err) && tune_cases(&study, err);
    weights_file_close(study.common.weights);
    free(study.calibrator.rows);
    free(study.profiled);
    return ok;
}
