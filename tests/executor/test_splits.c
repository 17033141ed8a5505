/* Random models train and predict under random split plans as they do on one rank. The program
 * starts itself under mpirun. Its arguments are then the seeds. */
#include "base/numbers.h"
#include "executor/private.h"
#include "graph/rewrites/rewrite.h"
#include "graph/rewrites/split.h"
#include "schedule/generator.h"
#include "tests/cli/commands.h"
#include "tests/executor/alone.h"
#include "tests/executor/random_model.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { RANKS = 6, BATCH = 5, STEPS = 2 };
enum { EXACT_SEEDS = 80, SEEDS = 110 }; /* the others keep their tensors in bfloat16 */

/* So small that no step magnifies the rounding of the one before. The velocities are compared at
 * the scale of the gradients. */
static const double rate = 0.001;

static double scale_of(struct weight_slice slice)
{
    return slice.array ? 1 / rate : 1;
}

static struct plan plan_for(const struct graph *graph, const struct recipe *recipe,
                            struct layout layout, int segments)
{
    int partitions = layout.partitions;
    struct plan plan = {.layout = layout,
                        .chunks = NEW(struct plan_chunk, partitions),
                        .kernels = NEW(struct kernel_choice, partitions * graph->kind_count)};
    plan.schedule =
        generator_run(generator_find(layout.schedule), partitions, layout.micro_batches);
    for (int c = 0; c < partitions; c++) {
        int first = (int)share_begin(graph->unit_count, partitions, c);
        int end = (int)share_begin(graph->unit_count, partitions, c + 1);
        plan.chunks[c] = (struct plan_chunk){first, end - first, segments,
                                             .narrows = graph->precision == PRECISION_BF16};
    }
    for (int i = 0; layout_ranks(&layout) > 1 && i < partitions * graph->kind_count; i++)
        TEXT_SET(plan.kernels[i].name[PASS_WEIGHT], i % 3 ? "gemm-rows-wide" : "");
    insert_messages(graph, recipe, &plan);
    return plan;
}

/* What rank 0 has seen of a run. */
struct observed {
    struct series trained; /* the weights and the optimizer's state */
    struct series scores, outputs;
    int next; /* of those values, to be read */
};

static bool keep_weights(void *context, struct weight_slice slice, const float *values,
                         struct error *err)
{
    (void)err;
    for (size_t i = 0; i < slice.count; i++)
        series_add(&((struct observed *)context)->trained, values[i] * scale_of(slice));
    return true;
}

static bool give_weights(const void *context, struct weight_slice slice, float *values,
                         struct error *err)
{
    (void)err;
    struct observed *outcome = (struct observed *)context;
    for (size_t i = 0; i < slice.count; i++)
        values[i] = (float)(outcome->trained.values[outcome->next++] / scale_of(slice) / 2);
    return true;
}

struct collecting {
    struct series *outputs;
    size_t floats;
};

static bool observe_outputs(void *context, int port, const float *values, int samples,
                            struct error *err)
{
    (void)port, (void)err;
    const struct collecting *collecting = context;
    for (size_t i = 0; i < (size_t)samples * collecting->floats; i++)
        series_add(collecting->outputs, values[i]);
    return true;
}

static void train(struct trainer *trainer, struct observed *outcome)
{
    struct error err;
    for (int step = 0; step < STEPS; step++) {
        struct step_report report;
        assert_ok(trainer_step(trainer, (struct trainer_requests){0}, &report, &err), &err);
        series_add(&outcome->scores, report.totals.loss);
        series_add(&outcome->scores, report.output_losses[0]);
        series_add(&outcome->scores, report.totals.judged);
    }
    struct weights_sink sink = {.write = keep_weights, .context = outcome, .with_state = true};
    assert_ok(trainer_get_weights(trainer, &sink, &err), &err);
}

/* It trains, takes back half of each value that it has saved, trains again, and predicts. */
static struct observed run(const struct comm *world, const struct graph *graph,
                           const struct recipe *recipe, struct layout layout, int segments)
{
    struct observed outcome = {0};
    struct comm *team = comm_split(world, comm_rank(world) < layout_ranks(&layout) ? 0 : -1, 0);
    if (!team)
        return outcome;
    struct plan plan = plan_for(graph, recipe, layout, segments);
    struct execution execution = {.graph = graph,
                                  .recipe = recipe,
                                  .plan = &plan,
                                  .world = team,
                                  .progress = &(struct progress){0},
                                  .seed = 7,
                                  .synchronous_sends = segments > 0};
    struct error err;
    struct feed *feed = feed_open(&execution, NULL, USE_TRAIN, &err);
    struct trainer *trainer = trainer_open(&execution, feed, &err);
    assert_ok(trainer, &err);
    trainer_initialize_weights(trainer);
    train(trainer, &outcome);
    struct weights_source halves = {.read = give_weights, .context = &outcome, .with_state = true};
    assert_ok(trainer_set_weights(trainer, &halves, &err), &err);
    train(trainer, &outcome);
    struct collecting collecting = {
        &outcome.outputs, shape_elements(unit_shape(&graph->units[graph->unit_count - 1]))};
    struct predictions_sink sink = {.write = observe_outputs, .context = &collecting};
    assert_ok(trainer_predict(trainer, SPLIT_TRAIN, sink, &err), &err);
    trainer_close(trainer);
    feed_close(feed);
    plan_free(&plan);
    comm_free(team);
    return outcome;
}

