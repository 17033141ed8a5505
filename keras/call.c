/* What surrounds every call of a layer class's reader: the order of axes, masks, activity
 * regularizers and frozen weights. */
#include "base/numbers.h"
#include "graph/ops/noise.h"
#include "keras/layers/common.h"
#include "keras/private.h"

#include <stdlib.h>
#include <string.h>

int keras_value_add(struct keras_reader *reader, struct keras_value value)
{
    *APPEND(reader->values, reader->value_count) = value;
    return reader->value_count - 1;
}

/* Moves the first axis after the step axes to the end, or back from there. */
static int rotate(struct graph *graph, int tensor, int step_axes, bool back)
{
    if (!back)
        keras_mark_channels(graph, tensor, "first");
    int rank = graph_shape(graph, tensor)->rank;
    int order[SHAPE_MAX_RANK];
    for (int i = 0, count = rank - step_axes; i < rank; i++)
        order[i] = i < step_axes ? i : step_axes + (i - step_axes + (back ? count - 1 : 1)) % count;
    return rank - step_axes < 2 ? tensor : graph_permute(graph, tensor, order);
}

int keras_value_tensor(struct keras_reader *reader, int value)
{
    struct keras_value *both = &reader->values[value];
    if (both->tensor == NO_TENSOR)
        both->tensor = rotate(reader->graph, both->moved, 0, true);
    return both->tensor;
}

static int moved_tensor(struct keras_reader *reader, int value)
{
    struct keras_value *both = &reader->values[value];
    if (both->moved == NO_TENSOR)
        both->moved = rotate(reader->graph, both->tensor, 0, false);
    return both->moved;
}

bool keras_is_frozen(const json_t *layer)
{
    const json_t *flag = json_member(json_member(layer, "config"), "trainable");
    return flag && !json_is_true(flag) && json_number_value(flag) == 0;
}

/* In Keras 3 a wrapper's flag only sets those of the layers within, which may have changed since.
 * So does an attention layer's, but the file has no others, and Keras loads them as trainable. */
static void heed_flag(struct keras_call *call, const json_t *layer)
{
    const char *name = keras_class_name(layer);
    call->frozen_itself = keras_is_frozen(layer);
    if (!call->frozen_itself ||
        (!call->legacy && text_has_word("TimeDistributed Bidirectional RNN", name)))
        return;
    call->frozen = true;
    call->frozen_on_load |=
        call->legacy || !text_has_word("MultiHeadAttention GroupedQueryAttention", name);
}

/* A ConvLSTM has its steps before those, and moves the channels itself. */
static bool has_channels_first(const json_t *layer)
{
    return text_equal(json_text(json_member(layer, "config"), "data_format", NULL),
                      "channels_first") &&
           !text_starts_with(keras_class_name(layer), "ConvLSTM");
}

static bool has_softmax(const json_t *config)
{
    const char *name = json_text(json_member(config, "activation"), "class_name",
                                 json_text(config, "activation", ""));
    return text_ends_with(name, "oftmax") || text_equal(name, "PReLU") ||
           text_equal(name, "sparsemax") || text_equal(name, "glu");
}

static bool add_activity_penalty(const struct keras_call *call, struct error *err)
{
    struct penalty_settings penalty = {.sums = call->reader->standalone};
    if (!keras_read_regularizer(call->config, "activity_regularizer", &penalty.l1, &penalty.l2,
                                err))
        return false;
    if (penalty.l1 == 0 && penalty.l2 == 0)
        return true;
    struct keras_results *results = call->results;
    if (results->count == 0)
        graph_activity_penalty(call->graph, graph_newest(call->graph), &penalty);
    for (int i = 0; i < results->count; i++)
        results->outputs[i] = graph_activity_penalty(call->graph, results->outputs[i], &penalty);
    return true;
}

static bool check_inputs(const struct keras_call *call, const struct keras_class *class,
                         struct error *err)
{
    if (call->input_count > 1 && !class->merges)
        return error_input(err, "it is given %d inputs", call->input_count);
    if (call->step_axes > 0 && !class->takes_steps)
        return error_input(err, "%s is not supported within TimeDistributed", class->name);
    bool takes_scalars = text_starts_with(class->name, "ops.") ||
                         text_has_word("Embedding Reshape Flatten Identity Rescaling Add Subtract "
                                       "Multiply Average Maximum Minimum ReversibleEmbedding "
                                       "CategoryEncoding Discretization",
                                       class->name);
    for (int i = 0; i < call->input_count; i++)
        if (graph_shape(call->graph, call->inputs[i])->rank < call->step_axes + !takes_scalars)
            return error_input(err, "its input has too few dimensions");
    if (class->input_rank && call->shape.rank != class->input_rank + call->step_axes)
        return error_input(err, "it needs samples of %d dimensions, and gets %s",
                           class->input_rank + call->step_axes, shape_text(&call->shape).text);
    return true;
}

