/* Attention layers. Projections are dense units, so they are tuned and cut like any others. */
#include "base/numbers.h"
#include "graph/ops/arithmetic.h"
#include "graph/ops/attention.h"
#include "graph/ops/conv.h"
#include "graph/size_limits.h"
#include "keras/layers/sequence.h"

#include <math.h>

enum role { QUERY, VALUE, KEY, ROLE_COUNT }; /* in the order of Keras's arguments */

struct attention {
    struct graph *graph;
    int tensors[ROLE_COUNT], masks[ROLE_COUNT];
    int factors;
    int pair_masks[ATTENTION_MAX_MASKS], pair_mask_count;
    struct attention_settings settings;
    bool returns_scores;
};

static bool find_tensors(const struct keras_call *call, struct attention *a, struct error *err)
{
    static const char *const keywords[] = {"query", "value", "key"};
    for (int role = 0; role < ROLE_COUNT; role++) {
        int input = sequence_find_input(call, keywords[role], 0);
        input = input < 0 ? sequence_find_input(call, NULL, role) : input;
        input = input < 0 ? sequence_find_input(call, "inputs", role) : input;
        if (input < 0 && role != KEY)
            return error_input(err, "it is given no %s", keywords[role]);
        a->tensors[role] = input < 0 ? a->tensors[VALUE] : call->inputs[input];
        a->masks[role] = input < 0 ? NO_TENSOR : call->masks[input];
        if (!tensor_check_mask(a->graph, a->masks[role], a->tensors[role], err))
            return false;
    }
    struct shape query = *graph_shape(a->graph, a->tensors[QUERY]);
    struct shape value = *graph_shape(a->graph, a->tensors[VALUE]);
    struct shape key = *graph_shape(a->graph, a->tensors[KEY]);
    if (query.rank < call->step_axes + 2 || query.rank != value.rank)
        return error_input(err, "it needs sequences as queries and values, and gets %s and %s",
                           shape_text(&query).text, shape_text(&value).text);
    return key.rank == value.rank ||
           error_input(err, "its keys are %s and its values %s, which may differ only in channels",
                       shape_text(&key).text, shape_text(&value).text);
}

static bool begin(const struct keras_call *call, struct attention *a, struct error *err)
{
    *a = (struct attention){call->graph, .factors = NO_TENSOR};
    bool always_causal = false;
    bool ok = find_tensors(call, a, err) &&
              setting_read_rate(call->config, "dropout", &a->settings.rate, err) &&
              json_read_flag(call->config, "causal", &always_causal, err) &&
              json_read_flag(call->arguments, "use_causal_mask", &a->settings.causal, err) &&
              json_read_flag(call->arguments, "return_attention_scores", &a->returns_scores, err);
    a->settings.causal |= always_causal;
    for (size_t i = ROLE_COUNT; ok && i < json_array_size(call->constants); i++)
        if (json_is_true(json_array_get(call->constants, i)))
            return error_input(err, "pass its options by keyword, as in use_causal_mask=True");
    return ok && (sequence_find_input(call, NULL, ROLE_COUNT + call->legacy) < 0 ||
                  error_input(err, "pass its masks by keyword, as in attention_mask=mask"));
}

static void add_pair_mask(struct attention *a, int mask, int axes)
{
    if (mask == NO_TENSOR)
        return;
    a->settings.mask_axes[a->pair_mask_count] = axes;
    a->pair_masks[a->pair_mask_count++] = graph_as_mask(a->graph, mask);
}

static struct shape pair_shape(const struct attention *a, int axes, bool shows_heads)
{
    struct attention_settings settings = a->settings;
    settings.drops_heads = !shows_heads;
    return attention_pair_shape(&settings, graph_shape(a->graph, a->tensors[QUERY]),
                                graph_shape(a->graph, a->tensors[KEY]), axes);
}

