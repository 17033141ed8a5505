/* The element family's classes and ops. Shapes and parameter counts are those that Keras gives. */
#include "tests/keras/model_files.h"

#include <stdlib.h>

#define IMAGE INPUT("4, 3, 6")
#define STEPS(class, settings)                                                                     \
    LAYER("TimeDistributed", "'layer': {'class_name': '" class "', 'config': {" settings "}}")
#define EINSUM(equation, more) LAYER("EinsumDense", "'equation': '" equation "', " more)

/* The ops after the input, the output's shape, and words from some unit's signature. */
struct expected_layer {
    const char *ops, *shape, *settings;
    int parameters;
};

static void check(const char *path, struct expected_layer expected)
{
    struct model model = model_read(path, &layers_only);
    const struct graph *graph = &model.graph;
    struct text ops = {0};
    struct text signatures = {0};
    for (int u = 1; u < graph->unit_count; u++) {
        text_join(&ops, " ", unit_op_text(&graph->units[u]).text);
        text_join(&signatures, "\n", graph->kinds[graph->units[u].kind].signature);
    }
    assert_string_equal(ops.chars, expected.ops);
    assert_string_equal(shape_text(unit_shape(&graph->units[graph->unit_count - 1])).text,
                        expected.shape);
    assert_contains(signatures.chars, expected.settings);
    assert_int_equal(graph_parameters(graph), expected.parameters);
    free(ops.chars);
    free(signatures.chars);
    graph_free(&model.graph);
}

struct element_layer_case {
    const char *layer;
    struct expected_layer outcome;
};

static void check_layers(const struct element_layer_case *cases, int count)
{
    for (int i = 0; i < count; i++)
        check(MODEL(IMAGE, cases[i].layer), cases[i].outcome);
}

static void reads_activations_and_noise(void **state)
{
    (void)state;
    static const struct element_layer_case cases[] = {
        {LAYER("Activation", "'activation': 'gelu'"), {"activation", "4x3x6", "function=gelu"}},
        {LAYER("Activation", "'activation': 'glu'"),
         {"slice activation slice multiply", "4x3x3", "first=3"}},
        {LAYER("Activation", "'activation': {'class_name': 'ELU', 'config': {'alpha': 0.5}}"),
         {"activation", "4x3x6", "function=elu parameters0=0.5"}},
        {LAYER("ReLU", "'max_value': 6"), {"activation", "4x3x6", "function=relu6"}},
        {LAYER("ReLU", "'max_value': 6, 'negative_slope': 0.1, 'threshold': 1"),
         {"activation", "4x3x6", "function=relu parameters0=0.1 parameters1=1 parameters2=6"}},
        {LAYER("LeakyReLU", ""), {"activation", "4x3x6", "function=leaky_relu parameters0=0.3"}},
        {LAYER("PReLU", "'shared_axes': [2]"), {"parameter prelu", "4x3x6", "[4x1x6]", 24}},
        {STEPS("PReLU", ""), {"parameter prelu", "4x3x6", "[3x6]", 18}},
        {LAYER("Softmax", "'axis': 1"), {"permute softmax permute", "4x3x6", "softmax 3x6x4"}},
        {LAYER("Softmax", "'axis': [2, 3]"), {"reshape softmax reshape", "4x3x6", "softmax 4x18"}},
        {LAYER("Dropout", "'rate': 0.5, 'noise_shape': [null, 1, 1, 6]"),
         {"dropout", "4x3x6", "rate=0.5 shared_axes=3"}},
        {LAYER("AlphaDropout", "'rate': 0.5, 'noise_shape': [3, 1]"),
         {"alpha_dropout", "4x3x6", "shared_axes=5 shared_batch=1"}},
        {STEPS("SpatialDropout1D", "'rate': 0.25"),
         {"dropout", "4x3x6", "rate=0.25 shared_axes=2"}},
        {LAYER("GaussianNoise", "'stddev': 2"), {"gaussian_noise", "4x3x6", "rate=2"}},
        {LAYER("ActivityRegularization", "'l1': 0.5, 'l2': 2"),
         {"activity_penalty", "4x3x6", "l1=0.5 l2=2"}},
    };
    check_layers(cases, COUNT_OF(cases));
}

