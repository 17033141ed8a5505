#include "planner/parallelism.h"

#include "base/numbers.h"
#include "graph/ops/attention.h"
#include "graph/ops/conv.h"
#include "graph/ops/index.h"
#include "graph/ops/recurrent.h"
#include "graph/ops/window.h"

/* As in kernels/: what wakes the team, a task of an elementwise loop, the pixels of a convolution's
 * tile, and the rows of a product's. */
enum { TEAM_FLOATS = 16384, TASK_FLOATS = 4096, TILE_PIXELS = 16, TILE_ROWS = 6 };

/* Likewise: the rows of a dense product's task, and the weights that a thread of a recurrent layer
 * needs to share a sequence with others. */
enum { GROUP_ROWS = 2 * TILE_ROWS, RECURRENT_WEIGHTS = 8192 };

struct kernel_use {
    const struct graph *graph;
    const struct unit *unit;
    const struct shape *in, *out;
    const struct unit_cost *cost;
    double lanes;
};

static double blocks_of(const struct kernel_use *use, const struct shape *shape)
{
    return ceil(shape_channels(shape) / use->lanes);
}

static double written_blocks(const struct kernel_use *use)
{
    bool reversed = use->cost->phase == PASS_BACKWARD ||
                    (use->cost->phase == PASS_WEIGHT && unit_is_transposed_dense(use->unit));
    return blocks_of(use, reversed ? use->in : use->out);
}

static double leading(const struct shape *shape, int axes)
{
    struct shape picked = shape_pick(shape, shape_axes(0, axes), false);
    return (double)shape_elements(&picked);
}

static struct parallelism in_each_sample(double tasks)
{
    return (struct parallelism){.tasks = tasks, .samples = 1};
}

static struct parallelism over_weights(double tasks)
{
    return (struct parallelism){.tasks = tasks, .samples = WHOLE_BATCH, .divides_weights = true};
}

static struct parallelism if_large(const struct kernel_use *use, double tasks)
{
    struct parallelism parallelism = in_each_sample(tasks);
    size_t floats = MAX(shape_elements(use->in), shape_elements(use->out));
    parallelism.least_samples = (int)ceil(TEAM_FLOATS / (double)floats);
    return parallelism;
}

static struct parallelism of_dense(const struct kernel_use *use)
{
    double rows = (double)shape_pixels(use->out);
    bool by_rows = text_starts_with(use->cost->kernel, "gemm-rows");
    if (use->cost->phase == PASS_WEIGHT && !by_rows)
        return over_weights(blocks_of(use, use->in) * blocks_of(use, use->out));
    double panels = ceil(written_blocks(use) / (use->lanes > 8 ? 4 : 2));
    if (use->cost->phase == PASS_WEIGHT)
        return over_weights(panels * ceil(shape_channels(use->in) / (double)GROUP_ROWS));
    if (by_rows)
        return (struct parallelism){.tasks = panels * ceil(rows / GROUP_ROWS),
                                    .samples = (int)ceil(GROUP_ROWS / rows),
                                    .divides_weights = true};
    return (struct parallelism){.tasks = written_blocks(use) * ceil(rows / TILE_ROWS),
                                .samples = (int)ceil(TILE_ROWS / rows),
                                .divides_weights = true};
}

/* Threads share pieces of samples, and panels of channels. */
static struct parallelism of_pointwise(const struct kernel_use *use)
{
    const double least_rows = 48;
    const double panel_blocks = 2;
    double blocks = written_blocks(use);
    if (use->cost->phase == PASS_WEIGHT)
        blocks = MAX(blocks, blocks_of(use, use->in));
    double pieces = MAX(floor((double)shape_pixels(use->out) / least_rows), 1);
    return in_each_sample(pieces * ceil(blocks / panel_blocks));
}

static struct parallelism of_convolution(const struct kernel_use *use)
{
    const struct window *window = unit_window(use->unit);
    bool is_pointwise = unit_is(use->unit, "conv") && text_starts_with(use->cost->kernel, "gemm");
    for (int i = 0; i < window_axis_count(window); i++)
        is_pointwise &= window->axes[i].size == 1;
    if (is_pointwise)
        return of_pointwise(use);
    double tiles = ceil((double)shape_pixels(use->out) / TILE_PIXELS);
    if (use->cost->phase != PASS_WEIGHT)
        return in_each_sample(tiles * written_blocks(use));
    if (text_starts_with(use->cost->kernel, "winograd-"))
        return over_weights(blocks_of(use, use->in) * written_blocks(use));
    return in_each_sample(tiles);
}

/* A task is a piece of one block of channels, but a global maximum reads its whole image. */
static struct parallelism of_pooling(const struct kernel_use *use)
{
    const double piece_pixels = 64;
    double pieces = ceil((double)shape_pixels(use->in) / piece_pixels);
    if (use->cost->phase == PASS_FORWARD && unit_is(use->unit, "max_pool"))
        pieces = MIN(pieces, (double)shape_pixels(use->out));
    return if_large(use, pieces * blocks_of(use, use->in));
}

