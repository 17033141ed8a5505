/* Times units with every core busy. Each round's times are divided by the probe's within it, so
 * that rounds from a disturbed moment compare with the others. */
#include "base/activity.h"
#include "base/numbers.h"
#include "base/process.h"
#include "base/stop.h"
#include "graph/size_limits.h"
#include "kernels/engine/probe.h"
#include "kernels/threads.h"
#include "profiler/contest.h"
#include "profiler/conversion.h"
#include "profiler/noise.h"
#include "profiler/profiler.h"
#include "profiler/slice.h"

#include <math.h>
#include <omp.h>
#include <stdlib.h>

/* Rounds after every kernel has had one. Between the two limits, a heat lasts so many seconds. */
struct heat {
    enum round_type type; /* every third of the fused rounds is split */
    int least_rounds, most_rounds;
    double seconds;
};
static const struct heat short_heats[] = {{ROUND_FUSED, 2, 16, 0.8}, {ROUND_FINAL, 2, 8, 0.4}, {0}};
static const struct heat long_heats[] = {
    {ROUND_TRIAL, 1, 16, 0.4}, {ROUND_SPLIT, 1, 4, 0.2}, {ROUND_FINAL, 2, 8, 0.4}, {0}};
static const double long_round_s = 0.1;

struct timer {
    const struct profiling *profiling;
    struct profile *profile;
    struct series probes_s, round_spreads, rank_spreads;
    struct noise_account noise;
    int *representatives;

    /* For the current thread count. */
    struct comm *team;
    struct probe *probe;
    struct contest *contest;
    size_t budget_bytes, slice_bytes, cache_bytes;
};

struct core_binding profiler_bind_threads(const struct comm *host, const struct topology *topology,
                                          int threads)
{
    struct mask *masks = comm_gather(host, topology_mask(topology), sizeof *masks);
    struct core_binding binding =
        topology_binding(topology, masks, comm_size(host), comm_rank(host), threads);
    free(masks);
    threads_start(threads, topology_bind, &binding);
    return binding;
}

/* Makes each reading the team's mean, in units of the probe's time. */
static void share_readings(const struct timer *timer, struct reading (*readings)[PHASE_COUNT],
                           double probe_s)
{
    double *values = &readings[0][0].seconds;
    int count = timer->profiling->graph->kind_count * PHASE_COUNT *
                (int)(sizeof(struct reading) / sizeof(double));
    for (int i = 0; i < count; i++)
        values[i] /= probe_s * comm_size(timer->team);
    comm_sum(timer->team, values, count);
}

static void note_rank_spread(struct timer *timer, double busy)
{
    double ranks = comm_size(timer->team);
    double sums[] = {busy, busy * busy};
    comm_sum(timer->team, sums, COUNT_OF(sums));
    if (ranks > 1) {
        double variance = fmax(sums[1] - sums[0] * sums[0] / ranks, 0) / (ranks - 1);
        series_add(&timer->rank_spreads, sqrt(variance) / (sums[0] / ranks));
    }
}

/* The rounds on one timed step. */
struct timed_rounds {
    struct timed_step *step;
    int (*picks)[PHASE_COUNT];
    struct reading (*readings)[PHASE_COUNT];
    struct series fused_s;
    double busy;    /* in probes */
    double fastest; /* of the rounds that were not split, likewise; or 0 */
};

static bool is_whole_and_fused(enum round_type type)
{
    return type == ROUND_FUSED || type == ROUND_FINAL;
}

/* By the team's mean, as the readings are. */
static bool is_dropped(struct timer *timer, struct timed_rounds *rounds, enum round_type type,
                       double round_s, double waited_s, double probe_s)
{
    double ranks = comm_size(timer->team);
    double means[] = {round_s / ranks, waited_s / ranks, round_s / probe_s / ranks};
    comm_sum(timer->team, means, COUNT_OF(means));
    comm_broadcast(timer->team, means, sizeof means);
    struct noise_round round = {.seconds = means[0], .waited_s = means[1]};
    if (is_whole_and_fused(type)) {
        rounds->fastest = rounds->fastest > 0 ? fmin(rounds->fastest, means[2]) : means[2];
        round.ratio = means[2] / rounds->fastest;
    }
    return noise_drops(&timer->noise, round);
}

