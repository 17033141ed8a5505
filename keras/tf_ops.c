/* TensorFlow functions applied to Keras 2's tensors, as Keras 3's operations. TensorFlow 2.0 to 2.3
 * saved them as TensorFlowOpLayer, with a graph node, and later versions as TFOpLambda. */
#include "keras/private.h"

#include <stdlib.h>
#include <string.h>

static const struct translation {
    const char *operation;
    const char *functions, *nodes; /* each with spaces between */
    const char *operands;          /* keywords that become further positional arguments */
    /* The parameters after the first argument, as TensorFlow and as Keras 3 name them. */
    const char *parameters[2][2];
} translations[] = {
    {"Add", "add add_v2 bias_add", "Add AddV2 BiasAdd", "y bias"},
    {"Subtract", "subtract", "Sub", "y"},
    {"Multiply", "multiply scalar_mul", "Mul", "y x"},
    {"TrueDivide", "truediv divide realdiv div", "RealDiv", "y"},
    {"Maximum", "maximum", "Maximum", "y"},
    {"Minimum", "minimum", "Minimum", "y"},
    {"Power", "pow", "Pow", "y"},
    {"SquaredDifference", "squared_difference", "SquaredDifference", "y"},
    {"Equal", "equal eq", "Equal", "y other"},
    {"NotEqual", "not_equal ne", "NotEqual", "y other"},
    {"Greater", "greater", "Greater", "y"},
    {"GreaterEqual", "greater_equal", "GreaterEqual", "y"},
    {"Less", "less", "Less", "y"},
    {"LessEqual", "less_equal", "LessEqual", "y"},
    {"LogicalAnd", "logical_and", "LogicalAnd", "y"},
    {"LogicalOr", "logical_or", "LogicalOr", "y"},
    {"LogicalXor", "logical_xor", "", "y"},
    {"FloorDivide", "floordiv floor_div", "FloorDiv", "y"},
    {"Mod", "floormod mod", "FloorMod", "y"},
    {"DivideNoNan", "divide_no_nan div_no_nan", "DivNoNan", "y"},
    {"Where", "where where_v2", "SelectV2", "x y"},
    {"Matmul", "matmul", "MatMul BatchMatMul BatchMatMulV2", "b"},
    {"LogicalNot", "logical_not", "LogicalNot"},
    {"Negative", "negative", "Neg"},
    {"Absolute", "abs", "Abs"},
    {"Square", "square", "Square"},
    {"Sqrt", "sqrt", "Sqrt"},
    {"Rsqrt", "rsqrt", "Rsqrt"},
    {"Exp", "exp", "Exp"},
    {"Log", "log", "Log"},
    {"Log1p", "log1p", "Log1p"},
    {"Expm1", "expm1", "Expm1"},
    {"Reciprocal", "reciprocal", "Reciprocal"},
    {"Erf", "erf", "Erf"},
    {"Sin", "sin", "Sin"},
    {"Cos", "cos", "Cos"},
    {"Tan", "tan", "Tan"},
    {"Sinh", "sinh", "Sinh"},
    {"Cosh", "cosh", "Cosh"},
    {"Sign", "sign", "Sign"},
    {"Floor", "floor", "Floor"},
    {"Ceil", "ceil", "Ceil"},
    {"Round", "round", "Round"},
    {"Relu", "relu", "Relu"},
    {"Relu6", "relu6", "Relu6"},
    {"Elu", "elu", "Elu"},
    {"Selu", "selu", "Selu"},
    {"Sigmoid", "sigmoid", "Sigmoid"},
    {"Tanh", "tanh", "Tanh"},
    {"Softplus", "softplus", "Softplus"},
    {"Softsign", "softsign", "Softsign"},
    {"Silu", "silu swish", ""},
    {"Gelu", "gelu", ""},
    {"LeakyRelu", "leaky_relu", "LeakyRelu", NULL, {{"alpha", "negative_slope"}}},
    {"Softmax", "softmax", "Softmax"},
    {"LogSoftmax", "log_softmax", "LogSoftmax"},
    {"Identity", "identity convert_to_tensor ensure_shape", "Identity", NULL, {{"shape", NULL}}},
    {"StopGradient", "stop_gradient", "StopGradient"},
    {"Cast", "cast", "Cast"},
    {"OnesLike", "ones_like", "OnesLike", NULL, {{"optimize", NULL}}},
    {"ZerosLike", "zeros_like", "ZerosLike", NULL, {{"optimize", NULL}}},
    {"Clip",
     "clip_by_value",
     "ClipByValue",
     NULL,
     {{"clip_value_min", "x_min"}, {"clip_value_max", "x_max"}}},
    {"Sum", "reduce_sum", "Sum", NULL, {{"reduction_indices", "axis"}, {"keep_dims", "keepdims"}}},
    {"Mean",
     "reduce_mean",
     "Mean",
     NULL,
     {{"reduction_indices", "axis"}, {"keep_dims", "keepdims"}}},
    {"Max", "reduce_max", "Max", NULL, {{"reduction_indices", "axis"}, {"keep_dims", "keepdims"}}},
    {"Min", "reduce_min", "Min", NULL, {{"reduction_indices", "axis"}, {"keep_dims", "keepdims"}}},
    {"Any", "reduce_any", "Any", NULL, {{"reduction_indices", "axis"}, {"keep_dims", "keepdims"}}},
    {"All", "reduce_all", "All", NULL, {{"reduction_indices", "axis"}, {"keep_dims", "keepdims"}}},
    {"Prod",
     "reduce_prod",
     "Prod",
     NULL,
     {{"reduction_indices", "axis"}, {"keep_dims", "keepdims"}}},
    {"Argmax", "argmax", "ArgMax", NULL, {{"dimension", "axis"}}},
    {"Argmin", "argmin", "ArgMin", NULL, {{"dimension", "axis"}}},
    {"Cumsum", "cumsum", ""},
    {"Cumprod", "cumprod", ""},
    {"Var", "reduce_variance", ""},
    {"Std", "reduce_std", ""},
    {"Normalize", "l2_normalize", "", NULL, {{"dim", "axis"}}},
    {"GetItem", "getitem", "StridedSlice", NULL, {{"slice_spec", "key"}}},
    {"Reshape", "reshape", "Reshape", NULL, {{"shape", "newshape"}}},
    {"Transpose", "transpose", "Transpose", NULL, {{"perm", "axes"}}},
    {"ExpandDims", "expand_dims", "ExpandDims", NULL, {{"dim", "axis"}}},
    {"Squeeze", "squeeze", "Squeeze", NULL, {{"squeeze_dims", "axis"}}},
    {"Concatenate", "concat", "ConcatV2"},
    {"Stack", "stack", "Pack"},
    {"Split", "split", "", NULL, {{"num_or_size_splits", "indices_or_sections"}, {"num", NULL}}},
    {"Tile", "tile", "Tile", NULL, {{"multiples", "repeats"}}},
    {"Repeat", "repeat", ""},
    {"Flip", "reverse reverse_v2", "ReverseV2", NULL, {{"dims", "axis"}}},
    {"Gather", "gather", ""},
    {"OneHot", "one_hot", "", NULL, {{"depth", "num_classes"}}},
    {"Pad", "pad", "Pad", NULL, {{"paddings", "pad_width"}}},
    {"Roll", "roll", ""},
    {"ExtractPatches",
     "extract_patches extract_image_patches",
     "",
     NULL,
     {{"sizes", "size"}, {"rates", "dilation_rate"}}},
    {"DepthToSpace", "depth_to_space", ""},
    {"SpaceToDepth", "space_to_depth", ""},
    {"BroadcastTo", "broadcast_to", "BroadcastTo", NULL, {{"shape", "shape"}}},
};