static void reads_normalizations(void **state)
{
    (void)state;
    static const struct element_layer_case cases[] = {
        {LAYER("BatchNormalization", "'axis': 2"),
         {"permute batch_norm permute", "4x3x6", "batch_norm 4x6x3", 12}},
        {STEPS("BatchNormalization", "'momentum': 0.5"),
         {"sequence_batch_norm", "4x3x6", "momentum=0.5", 24}},
        {LAYER("LayerNormalization", "'axis': [3, 1], 'center': false"),
         {"permute layer_norm permute", "4x3x6", "[4x6] axis=1 scale=1", 24}},
        {LAYER("RMSNormalization", ""), {"layer_norm", "4x3x6", "epsilon=1e-06 function=rms", 6}},
        {LAYER("UnitNormalization", ""), {"layer_norm", "4x3x6", "epsilon=1e-12 function=unit"}},
        {LAYER("GroupNormalization", "'groups': -1"), {"group_norm", "4x3x6", "groups=6", 12}},
        {LAYER("Rescaling", "'scale': 0.5, 'offset': -1"),
         {"affine", "4x3x6", "parameters0=0.5 parameters1=-1"}},
        {LAYER("Rescaling", "'scale': [[1], [2], [3]]"),
         {"constant multiply", "4x3x6", "3x1:none"}},
        {LAYER("Normalization", "'axis': [1, 3]"),
         {"parameter parameter activation activation subtract divide", "4x3x6",
          "4x1x6 [4x6] [] shape0=4 shape1=1 shape2=6 has_count=1 frozen=1", 49}},
        {LAYER("Normalization", "'axis': 2, 'mean': [1, 2, 3], 'variance': 4, 'invert': true"),
         {"constant constant activation activation multiply add", "4x3x6", "constant -> 1x3x1"}},
    };
    check_layers(cases, COUNT_OF(cases));
}

static void reads_merges_and_shapes(void **state)
{
    (void)state;
    static const struct element_layer_case cases[] = {
        {CALL("Average", "", "0, 0"), {"identity+add affine", "4x3x6", "parameters0=0.5"}},
        {CALL("Maximum", "", "0, 0, 0"), {"maximum maximum", "4x3x6", ""}},
        {CALL("Dot", "'axes': [1, 1]", "0, 0"),
         {"permute reshape reshape matmul reshape", "3x6x3x6", "matmul 1x18x4:none 1x4x18"}},
        {EINSUM("abcd,cde->abe", "'output_shape': [null, 5], 'bias_axes': 'e'"),
         {"reshape dense", "4x5", "[3x6x5] [5] units=5 bias=1", 95}},
        {EINSUM("...d,def->...ef", "'output_shape': [2, 5], 'bias_axes': 'e'"),
         {"dense reshape parameter add", "4x3x2x5", "[2x1]", 62}},
        {EINSUM("abcd,bde->abce", "'output_shape': [4, 3, 2]"),
         {"parameter matmul", "4x3x2", "[4x6x2]", 48}},
        {LAYER("Reshape", "'target_shape': [-1, 9]"), {"reshape", "8x9", ""}},
        {STEPS("Reshape", "'target_shape': [2, -1]"), {"reshape", "4x2x9", ""}},
        {STEPS("Flatten", ""), {"reshape", "4x18", ""}},
        {LAYER("Permute", "'dims': [3, 1, 2]"), {"permute", "6x4x3", "order0=2 order2=1"}},
        {STEPS("Permute", "'dims': [2, 1]"), {"permute", "4x6x3", "order1=2 order2=1"}},
    };
    check_layers(cases, COUNT_OF(cases));
    check(MODEL(INPUT("5"), LAYER("RepeatVector", "'n': 3")),
          (struct expected_layer){"broadcast", "3x5", ""});
    check(MODEL(IMAGE, LAYER("Permute", "'dims': [3, 1, 2]"), LAYER("Permute", "'dims': [2, 3, 1]"),
                LAYER("ReLU", "")),
          (struct expected_layer){"identity+relu", "4x3x6", ""});
}

