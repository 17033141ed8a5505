#include "study/run/runner.h"

#include "base/numbers.h"
#include "base/process.h"
#include "base/stop.h"
#include "db/runs.h"
#include "launch/batch.h"
#include "launch/signals.h"
#include "schedule/memory.h"
#include "schedule/run_events.h"
#include "study/results.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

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

static bool check_ranks(const struct runner *runner, const struct plan *plan, struct error *err)
{
    const struct survey *here = &runner->here;
    const struct layout *layout = &plan->layout;
    const struct comm *world = runner->session->world;
    int ranks = layout_ranks_per_host(layout);
    long long id = plan->id;
    if (layout->hosts > here->hosts)
        return error_input_coded(err, "too_few_hosts", "plan %lld needs %d hosts, and there %s", id,
                                 layout->hosts,
                                 here->hosts == 1 ? "is only this one" : "are fewer");
    if (world && ranks > here->ranks_per_host)
        return error_input(err,
                           "plan %lld needs %d ranks, %d to a host, and was launched with %d, %d "
                           "to a host; pass -n %d, or start hpf-run without mpirun or srun, and it "
                           "launches its own",
                           id, layout_ranks(layout), ranks, comm_size(world), here->ranks_per_host,
                           ranks * layout->hosts);
    return true;
}

/* Of a host. Without training it is a lower bound, since only the ranks know what kernels take. */
static size_t needed_bytes(const struct runner *runner, const struct plan *plan)
{
    if (run_request_trains(runner->request) || *runner->request->training.save)
        return plan->predicted_host_bytes;
    struct plan_tables tables = plan_tables_create(&runner->graph, &runner->search.recipe, plan);
    struct kernel_needs *none = NEW(struct kernel_needs, runner->graph.kind_count);
    size_t bytes = 0;
    for (int p = 0; p < plan->layout.partitions; p++) {
        struct memory memory = memory_place(&(struct memory_spec){.graph = &runner->graph,
                                                                  .recipe = &runner->search.recipe,
                                                                  .plan = plan,
                                                                  .tables = &tables,
                                                                  .partition = p,
                                                                  .needs = none,
                                                                  .forward_only = true});
        bytes += memory.arena_bytes + plan->breakdowns[p].process_bytes;
        memory_free(&memory);
    }
    free(none);
    plan_tables_free(&tables);
    return bytes * (size_t)layout_ranks_per_host(&plan->layout) / (size_t)plan->layout.partitions;
}

static bool check_room(const struct runner *runner, const struct plan *plan, struct error *err)
{
    const struct survey *here = &runner->here;
    const struct machine *planned = &runner->search.machine;
    int threads = plan->layout.threads;
    int cores = layout_ranks_per_host(&plan->layout) * threads;
    long long id = plan->id;
    bool has_part_of_host = batch_current() && here->machine.cores < planned->cores;
    if (*planned->name && planned->cores != here->machine.cores && !has_part_of_host)
        return error_input_coded(
            err, "other_machine", "plan %lld is for %s, whose hosts have %s, and this one has %d",
            id, planned->name, text_count(planned->cores, "core", "cores").text,
            here->machine.cores);
    size_t bytes = needed_bytes(runner, plan);
    if (bytes > here->machine.memory_bytes)
        return error_input_coded(
            err, "too_little_memory", "plan %lld needs %s on a host, and only %s is free", id,
            text_bytes((double)bytes).text, text_bytes((double)here->machine.memory_bytes).text);
    if (runner->session->world && (threads > here->cores_per_rank || cores > here->machine.cores))
        return error_input(err,
                           "plan %lld needs %s for each rank and %d on a host, but the ranks are "
                           "bound to %d each and %d in all, so threads would share a core; launch "
                           "with mpirun --bind-to none, or with srun --cpus-per-task=%d "
                           "--hint=nomultithread",
                           id, text_count(threads, "core", "cores").text, cores,
                           here->cores_per_rank, here->machine.cores, threads);
    if (cores > here->machine.cores || threads > here->cores_per_rank)
        return error_input_coded(
            err, batch_current() == &batch_slurm ? "job_too_small" : "too_few_cores",
            "plan %lld needs %d cores on a host, and %s has %d", id, cores,
            batch_current() ? "the job" : "this one",
            MIN(here->machine.cores, here->cores_per_rank));
    return true;
}

bool runner_check_fit(const struct runner *runner, const struct plan *plan, struct error *err)
{
    return check_ranks(runner, plan, err) &&
           (plan->oversubscribed || runner->request->oversubscribe ||
            check_room(runner, plan, err));
}

static void warn_of_machine(struct runner *runner, const struct plan *plan)
{
    const struct machine *planned = &runner->search.machine;
    const struct machine *here = &runner->here.machine;
    bool other_cpu = !text_equal(planned->cpu_model, here->cpu_model);
    bool other_network = plan->layout.hosts > 1 && !machine_network_matches(planned, here);
    if (runner->warned_of_machine || *planned->name || !(other_cpu || other_network))
        return;
    runner->warned_of_machine = true;
    static const char fix[] = "its prediction does not hold here, so run hpf-tune again here";
    if (other_cpu)
        progress_note(&runner->session->progress,
                      "Warning: the plan was tuned on %s, and this is %s; %s", planned->cpu_model,
                      here->cpu_model, fix);
    else
        progress_note(&runner->session->progress,
                      "Warning: the plan was tuned on %s at %s/s, and this is %s at %s/s; %s",
                      planned->network, text_bytes(planned->network_bytes_per_s).text,
                      here->network, text_bytes(here->network_bytes_per_s).text, fix);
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
    bool ok = db && database_commit(db, err);
    database_close(db);
    return ok;
}

static struct job describe_job(const struct runner *runner, const struct plan *plan,
                               enum job_task task, const struct training *training)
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
    struct job job = describe_job(runner, plan, task, training);
    bool is_real = !job_task_only_checks(task);
    if (is_real && !runner->has_run)
        before_first_run(runner, plan);
    if (is_real) {
        warn_of_machine(runner, plan);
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
