#include "graph/ops/mask.h"

#include "graph/ops/arithmetic.h"
#include "graph/ops/movement.h"

enum { EXACT_IDS = 1 << 24 };

static const struct field embedding_fields[] = {FIELD(struct embedding_settings, vocabulary),
                                                FIELD(struct embedding_settings, width),
                                                FIELD(struct embedding_settings, shared),
                                                {0}};
static const struct field mask_fields[] = {
    FIELD(struct mask_settings, rank), FIELD(struct mask_settings, hidden_value), {0}};
static const struct field average_fields[] = {
    FIELD(struct average_settings, axis), FIELD(struct average_settings, keeps_axis), {0}};

static bool infer_embedding(struct op_shapes *shapes, struct error *err)
{
    const struct embedding_settings *table = shapes->settings;
    struct shape *out = shapes->out;
    if (table->vocabulary > EXACT_IDS)
        return error_input(err, "its vocabulary may be at most %d, since ids are held as float32",
                           EXACT_IDS);
    if (!shape_check_rank((size_t)out->rank + 1, err))
        return false;
    out->dims[out->rank++] = table->width;
    op_add_weight(shapes, "embeddings", (struct shape){2, {table->vocabulary, table->width}},
                  START_RANDOM);
    return true;
}

static bool infer_mask(struct op_shapes *shapes, struct error *err)
{
    const struct mask_settings *mask = shapes->settings;
    if (!op_check_axis(mask->rank, shapes->in->rank + 1, err))
        return false;
    shapes->out[0] = shape_pick(shapes->in, shape_axes(0, mask->rank), false);
    return true;
}

static bool infer_average(struct op_shapes *shapes, struct error *err)
{
    const struct average_settings *average = shapes->settings;
    const struct shape *in = shapes->in;
    if (in->rank < 2 || average->axis != in->rank - 2 || shape_elements(&in[1]) != shape_pixels(in))
        return error_input(err, "it needs steps just before the channels, and a mask of them");
    shapes->out[0] = shape_pick(in, ~(1 << average->axis), average->keeps_axis);
    return true;
}

const struct op mask_ops[] = {
    {"embedding", OP_INPUTS(1, 1), infer_embedding,
     OP_SETTINGS(embedding_settings, embedding_fields), .has_weight_pass = true},
    {"mask", OP_INPUTS(1, 1), infer_mask, OP_SETTINGS(mask_settings, mask_fields),
     .stops_gradient = true},
    {"masked_average", OP_INPUTS(2, 2), infer_average,
     OP_SETTINGS(average_settings, average_fields)},
    {0},
};

int graph_as_mask(struct graph *graph, int x)
{
    if (unit_is(graph_writer(graph, x), "mask"))
        return x;
    return graph_mask(graph, x, graph_shape(graph, x)->rank, 0);
}

int graph_apply_mask(struct graph *graph, int x, int mask)
{
    const struct shape *shape = graph_shape(graph, x);
    struct shape column = shape_pick(shape, (1 << shape->rank) / 2 - 1, true);
    return graph_merge(graph, "multiply", x, graph_reshape(graph, mask, column));
}
