#include "cli/ranks/job_run.h"

#include "base/numbers.h"
#include "base/process.h"
#include "comm/stall.h"
#include "comm/watch.h"
#include "db/runs.h"
#include "db/store.h"
#include "executor/executor.h"
#include "profiler/profiler.h"

#include <stdlib.h>
#include <unistd.h>

static void gather_ranks(const struct execution *execution, const struct seat *seat, double probe_s,
                         struct run *run)
{
    const struct layout *layout = &execution->plan->layout;
    int rank = comm_rank(execution->world);
    struct run_rank own = {layout_partition_of(layout, rank), layout_replica_of(layout, rank),
                           .peak_bytes = process_peak_bytes(), .probe_s = probe_s};
    gethostname(own.host, sizeof own.host - 1);
    char *cpus = topology_mask_text(&seat->got);
    TEXT_SET(own.cpus, cpus);
    free(cpus);
    run->ranks = comm_gather(execution->world, &own, sizeof own);
    run->rank_count = comm_size(execution->world);
    for (int r = 0; r < run->rank_count; r++)
        run->peak_bytes = MAX(run->peak_bytes, run->ranks[r].peak_bytes);
}

/* Ranks with one mask divide it, but masks that merely overlap can put two on one core. Threads
 * that were left unbound have the whole mask, and the system keeps them apart. */
static bool shares_cores(const struct comm *host, const struct topology *topology,
                         const struct seat *seat)
{
    cpu_set_t bound = seat->got;
    cpu_set_t *masks = comm_gather(host, topology_mask(topology), sizeof *masks);
    cpu_set_t *seats = comm_gather(host, &bound, sizeof *seats);
    bool shares = seat->first_core < 0;
    for (int r = 0; r < comm_size(host); r++) {
        cpu_set_t both;
        CPU_AND(&both, &bound, &seats[r]);
        shares |= CPU_COUNT(&both) > 0 && !CPU_EQUAL(&masks[r], topology_mask(topology));
    }
    free(masks);
    free(seats);
    return shares;
}

static struct seat take_seat(const struct execution *execution, const struct topology *topology,
                             int threads, struct run *run)
{
    struct comm *host = comm_split_by_host(execution->world);
    struct seat seat = profiler_take_seat(host, topology, threads);
    bool shared = comm_max(execution->world, shares_cores(host, topology, &seat)) > 0;
    comm_free(host);
    if (shared && !run->oversubscribed)
        progress_note(execution->progress,
                      "Warning: threads share a core, so this run is slow and no measure of "
                      "speed; launch with mpirun --bind-to none, or with srun --cpus-per-task=%d "
                      "--hint=nomultithread",
                      threads);
    run->oversubscribed |= shared;
    return seat;
}

static bool execute(const struct execution *execution, const struct training *training,
                    const struct topology *topology, struct run *run, struct error *err)
{
    int threads = training->dry_run ? 1 : execution->plan->layout.threads;
    struct seat seat = take_seat(execution, topology, threads, run);
    run->versions = job_versions();
    TEXT_SET(run->cpu_model, topology_describe(topology).cpu_model);
    double probe_s = 0;
    process_reset_peak();
    bool ok = run_is_benchmark(run)
                  ? executor_benchmark(execution, training->steps, run, &probe_s, err)
                  : executor_train(execution, training, run, err);
    WATCH("gathering the results");
    gather_ranks(execution, &seat, probe_s, run);
    return ok;
}

/* The summary also goes back in the job, so that a full disk does not cost the report. */
static void hand_back(struct job *job, struct run *run, const struct error *failure)
{
    run->running = false;
    if (failure && failure->status == STATUS_STOPPED)
        run->stopped = true;
    else if (failure)
        run_fail(run, failure->message);
    struct error ignored;
    if (!job->run.training.dry_run)
        runs_write_file(workspace_results(&job->workspace, run).text, run, &ignored);
    job->run.summary = run_summary(run);
    job->run.stepped = watch_has_stepped();
}

bool job_run(struct job *job, const struct comm *team, const struct topology *topology,
             struct progress *progress, struct error *err)
{
    struct search search = {0};
    struct graph graph = {0};
    struct plan plan = {0};
    struct run run = job->run.summary;
    struct stored_model stored = {0};
    WATCH("reading the plan");
    struct database *db = database_open(job->database, false, err);
    if (db) {
        int64_t plan_id = find_plan_by_token(db, run.plan_token);
        load_search(db, find_search_of(db, plan_id), &search);
        load_model(db, search.model_id, search.recipe.norm_group, &graph);
        load_plan(db, plan_id, &graph, &plan);
        load_model_file(db, search.file_id, &stored);
    }
    struct execution execution = {
        &graph, &search.recipe, &plan, team, progress, (uint64_t)run.seed, run.synchronous_sends,
        &stored};
    bool ok = comm_agree(team, db && database_check(db, err), err) &&
              execute(&execution, &job->run.training, topology, &run, err);
    database_close(db);
    /* mpirun thaws frozen ranks before it kills them, which may let them get this far. */
    if (comm_rank(team) == 0 && stall_read_verdict(job->workspace.folder, err))
        ok = false;
    if (comm_rank(team) == 0)
        hand_back(job, &run, ok ? NULL : err);
    free(stored.config.data);
    run_free(&run);
    plan_free(&plan);
    graph_free(&graph);
    free(search.links);
    return ok;
}
