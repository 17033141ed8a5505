#include "tests/schedule/random_plan.h"

#include "graph/ops/arithmetic.h"
#include "graph/ops/conv.h"
#include "graph/ops/end.h"
#include "graph/ops/movement.h"
#include "graph/ops/noise.h"
#include "graph/ops/norm.h"
#include "schedule/messages.h"

static int add_random_op(struct graph *graph, struct dice *dice, int x, int other)
{
    int width = shape_channels(graph_shape(graph, x));
    switch (dice_roll(dice, width > 96 ? 6 : 0, 7)) {
    case 0:
        return graph_concatenate(graph, (int[]){x, other}, 2, 0);
    case 1:
        return graph_batch_norm(graph, x, NO_TENSOR,
                                &(struct batch_norm_settings){
                                    .norm = {.epsilon = 1e-3, .scale = true}, .momentum = 0.9});
    case 2:
        return graph_dropout(graph, x, 0.5, 0);
    case 3:
        return graph_function(graph, x, "softmax");
    case 4:
        return graph_identity(graph, x);
    case 5:
        if (width < 3)
            return graph_identity(graph, x);
        return graph_split(graph, x,
                           &(struct split_settings){
                               .lengths = {width / 3, width / 3, width - width / 3 * 2}}) +
               dice_roll(dice, 0, 2);
    default:
        return graph_dense(graph, x, &(struct dense_settings){.units = 16 * dice_roll(dice, 1, 2)});
    }
}

static int add_random_unit(struct graph *graph, struct dice *dice, int x)
{
    int other = dice_roll(dice, 0, graph->tensor_count - 1);
    int y = add_random_op(graph, dice, x, other);
    struct unit *unit = graph_writer(graph, y);
    if (unit->op->takes_epilogue) {
        unit->epilogue.relu = dice_roll(dice, 0, 1);
        if (shape_equal(graph_shape(graph, other), unit_shape(unit)))
            unit->epilogue.residual = other;
    }
    if (dice_roll(dice, 0, 3) == 0)
        graph_freeze(graph, unit);
    return y;
}

struct graph random_graph(struct dice *dice, int units, int norm_group)
{
    struct graph graph = {.name = heap_string("random")};
    graph_begin_layer(&graph, "only", "Dense");
    int x = graph_input(&graph, &(struct input_settings){.shape = {16}});
    while (graph.unit_count + 1 < units || graph.weight_count == 0)
        x = add_random_unit(&graph, dice, x);
    graph_end_layer(&graph, x);
    graph_loss(&graph, x, NO_TENSOR,
               &(struct loss_settings){.function = "mean_squared_error", .weight = 1});
    struct error err;
    assert_ok(graph_check(&graph, &err), &err);
    graph_finish(&graph, norm_group);
    return graph;
}

/* Wildly unequal, and often zero, which makes ties. */
static double random_duration(const void *context, const struct action *action)
{
    struct dice dice = {*(const uint64_t *)context,
                        (uint64_t)(action->chunk * 1000 + action->micro * 10) + action->type};
    return dice_roll(&dice, 0, 3) * dice_roll(&dice, 0, 9);
}

/* Some become longer than a bucket. Runs of them become copies of earlier runs. */
static void vary_weights(struct graph *graph, struct dice *dice)
{
    for (int w = 0, distance = 0; w < graph->weight_count; w++) {
        struct weight *weight = &graph->weights[w];
        if (dice_roll(dice, 0, 7) == 0)
            weight->shape.dims[0] = dice_roll(dice, 4000, 20000);
        if (dice_roll(dice, 0, 2) == 0)
            distance = distance ? 0 : dice_roll(dice, 0, w);
        weight->original = graph->weights[w - distance].original;
        weight->shape = graph->weights[weight->original].shape;
    }
}

struct random_plan random_plan(uint64_t seed, const struct generator *generator)
{
    struct dice dice = {seed, 0};
    struct random_plan random = {.plan.layout = {.threads = 1, .hosts = 1}};
    struct plan *plan = &random.plan;
    plan->layout.partitions = dice_roll(&dice, 1, 7);
    plan->layout.replicas = dice_roll(&dice, 1, 3);
    plan->layout.micro_batches = dice_roll(&dice, 1, 17);
    TEXT_SET(plan->layout.schedule, generator->name);
    plan->schedule = generator_run(generator, plan->layout.partitions, plan->layout.micro_batches);

    int chunks = plan->schedule.chunks;
    random.graph = random_graph(&dice, chunks + dice_roll(&dice, 1, 30), 2);
    plan->chunks = NEW(struct plan_chunk, chunks);
    for (int extra = random.graph.unit_count - chunks; extra > 0; extra--)
        plan->chunks[dice_roll(&dice, 0, chunks - 1)].unit_count++;
    for (int c = 0, first = 0; c < chunks; first += plan->chunks[c++].unit_count)
        plan->chunks[c] = (struct plan_chunk){first, plan->chunks[c].unit_count + 1,
                                              dice_roll(&dice, 0, 1) * dice_roll(&dice, 1, 4)};

    if (seed % 3 == 0) {
        random.graph.precision = PRECISION_BF16;
        graph_finish(&random.graph, 2);
        for (int c = 0; c < chunks; c++)
            plan->chunks[c].narrows = !plan->chunks[c].segments;
    }
    vary_weights(&random.graph, &dice);
    random.recipe = (struct recipe){.batch = 70, .norm_group = 2, .optimizer = {"sgd", 0.1, 0.9}};
    random.recipe.optimizer.global_clip_norm = dice_roll(&dice, 0, 1);

    plan->layout.norm_replicas = seed % 2 ? plan->layout.replicas : 1;
    plan->layout.sharded = plan->layout.replicas > 1 && dice_roll(&dice, 0, 1);

    random.tables = plan_tables_create(&random.graph, &random.recipe, plan);
    if (!messages_insert(&plan->schedule, &random.tables.wiring,
                         (struct durations){random_duration, &seed}))
        fail_msg("partitions wait for each other's passes in %s", layout_text(&plan->layout).text);
    collectives_insert(&plan->schedule, &random.tables.collectives);
    return random;
}

void random_plan_free(struct random_plan *random)
{
    plan_tables_free(&random->tables);
    plan_free(&random->plan);
    graph_free(&random->graph);
}
