#include "study/run/runner.h"

#include "base/process.h"
#include "base/stop.h"
#include "db/runs.h"
#include "launch/batch.h"
#include "launch/signals.h"
#include "schedule/run_events.h"
#include "study/results.h"
#include "study/run/fit.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

bool runner_open(struct runner *runner, bool only_looks, struct error *err)
{
    struct session *session = runner->session;
    runner->db = database_open(session->database, err);
    if (!runner->db || !file_check_writable(session->database, err))
        return false;
    if (!only_looks && results_recover(session->database, &session->progress) > 0) {
        database_close(runner->db);
        runner->db = database_open(session->database, err);
    }
    return runner->db != NULL;
}

bool runner_select(struct runner *runner, int64_t plan_id, struct error *err)
{
    struct search *search = &runner->search;
    int64_t search_id = find_search_of(runner->db, plan_id);
    int64_t model_id = find_model_of(runner->db, plan_id);
    if (search_id && search_id == search->id && model_id == runner->model_id)
        return database_check(runner->db, err);
    struct search before = *search;
    load_search(runner->db, search_id, search);
    free(before.links);
    bool same_graph = model_id == runner->model_id &&
                      search->recipe.norm_group == before.recipe.norm_group &&
                      search->recipe.precision == before.recipe.precision;
    if (!same_graph || search->profile_id != before.profile_id) {
        profile_free(&runner->profile);
        runner->profile = (struct profile){0};
    }
    if (!same_graph) {
        graph_free(&runner->graph);
        runner->model_id = model_id;
        load_model(runner->db, model_id, &search->recipe, &runner->graph);
    }
    return database_check(runner->db, err);
}

bool runner_load(struct runner *runner, int64_t plan_id, struct plan *plan, struct error *err)
{
    *plan = (struct plan){0};
    if (runner_select(runner, plan_id, err))
        load_plan(runner->db, plan_id, &runner->graph, plan);
    return database_check(runner->db, err);
}

bool runner_survey(struct runner *runner, struct error *err)
{
    struct session *session = runner->session;
    session->hostfile = runner->request->hostfile;
    if (!session->hostfile && !session->world && !batch_current() &&
        file_exists(runner->search.hostfile)) {
        TEXT_SET(runner->tuned_with, runner->search.hostfile);
        session->hostfile = runner->tuned_with;
    }
    return session_survey(session, &runner->here, err);
}

double runner_notice_s(const struct plan *plan)
{
    const double slow_disk_bytes_per_s = 50e6;
    double bytes = 0;
    for (int p = 0; p < plan->layout.partitions; p++)
        bytes += (double)(plan->breakdowns[p].weight_bytes + plan->breakdowns[p].optimizer_bytes);
    return 60 + 2 * plan->predicted_high_s + bytes / slow_disk_bytes_per_s;
}

static void before_first_run(struct runner *runner, const struct plan *plan)
{
    struct session *session = runner->session;
    runner->has_run = true;
    int ranks = layout_ranks(&plan->layout);
    if (session->world && comm_size(session->world) > ranks && !runner->request->all)
        progress_note(&session->progress,
                      "Warning: %d ranks were launched and plan %lld uses %d, so the others sleep; "
                      "pass -n %d, or run hpf-tune on as many",
                      comm_size(session->world), (long long)plan->id, ranks, ranks);
    double left_s = session->limits.time_s < 0 ? batch_time_left_s() : INFINITY;
    if (isinf(left_s))
        return;
    double usable_s = left_s - fmin(runner_notice_s(plan), left_s / 2);
    stop_at(process_now_s() + usable_s);
    progress_note(&session->progress, "Time limit: %s, of the %s that the %s job has left",
                  text_seconds(usable_s).text, text_seconds(left_s).text, batch_current()->name);
}

static const char *kind_of(const struct run_request *request, enum job_task task)
{
    if (task == TASK_INFER)
        return request->evaluate ? "evaluation" : "prediction";
    return task == TASK_BENCHMARK ? "benchmark" : task == TASK_TRAIN ? "training" : "dry run";
}

