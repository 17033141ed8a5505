/* Whole models and weights in and out of every format. */
#include "base/archive.h"
#include "base/numbers.h"
#include "base/process.h"
#include "keras/hdf5_file.h"
#include "keras/weights/file.h"
#include "tests/keras/model_files.h"
#include "tests/weights_file.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define FORMATS "tests/fixtures/formats/"

static struct model read_whole(const char *path, const struct keras_overrides *overrides)
{
    struct model model;
    struct error err;
    assert_ok(keras_read(path, overrides, &model, &err), &err);
    return model;
}

/* In runs that end within rows. */
static bool move_in_runs(struct weights_file *file, bool writes, int weight, float *values,
                         struct error *err)
{
    const size_t most = 5;
    size_t floats = weight_values(file->graph, weight).count;
    bool ok = true;
    for (size_t at = 0; ok && at < floats; at += most) {
        struct weight_slice run = {.weight = weight, .first = at, .count = MIN(most, floats - at)};
        ok = writes ? file->calls->write(file, run, values + at, err)
                    : file->calls->read(file, run, values + at, err);
    }
    return ok;
}

/* As tests/fixtures/make_formats.py fills them. */
static void assert_fixture_weights(const char *path, const struct graph *graph)
{
    struct error err;
    struct weights_file *file = keras_weights_open(path, graph, &err);
    assert_ok(file, &err);
    for (int w = 0, place = 0; w < graph->weight_count; w++) {
        const struct weight *weight = &graph->weights[w];
        place = w > 0 && weight[-1].layer == weight->layer ? place + 1 : 0;
        const char *name = graph->layers[weight->layer].name;
        int first = place;
        for (const char *at = strchr(name, '/') ? strchr(name, '/') + 1 : name; *at; at++)
            first += 10 * *at;
        float values[16];
        assert_ok(move_in_runs(file, false, w, values, &err), &err);
        for (size_t i = 0; i < shape_elements(&weight->shape); i++)
            assert_near(values[i], first + (double)i / 64, 0);
    }
    weights_file_close(file);
}

static void assert_fixture(const char *path)
{
    struct model model = read_whole(path, &no_overrides);
    assert_true(model.has_weights);
    assert_int_equal(model.layer_count, 6);
    assert_int_equal(graph_parameters(&model.graph), 138);
    assert_string_equal(model.loss, "mean_absolute_error");
    assert_near(model.optimizer.learning_rate, 0.25, 0);
    assert_fixture_weights(path, &model.graph);
    model_free(&model);
}

static void copy_weights(const char *from, const char *to, const struct model *model)
{
    struct error err;
    assert_ok(keras_weights_check_name(to, &model->graph, &model->config, &err) &&
                  keras_weights_check_target(to, &err),
              &err);
    struct weights_file *in = keras_weights_open(from, &model->graph, &err);
    struct weights_file *out =
        keras_weights_create(to, &model->graph, &model->config, "", NULL, &err);
    assert_ok(in, &err);
    assert_ok(out, &err);
    float values[16];
    for (int w = model->graph.weight_count - 1; w >= 0; w--)
        if (model->graph.weights[w].original == w)
            assert_ok(weights_file_read(in, w, values, &err) &&
                          move_in_runs(out, true, w, values, &err),
                      &err);
    assert_ok(out->calls->publish(out, &err), &err);
    weights_file_close(in);
    weights_file_close(out);
}

static void every_format_leads_to_every_other(void **state)
{
    (void)state;
    static const char *const sources[] = {FORMATS "keras3.keras", FORMATS "keras2.keras",
                                          FORMATS "keras2.h5"};
    static const char *const targets[] = {"out.keras", "out.h5", "out/"};
    for (int s = 0; s < COUNT_OF(sources); s++) {
        assert_fixture(sources[s]);
        struct model model = read_whole(sources[s], &no_overrides);
        for (int other = 0; other < COUNT_OF(sources); other++)
            assert_fixture_weights(sources[other], &model.graph);
        for (int t = 0; t < COUNT_OF(targets); t++) {
            copy_weights(sources[s], scratch_path(targets[t]), &model);
            assert_fixture(scratch_path(targets[t]));
        }
        copy_weights(sources[s], scratch_path("out.weights.h5"), &model);
        assert_fixture_weights(scratch_path("out.weights.h5"), &model.graph);
        assert_model_refused(scratch_path("out.weights.h5"), &no_overrides, "only weights");
        model_free(&model);
    }
}

