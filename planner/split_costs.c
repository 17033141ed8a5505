#include "planner/split_costs.h"

#include "base/numbers.h"
#include "planner/node.h"

#include <stdlib.h>

/* A call of a kernel takes about this long, however little it does. */
static const double call_s = 1e-6;

enum { WINOGRAD_ROWS = 4 };

struct unit_size {
    double tensor_floats, weight_floats, work;
    double tiled_work; /* with an image's rows rounded up to Winograd's tiles */
};

static struct unit_size size_of(const struct graph *graph, int u)
{
    const struct unit *unit = &graph->units[u];
    struct unit_size size = {.tensor_floats = (double)unit_output_elements(unit),
                             .weight_floats = (double)graph_unit_weight_floats(graph, u)};
    for (int i = 0; i < unit_operand_count(unit); i++)
        size.tensor_floats += (double)shape_elements(graph_shape(graph, unit_operand(unit, i)));
    bool multiplies = unit->op->has_weight_pass && !unit_is(unit, "embedding");
    size.work = multiplies ? size.weight_floats * (double)shape_pixels(unit_shape(unit))
                           : size.tensor_floats;
    const struct shape *out = unit_shape(unit);
    size_t rows = out->rank == 3 ? (size_t)out->dims[0] : WINOGRAD_ROWS;
    size.tiled_work = size.work * (double)round_up(rows, WINOGRAD_ROWS) / (double)rows;
    return size;
}

/* The unit of the whole graph that this one is a share of, or NO_UNIT. */
static int find_whole(const struct graph *whole, const struct unit *unit)
{
    for (int u = 0; u < whole->unit_count; u++)
        if (whole->units[u].stream == unit->stream && whole->units[u].op == unit->op)
            return u;
    return NO_UNIT;
}

/* However thin its slab, a product still goes over all its weights. */
static struct unit_cost scale_cost(struct unit_cost cost, struct unit_size whole,
                                   struct unit_size own)
{
    double weight_bytes = own.work == own.tensor_floats ? 0 : own.weight_floats * sizeof(float);
    double least_s =
        fmin(cost.seconds, call_s + weight_bytes / NODE_CORE_BYTES_PER_S / cost.threads);
    bool is_tiled = text_starts_with(cost.kernel, "winograd");
    struct cost_scale scale = {
        .pass = is_tiled ? own.tiled_work / whole.tiled_work : own.work / whole.work,
        .tensors = own.tensor_floats / whole.tensor_floats,
        .weights = whole.weight_floats > 0 ? own.weight_floats / whole.weight_floats : 1};
    profile_scale_cost(&cost, scale, (size_t)whole.weight_floats);
    cost.seconds = fmax(cost.seconds, least_s);
    cost.split_s = fmax(cost.split_s, least_s);
    return cost;
}

/* Units that only the split graph has do little but move their tensors. `point` is the cost of some
 * update, which names the threads, the samples and the optimizer. */
static void add_streaming(struct profile *scaled, struct unit_cost point, int kind,
                          struct unit_size size)
{
    for (int phase = 0; phase < PHASE_COUNT; phase++) {
        if (phase == PASS_WEIGHT)
            continue;
        double floats =
            phase == PHASE_UPDATE ? 4 * size.weight_floats : point.samples * size.tensor_floats;
        struct unit_cost *cost = APPEND(scaled->costs, scaled->cost_count);
        *cost = (struct unit_cost){
            .kind = kind, .phase = phase, .threads = point.threads, .samples = point.samples};
        cost->seconds = cost->split_s =
            call_s + floats * sizeof(float) / NODE_CORE_BYTES_PER_S / point.threads;
        TEXT_SET(cost->kernel, phase == PHASE_UPDATE ? point.kernel : "hpf");
    }
}

struct profile split_costs_scale(const struct profile *profile, const struct graph *whole,
                                 const struct graph *split)
{
    struct profile scaled = *profile;
    scaled.is_scaled = true;
    scaled.costs = NULL;
    scaled.cost_count = 0;
    scaled.links = COPY(profile->links, profile->link_count);
    scaled.allreduces = COPY(profile->allreduces, profile->allreduce_count);
    for (int kind = 0; kind < split->kind_count; kind++) {
        int u = split->kinds[kind].first_unit;
        int like = find_whole(whole, &split->units[u]);
        struct unit_size own = size_of(split, u);
        struct unit_size all = like == NO_UNIT ? own : size_of(whole, like);
        for (const struct unit_cost *cost = profile->costs;
             cost < profile->costs + profile->cost_count; cost++)
            if (like == NO_UNIT && cost->kind == 0 && cost->phase == PHASE_UPDATE) {
                add_streaming(&scaled, *cost, kind, own);
            } else if (like != NO_UNIT && cost->kind == whole->units[like].kind) {
                *APPEND(scaled.costs, scaled.cost_count) = scale_cost(*cost, all, own);
                scaled.costs[scaled.cost_count - 1].kind = kind;
            }
    }
    return scaled;
}

void split_costs_add_copying(struct profile *profile, const struct graph *graph, int kind)
{
    struct unit_size size = size_of(graph, graph->kinds[kind].first_unit);
    for (int i = 0, count = profile->cost_count; i < count; i++)
        if (profile->costs[i].kind == 0 && profile->costs[i].phase == PHASE_UPDATE)
            add_streaming(profile, profile->costs[i], kind, size);
}
