/* Each way of saving a model must give the units that Keras 3's way gives. */
#include "tests/keras/model_files.h"

#include <stdlib.h>

#define OLD_INPUT(dims)                                                                            \
    "{'class_name': 'InputLayer', 'config': {'batch_input_shape': [null, " dims "]}}"
#define OLD_CALL(class, settings, nodes)                                                           \
    ("{'class_name': '" class "', 'config': {" settings "}, 'inbound_nodes': [" nodes "]}")
#define TF_OP(function, node) OLD_CALL("TFOpLambda", "'function': '" function "'", node)
#define TENSOR(name) "{'config': {'keras_history': ['" name "', 0, 0]}}"
#define OP(class, settings, arguments)                                                             \
    ("{'class_name': '" class "', 'module': 'keras.src.ops.numpy', 'config': {" settings           \
                              "}, 'inbound_nodes': [{'args': [" arguments "]}]}")

/* All that the graph computes, without its names. */
static char *describe(const char *path)
{
    struct model model = model_read(path, &layers_only);
    const struct graph *graph = &model.graph;
    struct text text = {0};
    for (const struct unit *unit = graph->units; unit < graph->units + graph->unit_count; unit++) {
        text_append(&text, "\n%s", graph->kinds[unit->kind].signature);
        for (int i = 0; i < unit_operand_count(unit); i++)
            text_append(&text, " %d", unit_operand(unit, i));
    }
    for (const struct weight *w = graph->weights; w < graph->weights + graph->weight_count; w++)
        text_append(&text, "\n%d %s %g %g", w->original, w->initializer.distribution,
                    w->initializer.parameters[0], w->initializer.parameters[1]);
    model_free(&model);
    return text.chars;
}

#define assert_same_model(old, new)                                                                \
    do {                                                                                           \
        char *found = describe(old);                                                               \
        char *expected = describe(new);                                                            \
        assert_string_equal(found, expected);                                                      \
        free(found);                                                                               \
        free(expected);                                                                            \
    } while (0)

static void finds_the_model_in_any_wrapping(void **state)
{
    (void)state;
#define DENSE "{'class_name': 'Dense', 'config': {'units': 3, 'batch_input_shape': [null, 2]}}"
#define BARE_DENSE "{'class_name': 'Dense', 'config': {'units': 3}}"
#define SEQUENTIAL "{'class_name': 'Sequential', 'config': [" DENSE "]}"
    static const char *const forms[] = {
        SEQUENTIAL,
        "[" DENSE "]",
        "{'name': 'bare', 'layers': [" DENSE "]}",
        "{'layers': [" BARE_DENSE "], 'build_input_shape': "
        "{'class_name': '__tuple__', 'items': [null, 2]}}",
        "{'class_name': 'Sequential', 'config': {'layers': [" BARE_DENSE "]}, "
        "'build_config': {'input_shape': [null, 2]}}",
        "{'class_name': 'Sequential', 'config': [" SEQUENTIAL "]}",
        "{'layers': [" BARE_DENSE "], 'build_input_shape': "
        "{'class_name': 'TensorShape', 'items': [null, 2]}}",
        "[{'class_name': 'InputLayer', 'config': {'batchInputShape': [null, 2]}}, " BARE_DENSE "]",
        "[{'class_name': 'Dense', 'config': {'units': {'type': 'ndarray', 'value': 3}, "
        "'input_shape': [2]}}]",
        "{'modelTopology': " SEQUENTIAL "}",
        "{'modelTopology': {'model_config': " SEQUENTIAL "}}",
        "'[{\\'class_name\\': \\'Dense\\', \\'config\\': {\\'units\\': 3, "
        "\\'batch_input_shape\\': [null, 2]}}]'",
        "{'name': 'Sequential', 'layers': [{'name': 'Dense', 'output_dim': 3, 'input_shape': [2], "
        "'init': 'glorot_uniform', 'cache_enabled': true}]}",
        "[{'class_name': 'Dense', 'config': {'units': 30e-1, 'batch_input_shape': [null, 2.0], "
        "'dtype': {'class_name': 'Policy', 'config': {'name': 'float32'}}}}]",
    };
    for (int i = 0; i < COUNT_OF(forms); i++)
        assert_same_model(model_file_verbatim(forms[i]), MODEL(INPUT("2"), BARE_DENSE));
}