/* Returns the slowest rank's time. */
static double run_round(struct timer *timer, struct timed_rounds *rounds, enum round_type type,
                        bool untried)
{
    const int(*picks)[PHASE_COUNT] = (const int(*)[PHASE_COUNT])rounds->picks;
    double round_s = 0;
    double probe_s = 0;
    for (bool again = true; again;) {
        double waited_s = noise_waited_s();
        double start_s = process_now_s();
        probe_s = timed_step_run(rounds->step, timer->probe, picks, type, rounds->readings);
        round_s = process_now_s() - start_s - rounds->step->repeated_s;
        waited_s = fmax(noise_waited_s() - waited_s, 0);
        again = !untried && is_dropped(timer, rounds, type, round_s, waited_s, probe_s);
    }
    rounds->busy += round_s / probe_s;

    share_readings(timer, rounds->readings, probe_s);
    contest_record(timer->contest, type, picks,
                   (const struct reading(*)[PHASE_COUNT])rounds->readings);
    probe_s /= comm_size(timer->team);
    comm_sum(timer->team, &probe_s, 1);
    series_add(&timer->probes_s, probe_s);
    return comm_max(timer->team, round_s);
}

static bool has_picks(const struct timed_rounds *rounds)
{
    bool any = false;
    for (int kind = 0; kind < rounds->step->graph->kind_count; kind++)
        for (int phase = 0; phase < PHASE_COUNT; phase++)
            any |= rounds->picks[kind][phase] != NO_PICK;
    return any;
}

static bool run_heat(struct timer *timer, struct timed_rounds *rounds, const struct heat *heat,
                     struct error *err)
{
    int settled = 0;
    double spent_s = 0;
    double allowed_s =
        heat->seconds * profiler_effort(timer->profile->haste, timer->profiling->point_count);
    while (settled < heat->least_rounds || (settled < heat->most_rounds && spent_s < allowed_s) ||
           (heat->type == ROUND_TRIAL && contest_owes_trials(timer->contest))) {
        ACTIVITY("timing layers");
        if (!comm_agree(timer->team, stop_check(err), err))
            return false;
        enum round_type type =
            heat->type == ROUND_FUSED && settled % 3 == 1 ? ROUND_SPLIT : heat->type;
        bool untried = contest_pick(timer->contest, type, rounds->picks);
        if (!has_picks(rounds))
            break;
        double round_s = run_round(timer, rounds, type, untried);
        if (untried)
            continue;
        settled++;
        spent_s += round_s;
        if (is_whole_and_fused(type))
            series_add(&rounds->fused_s, round_s);
    }
    return true;
}

static bool run_rounds(struct timer *timer, struct timed_step *step, struct error *err)
{
    size_t kinds = (size_t)step->graph->kind_count;
    struct timed_rounds rounds = {step};
    rounds.picks = heap_zeroed(kinds, sizeof *rounds.picks);
    rounds.readings = heap_zeroed(kinds, sizeof *rounds.readings);
    bool ok = true;
    bool is_long = step->guessed_s > long_round_s;
    for (const struct heat *heat = is_long ? long_heats : short_heats; ok && heat->most_rounds;
         heat++)
        ok = run_heat(timer, &rounds, heat, err);
    if (ok) {
        series_add(&timer->round_spreads,
                   numbers_spread(rounds.fused_s.values, rounds.fused_s.count));
        note_rank_spread(timer, rounds.busy);
    }
    free(rounds.fused_s.values);
    free(rounds.picks);
    free(rounds.readings);
    return ok;
}

/* Slices stay far larger than the caches, even if fewer cores can then be kept busy. */
static size_t slice_limit(const struct profiling *profiling, size_t workers)
{
    size_t half = profiling->memory_bytes / 2;
    return MAX(half / workers, MIN(half, 256 * MIB));
}

