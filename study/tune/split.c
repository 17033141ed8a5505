/* A split plan is found from costs that are scaled. If it is to run here, they are then measured.
 */
#include "db/store.h"
#include "planner/planner.h"
#include "study/tune/tuning.h"

static bool keep_costs(const struct tuning *tuning, struct error *err)
{
    struct database *db = database_begin(tuning->session->database, err);
    if (db)
        store_profile(db, tuning->graph, &tuning->profile);
    return database_finish(db, err);
}

bool tune_measure_split(struct tuning *tuning, struct error *err)
{
    struct split_graph *split = &tuning->result.split;
    if (tuning->result.plans->layout.splits < 2 || tuning->search.extrapolated ||
        tuning->request->from)
        return true;
    struct tuning slabs = *tuning;
    slabs.graph = &split->graph;
    slabs.profile = (struct profile){0};
    slabs.reprofiles = slabs.has_new_costs = false;
    slabs.space.graph = slabs.graph;
    slabs.space.pins.splits = split->spec.splits;
    bool ok = (!tuning->has_new_costs || keep_costs(tuning, err)) &&
              tune_complete_profile(&slabs, tuning->profile.id, err) &&
              (!slabs.has_new_costs || keep_costs(&slabs, err));
    tuning->reused_costs &= slabs.reused_costs;
    struct space space = tuning->space;
    space.split_profile = &slabs.profile;
    space.split_spec = split->spec;
    search_result_free(&tuning->result);
    ok = ok && planner_search(&space, &tuning->profile, &tuning->result, err);
    profile_free(&slabs.profile);
    return ok;
}
