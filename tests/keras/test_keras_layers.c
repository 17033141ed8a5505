#include "tests/keras/model_files.h"

#include <stdlib.h>

#define IMAGE INPUT("9, 8, 3")
#define CONV(more) LAYER("Conv2D", "'filters': 4, 'kernel_size': [3, 2]" more)

static void gives_keras_shapes_and_settings(void **state)
{
    (void)state;
    static const struct {
        const char *layer, *op, *shape;
        int parameters;
        const char *settings;
    } cases[] = {
        {CONV(""), "conv", "7x7x4", 76, "size0=3 size1=2 stride0=1 stride1=1"},
        {CONV(", 'padding': 'same', 'strides': [2, 1], 'use_bias': false"), "conv", "5x8x4", 72,
         "before0=1 after0=1 after1=1"},
        {CONV(", 'dilation_rate': 2, 'activation': 'relu'"), "conv+relu", "5x6x4", 76,
         "dilation0=2 dilation1=2 filters=4 bias=1"},
        {LAYER("Dense", "'units': 5.0"), "dense", "9x8x5", 20, "bias=1"},
        {LAYER("BatchNormalization", "'axis': [3], 'scale': false, 'momentum': 0.5"), "normalize",
         "9x8x3", 9, ""},
        {LAYER("MaxPooling2D", "'pool_size': [2, 3]"), "max_pool", "4x2x3", 0,
         "stride0=2 stride1=3"},
        {LAYER("AveragePooling2D", "'pool_size': 3, 'strides': 2, 'padding': 'same'"),
         "average_pool", "5x4x3", 0, "before0=1 after0=1 after1=1"},
        {LAYER("GlobalAveragePooling2D", ""), "average_pool", "3", 0, "size0=9 size1=8"},
        {LAYER("GlobalMaxPooling2D", "'keepdims': true"), "max_pool", "1x1x3", 0, "size0=9"},
        {LAYER("ZeroPadding2D", "'padding': [[1, 2], [3, 4]]"), "pad", "12x15x3", 0,
         "before0=1 before1=3 after0=2 after1=4"},
        {LAYER("ZeroPadding2D", "'padding': [1, 2]"), "pad", "11x12x3", 0, "after0=1 after1=2"},
        {LAYER("Flatten", "'trainable': false"), "reshape", "216", 0, ""},
        {LAYER("Dropout", "'rate': 0.25"), "dropout", "9x8x3", 0, "rate=0.25"},
        {LAYER("Dropout", "'rate': 0"), "input", "9x8x3", 0, ""},
        {LAYER("ReLU", "'max_value': null, 'threshold': 0"), "identity+relu", "9x8x3", 0, ""},

        {LAYER("Activation", "'activation': 'softmax'"), "softmax", "9x8x3", 0, ""},
        {LAYER("Softmax", "'axis': -1"), "softmax", "9x8x3", 0, ""},
        {CALL("Concatenate", "'axis': -2", "0, 0"), "concatenate", "9x16x3", 0, "axis=1"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        struct model model = model_read(MODEL(IMAGE, cases[i].layer), &layers_only);
        const struct unit *unit = &model.graph.units[model.graph.unit_count - 1];
        assert_string_equal(unit_op_text(unit).text, cases[i].op);
        assert_string_equal(shape_text(unit_shape(unit)).text, cases[i].shape);
        assert_int_equal(graph_parameters(&model.graph), cases[i].parameters);
        assert_contains(model.graph.kinds[unit->kind].signature, cases[i].settings);
        graph_free(&model.graph);
    }
}

static void a_norm_keeps_its_settings_in_stages(void **state)
{
    (void)state;
    const char *norm = LAYER("BatchNormalization", "'scale': false, 'momentum': 0.5");
    struct model model = model_read(MODEL(IMAGE, norm), &layers_only);
    assert_units(&model.graph, "input moments(0) norm_coefficients(1) normalize(0,2)");
    assert_contains(model.graph.kinds[2].signature, "bias=1 epsilon=0.001 momentum=0.5");
    graph_free(&model.graph);
}

static void orders_weights_as_keras_does(void **state)
{
    (void)state;
    struct model model =
        model_read(MODEL(IMAGE, CONV(""), LAYER("BatchNormalization", "")), &layers_only);
    struct text text = {0};
    for (int w = 0; w < model.graph.weight_count; w++) {
        const struct weight *weight = &model.graph.weights[w];
        text_append(&text, " %s%s:%s", weight->is_statistic ? "~" : "", weight->name,
                    shape_text(&weight->shape).text);
    }
    assert_string_equal(text.chars,
                        " kernel:3x2x3x4 bias:4 gamma:4 beta:4 ~moving_mean:4 ~moving_variance:4");
    free(text.chars);
    graph_free(&model.graph);
}

static void refuses_what_it_cannot_honour(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {CONV(", 'activation': 'zebra'"), "'zebra'"},
        {CONV(", 'lora_rank': 2"), "lora_rank=2"},
        {CONV(", 'kernel_regularizer': {'class_name': 'Mine'}"), "kernel_regularizer Mine"},
        {CONV(", 'bias_constraint': {'class_name': 'MaxNorm', 'config': {'axis': 1}}"), "'axis'"},
        {LAYER("BatchNormalization", "'renorm': true"), "renorm"},
        {CONV(", 'activation': {'class_name': 'function', 'config': 'f'}"), "custom function (f)"},
        {CONV(", 'padding': 'causal'"), "'causal' is neither"},
        {CONV(", 'strides': [0, 1]"), "'strides' must be"},
        {CONV(", 'dilation_rate': 5"), "does not fit its 9x8x3 input"},
        {CONV(", 'use_bias': 'yes'"), "true or false"},
        {LAYER("Conv2D", "'filters': 1073741824, 'kernel_size': 99, 'padding': 'same'"),
         "its kernel would be"},
        {LAYER("BatchNormalization", "'momentum': 2"), "from 0 to 1"},
        {LAYER("Softmax", "'axis': null"), "batch's axis"},
        {LAYER("Dropout", "'rate': 1"), "less than 1"},
        {LAYER("ZeroPadding2D", "'padding': -1"), "'padding' must be"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++)
        assert_model_refused(MODEL(IMAGE, cases[i][0]), &layers_only, cases[i][1]);
}

static void refuses_shapes_that_do_not_go_together(void **state)
{
    (void)state;
    const char *pool = CALL("MaxPooling2D", "'pool_size': 2", "0");
    assert_model_refused(MODEL(INPUT("9, 8"), CONV("")), &layers_only,
                         "3 dimensions, and gets 9x8");
    assert_model_refused(MODEL(IMAGE, pool, CALL("Add", "", "0, 1")), &layers_only,
                         "broadcast 9x8x3 with 4x4x3");
    assert_model_refused(MODEL(IMAGE, pool, CALL("Concatenate", "", "0, 1")), &layers_only,
                         "cannot join 9x8x3 and 4x4x3");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(gives_keras_shapes_and_settings),
        cmocka_unit_test(a_norm_keeps_its_settings_in_stages),
        cmocka_unit_test(orders_weights_as_keras_does),
        cmocka_unit_test(refuses_what_it_cannot_honour),
        cmocka_unit_test(refuses_shapes_that_do_not_go_together),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
