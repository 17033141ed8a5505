#include "tests/cli/trained.h"

#include "keras/keras.h"
#include "study/model_files.h"
#include "tests/cli/commands.h"
#include "tests/weights_file.h"

#include <math.h>
#include <stdlib.h>

double largest_difference(const char *model, const char *path_a, const char *path_b)
{
    struct error err;
    struct model read;
    char *json = text_format("tests/fixtures/%s.json", model);
    assert_ok(keras_read(json, &(struct keras_overrides){.layers_only = true}, &read, &err), &err);
    struct weights_file *a = model_files_open(path_a, &read.graph, &err);
    struct weights_file *b = model_files_open(path_b, &read.graph, &err);
    assert_ok(a && b, &err);
    double largest = 0;
    for (int w = 0; a && b && w < read.graph.weight_count; w++) {
        size_t count = shape_elements(&read.graph.weights[w].shape);
        float *values = NEW(float, 2 * count);
        assert_ok(weights_file_read(a, w, values, &err) &&
                      weights_file_read(b, w, values + count, &err),
                  &err);
        for (size_t i = 0; i < count; i++) {
            assert_true(isfinite(values[i]));
            largest = fmax(largest, fabsf(values[i] - values[count + i]));
        }
        free(values);
    }
    weights_file_close(a);
    weights_file_close(b);
    model_free(&read);
    free(json);
    return largest;
}

static void assert_key_as_keras(const json_t *run, const char *model, const char *key)
{
    struct error err;
    json_t *expected = json_read_file("tests/fixtures/expected.json", &err);
    assert_ok(expected, &err);
    assert_near(number_in(run, key), number_in(json_object_get(expected, model), key), rounding);
    json_decref(expected);
}

void assert_scores_as_keras(const json_t *run, const char *model)
{
    assert_key_as_keras(run, model, "test_loss");
    assert_key_as_keras(run, model, "test_accuracy");
}

void assert_trains_as_keras(const char *model, const char *options)
{
    command_ok("hpf-tune \"$F/%s.json\"" PINNED CROWDED " -o keras.db --batch 8 --norm-group 8 %s",
               model, options);
    const json_t *run = command_json("hpf-run keras.db --data \"$F/%s.npz\" --scale --no-shuffle "
                                     "--json --synchronous-sends --weights "
                                     "\"$F/%s.initial.weights.h5\" --save own.weights.h5",
                                     model, model);
    assert_near(number_in(run, "steps"), 3, 0);
    assert_key_as_keras(run, model, "loss");
    assert_scores_as_keras(run, model);
    char *trained = text_format("tests/fixtures/%s.trained.weights.h5", model);
    assert_near(largest_difference(model, scratch_path("own.weights.h5"), trained), 0, rounding);
    free(trained);
}

const json_t *assert_trains_alike(struct trainings *trainings, const char *database)
{
    static const char *const keys[COUNT_OF(trainings->scores)] = {"loss", "test_loss",
                                                                  "test_accuracy"};
    bool is_first = trainings->count++ == 0;
    const json_t *run = command_json("hpf-run %s --data \"$F/%s.npz\" --scale --steps 3 --seed 5 "
                                     "--json --synchronous-sends --save %s.weights.h5",
                                     database, trainings->data, is_first ? "first" : "other");
    for (int k = 0; k < COUNT_OF(keys); k++)
        if (is_first)
            trainings->scores[k] = number_in(run, keys[k]);
        else
            assert_near(number_in(run, keys[k]), trainings->scores[k], rounding);
    if (!is_first)
        assert_near(largest_difference(trainings->model, scratch_path("other.weights.h5"),
                                       scratch_path("first.weights.h5")),
                    0, rounding);
    return run;
}
