/* The ranks' side of every command. */
#include "study/job.h"

#include "base/activity.h"
#include "base/numbers.h"
#include "base/process.h"
#include "db/store.h"
#include "kernels/engine/engine.h"
#include "kernels/threads.h"
#include "profiler/profiler.h"
#include "study/describe.h"
#include "study/job_costs.h"
#include "study/job_guard.h"
#include "study/job_run.h"

#include <stdlib.h>

struct job_context {
    const struct job *job;
    const struct comm *team;
    const struct topology *topology;
    struct progress progress;
};

const struct field survey_fields[] = {
    FIELD(struct survey, machine.cpu_model),
    FIELD(struct survey, machine.cores),
    FIELD(struct survey, machine.cores_per_cache),
    FIELD(struct survey, machine.cores_per_socket),
    FIELD(struct survey, machine.l2_bytes),
    FIELD(struct survey, machine.l3_bytes),
    FIELD(struct survey, machine.memory_bytes),
    FIELD(struct survey, machine.network),
    FIELD(struct survey, machine.network_bytes_per_s),
    FIELD(struct survey, machine.speed),
    FIELD(struct survey, machine.socket_bytes_per_s),
    FIELD(struct survey, machine.oversubscription),
    FIELD(struct survey, hosts),
    FIELD(struct survey, ranks_per_host),
    FIELD(struct survey, cores_per_rank),
    FIELD(struct survey, uses_tcp),
    {0},
};

struct versions job_versions(void)
{
    struct versions versions = {HPF_VERSION};
    TEXT_SET(versions.onednn, engine_onednn_version().text);
    TEXT_SET(versions.mpi, comm_version().text);
    TEXT_SET(versions.simd, simd_select(0)->name);
    return versions;
}

/* The cores that a host's ranks have between them. */
static bool describe_host(const struct comm *host, const struct topology *own,
                          struct machine *machine, struct error *err)
{
    struct mask *masks = comm_gather(host, topology_mask(own), sizeof *masks);
    for (int r = 1; r < comm_size(host); r++)
        mask_join(masks, &masks[r]);
    struct topology *topology = topology_load(masks, err);
    free(masks);
    if (topology)
        *machine = topology_describe(topology);
    topology_free(topology);
    return topology != NULL;
}

static double least(const struct comm *comm, double value)
{
    return -comm_max(comm, -value);
}

static bool survey(const struct job_context *context, struct error *err)
{
    const struct comm *team = context->team;
    struct survey found = {0};
    struct survey *result = &found;
    struct machine *machine = &result->machine;
    struct comm *host = comm_split_by_host(team);
    struct comm *leaders = comm_split(team, comm_rank(host) == 0 ? 0 : -1, comm_rank(team));
    struct comm *pair =
        comm_split(team, leaders && comm_size(leaders) > 1 && comm_rank(leaders) < 2 ? 0 : -1,
                   comm_rank(team));
    bool ok = comm_agree(team, describe_host(host, context->topology, machine, err), err);

    result->hosts = leaders ? comm_size(leaders) : 0;
    result->ranks_per_host = (int)least(team, comm_size(host));
    result->cores_per_rank = (int)least(team, topology_describe(context->topology).cores);
    machine_limit_cores(machine, (int)least(team, machine->cores));
    machine->memory_bytes = (size_t)least(team, (double)machine->memory_bytes);
    if (pair) {
        TEXT_SET(machine->network, topology_network());
        size_t tcp_bytes = comm_tcp_bytes();
        machine->network_bytes_per_s = profiler_bytes_per_s(pair);
        result->uses_tcp = comm_tcp_bytes() > tcp_bytes + MIB;
    }
    if (comm_rank(team) == 0)
        events_emit(events_to_file(context->job->events), "survey",
                    event_members(survey_fields, result));
    comm_free(pair);
    comm_free(leaders);
    comm_free(host);
    return ok;
}

