/* Has the ranks measure what a profile lacks for a search. */
#include "base/numbers.h"
#include "db/store.h"
#include "planner/points.h"
#include "profiler/sample.h"
#include "study/job_costs.h"
#include "study/tune/tuning.h"

#include <stdlib.h>

static bool is_timed(const struct tuning *tuning, int threads, int samples)
{
    return profile_covers(&tuning->profile, tuning->graph, &tuning->search.recipe.optimizer,
                          (struct profile_point){.threads = threads, .samples = samples});
}

/* For another machine, a size between two close ones would add little but its own noise, by which
 * later searches would disagree with earlier ones. */
static bool lies_between_timed(const struct tuning *tuning, struct profile_point point)
{
    const struct profile *profile = &tuning->profile;
    int below = 0;
    int above = INT_MAX;
    for (const struct unit_cost *cost = profile->costs; cost < profile->costs + profile->cost_count;
         cost++) {
        if (cost->threads == point.threads && cost->samples < point.samples)
            below = MAX(below, cost->samples);
        if (cost->threads == point.threads && cost->samples > point.samples)
            above = MIN(above, cost->samples);
    }
    return above <= 4 * (int64_t)below && is_timed(tuning, point.threads, below) &&
           is_timed(tuning, point.threads, above);
}

static void list_missing(const struct tuning *tuning, struct job *job)
{
    int count = 0;
    struct profile_point *points = points_needed(&tuning->space, &count);
    for (int i = 0; i < count && job->profile.point_count < JOB_MAX_POINTS; i++) {
        points[i].first_kind = profile_first_untimed(&tuning->profile, tuning->graph,
                                                     &tuning->search.recipe.optimizer, points[i]);
        if (points[i].first_kind < tuning->graph->kind_count &&
            !(tuning->search.extrapolated && lies_between_timed(tuning, points[i])))
            job->profile.points[job->profile.point_count++] = points[i];
    }
    free(points);
}

bool tune_settle_profile(struct tuning *tuning, struct error *err)
{
    struct profile *profile = &tuning->profile;
    int64_t id = profile->id;
    struct database *db = database_blank();
    store_profile(db, tuning->graph, profile);
    profile_free(profile);
    load_profile(db, id, tuning->graph, profile);
    bool ok = database_check(db, err);
    database_close(db);
    return ok;
}

static bool take_costs(struct tuning *tuning, const struct job *job, struct error *err)
{
    return job_costs_take(job, &tuning->profile, err) && tune_settle_profile(tuning, err);
}

/* After a stop, which `err` describes. What profiling anew has begun is dropped, since the old
 * costs are complete. */
static void keep_finished_costs(struct tuning *tuning, const struct job *job, struct error *err)
{
    const char *path = tuning->session->database;
    int known = tuning->has_new_costs ? -1 : tuning->profile.cost_count;
    struct error failure;
    if (tuning->reprofiles || !take_costs(tuning, job, &failure) ||
        tuning->profile.cost_count == known)
        return;
    struct database *db = database_begin(path, &failure);
    if (db)
        store_profile(db, tuning->graph, &tuning->profile);
    bool kept = database_finish(db, &failure);
    struct error stop = *err;
    if (kept)
        error_set(err, STATUS_STOPPED,
                  "%s; the costs measured so far are in %s, and the same command carries on",
                  stop.message, path);
    else
        error_set(err, STATUS_STOPPED, "%s, and the costs measured so far are lost: %s",
                  stop.message, failure.message);
}

static bool measure(struct tuning *tuning, struct job *job, struct error *err)
{
    struct database *db = session_give_database(tuning->session, job, err);
    if (db) {
        /* The ranks need the reference speed, and to know which links they can leave out. */
        struct profile given = tuning->profile;
        given.cost_count = 0;
        given.link_count = job->profile.times_links ? given.link_count : 0;
        job->profile.model_id = store_model(db, tuning->graph);
        store_profile(db, tuning->graph, &given);
    }
    bool ok = database_finish(db, err) && session_run(tuning->session, job, err) &&
              take_costs(tuning, job, err);
    if (!ok && job->done && err->status == STATUS_STOPPED)
        keep_finished_costs(tuning, job, err);
    tuning->has_new_costs = ok;
    return ok;
}

/* Two hosts do not show how MPI's own allreduce scales, nor where the others overtake each other.
 */