/* From sizes to the places where parts begin. The last size may be -1. */
static void convert_split_sizes(json_t *keywords)
{
    const json_t *sizes = json_member(keywords, "indices_or_sections");
    if (!json_is_array(sizes))
        return;
    json_t *places = json_array();
    double sum = 0;
    for (size_t i = 0; i + 1 < json_array_size(sizes); i++) {
        double size = json_number_value(json_array_get(sizes, i));
        sum += size;
        json_array_append_new(places, size > 0 ? json_real(sum) : json_string("?"));
    }
    json_object_set_new(keywords, "indices_or_sections", places);
}

/* TensorFlow lists a 1 for the batch and for the channels. */
static void convert_window(json_t *keywords)
{
    static const char *const keys[] = {"size", "strides", "dilation_rate"};
    json_rename(keywords, "ksizes", "size");
    for (int i = 0; i < COUNT_OF(keys); i++) {
        json_t *list = keras_unwrap(json_member(keywords, keys[i]));
        if (json_array_size(list) == 4) {
            json_array_remove(list, 3);
            json_array_remove(list, 0);
        }
    }
}

static void adapt_call(const struct translation *row, json_t *node)
{
    json_t *keywords = json_member(node, "kwargs");
    json_object_del(keywords, "name");
    char *operands = heap_string(row->operands ? row->operands : "");
    for (char *rest = operands, *key = NULL; (key = strsep(&rest, " "));) {
        json_array_append(json_member(node, "args"), json_member(keywords, key));
        json_object_del(keywords, key);
    }
    free(operands);
    for (int i = 0; i < 2 && row->parameters[i][0]; i++)
        json_rename(keywords, row->parameters[i][0], row->parameters[i][1]);

    if (text_equal(row->operation, "Split"))
        convert_split_sizes(keywords);
    if (text_equal(row->operation, "ExtractPatches"))
        convert_window(keywords);
    if (text_equal(json_text(keywords, "data_format", NULL), "NHWC"))
        json_object_del(keywords, "data_format");
    if (text_equal(row->operation, "Gelu") && !json_member(keywords, "approximate"))
        json_object_set_new(keywords, "approximate", json_false());
    if (text_equal(row->operation, "Normalize") && !json_member(keywords, "epsilon"))
        json_object_set_new(keywords, "epsilon", json_real(1e-12));
    /* A shape that begins with a tensor has it from tf.shape(x)[0], the batch. */
    json_t *shape = json_member(keywords, "newshape");
    if (keras_tensor_reference(json_array_get(shape, 0)))
        json_array_set_new(shape, 0, json_null());
}