/* HDF5 counts in seconds, and zip archives in pairs of them. */
static void saving_later_gives_the_same_bytes(void **state)
{
    (void)state;
    static const char *const names[] = {"same.weights.h5", "same.h5", "same.keras"};
    struct file_bytes saved[2][COUNT_OF(names)];
    struct model model = read_whole(FORMATS "keras3.keras", &no_overrides);
    struct error err;
    for (int later = 0; later < 2; later++) {
        for (time_t pair = time(NULL) / 2; later && time(NULL) / 2 == pair;)
            process_sleep(0.02);
        for (int i = 0; i < COUNT_OF(names); i++) {
            copy_weights(FORMATS "keras3.keras", scratch_path(names[i]), &model);
            assert_ok(file_read(scratch_path(names[i]), SIZE_MAX / 2, &saved[later][i], &err),
                      &err);
        }
    }
    for (int i = 0; i < COUNT_OF(names); i++) {
        assert_int_equal(saved[0][i].size, saved[1][i].size);
        assert_memory_equal(saved[0][i].data, saved[1][i].data, saved[0][i].size);
        free(saved[0][i].data);
        free(saved[1][i].data);
    }
    model_free(&model);
}

static void assert_listed(const char *path, const char *group_name, const char *expected)
{
    struct error err;
    hid_t file = hdf5_open(path, &err);
    hid_t group = hdf5_open_object(file, group_name);
    struct hdf5_texts names;
    assert_true(hdf5_read_texts(group, "weight_names", &names));
    struct text text = {0};
    for (int i = 0; i < names.count; i++)
        text_join(&text, " ", names.items[i]);
    assert_string_equal(text.chars, expected);
    free(text.chars);
    hdf5_texts_free(&names);
    H5Oclose(group);
    H5Fclose(file);
}

/* Keras loads a nested model's weights by their order alone. */
static void lists_nested_weights_as_keras_2_does(void **state)
{
    (void)state;
    const char *order = "norm/gamma:0 norm/beta:0 head/kernel:0 head/bias:0 unused/kernel:0 "
                        "unused/bias:0 fixed/kernel:0 fixed/bias:0 norm/moving_mean:0 "
                        "norm/moving_variance:0";
    assert_listed(FORMATS "keras2.h5", "model_weights/tower", order);
    struct model model = read_whole(FORMATS "keras3.keras", &no_overrides);
    copy_weights(FORMATS "keras3.keras", scratch_path("order.h5"), &model);
    assert_listed(scratch_path("order.h5"), "model_weights/tower", order);
    model_free(&model);
}

static void assert_values(const char *path, const struct graph *graph, int weight,
                          const float *expected)
{
    struct error err;
    struct weights_file *file = keras_weights_open(path, graph, &err);
    float values[32];
    assert_ok(file && move_in_runs(file, false, weight, values, &err), &err);
    assert_memory_equal(values, expected,
                        shape_elements(&graph->weights[weight].shape) * sizeof(float));
    weights_file_close(file);
}

static void reads_bfloat16_as_keras_stores_it(void **state)
{
    (void)state;
    const char *path = scratch_path("narrow.weights.h5");
    hid_t file = hdf5_create(path);
    assert_true(hdf5_create_group(file, "layers/dense/vars"));
    hid_t type = H5Tcreate(H5T_OPAQUE, 2);
    hid_t space = H5Screate_simple(2, (hsize_t[]){1, 3}, NULL);
    hid_t array =
        H5Dcreate2(file, "layers/dense/vars/0", type, space, H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT);
    static const uint16_t bits[] = {0x3f80, 0xc020, 0x3e20};
    assert_true(H5Dwrite(array, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, bits) >= 0);
    H5Dclose(array);
    H5Sclose(space);
    H5Tclose(type);
    H5Fclose(file);
    struct model model = model_read(
        MODEL(INPUT("1"), LAYER("Dense", "'units': 3, 'use_bias': false")), &layers_only);
    assert_values(path, &model.graph, 0, (float[]){1, -2.5F, 0.15625F});
    model_free(&model);
}