/* A dry run's file is no file of results, so that no later command records it. */
static bool begin_events(const struct runner *runner, const struct plan *plan, struct job *job,
                         struct error *err)
{
    const struct workspace *workspace = &runner->session->workspace;
    struct run run = run_begin(plan->id, kind_of(runner->request, job->run.task));
    run.plan_token = find_plan_token(runner->db, plan->id);
    run.oversubscribed = job->run.oversubscribed;
    run.synchronous_sends = job->run.synchronous_sends;
    run.seed = job->run.seed;
    run.versions = job_versions();
    TEXT_SET(run.cpu_model, runner->here.machine.cpu_model);
    TEXT_SET(run.command, runner->session->command);
    TEXT_SET(run.data, job->run.training.data.path);
    struct file_path path = job_task_only_checks(job->run.task)
                                ? file_within(workspace->folder, "events")
                                : results_path(workspace, &run);
    TEXT_SET(job->events, path.text);
    if (!events_create(job->events, err))
        return error_within(err, "cannot start a run of %s", runner->session->database);
    run_emit_begin(events_to_file(job->events), &run);
    run_emit_hosts(events_to_file(job->events), &run);
    return true;
}

static bool give_plan(struct runner *runner, const struct plan *plan, struct job *job,
                      struct error *err)
{
    struct database *db = session_give_database(runner->session, job, err);
    if (db)
        store_plan_alone(db, &runner->graph, &runner->search, plan);
    return database_finish(db, err);
}

static struct job job_for(const struct runner *runner, const struct plan *plan, enum job_task task,
                          const struct training *training)
{
    const struct run_request *request = runner->request;
    struct job job = {.type = JOB_RUN,
                      .ranks = 1,
                      .ranks_per_host = 1,
                      .run = {.task = task,
                              .training = *training,
                              .evaluate = request->evaluate,
                              .seed = request->seed,
                              .oversubscribed = plan->oversubscribed || request->oversubscribe,
                              .synchronous_sends = request->synchronous_sends}};
    TEXT_SET(job.run.predict, request->predict);
    if (!job_task_only_checks(task)) {
        job.ranks = layout_ranks(&plan->layout);
        job.ranks_per_host = layout_ranks_per_host(&plan->layout);
        job.spacing = plan->layout.threads > 1 ? plan->layout.threads : 0;
    }
    return job;
}

bool runner_execute(struct runner *runner, const struct plan *plan, enum job_task task,
                    const struct training *training, struct run *run, struct error *err)
{
    struct job job = job_for(runner, plan, task, training);
    bool is_real = !job_task_only_checks(task);
    if (is_real && !runner->has_run)
        before_first_run(runner, plan);
    if (is_real) {
        fit_warn_of_machine(runner, plan);
        signals_defer(true);
    }
    if (!stop_check(err) || !give_plan(runner, plan, &job, err) ||
        !begin_events(runner, plan, &job, err))
        return false;
    bool ok = session_run(runner->session, &job, err);
    struct error also;
    bool folded = run_fold(job.events, run, ok ? err : &also);
    if (ok && folded)
        return true;
    /* On a full disk the events may lack even the error. */
    if (run->status == RUN_RUNNING)
        run_fail(run, err->message);
    if (!is_real || !folded || (!run->started && err->status != STATUS_FAILED))
        unlink(job.events);
    else if (!runner_record(runner, run, &also))
        progress_note(&runner->session->progress, "Warning: %s", also.message);
    return false;
}

bool runner_record(struct runner *runner, struct run *run, struct error *err)
{
    return results_record(&runner->session->workspace, run, runner->request->lock_patience_s, err);
}

struct database *runner_begin(const struct runner *runner, struct error *err)
{
    return database_begin_within(runner->session->database, runner->request->lock_patience_s, err);
}

char *runner_stem(const char *database)
{
    size_t ending = text_ends_with(database, ".db") ? strlen(".db") : 0;
    return text_format("%.*s", (int)(strlen(database) - ending), database);
}

void runner_free(struct runner *runner)
{
    database_close(runner->db);
    profile_free(&runner->profile);
    graph_free(&runner->graph);
    free(runner->search.links);
}