static bool measure_more_hosts(struct tuning *tuning, const struct job *first, struct error *err)
{
    const int most_hosts = 32;
    int hosts = MIN(tuning->here.hosts, most_hosts);
    struct job job = {.type = JOB_PROFILE,
                      .ranks = hosts * first->ranks_per_host,
                      .ranks_per_host = first->ranks_per_host,
                      .profile = first->profile};
    job.profile.point_count = 0;
    job.profile.times_links = true;
    if (hosts <= 2 || profile_has_allreduces(&tuning->profile, hosts, job.ranks))
        return true;
    tuning->reused_costs = false;
    progress_note(&tuning->session->progress, "Timing the allreduce algorithms on %d hosts", hosts);
    return measure(tuning, &job, err);
}

/* Refuses what no timing could make fit. Other hosts may share a unit's state, and splits all of
 * it.
 */
static bool check_shapes_fit(const struct tuning *tuning, struct error *err)
{
    const struct graph *graph = tuning->graph;
    const struct search *search = &tuning->search;
    double limit = (double)search->machine.memory_bytes;
    double states = optimizer_state_count(&search->recipe.optimizer);
    int splits = graph->splits ? 1 : tuning->space.pins.splits;
    int sharers = splits ? MIN(splits, search->hosts) : search->hosts;
    double total = 0;
    for (int u = 0; u < graph->unit_count; u++) {
        double weights = (double)(graph_unit_weight_floats(graph, u) * sizeof(float));
        double gradients = (double)(graph_unit_gradient_floats(graph, u) * sizeof(float));
        double own = weights + gradients * (1 + states * sharers / search->hosts);
        if (unit_has_weight_pass(&graph->units[u]))
            own += (double)sample_tensor_bytes(graph, u, 1);
        if (own / sharers > limit)
            return error_input_coded(err, "needs_memory",
                                     "no plan fits in %s of memory a host; layer '%s' alone takes "
                                     "at least %s on each of %s",
                                     text_bytes(limit).text, graph_unit_name(graph, u),
                                     text_bytes(own / sharers).text,
                                     text_count(sharers, "host", "hosts").text);
        total += weights + gradients * (1 + states);
    }
    return total <= limit * search->hosts ||
           error_input_coded(err, "needs_memory",
                             "no plan fits in %s of memory on %s; the weights, their gradients and "
                             "the optimizer's state alone take %s, or at least %.0f such hosts",
                             text_bytes(limit).text,
                             text_count(search->hosts, "host", "hosts").text,
                             text_bytes(total).text, ceil(total / limit));
}

bool tune_measure_missing(struct tuning *tuning, struct error *err)
{
    const struct survey *here = &tuning->here;
    struct session *session = tuning->session;

    /* Two hosts show the network, and the others are alike. */
    struct job job = {.type = JOB_PROFILE, .ranks_per_host = here->machine.cores};
    if (session->world)
        job.ranks_per_host = MIN(job.ranks_per_host, here->ranks_per_host);
    job.ranks = job.ranks_per_host * MIN(here->hosts, 2);
    job.profile.profile_id = tuning->profile.id;
    job.profile.recipe = tuning->search.recipe;
    job.profile.recipe.optimizer.schedule.table = NULL;
    job.profile.cores_per_host = here->machine.cores;
    /* In less, slices would fit the caches, and their costs would mislead later searches too. */
    job.profile.memory_bytes =
        MIN(here->machine.memory_bytes, MAX(tuning->search.machine.memory_bytes, 128 * MIB));
    list_missing(tuning, &job);
    int points = job.profile.point_count;
    int most_threads = points ? job.profile.points[points - 1].threads : 1;
    job.spacing = most_threads > 1 && most_threads <= here->machine.cores;
    const bool spans[TIER_COUNT] = {job.ranks_per_host > 1 && here->machine.cores_per_cache > 1,
                                    job.ranks_per_host > here->machine.cores_per_cache,
                                    here->hosts > 1};
    bool needs_links =
        job.ranks > 1 && !profile_has_allreduces(&tuning->profile, MIN(here->hosts, 2), job.ranks);
    for (enum tier tier = 0; tier < TIER_COUNT; tier++)
        needs_links |= spans[tier] && !profile_has_tier(&tuning->profile, tier);
    job.profile.times_links = needs_links || !tuning->profile.link_count;
    tuning->reused_costs = job.profile.point_count == 0 && !needs_links;
    if (tuning->reused_costs)
        return measure_more_hosts(tuning, &job, err);
    if (!check_shapes_fit(tuning, err))
        return false;
    progress_note(&session->progress, "Timing %s of unit on %s",
                  text_count(tuning->graph->kind_count, "kind", "kinds").text,
                  text_count(MIN(here->hosts, 2) * here->machine.cores, "core", "cores").text);
    return measure(tuning, &job, err) && measure_more_hosts(tuning, &job, err);
}

bool tune_has_all_points(const struct tuning *tuning)
{
    struct job job = {0};
    list_missing(tuning, &job);
    return job.profile.point_count == 0;
}
