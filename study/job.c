/* The ranks' side of every command. */
#include "study/job.h"

#include "base/activity.h"
#include "base/process.h"
#include "kernels/engine/engine.h"
#include "kernels/threads.h"
#include "study/describe.h"
#include "study/job_guard.h"
#include "study/job_profile.h"
#include "study/job_run.h"
#include "study/job_survey.h"

struct job_context {
    const struct job *job;
    const struct comm *team;
    const struct topology *topology;
    struct progress progress;
};

struct versions job_versions(void)
{
    struct versions versions = {HPF_VERSION};
    TEXT_SET(versions.onednn, engine_onednn_version().text);
    TEXT_SET(versions.mpi, comm_version().text);
    TEXT_SET(versions.simd, simd_select(0)->name);
    return versions;
}

static bool compute(struct job_context *context, struct error *err)
{
    const struct job *job = context->job;
    if (!comm_agree(context->team, threads_check_onednn(err), err))
        return false;
    if (job->type == JOB_DESCRIBE)
        return describe_job(job, context->team, context->topology, &context->progress, err);
    if (job->type == JOB_PROFILE)
        return job_profile(job, context->team, context->topology, &context->progress, err);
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
        ok = job_survey(job, team, topology, err);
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
