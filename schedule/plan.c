#include "schedule/plan.h"

#include <stdlib.h>

void plan_free(struct plan *plan)
{
    schedule_free(&plan->schedule);
    free(plan->chunks);
    free(plan->breakdowns);
    free(plan->kernels);
    free(plan->algorithms);
    *plan = (struct plan){0};
}

const char *plan_recompute(const struct plan *plan)
{
    int recomputing = 0;
    for (int c = 0; c < plan->schedule.chunks; c++)
        recomputing += plan->chunks[c].segments > 0;
    if (recomputing == 0)
        return "none";
    return recomputing == plan->schedule.chunks ? "all" : "some";
}

bool plan_narrows(const struct plan *plan)
{
    bool narrows = false;
    for (int c = 0; c < plan->schedule.chunks; c++)
        narrows |= plan->chunks[c].narrows;
    return narrows;
}

const struct algorithm *plan_algorithm(const struct plan *plan, struct algorithm_choice wanted)
{
    for (int i = 0; i < plan->algorithm_count; i++) {
        const struct algorithm_choice *own = &plan->algorithms[i];
        if (own->kind == wanted.kind && own->partitions == wanted.partitions &&
            own->ranks == wanted.ranks && own->urgent == wanted.urgent &&
            own->most_bytes == wanted.most_bytes)
            return own->algorithm;
    }
    return NULL;
}

const char *plan_allreduce(const struct plan *plan)
{
    const struct algorithm_choice *longest = plan->algorithms;
    for (int i = 1; i < plan->algorithm_count; i++)
        if (plan->algorithms[i].most_bytes > longest->most_bytes &&
            plan->algorithms[i].kind != COLLECTIVE_HALO)
            longest = &plan->algorithms[i];
    if (plan->algorithm_count)
        return longest->algorithm->name;
    return layout_ranks(&plan->layout) > 1 ? "ring" : NULL; /* stored in format 1 */
}

int plan_partition_of(const struct plan *plan, int unit)
{
    int chunk = plan->schedule.chunks - 1;
    while (plan->chunks[chunk].first_unit > unit)
        chunk--;
    return plan->schedule.partition_of[chunk];
}

struct wiring plan_wiring(const struct plan *plan, const struct graph *graph)
{
    int *chunk_of = NEW(int, graph->unit_count);
    for (int c = 0; c < plan->schedule.chunks; c++)
        for (int i = 0; i < plan->chunks[c].unit_count; i++)
            chunk_of[plan->chunks[c].first_unit + i] = c;
    struct wiring wiring = wiring_find(graph, chunk_of, plan->schedule.chunks);
    for (struct channel *own = wiring.channels; own < wiring.channels + wiring.channel_count; own++)
        own->rounds = plan->chunks[own->gradients ? own->to : own->from].rounds;
    free(chunk_of);
    return wiring;
}

int *plan_units(const struct plan *plan, int partition, int *count)
{
    int *units = NULL;
    *count = 0;
    for (int c = 0; c < plan->schedule.chunks; c++) {
        if (plan->schedule.partition_of[c] != partition)
            continue;
        for (int i = 0; i < plan->chunks[c].unit_count; i++)
            *APPEND(units, *count) = plan->chunks[c].first_unit + i;
    }
    return units;
}

size_t breakdown_bytes(const struct breakdown *breakdown)
{
    return breakdown->weight_bytes + breakdown->optimizer_bytes + breakdown->activation_bytes +
           breakdown->buffer_bytes + breakdown->process_bytes;
}