static int add_attention(const struct attention *a, bool scores)
{
    int inputs[ROLE_COUNT + 1 + ATTENTION_MAX_MASKS] = {a->tensors[QUERY], a->tensors[KEY],
                                                        a->tensors[VALUE]};
    int count = ROLE_COUNT - scores;
    if (a->factors != NO_TENSOR)
        inputs[count++] = a->factors;
    for (int i = 0; i < a->pair_mask_count; i++)
        inputs[count++] = a->pair_masks[i];
    struct attention_settings settings = a->settings;
    settings.has_factors = a->factors != NO_TENSOR;
    settings.rate = scores ? 0 : settings.rate;
    return graph_add(a->graph, scores ? "attention_scores" : "attention", inputs, count, &settings);
}

/* MultiHeadAttention and GroupQueryAttention */

struct heads {
    int key_width, value_width;
    bool bias, gated;
    int gate;                  /* the tensor that scales each head's result */
    struct shape output;       /* of one query */
    int order[SHAPE_MAX_RANK]; /* of the axes, with those attended over just before the channels */
    bool reorders;
};

static bool read_sizes(const struct keras_call *call, struct attention_settings *settings,
                       struct heads *h, struct error *err)
{
    const json_t *config = call->config;
    bool grouped = call->op != NULL;
    const char *heads_key = grouped ? "num_query_heads" : "num_heads";
    const char *width_key = grouped ? "head_dim" : "key_dim";
    *h = (struct heads){.bias = true};
    if (!setting_read_size(config, heads_key, &settings->heads, err) ||
        !json_read_int(config, "num_key_value_heads", 1, &settings->key_heads, err) ||
        !setting_read_size(config, width_key, &h->key_width, err) ||
        !json_read_int(config, "value_dim", 1, &h->value_width, err) ||
        !json_read_int(config, "sliding_window", 1, &settings->reach, err) ||
        !json_read_flag(config, "use_bias", &h->bias, err) ||
        !json_read_flag(config, "use_gate", &h->gated, err))
        return false;
    settings->key_heads = settings->key_heads ? settings->key_heads : settings->heads;
    h->value_width = h->value_width ? h->value_width : h->key_width;
    settings->gain = 1 / sqrt(h->key_width);
    if (settings->heads % settings->key_heads)
        return error_input(err, "'%s' must be a multiple of 'num_key_value_heads'", heads_key);
    return shape_check_indivisible(
        "heads", &(struct shape){2, {settings->heads, MAX(h->key_width, h->value_width)}}, err);
}

/* A number or a list of numbers. Nothing, if the setting is absent. */
static bool read_numbers(const json_t *config, const char *key, int least, int most_count,
                         struct shape *numbers, struct error *err)
{
    const json_t *value = keras_unwrap(json_member(config, key));
    size_t count = json_is_array(value) ? json_array_size(value) : value != NULL;
    bool ok = count <= (size_t)most_count;
    *numbers = (struct shape){0};
    for (size_t i = 0; ok && i < count; i++)
        ok = json_whole(keras_item(value, i), least, &numbers->dims[numbers->rank++]);
    return ok || error_input(err, "'%s' must be up to %d whole numbers", key, most_count);
}

static bool read_axes(const struct keras_call *call, struct attention *a, struct heads *h,
                      struct error *err)
{
    int rank = graph_shape(a->graph, a->tensors[QUERY])->rank;
    int own_rank = rank - call->step_axes;
    struct shape axes;
    if (!read_numbers(call->config, "attention_axes", -own_rank, own_rank - 1, &axes, err))
        return false;
    for (bool all = axes.rank == 0; all && axes.rank < own_rank - 1; axes.rank++)
        axes.dims[axes.rank] = axes.rank + 1;
    bool attended[SHAPE_MAX_RANK] = {0};
    a->settings.axis = rank - 1 - axes.rank;
    for (int i = 0; i < axes.rank; i++) {
        int axis = axes.dims[i] < 0 ? rank + axes.dims[i] : call->step_axes + axes.dims[i] - 1;
        if (axis < call->step_axes || axis >= rank - 1 || attended[axis])
            return error_input(
                err,
                "'attention_axes' must name different axes between the batch and the channels");
        attended[axis] = true;
        h->order[a->settings.axis + i] = axis;
    }
    for (int axis = 0, at = 0; axis < rank - 1; axis++)
        if (!attended[axis])
            h->order[at++] = axis;
    h->order[rank - 1] = rank - 1;
    for (int axis = 0; axis < rank; axis++)
        h->reorders |= h->order[axis] != axis;
    bool masked =
        a->masks[QUERY] != NO_TENSOR || a->masks[VALUE] != NO_TENSOR || a->masks[KEY] != NO_TENSOR;
    bool counts_places = a->settings.causal || a->settings.reach;
    if ((masked && (h->reorders || axes.rank > 1)) || (counts_places && own_rank > 2))
        return error_input(
            err,
            "with these masks it can attend only along one axis, the last before the channels");
    return true;
}

