#include "base/numbers.h"
#include "graph/initializer.h"
#include "tests/keras/model_files.h"

#include <math.h>

enum {
    ROWS = 3 * 3 * 40,
    COLUMNS = 80,
    COUNT = ROWS * COLUMNS,
    FAN_IN = ROWS,
    FAN_OUT = 9 * COLUMNS
};

#define CONV_WITH(initializer)                                                                     \
    LAYER("Conv2D", "'filters': 80, 'kernel_size': 3, 'kernel_initializer': " initializer)
#define CONV(class, settings) CONV_WITH("{'class_name': '" class "', 'config': {" settings "}}")

static float values[COUNT];

static void fill_kernel(const char *layer)
{
    struct model model = model_read(MODEL(INPUT("3, 3, 40"), layer), &layers_only);
    initializer_fill(&model.graph.weights[0].initializer, &model.graph.weights[0].shape, 7, values);
    model_free(&model);
}

static void draws_from_keras_distributions(void **state)
{
    (void)state;
    /* How far the values reach, in standard deviations. */
    const double truncation = 0.8796257, uniform = sqrt(3), truncated = 2 / truncation, normal = 0;
    const struct {
        const char *layer;
        double mean, deviation, reach;
    } cases[] = {
        {CONV_WITH("null"), 0, sqrt(2.0 / (FAN_IN + FAN_OUT)), uniform},
        {CONV("GlorotNormal", ""), 0, sqrt(2.0 / (FAN_IN + FAN_OUT)), truncated},
        {CONV("HeUniform", ""), 0, sqrt(2.0 / FAN_IN), uniform},
        {CONV("HeNormal", "'seed': 1"), 0, sqrt(2.0 / FAN_IN), truncated},
        {CONV("LecunUniform", ""), 0, sqrt(1.0 / FAN_IN), uniform},
        {CONV("LecunNormal", ""), 0, sqrt(1.0 / FAN_IN), truncated},
        {CONV("VarianceScaling",
              "'scale': 3, 'mode': 'fan_out', 'distribution': 'untruncated_normal'"),
         0, sqrt(3.0 / FAN_OUT), normal},
        {CONV("RandomUniform", "'minval': 1, 'maxval': 3"), 2, 1 / sqrt(3), uniform},
        {CONV("RandomNormal", "'mean': -1, 'stddev': 0.5"), -1, 0.5, normal},
        {CONV("TruncatedNormal", ""), 0, 0.05 * truncation, truncated},
        {CONV("Constant", "'value': 0.25"), 0.25, 0, 1},
        {CONV("Ones", ""), 1, 0, 1},
        {CONV("Zeros", ""), 0, 0, 1},
    };
    for (int c = 0; c < COUNT_OF(cases); c++) {
        fill_kernel(cases[c].layer);
        double sum = 0, squares = 0, farthest = 0;
        for (int i = 0; i < COUNT; i++) {
            double offset = values[i] - cases[c].mean;
            sum += offset;
            squares += offset * offset;
            farthest = fmax(farthest, fabs(offset));
        }
        double deviation = cases[c].deviation;
        assert_near(sum / COUNT, 0, 0.025 * deviation);
        assert_near(sqrt(squares / COUNT), deviation, 0.02 * deviation);
        if (cases[c].reach == normal)
            assert_true(farthest > 3.5 * deviation);
        else
            assert_near(farthest, cases[c].reach * deviation, 0.005 * deviation);
    }
}

/* Vectors are `along` apart within and `across` apart between themselves. */
static void assert_orthogonal(int vectors, int length, int along, int across, double gain)
{
    for (int a = 0; a < vectors; a++) {
        for (int b = 0; b <= a; b++) {
            double dot = 0;
            for (int i = 0; i < length; i++)
                dot += values[a * across + i * along] * values[b * across + i * along];
            assert_near(dot, a == b ? gain * gain : 0, 1e-5);
        }
    }
}

static void fills_orthogonal_and_identity_matrices(void **state)
{
    (void)state;
    fill_kernel(CONV("Orthogonal", "'gain': 2"));
    assert_orthogonal(COLUMNS, ROWS, COLUMNS, 1, 2);
    initializer_fill(&(struct initializer){"orthogonal", {1}}, &(struct shape){2, {5, 9}}, 7,
                     values);
    assert_orthogonal(5, 9, 1, 9, 1);
    initializer_fill(&(struct initializer){"identity", {3}}, &(struct shape){2, {2, 3}}, 7, values);
    assert_memory_equal(values, ((float[]){3, 0, 0, 0, 3, 0}), 6 * sizeof(float));
}

static void depends_on_the_key_alone(void **state)
{
    (void)state;
    static const uint64_t keys[] = {1, 2, 1};
    float draws[COUNT_OF(keys)][64];
    for (int i = 0; i < COUNT_OF(keys); i++)
        initializer_fill(&(struct initializer){"truncated_normal", {0, 1}},
                         &(struct shape){1, {64}}, keys[i], draws[i]);
    assert_memory_equal(draws[0], draws[2], sizeof draws[0]);
    assert_memory_not_equal(draws[0], draws[1], sizeof draws[0]);
}

static void refuses_what_it_cannot_draw(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {CONV("VarianceScaling", "'mode': 'fan_max'"), "mode or scale"},
        {CONV("VarianceScaling", "'distribution': 'cauchy'"), "'cauchy' is unknown"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++)
        assert_model_refused(MODEL(INPUT("3, 3, 1"), cases[i][0]), &layers_only, cases[i][1]);
}

static void nothing_stands_in_for_an_unknown_initializer(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {CONV("STFT", ""), "kernel_initializer STFT, so training must be given weights"},
        {CONV("Constant", "'value': [1, 2]"), "Constant with an array"},
        {CONV("HeNormal", "'input_axes': [0]"), "HeNormal"},
        {CONV_WITH("{'class_name': 'Zeros', 'registered_name': 'Zeros'}"), "Zeros"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        struct model model = model_read(MODEL(INPUT("3, 3, 1"), cases[i][0]), &layers_only);
        assert_contains(model_warnings(), cases[i][1]);
        assert_string_equal(model.graph.weights[0].initializer.distribution, "");
        model_free(&model);
    }
}

static void a_part_has_the_values_of_the_whole(void **state)
{
    (void)state;
    static const char *const names[] = {"constant",         "uniform",    "normal+forget",
                                        "truncated_normal", "orthogonal", "identity",
                                        "uniform+cudnn"};
    const struct shape shape = {2, {6, 8}};
    for (int i = 0; i < COUNT_OF(names); i++) {
        struct initializer initializer = {.parameters = {0.5, 2}};
        TEXT_SET(initializer.distribution, names[i]);
        initializer_fill(&initializer, &shape, 7, values);
        for (size_t first = 0; first < 48; first += 5) {
            float part[5];
            size_t count = MIN(5, 48 - first);
            initializer_fill_part(&initializer, &shape, 7, first, count, part);
            assert_memory_equal(part, values + first, count * sizeof *part);
        }
        assert_int_equal(initializer_needs_whole(&initializer), text_equal(names[i], "orthogonal"));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(draws_from_keras_distributions),
        cmocka_unit_test(fills_orthogonal_and_identity_matrices),
        cmocka_unit_test(a_part_has_the_values_of_the_whole),
        cmocka_unit_test(depends_on_the_key_alone),
        cmocka_unit_test(refuses_what_it_cannot_draw),
        cmocka_unit_test(nothing_stands_in_for_an_unknown_initializer),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