static void refuses_bad_layers(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {LAYER("Activation", "'activation': 'clip'"), "'clip' is not one of Keras's"},
        {LAYER("ReLU", "'max_value': -1"), "must not be negative"},
        {LAYER("Softmax", "'axis': 0"), "the batch's axis"},
        {LAYER("Softmax", "'axis': 4"), "from -3 to 3"},
        {LAYER("Softmax", "'axis': []"), "needs one axis"},
        {LAYER("BatchNormalization", "'axis': [1, 2]"), "must be one axis"},
        {LAYER("BatchNormalization", "'renorm': true"), "renorm"},
        {LAYER("LayerNormalization", "'axis': []"), "at least one axis"},
        {LAYER("RMSNormalization", "'axis': 1"), "only the last axes"},
        {LAYER("GroupNormalization", "'groups': 4"), "6 channels do not make 4 groups"},
        {LAYER("Rescaling", "'scale': [1, 2]"), "cannot broadcast 4x3x6 with 2"},
        {LAYER("Rescaling", "'scale': [[1], [2, 3], [4]]"), "equal lengths"},
        {LAYER("Normalization", "'mean': [1, 2], 'variance': [1, 2]"), "mean of shape 2"},
        {LAYER("Dropout", "'rate': 0.5, 'noise_shape': [null, 2, 1, 1]"), "'noise_shape'"},
        {LAYER("Reshape", "'target_shape': [5, -1]"), "cannot make"},
        {LAYER("Reshape", "'target_shape': [1, 1, 1, 1, 1, -1]"), "more than 5 axes"},
        {LAYER("Permute", "'dims': [1, 1, 2]"), "each axis"},
        {CALL("Subtract", "", "0, 0, 0"), "needs 2 inputs"},
        {CALL("Dot", "'axes': [1, 2]", "0, 0"), "an axis of 4 with one of 3"},
        {EINSUM("abc,cd->abd", "'output_shape': [4, 2]"), "must fit its two operands"},
        {EINSUM("abcd,de->abce", "'output_shape': [2]"), "'output_shape' does not fit"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++)
        assert_model_refused(MODEL(IMAGE, cases[i][0]), &layers_only, cases[i][1]);
}

#define X "{'class_name': '__keras_tensor__', 'config': {'keras_history': ['x', 0, 0]}}"
#define SLICE(bounds) "{'class_name': '__slice__', 'config': {" bounds "}}"
#define ALL SLICE("'start': null")
#define DOTS "{'class_name': '__ellipsis__', 'config': {}}"

struct op_call {
    const char *name, *config, *arguments;
};

/* A model of one op on a 4x3x6 image. */
static const char *op_file(struct op_call op)
{
    char *text = text_format(
        "{'class_name': 'Functional', 'config': {'name': 'm', 'layers': ["
        "{'class_name': 'InputLayer', 'name': 'x', 'config': {'name': 'x', 'batch_shape': "
        "[null, 4, 3, 6]}, 'inbound_nodes': []}, {'module': 'keras.src.ops.numpy', 'class_name': "
        "'%s', 'name': 'y', 'config': {%s}, 'inbound_nodes': [{'args': [%s], 'kwargs': {}}]}], "
        "'input_layers': [['x', 0, 0]], 'output_layers': [['y', 0, 0]]}}",
        op.name, op.config, op.arguments);
    const char *path = model_file_verbatim(text);
    free(text);
    return path;
}