/* A graph node's attribute, such as {"i": "1"}, {"b": true} or {"list": {"i": ["1", "2"]}}. */
static json_t *attribute_value(const json_t *attribute)
{
    const json_t *list = json_member(json_member(attribute, "list"), "i");
    json_t *values = json_array();
    for (size_t i = 0; i < (list ? json_array_size(list) : 1); i++) {
        const json_t *item = list ? json_array_get(list, i) : json_member(attribute, "i");
        int64_t number = 0;
        if (json_is_string(item) && text_parse_integer(json_string_value(item), &number))
            json_array_append_new(values, json_integer(number));
    }
    json_t *value = list ? values : json_array_get(values, 0);
    value = value ? value : json_member(attribute, json_member(attribute, "b") ? "b" : "f");
    json_incref(value);
    json_decref(values);
    return value;
}

static bool has_bit(const json_t *keywords, const char *mask, size_t bit)
{
    return bit < 32 && (json_integer_value(json_member(keywords, mask)) >> bit & 1);
}

/* StridedSlice takes begins, ends and strides, and masks that give some of them other meanings. */
static json_t *slice_key(const json_t *operands, const json_t *keywords)
{
    json_t *key = json_array();
    for (size_t i = 0; i < json_array_size(json_array_get(operands, 1)); i++) {
        json_t *begin = json_array_get(json_array_get(operands, 1), i);
        json_t *end = json_array_get(json_array_get(operands, 2), i);
        json_t *step = json_array_get(json_array_get(operands, 3), i);
        if (has_bit(keywords, "ellipsis_mask", i))
            json_array_append_new(key, json_pack("{ss}", "class_name", "__ellipsis__"));
        else if (has_bit(keywords, "new_axis_mask", i))
            json_array_append_new(key, json_null());
        else if (has_bit(keywords, "shrink_axis_mask", i))
            json_array_append(key, begin);
        else
            json_array_append_new(
                key, json_pack("{sO? sO? sO?}", "start",
                               has_bit(keywords, "begin_mask", i) ? NULL : begin, "stop",
                               has_bit(keywords, "end_mask", i) ? NULL : end, "step", step));
    }
    return key;
}