static struct recipe pick_recipe(struct dice *dice)
{
    struct recipe recipe = {.batch = BATCH,
                            .norm_group = dice_roll(dice, 0, 1) * 3,
                            .optimizer = {.name = "sgd", .learning_rate = rate, .momentum = 0.5}};
    int clips = dice_roll(dice, 0, 3);
    recipe.optimizer.clip_norm = clips == 1 ? 0.1 : 0;
    recipe.optimizer.global_clip_norm = clips == 2 ? 0.2 : 0;
    return recipe;
}

static struct layout pick_layout(struct dice *dice, const struct graph *graph)
{
    struct layout layout = {
        .splits = graph->splits, .threads = 1, .hosts = 1, .replicas_together = true};
    layout.replicas = dice_roll(dice, 1, RANKS / layout.splits);
    layout.partitions = dice_roll(dice, 1, RANKS / layout_members(&layout));
    int groups = divide_up(BATCH, graph_group_size(graph));
    layout.micro_batches = dice_roll(dice, 1, MIN(groups, 2));
    bool shares = graph_uses_groups(graph) && (layout.replicas > groups || dice_roll(dice, 0, 1));
    layout.norm_replicas = shares ? layout.replicas : 1;
    layout.sharded = !graph_splits_weights(graph) && dice_roll(dice, 0, 1);
    TEXT_SET(layout.schedule, dice_roll(dice, 0, 2) ? "1f1b" : "zb-h1");
    return layout;
}

static double difference(struct series own, struct series expected)
{
    double largest = own.count == expected.count ? 0 : INFINITY;
    for (int i = 0; i < MIN(own.count, expected.count); i++) {
        double error = fabs(own.values[i] - expected.values[i]) / fmax(fabs(expected.values[i]), 1);
        largest = error <= largest ? largest : error;
    }
    free(own.values);
    free(expected.values);
    return largest;
}

static void describe(int seed, const struct graph *graph, const struct layout *layout)
{
    fprintf(stderr, "seed %d: %s\n", seed, layout_text(layout).text);
    for (int u = 0; u < graph->unit_count; u++)
        fprintf(stderr, "  %s\n", graph->kinds[graph->units[u].kind].signature);
}

/* Counts the runs in which bfloat16 shows in the weights. */
static bool agrees(const struct comm *world, int seed, int *rounded)
{
    const double exact = 1e-4;
    bool narrows = seed > EXACT_SEEDS;
    double rounding = narrows ? 0x1p-7 : exact;
    struct dice dice = {.seed = (uint64_t)seed};
    struct graph whole = random_model(&dice);
    struct recipe recipe = pick_recipe(&dice);
    graph_rewrite(&whole, all_rewrites);
    graph_finish(&whole, recipe.norm_group);
    struct split_spec spec = {.splits = dice_roll(&dice, 0, 2) ? dice_roll(&dice, 2, 3)
                                                               : dice_roll(&dice, 4, RANKS)};
    spec.least_rows = dice_roll(&dice, 0, 2) ? 1 : dice_roll(&dice, 2, 12);
    spec.least_weights = dice_roll(&dice, 0, 2) ? 0 : (size_t)dice_roll(&dice, 10, 500);
    struct graph split = graph_split_samples(&whole, spec);
    struct error err;
    assert_ok(graph_check(&split, &err), &err);
    split.precision = narrows ? PRECISION_BF16 : PRECISION_FLOAT32;
    graph_finish(&split, recipe.norm_group);
    struct layout layout = pick_layout(&dice, &split);
    struct layout alone = {1, 1, 1, 1, 1, .schedule = "1f1b"};

    struct observed expected = run(world, &whole, &recipe, alone, 0);
    comm_rest(world);
    struct observed own =
        run(world, &split, &recipe, layout, narrows || dice_roll(&dice, 0, 3) ? 0 : 2);
    comm_rest(world);
    double errors[] = {difference(own.trained, expected.trained),
                       difference(own.scores, expected.scores),
                       difference(own.outputs, expected.outputs)};
    *rounded += errors[0] > exact / 10 && narrows;
    bool ok = true;
    for (int i = 0; i < COUNT_OF(errors); i++)
        ok &= comm_rank(world) != 0 || errors[i] <= rounding;
    if (!ok) {
        describe(seed, &split, &layout);
        fprintf(stderr, "weights are off by %g, scores by %g and outputs by %g\n", errors[0],
                errors[1], errors[2]);
    }
    graph_free(&split);
    graph_free(&whole);
    return ok;
}

static int run_rank(char **seeds, int count)
{
    struct comm *world = comm_start();
    bool ok = true;
    int rounded = 0;
    for (int i = 0; i < count; i++)
        ok &= agrees(world, (int)strtol(seeds[i], NULL, 10), &rounded);
    if (comm_rank(world) == 0 && count == SEEDS)
        assert_between(rounded, (SEEDS - EXACT_SEEDS) / 2, SEEDS - EXACT_SEEDS);
    comm_stop(world);
    return !ok;
}

static void a_split_changes_no_result(void **state)
{
    (void)state;
    command_run_self(RANKS, "OMP_NUM_THREADS=1", "$(seq 80)");
}

int main(int argc, char **argv)
{
    if (argc > 1)
        return run_rank(argv + 1, argc - 1);
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_split_changes_no_result)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