/* One layer, whose arrays hold the numbers from 0 on. */
static const char *keras_1_weights(const struct shape *shapes, int count, const char *backend)
{
    const char *path = scratch_path("old.h5");
    hid_t file = hdf5_create(path);
    assert_true(hdf5_create_group(file, "old"));
    hid_t group = hdf5_open_object(file, "old");
    struct hdf5_texts names = {0};
    float values[64];
    for (int i = 0; i < COUNT_OF(values); i++)
        values[i] = (float)i;
    size_t next = 0;
    for (int i = 0; i < count; i++) {
        *APPEND(names.items, names.count) = text_format("old_%d", i);
        assert_true(hdf5_write_run(group, names.items[i], &shapes[i], H5T_IEEE_F32LE, 0,
                                   shape_elements(&shapes[i]), values + next));
        next += shape_elements(&shapes[i]);
    }
    assert_true(hdf5_write_texts(group, "weight_names", &names) &&
                hdf5_write_texts(file, "layer_names", &(struct hdf5_texts){(char *[]){"old"}, 1}) &&
                hdf5_write_text(file, "backend", backend));
    hdf5_texts_free(&names);
    H5Oclose(group);
    H5Fclose(file);
    return path;
}

static void converts_the_weights_of_keras_1(void **state)
{
    (void)state;
    struct model model = model_read(
        MODEL(INPUT("1, 4, 4"), LAYER("Convolution2D", "'nb_filter': 2, 'nb_row': 1, 'nb_col': 3, "
                                                       "'bias': false, 'dim_ordering': 'th'")),
        &layers_only);
    struct shape kernel = {4, {2, 1, 1, 3}};
    assert_values(keras_1_weights(&kernel, 1, "tensorflow"), &model.graph, 0,
                  (float[]){0, 3, 1, 4, 2, 5});
    assert_values(keras_1_weights(&kernel, 1, "theano"), &model.graph, 0,
                  (float[]){2, 5, 1, 4, 0, 3});
    model_free(&model);

    model = model_read(MODEL(INPUT("3, 2"), LAYER("LSTM", "'output_dim': 1")), &layers_only);
    struct shape gates[12];
    for (int i = 0; i < COUNT_OF(gates); i++)
        gates[i] = (struct shape[]){{2, {2, 1}}, {2, {1, 1}}, {1, {1}}}[i % 3];
    const char *path = keras_1_weights(gates, COUNT_OF(gates), "tensorflow");
    assert_values(path, &model.graph, 0, (float[]){0, 8, 4, 12, 1, 9, 5, 13});
    assert_values(path, &model.graph, 2, (float[]){3, 11, 7, 15});
    model_free(&model);
}

static const char *tfjs_model(const char *shard)
{
    char *text = text_format(
        "{'modelTopology': {'model_config': {'class_name': 'Sequential', 'config': [{'class_name': "
        "'Dense', 'config': {'name': 'a', 'units': 2, 'batch_input_shape': [null, 2]}}, "
        "{'class_name': 'Dense', 'config': {'name': 'b', 'units': 1, 'use_bias': false}}]}}, "
        "'weightsManifest': [{'paths': ['one.bin', '%s'], 'weights': ["
        "{'name': 'b/kernel', 'shape': [2, 1], 'dtype': 'float32'}, "
        "{'name': 'a/bias', 'shape': [2], 'quantization': {'dtype': 'float16'}}, "
        "{'name': 'a/kernel', 'shape': [2, 2], "
        "'quantization': {'dtype': 'uint8', 'scale': 0.5, 'min': -1}}]}]}",
        shard);
    const char *path = model_file_verbatim(text);
    free(text);
    return path;
}

