/* Units on slabs of the last axis, each rank with its own slabs of their weights. The weights of
 * spare channels are zero, and stay so. */
#include "base/numbers.h"
#include "graph/ops/arithmetic.h"
#include "graph/ops/attention.h"
#include "graph/ops/conv.h"
#include "graph/ops/mask.h"
#include "graph/ops/norm.h"
#include "graph/rewrites/splitter.h"

#include <stdlib.h>

size_t split_weights_of(const struct graph *source, const struct unit *unit)
{
    if (!text_has_word("dense conv embedding", unit->op->name) || unit_is_transposed_dense(unit))
        return 0;
    return shape_elements(&source->weights[unit->first_weight].shape);
}

/* A constraint takes a whole weight, and the copies of a shared one must all lie alike. */
static bool may_divide_weights(const struct splitter *splitter)
{
    const struct unit *unit = splitter->unit;
    bool may = true;
    for (int w = unit->first_weight; w < unit->first_weight + unit->weight_count; w++)
        may &= !splitter->is_tied[w] && !*splitter->source->weights[w].rules.constraint;
    return may;
}

static bool is_worth_dividing(const struct splitter *splitter)
{
    size_t weights = split_weights_of(splitter->source, splitter->unit);
    return weights && weights >= splitter->spec.least_weights && may_divide_weights(splitter);
}

static struct slab channels_of(const struct shape *shape)
{
    return (struct slab){shape->rank - 1, shape_channels(shape)};
}

static struct slab input_channels(const struct splitter *splitter, int input)
{
    return channels_of(graph_shape(splitter->source, splitter->unit->inputs[input]));
}

static bool has_only_channels(const struct splitter *splitter, int input)
{
    return splitter_has_only_slab(splitter, splitter->unit->inputs[input],
                                  input_channels(splitter, input).axis);
}

static int own_channels(const struct splitter *splitter, int input)
{
    struct slab along = input_channels(splitter, input);
    return splitter_slab(splitter, splitter->unit->inputs[input], along.axis,
                         divide_up(along.length, splitter->spec.splits));
}

/* Adds the unit on `x`, with its first weights divided by `slabs`. */
static int add_divided(const struct splitter *splitter, int x, const void *settings,
                       const struct slab *slabs, int count)
{
    return splitter_add(splitter, splitter->unit->op->name, &x, 1, settings,
                        (struct unit_weights){.count = count, .slabs = slabs});
}

static bool keep_channels(const struct splitter *splitter, int y)
{
    return splitter_keep_slab(splitter, y, unit_shape(splitter->unit)->rank - 1);
}

/* The settings of a dense unit or a convolution, and where they have what is to change. */
struct product_settings {
    void *settings;
    int *outputs;
    bool *bias;
    int taps; /* the kernel's axes before those of its inputs and outputs */
};

static struct product_settings copy_product(const struct unit *unit)
{
    struct product_settings product = {.settings =
                                           heap_copy(unit->settings, unit->op->settings_bytes, 1),
                                       .taps = window_axis_count(unit_window(unit))};
    struct dense_settings *dense = product.settings;
    struct conv_settings *conv = product.settings;
    product.outputs = unit_is(unit, "dense") ? &dense->units : &conv->filters;
    product.bias = unit_is(unit, "dense") ? &dense->bias : &conv->bias;
    return product;
}

static bool divide_outputs(const struct splitter *splitter, struct product_settings product)
{
    const struct unit *unit = splitter->unit;
    int outputs = *product.outputs;
    if (outputs < splitter->spec.splits)
        return false;
    *product.outputs = divide_up(outputs, splitter->spec.splits);
    struct slab slabs[] = {{product.taps + 1, outputs}, {0, outputs}};
    return keep_channels(splitter, add_divided(splitter, splitter_whole(splitter, unit->inputs[0]),
                                               product.settings, slabs, unit->weight_count));
}

/* The bias is added once, after the sum. */
static bool divide_inputs(const struct splitter *splitter, struct product_settings product)
{
    struct slab along = input_channels(splitter, 0);
    int x = splitter_mask(splitter, own_channels(splitter, 0), along, 0);
    *product.bias = false;
    int y = splitter_sum(splitter, add_divided(splitter, x, product.settings,
                                               &(struct slab){product.taps, along.length}, 1));
    if (unit_has_bias(splitter->unit))
        y = graph_merge(splitter->graph, "add", y,
                        splitter_parameter(splitter, 1, (struct shape){1, {*product.outputs}}));
    return splitter_keep_whole(splitter, y);
}