/* The node's inputs in order: the constants have their places, and the tensors fill the rest. */
static json_t *node_operands(const json_t *node, const json_t *constants)
{
    json_t *given = json_array_get(json_member(node, "args"), 0);
    size_t count = keras_item_count(given);
    json_t *operands = json_array();
    for (size_t i = 0, used = 0; i < count + json_object_size(constants); i++) {
        char *place = text_format("%zu", i);
        json_t *operand = keras_unwrap(json_member(constants, place));
        if (!operand)
            operand = keras_item(given, used++);
        json_array_append(operands, operand);
        free(place);
    }
    return operands;
}

/* Gives the call the form that TFOpLambda would have. */
static void read_graph_node(const struct translation *row, const json_t *config, json_t *node)
{
    json_t *attributes = json_member(json_member(config, "node_def"), "attr");
    json_t *keywords = json_object();
    for (void *at = json_object_iter(attributes); at; at = json_object_iter_next(attributes, at))
        if (!text_has_word("N incompatible_shape_error _cloned", json_object_iter_key(at)))
            json_object_set_new(keywords, json_object_iter_key(at),
                                attribute_value(json_object_iter_value(at)));
    const char *type = json_text(json_member(attributes, "DstT"), "type", NULL);
    if (type)
        json_object_set_new(keywords, "dtype",
                            json_string(strstr(type, "INT")    ? "int32"
                                        : strstr(type, "BOOL") ? "bool"
                                                               : "float32"));
    json_t *operands = node_operands(node, json_member(config, "constants"));
    size_t last = json_array_size(operands) - 1;
    if (text_equal(row->operation, "GetItem")) {
        json_t *key = slice_key(operands, keywords);
        json_object_clear(keywords);
        json_object_set_new(keywords, "key", key);
    } else if (text_equal(row->operation, "Concatenate")) {
        json_object_set(keywords, "axis", json_array_get(operands, last));
        json_array_remove(operands, last);
    } else {
        for (size_t i = 0; i < 2 && row->parameters[i][0]; i++)
            json_object_set(keywords, row->parameters[i][0], json_array_get(operands, i + 1));
    }
    while (row->parameters[0][0] && json_array_size(operands) > 1)
        json_array_remove(operands, 1);
    bool listed = text_has_word("Concatenate Stack", row->operation);
    json_object_set_new(node, "args", listed ? json_pack("[o]", operands) : operands);
    json_object_set_new(node, "kwargs", keywords);
}

void keras_translate_tf_op(json_t *layer)
{
    const char *class_name = json_text(layer, "class_name", "?");
    const json_t *config = json_member(layer, "config");
    bool graph_node = text_equal(class_name, "TensorFlowOpLayer");
    if (!graph_node && !text_has_word("TFOpLambda SlicingOpLambda", class_name))
        return;
    const char *whole = graph_node ? json_text(json_member(config, "node_def"), "op", "?")
                                   : json_text(config, "function", "?");
    const char *name = strrchr(whole, '.') ? strrchr(whole, '.') + 1 : whole;
    bool core = !strstr(whole, "random") && !strstr(whole, "strings") && !strstr(whole, "sparse") &&
                (!strstr(whole, "image") || strstr(whole, "patches")) && !strstr(whole, "ragged");
    const struct translation *row = translations;
    while (row < translations + COUNT_OF(translations) &&
           !(core && text_has_word(graph_node ? row->nodes : row->functions, name)))
        row++;
    if (row == translations + COUNT_OF(translations)) {
        json_object_set_new(layer, "class_name", json_sprintf("ops.tf.%s", whole));
        return;
    }
    const json_t *nodes = json_member(layer, "inbound_nodes");
    for (size_t i = 0; i < json_array_size(nodes); i++) {
        if (graph_node)
            read_graph_node(row, config, json_array_get(nodes, i));
        adapt_call(row, json_array_get(nodes, i));
    }
    json_object_set_new(layer, "class_name", json_sprintf("ops.%s", row->operation));
    json_object_set_new(layer, "config", json_object());
}