/* A batch norm's reader has decided for itself. */
static void freeze(struct graph *graph, int first_unit)
{
    for (int u = first_unit; u < graph->unit_count; u++)
        if (!graph->units[u].op->uses_groups)
            graph_freeze(graph, &graph->units[u]);
}

/* `call` lacks only what follows from the class and the inputs. */
static bool read_class(struct keras_call call, const struct keras_class *class, struct error *err)
{
    struct keras_reader *reader = call.reader;
    struct graph *graph = call.graph;
    call.shape = *graph_shape(graph, call.inputs[0]);
    call.op = class->op;
    if (class->rescales && call.input_count == 1)
        *APPEND(reader->rescaled, reader->rescaled_count) = call.inputs[0];
    int first_unit = graph->unit_count;
    if (class->input_rank == 3)
        keras_mark_channels(graph, call.inputs[0], "last");
    bool ok = keras_check_layer(class, call.config, call.arguments, err) &&
              check_inputs(&call, class, err) && class->read(&call, err);
    if (!graph_check(graph, err) || !ok)
        return false;
    if (graph->unit_count == first_unit && call.results->count == 0)
        graph_identity(graph, call.inputs[0]);
    if (text_equal(class->name, "TimeDistributed"))
        *APPEND(reader->stacked, reader->stacked_count) = call.results->outputs[0];
    if (call.frozen)
        freeze(graph, first_unit);
    for (int u = first_unit; call.always_training && u < graph->unit_count; u++)
        unit_draw_always(&graph->units[u]);
    return add_activity_penalty(&call, err);
}

/* Reads a layer that has its channels first, from inputs that have them last. A softmax would act
 * on another axis, so it is read after the axes have been put back. */
static bool read_moved(struct keras_call call, const struct keras_class *class, bool *moved,
                       struct error *err)
{
    const json_t *saved = call.config;
    json_t *config = json_copy((json_t *)saved);
    json_object_set_new(config, "data_format", json_string("channels_last"));
    if (has_softmax(saved))
        json_object_del(config, "activation");
    call.config = config;
    bool ok = read_class(call, class, err);
    call.config = saved;
    json_decref(config);
    *moved = !has_softmax(saved) && *moved;
    if (!ok || *moved)
        return ok;
    struct keras_results *results = call.results;
    int output = results->count ? results->outputs[0] : graph_newest(call.graph);
    output = rotate(call.graph, output, call.step_axes, true);
    graph_identity(call.graph, output);
    call.shape = *graph_shape(call.graph, output);
    results->count = 0;
    return !has_softmax(saved) || keras_add_activation(&call, graph_newest(call.graph), err);
}

static const struct keras_class *class_of(const json_t *layer, struct error *err)
{
    const char *name = json_text(layer, "class_name", "?");
    const struct keras_class *class = keras_is_custom(layer) ? NULL : keras_class_find(name);
    if (!class)
        error_set(err, STATUS_BAD_INPUT, "the class %s is not supported", name);
    return class;
}

bool keras_read_inner(const struct keras_call *call, const json_t *layer, struct error *err)
{
    if (keras_is_model(layer))
        return keras_read_wrapped_network(call, layer, err);
    const struct keras_class *class = class_of(layer, err);
    if (!class)
        return false;
    struct keras_call inner = *call;
    inner.config = json_member(layer, "config");
    heed_flag(&inner, layer);
    if (!has_channels_first(layer))
        return read_class(inner, class, err);
    int input = rotate(call->graph, call->inputs[0], call->step_axes, false);
    inner.inputs = &input;
    inner.input_count = 1;
    bool moved = false;
    return read_moved(inner, class, &moved, err);
}

/* Whether a layer may be given its inputs with the first axis moved last, which saves moving it
 * back and forth between convolutions. For one that has an axis, `*axis` is then the new one. */
