#include "study/run/train.h"

#include "base/file.h"
#include "schedule/verify.h"
#include "study/model_files.h"
#include "study/run/fit.h"

#include <inttypes.h>
#include <stdlib.h>

static bool check_against_model(const struct runner *runner, const struct training *training,
                                struct error *err)
{
    struct stored_model stored = {0};
    load_model_file(runner->db, runner->search.file_id, graph_source(&runner->graph), &stored);
    bool ok = database_check(runner->db, err) &&
              (!*training->save ||
               model_files_check_name(training->save, graph_source(&runner->graph), &stored, err));
    stored_model_free(&stored);
    if (ok && !run_request_trains(runner->request) && !*training->weights && !stored.read_weight &&
        runner->graph.weight_count)
        return error_input_coded(err, "no_weights", "the model's file had no weights to %s with",
                                 runner->request->evaluate ? "evaluate" : "predict");
    return ok;
}

static struct training complete(const struct runner *runner)
{
    struct training training = runner->request->training;
    if (!training.epochs && !training.steps)
        training.epochs = 1;
    char *database = file_resolve(runner->session->database);
    char *stem = runner_stem(database);
    TEXT_SET(training.stem, stem);
    free(stem);
    free(database);
    return training;
}

bool run_train_check(struct runner *runner, const struct plan *plan, struct run *run,
                     struct error *err)
{
    struct training training = complete(runner);
    if (!plan_verify(&runner->graph, &runner->search.recipe, plan, err) ||
        !check_against_model(runner, &training, err))
        return false;
    run->total_steps = training.steps;
    if (!*training.data.path)
        return true;
    const char *hostfile = runner->session->hostfile;
    runner->session->hostfile = NULL;
    enum job_task task =
        run_request_trains(runner->request) ? TASK_CHECK_TRAINING : TASK_CHECK_INFERENCE;
    bool ok = runner_execute(runner, plan, task, &training, run, err);
    runner->session->hostfile = hostfile;
    return ok;
}

/* That the plan does not fit this host is worth saying, but is no failure on a login node. */
static bool dry_run(struct runner *runner, struct measurement *checked, struct error *err)
{
    runner->session->hostfile = NULL;
    if (!run_train_check(runner, &checked->plan, &checked->run, err) ||
        !session_survey(runner->session, &runner->here, err))
        return false;
    struct error misfit;
    bool fits = fit_check(runner, &checked->plan, &misfit);
    runner->observer.checked(runner->observer.context, checked, fits ? NULL : &misfit);
    return true;
}

static bool execute(struct runner *runner, struct measurement *done, struct error *err)
{
    struct training training = complete(runner);
    const struct run *run = &done->run;
    enum job_task task = run_request_trains(runner->request) ? TASK_TRAIN : TASK_INFER;
    if (!check_against_model(runner, &training, err) || !fit_check(runner, &done->plan, err))
        return false;
    if (runner_execute(runner, &done->plan, task, &training, &done->run, err)) {
        bool recorded = runner_record(runner, &done->run, err);
        runner->observer.trained(runner->observer.context, runner, done);
        return recorded;
    }
    if (run->status != RUN_STOPPED || !run->started)
        return false;
    runner->observer.trained(runner->observer.context, runner, done);
    TEXT_SET(runner->stopped_in, run->checkpoint);
    error_set(err, STATUS_STOPPED, "stopped after step %" PRId64, run->steps);
    return false;
}

bool run_train(struct runner *runner, int64_t plan_id, struct error *err)
{
    struct measurement done = {0};
    load_plan(runner->db, plan_id, &runner->graph, &done.plan);
    bool ok = database_check(runner->db, err) &&
              (runner->request->dry_run ? dry_run : execute)(runner, &done, err);
    plan_free(&done.plan);
    run_free(&done.run);
    return ok;
}