static void reads_ops(void **state)
{
    (void)state;
    static const struct {
        struct op_call op;
        struct expected_layer outcome;
    } cases[] = {
        {{"Subtract", "", "2, " X}, {"affine", "4x3x6", "parameters0=-1 parameters1=2"}},
        {{"TrueDivide", "", X ", 4"}, {"affine", "4x3x6", "parameters0=0.25"}},
        {{"TrueDivide", "", "4, " X},
         {"activation", "4x3x6", "reciprocal parameters0=-1 parameters1=4"}},
        {{"Minimum", "", X ", 2"}, {"activation", "4x3x6", "parameters2=-inf parameters3=2"}},
        {{"Add", "", X ", [[[[1], [2], [3]]]]"}, {"constant add", "4x3x6", "constant -> 1x3x1"}},
        {{"Greater", "", X ", 1"}, {"affine activation", "4x3x6", "function=greater"}},
        {{"Where", "", X ", 1, " X}, {"constant where", "4x3x6", ""}},
        {{"Cast", "'dtype': 'int32'", X}, {"activation", "4x3x6", "function=trunc"}},
        {{"Gelu", "'approximate': true", X}, {"activation", "4x3x6", "function=gelu_tanh"}},
        {{"Mean", "'axis': [1, -1]", X}, {"sum", "3", "axes=5 scale=0.041666666666666664"}},
        {{"Max", "'axis': 2, 'keepdims': true", X},
         {"extreme", "4x1x6", "axes=2 keeps_axes=1 function=max"}},
        {{"GetItem", "", X ", [" DOTS ", " SLICE("'step': -2") "]"},
         {"slice", "4x3x3", "axis=2 first=5 count=3 stride=-2"}},
        {{"GetItem", "", X ", [" ALL ", -1, null, " SLICE("'start': 1, 'stop': 99") "]"},
         {"slice slice", "1x2x6", "first=3"}},
        {{"Reshape", "'newshape': [-1, 12, 6]", X}, {"reshape", "12x6", ""}},
        {{"Moveaxis", "'source': 3, 'destination': 1", X}, {"permute", "6x4x3", ""}},
        {{"Swapaxes", "'axis1': 3, 'axis2': 1", X}, {"permute", "6x3x4", ""}},
        {{"Stack", "'axis': 2", "[" X ", " X "]"}, {"reshape reshape concatenate", "4x2x3x6", ""}},
        {{"Tile", "'repeats': [1, 1, 2, 1]", X},
         {"reshape broadcast reshape", "4x6x6", "4x1x18:none -> 4x2x18"}},
        {{"Split", "'indices_or_sections': [2], 'axis': -1", X},
         {"split", "4x3x2", "4x3x2 4x3x4 axis=2"}},
        {{"Einsum", "'subscripts': 'bijc,bikc->bijk'", X ", " X}, {"permute matmul", "4x3x3", ""}},
        {{"Take", "'axis': 2", X ", [[0, -1]]"}, {"constant gather", "4x1x2x6", "axis=1"}},
        {{"TakeAlongAxis", "'axis': 3", X ", " X}, {"gather", "4x3x6", "axis=2 paired_axes=2"}},
        {{"OneHot", "'num_classes': 5, 'axis': 1", X}, {"one_hot permute", "5x4x3x6", "depth=5"}},
        {{"Argmin", "'axis': 2", X}, {"argmin", "4x6", "axis=1"}},
        {{"Cumsum", "'axis': -1", X}, {"cumsum", "4x3x6", "axis=2"}},
        {{"Prod", "'axis': 1, 'keepdims': true", X},
         {"slice slice multiply slice slice multiply", "1x3x6", "first=2 count=2"}},
        {{"Pad", "'pad_width': [[0, 0], [1, 2], [0, 3], [0, 0]]", X}, {"pad", "7x6x6", ""}},
        {{"Pad", "'pad_width': [[0, 0], [0, 2], [0, 0], [0, 0]], 'mode': 'reflect'", X},
         {"slice concatenate", "6x3x6", "first=2 count=2 stride=-1"}},
        {{"Roll", "'shift': -5, 'axis': 1", X},
         {"slice slice concatenate", "4x3x6", "first=1 count=3"}},
        {{"ExtractPatches", "'size': 2, 'strides': 1", X},
         {"constant reshape gather reshape", "3x2x24", ""}},
    };
    for (int i = 0; i < COUNT_OF(cases); i++)
        check(op_file(cases[i].op), cases[i].outcome);
}