static void renames_the_settings_of_keras_1(void **state)
{
    (void)state;
    static const char *const cases[][3] = {
        {INPUT("8, 8, 2"),
         LAYER("AtrousConvolution2D",
               "'nb_filter': 4, 'nb_row': 3, 'nb_col': 2, 'border_mode': 'same', 'subsample': "
               "[1, 1], 'atrous_rate': [2, 2], 'dim_ordering': 'tf', 'init': 'he_uniform', "
               "'W_regularizer': {'name': 'WeightRegularizer', 'l1': 0.5, 'l2': 0.25}, "
               "'W_constraint': {'name': 'MaxNorm', 'm': 3, 'axis': 1}, 'bias': false"),
         LAYER("Conv2D", "'filters': 4, 'kernel_size': [3, 2], 'padding': 'same', 'dilation_rate': "
                         "2, 'kernel_initializer': {'class_name': 'HeUniform'}, 'use_bias': false, "
                         "'kernel_regularizer': {'class_name': 'L1L2', 'config': {'l1': 0.5, 'l2': "
                         "0.25}}, 'kernel_constraint': {'class_name': 'MaxNorm', 'config': "
                         "{'max_value': 3, 'axis': 1}}")},
        {INPUT("8, 2"),
         LAYER("Convolution1D", "'nb_filter': 4, 'filter_length': 3, 'subsample_length': 2, "
                                "'input_dim': 2, 'init': 'normal'"),
         LAYER("Conv1D", "'filters': 4, 'kernel_size': 3, 'strides': 2, "
                         "'kernel_initializer': 'RandomNormal'")},
        {INPUT("8, 2"), LAYER("MaxPooling1D", "'pool_length': 3, 'stride': 2"),
         LAYER("MaxPooling1D", "'pool_size': 3, 'strides': 2")},
        {INPUT("8, 8, 2"), LAYER("ZeroPadding2D", "'padding': [1, 2, 3, 4]"),
         LAYER("ZeroPadding2D", "'padding': [[1, 2], [3, 4]]")},
        {INPUT("8"), LAYER("Dropout", "'p': 0.25"), LAYER("Dropout", "'rate': 0.25")},
        {INPUT("8"), LAYER("Embedding", "'input_dim': 5, 'output_dim': 2, 'init': 'one'"),
         LAYER("Embedding", "'input_dim': 5, 'output_dim': 2, 'embeddings_initializer': 'Ones'")},
        {INPUT("8, 2"),
         LAYER("LSTM", "'output_dim': 2, 'inner_activation': 'sigmoid', 'dropout_W': 0.5, "
                       "'forget_bias_init': 'zero', 'inner_init': 'identity'"),
         LAYER("LSTM", "'units': 2, 'dropout': 0.5, 'unit_forget_bias': false, "
                       "'recurrent_initializer': 'Identity'")},
    };
    for (int i = 0; i < COUNT_OF(cases); i++)
        assert_same_model(MODEL(cases[i][0], cases[i][1]), MODEL(cases[i][0], cases[i][2]));
}

static void unfolds_merged_branches(void **state)
{
    (void)state;
    const char *path =
        model_file_verbatim("[{'class_name': 'Merge', 'config': {'mode': 'concat', 'concat_axis': "
                            "-1, 'layers': [" SEQUENTIAL ", " SEQUENTIAL "]}}, " BARE_DENSE "]");
    struct model model = model_read(path, &layers_only);
    assert_units(&model.graph, "input dense(0) input dense(2) concatenate(1,3) dense(4)");
    assert_int_equal(unit_input(&model.graph.units[2])->port, 1);
    assert_int_equal(graph_parameters(&model.graph), 9 + 9 + 21);
    model_free(&model);
}

