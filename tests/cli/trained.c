#include "tests/cli/trained.h"

#include "model/keras/keras.h"
#include "model/weights/file.h"
#include "tests/testing.h"

#include <math.h>
#include <stdlib.h>

double largest_difference(const char *model, const char *path_a, const char *path_b)
{
    struct error err;
    struct keras_model read;
    char *json = text_format("tests/fixtures/%s.json", model);
    assert_ok(keras_read(json, &(struct keras_overrides){.layers_only = true}, &read, &err), &err);
    struct weights_file *a = weights_file_open(path_a, &read.graph, &err);
    struct weights_file *b = weights_file_open(path_b, &read.graph, &err);
    assert_ok(a && b, &err);
    double largest = 0;
    for (int w = 0; w < read.graph.weight_count; w++) {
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
    keras_model_free(&read);
    free(json);
    return largest;
}