/* Times the kinds that one sample holds, from `*kind` on, and moves that past them. */
static bool time_sample(struct timer *timer, struct profile_point point, int *kind,
                        struct error *err)
{
    const struct graph *graph = timer->profiling->graph;
    struct slice slice =
        slice_create(graph, timer->representatives[*kind], point, timer->slice_bytes);
    bool sliced = slice.graph.unit_count > 0;
    if (sliced)
        graph = &slice.graph;
    struct sample sample =
        sample_choose(graph, *kind, slice.samples, sliced ? 0 : timer->budget_bytes);
    struct timed_step step;
    bool ok = timed_step_create(&step, graph, &sample,
                                (struct profile_point){point.threads, slice.samples},
                                &timer->profiling->recipe->optimizer, timer->cache_bytes, err);
    ok = comm_agree(timer->team, ok, err);
    if (ok) {
        contest_begin(timer->contest, &step, point);
        ok = run_rounds(timer, &step, err);
    }
    int first_cost = timer->profile->cost_count;
    if (ok)
        contest_finish(timer->contest, timer->profile);
    for (int i = first_cost; i < timer->profile->cost_count; i++)
        slice_scale(&slice, &timer->profile->costs[i]);
    *kind = sample.end_kind;
    timed_step_destroy(&step);
    sample_free(&sample);
    slice_free(&slice);
    return ok;
}

static bool time_point(struct timer *timer, struct profile_point point, struct error *err)
{
    const struct graph *graph = timer->profiling->graph;
    bool ok = true;
    for (int kind = point.first_kind; ok && kind < graph->kind_count;) {
        ok = time_sample(timer, point, &kind, err);
        if (ok && !timer->profile->process_bytes) {
            process_reset_peak();
            double bytes = (double)process_resident_bytes() - (double)profile_graph_bytes(graph);
            timer->profile->process_bytes = (size_t)comm_max(timer->team, fmax(bytes, 1));
        }
    }
    return ok;
}

/* A rank that rested while an earlier team worked must decide on each round as the others do. */
static void catch_up(struct timer *timer)
{
    comm_broadcast(timer->team, &timer->noise, sizeof timer->noise);
    comm_broadcast(timer->team, &timer->profile->process_bytes,
                   sizeof timer->profile->process_bytes);
}

/* Times the points from `first` to `end`, which have one thread count. */
static bool time_team(struct timer *timer, int first, int end, struct error *err)
{
    const struct profiling *profiling = timer->profiling;
    const struct machine *machine = &timer->profile->machine;
    int threads = profiling->points[first].threads;
    catch_up(timer);
    struct comm *host = comm_split_by_host(timer->team);
    profiler_bind_threads(host, profiling->topology, threads);
    timer->budget_bytes = profiling->memory_bytes / 2 / (size_t)comm_size(host);
    size_t sharers = (size_t)MIN(comm_size(host), MAX(machine->cores_per_cache / threads, 1));
    timer->cache_bytes =
        MAX(machine->l3_bytes, 8 * MIB) / sharers + machine->l2_bytes * (size_t)threads;
    timer->cache_bytes = MIN(timer->cache_bytes, timer->budget_bytes / 2);
    comm_free(host);

    timer->probe = probe_create(threads, err);
    timer->contest = contest_create(profiling->graph, profiling->recipe);
    bool ok = comm_agree(timer->team, timer->probe != NULL, err);
    if (ok && profiling->graph->precision == PRECISION_BF16 &&
        threads == profiling->points->threads)
        ok = profiler_time_conversion(timer->team, threads, timer->cache_bytes,
                                      &timer->profile->conversion_s, err);
    for (int i = first; ok && i < end; i++) {
        progress_update(profiling->progress, "timing layers, %d/%d: %s, %s", i + 1,
                        profiling->point_count, text_count(threads, "thread", "threads").text,
                        text_count(profiling->points[i].samples, "sample", "samples").text);
        ok = time_point(timer, profiling->points[i], err);
    }
    contest_destroy(timer->contest);
    probe_destroy(timer->probe);
    return ok;
}