/* A dense unit whose kernel has the axes `in` and then `out`, of which tensors have the products.
 */
static bool project(const struct keras_call *call, const char *group, const struct heads *h,
                    struct shape in, struct shape out, int *tensor, struct error *err)
{
    struct inner_call inner;
    const struct keras_call *dense = inner_enter(&inner, call, group);
    struct graph *graph = call->graph;
    struct shape kernel = in;
    shape_extend(&kernel, out.dims, out.rank);
    if (!shape_check("kernel", &kernel, err) || !shape_check_indivisible("output", &out, err))
        return false;
    *tensor =
        graph_dense(graph, *tensor,
                    &(struct dense_settings){.units = (int)shape_elements(&out), .bias = h->bias});
    if (!keras_read_weight(dense, "kernel", kernel, "GlorotUniform", err))
        return false;
    /* Keras 3 takes the fans from the products, and Keras 2 as if this were a convolution. */
    struct weight *weight = &graph->weights[graph_writer(graph, *tensor)->first_weight];
    struct weight flat = {.shape = {2, {(int)shape_elements(&in), (int)shape_elements(&out)}}};
    if (!keras_read_initializer(call, "kernel_initializer", "GlorotUniform", &flat, err))
        return false;
    if (!call->legacy)
        weight->initializer = flat.initializer;
    return !h->bias || keras_read_weight(dense, "bias", out, "Zeros", err);
}

/* Keras gives the layer's activity regularizer to each projection. */
static bool project_heads(const struct keras_call *call, const char *group, const struct heads *h,
                          struct shape out, const char *activation, int *tensor, struct error *err)
{
    struct shape in = {1, {shape_channels(graph_shape(call->graph, *tensor))}};
    json_t *regularizer = json_member(call->config, "activity_regularizer");
    return project(call, group, h, in, out, tensor, err) &&
           inner_apply_class(
               call, "Activation",
               json_pack("{sssO?}", "activation", activation, "activity_regularizer", regularizer),
               tensor, 1, err);
}

/* In the order in which an .h5 file lists their weights. */
static bool project_inputs(const struct keras_call *call, struct attention *a, struct heads *h,
                           struct error *err)
{
    const struct attention_settings *own = &a->settings;
    h->gate = h->gated ? a->tensors[QUERY] : NO_TENSOR;
    const struct {
        const char *group, *activation;
        int *tensor;
        struct shape out;
    } projections[] = {
        {"query_dense/", "linear", &a->tensors[QUERY], {2, {own->heads, h->key_width}}},
        {"key_dense/", "linear", &a->tensors[KEY], {2, {own->key_heads, h->key_width}}},
        {"gate_dense/", "sigmoid", &h->gate, {2, {own->heads, h->value_width}}},
        {"value_dense/", "linear", &a->tensors[VALUE], {2, {own->key_heads, h->value_width}}},
    };
    bool ok = true;
    for (int i = 0; ok && i < COUNT_OF(projections); i++)
        ok = *projections[i].tensor == NO_TENSOR ||
             project_heads(call, projections[i].group, h, projections[i].out,
                           projections[i].activation, projections[i].tensor, err);
    for (int role = 0; ok && h->reorders && role < ROLE_COUNT; role++)
        a->tensors[role] = graph_permute(a->graph, a->tensors[role], h->order);
    return ok && graph_check(a->graph, err);
}