static bool profile(struct job_context *context, struct error *err)
{
    const struct job *job = context->job;
    struct graph graph = {0};
    struct profile profile = {0};
    struct database *db = database_open(job->database, err);
    if (db) {
        load_model(db, job->profile.model_id, &job->profile.recipe, &graph);
        load_profile(db, job->profile.profile_id, &graph, &profile);
    }
    bool ok = comm_agree(context->team, db && database_check(db, err), err);
    database_close(db);

    struct profiling profiling = {.graph = &graph,
                                  .recipe = &job->profile.recipe,
                                  .world = context->team,
                                  .topology = context->topology,
                                  .progress = &context->progress,
                                  .points = job->profile.points,
                                  .point_count = job->profile.point_count,
                                  .cores_per_host = job->profile.cores_per_host,
                                  .memory_bytes = job->profile.memory_bytes};
    int known_links = profile.link_count;
    ok = ok && profiler_time_units(&profiling, &profile, err) &&
         (!job->profile.times_links || profiler_time_links(&profiling, &profile, err));
    /* After a stop the finished units still count, but half a link would pass for a whole one. */
    bool stopped = !ok && err->status == STATUS_STOPPED;
    if (stopped)
        profile.link_count = known_links;
    struct error ignored;
    if ((ok || stopped) && comm_rank(context->team) == 0)
        ok &= job_costs_write(job, &profile, known_links, ok ? err : &ignored);
    profile_free(&profile);
    graph_free(&graph);
    return ok;
}

static bool compute(struct job_context *context, struct error *err)
{
    const struct job *job = context->job;
    if (!comm_agree(context->team, threads_check_onednn(err), err))
        return false;
    if (job->type == JOB_DESCRIBE)
        return describe_job(job, context->team, context->topology, &context->progress, err);
    if (job->type == JOB_PROFILE)
        return profile(context, err);
    return job_run(job, context->team, context->topology, &context->progress, err);
}

/* The first ranks of the first hosts, numbered host by host, or NULL for a rank that is spare. */
static struct comm *pick_team(const struct job *job, const struct comm *world)
{
    if (job->type == JOB_SURVEY)
        return comm_split(world, 0, comm_rank(world));
    struct comm *host = comm_split_by_host(world);
    struct comm *leaders = comm_split(world, comm_rank(host) == 0 ? 0 : -1, comm_rank(world));
    int host_index = leaders ? comm_rank(leaders) : 0;
    comm_broadcast(host, &host_index, sizeof host_index);
    int rank = host_index * job->ranks_per_host + comm_rank(host);
    bool needed = comm_rank(host) < job->ranks_per_host && rank < job->ranks;
    comm_free(leaders);
    comm_free(host);
    return comm_split(world, needed ? 0 : -1, rank);
}

void job_execute(const struct job *job, const struct comm *world, const struct topology *topology,
                 struct progress notes, struct emergency_exit emergency)
{
    struct job_guard *guard = job_guard_start(job, world, emergency);
    struct comm *team = pick_team(job, world);
    if (team)
        supervisor_join_team(guard->supervisor, comm_rank(team));
    struct job_context context = {
        .job = job,
        .team = team,
        .topology = topology,
        .progress = {.stream = comm_rank(world) == 0 ? notes.stream : NULL,
                     .columns = job->columns,
                     .listener = job->listener,
                     .advice = notes.advice}};
    struct error failure;
    struct error *err = &failure;
    bool ok = true;
    if (team && job->type == JOB_SURVEY)
        ok = survey(&context, err);
    else if (team && comm_size(team) != job->ranks)
        ok = error_input(
            err,
            "the job needs %d ranks, %d to a host, and has only %d; launch as many on each host",
            job->ranks, job->ranks_per_host, comm_size(team));
    else if (team)
        ok = compute(&context, err);
    ACTIVITY("the end of the job");
    progress_clear(&context.progress);
    comm_free(team);
    if (comm_rank(world) == 0)
        events_emit_end(events_to_file(job->events), ok ? NULL : err);
    comm_rest(world);
    job_guard_stop(guard);
}
