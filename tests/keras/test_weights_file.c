#include "base/file.h"
#include "keras/hdf5_file.h"
#include "keras/weights/file.h"
#include "tests/keras/model_files.h"
#include "tests/weights_file.h"

#include <glob.h>
#include <hdf5.h>
#include <stdlib.h>
#include <unistd.h>

#define FROM_KERAS "tests/fixtures/resnet.initial.weights.h5"

static float values[3 * 3 * 16 * 16];

static int read_resnet(void **state)
{
    static struct model model;
    model = model_read("tests/fixtures/resnet.json", &no_overrides);
    *state = &model.graph;
    return 0;
}

static int free_resnet(void **state)
{
    graph_free(*state);
    return 0;
}

/* The same array in both files, read without the code under test. */
static void assert_same_dataset(const char *ours, const char *name)
{
    static float contents[2][COUNT_OF(values)];
    hsize_t dims[2][H5S_MAX_RANK] = {{0}};
    for (int i = 0; i < 2; i++) {
        hid_t file = H5Fopen(i ? ours : FROM_KERAS, H5F_ACC_RDONLY, H5P_DEFAULT);
        hid_t dataset = H5Dopen2(file, name, H5P_DEFAULT);
        hid_t space = H5Dget_space(dataset);
        assert_true(H5Sget_simple_extent_dims(space, dims[i], NULL) > 0);
        assert_true(
            H5Dread(dataset, H5T_NATIVE_FLOAT, H5S_ALL, H5S_ALL, H5P_DEFAULT, contents[i]) >= 0);
        H5Sclose(space);
        H5Dclose(dataset);
        H5Fclose(file);
    }
    assert_memory_equal(dims[0], dims[1], sizeof dims[0]);
    assert_memory_equal(contents[0], contents[1], sizeof contents[0]);
}

/* The projection is the second convolution in the graph, and the third for Keras. */
static void reads_by_position_in_the_keras_model(void **state)
{
    const struct graph *graph = *state;
    struct error err;
    struct weights_file *file = keras_weights_open(FROM_KERAS, graph, &err);
    assert_ok(file, &err);
    const int projection = 5;
    const int last_variance = 11;
    assert_layer_key(graph, graph->weights[projection].layer, "layers/conv2d_2");
    assert_ok(weights_file_read(file, projection, values, &err), &err);
    assert_near(values[1], -0.08458754, 1e-7);
    assert_ok(weights_file_read(file, last_variance, values, &err), &err);
    assert_near(values[15], 1.0974189, 1e-6);
    weights_file_close(file);
}

static void writes_what_keras_writes(void **state)
{
    const struct graph *graph = *state;
    const char *path = scratch_path("copy.weights.h5");
    struct error err;
    struct weights_file *from = keras_weights_open(FROM_KERAS, graph, &err);
    struct weights_file *to = keras_weights_create(path, graph, NULL, "", NULL, &err);
    assert_ok(from, &err);
    assert_ok(to, &err);
    for (int w = graph->weight_count - 1; w >= 0; w--)
        assert_ok(weights_file_read(from, w, values, &err) &&
                      to->calls->write(to, weight_values(to->graph, w), values, &err),
                  &err);
    assert_false(file_exists(path));
    assert_ok(to->calls->publish(to, &err), &err);
    weights_file_close(to);
    weights_file_close(from);

    assert_same_dataset(path, "layers/conv2d_1/vars/0");
    assert_same_dataset(path, "layers/conv2d_2/vars/1");
    assert_same_dataset(path, "layers/batch_normalization_1/vars/2");
    assert_same_dataset(path, "layers/dense/vars/0");
    from = keras_weights_open(path, graph, &err);
    assert_ok(from, &err);
    weights_file_close(from);
}

static void an_abandoned_draft_leaves_no_trace(void **state)
{
    const char *path = scratch_write("kept.weights.h5", "old", 3);
    struct error err;
    struct weights_file *file = keras_weights_create(path, *state, NULL, "", NULL, &err);
    assert_ok(file, &err);
    weights_file_close(file);
    char line[8];
    assert_true(file_first_line(path, line, sizeof line));
    assert_string_equal(line, "old");
    glob_t found;
    assert_int_equal(glob(scratch_path("kept.weights.h5?*"), 0, NULL, &found), GLOB_NOMATCH);
    globfree(&found);
}

static void refuses_weights_of_another_model(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {LAYER("BatchNormalization", ""), "no gamma for layer 'l1'"},
        {LAYER("Dense", "'units': 5"), "is 12x17, and the model's is 12x5"},
        {LAYER("Dense", "'units': 17"), "it has 14 weights, and the model has 2"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        struct model model = model_read(MODEL(INPUT("12"), cases[i][0]), &layers_only);
        struct error err;
        const char *path = "tests/fixtures/mlp.initial.weights.h5";
        assert_refused(keras_weights_open(path, &model.graph, &err), &err, cases[i][1]);
        graph_free(&model.graph);
    }
}