/* A task is a band of one block of channels, which may be a single row. */
static struct parallelism of_bands(const struct kernel_use *use)
{
    return in_each_sample(leading(use->out, use->out->rank - 2) * blocks_of(use, use->in));
}

/* A task is a strip of channels in all samples. */
static struct parallelism of_coefficients(const struct kernel_use *use)
{
    const double strip = 64;
    struct parallelism parallelism = if_large(use, ceil(shape_channels(use->out) / strip));
    parallelism.samples = WHOLE_BATCH;
    return parallelism;
}

static struct parallelism of_batch_norm(const struct kernel_use *use)
{
    struct parallelism parallelism = if_large(use, blocks_of(use, use->in));
    parallelism.samples = graph_unit_group(use->graph, use->unit);
    return parallelism;
}

static struct parallelism of_attention(const struct kernel_use *use)
{
    const struct attention_settings *settings = use->unit->settings;
    double sequences = leading(use->in, settings->axis);
    double tiles = ceil((double)shape_pixels(use->in) / sequences / use->lanes);
    return in_each_sample(sequences * settings->heads * tiles);
}

static struct parallelism of_recurrence(const struct kernel_use *use)
{
    const struct recurrent_settings *settings = use->unit->settings;
    double units = (double)shape_channels(use->in) / settings->gates;
    double crew =
        fmin(floor(settings->gates * units * units / RECURRENT_WEIGHTS), ceil(units / use->lanes));
    return in_each_sample(leading(use->in, settings->axis) * fmax(crew, 1));
}

/* Long rows are cut into pieces. */
static struct parallelism of_rows(const struct kernel_use *use)
{
    bool cuts = shape_channels(use->in) >= TEAM_FLOATS && !unit_is(use->unit, "sparsemax");
    return if_large(use, (double)shape_pixels(use->in) * (cuts ? blocks_of(use, use->in) : 1));
}

/* A cumulative sum takes neighbouring lines together. */
static struct parallelism of_lines(const struct kernel_use *use)
{
    const double together = unit_is(use->unit, "cumsum") ? 16 : 1;
    int axis = ((const struct scan_settings *)use->unit->settings)->axis;
    double width = (double)shape_elements(use->in) / leading(use->in, axis + 1);
    return if_large(use, leading(use->in, axis) * ceil(width / together));
}

/* A task is a row of an image, but a warp's gradient takes whole images. */
static struct parallelism of_images(const struct kernel_use *use)
{
    bool whole =
        use->cost->phase == PASS_BACKWARD &&
        text_has_word("random_translation random_rotation random_zoom", use->unit->op->name);
    return if_large(use, leading(use->out, use->out->rank - (whole ? 3 : 2)));
}

/* All other ops divide their elements. */
static const struct {
    const char *ops;
    struct parallelism (*find)(const struct kernel_use *use);
} rules[] = {{"dense", of_dense},
             {"conv grouped_conv transposed_conv", of_convolution},
             {"depthwise_conv", of_bands},
             {"max_pool average_pool", of_pooling},
             {"batch_norm", of_batch_norm},
             {"norm_coefficients", of_coefficients},
             {"attention attention_scores", of_attention},
             {"simple_rnn gru lstm", of_recurrence},
             {"loss softmax log_softmax sparsemax layer_norm", of_rows},
             {"cumsum argmax argmin", of_lines},
             {"random_crop random_flip random_translation random_rotation random_zoom "
              "random_contrast random_brightness",
              of_images}};

struct parallelism parallelism_of(const struct graph *graph, const struct unit_cost *cost,
                                  int lanes)
{
    int u = graph->kinds[cost->kind].first_unit;
    /* Small units are dealt out whole, which on average comes to the same. */
    if (cost->phase == PHASE_UPDATE)
        return over_weights(fmax(ceil((double)graph_unit_weight_floats(graph, u) / lanes), 1));
    const struct unit *unit = &graph->units[u];
    struct kernel_use use = {.graph = graph,
                             .unit = unit,
                             .in = unit->input_count ? graph_shape(graph, unit->inputs[0])
                                                     : unit_shape(unit),
                             .out = unit_shape(unit),
                             .cost = cost,
                             .lanes = lanes};
    for (int i = 0; i < COUNT_OF(rules); i++)
        if (text_has_word(rules[i].ops, unit->op->name))
            return rules[i].find(&use);
    size_t floats = MAX(shape_elements(use.in), shape_elements(use.out));
    return if_large(&use, ceil((double)floats / TASK_FLOATS));
}

double parallelism_share(const struct parallelism *parallelism, int samples, int threads)
{
    if (samples < parallelism->least_samples)
        return 1;
    double tasks = parallelism->tasks * divide_up(MAX(samples, 1), parallelism->samples);
    return ceil(tasks / threads) / tasks;
}