/* A product on a slab of its inputs needs one sum. Several on the same need only one gather. */
bool split_product(const struct splitter *splitter)
{
    if (!is_worth_dividing(splitter))
        return false;
    struct product_settings product = copy_product(splitter->unit);
    bool is_alone = splitter_holding(splitter, splitter->unit->inputs[0])->reads == 1;
    bool follows = is_alone && has_only_channels(splitter, 0);
    bool done = (!follows && divide_outputs(splitter, product)) ||
                ((follows || input_channels(splitter, 0).length >= splitter->spec.splits) &&
                 divide_inputs(splitter, product));
    free(product.settings);
    return done;
}

/* An optimizer may square each token's gradient (graph/slices.h), which must then not be a sum of
 * the ranks' terms. Through a slab and back, each rank gets some columns' gradients whole. */
static int complete_gradient(const struct splitter *splitter, int y)
{
    if (!*splitter->source->weights[splitter->unit->first_weight].rules.slices)
        return y;
    struct slab along = channels_of(unit_shape(splitter->unit));
    struct slab_settings slab = {
        .splits = splitter->spec.splits, .axis = along.axis, .length = along.length};
    struct slab_settings own = slab;
    own.step = own.count = divide_up(along.length, slab.splits);
    y = graph_add(splitter->graph, "slab_take", &y, 1, &own);
    return graph_add(splitter->graph, "slab_gather", &y, 1, &slab);
}

bool split_embedding(const struct splitter *splitter)
{
    struct embedding_settings table = *(const struct embedding_settings *)splitter->unit->settings;
    struct slab columns = {1, table.width};
    int ids = splitter_whole(splitter, splitter->unit->inputs[0]);
    if (!is_worth_dividing(splitter) || table.width < splitter->spec.splits)
        return splitter_keep_whole(
            splitter, complete_gradient(splitter, splitter_copy(splitter, &ids, &table)));
    table.width = divide_up(table.width, splitter->spec.splits);
    return keep_channels(splitter, add_divided(splitter, ids, &table, &columns, 1));
}

/* Batch norm and depthwise convolution, whose channels do not depend on each other. */
bool split_channels(const struct splitter *splitter)
{
    const struct unit *unit = splitter->unit;
    bool is_norm = unit_is(unit, "batch_norm");
    if (!has_only_channels(splitter, 0) || !may_divide_weights(splitter) ||
        (is_norm && ((const struct norm_settings *)unit->settings)->epsilon == 0))
        return false;
    struct slab slabs[OP_MAX_WEIGHTS];
    for (int i = 0; i < OP_MAX_WEIGHTS; i++)
        slabs[i] = (struct slab){0, input_channels(splitter, 0).length};
    slabs[0].axis = is_norm ? 0 : window_axis_count(unit->settings);
    return keep_channels(splitter, add_divided(splitter, own_channels(splitter, 0), unit->settings,
                                               slabs, unit->weight_count));
}

bool split_attention(const struct splitter *splitter)
{
    enum { PROJECTIONS = 3 };
    const struct unit *unit = splitter->unit;
    struct attention_settings own = *(const struct attention_settings *)unit->settings;
    int splits = splitter->spec.splits;
    bool divides = own.key_heads % splits == 0 && !own.has_factors &&
                   (has_only_channels(splitter, 0) || has_only_channels(splitter, 2));
    for (int m = 0; m < unit->input_count - PROJECTIONS && m < ATTENTION_MAX_MASKS; m++)
        divides &= !(own.mask_axes[m] & MASK_HEADS);
    if (!divides)
        return false;
    int inputs[PROJECTIONS + ATTENTION_MAX_MASKS];
    for (int i = 0; i < unit->input_count; i++)
        inputs[i] =
            i < PROJECTIONS ? own_channels(splitter, i) : splitter_whole(splitter, unit->inputs[i]);
    own.slab_heads = own.heads;
    own.heads /= splits;
    own.key_heads /= splits;
    return keep_channels(splitter, splitter_copy(splitter, inputs, &own));
}
