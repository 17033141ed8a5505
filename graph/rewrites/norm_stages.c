/* Divides batch norms into the stages of ops/norm_stages.h, where the convolution before can
 * measure or the one after can normalize. A stage that neither takes is a unit of its own.
 * Stages measure only in training, so a norm that always does stays whole. */
#include "graph/ops/conv.h"
#include "graph/rewrites/private.h"

#include <math.h>
#include <stdlib.h>

/* With fewer pixels, a sample's rows cost about as much as the walks that they save. */
enum { LEAST_PIXELS = 32 };

/* A whole norm gives each thread whole vectors of channels, so with fewer than 16 of the widest it
 * is divided in any case. */
enum { FEW_CHANNELS = 16 * 16 };

/* What becomes of one of the old graph's tensors. */
struct successor {
    int tensor, unit;          /* in the new graph. The unit is what its layers are named after */
    int moments, coefficients; /* likewise: of it, and those that make it */
    bool measured, staged;     /* by its writer; its writer is a norm in stages */
    int normalized_by;         /* a reader, or NO_UNIT */
};

struct stager {
    const struct graph *old;
    struct graph graph;
    struct successor *of;
};

static bool is_convolution(const struct unit *unit)
{
    return unit_is(unit, "conv") || unit_is(unit, "depthwise_conv");
}

/* The windows for which some kernel normalizes as it loads. With others, the weight pass would have
 * to normalize the whole tensor again. */
static bool loads_each_pixel_once(const struct unit *unit)
{
    const struct window *window = unit_window(unit);
    bool pointwise = true;
    bool tiled = window_axis_count(window) == 2 && unit_shape(unit)->rank == 3;
    for (int i = 0; i < window_axis_count(window); i++) {
        const struct window_axis *axis = &window->axes[i];
        pointwise &= axis->size == 1 && axis->stride == 1;
        tiled &= axis->size == 3 && axis->stride == 1 && axis->dilation == 1;
    }
    return pointwise || tiled || unit_is(unit, "depthwise_conv");
}

static bool must_be_stored(const struct unit *norm)
{
    return norm->outputs->reader_count > 1 || norm->epilogue.residual != NO_TENSOR;
}

/* Only the first reader can, since the others then read what it stores. A unit's outputs need
 * gradients together, so z and the convolution must agree on that. */
static int normalizing_reader(const struct graph *graph, const struct unit *norm)
{
    const struct tensor *z = norm->outputs;
    const struct unit *conv = z->reader_count ? &graph->units[z->readers[0]] : NULL;
    if (!conv || !is_convolution(conv) || conv->epilogue.residual == norm->first_output ||
        !loads_each_pixel_once(conv))
        return NO_UNIT;
    bool agree = z->needs_gradient ? conv->needs_gradient
                                   : conv->frozen && conv->epilogue.residual == NO_TENSOR;
    return agree || !must_be_stored(norm) ? z->readers[0] : NO_UNIT;
}

/* The stages measure every row that they are given. */
static bool measures_spare_rows(const struct graph *graph, const struct unit *norm)
{
    double share = ((const struct batch_norm_settings *)norm->settings)->slab_share;
    long rows = unit_shape(norm)->dims[0];
    return !norm->frozen && share > 0 && lround((double)rows / share) < graph->splits * rows;
}

static void choose_stages(const struct stager *staging, const struct unit *norm)
{
    size_t pixels = shape_pixels(unit_shape(norm));
    if (pixels < LEAST_PIXELS || pixels > INT_MAX || measures_spare_rows(staging->old, norm))
        return;
    const struct unit *writer = graph_writer(staging->old, norm->inputs[0]);
    bool measures = !norm->frozen && is_convolution(writer) && !writer->epilogue.relu;
    struct successor *z = &staging->of[norm->first_output];
    staging->of[norm->inputs[0]].measured |= measures;
    z->normalized_by = normalizing_reader(staging->old, norm);
    z->staged =
        measures || z->normalized_by != NO_UNIT || shape_channels(unit_shape(norm)) < FEW_CHANNELS;
}

/* `unit` reads the new graph's tensors. Returns its first output. */
static int append(struct stager *staging, struct unit unit)
{
    struct graph *graph = &staging->graph;
    struct op_shapes found;
    struct error impossible;
    graph_append(graph, &unit, &found, &impossible);
    struct unit *added = &graph->units[graph->unit_count - 1];
    unit.settings = added->settings;
    unit.inputs = added->inputs;
    unit.outputs = added->outputs;
    unit.first_output = added->first_output;
    unit.output_count = added->output_count;
    unit.measured_as = unit.measured_as ? heap_string(unit.measured_as) : NULL;
    *added = unit;
    return unit.first_output;
}

static struct unit stage_of(const struct unit *norm, const char *op)
{
    return (struct unit){.op = op_find(op),
                         .epilogue = {.residual = NO_TENSOR},
                         .layer = norm->layer,
                         .stream = norm->stream};
}

