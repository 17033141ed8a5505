/* Embeddings, masks and TimeDistributed. */
#include "keras/layers/sequence.h"

#include "graph/ops/conv.h"
#include "graph/ops/end.h"

int sequence_find_input(const struct keras_call *call, const char *keyword, int index)
{
    for (int i = 0; i < call->input_count; i++) {
        const char *given = call->keywords[i];
        if ((keyword ? text_equal(given, keyword) : !given) && index-- == 0)
            return i;
    }
    return -1;
}

void sequence_set_results(const struct keras_call *call, int output, int mask)
{
    *call->results = (struct keras_results){{output}, 1, true, mask};
}

bool sequence_append_results(struct keras_results *to, const struct keras_results *from, int first,
                             struct error *err)
{
    if (to->count + from->count - first > KERAS_MAX_OUTPUTS)
        return error_input(err, "it returns more than %d tensors", KERAS_MAX_OUTPUTS);
    for (int i = first; i < from->count; i++)
        to->outputs[to->count++] = from->outputs[i];
    return true;
}

/* Tells the input that feeds an embedding that it holds ids. Where only some of its values are
 * looked up, the others may be anything. */
static void mark_ids(struct graph *graph, int tensor, int vocabulary)
{
    const struct unit *unit = graph_writer(graph, tensor);
    while (unit->input_count == 1 && !unit->weight_count) {
        vocabulary = text_has_word("reshape permute identity", unit->op->name) ? vocabulary : 0;
        unit = graph_writer(graph, unit->inputs[0]);
    }
    if (!unit->op->is_input)
        return;
    struct input_settings *input = unit->settings;
    input->unscaled = true;
    if (vocabulary && (!input->vocabulary || vocabulary < input->vocabulary))
        input->vocabulary = vocabulary;
}

static bool read_embedding(const struct keras_call *call, struct error *err)
{
    struct graph *graph = call->graph;
    struct embedding_settings table = {0};
    bool masks = false;
    double rate = 0; /* Keras 1 drops whole embeddings */
    if (!setting_read_size(call->config, "input_dim", &table.vocabulary, err) ||
        !setting_read_size(call->config, "output_dim", &table.width, err) ||
        !json_read_flag(call->config, "mask_zero", &masks, err) ||
        !setting_read_rate(call->config, "dropout", &rate, err))
        return false;
    mark_ids(graph, call->inputs[0], table.vocabulary);
    int mask = masks ? graph_mask(graph, call->inputs[0], call->shape.rank, 0) : NO_TENSOR;
    int x = graph_embedding(graph, call->inputs[0], &table);
    if (rate > 0)
        x = graph_dropout(graph, x, rate, 1 << call->shape.rank);
    sequence_set_results(call, x, mask);
    return keras_read_weights(call, err);
}

/* Only the table has a regularizer and a constraint. Both weights have its initializer. */
static bool read_reverse_kernel(const struct keras_call *call, struct shape shape,
                                struct error *err)
{
    struct graph *graph = call->graph;
    return keras_read_weight(call, "reverse_embeddings", shape, "RandomUniform", err) &&
           keras_read_initializer(call, "embeddings_initializer", "RandomUniform",
                                  &graph->weights[graph->weight_count - 1], err);
}

/* Every call of a layer has all its weights, so one that goes unused is a parameter that nothing
 * reads. */
static bool read_reversible_embedding(const struct keras_call *call, struct error *err)
{
    struct graph *graph = call->graph;
    struct shape table = {.rank = 2};
    bool reverse = json_is_true(json_array_get(call->constants, 1));
    bool tied = true;
    double cap = 0;
    if (!setting_read_size(call->config, "input_dim", &table.dims[0], err) ||
        !setting_read_size(call->config, "output_dim", &table.dims[1], err) ||
        !json_read_flag(call->config, "tie_weights", &tied, err) ||
        !json_read_real(call->config, "logit_soft_cap", &cap, err) ||
        !json_read_flag(call->arguments, "reverse", &reverse, err))
        return false;
    if (!text_has_word("float32 float64", json_text(call->config, "reverse_dtype", "float32")))
        return error_input(err, "'reverse_dtype' must be float32");
    struct shape kernel = {2, {table.dims[1], table.dims[0]}};
    if (!reverse) {
        if (!read_embedding(call, err))
            return false;
        if (!tied)
            graph_parameter(graph, kernel, false);
        return tied || read_reverse_kernel(call, kernel, err);
    }
    if (!tied)
        graph_parameter(graph, table, false);
    int x = graph_dense(graph, call->inputs[0],
                        &(struct dense_settings){.units = table.dims[0], .transposed = tied});
    if (cap != 0)
        x = graph_affine(graph, graph_function(graph, graph_affine(graph, x, 1 / cap, 0), "tanh"),
                         cap, 0);
    sequence_set_results(call, x, NO_TENSOR);
    return keras_read_weight(call, "embeddings", table, "RandomUniform", err) &&
           (tied || read_reverse_kernel(call, kernel, err));
}

static bool read_masking(const struct keras_call *call, struct error *err)
{
    double hidden = 0;
    if (!json_read_real(call->config, "mask_value", &hidden, err))
        return false;
    int mask = graph_mask(call->graph, call->inputs[0], call->shape.rank - 1, hidden);
    sequence_set_results(call, graph_apply_mask(call->graph, call->inputs[0], mask), mask);
    return true;
}

/* Where the wrapped layer has used up axes of the mask, a step is shown if any part of it was. */
static int mask_for_output(struct graph *graph, int mask, int output, int step_axes)
{
    struct shape wanted = tensor_row_shape(*graph_shape(graph, output));
    if (mask == NO_TENSOR || shape_equal(graph_shape(graph, mask), &wanted))
        return mask;
    bool reduces = wanted.rank == step_axes && graph_shape(graph, mask)->rank > step_axes;
    return reduces ? graph_mask(graph, mask, step_axes, 0) : NO_TENSOR;
}

static bool read_time_distributed(const struct keras_call *call, struct error *err)
{
    struct inner_call inner;
    inner_enter(&inner, call, "layer/");
    if (call->shape.rank < ++inner.call.step_axes + 1)
        return error_input(
            err, "it needs samples with an axis of steps and at least one more, and gets %s",
            shape_text(&call->shape).text);

    /* Keras 3 calls the wrapped layer bare, without its activity regularizer or its mask. */
    json_t *layer = json_deep_copy(json_member(call->config, "layer"));
    if (!call->legacy)
        json_object_del(json_member(layer, "config"), "activity_regularizer");
    bool ok = inner_read(&inner, layer, err);
    json_decref(layer);
    if (!ok)
        return false;
    *call->results = inner.results;

    bool own_mask = call->legacy && inner.results.sets_mask && inner.results.mask != NO_TENSOR;
    call->results->sets_mask = true;
    call->results->mask =
        mask_for_output(call->graph, own_mask ? inner.results.mask : call->masks[0],
                        inner.results.outputs[0], inner.call.step_axes);
    return true;
}

const struct keras_class sequence_classes[] = {
    {"Embedding", read_embedding, .takes_steps = true, .rescales = true,
     .settings = "input_dim output_dim mask_zero input_length sparse dropout"},
    {"ReversibleEmbedding", read_reversible_embedding, .takes_steps = true,
     .settings = "input_dim output_dim mask_zero tie_weights reverse_dtype logit_soft_cap reverse"},
    {"Masking", read_masking, .takes_steps = true, .settings = "mask_value"},
    {"TimeDistributed", read_time_distributed, .takes_steps = true, .settings = "layer"},
    {0},
};
