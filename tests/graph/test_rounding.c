#include "tests/keras/model_files.h"

#include <stdlib.h>

#define DENSE(reads) CALL("Dense", "'units': 4", reads)
#define CONV(reads) CALL("Conv2D", "'filters': 16, 'kernel_size': 1", reads)
#define FUNCTION(name, reads) CALL("Activation", "'activation': '" name "'", reads)

/* The ops whose outputs may be rounded. */
static void assert_rounded(struct graph *graph, enum precision precision, const char *expected)
{
    struct text found = {0};
    graph->precision = precision;
    graph_finish(graph, 0);
    for (int t = 0; t < graph->tensor_count; t++)
        if (graph->tensors[t]->may_round)
            text_join(&found, " ", unit_op_text(graph_writer(graph, t)).text);
    assert_string_equal(found.chars ? found.chars : "", expected);
    free(found.chars);
}

static void only_activations_between_products_may_be_rounded(void **state)
{
    (void)state;
    static const struct {
        const char *layers[7], *rounded;
    } cases[] = {
        {{INPUT("4"), DENSE("0"), FUNCTION("gelu", "1"), DENSE("2")}, "dense+gelu"},
        {{INPUT("4"), CALL("BatchNormalization", "", "0"), DENSE("1"), DENSE("2")}, "dense"},
        {{INPUT("4"), DENSE("0"), DENSE("1"), CALL("Add", "", "1, 2")}, ""},
        {{INPUT("4"), DENSE("0"), DENSE("1"), CALL("Add", "", "1, 2"), DENSE("3")},
         "dense dense+add"},
        {{INPUT("4"), DENSE("0"), FUNCTION("exponential", "1"), DENSE("2")}, ""},
        {{INPUT("4"), DENSE("0"), CALL("Softmax", "", "1"), DENSE("2")}, ""},
        {{INPUT("4"), DENSE("0"), CALL("Embedding", "'input_dim': 999, 'output_dim': 2", "1"),
          DENSE("2")},
         "embedding"},
        {{INPUT("4"),
          CALL("Embedding", "'input_dim': 999, 'output_dim': 2, 'mask_zero': true", "0"),
          CALL("GlobalAveragePooling1D", "", "1"), DENSE("2")},
         "embedding masked_average"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        struct model model =
            model_read(model_file(cases[i].layers, "'loss': 'mse'"), &no_overrides);
        assert_rounded(&model.graph, PRECISION_FLOAT32, "");
        assert_rounded(&model.graph, PRECISION_BF16, cases[i].rounded);
        graph_free(&model.graph);
    }
}

static void norms_in_stages_pass_images_and_keep_their_statistics(void **state)
{
    (void)state;
    const char *path =
        COMPILED("'loss': 'mse'", INPUT("8, 8, 16"), CONV("0"), CALL("BatchNormalization", "", "1"),
                 CALL("ReLU", "", "2"), CONV("3"), CALL("BatchNormalization", "", "4"),
                 CALL("MaxPooling2D", "'pool_size': 2", "5"), CONV("6"));
    struct model model = model_read(path, &no_overrides);
    struct graph *graph = &model.graph;
    graph->precision = PRECISION_BF16;
    graph_finish(graph, 0);
    int statistics = 0;
    for (int t = 1; t < graph->tensor_count - 2; t++) {
        bool is_image = graph_shape(graph, t)->rank == 3;
        assert_int_equal(graph->tensors[t]->may_round, is_image);
        statistics += !is_image;
    }
    assert_true(statistics > 0);
    graph_free(graph);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_activations_between_products_may_be_rounded),
        cmocka_unit_test(norms_in_stages_pass_images_and_keep_their_statistics)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