static bool add_masks(const struct keras_call *call, struct attention *a, struct error *err)
{
    int of_keys = a->masks[VALUE] == NO_TENSOR ? a->masks[KEY] : a->masks[VALUE];
    if (a->masks[KEY] != NO_TENSOR && a->masks[KEY] != of_keys) {
        int other = graph_reshape(a->graph, a->masks[KEY], *graph_shape(a->graph, of_keys));
        of_keys = graph_merge(a->graph, "multiply", of_keys, other);
    }
    add_pair_mask(a, a->masks[QUERY], MASK_QUERIES);
    add_pair_mask(a, of_keys, MASK_KEYS);
    int input = sequence_find_input(call, "attention_mask", 0);
    input = input < 0 ? sequence_find_input(call, NULL, ROLE_COUNT) : input;
    if (input < 0)
        return true;
    struct shape given = *graph_shape(a->graph, call->inputs[input]);
    for (int axes = 0; axes <= MASK_ALL_AXES; axes++) {
        struct shape with_heads = pair_shape(a, axes, true);
        struct shape without = pair_shape(a, axes, false);
        if (shape_equal(&given, &without) || shape_equal(&given, &with_heads)) {
            add_pair_mask(a, call->inputs[input], axes);
            return true;
        }
    }
    struct shape usual = pair_shape(a, MASK_ALL_AXES, false);
    return error_input(err, "its attention_mask is %s, which does not broadcast to %s",
                       shape_text(&given).text, shape_text(&usual).text);
}

static bool project_output(const struct keras_call *call, const struct attention *a,
                           const struct heads *h, int *tensor, struct error *err)
{
    struct shape in = {2, {a->settings.heads, h->value_width}};
    struct shape shape = tensor_row_shape(*graph_shape(a->graph, *tensor));
    shape_extend(&shape, h->output.dims, h->output.rank);
    if (!project(call, "output_dense/", h, in, h->output, tensor, err))
        return false;
    if (h->output.rank > 1)
        *tensor = graph_reshape(a->graph, *tensor, shape);
    return true;
}

static bool read_multi_head(const struct keras_call *call, struct error *err)
{
    struct attention a;
    struct heads h;
    if (!begin(call, &a, err) || !read_sizes(call, &a.settings, &h, err) ||
        !read_axes(call, &a, &h, err))
        return false;
    struct shape shape = *graph_shape(a.graph, a.tensors[QUERY]);
    int room = MIN(SHAPE_MAX_RANK - shape.rank + 1, SHAPE_MAX_RANK - 2);
    if (!read_numbers(call->config, "output_shape", 1, room, &h.output, err))
        return false;
    if (a.returns_scores && json_member(call->config, "activity_regularizer"))
        return error_input(
            err, "an activity_regularizer is not supported together with return_attention_scores");
    if (!h.output.rank)
        h.output = (struct shape){1, {shape_channels(&shape)}};
    /* Keras 3 has two ways to compute attention, and they differ in this. */
    a.settings.blind_averages = call->legacy || (a.settings.rate == 0 && !a.returns_scores &&
                                                 shape.rank == call->step_axes + 2);
    if (!project_inputs(call, &a, &h, err) || !add_masks(call, &a, err))
        return false;
    int output = add_attention(&a, false);
    if (!graph_check(a.graph, err))
        return false;
    int back[SHAPE_MAX_RANK] = {0};
    for (int axis = 0; axis < shape.rank; axis++)
        back[h.order[axis]] = axis;
    output = h.reorders ? graph_permute(a.graph, output, back) : output;
    output = h.gated ? graph_merge(a.graph, "multiply", output, h.gate) : output;
    if (!project_output(call, &a, &h, &output, err))
        return false;
    sequence_set_results(call, output, a.masks[QUERY]);
    call->results->erases_masks = !call->legacy && !call->op;
    if (a.returns_scores)
        call->results->outputs[call->results->count++] = add_attention(&a, true);
    return true;
}

/* Attention and AdditiveAttention */

/* A weight as a tensor with `width` values for each sequence. */
static bool add_learned(const struct keras_call *call, const struct attention *a, const char *name,
                        struct shape shape, int width, int *tensor, struct error *err)
{
    struct shape repeated = {0};
    shape_extend(&repeated, graph_shape(a->graph, a->tensors[QUERY])->dims, a->settings.axis);
    shape_extend(&repeated, (int[]){1, width}, 2);
    if (!tensor_add_parameter(call, shape.rank ? shape : (struct shape){1, {1}}, name, shape,
                              shape.rank ? "GlorotUniform" : "Ones", err))
        return false;
    *tensor = graph_broadcast(a->graph, graph_newest(a->graph), repeated);
    return true;
}

