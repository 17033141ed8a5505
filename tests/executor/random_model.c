#include "tests/executor/random_model.h"

#include "base/numbers.h"
#include "graph/ops/arithmetic.h"
#include "graph/ops/attention.h"
#include "graph/ops/conv.h"
#include "graph/ops/end.h"
#include "graph/ops/image.h"
#include "graph/ops/mask.h"
#include "graph/ops/movement.h"
#include "graph/ops/noise.h"
#include "graph/ops/norm.h"
#include "graph/ops/pool.h"

struct model_draft {
    struct graph *graph;
    struct dice *dice;
    int x;
};

static int pick(const struct model_draft *d, int least, int most)
{
    return dice_roll(d->dice, least, most);
}

static struct shape shape_now(const struct model_draft *d)
{
    return *graph_shape(d->graph, d->x);
}

/* Now and then they fill whole vectors, also when they are divided. */
static int pick_channels(const struct model_draft *d)
{
    return pick(d, 0, 2) ? pick(d, 2, 7) : 16 * pick(d, 1, 2);
}

/* Over all axes, or now and then all but the first. */
static struct window pick_window(const struct model_draft *d, int most_dilation)
{
    struct shape shape = shape_now(d);
    int skipped = shape.rank > 2 && pick(d, 0, 7) == 0;
    struct window window = {0};
    for (int i = 0; i < shape.rank - 1 - skipped; i++) {
        struct window_axis *axis = &window.axes[i];
        *axis = (struct window_axis){.size = pick(d, 1, 4),
                                     .stride = pick(d, 0, 2) ? 1 : pick(d, 2, 3),
                                     .dilation = pick(d, 0, 2) ? 1 : pick(d, 1, most_dilation)};
        int reach = (int)window_reach(axis);
        axis->before = pick(d, 0, reach - 1);
        axis->after = pick(d, 0, reach - 1);
        if (shape.dims[i + skipped] < reach + axis->stride)
            axis->before = axis->after = reach - 1;
    }
    return window;
}

static void add_conv(struct model_draft *d)
{
    struct shape shape = shape_now(d);
    int channels = shape_channels(&shape);
    struct conv_settings conv = {
        .window = pick_window(d, 3), .filters = pick_channels(d), .bias = pick(d, 0, 1)};
    if (pick(d, 0, 2) == 0) {
        conv.groups = channels % 2 || pick(d, 0, 1) ? channels : 2;
        conv.filters = conv.groups * pick(d, 1, 2);
    }
    d->x = graph_function(d->graph, graph_conv(d->graph, d->x, &conv), "tanh");
}

static void add_transposed(struct model_draft *d)
{
    struct shape shape = shape_now(d);
    struct conv_settings conv = {
        .window = pick_window(d, 2), .filters = pick_channels(d), .bias = pick(d, 0, 1)};
    for (int i = 0; i < window_axis_count(&conv.window); i++) {
        struct window_axis *axis = &conv.window.axes[i];
        axis->after = MIN(axis->after, (int)window_reach(axis) - 1 - axis->before);
        conv.sides[i] = (window_sides(&conv.window, &shape)[i] - 1) * axis->stride +
                        (int)window_reach(axis) - axis->before - axis->after +
                        pick(d, 0, axis->stride - 1);
    }
    d->x = graph_transposed_conv(d->graph, d->x, &conv);
}

static void add_pool(struct model_draft *d)
{
    struct pool_settings pool = {.window = pick_window(d, 1)};
    d->x = graph_pool(d->graph, pick(d, 0, 1) ? "max_pool" : "average_pool", d->x, &pool);
}

static void add_resampling(struct model_draft *d)
{
    struct shape shape = shape_now(d);
    struct resample_settings resample = {0};
    int kind = pick(d, 0, 3);
    for (int i = 0; i < shape.rank - 1; i++) {
        int side = shape.dims[i];
        struct window_axis *axis = &resample.window.axes[i];
        *axis = (struct window_axis){.size = 1};
        if (kind < 2) {
            axis->before = kind ? -pick(d, 0, side / 3) : pick(d, 0, 4);
            axis->after = kind ? -pick(d, 0, side / 3) : pick(d, 0, 4);
        } else {
            resample.sides[i] = side % 2 || pick(d, 0, 1) ? side * pick(d, 1, i ? 1 : 3) : side / 2;
        }
    }
    TEXT_SET(resample.interpolation, kind == 3 ? "bilinear" : "");
    d->x = graph_resample(d->graph,
                          kind == 0   ? "pad"
                          : kind == 1 ? "crop"
                                      : "resize",
                          d->x, &resample);
}

static void add_norm(struct model_draft *d)
{
    struct shape shape = shape_now(d);
    struct norm_settings norm = {.scale = pick(d, 0, 3), .bias = pick(d, 0, 3), .epsilon = 0.05};
    int kind = pick(d, 0, 3);
    if (kind == 0 && shape.rank > 1) {
        struct group_norm_settings group = {norm, .groups = shape_channels(&shape) % 2 ? 1 : 2};
        d->x = graph_group_norm(d->graph, d->x, &group);
    } else if (kind == 1) {
        norm.axis = shape.rank - 1;
        d->x = graph_layer_norm(d->graph, d->x, &(struct layer_norm_settings){norm, "layer"});
    } else {
        d->x = graph_batch_norm(d->graph, d->x, NO_TENSOR,
                                &(struct batch_norm_settings){norm, .momentum = 0.7});
        if (pick(d, 0, 5) == 0)
            graph_freeze(d->graph, graph_writer(d->graph, d->x));
    }
}

