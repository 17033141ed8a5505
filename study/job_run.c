#include "study/job_run.h"

#include "base/activity.h"
#include "base/process.h"
#include "db/runs.h"
#include "db/store.h"
#include "launch/stall.h"
#include "profiler/profiler.h"
#include "schedule/run_events.h"
#include "study/model_files.h"

#include <stdlib.h>
#include <unistd.h>

/* Where rank 0's events go. */
struct reporting {
    const struct job *job;
    int steps_told;
    bool shown; /* in the database, as running */
};

/* A benchmark is never shown, since the write would disturb it, nor is a run of a moment. If the
 * database is busy, a later event has another try. */
static void report(void *context, const json_t *event)
{
    struct reporting *reporting = context;
    const struct job *job = reporting->job;
    events_append(job->events, event);
    if (*job->listener)
        events_append(job->listener, event);
    if (reporting->shown || job->run.task == TASK_BENCHMARK || !event_is(event, "step") ||
        reporting->steps_told++ == 0)
        return;
    struct run run;
    struct error ignored;
    reporting->shown = runs_record_file(job->plans, job->events, NULL, 0, &run, &ignored);
    run_free(&run);
}

struct rank_report {
    struct run_rank rank;
    struct mask used;
};

static void emit_ranks(const struct execution *execution, const struct mask *used, double probe_s)
{
    const struct layout *layout = &execution->plan->layout;
    int rank = comm_rank(execution->world);
    struct rank_report own = {.used = *used,
                              .rank = {.partition = layout_partition_of(layout, rank),
                                       .replica = layout_replica_of(layout, rank),
                                       .peak_bytes = process_peak_bytes(),
                                       .probe_s = probe_s}};
    gethostname(own.rank.host, sizeof own.rank.host - 1);
    if (rank != 0) {
        comm_send(execution->world, 0, &own, sizeof own);
        return;
    }
    for (int r = 0; r < comm_size(execution->world); r++) {
        if (r > 0)
            comm_receive(execution->world, r, &own, sizeof own);
        own.rank.cpus = mask_text(&own.used);
        run_emit_rank(execution->events, &own.rank);
        free(own.rank.cpus);
    }
}

/* Ranks with one mask divide it, but masks that merely overlap can put two on one core. Threads
 * that were left unbound have the whole mask, and the system keeps them apart. */
static bool shares_cores(const struct comm *host, const struct core_binding *binding,
                         const struct mask *used)
{
    const struct mask *inherited = topology_mask(binding->topology);
    struct mask *masks = comm_gather(host, inherited, sizeof *masks);
    struct mask *bound = comm_gather(host, used, sizeof *bound);
    bool shares =
        binding->first_core < 0 || topology_count_cores(binding->topology, used) < binding->threads;
    for (int r = 0; r < comm_size(host); r++)
        shares |= mask_overlaps(used, &bound[r]) && !mask_equal(&masks[r], inherited);
    free(masks);
    free(bound);
    return shares;
}

/* Returns the cores that this rank's threads have now. */
static struct mask check_cores(const struct execution *execution, const struct comm *host,
                               const struct core_binding *binding, struct run *run)
{
    struct mask used = mask_of_team();
    bool shared = comm_max(execution->world, shares_cores(host, binding, &used)) > 0;
    if (shared && !run->oversubscribed)
        progress_note(execution->progress,
                      "Warning: threads share a core, so this run is slow and no measure of "
                      "speed; launch with mpirun --bind-to none, or with srun --cpus-per-task=%d "
                      "--hint=nomultithread",
                      binding->threads);
    run->oversubscribed |= shared;
    run_emit_hosts(execution->events, run);
    return used;
}