static bool add_score_weights(const struct keras_call *call, struct attention *a, struct error *err)
{
    const struct shape scalar = {0};
    int width = shape_channels(graph_shape(a->graph, a->tensors[QUERY]));
    const char *mode = json_text(call->config, "score_mode", "dot");
    bool scales = call->op != NULL;
    if (!json_read_flag(call->config, "use_scale", &scales, err))
        return false;
    if (!text_equal(mode, "dot") && !text_equal(mode, "concat"))
        return error_input(err, "'score_mode' must be dot or concat, not '%s'", mode);
    a->settings.additive = call->op || text_equal(mode, "concat");
    if (call->op)
        return !scales ||
               add_learned(call, a, "scale", (struct shape){1, {width}}, width, &a->factors, err);
    int scale = NO_TENSOR;
    if (scales && !add_learned(call, a, "scale", scalar, 1, &scale, err))
        return false;
    if (scales)
        a->tensors[QUERY] = graph_merge(a->graph, "multiply", a->tensors[QUERY], scale);
    if (scales && a->settings.additive)
        a->tensors[KEY] = graph_merge(a->graph, "multiply", a->tensors[KEY], scale);
    return !a->settings.additive ||
           add_learned(call, a, "concat_score_weight", scalar, width, &a->factors, err);
}

static bool read_attention(const struct keras_call *call, struct error *err)
{
    if (call->shape.rank == call->step_axes + 1)
        return error_input(err,
                           "its queries have no axis of steps, so Keras would attend across the "
                           "samples of a batch; reshape them to 1x%d first",
                           shape_channels(&call->shape));
    struct attention a;
    if (!begin(call, &a, err))
        return false;
    struct shape query = *graph_shape(a.graph, a.tensors[QUERY]);
    a.settings.axis = query.rank - 2;
    a.settings.heads = a.settings.key_heads = 1;
    a.settings.gain = 1;
    a.settings.blind_averages = true;
    if (!add_score_weights(call, &a, err))
        return false;
    add_pair_mask(&a, a.masks[VALUE], MASK_KEYS);
    /* Scores that are returned are dropped out just as those that weigh the values. */
    bool drops_scores = a.returns_scores && a.settings.rate > 0;
    int output = drops_scores ? NO_TENSOR : add_attention(&a, false);
    a.settings.drops_heads = true;
    int scores = drops_scores ? graph_dropout(a.graph, add_attention(&a, true), a.settings.rate, 0)
                              : NO_TENSOR;
    if (drops_scores)
        output = graph_merge(a.graph, "matmul", scores, a.tensors[VALUE]);
    if (a.masks[QUERY] != NO_TENSOR)
        output = graph_apply_mask(a.graph, output, a.masks[QUERY]);
    sequence_set_results(call, output, a.masks[QUERY]);
    if (a.returns_scores)
        call->results->outputs[call->results->count++] =
            drops_scores ? scores : add_attention(&a, true);
    return true;
}

#define ATTENTION_SETTINGS "dropout use_causal_mask return_attention_scores "
#define HEAD_SETTINGS                                                                              \
    ATTENTION_SETTINGS "use_bias use_gate sliding_window flash_attention query value key "         \
                       "attention_mask "

const struct keras_class sequence_attention_classes[] = {
    {"MultiHeadAttention", read_multi_head, SEVERAL,
     .settings = HEAD_SETTINGS "num_heads key_dim value_dim output_shape attention_axes "
                               "query_shape key_shape value_shape"},
    {"GroupedQueryAttention", read_multi_head, "grouped", SEVERAL,
     .settings = HEAD_SETTINGS "head_dim num_query_heads num_key_value_heads"},
    {"Attention", read_attention, SEVERAL,
     .settings = ATTENTION_SETTINGS "use_scale score_mode causal"},
    {"AdditiveAttention", read_attention, "additive", SEVERAL,
     .settings = ATTENTION_SETTINGS "use_scale score_mode causal"},
    {0},
};
