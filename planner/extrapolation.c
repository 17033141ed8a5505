#include "planner/extrapolation.h"

#include "base/numbers.h"

#include <stdlib.h>

struct evidence {
    const struct search *search;
    const struct machine *target, *profiled;
    const struct plan *plan;
    struct usage usage;
    int timed_threads, timed_samples;
    bool described, calibrated, scaled;
};

static bool is_scaled(const struct evidence *evidence)
{
    return evidence->target->peak_flops > 0 || evidence->target->speed != 1;
}

static double scaled_cores(const struct evidence *evidence)
{
    return evidence->described && !evidence->calibrated && is_scaled(evidence);
}

static double assumed_cores(const struct evidence *evidence)
{
    return evidence->described && !evidence->calibrated && !is_scaled(evidence) &&
           !text_equal(evidence->target->cpu_model, evidence->profiled->cpu_model);
}

static double shared_memory(const struct evidence *evidence)
{
    int seen = MAX(evidence->profiled->cores, evidence->search->calibration.most_busy_cores);
    return evidence->described && evidence->usage.busy_cores > seen;
}

static double thread_doublings(const struct evidence *evidence)
{
    double threads = evidence->usage.threads;
    double from_timed = log2(threads / evidence->timed_threads);
    int measured = evidence->search->calibration.most_threads;
    return measured ? fmin(from_timed, fabs(log2(threads / measured))) : from_timed;
}

static double sample_doublings(const struct evidence *evidence)
{
    return fmax(log2((double)evidence->usage.samples / evidence->timed_samples), 0);
}

static double scaled_slabs(const struct evidence *evidence)
{
    return evidence->scaled;
}

/* The largest share of the step that a partition spends on messages and collectives. */
static double communication(const struct evidence *evidence)
{
    const struct plan *plan = evidence->plan;
    if (!evidence->search->extrapolated || (!evidence->described && plan->layout.hosts == 1))
        return 0;
    double most_s = 0;
    for (int p = 0; p < plan->layout.partitions; p++)
        most_s = fmax(most_s, plan->breakdowns[p].transfer_s + plan->breakdowns[p].allreduce_s);
    return most_s / plan->predicted_step_s;
}

static double slowest_host(const struct evidence *evidence)
{
    int hosts = evidence->plan->layout.hosts;
    return hosts > 1 ? evidence->target->node_spread * node_expected_largest(hosts) : 0;
}

/* No fit is exact, even where it meets a single run. */
static double residual(const struct evidence *evidence)
{
    return evidence->calibrated ? fmax(evidence->search->calibration.residual, 0.01) : 0;
}

/* The deviations are assumed. Each is multiplied by its amount, which is 0 if it does not apply. */
static const struct {
    const char *name, *text;
    double deviation;
    double (*amount)(const struct evidence *evidence);
} rows[] = {
    {"peak", "the cores' speed is scaled from that of the profiled ones", 0.1, scaled_cores},
    {"speed", "the cores are taken to be as fast as the profiled ones", 0.2, assumed_cores},
    {"memory", "more cores share caches and memory than were busy in the profile", 0.05,
     shared_memory},
    {"threads", "a rank has more threads than were timed", 0.05, thread_doublings},
    {"samples", "a micro-batch has more samples than were timed", 0.025, sample_doublings},
    {"splits", "the times of slabs are scaled from those of whole layers", 0.1, scaled_slabs},
    {"links", "messages and collectives are modelled, and were not timed on these ranks", 0.25,
     communication},
    {"nodes", "the slowest node follows from the spread of their speeds", 0.5, slowest_host},
    {"calibration", "the nodes' speed is fitted to measured runs", 1, residual}};

double extrapolations_find(const struct predictor *predictor, struct plan *plan)
{
    const struct search *search = predictor->search;
    int threads = plan->layout.threads;
    struct evidence evidence = {.search = search,
                                .target = &search->machine,
                                .profiled = &predictor->profile->machine,
                                .plan = plan,
                                .usage = predict_usage(predictor, &plan->layout),
                                .timed_threads = costs_timed_threads(&predictor->costs, threads),
                                .timed_samples = costs_largest_size(&predictor->costs, threads),
                                .described = *search->machine.name != '\0',
                                .scaled = predictor->profile->is_scaled,
                                .calibrated = search->calibration.runs > 0};
    struct text names = {0};
    double variance = 0;
    for (int i = 0; i < COUNT_OF(rows); i++) {
        double deviation = rows[i].deviation * rows[i].amount(&evidence);
        if (deviation > 0) {
            text_join(&names, " ", rows[i].name);
            variance += deviation * deviation;
        }
    }
    TEXT_SET(plan->extrapolations, names.chars ? names.chars : "");
    free(names.chars);
    return sqrt(variance);
}

const char *extrapolation_at(const char *names, int index, const char **name)
{
    for (int i = 0; i < COUNT_OF(rows); i++)
        if (text_has_word(names, rows[i].name) && index-- == 0) {
            *name = rows[i].name;
            return rows[i].text;
        }
    return NULL;
}