static void translates_tensorflow_operations(void **state)
{
    (void)state;
#define NODE(op, attributes, constants)                                                            \
    OLD_CALL("TensorFlowOpLayer",                                                                  \
             "'node_def': {'op': '" op "', 'attr': {'T': {'type': 'DT_FLOAT'}" attributes "}}, "   \
             "'constants': {" constants "}",                                                       \
             "[['l0', 0, 0, {}]]")
#define X TENSOR("l0")
    static const char *const cases[][2] = {
        {TF_OP("math.multiply", "['l0', 0, 0, {'y': 2.0, 'name': null}]"),
         OP("Multiply", "", X ", 2")},
        {TF_OP("math.subtract", "['_CONSTANT_VALUE', -1, 1.0, {'y': ['l0', 0, 0]}]"),
         OP("Subtract", "", "1, " X)},
        {TF_OP("concat", "[['l0', 0, 0, {'axis': 1}], ['l0', 0, 0, {'axis': 1}]]"),
         OP("Concatenate", "'axis': 1", "[" X ", " X "]")},
        {TF_OP("compat.v1.transpose", "['l0', 0, 0, {'perm': [0, 2, 1], 'conjugate': false}]"),
         OP("Transpose", "'axes': [0, 2, 1]", X)},
        {NODE("RealDiv", "", "'0': 3.0"), OP("TrueDivide", "", "3, " X)},
        {NODE("Mean", ", 'keep_dims': {'b': true}", "'1': [1]"),
         OP("Mean", "'axis': 1, 'keepdims': true", X)},
        {NODE("Reshape", "", "'1': [-1, 3, 8]"), OP("Reshape", "'newshape': [-1, 3, 8]", X)},
        {NODE("StridedSlice",
              ", 'begin_mask': {'i': '1'}, 'end_mask': {'i': '5'}, 'shrink_axis_mask': {'i': '2'}",
              "'1': [0, 2, 1], '2': [0, 3, 0], '3': [1, 1, 2]"),
         OP("GetItem", "", X ", [{'start': null}, 2, {'start': 1, 'step': 2}]")},
    };
    for (int i = 0; i < COUNT_OF(cases); i++)
        assert_same_model(MODEL(OLD_INPUT("6, 4"), cases[i][0]), MODEL(INPUT("6, 4"), cases[i][1]));
}

static void keeps_what_keras_2_computed(void **state)
{
    (void)state;
    const char *hard = LAYER("Activation", "'activation': 'hard_sigmoid'");
    char *old = describe(MODEL(OLD_INPUT("2"), hard));
    char *new = describe(MODEL(INPUT("2"), hard));
    assert_string_not_equal(old, new);
    free(old);
    free(new);

    assert_model_refused(MODEL(OLD_INPUT("2"), OLD_CALL("AddLoss", "", "[['l0', 0, 0]]"),
                               OLD_CALL("ReLU", "", "[['l0', 0, 0]]")),
                         &layers_only, "add_loss(): 'l1'");
}

#define TOLD(mode) "[['l0', 0, 0, {'training': " mode "}]]"

static void obeys_the_training_argument_of_keras_2(void **state)
{
    (void)state;
    assert_same_model(MODEL(OLD_INPUT("2"), OLD_CALL("Dropout", "'rate': 0.5", TOLD("false"))),
                      MODEL(INPUT("2")));
    char *units = describe(MODEL(OLD_INPUT("2"), OLD_CALL("Dropout", "'rate': 0.5", TOLD("true")),
                                 OLD_CALL("Dropout", "'rate': 0.25", "[['l1', 0, 0]]")));
    assert_contains(units, "rate=0.5 always=1 0\n");
    assert_contains(units, "rate=0.25 1");
    free(units);
    assert_model_refused(MODEL(OLD_INPUT("2"), OLD_CALL("Dropout", "'rate': 0.5",
                                                        TOLD("false") ", [['l1', 0, 0, {}]]")),
                         &layers_only, "'l1' is called both with and without training=False");

    /* Gamma and beta train, and the statistics stay. */
    struct model model = model_read(
        MODEL(OLD_INPUT("2"), OLD_CALL("BatchNormalization", "", TOLD("false"))), &layers_only);
    struct text trained = {0};
    for (int u = 0; u < model.graph.unit_count; u++) {
        const struct unit *unit = &model.graph.units[u];
        assert_false(unit_uses_groups(unit));
        for (int i = 0; unit_trains(unit) && i < unit->weight_count; i++)
            text_join(&trained, " ", model.graph.weights[unit->first_weight + i].name);
    }
    assert_string_equal(trained.chars, "gamma beta");
    assert_int_equal(graph_parameters(&model.graph), 8);
    free(trained.chars);
    model_free(&model);
}

static void mode_2_of_keras_1_always_measures(void **state)
{
    (void)state;
    assert_same_model(MODEL(OLD_INPUT("2"), LAYER("BatchNormalization", "'mode': 2")),
                      MODEL(OLD_INPUT("2"), OLD_CALL("BatchNormalization", "", TOLD("true"))));
    char *units = describe(
        MODEL(OLD_INPUT("2"), LAYER("BatchNormalization", "'mode': 2, 'trainable': false")));
    assert_contains(units, "momentum=1 always=1");
    free(units);
}

