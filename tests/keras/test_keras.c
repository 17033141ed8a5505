#include "base/json.h"
#include "graph/ops/end.h"
#include "tests/keras/model_files.h"

#include <pthread.h>
#include <stdlib.h>

#define DENSE LAYER("Dense", "'units': 3")
#define TENSOR "{'config': {'keras_history': ['l0', 0, 0]}}"
#define DROPOUT_CALLED(calls)                                                                      \
    ("{'class_name': 'Dropout', 'config': {'rate': 0.5}, 'inbound_nodes': [" calls "]}")

static void counts_as_keras_does(void **state)
{
    (void)state;
    static const struct {
        const char *path;
        int layers, parameters, units;
    } cases[] = {
        {"tests/fixtures/mlp.json", 7, 1142, 9},
        {"tests/fixtures/cnn.json", 8, 522, 9},
        {"tests/fixtures/resnet.json", 13, 3268, 12},
        {"tests/fixtures/dropout.json", 12, 1156, 13},
        {"examples/fashion_cnn.json", 11, 106010, 13},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        struct model model = model_read(cases[i].path, &no_overrides);
        assert_int_equal(model.layer_count, cases[i].layers);
        assert_int_equal(graph_parameters(&model.graph), cases[i].parameters);
        assert_int_equal(model.graph.unit_count, cases[i].units);
        model_free(&model);
    }
}

static void the_input_shape_can_be_filled_or_replaced(void **state)
{
    (void)state;
    struct keras_overrides overrides = layers_only;
    assert_model_refused(MODEL(INPUT("null, 4"), DENSE), &overrides, "--input-shape");
    assert_model_refused(MODEL(DENSE), &overrides, "--input-shape");
    overrides.input_shapes = "5,7";
    for (int built = 0; built < 2; built++) {
        struct model model =
            model_read(built ? MODEL(INPUT("4"), DENSE) : MODEL(DENSE), &overrides);
        assert_units(&model.graph, "input dense(0)");
        assert_string_equal(shape_text(unit_shape(&model.graph.units[1])).text, "5x3");
        assert_int_equal(graph_parameters(&model.graph), 7 * 3 + 3);
        assert_int_equal(model.layer_count, 1);
        model_free(&model);
    }
}

static const char *with_outputs(const char *outputs)
{
    char *text = text_format("{'class_name': 'Functional', 'config': {'layers': [{'name': 'x', "
                             "'class_name': 'InputLayer', 'config': {'batch_shape': [null, 2]}}], "
                             "'input_layers': ['x', 0, 0], 'output_layers': %s}}",
                             outputs);
    const char *path = model_file_verbatim(text);
    free(text);
    return path;
}

static void finds_the_one_output_however_it_is_wrapped(void **state)
{
    (void)state;
    static const char *const forms[] = {
        "['x', 0, 0]", "[['x', 0, 0]]", "{'y': ['x', 0, 0]}", "{'y': [['x', 0, 0]]}",
        "{'class_name': '__tuple__', 'config': {'value': [['x', 0, 0]]}}"};
    for (int i = 0; i < COUNT_OF(forms); i++) {
        struct model model = model_read(with_outputs(forms[i]), &layers_only);
        assert_units(&model.graph, "input");
        model_free(&model);
    }
    assert_model_refused(with_outputs("null"), &layers_only, "does not list");
    assert_model_refused(with_outputs("['y', 0, 0]"), &layers_only, "no layer named 'y'");
}

