/* Each run is first turned into the slowdown of the cores at which the simulator would predict it.
 * By the node model that is (1 + spread * z) / speed, where z is the expected largest of as many
 * normal draws as the run had hosts. So a line through the slowdowns gives both. */
#include "planner/calibration.h"

#include "base/numbers.h"

#include <gsl/gsl_fit.h>
#include <gsl/gsl_roots.h>
#include <stdlib.h>

/* One run, on nodes that are all alike. */
struct replay {
    const struct observation *observation;
    struct search search;
    struct predictor predictor;
};

static double relative_error(double log_slowdown, void *context)
{
    const struct replay *replay = context;
    const struct plan *plan = &replay->observation->plan;
    int ranks = layout_ranks(&plan->layout);
    double *slowdowns = NEW(double, ranks);
    for (int r = 0; r < ranks; r++)
        slowdowns[r] = exp(log_slowdown);
    double step_s = predict_adjusted(&replay->predictor, plan, slowdowns);
    free(slowdowns);
    return log(step_s / replay->observation->step_s);
}

static bool has_costs(const struct replay *replay, int kinds)
{
    const struct plan *plan = &replay->observation->plan;
    for (int i = 0; i < plan->layout.partitions * kinds; i++)
        if (!costs_cover(&replay->predictor.costs, i % kinds, plan->layout.threads,
                         &plan->kernels[i]))
            return false;
    return true;
}

/* Zero if there is none. */
static double find_slowdown(struct replay *replay)
{
    const double widest = log(1e4);
    double product = relative_error(-widest, replay) * relative_error(widest, replay);
    if (!isfinite(product) || product >= 0)
        return 0;
    gsl_function function = {.function = relative_error, .params = replay};
    gsl_root_fsolver *solver = gsl_root_fsolver_alloc(gsl_root_fsolver_brent);
    gsl_root_fsolver_set(solver, &function, -widest, widest);
    for (int i = 0;
         i < 50 && gsl_root_fsolver_x_upper(solver) - gsl_root_fsolver_x_lower(solver) > 1e-6; i++)
        gsl_root_fsolver_iterate(solver);
    double slowdown = exp(gsl_root_fsolver_root(solver));
    gsl_root_fsolver_free(solver);
    return slowdown;
}

/* Where the links take most of a step, a small error in their time would pass for slow cores. */
static bool shows_cores(struct replay *replay, double slowdown)
{
    return relative_error(log(2 * slowdown), replay) >= log(1.5);
}

static int hosts_of(const struct replay *replay)
{
    return replay->observation->plan.layout.hosts;
}

static void note_layout(const struct layout *layout, struct calibration_fit *fit)
{
    struct calibration *seen = &fit->calibration;
    fit->most_hosts = MAX(fit->most_hosts, layout->hosts);
    seen->most_threads = MAX(seen->most_threads, layout->threads);
    seen->most_busy_cores =
        MAX(seen->most_busy_cores, layout_ranks_per_host(layout) * layout->threads);
}

static void fit_line(struct replay *replays, const double *slowdowns, struct calibration_fit *fit)
{
    int count = fit->calibration.runs;
    double *largest = NEW(double, count);
    int *hosts = NULL;
    int different = 0;
    for (int i = 0; i < count; i++) {
        largest[i] = node_expected_largest(hosts_of(&replays[i]));
        numbers_insert(&hosts, &different, hosts_of(&replays[i]));
        note_layout(&replays[i].observation->plan.layout, fit);
    }
    fit->has_spread = different >= CALIBRATION_LEAST_COUNTS;
    if (fit->has_spread) {
        double alone = 0;
        double slope = 0;
        double unused[4];
        gsl_fit_linear(largest, 1, slowdowns, 1, (size_t)count, &alone, &slope, unused, unused + 1,
                       unused + 2, unused + 3);
        fit->node_spread = slope > 0 ? slope / fmax(alone, 2 * slope) : 0;
    }
    double typical = 0;
    for (int i = 0; i < count; i++)
        typical += slowdowns[i] / (1 + fit->node_spread * largest[i]) / count;
    double squares = 0;
    for (int i = 0; i < count; i++)
        squares +=
            pow(relative_error(log(typical * (1 + fit->node_spread * largest[i])), &replays[i]), 2);
    fit->calibration.speed = 1 / typical;
    fit->calibration.residual = sqrt(squares / count);
    free(hosts);
    free(largest);
}

struct calibration_fit calibration_fit(const struct graph *graph, const struct search *search,
                                       const struct profile *profile,
                                       const struct observation *observations, int count)
{
    struct calibration_fit fit = {.node_spread = search->machine.node_spread};
    struct replay *replays = NEW(struct replay, count);
    double *slowdowns = NEW(double, count);
    int used = 0;
    for (int i = 0; i < count; i++) {
        struct replay *replay = &replays[used];
        *replay = (struct replay){.observation = &observations[i], .search = *search};
        replay->search.recipe = observations[i].recipe;
        replay->search.calibration = (struct calibration){.runs = 1, .speed = 1};
        replay->search.machine.node_spread = 0;
        replay->predictor = predictor_create(graph, &replay->search, profile);
        slowdowns[used] = has_costs(replay, graph->kind_count) ? find_slowdown(replay) : 0;
        fit.unexplained += slowdowns[used] == 0;
        if (slowdowns[used] > 0 && shows_cores(replay, slowdowns[used]))
            used++;
        else
            predictor_free(&replay->predictor);
    }
    fit.calibration.runs = used;
    if (used)
        fit_line(replays, slowdowns, &fit);
    for (int i = 0; i < used; i++)
        predictor_free(&replays[i].predictor);
    free(replays);
    free(slowdowns);
    return fit;
}