static bool suits_moved(const struct keras_reader *reader, const json_t *layer,
                        const struct keras_arguments *arguments, int *axis)
{
    const char *elementwise = "Activation ReLU LeakyReLU ELU Dropout GaussianNoise GaussianDropout "
                              "Add Subtract Multiply Average Maximum Minimum Identity";
    const char *name = keras_class_name(layer);
    const json_t *config = json_member(layer, "config");
    bool all_moved = true;
    int rank = -1;
    for (int i = 0; i < arguments->count; i++) {
        struct keras_value value = reader->values[arguments->values[i]];
        int own = graph_shape(reader->graph, MAX(value.tensor, value.moved))->rank;
        if (own < 2 || (i > 0 && own != rank) || arguments->masks[i] != NO_TENSOR)
            return false;
        rank = own;
        all_moved &= value.moved != NO_TENSOR;
    }
    if (text_has_word(elementwise, name))
        return all_moved && !has_softmax(config) && !json_member(config, "noise_shape");
    int given = -1;
    const json_t *setting = keras_sole_value(json_object_get(config, "axis"));
    if (!text_has_word("BatchNormalization Concatenate Softmax", name) ||
        (setting && !json_whole(setting, -rank, &given)) || given == 0 || given > rank)
        return false;
    given += given < 0 ? rank + 1 : 0;
    *axis = given == 1 ? rank : given - 1;
    return text_equal(name, "BatchNormalization") ? given == 1 : all_moved;
}

/* Keras 3 keeps a step that any input has, and Keras 2 one that all have. */
static int joined_mask(const struct keras_call *call)
{
    int mask = NO_TENSOR;
    for (int i = 0; !call->reader->keras_2 && i < call->input_count; i++)
        if (call->masks[i] == NO_TENSOR)
            return NO_TENSOR;
    for (int i = 0; i < call->input_count; i++) {
        int own = call->masks[i];
        if (own == NO_TENSOR || own == mask)
            continue;
        if (mask == NO_TENSOR)
            mask = own;
        else if (shape_equal(graph_shape(call->graph, own), graph_shape(call->graph, mask)))
            mask =
                graph_merge(call->graph, call->reader->keras_2 ? "minimum" : "maximum", mask, own);
    }
    return mask;
}

static void list_results(const struct keras_call *call, const struct keras_class *class, bool moved,
                         struct keras_value_list *values)
{
    struct keras_results *results = call->results;
    if (results->count == 0)
        results->outputs[results->count++] = graph_newest(call->graph);
    if (!results->sets_mask)
        results->mask = class->passes_mask ? joined_mask(call) : NO_TENSOR;
    for (int i = 0; i < results->count; i++) {
        int tensor = results->outputs[i];
        bool rotated = moved && graph_shape(call->graph, tensor)->rank > 1;
        struct keras_value value = {.tensor = rotated ? NO_TENSOR : tensor,
                                    .moved = rotated ? tensor : NO_TENSOR,
                                    .mask = i <= results->masks_second ? results->mask : NO_TENSOR};
        *APPEND(values->values, values->count) = keras_value_add(call->reader, value);
    }
}

bool keras_call_layer(const struct keras_call *scope, const json_t *layer,
                      const struct keras_arguments *arguments, struct keras_value_list *values,
                      struct error *err)
{
    const struct keras_class *class = class_of(layer, err);
    if (!class)
        return false;
    struct keras_reader *reader = scope->reader;
    json_t *config = json_member(layer, "config");
    int axis = 0;
    bool first = has_channels_first(layer);
    bool moved = scope->step_axes == 0 && (first || suits_moved(reader, layer, arguments, &axis));
    int *inputs = NEW(int, arguments->count);
    for (int i = 0; i < arguments->count; i++)
        inputs[i] = (moved ? moved_tensor : keras_value_tensor)(reader, arguments->values[i]);
    config = moved && axis ? json_copy(config) : json_incref(config);
    if (moved && axis)
        json_object_set_new(config, "axis", json_integer(axis));

    struct keras_results results = {0};
    struct keras_call call = *scope;
    call.config = config;
    call.inputs = inputs;
    call.input_count = arguments->count;
    call.keywords = arguments->keywords;
    call.masks = arguments->masks;
    call.names_mask = arguments->names_mask;
    call.arguments = arguments->arguments;
    call.constants = arguments->constants;
    call.results = &results;
    heed_flag(&call, layer);
    bool ok = !moved  ? keras_read_inner(&call, layer, err)
              : first ? read_moved(call, class, &moved, err)
                      : read_class(call, class, err);
    if (ok)
        list_results(&call, class, moved, values);
    if (ok && !call.legacy && call.masks[0] != NO_TENSOR)
        keras_note_same_tensor(reader, layer, arguments->values[0], &values->values[0]);
    for (int i = 0; ok && results.erases_masks && i < arguments->count; i++)
        keras_set_mask(reader, arguments->values[i], NO_TENSOR);
    json_decref(config);
    free(inputs);
    return ok;
}