static void honours_or_refuses_call_arguments(void **state)
{
    (void)state;
    const char *usual =
        DROPOUT_CALLED("{'kwargs': {'inputs': " TENSOR ", 'training': false, 'mask': [null]}}");
    struct model model = model_read(MODEL(INPUT("2"), usual), &layers_only);
    assert_units(&model.graph, "input dropout(0)");
    model_free(&model);

    static const char *const cases[][2] = {
        {DROPOUT_CALLED("{'args': [1.5]}"), "no tensor"},
        {DROPOUT_CALLED("{'args': [" TENSOR ", " TENSOR "]}"), "given 2 inputs"},
        {DROPOUT_CALLED("{'args': [" TENSOR "], 'kwargs': {'gain': 2}}"), "Dropout with gain=2"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++)
        assert_model_refused(MODEL(INPUT("2"), cases[i][0]), &layers_only, cases[i][1]);
}

#define REFERENCE(name, call) "{'config': {'keras_history': ['" name "', " call ", 0]}}"

static const char *two_towers(void)
{
    return model_file_verbatim(
        "{'class_name': 'Functional', 'config': {'layers': ["
        "{'name': 'b', 'class_name': 'InputLayer', 'config': {'batch_shape': [null, null, 2]}},"
        "{'name': 'a', 'class_name': 'InputLayer', 'config': {'batch_shape': [null, 4, 2], "
        "'dtype': 'uint8'}},"
        "{'name': 'both', 'class_name': 'Dense', 'config': {'units': 3}, 'inbound_nodes': ["
        "{'args': [" REFERENCE("a", "0") "]}, {'args': [" REFERENCE(
            "b", "0") "]}]}],"
                      "'input_layers': {'b': ['b', 0, 0], 'a': ['a', 0, 0]},"
                      "'output_layers': [['both', 1, 0], ['both', 0, 0]]}}");
}

static void numbers_inputs_and_outputs_as_keras_does(void **state)
{
    (void)state;
    struct keras_overrides overrides = no_overrides;
    assert_model_refused(two_towers(), &overrides, "(?,2) are not all known");
    static const char *const options[] = {"b=7,2", "4,2:7,2", ":(7, 2)"};
    for (int i = 0; i < COUNT_OF(options); i++) {
        overrides.input_shapes = options[i];
        struct model model = model_read(two_towers(), &overrides);
        const struct graph *graph = &model.graph;
        assert_units(graph, "input dense(0) input dense(2) loss(1) loss(3)");
        assert_int_equal(graph_port_unit(graph, false, 0), 2);
        assert_int_equal(graph_port_unit(graph, true, 1), 5);
        assert_string_equal(shape_text(unit_shape(&graph->units[1])).text, "7x3");
        assert_true(unit_input(&graph->units[2])->unscaled &&
                    !unit_input(&graph->units[0])->unscaled);
        assert_int_equal(graph->weights[2].original, 0);
        assert_int_equal(graph_parameters(graph), 9);
        model_free(&model);
    }
    static const char *const refused[][2] = {{"c=7,2", "no input named 'c'"},
                                             {"4,2:7,2:1", "more shapes"},
                                             {"b=7,x", "takes dimensions"},
                                             {"b=7,5", "needs other weights"}};
    for (int i = 0; i < COUNT_OF(refused); i++) {
        overrides.input_shapes = refused[i][0];
        assert_model_refused(two_towers(), &overrides, refused[i][1]);
    }
}

static void names_the_loss_of_each_output(void **state)
{
    (void)state;
    static const char *const losses[] = {"huber",
                                         "sparse_categorical_crossentropy,binary_crossentropy"};
    struct keras_overrides overrides = no_overrides;
    overrides.input_shapes = "b=7,2";
    for (int i = 0; i < COUNT_OF(losses); i++) {
        overrides.loss = losses[i];
        struct model model = model_read(two_towers(), &overrides);
        assert_string_equal(model.loss, losses[i]);
        model_free(&model);
    }
}

/* A frozen model freezes its layers in Keras 2, and only sets their flags in Keras 3. */
static void freezes_nested_models_as_each_keras_does(void **state)
{
    (void)state;
    const char *nested =
        LAYER("Sequential", "'trainable': false, 'layers': [{'class_name': 'Dense', "
                            "'config': {'units': 3, 'kernel_regularizer': 'l2'}}]");
    const char *old = LAYER("InputLayer", "'batch_input_shape': [null, 2]");
    for (int keras_2 = 0; keras_2 < 2; keras_2++) {
        struct model model =
            model_read(MODEL(keras_2 ? old : INPUT("2"), nested, DENSE), &layers_only);
        assert_int_equal(model.graph.units[1].frozen, keras_2);
        assert_near(model.graph.weights[0].rules.l2, keras_2 ? 0 : 0.01, 0);
        assert_false(model.graph.units[2].frozen);
        model_free(&model);
    }
}

/* Each level calls the one within `calls` times. */
static const char *nested_models(int depth, int calls)
{
    char *layer = heap_string("'class_name': 'Dense', 'config': {'units': 2}");
    for (int level = 0; level < depth; level++) {
        struct text nodes = {0};
        text_append(&nodes, "[['x', 0, 0]]");
        for (int call = 1; call < calls; call++)
            text_append(&nodes, ", [['y', %d, 0]]", call - 1);
        char *outer = text_format(
            "'class_name': 'Model', 'config': {'layers': [{'name': 'x', 'class_name': "
            "'InputLayer', "
            "'config': {'batch_shape': [null, 2]}}, {'name': 'y', %s, 'inbound_nodes': [%s]}], "
            "'input_layers': ['x', 0, 0], 'output_layers': ['y', %d, 0]}",
            layer, nodes.chars, calls - 1);
        free(nodes.chars);
        free(layer);
        layer = outer;
    }
    char *text = text_format("{%s}", layer);
    const char *path = model_file_verbatim(text);
    free(text);
    free(layer);
    return path;
}

static void states_its_limits(void **state)
{
    (void)state;
    struct model model = model_read(nested_models(32, 1), &layers_only);
    assert_units(&model.graph, "input dense(0)");
    model_free(&model);
    assert_model_refused(nested_models(33, 1), &layers_only, "deeper than the limit of 32");
    assert_model_refused(nested_models(30, 2), &layers_only, "more than 100000 calls");

    struct text text = {0};
    for (int i = 0; i <= 50000; i++)
        text_append(&text, "%c{'class_name': 'ReLU'}", i ? ',' : '[');
    text_append(&text, "]");
    assert_model_refused(model_file_verbatim(text.chars), &layers_only, "limit of 50000");
    free(text.chars);
}

static void refuses_impossible_graphs(void **state)
{
    (void)state;
    static const struct {
        const char *layers[4], *words;
    } cases[] = {
        {{INPUT("2"), CALL("ReLU", "", "2"), CALL("ReLU", "", "1")}, "depends on its own output"},
        {{INPUT("2"), INPUT("2"), CALL("Add", "", "0, 1")}, "not among"},
        {{INPUT("2"), CALL("ReLU", "", "0, 0")}, "given 2 inputs"},
        {{INPUT("2"), "{'class_name': 'ReLU', 'name': 'l0', 'reads': [0]}"},
         "two layers are named 'l0'"},
        {{INPUT("2"), "{'config': {}}"}, "layer 2 has no class"},
        {{INPUT("2"), LAYER("ReLU", "")}, "no weights to train"},
        {{INPUT("1, 1, 1, 1, 1, 1")}, "at most 5 dimensions"},
        {{INPUT("1048576, 1048577")}, "2^40 elements"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++)
        assert_model_refused(model_file(cases[i].layers, NULL), &no_overrides, cases[i].words);
}

static void says_what_a_foreign_file_is(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"[1, 2]", "not a Keras model"},
        {"{'modelTopology': {'node': []}}", "a graph model"},
        {"{'class_name': 'Dense', 'config': {'units': 1}}", "a single Dense layer"},
        {"{'class_name': 'Sequential', 'config': {'layers': []}}", "lists no layers"},
        {"{'class_name': 'Net', 'registered_name': 'Net', 'config': {}}", "Net is a subclass"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++)
        assert_model_refused(model_file_verbatim(cases[i][0]), &layers_only, cases[i][1]);
}

/* Replaces one value, found by a random walk from the root. */
static void spoil(json_t *root, json_t *replacements, struct dice *dice)
{
    json_t *replacement = json_array_get(
        replacements, (size_t)dice_roll(dice, 0, (int)json_array_size(replacements) - 1));
    json_t *parent = json_member(root, dice_roll(dice, 0, 7) ? "config" : "compile_config");
    if (json_member(parent, "layers") && dice_roll(dice, 0, 7))
        parent = json_member(parent, "layers");
    for (;;) {
        int at = dice_roll(dice, 0, (int)(json_array_size(parent) + json_object_size(parent)) - 1);
        void *member = json_object_iter(parent);
        for (int i = 0; member && i < at; i++)
            member = json_object_iter_next(parent, member);
        json_t *child =
            member ? json_object_iter_value(member) : json_array_get(parent, (size_t)at);
        if (json_array_size(child) + json_object_size(child) > 0 && dice_roll(dice, 0, 7)) {
            parent = child;
        } else {
            member ? json_object_iter_set(parent, member, replacement)
                   : json_array_set(parent, (size_t)at, replacement);
            return;
        }
    }
}

static void survives_malformed_structure(void **state)
{
    (void)state;
    json_t *replacements =
        json_loads("[null, true, 0, -1, 3, 0.5, 1073741824, 1e300, \"\", \"add\", "
                   "\"InputLayer\", \"Add\", [], {}, [[]], [1, 2], {\"a\": 1}]",
                   0, NULL);
    const char *path = scratch_path("spoiled.json");
    struct dice dice = {1};
    for (int trial = 0; trial < 1000; trial++) {
        struct error err;
        json_t *root = json_read_file(
            trial % 2 ? "tests/fixtures/cnn.json" : "tests/fixtures/resnet.json", &err);
        spoil(root, replacements, &dice);
        json_dump_file(root, path, JSON_COMPACT);
        json_decref(root);
        struct model model;
        if (keras_read(path, &no_overrides, &model, &err))
            graph_finish(&model.graph, 8);
        else
            assert_refused(false, &err, path);
        model_free(&model);
    }
    json_decref(replacements);
}

static void *read_on_this_thread(void *path)
{
    static struct model model;
    model = model_read(path, &no_overrides);
    return &model;
}

/* The stack has no room for a call frame a layer. */
static void reads_a_deep_chain_without_recursion(void **state)
{
    (void)state;
    enum { DEPTH = 17000, STACK_BYTES = 256 << 10 };
    char **layers = NEW(char *, DEPTH + 2);
    layers[0] = heap_string(INPUT("3"));
    for (int i = 1; i <= DEPTH; i++)
        layers[i] =
            text_format(i % 2 ? CALL("Dense", "'units': 3", "%d") : CALL("ReLU", "", "%d"), i - 1);
    const char *path = model_file((const char *const *)layers, NULL);
    for (int i = 0; i <= DEPTH; i++)
        free(layers[i]);
    free(layers);

    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    pthread_t thread;
    void *result = NULL;
    assert_int_equal(pthread_create(&thread, &attributes, read_on_this_thread, (void *)path), 0);
    pthread_join(thread, &result);
    pthread_attr_destroy(&attributes);
    struct model *model = result;
    assert_int_equal(model->graph.unit_count, DEPTH / 2 + 2);
    assert_int_equal(model->graph.kind_count, 4);
    assert_int_equal(graph_parameters(&model->graph), DEPTH / 2 * 12);
    graph_free(&model->graph);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(counts_as_keras_does),
        cmocka_unit_test(the_input_shape_can_be_filled_or_replaced),
        cmocka_unit_test(finds_the_one_output_however_it_is_wrapped),
        cmocka_unit_test(honours_or_refuses_call_arguments),
        cmocka_unit_test(numbers_inputs_and_outputs_as_keras_does),
        cmocka_unit_test(names_the_loss_of_each_output),
        cmocka_unit_test(freezes_nested_models_as_each_keras_does),
        cmocka_unit_test(states_its_limits),
        cmocka_unit_test(refuses_impossible_graphs),
        cmocka_unit_test(says_what_a_foreign_file_is),
        cmocka_unit_test(survives_malformed_structure),
        cmocka_unit_test(reads_a_deep_chain_without_recursion),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