static void reads_and_writes_tensorflow_js(void **state)
{
    (void)state;
    scratch_write("one.bin", "\0\0\x80\x3f\0\0", 6);
    scratch_write("two.bin", "\0\x40\0\x3e\0\xc4\0\1\2\xff", 10);
    struct model model = read_whole(tfjs_model("two.bin"), &layers_only);
    assert_true(model.has_weights);
    copy_weights(scratch_path(""), scratch_path("out.json"), &model);
    for (int copy = 0; copy < 2; copy++) {
        const char *path = scratch_path(copy ? "out.json" : "model.json");
        assert_values(path, &model.graph, 0, (float[]){-1, -0.5F, 0, 126.5F});
        assert_values(path, &model.graph, 1, (float[]){1.5F, -4});
        assert_values(path, &model.graph, 2, (float[]){1, 2});
    }
    struct error err;
    assert_refused(keras_weights_open(tfjs_model("one.bin"), &model.graph, &err), &err,
                   "needs 16 bytes of shards, and they have 12");
    model_free(&model);

    static const char *const elsewhere[] = {"none.bin", "../two.bin"};
    for (int i = 0; i < COUNT_OF(elsewhere); i++)
        assert_model_refused(tfjs_model(elsewhere[i]), &layers_only, elsewhere[i]);
    assert_int_equal(remove(scratch_path("one.bin")), 0);
    model = model_read(tfjs_model("none.bin"), &layers_only);
    assert_false(model.has_weights);
    assert_contains(model_warnings(), "one.bin");
    model_free(&model);
}

static void says_what_cannot_be_saved(void **state)
{
    (void)state;
    struct keras_overrides overrides = {.layers_only = true, .input_shapes = "5"};
    const char *path = MODEL(LAYER("Dense", "'units': 2, 'batch_input_shape': [null, 3]"));
    struct model model = read_whole(path, &overrides);
    struct error err;
    assert_refused(keras_weights_check_name("a.pt", &model.graph, &model.config, &err), &err,
                   "must end in");
    assert_refused(keras_weights_check_name("a.json", &model.graph, &model.config, &err), &err,
                   "TensorFlow.js");
    assert_refused(keras_weights_check_name("a.h5", &model.graph, &model.config, &err), &err,
                   "the input shape that it was tuned with");
    assert_ok(keras_weights_check_name("a.keras", &model.graph, &model.config, &err), &err);
    model_free(&model);

    model = read_whole(MODEL(LAYER("Dense", "'units': 2, 'batch_input_shape': [null, 3], "
                                            "'activation': 'hard_sigmoid'")),
                       &layers_only);
    assert_refused(keras_weights_check_name("a.keras", &model.graph, &model.config, &err), &err,
                   "hard_sigmoid");
    assert_ok(keras_weights_check_name("a.h5", &model.graph, &model.config, &err), &err);
    model_free(&model);
}

static void refuses_damaged_and_foreign_files(void **state)
{
    (void)state;
    struct error err;
    const char *path = scratch_path("bad");
    for (int i = 0; i < 2; i++) {
        copy_file(i ? FORMATS "keras2.h5" : FORMATS "keras3.keras", path);
        assert_int_equal(truncate(path, 3000), 0);
        assert_model_refused(path, &no_overrides, "cut off");
    }
    assert_true(archive_write(path, &(struct archive_entry){"data.pkl", "x"}, 1));
    assert_model_refused(path, &no_overrides, "no config.json");
    assert_model_refused(model_file_verbatim("version https://git-lfs"), &no_overrides, "Git LFS");
    assert_ok(file_make_folder(scratch_path("saved"), &err), &err);
    scratch_write("saved/saved_model.pb", "", 0);
    assert_model_refused(scratch_path("saved"), &no_overrides, "SavedModel");
}

static void follows_no_link_out_of_a_file(void **state)
{
    (void)state;
    struct model model = read_whole(FORMATS "keras2.h5", &layers_only);
    const char *path = scratch_path("link.h5");
    hid_t file = hdf5_create(path);
    H5Lcreate_external(FORMATS "keras2.h5", "model_weights", file, "model_weights", H5P_DEFAULT,
                       H5P_DEFAULT);
    H5Fclose(file);
    struct error err;
    assert_refused(keras_weights_open(path, &model.graph, &err), &err, "no weights for layer");
    model_free(&model);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_format_leads_to_every_other),
        cmocka_unit_test(saving_later_gives_the_same_bytes),
        cmocka_unit_test(lists_nested_weights_as_keras_2_does),
        cmocka_unit_test(reads_bfloat16_as_keras_stores_it),
        cmocka_unit_test(converts_the_weights_of_keras_1),
        cmocka_unit_test(reads_and_writes_tensorflow_js),
        cmocka_unit_test(says_what_cannot_be_saved),
        cmocka_unit_test(refuses_damaged_and_foreign_files),
        cmocka_unit_test(follows_no_link_out_of_a_file),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