static bool run_task(const struct execution *execution, const struct job *job, double *probe_s,
                     struct error *err)
{
    const struct training *training = &job->run.training;
    struct inference inference = {.data = &training->data,
                                  .weights = training->weights,
                                  .evaluate = job->run.evaluate,
                                  .predictions = job->run.predict,
                                  .save = training->save};
    enum data_use use = *job->run.predict ? USE_PREDICT : USE_EVALUATE;
    if (*training->orders && !job_task_only_checks(job->run.task))
        return task_serve(execution, training, job->run.task == TASK_TRAIN ? USE_TRAIN : use, err);
    switch (job->run.task) {
    case TASK_TRAIN:
        return task_train(execution, training, err);
    case TASK_CHECK_TRAINING:
        return task_check_training(execution, training, err);
    case TASK_INFER:
        return task_infer(execution, &inference, err);
    case TASK_CHECK_INFERENCE:
        return task_check_inference(execution, &inference, err);
    default:
        return task_benchmark(execution, training->steps, probe_s, err);
    }
}

static bool execute(const struct execution *execution, const struct job *job,
                    const struct topology *topology, struct error *err)
{
    int threads = job_task_only_checks(job->run.task) ? 1 : execution->plan->layout.threads;
    struct comm *host = comm_split_by_host(execution->world);
    struct core_binding binding = profiler_bind_threads(host, topology, threads);
    struct run hosts = {.oversubscribed = job->run.oversubscribed, .versions = job_versions()};
    TEXT_SET(hosts.cpu_model, topology_describe(topology).cpu_model);
    check_cores(execution, host, &binding, &hosts);
    double probe_s = 0;
    process_reset_peak();
    bool ok = run_task(execution, job, &probe_s, err);
    ACTIVITY("gathering the results");
    struct mask used = check_cores(execution, host, &binding, &hosts);
    emit_ranks(execution, &used, probe_s);
    comm_free(host);
    return ok;
}

/* A table is too long for a plan's recipe, and lies with the model's file. The caller frees it. */
static bool share_rates(const struct comm *team, const struct stored_model *stored,
                        struct rate_schedule *schedule, float **rates, struct error *err)
{
    if (schedule->table_steps < 1)
        return true;
    size_t count = (size_t)schedule->table_steps;
    schedule->table = *rates = NEW(float, count);
    if (!comm_agree(team, comm_rank(team) != 0 || load_rates(stored, count, *rates, err), err))
        return false;
    comm_broadcast(team, *rates, count * sizeof **rates);
    return true;
}

bool job_run(const struct job *job, const struct comm *team, const struct topology *topology,
             struct progress *progress, struct error *err)
{
    struct search search = {0};
    struct graph graph = {0};
    struct plan plan = {0};
    struct stored_model stored = {0};
    ACTIVITY("reading the plan");
    struct database *db = database_open(job->database, err);
    if (db) {
        load_search(db, 1, &search);
        load_model(db, search.model_id, &search.recipe, &graph);
        load_plan(db, 1, &graph, &plan);
    }
    bool ok = db && database_check(db, err);
    database_close(db);
    db = NULL;
    /* Thousands of ranks opening one file would strain a shared file system. */
    if (ok && comm_rank(team) == 0) {
        db = database_open_files(job->plans, err);
        if (db)
            load_model_file(db, search.file_id, graph_source(&graph), &stored);
        ok = db && database_check(db, err);
    }
    struct weights_files files = model_files_for(graph_source(&graph), &stored);
    struct reporting reporting = {.job = job};
    struct execution execution = {
        .graph = &graph,
        .recipe = &search.recipe,
        .plan = &plan,
        .world = team,
        .progress = progress,
        .events = {.take = comm_rank(team) == 0 ? report : NULL, .context = &reporting},
        .metrics = job->run.task == TASK_BENCHMARK ? NULL : job->run.training.metrics,
        .seed = (uint64_t)job->run.seed,
        .synchronous_sends = job->run.synchronous_sends,
        .files = &files};
    float *rates = NULL;
    ok = comm_agree(team, ok, err) &&
         share_rates(team, &stored, &search.recipe.optimizer.schedule, &rates, err) &&
         execute(&execution, job, topology, err);
    free(rates);
    database_close(db);
    /* mpirun thaws frozen ranks before it kills them, which may let them get this far. */
    if (comm_rank(team) == 0 && stall_read_verdict(job->folder, err))
        ok = false;
    stored_model_free(&stored);
    plan_free(&plan);
    graph_free(&graph);
    free(search.links);
    return ok;
}
