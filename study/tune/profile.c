/* Which stored costs a search starts from, and how long it may measure. */
#include "base/file.h"
#include "base/process.h"
#include "db/store.h"
#include "planner/points.h"
#include "profiler/profiler.h"
#include "study/tune/cache.h"
#include "study/tune/tuning.h"

#include <stdlib.h>

static bool load_own(struct tuning *tuning, int64_t id, struct error *err)
{
    struct database *db = database_open_costs(tuning->session->database, err);
    if (!db)
        return false;
    struct versions versions = job_versions();
    if (!id)
        id = find_profile(db, &tuning->here.machine, &versions);
    profile_free(&tuning->profile);
    if (id)
        load_profile(db, id, tuning->graph, &tuning->profile);
    bool ok = database_check(db, err);
    database_close(db);
    return ok;
}

static void start_profile(struct tuning *tuning, int haste)
{
    /* The id is exact as a double, which is how many readers of the database see it. */
    tuning->profile = (struct profile){.id = (process_token() >> 10) + 1,
                                       .machine = tuning->here.machine,
                                       .versions = job_versions(),
                                       .haste = haste};
}

/* Measuring should take a tenth of the training at most. Nothing has been timed yet, so both are
 * estimates, of which the training's is on the long side. */
static int choose_haste(const struct tuning *tuning)
{
    const double point_s = 1.2;
    const double core_flops = 1e10;
    const double least_step_s = 1e-3;
    const struct graph *graph = tuning->graph;
    const struct goal *goal = &tuning->request->goal;
    if (!goal->samples || tuning->request->case_count > 1 || tuning->search.extrapolated)
        return 0;
    double flops = 0;
    for (int u = 0; u < graph->unit_count; u++) {
        const struct shape *shape = unit_shape(&graph->units[u]);
        flops += 6 * (double)graph_unit_weight_floats(graph, u) * (double)shape_pixels(shape);
    }
    double sample_s =
        flops / core_flops / tuning->search.cores + least_step_s / tuning->search.recipe.batch;
    double training_s = sample_s * (double)goal->samples * goal->epochs;
    int points = 0;
    free(points_needed(&tuning->space, &points));
    int haste = 0;
    while (haste < PROFILE_MOST_HASTE &&
           points * point_s * profiler_effort(haste, points) > training_s / 10)
        haste++;
    return haste;
}

/* Costs that were measured for longer serve too, if they are complete. Returns the file, if any. */
static struct file_path start_from_cache(struct tuning *tuning, int haste)
{
    struct file_path path = {""};
    for (int level = 0; level <= haste && !(*path.text && tune_has_all_points(tuning)); level++) {
        profile_free(&tuning->profile);
        start_profile(tuning, level);
        path = cache_load(tuning->graph, &tuning->profile);
    }
    return path;
}

bool tune_complete_profile(struct tuning *tuning, int64_t id, struct error *err)
{
    return load_own(tuning, id, err) && tune_measure_missing(tuning, err);
}

bool tune_obtain_profile(struct tuning *tuning, struct error *err)
{
    struct session *session = tuning->session;
    bool caches = session->caches;
    if (tuning->request->from)
        return tune_load_source(tuning, err);
    if (!tuning->reprofiles && file_size(session->database) > 0 && !load_own(tuning, 0, err))
        return false;
    int haste = choose_haste(tuning);
    if (tuning->profile.haste > haste)
        profile_free(&tuning->profile);
    struct file_path cached = {""};
    if (!tuning->profile.id && caches && !tuning->reprofiles)
        cached = start_from_cache(tuning, haste);
    if (!tuning->profile.id)
        start_profile(tuning, haste);
    if (*cached.text)
        progress_note(&session->progress, "Reusing the costs in %s", cached.text);
    if (!tune_measure_missing(tuning, err))
        return false;
    tuning->reused_costs &= !*cached.text;
    if (caches && tuning->reprofiles)
        cache_forget(&tuning->profile);
    if (caches && tuning->has_new_costs)
        cache_store(tuning->graph, &tuning->profile);
    return true;
}