/* The reference speed is the machine's in its better moments. */
static void convert_to_seconds(const struct timer *timer, int first_cost)
{
    struct profile *profile = timer->profile;
    if (profile->probe_s == 0) {
        profile->probe_s = numbers_quantile(timer->probes_s.values, timer->probes_s.count, 0.25);
        profile->round_spread = series_median(timer->round_spreads);
    }
    if (profile->rank_spread == 0)
        profile->rank_spread = series_median(timer->rank_spreads);
    profile_scale_costs(profile, first_cost, profile->probe_s);
}

/* Where the runtime holds places, each rank's begin at the core of its own number. So those work
 * whose cores a run with so many threads would give to its ranks. */
static bool has_work(const struct profiling *profiling, const struct comm *host, int threads,
                     int workers)
{
    if (omp_get_num_places() == 0)
        return comm_rank(host) < workers;
    struct machine machine = topology_describe(profiling->topology);
    machine_limit_cores(&machine, comm_size(host));
    bool works = false;
    for (int w = 0; w < workers; w++)
        works |= machine_first_core(&machine, threads, workers, w) == comm_rank(host);
    return works;
}

/* Every core is kept busy, unless so many copies of the largest slice would not fit. */
static bool count_workers(struct timer *timer, struct profile_point largest, int *workers,
                          struct error *err)
{
    const struct profiling *profiling = timer->profiling;
    const struct graph *graph = profiling->graph;
    size_t most = (size_t)MAX(profiling->cores_per_host / largest.threads, 1);
    timer->slice_bytes = slice_limit(profiling, most);
    for (int kind = 0; kind < graph->kind_count; kind++) {
        struct slice slice =
            slice_create(graph, timer->representatives[kind], largest, timer->slice_bytes);
        bool fits = unit_fits_rank(slice.graph.unit_count ? &slice.graph : graph, slice.unit, err);
        slice_free(&slice);
        if (!fits)
            return false;
        if (slice.bytes > profiling->memory_bytes)
            return error_input_coded(
                err, "needs_memory",
                "layer '%s' takes %s to time, even on its smallest slice, and there is only %s",
                graph_unit_name(graph, slice.unit), text_bytes((double)slice.bytes).text,
                text_bytes((double)profiling->memory_bytes).text);
        most = MIN(most, MAX(profiling->memory_bytes / 2 / slice.bytes, 1));
    }
    *workers = (int)most;
    return true;
}

bool profiler_time_units(const struct profiling *profiling, struct profile *profile,
                         struct error *err)
{
    struct timer timer = {.profiling = profiling,
                          .profile = profile,
                          .representatives = sample_representatives(profiling->graph)};
    struct comm *host = comm_split_by_host(profiling->world);
    int first_cost = profile->cost_count;
    bool ok = true;
    for (int first = 0, end = 0; ok && first < profiling->point_count; first = end) {
        int threads = profiling->points[first].threads;
        while (end < profiling->point_count && profiling->points[end].threads == threads)
            end++;
        int workers = 0;
        ok = count_workers(&timer, profiling->points[end - 1], &workers, err);
        bool works = ok && has_work(profiling, host, threads, workers);
        timer.team = comm_split(profiling->world, works ? 0 : -1, comm_rank(profiling->world));
        ok = ok && (!works || time_team(&timer, first, end, err));
        comm_free(timer.team);
        comm_rest(profiling->world);
        ok = comm_agree(profiling->world, ok, err);
    }
    convert_to_seconds(&timer, first_cost);
    if (noise_has_spoiled(&timer.noise))
        profile_mark_spoiled(profile);
    comm_free(host);
    free(timer.representatives);
    free(timer.probes_s.values);
    free(timer.round_spreads.values);
    free(timer.rank_spreads.values);
    return ok;
}
