#include "tests/planner/scenario.h"

#include "base/numbers.h"
#include "graph/ops/conv.h"
#include "graph/ops/end.h"
#include "planner/points.h"

#include <stdlib.h>

static void build_chain(struct graph *graph)
{
    graph->name = heap_string("chain");
    int x = NO_TENSOR;
    for (int l = 0; l <= SCENARIO_LAYERS; l++) {
        char *name = text_format("layer_%d", l);
        graph_begin_layer(graph, name, "Dense");
        x = l ? graph_dense(graph, x, &(struct dense_settings){.units = SCENARIO_WIDTH})
              : graph_input(graph, &(struct input_settings){.shape = {SCENARIO_WIDTH}});
        graph_end_layer(graph, x);
        free(name);
    }
    graph_loss(graph, x, NO_TENSOR,
               &(struct loss_settings){.function = "mean_squared_error", .weight = 1});
    struct error err;
    assert_ok(graph_check(graph, &err), &err);
    graph_finish(graph, 16);
}

static void add_link(struct profile *profile, enum tier tier, double bytes_per_s)
{
    for (size_t bytes = KIB; bytes <= MIB; bytes *= KIB)
        *APPEND(profile->links, profile->link_count) = (struct link_cost){
            tier, LINK_TRANSFER, 2, bytes, 1e-6 + (double)bytes / bytes_per_s, 0};
}

struct scenario *scenario_create(int hosts, int cores_per_host, double network_bytes_per_s)
{
    struct scenario *scenario = NEW(struct scenario, 1);
    build_chain(&scenario->graph);
    struct machine machine = {.cores = cores_per_host,
                              .cores_per_cache = cores_per_host,
                              .cores_per_socket = cores_per_host,
                              .memory_bytes = 64 * GIB,
                              .speed = 1,
                              .oversubscription = 1};
    scenario->search = (struct search){.machine = machine,
                                       .hosts = hosts,
                                       .cores = hosts * cores_per_host,
                                       .recipe = {56, 16, {"sgd", 0.1, 0.9}}};
    scenario->space = (struct space){
        .graph = &scenario->graph, .search = &scenario->search, .most_threads = cores_per_host};
    scenario->profile = (struct profile){
        .id = 7, .machine = machine, .probe_s = 1e-3, .round_spread = 0.01, .process_bytes = MIB};
    add_link(&scenario->profile, TIER_CACHE, 1e11);
    add_link(&scenario->profile, TIER_NETWORK, network_bytes_per_s);
    return scenario;
}

/* Dense layers also have a kernel that saves a tenth of the time, with a large cache. */
static void add_costs(struct scenario *scenario, int kind, struct profile_point point)
{
    struct profile *profile = &scenario->profile;
    bool dense = scenario->graph.units[scenario->graph.kinds[kind].first_unit].weight_count > 0;
    for (int phase = 0; phase < PHASE_COUNT; phase++) {
        struct unit_cost cost = {kind, phase, "plain", point.threads, point.samples};
        if (phase == PHASE_UPDATE)
            TEXT_SET(cost.kernel, profile_update_name(&scenario->search.recipe.optimizer).text);
        else if (dense)
            cost.seconds = cost.split_s = 1e-3 * point.samples / 0.9;
        if (phase == PHASE_UPDATE && dense)
            cost.seconds = scenario->update_s;
        *APPEND(profile->costs, profile->cost_count) = cost;
        TEXT_SET(cost.kernel, "cached");
        cost.seconds = cost.split_s = 0.9 * cost.seconds;
        cost.needs.cache_bytes = 8 * MIB;
        if (dense && phase != PHASE_UPDATE)
            *APPEND(profile->costs, profile->cost_count) = cost;
    }
}

bool scenario_plan(struct scenario *scenario, struct error *err)
{
    search_result_free(&scenario->result);
    if (!space_check(&scenario->space, err))
        return false;
    int count = 0;
    struct profile_point *points = points_needed(&scenario->space, &count);
    for (int i = 0; i < count; i++) {
        bool known = profile_covers(&scenario->profile, &scenario->graph,
                                    &scenario->search.recipe.optimizer, points[i]);
        for (int kind = 0; !known && kind < scenario->graph.kind_count; kind++)
            add_costs(scenario, kind, points[i]);
    }
    free(points);
    return planner_search(&scenario->space, &scenario->profile, &scenario->result, err);
}

void scenario_free(struct scenario *scenario)
{
    search_result_free(&scenario->result);
    profile_free(&scenario->profile);
    graph_free(&scenario->graph);
    free(scenario);
}