static int append_coefficients(struct stager *staging, const struct unit *norm)
{
    struct successor *x = &staging->of[norm->inputs[0]];
    if (!norm->frozen && x->moments == NO_TENSOR) {
        struct unit moments = stage_of(norm, "moments");
        moments.inputs = &x->tensor;
        moments.input_count = 1;
        x->moments = append(staging, moments);
    }
    struct coefficient_settings settings = {.batch = *(struct batch_norm_settings *)norm->settings,
                                            .channels = shape_channels(unit_shape(norm)),
                                            .pixels = (int)shape_pixels(unit_shape(norm))};
    struct unit unit = *norm;
    unit.op = op_find("norm_coefficients");
    unit.settings = &settings;
    unit.inputs = &x->moments;
    unit.input_count = !norm->frozen;
    unit.epilogue = (struct epilogue){.residual = NO_TENSOR};
    unit.measured_as = NULL;
    return append(staging, unit);
}

/* Makes `unit`, which has room for three inputs, do the last stage of `norm`. */
static void take_last_stage(const struct stager *staging, const struct unit *norm,
                            struct unit *unit, struct norm_stages *stages)
{
    const struct epilogue *epilogue = &norm->epilogue;
    stages->normalizes = true;
    stages->stores |= must_be_stored(norm);
    stages->activation = epilogue->relu ? activation_named("relu") : epilogue->activation;
    unit->inputs[STAGE_X] = staging->of[norm->inputs[0]].tensor;
    unit->inputs[STAGE_COEFFICIENTS] = staging->of[norm->first_output].coefficients;
    unit->input_count = STAGE_ADDEND;
    if (epilogue->residual != NO_TENSOR)
        unit->inputs[unit->input_count++] = staging->of[epilogue->residual].tensor;
}

static void append_stages(struct stager *staging, const struct unit *norm)
{
    struct successor *z = &staging->of[norm->first_output];
    z->coefficients = append_coefficients(staging, norm);
    if (z->normalized_by == NO_UNIT) {
        int inputs[STAGE_ADDEND + 1];
        struct norm_stages stages = {.stores = true};
        struct unit unit = stage_of(norm, "normalize");
        unit.settings = &stages;
        unit.inputs = inputs;
        take_last_stage(staging, norm, &unit, &stages);
        z->tensor = append(staging, unit);
    }
    z->unit = staging->graph.unit_count - 1;
}

/* `unit` is a copy of the convolution `old`, with room for three inputs. */
static int append_convolution(struct stager *staging, const struct unit *old, struct unit unit)
{
    struct conv_settings settings = *(const struct conv_settings *)old->settings;
    struct successor *z = &staging->of[old->inputs[0]];
    struct successor *y = &staging->of[old->first_output];
    settings.stages.measures = y->measured;
    if (z->normalized_by == old - staging->old->units)
        take_last_stage(staging, graph_writer(staging->old, old->inputs[0]), &unit,
                        &settings.stages);
    unit.settings = &settings;
    if (settings.stages.measures || settings.stages.normalizes)
        unit.measured_as = NULL;
    int first = append(staging, unit);
    if (settings.stages.measures)
        y->moments = first + 1;
    if (settings.stages.stores)
        z->tensor = staging->graph.tensor_count - 1;
    return first;
}

static void append_other(struct stager *staging, const struct unit *old)
{
    struct unit unit = *old;
    unit.inputs = NEW(int, old->input_count + STAGE_ADDEND);
    for (int i = 0; i < old->input_count; i++)
        unit.inputs[i] = staging->of[old->inputs[i]].tensor;
    if (old->epilogue.residual != NO_TENSOR)
        unit.epilogue.residual = staging->of[old->epilogue.residual].tensor;
    int first =
        is_convolution(old) ? append_convolution(staging, old, unit) : append(staging, unit);
    for (int i = 0; i < old->output_count; i++) {
        staging->of[old->first_output + i].tensor = first + i;
        staging->of[old->first_output + i].unit = staging->graph.unit_count - 1;
    }
    free(unit.inputs);
}

void rewrite_norm_stages(struct graph *graph)
{
    graph_finish(graph, 0);
    struct stager staging = {.old = graph,
                             .graph = graph_copy_without_units(graph),
                             .of = NEW(struct successor, graph->tensor_count)};
    for (int t = 0; t < graph->tensor_count; t++)
        staging.of[t] = (struct successor){.moments = NO_TENSOR, .normalized_by = NO_UNIT};
    const struct unit *end = graph->units + graph->unit_count;
    for (const struct unit *unit = graph->units; unit < end; unit++)
        if (unit_is(unit, "batch_norm") && !unit->statistics.always)
            choose_stages(&staging, unit);
    for (const struct unit *unit = graph->units; unit < end; unit++) {
        if (staging.of[unit->first_output].staged)
            append_stages(&staging, unit);
        else
            append_other(&staging, unit);
    }
    for (int l = 0; l < graph->layer_count; l++)
        if (graph->layers[l].unit != NO_UNIT)
            staging.graph.layers[l].unit =
                staging.of[graph->units[graph->layers[l].unit].first_output].unit;
    free(staging.of);
    graph_free(graph);
    *graph = staging.graph;
}