#define NESTED(second, keywords)                                                                   \
    ("{'class_name': 'Sequential', 'inbound_nodes': [[['l0', 0, 0, {" keywords                     \
     "}]]], 'config': {'layers': ["                                                                \
     "{'class_name': 'Dense', 'config': {'name': 'a', 'units': 2, 'trainable': false}}, "          \
     "{'class_name': '" second "', 'config': {'name': 'b'}}, "                                     \
     "{'class_name': 'Dense', 'config': {'name': 'c', 'units': 2}}]}}")

static void assert_listed_in_h5(const char *nested, const char *expected)
{
    const char *input = LAYER("InputLayer", "'batch_input_shape': [null, 2]");
    struct model model;
    struct error err;
    assert_ok(keras_read(MODEL(input, nested), &no_overrides, &model, &err), &err);
    graph_finish(&model.graph, 8);
    const char *path = scratch_path("nested.h5");
    struct weights_file *file =
        keras_weights_create(path, &model.graph, &model.config, "", NULL, &err);
    assert_ok(file, &err);
    for (int w = 0; w < model.graph.weight_count; w++)
        assert_ok(file->calls->write(file, weight_values(file->graph, w), values, &err), &err);
    assert_ok(file->calls->publish(file, &err), &err);
    weights_file_close(file);
    model_free(&model);

    hid_t saved = H5Fopen(path, H5F_ACC_RDONLY, H5P_DEFAULT);
    hid_t group = H5Gopen2(saved, "model_weights/l1", H5P_DEFAULT);
    struct hdf5_texts names = {0};
    assert_true(hdf5_read_texts(group, "weight_names", &names));
    struct text listed = {0};
    for (int i = 0; i < names.count; i++)
        text_join(&listed, " ", names.items[i]);
    assert_string_equal(listed.chars, expected);
    free(listed.chars);
    hdf5_texts_free(&names);
    H5Gclose(group);
    H5Fclose(saved);
}

/* Keras 2 reads a nested model's weights by position: those that train, and then the rest. */
static void lists_nested_weights_as_keras_2_reads_them(void **state)
{
    (void)state;
    const char *order = "b/gamma:0 b/beta:0 c/kernel:0 c/bias:0 a/kernel:0 a/bias:0 "
                        "b/moving_mean:0 b/moving_variance:0";
    assert_listed_in_h5(NESTED("BatchNormalization", ""), order);
    assert_listed_in_h5(NESTED("BatchNormalization", "'training': false"), order);
}

static void refuses_foreign_and_cut_off_files(void **state)
{
    struct error err;
    const char *path = scratch_path("bad.weights.h5");
    assert_refused(keras_weights_open(path, *state, &err), &err, "No such file");
    assert_refused(keras_weights_open("Makefile", *state, &err), &err, "not an HDF5 file");
    H5Fclose(H5Fcreate(path, H5F_ACC_TRUNC, H5P_DEFAULT, H5P_DEFAULT));
    assert_refused(keras_weights_open(path, *state, &err), &err, "not from Keras");
    copy_file(FROM_KERAS, path);
    assert_int_equal(truncate(path, 20000), 0);
    assert_refused(keras_weights_open(path, *state, &err), &err, "cut off");
}

static void moves_every_run_of_an_array(void **state)
{
    (void)state;
    enum { COUNT = 3 * 2 * 4 };
    const struct shape shape = {4, {3, 1, 2, 4}};
    float written[COUNT];
    for (int i = 0; i < COUNT; i++)
        written[i] = (float)i;
    hid_t file = hdf5_create(scratch_path("runs.h5"));
    for (size_t first = 1; first < COUNT; first++) {
        char name[2] = {(char)('a' + first)};
        assert_true(hdf5_write_run(file, name, &shape, H5T_IEEE_F32LE, 0, first, written));
        assert_true(hdf5_write_run(file, name, &shape, H5T_IEEE_F32LE, first, COUNT - first,
                                   written + first));
        hid_t dataset = H5Dopen2(file, name, H5P_DEFAULT);
        assert_true(H5Dread(dataset, H5T_NATIVE_FLOAT, H5S_ALL, H5S_ALL, H5P_DEFAULT, values) >= 0);
        H5Dclose(dataset);
        assert_memory_equal(values, written, sizeof written);
        for (size_t count = 1; first + count <= COUNT; count++) {
            values[count] = -1;
            assert_true(hdf5_read_run(file, name, first, count, values));
            assert_memory_equal(values, written + first, count * sizeof *values);
            assert_near(values[count], -1, 0);
        }
        assert_false(hdf5_read_run(file, name, first, COUNT, values));
    }
    H5Fclose(file);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_by_position_in_the_keras_model),
        cmocka_unit_test(writes_what_keras_writes),
        cmocka_unit_test(moves_every_run_of_an_array),
        cmocka_unit_test(an_abandoned_draft_leaves_no_trace),
        cmocka_unit_test(refuses_weights_of_another_model),
        cmocka_unit_test(lists_nested_weights_as_keras_2_reads_them),
        cmocka_unit_test(refuses_foreign_and_cut_off_files),
    };
    return cmocka_run_group_tests(tests, read_resnet, free_resnet);
}
