#include "schedule/profile.h"

#include "base/numbers.h"

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

const char *const phase_names[PHASE_COUNT] = {"forward", "input_gradient", "weight_gradient",
                                              "update"};

struct phrase profile_update_name(const struct optimizer *optimizer)
{
    struct phrase name;
    snprintf(name.text, sizeof name.text, "%s/%d%s", optimizer->name,
             optimizer_state_count(optimizer),
             optimizer->clip_norm > 0 || optimizer->global_clip_norm > 0 ? "+norm" : "");
    return name;
}

int profile_first_untimed(const struct profile *profile, const struct graph *graph,
                          const struct optimizer *optimizer, struct profile_point point)
{
    bool *timed = NEW(bool, graph->kind_count);
    struct phrase update = profile_update_name(optimizer);
    for (int i = 0; i < profile->cost_count; i++) {
        const struct unit_cost *cost = &profile->costs[i];
        if (cost->threads == point.threads && cost->samples == point.samples &&
            text_equal(cost->kernel, update.text))
            timed[cost->kind] = true;
    }
    int kind = 0;
    while (kind < graph->kind_count && timed[kind])
        kind++;
    free(timed);
    return kind;
}

bool profile_covers(const struct profile *profile, const struct graph *graph,
                    const struct optimizer *optimizer, struct profile_point point)
{
    return profile_first_untimed(profile, graph, optimizer, point) == graph->kind_count;
}

static size_t scaled(size_t bytes, double scale)
{
    return (size_t)ceil((double)bytes * scale);
}

/* Of a scratch, the threads' buffers stay as they are, and copies of the weights go with those. */
void profile_scale_cost(struct unit_cost *cost, struct cost_scale scale, size_t weight_floats)
{
    double pass = cost->phase == PHASE_UPDATE ? scale.weights : scale.pass;
    cost->seconds *= pass;
    cost->split_s *= pass;
    cost->accumulate_s *= scale.weights;
    cost->each_step_s *= scale.weights;
    struct kernel_needs *needs = &cost->needs;
    size_t threads = (size_t)cost->threads;
    size_t buffers = MIN(needs->scratch_bytes, threads * MIB);
    size_t copies = MIN(needs->scratch_bytes - buffers, threads * weight_floats * sizeof(float));
    needs->scratch_bytes = buffers + scaled(copies, scale.weights) +
                           scaled(needs->scratch_bytes - buffers - copies, scale.tensors);
    needs->saved_bytes = scaled(needs->saved_bytes, scale.tensors);
    needs->cache_bytes = scaled(needs->cache_bytes, scale.weights);
}

void profile_scale_costs(struct profile *profile, int first, double factor)
{
    for (int i = first; i < profile->cost_count; i++) {
        struct unit_cost *cost = &profile->costs[i];
        cost->seconds *= factor;
        cost->split_s *= factor;
        cost->accumulate_s *= factor;
        cost->each_step_s *= factor;
    }
}

size_t profile_graph_bytes(const struct graph *graph)
{
    const size_t small_block = 32; /* each list and name is one of malloc's smallest blocks */
    return (size_t)graph->unit_count * (sizeof(struct unit) + 2 * small_block) +
           (size_t)graph->layer_count * (sizeof(struct layer) + 4 * small_block) +
           (size_t)graph->weight_count * sizeof(struct weight);
}

void profile_mark_spoiled(struct profile *profile)
{
    if (!profile->spoiled_at)
        profile->spoiled_at = time(NULL);
}

bool profile_has_expired(const struct profile *profile)
{
    const int64_t hour_s = 3600;
    return profile->spoiled_at && profile->spoiled_at < time(NULL) - hour_s;
}

bool profile_has_tier(const struct profile *profile, enum tier tier)
{
    for (int i = 0; i < profile->link_count; i++)
        if (profile->links[i].tier == tier)
            return true;
    return false;
}

bool profile_has_allreduces(const struct profile *profile, int hosts, int ranks)
{
    for (int i = 0; i < profile->allreduce_count; i++)
        if (profile->allreduces[i].hosts == hosts && profile->allreduces[i].ranks == ranks)
            return true;
    return false;
}

void profile_free(struct profile *profile)
{
    free(profile->costs);
    free(profile->links);
    free(profile->allreduces);
    *profile = (struct profile){0};
}
