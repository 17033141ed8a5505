#include "study/job_profile.h"

#include "db/store.h"
#include "profiler/profiler.h"
#include "study/job_costs.h"

bool job_profile(const struct job *job, const struct comm *team, const struct topology *topology,
                 struct progress *progress, struct error *err)
{
    struct graph graph = {0};
    struct profile profile = {0};
    struct database *db = database_open(job->database, err);
    if (db) {
        load_model(db, job->profile.model_id, &job->profile.recipe, &graph);
        load_profile(db, job->profile.profile_id, &graph, &profile);
    }
    bool ok = comm_agree(team, db && database_check(db, err), err);
    database_close(db);

    struct profiling profiling = {.graph = &graph,
                                  .recipe = &job->profile.recipe,
                                  .world = team,
                                  .topology = topology,
                                  .progress = progress,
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
    if ((ok || stopped) && comm_rank(team) == 0)
        ok &= job_costs_write(job, &profile, known_links, ok ? err : &ignored);
    profile_free(&profile);
    graph_free(&graph);
    return ok;
}