static void add_noise(struct model_draft *d)
{
    struct noise_settings noise = {.rate = 0.25};
    bool drops = pick(d, 0, 2);
    if (drops && pick(d, 0, 2) == 0)
        noise.shared_axes = pick(d, 0, (1 << shape_now(d).rank) - 1);
    d->x = graph_noise(d->graph, drops ? "dropout" : "gaussian_noise", d->x, &noise);
    if (pick(d, 0, 2) == 0)
        d->x = graph_activity_penalty(d->graph, d->x, &(struct penalty_settings){.l2 = 0.002});
}

static int dense_of(const struct model_draft *d, int x, int units)
{
    int y =
        graph_dense(d->graph, x, &(struct dense_settings){.units = units, .bias = pick(d, 0, 3)});
    struct weight *kernel = &d->graph->weights[graph_writer(d->graph, y)->first_weight];
    if (pick(d, 0, 3) == 0)
        kernel->rules.l2 = 0.01;
    if (pick(d, 0, 7) == 0)
        kernel->initializer = (struct initializer){"orthogonal", {1}};
    return y;
}

static void add_dense(struct model_draft *d)
{
    d->x = graph_function(d->graph, dense_of(d, d->x, pick_channels(d)), "sigmoid");
}

/* With a branch, a weight of the tensor's shape, or a mean that is spread over it. */
static void add_merge(struct model_draft *d)
{
    struct graph *graph = d->graph;
    struct shape shape = shape_now(d);
    int kind = pick(d, 0, 4);
    int other = kind == 0 ? graph_parameter(graph, shape, false)
                : kind == 1
                    ? graph_reduce(graph, d->x, "mean", pick(d, 1, (1 << shape.rank) - 1), true)
                    : dense_of(d, d->x, shape_channels(&shape));
    if (kind == 2) {
        int positive = graph_affine(graph, graph_function(graph, other, "softplus"), 1, 0.5);
        d->x = graph_merge(graph, "divide", d->x, graph_function(graph, positive, "sqrt"));
    } else if (kind == 3) {
        d->x = graph_concatenate(graph, (int[]){d->x, other}, 2, pick(d, 0, shape.rank - 1));
    } else {
        d->x = graph_merge(graph, kind == 1 ? "multiply" : "add", d->x, other);
    }
}

static void add_attention(struct model_draft *d)
{
    struct shape shape = shape_now(d);
    struct attention_settings attention = {.key_heads = pick(d, 1, 3) * 2,
                                           .gain = 0.5,
                                           .rate = 0.2 * pick(d, 0, 1),
                                           .causal = pick(d, 0, 1)};
    attention.heads = attention.key_heads * pick(d, 1, 2);
    int inputs[3];
    for (int i = 0; i < 3; i++)
        inputs[i] = dense_of(d, d->x, 3 * (i ? attention.key_heads : attention.heads));
    int y = dense_of(d, graph_add(d->graph, "attention", inputs, 3, &attention),
                     shape_channels(&shape));
    d->x = graph_merge(d->graph, "add", d->x, y);
}

static void add_any(struct model_draft *d)
{
    static void (*const layers[])(struct model_draft *) = {
        add_norm, add_dense, add_noise, add_merge,      add_conv,
        add_conv, add_pool,  add_norm,  add_resampling, add_transposed};
    struct shape shape = shape_now(d);
    int most = shape.rank == 1 ? 3 : shape_elements(&shape) > 1500 ? 7 : COUNT_OF(layers) - 1;
    graph_begin_layer(d->graph, "layer", "Layer");
    if (shape.rank == 2 && shape.dims[0] < 30 && pick(d, 0, 3) == 0)
        add_attention(d);
    else
        layers[pick(d, 0, most)](d);
    graph_end_layer(d->graph, d->x);
}

static void add_input(struct model_draft *d)
{
    int axes = pick(d, 0, 3);
    struct input_settings input = {.shape = {pick(d, 5, axes == 3 ? 12 : 26)}};
    for (int i = 1; i <= axes; i++)
        input.shape[i] = pick(d, 2, i == axes ? 3 : 6);
    input.vocabulary = axes ? 0 : 11;
    d->x = graph_input(d->graph, &input);
    if (!axes)
        d->x = graph_embedding(d->graph, d->x,
                               &(struct embedding_settings){11, .width = pick_channels(d)});
}

/* Leaves one axis, or now and then all. */
static void add_neck(struct model_draft *d)
{
    struct shape shape = shape_now(d);
    struct pool_settings pool = {.drops_axes = true};
    for (int i = 0; i < shape.rank - 1; i++)
        pool.window.axes[i] =
            (struct window_axis){.size = shape.dims[i], .stride = 1, .dilation = 1};
    int kind = pick(d, 0, 3);
    if (kind == 0)
        d->x = graph_reshape(d->graph, d->x, (struct shape){1, {(int)shape_elements(&shape)}});
    else if (kind < 3)
        d->x = graph_pool(d->graph, pick(d, 0, 3) ? "average_pool" : "max_pool", d->x, &pool);
}

struct graph random_model(struct dice *dice)
{
    struct graph graph = {0};
    struct model_draft d = {.graph = &graph, .dice = dice};
    add_input(&d);
    for (int layers = pick(&d, 2, 7); layers > 0; layers--)
        add_any(&d);
    add_neck(&d);
    for (int layers = pick(&d, 0, 2); layers > 0; layers--)
        add_any(&d);
    struct loss_settings loss = {.function = "sparse_categorical_crossentropy",
                                 .activation = "softmax",
                                 .from_logits = true,
                                 .takes_classes = true,
                                 .classifies = true,
                                 .weight = 1};
    graph_loss(&graph, dense_of(&d, d.x, pick(&d, 2, 5)), NO_TENSOR, &loss);
    struct error err;
    assert_ok(graph_check(&graph, &err), &err);
    return graph;
}