static void a_plain_layer_is_an_identity(void **state)
{
    (void)state;
    assert_same_model(MODEL(INPUT("2"), LAYER("Layer", ""), BARE_DENSE),
                      MODEL(INPUT("2"), BARE_DENSE));
}

static void numbers_the_calls_of_nested_models(void **state)
{
    (void)state;
#define NESTED(first)                                                                              \
    OLD_CALL("Sequential", "'layers': [" BARE_DENSE "]", "[['l0', 0, 0]], [['l1', " first ", 0]]")
#define BOTH(first, second)                                                                        \
    OLD_CALL("Subtract", "", "[['l1', " first ", 0], ['l1', " second ", 0]]")
    assert_same_model(MODEL(OLD_INPUT("3"), NESTED("1"), BOTH("1", "2")),
                      MODEL(OLD_INPUT("3"), NESTED("0"), BOTH("0", "1")));
    struct model model =
        model_read(MODEL(OLD_INPUT("3"), NESTED("1"), BOTH("1", "2")), &layers_only);
    assert_int_equal(model.graph.units[2].inputs[0], 1);
    assert_int_equal(model.graph.weights[3].original, 1);
    assert_int_equal(graph_parameters(&model.graph), 12);
    assert_layer_key(&model.graph, 1, "layers/sequential/layers/dense");
    model_free(&model);
}

/* Keras 3 writes out the masks that it passes along, and people pass others by hand. */
static void gives_each_mask_to_its_argument(void **state)
{
    (void)state;
#define ATTEND(query, value, masks)                                                                \
    OLD_CALL("Attention", "",                                                                      \
             "{'args': [[" TENSOR(query) ", " TENSOR(value) "]], 'kwargs': {'mask': " masks "}}")
    const char *plain = CALL("Embedding", "'input_dim': 5, 'output_dim': 2", "0");
    const char *masked =
        CALL("Embedding", "'input_dim': 5, 'output_dim': 2, 'mask_zero': true", "0");
    const char *unknown = OP("Zebra", "", TENSOR("l0"));
    const char *own = OP("NotEqual", "", TENSOR("l0") ", 0");
    assert_same_model(
        MODEL(INPUT("4"), plain, masked, own, ATTEND("l1", "l2", "[null, " TENSOR("l3") "]")),
        MODEL(INPUT("4"), plain, masked, ATTEND("l1", "l2", "null")));
    assert_model_refused(
        MODEL(INPUT("4"), plain, masked, unknown, ATTEND("l1", "l2", "[" TENSOR("l3") ", null]")),
        &layers_only, "ops.Zebra is not supported");
    assert_model_refused(
        MODEL(INPUT("4"), plain, ATTEND("l1", "l1", "[null, null, " TENSOR("l0") "]")),
        &layers_only, "belongs to no argument");
}

static void moves_channels_only_at_the_ends(void **state)
{
    (void)state;
    const char *conv = LAYER("Conv2D", "'filters': 4, 'kernel_size': 3, 'padding': 'same', "
                                       "'data_format': 'channels_first'");
    struct model model = model_read(
        MODEL(INPUT("3, 8, 6"), conv, LAYER("BatchNormalization", "'axis': 1"), LAYER("ReLU", ""),
              LAYER("UpSampling2D", "'size': 2"), conv, LAYER("Flatten", "")),
        &layers_only);
    assert_string_equal(shape_text(&model.graph.layers[5].shape).text, "4x16x12");
    int permutes = 0;
    for (int u = 0; u < model.graph.unit_count; u++)
        permutes += model.graph.units[u].op == model.graph.units[1].op;
    assert_int_equal(permutes, 2);
    assert_string_equal(shape_text(unit_shape(&model.graph.units[1])).text, "8x6x3");
    model_free(&model);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(finds_the_model_in_any_wrapping),
        cmocka_unit_test(renames_the_settings_of_keras_1),
        cmocka_unit_test(unfolds_merged_branches),
        cmocka_unit_test(translates_tensorflow_operations),
        cmocka_unit_test(keeps_what_keras_2_computed),
        cmocka_unit_test(obeys_the_training_argument_of_keras_2),
        cmocka_unit_test(mode_2_of_keras_1_always_measures),
        cmocka_unit_test(a_plain_layer_is_an_identity),
        cmocka_unit_test(numbers_the_calls_of_nested_models),
        cmocka_unit_test(gives_each_mask_to_its_argument),
        cmocka_unit_test(moves_channels_only_at_the_ends),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