static void refuses_bad_ops(void **state)
{
    (void)state;
    static const struct {
        struct op_call op;
        const char *words;
    } cases[] = {
        {{"Sum", "'axis': null", X}, "the batch's axis"},
        {{"Concatenate", "'axis': 0", "[" X ", " X "]"}, "the batch's axis"},
        {{"Transpose", "'axes': [1, 0, 2, 3]", X}, "the batch's axis"},
        {{"Tile", "'repeats': [2, 1, 1, 1]", X}, "the batch's axis"},
        {{"GetItem", "", X ", 0"}, "the batch's axis"},
        {{"GetItem", "", X ", [" DOTS ", 0, 0, 0, 0]"}, "the batch's axis"},
        {{"Einsum", "'subscripts': 'aijc,bijc->ab'", X ", " X}, "the batch's axis"},
        {{"Add", "", X ", [[[[1]]], [[[2]]]]"}, "the batch's axis"},
        {{"Reshape", "'newshape': [8, 72]", X}, "must begin with -1"},
        {{"GetItem", "", X ", [" ALL ", 4]"}, "within an axis of 4"},
        {{"GetItem", "", X ", [" ALL ", " SLICE("'start': 3, 'stop': 1") "]"}, "takes nothing"},
        {{"GetItem", "", X ", [" ALL ", 0, 0, 0, 0]"}, "too many indices"},
        {{"TrueDivide", "", X ", 0"}, "divides by zero"},
        {{"Power", "", X ", " X}, "exponent must be a number"},
        {{"Cast", "'dtype': 'uint8'", X}, "cast to uint8"},
        {{"Max", "'axis': 1, 'initial': 0", X}, "'initial'"},
        {{"Split", "'indices_or_sections': 4, 'axis': -1", X}, "cannot split an axis of 6"},
        {{"Matmul", "", X ", " X}, "pairs an axis of"},
        {{"Take", "'axis': 1", X ", " X}, "the batch's axis"},
        {{"Take", "'axis': 2", X ", [1, 3]"}, "index 3 is outside an axis of 3"},
        {{"Cumsum", "'axis': null", X}, "the batch's axis"},
        {{"Pad", "'pad_width': [[1, 0], [0, 0], [0, 0], [0, 0]]", X}, "zeros for the batch's"},
        {{"Pad", "'pad_width': [[0, 0], [4, 0], [0, 0], [0, 0]], 'mode': 'reflect'", X},
         "mirror at most 3"},
        {{"SpaceToDepth", "'block_size': 2", X}, "cannot divide 4x3x6"},
        {{"DepthToSpace", "'block_size': 2", X}, "cannot divide 4x3x6"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++)
        assert_model_refused(op_file(cases[i].op), &layers_only, cases[i].words);
}

/* Inputs are read when a layer first needs them, and by then tensors may outnumber units. */
static void an_input_after_a_split_is_its_own_tensor(void **state)
{
    (void)state;
    const char *path = model_file_verbatim(
        "{'class_name': 'Functional', 'config': {'name': 'm', 'layers': ["
        "{'class_name': 'InputLayer', 'name': 'x', 'config': {'batch_shape': [null, 4]}},"
        "{'class_name': 'InputLayer', 'name': 'z', 'config': {'batch_shape': [null, 2]}},"
        "{'module': 'keras.src.ops.numpy', 'class_name': 'Split', 'name': 'halves', 'config': "
        "{'indices_or_sections': 2, 'axis': -1}, 'inbound_nodes': [{'args': [" X "]}]},"
        "{'class_name': 'Multiply', 'name': 'y', 'config': {}, 'inbound_nodes': [{'args': [["
        "{'class_name': '__keras_tensor__', 'config': {'keras_history': ['halves', 0, 0]}},"
        "{'class_name': '__keras_tensor__', 'config': {'keras_history': ['z', 0, 0]}}]]}]}],"
        "'input_layers': [['x', 0, 0], ['z', 0, 0]], 'output_layers': [['y', 0, 0]]}}");
    struct model model = model_read(path, &layers_only);
    assert_units(&model.graph, "input split(0) input multiply(1,3)");
    graph_free(&model.graph);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_activations_and_noise),
        cmocka_unit_test(reads_normalizations),
        cmocka_unit_test(reads_merges_and_shapes),
        cmocka_unit_test(refuses_bad_layers),
        cmocka_unit_test(reads_ops),
        cmocka_unit_test(refuses_bad_ops),
        cmocka_unit_test(an_input_after_a_split_is_its_own_tensor),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
